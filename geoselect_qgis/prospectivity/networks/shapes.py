"""The networks' sizes, and the ground on which they may speak. This module needs no torch.

The networks' sizes. A model file is checked against these, so this module needs no torch.

Where a network may speak. It reads a gap as a flat zero, so a survey's edge would look like a contact.
"""

import numpy as np
from scipy import ndimage

from ...core.arrays import Floats, Mask
from ..features import Scaling
from ..labels import REACH, Folds
from ..trainer import Trainer

Ring = tuple[tuple[int, int], ...]
Shapes = dict[str, tuple[int, ...]]

CHANNELS = 4
HIDDEN = 16
MAPS = 64  # in each of the paper's convolutions
DENSE = 16

SIDE = 2 * REACH + 1
MOST_GAPS = 3 * SIDE  # cells of a patch: a network fades out as an edge crosses its outer three rows
LEAST_COVER = 0.9  # of the group's widest layer


def _ring(*offsets: tuple[int, int]) -> Ring:
    """The offsets with all their turns and mirror images."""
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    return tuple(sorted({(i * a, j * b) for y, x in offsets for a, b in ((y, x), (x, y)) for i, j in signs}))


# The centres of the 3 × 3 blocks that make up each ring. The cell's own level comes before them all.
LEVEL_RINGS = (_ring((0, 0)), _ring((3, 0), (2, 2)), _ring((5, 0), (4, 3)), _ring((7, 0), (6, 3), (5, 5)))
TEXTURE_RINGS = (_ring((0, 0)), _ring((3, 0), (2, 2)), _ring((6, 0), (5, 3)))
FEATURES = 1 + len(LEVEL_RINGS) + len(TEXTURE_RINGS)


def ring_shapes(layers: int) -> Shapes:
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
    kernels = {
        "first": (MAPS, layers, 3, 3),
        "second": (MAPS, MAPS, 3, 3),
        "third": (MAPS, MAPS, 3, 3),
        "dense": (DENSE, MAPS, 3, 3),  # all that is left of the patch
        "output": (1, DENSE, 1, 1),
    }
    return {**kernels, **{f"{name}_bias": shape[:1] for name, shape in kernels.items()}}


def network_scaling(trainer: Trainer, withheld: Folds, whole_patches: bool) -> Scaling:
    """For whole patches, a group's narrower layers get no gain, or they would silence the rest."""
    scaling = trainer.scaling(withheld)
    if not whole_patches:
        return scaling
    rows, columns = trainer.ordinary_cells(withheld).T
    covers = np.mean(~np.isnan(trainer.evidence.values[:, rows, columns]), 1) * (scaling.gains != 0)
    narrow = np.zeros(len(covers), bool)
    for layers in trainer.evidence.members.values():
        narrow[layers] = covers[layers] < LEAST_COVER * covers[layers].max()
    return scaling.without(narrow)


def patch_cover(gaps: Mask) -> Floats:
    """From a grid's gaps, with a halo, to each cell without: 1 for a whole patch, and falling to 0."""
    inner = (slice(REACH, -REACH),) * 2
    if not gaps.any():
        return np.ones(gaps[inner].shape, np.float32)
    counts = np.rint(ndimage.uniform_filter(gaps.astype(np.float32), SIDE)[inner] * SIDE**2)
    return (1 - counts / MOST_GAPS).clip(min=0) * ~gaps[inner]
