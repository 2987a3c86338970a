"""The models that a map is blended from and compared with."""
