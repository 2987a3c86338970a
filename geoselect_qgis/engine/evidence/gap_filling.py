"""A survey carried smoothly into its gaps and around its edges, so that a Fourier filter meets no step."""

import numpy as np
from scipy import ndimage

from ..arrays import Floats, Mask
from ..progress import Progress

COARSEST = 16  # cells along the shorter side
STEPS = 25  # of conjugate gradients, on each grid
SETTLED = 1e-10  # of the first squared residual: single precision can do no better
TENSION = 0.01  # a slope carries on for about one over its root, in cells, and then the fill flattens out


def filled(values: Floats, progress: Progress, tension: float = TENSION) -> Floats:
    """(row, column), with NaN replaced by minimum curvature in tension. Opposite edges join, as they do for an FFT."""
    stage = progress.stages(coarser=1, own=3)
    unknown = np.isnan(values)
    if not unknown.any():
        return values
    if min(values.shape) < 2 * COARSEST:
        start = np.where(unknown, np.nanmean(values), values)
        return _relaxed(start, unknown, tension, 20 * STEPS, stage["own"])
    coarse = filled(_halved(values), stage["coarser"], 4 * tension)
    padded = ndimage.zoom(coarse, 2, order=1, mode="grid-wrap", grid_mode=True)
    start = np.where(unknown, padded[: len(values), : values.shape[1]], values)
    return _relaxed(start, unknown, tension, STEPS, stage["own"])


def _halved(values: Floats) -> Floats:
    rows, columns = values.shape
    blocks = np.pad(values, ((0, rows % 2), (0, columns % 2)), "wrap").reshape(-1, 2, (columns + 1) // 2, 2)
    with np.errstate(invalid="ignore"):
        return np.nansum(blocks, (1, 3)) / (~np.isnan(blocks)).sum((1, 3)).astype(values.dtype)


def _laplacian(field: Floats, less: float = 0) -> Floats:
    """With opposite edges joined, and less so many times the field. scipy's works in double precision, slowly."""
    total = field * np.float32(-4 - less)
    for own, summed in ((field, total), (field.T, total.T)):
        summed[1:] += own[:-1]
        summed[:-1] += own[1:]
        summed[0] += own[-1]
        summed[-1] += own[0]
    return total


def _relaxed(values: Floats, unknown: Mask, tension: float, steps: int, progress: Progress) -> Floats:
    def roughness(field: Floats) -> Floats:
        bent = _laplacian(_laplacian(field), tension)
        bent *= unknown
        return bent

    residual = -roughness(values)
    direction = residual.copy()
    first = size = float(np.square(residual).sum(dtype=float))
    for _ in progress.each(range(steps)):
        response = roughness(direction)
        if size <= SETTLED * first or not (along := float((direction * response).sum(dtype=float))) > 0:
            break
        values += size / along * direction
        residual -= size / along * response
        before, size = size, float(np.square(residual).sum(dtype=float))
        direction = residual + size / before * direction
    return values
