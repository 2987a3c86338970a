"""Delimited text and spreadsheets, as people save them."""
