"""Kriging, with numpy and scipy alone."""
