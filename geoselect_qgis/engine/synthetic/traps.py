"""Synthetic regions that would mislead a careless map: surveys that follow the deposits, and a biased search."""

import numpy as np
from scipy import ndimage, special

from ..arrays import Floats, Ints, cells_at, generator
from ..evidence.distances import distances_to
from .regions import Plan, SyntheticRegion, synthetic_region

OUTLINES = ("discs", "camps", "belt", "pits")
TEXTURES = ("smooth", "white", "censored")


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


def drawn_by(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Deposits as rows of (row, column), each cell in proportion to its odds."""
    chances = odds.ravel().astype(float)
    return cells_at(rng.choice(odds.size, count, replace=False, p=chances / chances.sum()), odds.shape)


def favoured_region(plan: Plan, seed: int) -> tuple[SyntheticRegion, Floats]:
    """Deposits favour highs of the first layer, by the plan's strength. Also gives every cell's true odds."""
    evidence = synthetic_region(plan, seed).evidence
    odds = np.exp(plan.strength * evidence.values[0])
    return SyntheticRegion(evidence, drawn_by(odds, plan.deposits, generator(seed, "favoured"))), odds


def covered_region(plan: Plan, seed: int) -> tuple[SyntheticRegion, Ints, Floats]:
    """As a favoured one, but deposits are found only under thin cover, which the last layer shows.

    Returns the region with the found deposits, all the true ones, and the cover's thickness in metres.
    """
    region, _ = favoured_region(plan, seed)
    rng = generator(seed, "cover")
    depth = ndimage.gaussian_filter(rng.normal(size=plan.shape), 8, mode="wrap")
    depth /= depth.std()
    cover = 50 * np.exp(depth)
    found = rng.random(plan.deposits) < special.expit((30 - cover[tuple(region.deposits.T)]) / 3)
    region.evidence.values[-1] = depth + 0.3 * region.evidence.values[-1]
    return SyntheticRegion(region.evidence, region.deposits[found]), region.deposits, cover
