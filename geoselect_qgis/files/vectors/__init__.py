"""Points, lines and polygons."""

from .geometries import area_mask, burn, cut_at_crossings, outlines, parts_in, parts_on
from .layers import FeaturesLike, as_features, read_features
from .occurrences import sites_on
from .points import has_headings, line_z, places_of, point_z, read_xyz
