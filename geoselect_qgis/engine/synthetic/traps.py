"""Synthetic regions that would mislead a careless map: surveys that follow the deposits, and a biased search."""

import numpy as np
from scipy import ndimage, special

from ..arrays import Floats, Ints, generator
from ..evidence.layers import Evidence
from .regions import Plan, SyntheticRegion, synthetic_region

OUTLINES = ("discs", "camps", "belt", "pits")
TEXTURES = ("smooth", "white", "censored")


def distances_to(cells: Ints, shape: tuple[int, ...]) -> Floats:
    """From every cell to the nearest of some rows of (row, column), in cells."""
    empty = np.ones(shape, bool)
    empty[tuple(cells.T)] = False
    return ndimage.distance_transform_edt(empty)


def outlined_region(plan: Plan, seed: int, outline: str, texture: str = "smooth") -> SyntheticRegion:
    """The first layer's coverage follows the deposits. A censored layer is mostly below its detection limit."""
    region = synthetic_region(plan, seed)
    layer = region.evidence.values[0]
    if outline == "belt":
        region.deposits[:, 1] //= 3
    distances = distances_to(region.deposits, plan.shape)
    surveyed = {
        "discs": distances <= 5,
        "camps": distances <= 13,
        "belt": np.indices(plan.shape)[1] < 0.36 * plan.shape[1],
        "pits": distances > 2,
    }
    white = generator(seed, "white").normal(size=plan.shape)
    textures = {"smooth": layer, "white": np.exp(white), "censored": np.exp(layer.clip(min=0.7))}
    layer[:] = np.where(surveyed[outline], textures[texture], np.nan)
    return region


def covered_region(plan: Plan, seed: int) -> tuple[SyntheticRegion, Ints, Floats]:
    """Deposits favour highs of the first layer, and are found only under thin cover, which the last layer shows.

    Returns the region with the found deposits, all the true ones, and the cover's thickness in metres.
    """
    evidence = synthetic_region(plan, seed).evidence
    rng = generator(seed, "cover")
    odds = np.exp(1.5 * evidence.values[0]).ravel()
    drawn = rng.choice(odds.size, plan.deposits, replace=False, p=odds / odds.sum())
    deposits = np.column_stack(np.unravel_index(drawn, plan.shape))
    relief = ndimage.gaussian_filter(rng.normal(size=plan.shape), 8, mode="wrap")
    relief /= relief.std()
    cover = 50 * np.exp(relief)
    found = rng.random(len(deposits)) < special.expit((30 - cover[tuple(deposits.T)]) / 3)
    values = evidence.values.copy()
    values[-1] = relief + 0.3 * values[-1]
    return SyntheticRegion(Evidence(values, evidence.layers), deposits[found]), deposits, cover
