"""Small files with known contents, written and read without GeoSelect's own code."""

import resource
from contextlib import contextmanager

import numpy as np
from osgeo import gdal, gdal_array, osr
from qgis.core import QgsFeature, QgsGeometry, QgsProcessingFeedback, QgsVectorLayer

QUICK = {"EPOCHS": 1, "MEMBERS": 2}
UTM, WEST, NORTH = "EPSG:32610", 400_000, 6_100_000


def reference(crs):
    with osr.ExceptionMgr():
        found = osr.SpatialReference()
        found.SetFromUserInput(crs)
        found.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
        return found


def transformed(points, source, target):
    with osr.ExceptionMgr():
        transformation = osr.CoordinateTransformation(reference(source), reference(target))
        return np.array(transformation.TransformPoints(np.asarray(points, float).tolist()))[:, :2]


def raster(path, values, cell=250, west=WEST, north=NORTH, crs=UTM, nodata=None, names=(), groups=(), options=()):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    with gdal.ExceptionMgr():
        kind = gdal_array.NumericTypeCodeToGDALTypeCode(values.dtype)
        shape = values.shape[::-1]
        with gdal.GetDriverByName("GTiff").Create(str(path), *shape, kind, list(options)) as dataset:
            dataset.SetGeoTransform((west, cell, 0, north, 0, -cell))
            if crs:
                dataset.SetSpatialRef(reference(crs))
            for index, layer in enumerate(values):
                band = dataset.GetRasterBand(index + 1)
                band.WriteArray(layer)
                if nodata is not None:
                    band.SetNoDataValue(nodata)
                if names:
                    band.SetDescription(names[index])
                if groups:
                    band.SetMetadataItem("GROUP", groups[index])
    return path


class Read:
    def __init__(self, path):
        with gdal.ExceptionMgr(), gdal.Open(str(path)) as dataset:
            bands = [dataset.GetRasterBand(index + 1) for index in range(dataset.RasterCount)]
            self.values = np.array([band.ReadAsArray() for band in bands])
            self.names = [band.GetDescription() for band in bands]
            self.groups = [band.GetMetadataItem("GROUP") for band in bands]
            self.items = [band.GetMetadata() for band in bands]
            self.transform, self.crs = dataset.GetGeoTransform(), dataset.GetSpatialRef()
            self.crs = self.crs and self.crs.Clone()

    def __getitem__(self, name):
        return self.values[self.names.index(name)]

    def centres(self):
        """The x and y of every cell."""
        rows, columns = np.indices(self.values.shape[1:]) + 0.5
        return self.transform[0] + columns * self.transform[1], self.transform[3] + rows * self.transform[5]


def layer(kind, shapes, crs=UTM, name="deposits", fields="", rows=None):
    """A memory layer from WKT. `fields` reads like "name:string,age:double"."""
    declared = "".join(f"&field={field}" for field in fields.split(",") if field)
    made = QgsVectorLayer(f"{kind}?crs={crs or 'none'}{declared}", name, "memory")
    features = []
    for index, shape in enumerate(shapes):
        feature = QgsFeature(made.fields())
        feature.setGeometry(QgsGeometry.fromWkt(shape))
        if rows:
            feature.setAttributes(list(rows[index]))
        features.append(feature)
    assert made.dataProvider().addFeatures(features)[0]
    return made


def points(coordinates, crs=UTM, **more):
    return layer("Point", [f"POINT({x!r} {y!r})" for x, y in np.asarray(coordinates, float).tolist()], crs, **more)


def box(west, south, east, north):
    return f"POLYGON(({west} {south},{east} {south},{east} {north},{west} {north},{west} {south}))"


def centres_of(cells, cell=250):
    return np.column_stack([WEST + (cells[:, 1] + 0.5) * cell, NORTH - (cells[:, 0] + 0.5) * cell])


class Log(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.steps = []
        self.progressChanged.connect(self.steps.append)

    def __contains__(self, text):
        return text in self.textLog()


@contextmanager
def disk_full_beyond(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
