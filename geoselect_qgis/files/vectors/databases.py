"""One layer of a GeoPackage or the like, replaced in one transaction, so that its other layers are never at risk."""

from pathlib import Path

from osgeo import gdal, ogr

from ...engine import InputError
from ..gdal_errors import failing_as

SQLITE_MARK = b"SQLite format 3"


def is_database(path: Path) -> bool:
    """Whether something is there that may hold other layers."""
    if path.is_dir():
        return path.suffix.lower() == ".gdb"
    if not path.is_file():
        return False
    with failing_as(f"'{path}' cannot be read"), path.open("rb") as file:
        return file.read(len(SQLITE_MARK)) == SQLITE_MARK


def layer_names(path: Path, to_change: bool = False) -> list[str]:
    flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR | (gdal.OF_RASTER | gdal.OF_UPDATE) * to_change
    with failing_as(f"'{path}' cannot be {'written' if to_change else 'read'}"), gdal.OpenEx(str(path), flags) as book:
        return [book.GetLayer(index).GetName() for index in range(book.GetLayerCount())]


def require_whole(path: Path, features: int) -> None:
    """Reads back what was written. Some formats split a feature into its parts."""
    problem = f"'{path.name}' was not written whole"
    with failing_as(problem), gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR) as book:
        found = sum(book.GetLayer(index).GetFeatureCount() for index in range(book.GetLayerCount()))
    if found < features:
        raise InputError(f"{problem}: it holds {found:,} of {features:,} features. Nothing was changed.")


def copy_layer(source: Path, database: Path) -> None:
    """The one layer of `source`, in place of any of its name."""
    with (
        failing_as(f"'{database}' cannot be written, and is as it was"),
        gdal.OpenEx(str(source), gdal.OF_VECTOR) as finished,
        gdal.OpenEx(str(database), gdal.OF_VECTOR | gdal.OF_RASTER | gdal.OF_UPDATE | gdal.OF_VERBOSE_ERROR) as book,
    ):
        layer = finished.GetLayer(0)
        book.StartTransaction(force=True)
        try:
            names = [book.GetLayer(index).GetName().casefold() for index in range(book.GetLayerCount())]
            if layer.GetName().casefold() in names:
                book.DeleteLayer(names.index(layer.GetName().casefold()))
            copy = book.CreateLayer(layer.GetName(), layer.GetSpatialRef(), layer.GetGeomType())
            copy.CreateFields(layer.schema)
            positions = list(range(len(layer.schema)))
            for feature in layer:
                added = ogr.Feature(copy.GetLayerDefn())
                added.SetFromWithMap(feature, True, positions)
                copy.CreateFeature(added)
            copy.SyncToDisk()  # the spatial index, which would otherwise be built after the commit
        except BaseException:
            book.RollbackTransaction()
            raise
        book.CommitTransaction()
