"""GeoSelect: mineral prospectivity from the evidence that helps."""

__version__ = "0.1.0"
