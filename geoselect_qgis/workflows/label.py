"""Known occurrences, as labels and spatial folds on a stack's grid."""

import math

import numpy as np
from scipy.spatial import KDTree

from ..engine.arrays import Ints, Mask, bounding_window, cell_centres, windows
from ..engine.errors import InputError
from ..engine.evidence.layers import group_coverage
from ..engine.maps.labelling.folds import LEAST_OCCURRENCES, LEAST_PER_FOLD, assign_folds
from ..engine.maps.labelling.labels import INTERIM, NEGATIVE, POSITIVE, UNLABELLED, LabelRule, Labels, Sites
from ..engine.maps.patches import MOST_VALUES, PATCH_CELLS, SMALLEST_PATCH, default_patches
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import scale_of, write_labels
from ..files.rasters.raster import RasterLike, require_geotiff
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged
from ..files.tables.features import Features
from ..files.vectors.geometries import area_mask
from ..files.vectors.layers import FeaturesLike, as_features
from ..files.vectors.occurrences import sites_on
from .lengths import ground_metres
from .settings import Labelling

LEAST_NEGATIVE_SHARE = 0.25


def label_occurrences(
    stack: RasterLike,
    occurrences: FeaturesLike,
    output: FilePath,
    settings: Labelling = Labelling(),
    seed: int = 0,
    progress: Progress = SILENT,
) -> Labels:
    """Write labels and spatial folds on a stack's grid.

    Cells are positive within a quarter patch of an occurrence, interim in the buffer, and negative beyond. The folds
    need at least eight occurrences, in two camps or more.

    Parameters
    ----------
    stack : raster
        As from `assemble_stack`.
    occurrences : path or Features
        Known deposits of any geometry, or a table with coordinates.
    output : path
        The GeoTIFF to write.
    settings : Labelling
        The patch, the buffer, the areas, the weights and any barren holes.
    seed : int
        The same seed gives the same result.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    Labels
        The `classes` and `folds` of the working cells, and the `rule` that was applied, in ground metres.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> labels = workflows.label_occurrences("stack.tif", "deposits.gpkg", "new_labels.tif")
    >>> len(labels.fold_numbers) >= 2
    True
    """
    stage = progress.stages(place=5, coverage=45, classify=35, folds=5, write=10)
    require_geotiff(output)
    opened = Stack(stack)
    deposits = as_features(occurrences)
    patch = interim = None
    if settings.patch_size is not None:
        patch = ground_metres(settings.patch_size, "patch size", opened, bare_is_metres=False)
    if settings.buffer is not None:
        interim = ground_metres(settings.buffer, "buffer", opened, bare_is_metres=True)[0]
    with staged(output, inputs=[opened.source.path]) as (path,):
        sites, owners = sites_on(deposits, opened.grid, stage["place"])
        if not len(owners):
            hint = "" if deposits.crs else ", perhaps because it has no CRS"
            raise InputError(f"'{deposits.name}' has no occurrences inside the rasters{hint}.")
        ground, validation, place = _usable_ground(opened, settings, stage["coverage"])
        usable = ground[sites.cells]
        if not usable.any():
            raise InputError(f"'{deposits.name}' has no occurrences inside {place}.")
        if left_out := len(deposits.shapes) - len(np.unique(owners[usable])):
            progress.warn(f"'{deposits.name}': {left_out} of {len(deposits.shapes)} features lie outside {place}.")
        sites = _weighted(sites.where(usable), owners[usable], deposits, settings.weight_field, progress)
        rule, classes = _apply_rule(opened, sites, ground, patch, interim, stage["classify"])
        with_barren = _add_barren(sites, settings.barren, opened, classes, stage["folds"].still)
        scale = scale_of(rule.patch, opened)
        folds = assign_folds(classes, validation, with_barren, rule, scale, seed, stage["folds"])
        if folds is None:
            raise InputError(_why_no_folds(deposits.name, sites.merged(), classes, validation, rule))
        labels = write_labels(path, opened, classes, folds, with_barren, rule, stage["write"])
    _describe(labels, progress)
    return labels


def _weighted(sites: Sites, owners: Ints, deposits: Features, field: str, progress: Progress) -> Sites:
    if not field:
        return sites
    weights = deposits.numbers(field).values[owners]
    if (weights < 0).any():
        raise InputError(f"'{deposits.name}', {deposits.row(owners[weights < 0][0])}: a weight cannot be negative.")
    if not (weights > 0).any():
        raise InputError(f"The field '{field}' of '{deposits.name}' holds no numbers above zero to weigh by.")
    if blank := len(np.unique(owners[np.isnan(weights)])):
        progress.warn(f"{blank} occurrences have no '{field}', and count as much as the least of the others.")
    if zero := len(np.unique(owners[weights == 0])):
        progress.warn(f"{zero} occurrences have a weight of zero, and are left out.")
    weights[np.isnan(weights)] = weights[weights > 0].min()
    return Sites(sites.positions, sites.shares, weights).where(weights > 0)


def _add_barren(sites: Sites, barren: FeaturesLike | None, stack: Stack, classes: Ints, progress: Progress) -> Sites:
    """Add the holes, with no weight, and make their cells negative unless an occurrence is there too."""
    if barren is None:
        return sites
    layer = as_features(barren)
    holes = sites_on(layer, stack.grid, progress)[0]
    holes = holes.where(classes[holes.cells] != UNLABELLED)
    if not len(holes.shares):
        raise InputError(f"'{layer.name}' has no barren holes on the labelled ground.")
    classes[holes.cells] = NEGATIVE
    classes[sites.cells] = POSITIVE
    progress.info(f"{holes.count():.0f} barren holes are true negatives.")
    weights = np.r_[sites.weights, np.zeros(len(holes.shares))]
    return Sites(np.vstack([sites.positions, holes.positions]), np.r_[sites.shares, holes.shares], weights)


def _usable_ground(stack: Stack, settings: Labelling, progress: Progress) -> tuple[Mask, Mask | None, str]:
    """The ground to label, the validation area, and what to call that ground in a message."""
    stage = progress.stages(read=1, areas=0)
    groups_known = np.zeros(stack.grid.shape, np.uint16)
    bands = stack.bands(stack.layers)
    for window, _ in stage["read"].each(stack.windows(len(bands))):
        groups_known[window] = group_coverage(stack.read(bands, window), stack.layers).sum(0)
    if not groups_known.any():
        raise InputError(f"'{stack.name}' has no values.")
    areas = [None if area is None else as_features(area) for area in (settings.training_area, settings.validation_area)]
    training, validation = (area_mask(area, stack.grid, stage["areas"]) if area else None for area in areas)
    for area, mask in zip(areas, (training, validation), strict=True):
        if area and not groups_known[mask].any():
            raise InputError(f"The area '{area.name}' does not overlap the rasters.")
    names = [f"'{area.name}'" for area in areas if area]
    if training is not None:
        groups_known *= training if validation is None else training | validation
    # Barely surveyed ground has few known deposits, and counting it would flatter any map.
    ground = groups_known >= math.ceil(groups_known.max() / 2)
    if areas[1] and validation is not None and validation[ground].all():
        raise InputError(f"The validation area '{areas[1].name}' leaves no ground to train on.")
    return ground, validation, "the surveyed ground" + (f" of {' and '.join(names)}" if training is not None else "")


def _apply_rule(
    stack: Stack,
    sites: Sites,
    ground: Mask,
    patch: tuple[float, float] | None,
    buffer: float | None,
    progress: Progress,
) -> tuple[LabelRule, Ints]:
    """Without a patch size, take the best default that leaves enough negative ground."""
    cell = stack.geodesy.cell_metres()
    cells = int(ground.sum())
    values = ground[bounding_window(ground)].size * len(stack.layers)
    if patch is None:
        defaults = [(size, size) for size in default_patches(cell, cells, values)]
        # Working cells snap to whole stack cells, and the rule follows them.
        scales = [scale_of(size, stack) for size in defaults]
        patches = [(PATCH_CELLS * rows * cell[0], PATCH_CELLS * columns * cell[1]) for rows, columns in scales]
    else:
        _check_patch(stack, patch, values)
        patches = [patch]
    tree = KDTree(stack.geodesy.of_points(stack.grid.to_map(sites.positions)))
    for size in patches:
        rule = LabelRule(size, size[0] / 4 if buffer is None else buffer)
        classes = np.full(ground.shape, UNLABELLED, np.uint8)
        for window, _ in progress.each(windows(ground.shape, 512, 512)):
            places = stack.geodesy.of_cells(*cell_centres(window))[ground[window]]
            distances = tree.query(places, distance_upper_bound=1.01 * (rule.radius + rule.buffer))[0]
            classes[window][ground[window]] = rule.classify(distances)
        enough = np.count_nonzero(classes == NEGATIVE) >= LEAST_NEGATIVE_SHARE * cells
        if enough or _working_values(stack, size, values) * 4 > MOST_VALUES:
            break
    return rule, classes


def _working_values(stack: Stack, patch: tuple[float, float], values: int) -> float:
    return values / math.prod(scale_of(patch, stack))


def _check_patch(stack: Stack, patch: tuple[float, float], values: int) -> None:
    across = np.divide(patch, stack.geodesy.cell_metres())
    size = f"A patch of {patch[0]:,.6g} m"
    if across.min() < 0.98 * SMALLEST_PATCH:
        raise InputError(f"{size} spans under {SMALLEST_PATCH} cells of '{stack.name}', so check its size and unit.")
    if (across > stack.grid.shape).all():
        raise InputError(f"{size} is larger than '{stack.name}', so check its size and unit.")
    if (excess := _working_values(stack, patch, values) / MOST_VALUES) > 1:
        least = 1.02 * patch[0] * math.sqrt(excess)
        raise InputError(f"{size} is too small to train on all of '{stack.name}' in memory, so use {least:,.0f} m.")


def _why_no_folds(name: str, sites: Sites, classes: Ints, validation: Mask | None, rule: LabelRule) -> str:
    scored = "usable cells" if validation is None else "the validation area"
    counts = [(sites.count(validation), LEAST_OCCURRENCES, scored)]
    if validation is not None:
        counts.append((sites.count(~validation), LEAST_PER_FOLD, "the training area"))
    for count, needed, place in counts:
        if count < needed:
            return f"'{name}' has too few occurrences to validate on: {count:.0f} in {place}, and {needed} are needed."
    if not (classes == NEGATIVE).any():
        return f"The buffers around '{name}' leave no negative ground, so choose a smaller buffer or patch."
    gap = rule.gap * rule.patch[0] / PATCH_CELLS
    return (
        f"'{name}' has too few occurrences apart from each other to validate on: "
        f"they do not form separate folds of {LEAST_PER_FOLD} or more with gaps of {gap:,.0f} m."
    )


def _describe(labels: Labels, progress: Progress) -> None:
    rule = labels.rule
    progress.info(
        f"Patches are {rule.patch[1]:,.0f} × {rule.patch[0]:,.0f} m. Ground is positive within {rule.radius:,.0f} m "
        f"of an occurrence, and interim for {rule.buffer:,.0f} m more."
    )
    cells = np.bincount(labels.classes.ravel(), minlength=UNLABELLED + 1)[:UNLABELLED]
    shares = cells / cells.sum()
    progress.info(
        f"{labels.sites.count():.0f} occurrences in separate cells make {shares[POSITIVE]:.1%} of the ground positive "
        f"and {shares[INTERIM]:.1%} interim."
    )
    counts = ", ".join(f"{labels.sites.count(labels.scored_ground(fold)):.0f}" for fold in labels.fold_numbers)
    progress.info(f"The {len(labels.fold_numbers)} folds hold {counts} occurrences.")
