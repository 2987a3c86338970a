"""Rasters, their grids, and stacks of named layers."""
