"""Writes a synthetic region as a geologist would hold it: a raster for each survey, and a layer of deposits."""

from pathlib import Path

from osgeo import ogr

from ..engine.arrays import Floats
from ..engine.evidence import Evidence
from ..engine.synthetic import SyntheticRegion
from ..files.gdal_errors import gdal_exceptions
from ..files.grid import Grid, spatial_reference
from ..files.rasters import RasterWriter

CELL = 250.0


def synthetic_grid(shape: tuple[int, int]) -> Grid:
    return Grid((400_000.0, CELL, 0.0, 6_100_000.0, 0.0, -CELL), shape, spatial_reference("EPSG:32610").ExportToWkt())


def write_stack(path: Path, evidence: Evidence, grid: Grid, indices: list[int] | None = None) -> Path:
    indices = indices or list(range(len(evidence.layers)))
    with RasterWriter(path, grid, [evidence.layers[index] for index in indices]) as writer:
        for band, index in enumerate(indices):
            writer.write(band, (slice(0, grid.shape[0]), slice(0, grid.shape[1])), evidence.values[index])
    return path


def write_points(path: Path, points: Floats, crs: str) -> Path:
    path.unlink(missing_ok=True)
    with gdal_exceptions(), ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as dataset:
        layer = dataset.CreateLayer(path.stem, spatial_reference(crs), ogr.wkbPoint)
        layer.StartTransaction()
        for x, y in points.tolist():
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POINT({x!r} {y!r})"))
            layer.CreateFeature(feature)
        layer.CommitTransaction()
    return path


def write_region(folder: Path, region: SyntheticRegion) -> tuple[list[Path], Path]:
    """Returns the rasters, one for each group, and the deposits."""
    folder.mkdir(parents=True, exist_ok=True)
    evidence = region.evidence
    grid = synthetic_grid((evidence.values.shape[1], evidence.values.shape[2]))
    rasters = [write_stack(folder / f"{name}.tif", evidence, grid, each) for name, each in evidence.members.items()]
    return rasters, write_points(folder / "deposits.gpkg", grid.to_map(region.deposits + 0.5), grid.crs)
