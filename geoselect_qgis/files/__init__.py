"""Reading and writing, through GDAL and numpy."""
