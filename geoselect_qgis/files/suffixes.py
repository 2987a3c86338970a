"""The kinds of file that GeoSelect reads for itself, because QGIS misreads or cannot open them."""

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".psv")
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = TEXT_SUFFIXES + SHEET_SUFFIXES
GEOSOFT_SUFFIX = ".grd"
