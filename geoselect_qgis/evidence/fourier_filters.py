"""The Fourier filters of a magnetic or gravity grid, on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import fft, ndimage

from ..core.arrays import Floats, Mask
from ..core.portable import portable
from ..core.progress import Progress

COARSEST = 16  # cells along the shorter side
STEPS = 25  # of conjugate gradients, on each grid
SETTLED = 1e-10  # of the first squared residual: single precision can do no better
TENSION = 0.01  # a slope carries on for about one over its root, in cells, and then the fill flattens out

# By each filter's name in a layer's: its unit, given the field's.
FILTERS = {"RTP": "{}", "1VD": "{}/m", "HG": "{}/m", "tilt": "rad", "AS": "{}/m", "UC": "{}", "residual": "{}"}
LEAST_INCLINATION = 20  # degrees: nearer the equator, reduction amplifies no more than it would here
PADDING = 0.5  # of each side's length, in all
LEAST_PADDING, MOST_PADDING = 64, 1000  # cells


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


@dataclass(frozen=True)
class Filtering:
    filters: Sequence[str]  # of FILTERS
    height: float  # metres, of the upward continuation
    inclination: float = 90  # degrees, positive down
    declination: float = 0  # degrees, clockwise from the grid's top
    at_pole: bool = False  # whether the other filters take the reduced field


@portable("harmonica")
def filtered(values: Floats, cell: tuple[float, float], settings: Filtering, progress: Progress) -> Floats:
    """(filter, row, column), from (row, column) with north at the top. `cell` is a height and a width in metres.

    The vertical derivative is downwards, and so positive over a source. Gaps stay gaps.
    """
    import xarray
    from harmonica import filters as kernels

    stage = progress.stages(fill=7, filter=3)
    rows, columns = values.shape
    plane, north_slope, east_slope = _rim_plane(values, cell)
    shape = [fft.next_fast_len(n + int(np.clip(PADDING * n, LEAST_PADDING, MOST_PADDING)), True) for n in values.shape]
    padded = np.full(shape, np.nan, np.float32)
    padded[:rows, :columns] = values - plane
    spectrum = fft.rfft2(filled(padded, stage["fill"]), workers=-1)
    frequencies = {"north": -fft.fftfreq(shape[0], cell[0]), "east": fft.rfftfreq(shape[1], cell[1])}
    # A kernel that jumps at the Nyquist frequency draws streaks from every sharp anomaly. So horizontal derivatives
    # take the frequencies of a fourth-order difference, and the reduction fades out there.
    angles = {axis: 2 * np.pi * each * size for (axis, each), size in zip(frequencies.items(), cell, strict=True)}
    differenced = {
        axis: (8 * np.sin(angle) - np.sin(2 * angle)) / (12 * np.pi * size)
        for (axis, angle), size in zip(angles.items(), cell, strict=True)
    }
    fading = np.outer(*(np.square(np.cos((np.abs(angle) - np.pi / 2).clip(min=0))) for angle in angles.values()))

    def kernel(name: str, *given: float, at: dict[str, Floats] = frequencies) -> Any:
        template = xarray.DataArray(spectrum, at, tuple(at))
        with np.errstate(invalid="ignore", divide="ignore"):
            made = getattr(kernels, f"{name}_kernel")(template, *given)
        flat = made.expand_dims([axis for axis in at if axis not in made.dims])
        return flat.transpose(*at).values.astype(np.complex64)

    def back(product: Any) -> Floats:
        stage["filter"].update(0)
        return fft.irfft2(product, shape, workers=-1)[:rows, :columns]

    reduced = spectrum
    if settings.at_pole or "RTP" in settings.filters:
        to_pole = np.nan_to_num(kernel("reduction_to_pole", settings.inclination or 0.01, settings.declination))
        if abs(settings.inclination) < LEAST_INCLINATION:
            steeper = kernel("reduction_to_pole", LEAST_INCLINATION, settings.declination)
            to_pole = np.exp(1j * np.angle(to_pole)) * np.abs(steeper)
        to_pole[0, 0] = 1  # the level is kept
        reduced = spectrum * (1 + fading.astype(np.float32) * (to_pole - 1))
    source = reduced if settings.at_pole else spectrum

    @cache
    def layer(name: str) -> Floats:
        match name:
            case "RTP":
                return back(reduced) + plane
            case "1VD":
                return back(-source * kernel("derivative_upward"))
            case "HG":
                east = back(source * kernel("derivative_easting", at=differenced)) + east_slope
                return np.hypot(east, back(source * kernel("derivative_northing", at=differenced)) + north_slope)
            case "tilt":
                return np.arctan2(layer("1VD"), layer("HG"))
            case "AS":
                return np.hypot(layer("1VD"), layer("HG"))
            case "UC":
                return back(source * kernel("upward_continuation", settings.height)) + plane
        return back(source * (1 - kernel("upward_continuation", settings.height)))

    layers = np.array([layer(name) for name, _ in stage["filter"].each(settings.filters)], np.float32)
    layers[:, np.isnan(values)] = np.nan
    return layers


def _rim_plane(values: Floats, cell: tuple[float, float]) -> tuple[Floats, float, float]:
    """The level and trend along the survey's outline, and its slopes to north and east. No filter need see those."""
    known = ~np.isnan(values)
    rows, columns = np.nonzero(known & ~ndimage.binary_erosion(known))
    terms = np.column_stack([np.ones(len(rows)), rows - rows.mean(), columns - columns.mean()])
    level, down, across = np.linalg.lstsq(terms, values[rows, columns].astype(float), rcond=None)[0]
    along_rows = down * (np.arange(len(values)) - rows.mean())
    plane = level + along_rows[:, None] + across * (np.arange(values.shape[1]) - columns.mean())
    return plane, float(-down / cell[0]), float(across / cell[1])
