"""Directional wavelet responses of one level of a volume, or of a map.

The default is a continuous wavelet transform with the first derivative of a Gaussian. That filter is steerable (Freeman
and Adelson, 1991), so its response in any direction follows from the eastward and northward ones. The other families
are stationary (undecimated) wavelet transforms (Nason and Silverman, 1995), from PyWavelets.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.arrays import Floats, Mask
from ...core.errors import InputError

FAMILIES = ("gaussian", "haar", "db2", "sym4")
_TRUNCATION = 4  # standard deviations, at which the Gaussian window is cut off
_MAX_SCALES = 6
_MAX_DIRECTIONS = 360


@dataclass(frozen=True)
class Wavelets:
    """The settings of a wavelet transform: its family, its number of scales, and its number of directions.

    Scales double from one cell. The families are "gaussian", "haar", "db2" and "sym4". All but the first have three
    directions, whatever `directions` says.
    """

    family: str = "gaussian"
    scales: int = 3
    directions: int = 72  # around the whole compass

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise InputError(f"There is no wavelet '{self.family}', only {', '.join(FAMILIES)}.")
        if not (1 <= self.scales <= _MAX_SCALES and 1 <= self.directions <= _MAX_DIRECTIONS):
            raise InputError(f"A transform takes 1 to {_MAX_SCALES} scales, and 1 to {_MAX_DIRECTIONS} directions.")

    @property
    def steerable(self) -> bool:
        """Whether the response in any direction can be made from two basis responses."""
        return self.family == "gaussian"

    def azimuths(self) -> Floats:
        """Return the direction in which each distinct response sees change, in degrees from north.

        Opposite directions give the same magnitude, so they count once.
        """
        if not self.steerable:
            return np.array([0.0, 90.0, 45.0])  # the last stands for both diagonals
        return np.unique((np.arange(self.directions) * 360 / self.directions % 180).round(6))

    def steering(self) -> Floats:
        """Return the (direction, basis) weights that make each direction's response from those of `responses`."""
        radians = np.radians(self.azimuths())
        return np.column_stack([np.sin(radians), np.cos(radians)]) if self.steerable else np.eye(3)

    def halo(self, cell: tuple[float, float]) -> int:
        """Return the margin, in cells, that a tile needs for its responses to equal those of the whole grid.

        `cell` is a cell's height and width. The margin is also a multiple of the stationary transform's period.
        """
        return int(np.ceil(max(cell) / min(cell) * (2 if self.steerable else 8))) * 2**self.scales

    def responses(self, layers: Floats, cell: tuple[float, float]) -> Floats:
        """Transform (layer, row, column) to signed basis responses, as (layer, scale, basis, row, column).

        `cell` is a cell's height and width, in any one unit. A response is NaN where its layer is.
        """
        result = np.full((len(layers), self.scales, self.steering().shape[1], *layers.shape[1:]), np.nan, np.float32)
        widths = [tuple(2**scale * max(cell) / size for size in cell) for scale in range(self.scales)]
        planes = []
        last = None
        for layer, responses in zip(layers, result, strict=True):
            known = ~np.isnan(layer)
            if not known.any():
                continue
            if last is None or (known != last).any():
                planes = [_PlaneFit(known, width) for width in (widths if self.steerable else widths[:1])]
                last = known
            if self.steerable:
                responses[:] = [plane.slopes(layer) for plane in planes]
            else:
                responses[:] = _stationary(layer, planes[0], self)
            responses[..., ~known] = np.nan
        return result


class _PlaneFit:
    """The slope of the plane that best fits the known cells under a Gaussian window.

    This is first-order normalised convolution (Knutsson and Westin, 1993). In the open it is the response to a
    Gaussian's first derivative. Beside air or the grid's edge it uses only the cells that are there, so a steady trend
    gives the same response everywhere, and a constant gives none.
    """

    def __init__(self, known: Mask, widths: tuple[float, ...]) -> None:
        self.known = known
        self.widths = widths
        self._kernels = []
        for width, sign in zip(widths, (-1, 1), strict=True):  # rows run south
            reach = int(np.ceil(_TRUNCATION * width))
            steps = sign * np.arange(-reach, reach + 1) / width
            self._kernels.append([steps**power * np.exp(-(steps**2) / 2) for power in range(3)])
        weight, *moments = self._sums(known.astype(float), [(0, 0), (0, 1), (1, 0), (0, 2), (2, 0), (1, 1)])
        self._weight = weight.clip(min=1e-12)
        self._east, self._north, xx, yy, xy = (moment / self._weight for moment in moments)
        xx = xx - self._east**2 + 1e-6
        yy = yy - self._north**2 + 1e-6
        xy = xy - self._east * self._north
        self._inverse = np.array([[yy, -xy], [-xy, xx]]) / (xx * yy - xy**2).clip(min=1e-13)

    def _sums(self, values: Floats, powers: list[tuple[int, int]]) -> list[Floats]:
        """Return the windowed sums of `values` times each pair of (north, east) powers of the offset."""
        norths = {north for north, _ in powers}
        down = {north: ndimage.correlate1d(values, self._kernels[0][north], 0, mode="constant") for north in norths}
        return [ndimage.correlate1d(down[north], self._kernels[1][east], 1, mode="constant") for north, east in powers]

    def slopes(self, layer: Floats) -> Floats:
        """Return the eastward and northward slopes as (2, row, column), in change over the window's width."""
        sums = self._sums(np.nan_to_num(layer).astype(float), [(0, 0), (0, 1), (1, 0)])
        mean, east, north = (each / self._weight for each in sums)
        return (self._inverse * np.array([east - mean * self._east, north - mean * self._north])).sum(1)


def _stationary(layer: Floats, plane: _PlaneFit, wavelets: Wavelets) -> Floats:
    """Return the detail coefficients of a stationary transform, as (scale, direction, row, column).

    Air and a margin are first filled by carrying on the nearest cell's slope, which makes no edge of its own.
    """
    import pywt

    period = 2**wavelets.scales
    margin = pywt.Wavelet(wavelets.family).dec_len * period // 2
    padding = [(margin, margin + -(size + 2 * margin) % period) for size in layer.shape]
    nearest = ndimage.distance_transform_edt(np.pad(~plane.known, padding, constant_values=True), None, False, True)
    down, across = np.indices(nearest.shape[1:]) - nearest
    source = tuple(nearest - margin)
    east, north = plane.slopes(layer)
    filled = layer[source] + east[source] * across / plane.widths[1] - north[source] * down / plane.widths[0]
    impulse = np.eye(1, 4 * margin, 2 * margin)[0]
    details = []
    shifts = pywt.swt(impulse, wavelets.family, wavelets.scales)[::-1]
    for (_, bands), filters in zip(pywt.swt2(filled, wavelets.family, wavelets.scales)[::-1], shifts, strict=True):
        # Each filter delays the image by its own amount, which would put an edge beside where it is.
        low, high = (round(np.average(np.arange(len(impulse)), weights=each**2)) - margin for each in filters)
        starts = [(high, low), (low, high), (high, high)]
        shifted = [band[top:, left:] for band, (top, left) in zip(bands, starts, strict=True)]
        details.append([band[: layer.shape[0], : layer.shape[1]] for band in shifted])
    return np.array(details)
