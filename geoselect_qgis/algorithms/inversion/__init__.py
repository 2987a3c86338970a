"""The toolbox's section Inversion."""
