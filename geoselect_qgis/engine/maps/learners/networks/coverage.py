"""Where a network may speak. It reads a gap as a flat zero, so a survey's edge would look like a contact."""

import numpy as np
from scipy import ndimage

from ....arrays import Floats, Mask
from ...labelling.labels import Folds
from ...patches import REACH
from ...training.scaling import Scaling
from ...training.trainer import Trainer

SIDE = 2 * REACH + 1
MOST_GAPS = 3 * SIDE  # cells of a patch: a network fades out as an edge crosses its outer three rows
LEAST_COVER = 0.9  # of the group's widest layer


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
