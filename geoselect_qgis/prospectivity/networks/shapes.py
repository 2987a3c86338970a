"""The networks' sizes, and the ground on which they abstain. A model file is checked against these without torch.

A network reads a gap as a flat zero, so a survey's edge would look to it like a contact. Hence it abstains there.
"""

from functools import cache

import numpy as np
from scipy import ndimage

from ...core.arrays import Floats, Ints, Mask
from ...core.layers import Evidence
from ..labels import REACH
from ..scaling import Scaling

Ring = tuple[tuple[int, int], ...]  # offsets from a cell, in rows and columns
Shapes = dict[str, tuple[int, ...]]

CHANNELS = 4  # into which a ring network mixes its group's layers
HIDDEN = 16  # units in its hidden dense layer
MAPS = 64  # feature maps in each of the paper's convolutions
DENSE = 16  # units in the paper's hidden dense layer

SIDE = 2 * REACH + 1  # cells across a patch that is centred on a cell
MOST_GAPS = 3 * SIDE  # cells of a patch: a network fades out as an edge crosses its outer three rows
LEAST_COVER = 0.9  # of the cover of the group's widest layer


def _ring(*offsets: tuple[int, int]) -> Ring:
    """The offsets with all their quarter turns and reflections."""
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    return tuple(sorted({(i * a, j * b) for y, x in offsets for a, b in ((y, x), (x, y)) for i, j in signs}))


# The centres of the 3 × 3 blocks that make up each ring. The cell's own level comes before them all.
LEVEL_RINGS = (_ring((0, 0)), _ring((3, 0), (2, 2)), _ring((5, 0), (4, 3)), _ring((7, 0), (6, 3), (5, 5)))
TEXTURE_RINGS = (_ring((0, 0)), _ring((3, 0), (2, 2)), _ring((6, 0), (5, 3)))
FEATURES = 1 + len(LEVEL_RINGS) + len(TEXTURE_RINGS)


def ring_shapes(layers: int) -> Shapes:
    """The name and shape of each stored array of a ring network that reads so many layers."""
    return {
        "mix": (layers, CHANNELS),
        "texture": (CHANNELS, 3, 3),
        "texture_bias": (CHANNELS,),
        "hidden": (HIDDEN, FEATURES * CHANNELS),
        "hidden_bias": (HIDDEN, 1),
        "output": (1, HIDDEN),
        "output_bias": (1, 1),
    }


def paper_shapes(layers: int) -> Shapes:
    """Likewise for the paper's network. Kernels are (output, input, row, column), also those of dense layers."""
    kernels = {
        "first": (MAPS, layers, 3, 3),
        "second": (MAPS, MAPS, 3, 3),
        "third": (MAPS, MAPS, 3, 3),
        "dense": (DENSE, MAPS, 3, 3),  # all that is left of the patch
        "output": (1, DENSE, 1, 1),
    }
    return {**kernels, **{f"{name}_bias": shape[:1] for name, shape in kernels.items()}}


@cache
def ring_kernels() -> tuple[Floats, Floats]:
    """The kernels (ring, row, column) that average a patch's level on each ring, and those for its texture."""
    kernels = np.zeros((FEATURES, SIDE, SIDE), np.float32)
    kernels[0, REACH, REACH] = 1
    for kernel, ring in zip(kernels[1:], LEVEL_RINGS + TEXTURE_RINGS, strict=True):
        kernel[tuple(np.transpose(ring) + REACH)] = 1 / (9 * len(ring))
        kernel[:] = ndimage.convolve(kernel, np.ones((3, 3)), mode="constant")
    level, texture = np.split(kernels, [1 + len(LEVEL_RINGS)])
    return level, texture


def without_narrow_layers(scaling: Scaling, evidence: Evidence, cells: Ints) -> Scaling:
    """The scaling with no gain on layers that cover much less ground than the widest of their group.

    A network that needs whole patches would otherwise abstain wherever one such layer is missing. Cover is measured
    on `cells`, which are (cell, 2) as row and column.
    """
    rows, columns = cells.T
    known = ~np.isnan(evidence.values[:, rows, columns])
    covers = known.mean(1) * (scaling.gains != 0)
    narrow = np.zeros(len(covers), bool)
    for layers in evidence.members.values():
        narrow[layers] = covers[layers] < LEAST_COVER * covers[layers].max()
    return scaling.without(narrow)


def patch_cover(gaps: Mask) -> Floats:
    """The factor on each cell's logit: 1 if its patch has no gap, falling to 0 at MOST_GAPS or in a gap.

    `gaps` is (row, column) with a halo of REACH cells. The result has no halo.
    """
    inner = (slice(REACH, -REACH),) * 2
    if not gaps.any():
        return np.ones(gaps[inner].shape, np.float32)
    gap_shares = ndimage.uniform_filter(gaps.astype(np.float32), SIDE)[inner]
    gap_counts = np.rint(gap_shares * SIDE**2)
    return (1 - gap_counts / MOST_GAPS).clip(min=0) * ~gaps[inner]
