"""A layer of drillhole samples as composites in a volume's cells."""

import numpy as np

from ..engine import InputError, Progress
from ..engine.arrays import Floats, Mask
from ..engine.evidence.assays import resolve_limits
from ..engine.volumes.estimation.composites import Composites, composite
from ..engine.volumes.spectral.features import FeatureSet, rock_cells
from ..files.tables.features import Features
from ..files.vectors import places_of
from .drillholes import Desurveying
from .samples import limits_note

MOST_CLASSES = 20  # that are learnt: rarer rock types are pooled
MOST_NAMES = 200  # in a field of rock types
MOST_CODES = 12  # a field with more whole numbers than this is a grade
TARGETS = ("automatic", "grade", "classes")


def composites_of(
    samples: Features, source: FeatureSet, field: str, hole_field: str, target: str, progress: Progress
) -> Composites:
    places = places_of(samples, source.crs)
    mesh = source.mesh
    names = [name.casefold() for name in samples.names(hole_field or Desurveying().column(samples, "hole"))]
    classes, values = _values(samples, field, target, progress)
    cells = mesh.cells_at(places)
    inside = (cells >= 0) & rock_cells(source.values).ravel()[cells]
    if not inside.any():
        placed = not np.isnan(places).any(1).all()
        centre = ", ".join(f"{each:.0f}" for each in np.nanmedian(places, 0)) if placed else "nowhere"
        raise InputError(
            f"The samples of '{samples.name}' lie outside the volume: they are around {centre}, and it spans x "
            f"{mesh.x[0]:.0f} to {mesh.x[-1]:.0f}, y {mesh.y[-1]:.0f} to {mesh.y[0]:.0f} and z {mesh.z[-1]:.0f} to "
            f"{mesh.z[0]:.0f}."
        )
    if outside := np.sum(~inside):
        progress.warn(f"{outside:,} of {len(inside):,} samples lie outside the volume or in air, and are left out.")
    kept = inside & ~np.isnan(values)
    if len(unnamed := np.flatnonzero(kept & (np.array(names) == ""))):
        row = samples.row(unnamed[0])
        raise InputError(f"'{samples.name}', {row}: the sample has no hole, so it cannot be held out.")
    if len(np.unique(values[kept])) < 2:
        raise InputError(f"The field '{field}' is constant or empty inside the volume, so there is nothing to learn.")
    classes, targets = _indicators(classes, values[kept], progress) if classes else ({}, values[kept, None])
    holes = np.unique(np.array(names)[kept], return_inverse=True)[1]
    made = composite(mesh, places[kept], holes, targets, _lengths(samples, kept), classes)
    drilled = holes.max() + 1
    if twins := holes.max() - made.holes.max():
        progress.info(f"{twins} holes run beside another, and are held out with it.")
    progress.info(f"{kept.sum():,} samples in {drilled} holes make {len(made.cells):,} composites, one to a cell.")
    return made


def _values(samples: Features, field: str, target: str, progress: Progress) -> tuple[dict[int, str], Floats]:
    if target not in TARGETS:
        raise InputError(f"There is no kind of target '{target}', only {', '.join(TARGETS)}.")
    if target == "grade" or (target == "automatic" and samples.holds_numbers(field)):
        readings = samples.numbers(field)
        assay = resolve_limits(field, readings)
        distinct = np.unique(assay.values[~np.isnan(assay.values)])
        if target == "grade" or assay.concentration or len(distinct) > MOST_CODES or (distinct % 1).any():
            progress.info(f"{limits_note(assay, readings)}. It is taken as a grade.")
            return {}, assay.values
    classes, values = samples.classes(field)
    if len(classes) > MOST_NAMES:
        raise InputError(f"The field '{field}' has {len(classes):,} different values, too many to be rock types.")
    if all(name.isdigit() and 0 < int(name) < 2**16 and name[0] != "0" for name in classes.values()):
        # A user's own codes stay as they are.
        own = np.array([np.nan, *map(int, classes.values())])
        classes = {int(name): name for name in classes.values()}
        values = own[np.nan_to_num(values).astype(int)]
    progress.info(f"'{field}' is taken as {len(classes)} rock types.")
    return classes, values


def _indicators(classes: dict[int, str], values: Floats, progress: Progress) -> tuple[dict[int, str], Floats]:
    codes, counts = np.unique(values.astype(int), return_counts=True)
    if len(codes) > MOST_CLASSES:
        rare = codes[np.argsort(-counts, kind="stable")[MOST_CLASSES - 1 :]]
        other = max(classes) + 1
        listed = ", ".join(classes[code] for code in rare)
        progress.warn(f"The {len(rare)} rarest rock types are pooled as 'other': {listed}.")
        classes = classes | {other: "other"}
        values = np.where(np.isin(values, rare), other, values)
        codes = np.unique(values.astype(int))
    return {code: classes[code] for code in codes.tolist()}, (values[:, None] == codes).astype(float)


def _lengths(samples: Features, kept: Mask) -> Floats:
    """Where the intervals are known, a long one counts for more."""
    columns = [Desurveying().column(samples, end, required=False) for end in ("from", "to")]
    if all(column and samples.holds_numbers(column) for column in columns):
        lengths = (samples.numbers(columns[1]).values - samples.numbers(columns[0]).values)[kept]
        if (lengths > 0).any():
            return np.where(lengths > 0, lengths, lengths[lengths > 0].min())
    return np.ones(kept.sum())
