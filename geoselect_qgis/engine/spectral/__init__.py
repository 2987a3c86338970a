"""Wavelet features of volumes, and a small network on the best few, for what lies between drillholes."""
