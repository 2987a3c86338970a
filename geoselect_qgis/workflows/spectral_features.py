"""The module that the manual names for `spectral_features`."""

from ..drillholes.spectral.extract_features import spectral_features as spectral_features
