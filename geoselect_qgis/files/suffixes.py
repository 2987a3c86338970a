"""The kinds of file that GeoSelect reads for itself, because QGIS misreads or cannot open them."""

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".psv", ".xyz")
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = TEXT_SUFFIXES + SHEET_SUFFIXES
GEOSOFT_SUFFIX = ".grd"
VARIABLES_SUFFIXES = (".nc", ".nc4", ".h5", ".hdf", ".hdf5")  # may hold several grids
# For a parameter that takes a file of any kind.
GDAL_SUFFIXES = (".tif", ".tiff", ".vrt", ".asc", ".ers", ".img", ".nc", ".gxf", ".bil", ".hgt", ".dem")
RASTER_SUFFIXES = (*GDAL_SUFFIXES, GEOSOFT_SUFFIX)
VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".tab", ".sqlite")
COMPOSITE_SUFFIXES = (".vrt", ".shp", ".tab", ".mif", ".ers", ".bil", ".img", ".gdb")  # read with other files
