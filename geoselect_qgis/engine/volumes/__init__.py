"""Meshes, air and drillholes in three dimensions."""
