"""GeoSelect's own formats: labels, selections, features and models."""
