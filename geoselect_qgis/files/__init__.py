"""Reading and writing rasters, vector layers and tables, through GDAL and numpy."""
