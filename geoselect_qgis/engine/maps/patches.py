"""The patch: how much ground a network sees, and how it maps onto a stack's cells."""

import math

from ..evidence.resampling import Scale

PATCH_CELLS = 16  # working cells across a patch
REACH = PATCH_CELLS // 2  # no network reads further than this from the cell that it scores
CONTEXT_REACH = PATCH_CELLS  # nor any context feature, so that none spans the gap between folds
MOST_DEFAULT_CELLS = 640_000  # a little over the paper's grid
MOST_VALUES = 400_000_000  # working cells times layers; training holds two copies of them
SMALLEST_PATCH = 4  # stack cells
LEAST_PATCHES_ACROSS = 6  # below this, the gaps between folds leave too little to train on


def working_scale(patch_metres: tuple[float, float], cell_metres: tuple[float, float]) -> Scale:
    """Stack cells per working cell. A near-whole number is made whole, which spares the layers a blur."""

    def along(axis: int) -> float:
        scale = patch_metres[axis] / PATCH_CELLS / cell_metres[axis]
        nearest = round(scale) if scale > 0.75 else 1 / round(1 / scale)
        return nearest if math.isclose(scale, nearest, rel_tol=0.02) else scale

    return along(0), along(1)


def default_patches(cell_metres: tuple[float, float], cells: int, values: int) -> list[float]:
    """Patch sizes in metres that suit `cells` labelled stack cells, the best first and then ever smaller.

    The best keeps the stack's own resolution, unless the ground is too large for that or too small for folds.
    """
    cell = max(cell_metres)
    aspect = min(cell_metres) / cell
    coarsening = math.ceil(math.sqrt(aspect * max(cells / MOST_DEFAULT_CELLS, 2 * values / MOST_VALUES)))
    sizes = [PATCH_CELLS * coarsening]
    while sizes[-1] > SMALLEST_PATCH:
        sizes.append(max(SMALLEST_PATCH, 2 ** math.floor(math.log2(sizes[-1] / 2))))
    fitting = [size for size in sizes if size * LEAST_PATCHES_ACROSS <= math.sqrt(cells * aspect)]
    return [size * cell for size in fitting or sizes[-1:]]
