"""Writes synthetic regions and deposits in the files that a geologist would hold."""

import csv
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from osgeo import ogr

from ..core.arrays import Floats, generator
from ..core.layers import Evidence
from ..files.gdal_errors import gdal_exceptions
from ..files.grid import Grid, spatial_reference
from ..files.rasters import RasterWriter
from ..inversion.surveys import Survey
from ..volumes.mesh import Volume
from ..volumes.ubc import write_ubc
from .deposits import (
    FIELD,
    INTERVAL,
    ROCKS,
    Deposit,
    electrical_readings,
    gravity_readings,
    magnetic_readings,
    topography_of,
)
from .regions import SyntheticRegion

CELL = 250.0


def synthetic_grid(shape: tuple[int, int]) -> Grid:
    """Return a grid of (rows, columns) in UTM zone 10N, with square cells of CELL metres."""
    return Grid((400_000.0, CELL, 0.0, 6_100_000.0, 0.0, -CELL), shape, spatial_reference("EPSG:32610").ExportToWkt())


def write_stack(path: Path, evidence: Evidence, grid: Grid, indices: list[int] | None = None) -> Path:
    """Write the evidence as a GeoTIFF stack, or only its layers at `indices`. Return `path`."""
    indices = indices or list(range(len(evidence.layers)))
    with RasterWriter(path, grid, [evidence.layers[index] for index in indices]) as writer:
        for band, index in enumerate(indices):
            writer.write(band, (slice(0, grid.shape[0]), slice(0, grid.shape[1])), evidence.values[index])
    return path


def write_points(path: Path, points: Floats, crs: str) -> Path:
    """Write rows of (x, y) as a GeoPackage of points. Return `path`."""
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
    """Write a raster for each group of a region, and its deposits. Return the paths of the rasters and the deposits."""
    folder.mkdir(parents=True, exist_ok=True)
    evidence = region.evidence
    grid = synthetic_grid((evidence.values.shape[1], evidence.values.shape[2]))
    rasters = [write_stack(folder / f"{name}.tif", evidence, grid, each) for name, each in evidence.members.items()]
    return rasters, write_points(folder / "deposits.gpkg", grid.to_map(region.deposits + 0.5), grid.crs)


def write_deposit(folder: Path, deposit: Deposit) -> dict[str, Path]:
    """Write a UBC model and mesh of each property, and CSV tables of collars, surveys and intervals.

    Returns the paths by the name of the property or table.
    """
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.mod" for name in deposit.properties}
    for name, values in deposit.properties.items():
        write_ubc(paths[name], paths[name].with_suffix(".msh"), Volume(name, deposit.mesh, values))
    holes = [f"DH{number + 1:03}" for number in range(len(deposit.collars))]
    tables: dict[str, list[tuple[object, ...]]] = {
        "collars": [("HoleID", "Easting", "Northing", "RL")],
        "surveys": [("HoleID", "Depth", "Dip", "Azimuth")],
        "intervals": [("HoleID", "From", "To", "Au_gpt", "Rock")],
    }
    for hole, (x, y, z, dip, azimuth, _) in zip(holes, deposit.collars.tolist(), strict=True):
        tables["collars"].append((hole, x, y, z))
        tables["surveys"].append((hole, 0, -dip, azimuth))
    rocks = deposit.rock.ravel()[deposit.mesh.cells_at(deposit.places)]
    for number, depth, gold, rock in zip(deposit.holes, deposit.depths, deposit.assays, rocks, strict=True):
        assay = f"{gold:.3f}" if gold > 0.01 else "<0.01"
        tables["intervals"].append((holes[number], depth - INTERVAL / 2, depth + INTERVAL / 2, assay, ROCKS[rock]))
    for name, rows in tables.items():
        paths[name] = folder / f"{name}.csv"
        with paths[name].open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return paths


def write_magnetic(path: Path, survey: Survey) -> Path:
    """Write a UBC-GIF magnetic observation file, with the synthetic inducing field. Return `path`."""
    heading = f"{FIELD.inclination} {FIELD.declination} {FIELD.strength}\n{FIELD.inclination} {FIELD.declination} 1"
    rows = np.column_stack([survey.places, survey.values, survey.errors])
    np.savetxt(path, rows, "%.10g", header=f"{heading}\n{len(rows)}", comments="")
    return path


def write_gravity(path: Path, survey: Survey) -> Path:
    """Write a UBC-GIF gravity observation file. Return `path`."""
    rows = np.column_stack([survey.places, survey.values, survey.errors])
    np.savetxt(path, rows, "%.10g", header=str(len(rows)), comments="")
    return path


def write_electrical(path: Path, survey: Survey) -> Path:
    """Write a UBC-GIF DC or IP observation file, with the receivers listed under each source. Return `path`."""
    rows = np.column_stack([survey.places.reshape(-1, 12), survey.values, survey.errors]).tolist()
    lines = []
    for source, group in groupby(rows, key=lambda row: row[:6]):
        receivers = [row[6:] for row in group]
        lines += [[*source, len(receivers)], *receivers]
    path.write_text("\n".join(" ".join(map(str, line)) for line in lines), encoding="utf-8")
    return path


def write_surveys(folder: Path, deposit: Deposit, seed: int) -> dict[str, Path]:
    """Simulate and write a deposit's magnetic, gravity, DC and IP surveys and its topography. Return paths by name."""
    truth = {name: Volume(name, deposit.mesh, values) for name, values in deposit.properties.items()}
    cell = min(deposit.mesh.cell_size)
    rng = generator(seed, "readings")
    dc, ip = electrical_readings(truth["resistivity"], truth["chargeability"], 4 * cell, 4 * cell, rng)
    magnetic = magnetic_readings(truth["susceptibility"], 1.6 * cell, 40, rng)
    contrast = replace(truth["susceptibility"], values=10 * truth["susceptibility"].values)  # magnetite is dense
    gravity = gravity_readings(contrast, 1.6 * cell, rng)
    np.savetxt(folder / "topography.xyz", topography_of(truth["resistivity"]), "%.10g")
    return {
        "magnetics": write_magnetic(folder / "magnetics.obs", magnetic),
        "gravity": write_gravity(folder / "gravity.obs", gravity),
        "dc": write_electrical(folder / "dc.obs", dc),
        "ip": write_electrical(folder / "ip.obs", ip),
        "topography": folder / "topography.xyz",
    }
