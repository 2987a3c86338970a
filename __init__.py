from .geoselect_qgis import classFactory as classFactory
