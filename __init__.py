from .geoselect_qgis.plugin import classFactory as classFactory
