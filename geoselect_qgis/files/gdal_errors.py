"""GDAL's failures as exceptions, on this thread alone, since the process's error mode belongs to QGIS."""

from collections.abc import Iterator
from contextlib import contextmanager

from osgeo import gdal, ogr, osr

from ..engine.errors import InputError


@contextmanager
def gdal_exceptions() -> Iterator[None]:
    with gdal.quiet_errors(), gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
        yield


@contextmanager
def failing_as(problem: str) -> Iterator[None]:
    """Report a failure of GDAL or the file system as `problem`, followed by its cause."""
    try:
        with gdal_exceptions():
            yield
    except (RuntimeError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        raise InputError(f"{problem}: {cause.partition(chr(10))[0].rstrip('.')}.") from error
