"""What every subject shares: arrays, layers, errors and progress. Nothing here imports QGIS or GDAL."""
