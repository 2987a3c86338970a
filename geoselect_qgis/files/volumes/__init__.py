"""Volumes, as GeoTIFF and in other programs' formats."""
