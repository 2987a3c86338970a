"""Geophysical readings and topography, for the inversions."""
