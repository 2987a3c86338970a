"""Wavenumber-domain filters of a magnetic or gravity grid, on arrays.

The filters are reduction to the pole (Baranov, 1957), the first vertical derivative, the total horizontal gradient, the
tilt angle (Miller and Singh, 1994), the analytic signal amplitude (Roest, Verhoef and Pilkington, 1992), and upward
continuation with its residual. Blakely (1995, Potential Theory in Gravity and Magnetic Applications, chapter 12) gives
the theory, and Harmonica the kernels.

An FFT needs a full, periodic grid. So a plane is removed first, and gaps and a margin are filled by minimum curvature
in tension (Smith and Wessel, 1990).

This is apart from `potential_fields` because it may run in the other interpreter, which has no GDAL.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import fft, ndimage

from ..core.arrays import Floats, Mask
from ..core.portable import portable
from ..core.progress import Progress

# Each filter's suffix in a layer's name, and its unit in terms of the field's.
FILTERS = {"RTP": "{}", "1VD": "{}/m", "HG": "{}/m", "tilt": "rad", "AS": "{}/m", "UC": "{}", "residual": "{}"}
MIN_INCLINATION = 20  # degrees: at lower magnetic latitudes, reduction to the pole keeps this one's amplitudes
_PADDING = 0.5  # of each side's length, in all
_MIN_PADDING, _MAX_PADDING = 64, 1000  # cells

_COARSEST_SIDE = 16  # cells along the shorter side of the coarsest grid of the fill
_CG_ITERATIONS = 25  # of conjugate gradients, on each grid
_CG_TOLERANCE = 1e-10  # of the first squared residual: single precision can do no better
_TENSION = 0.01  # a slope carries on for about one over its root, in cells, and then the fill flattens out


@dataclass(frozen=True)
class Filtering:
    """Which filters to apply, and their parameters."""

    filters: Sequence[str]  # of FILTERS
    height: float  # metres, of the upward continuation
    inclination: float = 90  # degrees, positive down
    declination: float = 0  # degrees, clockwise from the grid's top
    at_pole: bool = False  # whether the other filters take the reduced field


@portable("harmonica")
def apply_filters(values: Floats, cell: tuple[float, float], settings: Filtering, progress: Progress) -> Floats:
    """Return the (filter, row, column) results of filtering (row, column) values with north at the top.

    `cell` is a height and a width in metres. Derivatives are per metre, and the tilt is in radians. The vertical
    derivative is downwards, and so positive over a source. Gaps stay gaps. Reduction to the pole assumes that all
    magnetization is induced.
    """
    import xarray
    from harmonica import filters as kernels

    stage = progress.stages(fill=7, filter=3)
    rows, columns = values.shape
    plane, north_slope, east_slope = _boundary_plane(values, cell)
    shape = [fft.next_fast_len(n + int(np.clip(_PADDING * n, _MIN_PADDING, _MAX_PADDING)), True) for n in values.shape]
    padded = np.full(shape, np.nan, np.float32)
    padded[:rows, :columns] = values - plane
    spectrum = fft.rfft2(_fill_gaps(padded, stage["fill"]), workers=-1)
    frequencies = {"north": -fft.fftfreq(shape[0], cell[0]), "east": fft.rfftfreq(shape[1], cell[1])}
    # A kernel that jumps at the Nyquist frequency draws streaks from every sharp anomaly. So horizontal derivatives
    # take the frequencies of a fourth-order difference, and the reduction is tapered off there.
    angles = {axis: 2 * np.pi * each * size for (axis, each), size in zip(frequencies.items(), cell, strict=True)}
    differenced = {
        axis: (8 * np.sin(angle) - np.sin(2 * angle)) / (12 * np.pi * size)
        for (axis, angle), size in zip(angles.items(), cell, strict=True)
    }
    taper = np.outer(*(np.square(np.cos((np.abs(angle) - np.pi / 2).clip(min=0))) for angle in angles.values()))

    def kernel(name: str, *given: float, at: dict[str, Floats] = frequencies) -> Any:
        template = xarray.DataArray(spectrum, at, tuple(at))
        with np.errstate(invalid="ignore", divide="ignore"):
            made = getattr(kernels, f"{name}_kernel")(template, *given)
        flat = made.expand_dims([axis for axis in at if axis not in made.dims])
        return flat.transpose(*at).values.astype(np.complex64)

    def inverse_fft(product: Any) -> Floats:
        stage["filter"].update(0)
        return fft.irfft2(product, shape, workers=-1)[:rows, :columns]

    reduced = spectrum
    if settings.at_pole or "RTP" in settings.filters:
        to_pole = np.nan_to_num(kernel("reduction_to_pole", settings.inclination or 0.01, settings.declination))
        if abs(settings.inclination) < MIN_INCLINATION:
            # At low latitudes the operator is unstable. So keep its phase, and take a steeper field's amplitude.
            steeper = kernel("reduction_to_pole", MIN_INCLINATION, settings.declination)
            to_pole = np.exp(1j * np.angle(to_pole)) * np.abs(steeper)
        to_pole[0, 0] = 1  # the level is kept
        reduced = spectrum * (1 + taper.astype(np.float32) * (to_pole - 1))
    source = reduced if settings.at_pole else spectrum

    @cache
    def layer(name: str) -> Floats:
        match name:
            case "RTP":
                return inverse_fft(reduced) + plane
            case "1VD":
                return inverse_fft(-source * kernel("derivative_upward"))
            case "HG":
                east = inverse_fft(source * kernel("derivative_easting", at=differenced)) + east_slope
                return np.hypot(east, inverse_fft(source * kernel("derivative_northing", at=differenced)) + north_slope)
            case "tilt":
                return np.arctan2(layer("1VD"), layer("HG"))
            case "AS":
                return np.hypot(layer("1VD"), layer("HG"))
            case "UC":
                return inverse_fft(source * kernel("upward_continuation", settings.height)) + plane
        return inverse_fft(source * (1 - kernel("upward_continuation", settings.height)))

    layers = np.array([layer(name) for name, _ in stage["filter"].each(settings.filters)], np.float32)
    layers[:, np.isnan(values)] = np.nan
    return layers


def _boundary_plane(values: Floats, cell: tuple[float, float]) -> tuple[Floats, float, float]:
    """Fit a plane to the survey's outline. Return it, and its slopes per metre to the north and the east."""
    known = ~np.isnan(values)
    rows, columns = np.nonzero(known & ~ndimage.binary_erosion(known))
    terms = np.column_stack([np.ones(len(rows)), rows - rows.mean(), columns - columns.mean()])
    level, down, across = np.linalg.lstsq(terms, values[rows, columns].astype(float), rcond=None)[0]
    along_rows = down * (np.arange(len(values)) - rows.mean())
    plane = level + along_rows[:, None] + across * (np.arange(values.shape[1]) - columns.mean())
    return plane, float(-down / cell[0]), float(across / cell[1])


def _fill_gaps(values: Floats, progress: Progress, tension: float = _TENSION) -> Floats:
    """Replace NaN in a (row, column) grid by minimum curvature in tension, with periodic boundaries.

    This is a cascadic multigrid: the solution on a grid of half the resolution is the starting guess.
    """
    stage = progress.stages(coarser=1, own=3)
    unknown = np.isnan(values)
    if not unknown.any():
        return values
    if min(values.shape) < 2 * _COARSEST_SIDE:
        start = np.where(unknown, np.nanmean(values), values)
        return _conjugate_gradients(start, unknown, tension, 20 * _CG_ITERATIONS, stage["own"])
    coarse = _fill_gaps(_halved(values), stage["coarser"], 4 * tension)
    padded = ndimage.zoom(coarse, 2, order=1, mode="grid-wrap", grid_mode=True)
    start = np.where(unknown, padded[: len(values), : values.shape[1]], values)
    return _conjugate_gradients(start, unknown, tension, _CG_ITERATIONS, stage["own"])


def _halved(values: Floats) -> Floats:
    """Average the known values in each block of 2 × 2 cells."""
    rows, columns = values.shape
    blocks = np.pad(values, ((0, rows % 2), (0, columns % 2)), "wrap").reshape(-1, 2, (columns + 1) // 2, 2)
    with np.errstate(invalid="ignore"):
        return np.nansum(blocks, (1, 3)) / (~np.isnan(blocks)).sum((1, 3)).astype(values.dtype)


def _laplacian(field: Floats, shift: float = 0) -> Floats:
    """Return the periodic five-point Laplacian minus `shift` times the field. scipy's is slower, in float64."""
    total = field * np.float32(-4 - shift)
    for own, summed in ((field, total), (field.T, total.T)):
        summed[1:] += own[:-1]
        summed[:-1] += own[1:]
        summed[0] += own[-1]
        summed[-1] += own[0]
    return total


def _conjugate_gradients(values: Floats, unknown: Mask, tension: float, steps: int, progress: Progress) -> Floats:
    """Solve (∇⁴ − tension ∇²) u = 0 for the `unknown` cells, in place, starting from `values`."""

    def operator(field: Floats) -> Floats:
        bent = _laplacian(_laplacian(field), tension)
        bent *= unknown
        return bent

    residual = -operator(values)
    direction = residual.copy()
    first = squared_residual = float(np.square(residual).sum(dtype=float))
    for _ in progress.each(range(steps)):
        response = operator(direction)
        if (
            squared_residual <= _CG_TOLERANCE * first
            or not (curvature := float((direction * response).sum(dtype=float))) > 0
        ):
            break
        values += squared_residual / curvature * direction
        residual -= squared_residual / curvature * response
        before, squared_residual = squared_residual, float(np.square(residual).sum(dtype=float))
        direction = residual + squared_residual / before * direction
    return values
