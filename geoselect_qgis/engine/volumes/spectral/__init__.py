"""Wavelet features of volumes and maps."""
