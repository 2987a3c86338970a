"""The second paper's method: spectral features of volumes, searched and learnt against the holes."""
