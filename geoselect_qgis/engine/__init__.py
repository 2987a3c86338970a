"""The science, on arrays. Nothing here imports QGIS or GDAL."""
