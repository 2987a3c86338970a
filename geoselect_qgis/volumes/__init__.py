"""Values on a mesh in three dimensions, and the files that hold them."""
