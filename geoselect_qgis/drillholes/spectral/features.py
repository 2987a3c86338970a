"""From physical properties to candidate features: independent components, wavelet magnitudes, and their reduction.

The properties are standardised, and separated by FastICA (Hyvärinen, 1999). The magnitudes of each component's wavelet
responses, at every scale and in every direction, are the *raw* features. A second FastICA reduces those to the
*spectral* features. The candidates are the spectral features, the properties, their components, and each property's
*edges*, which are its gradient magnitudes at each scale.

A cell's features all follow from its *summary*: each property's value and its few basis responses. So the hundreds of
raw features exist only for a chunk of cells at a time. `fit_features`, at the end, is the way in.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Ints, Mask, generator
from ...core.errors import InputError
from ...core.portable import portable
from ...core.process_settings import warnings_ignored
from ...core.progress import Progress
from ...volumes.mesh import Mesh, spans_decades
from .wavelets import Wavelets

SAMPLE_CELLS = 16_000  # from which the transform is fitted
_PAPER_SHARE = 0.35  # of the number of raw features, kept as spectral ones
_MAX_SPECTRAL = 300
_MAX_PROPERTIES = 12
_MAX_RAW = 3000
_CHUNK = 8192  # cells whose raw features exist at once
_ICA_ITERATIONS = 60
_RANK_TOLERANCE = 1e-9  # of the largest eigenvalue


@dataclass(frozen=True)
class PropertyScaling:
    """Standardises each physical property, after taking the logarithm of those that need it."""

    names: tuple[str, ...]
    floors: Floats  # added before taking a logarithm, and zero where none is taken
    centres: Floats  # each property's mean, after any logarithm
    spreads: Floats  # and its standard deviation

    @classmethod
    def fit(cls, names: Sequence[str], samples: Sequence[Floats]) -> "PropertyScaling":
        """Fit to an array of values of each property, in which NaN is missing.

        A positive property that spans decades, such as resistivity, is taken as its logarithm.
        """
        rows = []
        for name, sample in zip(names, samples, strict=True):
            known = sample[~np.isnan(sample)].astype(float)
            if not len(known) or np.ptp(known) <= 1e-6 * np.abs(known).max():
                raise InputError(f"'{name}' has the same value everywhere, or none, so leave it out.")
            low, high = np.quantile(known, [0.02, 0.98])
            floor = max(high / 3000, low / 10) if spans_decades(known) else 0
            known = np.log10(known + floor) if floor else known
            rows.append((floor, known.mean(), known.std()))
        return cls(tuple(names), *np.array(rows).T)

    def __call__(self, layers: Floats) -> Floats:
        """Standardise `layers`, whose first axis is the property."""
        scaled = np.empty(layers.shape, np.float32)
        for index, (floor, centre, spread) in enumerate(zip(self.floors, self.centres, self.spreads, strict=True)):
            layer = layers[index].astype(float)
            scaled[index] = ((np.log10(layer.clip(min=0) + floor) if floor else layer) - centre) / spread
        return scaled


@portable("pywt")
def summarise(layers: Floats, scaling: PropertyScaling, wavelets: Wavelets, cell: tuple[float, float]) -> Floats:
    """Return each cell's standardised values and basis responses, as (row, column, property, 1 + scales × bases).

    `layers` is (property, row, column) in the properties' own units, and `cell` is a cell's height and width.
    """
    scaled = scaling(layers)
    responses = wavelets.responses(scaled, cell).reshape(len(layers), -1, *layers.shape[1:])
    return np.concatenate([scaled[:, None], responses], 1).transpose(2, 3, 0, 1)


@dataclass(frozen=True)
class Feature:
    """The description of one candidate feature."""

    name: str
    kind: str  # "property", "component", "edges" or "spectral"
    source: str = ""  # the property, where there is just one
    scale: int = 0  # in cells: its own, or for a spectral feature the one that it follows most


@dataclass(frozen=True)
class Transform:
    """The fitted mapping from a cell's summary to its candidate features."""

    scaling: PropertyScaling
    wavelets: Wavelets
    unmixing: Floats  # (component, property)
    raw_centres: Floats  # the mean of each raw feature
    reduction: Floats  # (raw feature, spectral feature)
    profiles: Floats  # (spectral feature, scale, direction): shares of its squared covariance with the raw features

    def features(self) -> list[Feature]:
        """Describe the features in the order of their columns: properties, components, edges, and spectral features."""
        names = self.scaling.names
        scales = [2**scale for scale in range(self.wavelets.scales)]
        return [
            *(Feature(name, "property", name) for name in names),
            *(Feature(f"component {index + 1}", "component") for index in range(len(self.unmixing))),
            *(Feature(f"{name} edges, scale {scale}", "edges", name, scale) for name in names for scale in scales),
            *(
                Feature(f"spectral {index + 1}", "spectral", scale=scales[int(profile.sum(1).argmax())])
                for index, profile in enumerate(self.profiles)
            ),
        ]

    def __call__(self, summaries: Floats, wanted: Ints | None = None) -> Floats:
        """Turn (cell, property, summary) into (cell, feature), for all columns or the `wanted` ones, which ascend."""
        first_spectral = len(self.scaling.names) * (1 + self.wavelets.scales) + len(self.unmixing)
        wanted = np.arange(first_spectral + len(self.profiles)) if wanted is None else wanted
        reduction = self.reduction[:, wanted[wanted >= first_spectral] - first_spectral]
        table = np.empty((len(summaries), len(wanted)), np.float32)
        for start in range(0, len(summaries), _CHUNK):
            chunk = summaries[start : start + _CHUNK]
            responses = chunk[:, :, 1:].reshape(len(chunk), chunk.shape[1] * self.wavelets.scales, -1)
            parts = [chunk[:, :, 0], chunk[:, :, 0] @ self.unmixing.T, np.linalg.norm(responses, axis=-1)]
            parts = [np.hstack(parts)[:, wanted[wanted < first_spectral]]]
            if reduction.size:
                # Independent components of magnitudes have very long tails, which a network cannot learn from.
                raw = _raw_features(chunk, self.unmixing, self.wavelets)
                parts.append(np.arcsinh((raw - self.raw_centres) @ reduction))
            table[start : start + _CHUNK] = np.hstack(parts)
        return table


def _raw_features(summaries: Floats, unmixing: Floats, wavelets: Wavelets) -> Floats:
    """Return the wavelet magnitudes of the independent components, as (cell, component × scale × direction).

    Unmixing and filtering are both linear, so the properties' responses can be unmixed in place of the properties.
    """
    steering = wavelets.steering().astype(np.float32)
    responses = np.einsum("ip,cps->cis", unmixing, summaries[:, :, 1:]).reshape(-1, steering.shape[1])
    return np.abs(responses @ steering.T).reshape(len(summaries), -1)


def check_feature_limits(properties: int, wavelets: Wavelets) -> None:
    """Raise InputError if so many properties, or their raw features, are over the limits."""
    if properties > _MAX_PROPERTIES:
        raise InputError(f"Spectral features take at most {_MAX_PROPERTIES} properties, not {properties}.")
    if (raw := properties * wavelets.scales * len(wavelets.azimuths())) > _MAX_RAW:
        raise InputError(f"These settings give {raw:,} distinct raw features, over the limit of {_MAX_RAW:,}.")


@portable("sklearn")
def fit_transform(
    summaries: Floats,
    scaling: PropertyScaling,
    wavelets: Wavelets,
    components: int | None,
    max_components: int,
    seed: int,
    progress: Progress,
) -> Transform:
    """Fit both independent component analyses to the `summaries` of a sample of cells that have every property.

    `components` is the number of spectral features to keep. By default it is the paper's share, up to `max_components`.
    """
    if len(summaries) < 20:
        raise InputError("The inputs have almost no cell in which all have a value, so check that they overlap.")
    stage = progress.stages(unmixing=5, reduction=95)
    unmixing = _fast_ica(summaries[:, :, 0], len(scaling.names), seed, stage["unmixing"]).T
    raw = _raw_features(summaries, unmixing, wavelets)
    centres = raw.mean(0)
    spreads = raw.std(0)
    spreads = spreads.clip(min=max(1e-4 * spreads.max(), 1e-4))  # a layered earth has no edges in plan
    standardised = (raw - centres) / spreads
    raw_count = len(unmixing) * wavelets.scales * (wavelets.directions if wavelets.steerable else 3)
    wanted = components or min(max_components, round(_PAPER_SHARE * raw_count) if wavelets.steerable else raw_count)
    reduction = _fast_ica(standardised, max(1, min(wanted, len(raw) // 10)), seed, stage["reduction"])
    covariances = np.square((standardised @ reduction).T @ standardised)
    profiles = covariances.reshape(-1, len(unmixing), wavelets.scales, len(wavelets.azimuths())).sum(1)
    order = np.argsort(-profiles.sum((1, 2)), kind="stable")
    progress.info(
        f"{len(unmixing)} independent components gave {raw_count} raw features, {raw.shape[1]} of them distinct, "
        f"which were reduced to {len(order)}."
    )
    profiles = (profiles / profiles.sum((1, 2), keepdims=True))[order]
    return Transform(scaling, wavelets, unmixing, centres, (reduction / spreads[:, None])[:, order], profiles)


def _fast_ica(table: Floats, wanted: int, seed: int, progress: Progress) -> Floats:
    """Return the unmixing matrix of (sample, column) data, as (column, component), by PCA whitening and FastICA.

    There are no more components than `wanted`, or than the table's rank.
    """
    from sklearn.decomposition import FastICA

    centred = table.astype(float) - table.mean(0)
    eigenvalues, eigenvectors = np.linalg.eigh(centred.T @ centred / len(table))
    kept = np.flatnonzero(eigenvalues > max(_RANK_TOLERANCE * eigenvalues[-1], 1e-6 * _RANK_TOLERANCE**0.5))[::-1][
        :wanted
    ]
    whitening = eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])
    steps = iter(range(_ICA_ITERATIONS + 1))
    if len(kept) < 2:
        return whitening.astype(np.float32)

    def log_cosh(values: Floats) -> tuple[Floats, Floats]:
        """Evaluate scikit-learn's default contrast. This is the one place where a long fit can be cancelled."""
        progress.update(next(steps) / _ICA_ITERATIONS)
        np.tanh(values, out=values)
        return values, 1 - np.einsum("ij,ij->i", values, values) / values.shape[1]

    initial_unmixing = generator(seed, "ica").normal(size=(len(kept), len(kept)))
    analysis = FastICA(whiten=False, fun=log_cosh, max_iter=_ICA_ITERATIONS, tol=1e-3, w_init=initial_unmixing)
    with warnings_ignored():  # any rotation keeps all the information, converged or not
        analysis.fit((centred @ whitening).astype(np.float32))
    return (whitening @ analysis.components_.T).astype(np.float32)


@dataclass(frozen=True)
class FeatureSet:
    """Properties on one mesh, with the transform that gives any cell's features. A .gsfeatures file holds one."""

    mesh: Mesh
    crs: str
    values: Floats  # (level, property, row, column), in the properties' own units
    transform: Transform

    def at(self, cells: Ints, progress: Progress) -> Floats:
        """Return the features of some cells as (cell, feature), given their indices into the flattened volume."""
        transform = self.transform
        return transform(_summaries_at(self.mesh, self.values, transform.scaling, transform.wavelets, cells, progress))


def rock_cells(values: Floats) -> Mask:
    """Return the (level, row, column) mask of where every property of (level, property, row, column) has a value."""
    return np.asarray(~np.isnan(values).any(1))


def _summaries_at(
    mesh: Mesh, values: Floats, scaling: PropertyScaling, wavelets: Wavelets, cells: Ints, progress: Progress
) -> Floats:
    """Return (cell, property, summary) for some indices into the flattened volume, filtering one level at a time."""
    levels, rows, columns = np.unravel_index(cells, mesh.shape)
    size = 1 + wavelets.scales * wavelets.steering().shape[1]
    summaries = np.empty((len(cells), values.shape[1], size), np.float32)
    for level, _ in progress.each(np.unique(levels)):
        here = levels == level
        summaries[here] = summarise(values[level], scaling, wavelets, mesh.cell_size)[rows[here], columns[here]]
    return summaries


@portable("sklearn", "pywt")
def fit_features(
    mesh: Mesh,
    crs: str,
    names: Sequence[str],
    values: Floats,
    wavelets: Wavelets,
    components: int | None,
    seed: int,
    progress: Progress,
) -> FeatureSet:
    """Fit the transform to a random sample of the rock cells, and return it with the properties.

    `values` is (level, property, row, column), with NaN in air. `components` is how many spectral features to keep.
    """
    stage = progress.stages(summaries=3, transform=7)
    scaling = PropertyScaling.fit(names, list(values.swapaxes(0, 1)))
    rock = np.flatnonzero(rock_cells(values))
    cells = generator(seed, "feature sample").choice(rock, min(SAMPLE_CELLS, len(rock)), replace=False)
    summaries = _summaries_at(mesh, values, scaling, wavelets, cells, stage["summaries"])
    transform = fit_transform(summaries, scaling, wavelets, components, _MAX_SPECTRAL, seed, stage["transform"])
    return FeatureSet(mesh, crs, values, transform)
