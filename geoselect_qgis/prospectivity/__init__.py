"""Prospectivity maps, from labels to a blended model and its score on hidden ground."""
