"""Target leakage (Kaufman and others, 2012): layers that were made from the deposits, or whose coverage follows them.

Strength is no sign of a layer that was made from them, since real evidence may be strong. The sign is geometry that is
exact about the deposits: a distance, a density, a buffer, or old workings.
"""

from functools import lru_cache, partial
from itertools import takewhile

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree, distance

from ..core.arrays import Floats, Ints, Mask, distances_to, generator, percentiles
from ..core.layers import Evidence
from ..core.progress import Progress
from ..core.threads import in_threads
from ..search.statistics import clustered_error, effective_count
from .labels import REACH, UNLABELLED, Folds, Labels, Sampler, camps

SAMPLE = 1500  # cells near the deposits, and as many anywhere
NEAR = 6  # cells
WIDTHS = np.geomspace(1, 128, 29)  # of the densities that are tried, in cells
RINGS = np.r_[0, np.geomspace(1, 300, 140)]  # the distances at which deposits are counted
SAME_FIELD = 0.96  # a correlation
BUFFER_RADII = np.arange(0, 80, 0.5)  # cells
BUFFER_EDGE = 3  # cells: a site is known only to its cell, and resampling blurs the edge
RING_CELLS = 200
EXACT = 0.96  # of a ring's cells
PIT_RADII = (4, 8)  # cells
PIT_FLOOR = 0.2  # of a pit's depth: its deposit lies so near to the layer's extreme
PIT_RIM = 0.4  # of its depth: the rim is nowhere lower. A fault's distance is a valley, and has no rim
LEAST_LONE, MOST_LONE = 4, 300  # deposits that are far enough from the rest to have a rim
MANY_PINNED = 0.4  # of those
POINT_RADIUS = 2  # cells

GROUND_CELLS = 20_000
LEAST_DIFFERENCE = 0.1  # between the shares of deposits and of ground that are covered: it is worth 0.05 of AUC
CLEAR = 2.0  # standard errors
SURROUNDINGS = 13  # cells across: a signal may lie around a deposit, and not on it


def leaks(values: Floats, labels: Labels, progress: Progress) -> dict[int, str]:
    """For each layer of (layer, row, column) that was made from the deposits, by its index, what it resembles."""
    geometry = _Geometry(labels)

    def resemblance(layer: Floats, progress: Progress) -> str:
        return geometry.field_like(layer) or geometry.buffer_like(layer) or geometry.pits_like(layer)

    found = in_threads(resemblance, list(values), progress)
    return {index: resembles for index, resembles in enumerate(found) if resembles}


class _Geometry:
    """The fields, rings and lone deposits against which every layer is tested. Each test names a likeness, or none."""

    def __init__(self, labels: Labels) -> None:
        rng = generator(0, "leaks")
        ground = labels.folds != UNLABELLED
        self._ground = True if ground.all() else ground  # without a mask, extremes are found several times as quickly
        sites = labels.sites
        places = np.column_stack(sites.cells)
        self._distances = np.where(ground, distances_to(places, ground.shape), np.inf)
        samples = [Sampler(labels, each).anywhere(SAMPLE, rng) for each in (self._distances <= NEAR, ground)]
        self._samples = [tuple(cells.T) for cells in samples]
        self._fields = [
            _standardised(np.c_[self._distances[tuple(cells.T)], _densities(cells, sites.positions, sites.shares)])
            for cells in samples
        ]
        # A survey's layers share their gaps, and come one after another.
        self._fields_where = lru_cache(maxsize=8)(partial(_standardised_where, self._fields))
        order = np.argsort(self._distances, None, "stable")
        ends = self._distances.ravel()[order].searchsorted([BUFFER_RADII - 1, BUFFER_RADII], "right").T
        # Far out, only a corner of the ground is left, and any contact could follow so short an arc.
        arcs = takewhile(lambda pair: np.ptp(pair[1]) > pair[0], zip(BUFFER_RADII, ends, strict=True))
        self._rings = [rng.choice(order[start:stop], RING_CELLS) for _, (start, stop) in arcs]
        gaps = KDTree(places).query(places, [2])[0][:, 0]
        self._lone = {radius: rng.permutation(places[gaps > radius + 2])[:MOST_LONE] for radius in PIT_RADII}

    def field_like(self, layer: Floats) -> str:
        """It follows one of their fields, or a rising function of that, both near them and far away."""
        likeness = []
        for sample, (cells, fields) in enumerate(zip(self._samples, self._fields, strict=True)):
            own = layer[cells]
            known = ~np.isnan(own)
            if known.sum() < RING_CELLS or not np.ptp(own[known]):
                return ""
            if not known.all():
                fields = self._fields_where(sample, known.tobytes())
            likeness.append(np.abs(np.einsum("kc,kcf->kf", _standardised(own[known]), fields)).max(0))
        weakest = np.min(likeness, 0)
        if weakest.max() < SAME_FIELD:
            return ""
        return "the distance to the deposits" if weakest[0] >= SAME_FIELD else "the density of the deposits"

    def buffer_like(self, layer: Floats) -> str:
        """It has one value from them out to some distance, and another all round a little further out."""
        level = _plateau(layer.take(self._rings[0]))
        inside = next((n for n, ring in enumerate(self._rings) if _plateau(layer.take(ring)) != level), 0)
        if inside < 3 or inside + 2 * BUFFER_EDGE > len(self._rings):
            return ""
        beyond = _plateau(layer.take(self._rings[inside + 2 * BUFFER_EDGE - 1]))
        return "a buffer around the deposits" if beyond < level or beyond > level else ""

    def pits_like(self, layer: Floats) -> str:
        """Lone deposits sit in closed pits or on peaks, at its very extreme. It may be made of more sites, or fewer."""
        lowest = np.fmin.reduce(layer, None, where=self._ground, initial=np.inf)
        highest = np.fmax.reduce(layer, None, where=self._ground, initial=-np.inf)
        for radius, lone in self._lone.items():
            if len(lone) < LEAST_LONE or lowest > highest:
                continue
            rims = layer[_rims(lone, radius, layer.shape)]
            for sign, extreme in ((1, lowest), (-1, highest)):
                heights = sign * (rims - extreme)
                depths = np.median(heights, 1)
                floors = sign * (layer[tuple(lone.T)] - extreme)
                pinned = (floors < PIT_FLOOR * depths) & (heights.min(1) > PIT_RIM * depths)
                if pinned.sum() < max(LEAST_LONE, MANY_PINNED * len(lone)):
                    continue
                above_floor = sign * (layer - extreme) - floors[pinned].max()
                alike = _pits_are_alike(above_floor, PIT_FLOOR * np.median(depths[pinned]))
                if alike and self._marks_deposits(above_floor <= 0, lone[pinned]):
                    return "marks on the deposits, such as old workings"
        return ""

    def _marks_deposits(self, floor: Mask, pinned: Ints) -> bool:
        """Small intrusions host deposits too, but they are wider than a point, and most of them are barren."""
        if floor[_rims(pinned, POINT_RADIUS, floor.shape)].mean() < 0.1:
            return True
        distances = self._distances[floor]
        return bool(np.mean(distances[np.isfinite(distances)] < PIT_RADII[0]) > 2 / 3)


def _plateau(values: Floats) -> float:
    """The value that nearly all of them have, or else NaN."""
    middle = float(np.sort(values)[len(values) // 2])
    return middle if np.mean(values == middle) >= EXACT else np.nan


def _pits_are_alike(above_floor: Floats, tolerance: float) -> bool:
    """Whether most of its hollows reach the floor. A measured layer has hollows at every level."""
    filled = np.nan_to_num(above_floor, nan=float(np.nanmax(above_floor)))
    hollows = (filled == ndimage.minimum_filter(filled, 5)) & (filled < ndimage.maximum_filter(filled, 5))
    return bool(np.mean(filled[hollows] <= tolerance) > 0.5)


def _densities(cells: Ints, positions: Floats, shares: Floats) -> Floats:
    """(cell, density): by the Gaussian, quartic and uniform kernels, at many widths."""
    counts = np.zeros((len(cells), len(RINGS)))
    for row, cell in zip(counts, cells + 0.5, strict=True):
        row += np.bincount(RINGS.searchsorted(distance.cdist([cell], positions)[0], "right") - 1, shares, len(RINGS))
    scaled = RINGS[:, None] / WIDTHS
    gaussian = np.exp(-np.square(scaled) / 2)
    quartic = np.square((1 - np.square(scaled)).clip(min=0))
    return np.c_[counts @ gaussian, counts @ quartic, counts.cumsum(1)]


def _standardised(table: Floats) -> Floats:
    """Its columns, and then their ranks, so scaled that a product is a correlation."""
    both = np.array([table, np.apply_along_axis(lambda column: percentiles(column, column), 0, table)], float)
    both -= both.mean(1, keepdims=True)
    return both / np.linalg.norm(both, axis=1, keepdims=True).clip(min=1e-300)


def _standardised_where(fields: list[Floats], sample: int, known: bytes) -> Floats:
    """A sample's fields, standardised again on those of its cells that a layer covers."""
    return _standardised(fields[sample][0][np.frombuffer(known, bool)])


def _rims(centres: Ints, radius: int, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Rows and columns (centre, cell) of rings so thick that no line slips through."""
    offsets = np.argwhere(np.ones((2 * radius + 3,) * 2)) - radius - 1
    ring = offsets[np.abs(np.linalg.norm(offsets, axis=1) - radius) < 0.75]
    rows, columns = np.moveaxis((centres[:, None] + ring).clip(0, np.subtract(shape, 1)), 2, 0)
    return rows, columns


def ignored_layers(evidence: Evidence, labels: Labels, withheld: Folds, seed: int) -> Mask:
    """(layer,): whether its outline follows the deposits outside the `withheld` folds, while its values do not.

    That is sampling bias, as when only the ground near mines was assayed. No value for a gap is neutral to every
    learner, so such a layer must count for nothing.
    """
    values = evidence.values
    sampler = Sampler(labels, labels.training_ground(withheld))
    sites = sampler.sites
    ground = tuple(sampler.anywhere(GROUND_CELLS, generator(seed, "outlines", withheld)).T)
    camp = camps(sites, REACH)
    ignored = np.zeros(len(values), bool)
    for index in np.flatnonzero(evidence.has_gaps):
        layer = values[index]
        covered = ~np.isnan(layer[sites.cells])
        usual = np.mean(~np.isnan(layer[ground]))
        difference = abs(np.average(covered, weights=sites.shares) - usual)
        error = np.sqrt(usual * (1 - usual) / effective_count(sites.shares, camp))
        if difference >= max(LEAST_DIFFERENCE, CLEAR * error):
            views = (layer, _surroundings(layer))
            ignored[index] = not any(
                _stand_out(view[sites.cells][covered], view[ground], sites.shares[covered], camp[covered])
                for view in views
            )
    return ignored


def _surroundings(layer: Floats) -> Floats:
    """The mean of the known cells nearby, wherever the layer has a value."""
    known = ~np.isnan(layer)
    total = ndimage.uniform_filter(np.where(known, layer - np.nanmin(layer), 0), SURROUNDINGS, mode="constant")
    weight = ndimage.uniform_filter(known.astype(np.float32), SURROUNDINGS, mode="constant")
    return total / np.where(known, weight, np.nan)


def _stand_out(at_sites: Floats, on_ground: Floats, shares: Floats, camp: Ints) -> bool:
    """Whether the sites rank clearly high or low on the ground that has values."""
    known = on_ground[~np.isnan(on_ground)]
    if not (len(at_sites) and len(known)):
        return False
    ranks = percentiles(at_sites, known)
    # A few camps may agree by luck, so the error is at least that of as many separate cells.
    by_chance = percentiles(known, known).std() / np.sqrt(effective_count(shares, camp))
    error = max(by_chance, clustered_error(ranks, shares, camp))
    return bool(abs(np.average(ranks, weights=shares) - 0.5) > CLEAR * error)
