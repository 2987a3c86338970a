"""From physical properties to candidate features: ICA, wavelet magnitudes, and ICA again.

A cell's features all follow from its *summary*: each property's value and its few basis responses. So the hundreds of
raw features exist only for a chunk of cells at a time.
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

PAPER_SHARE = 0.35  # of the raw features, kept as spectral ones
MOST_SPECTRAL = 300
MOST_PROPERTIES = 12
MOST_RAW = 3000
SAMPLE = 16_000  # cells from which the transform is learnt
CHUNK = 8192
ICA_STEPS = 60
RANK_TOLERANCE = 1e-9  # of the largest variance


@dataclass(frozen=True)
class PropertyScaling:
    names: tuple[str, ...]
    floors: Floats  # added before taking a logarithm, and zero where none is taken
    centres: Floats
    spreads: Floats

    @classmethod
    def learn(cls, names: Sequence[str], samples: Sequence[Floats]) -> "PropertyScaling":
        """A positive property that spans decades, such as resistivity, is taken as its logarithm."""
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
        scaled = np.empty(layers.shape, np.float32)
        for index, (floor, centre, spread) in enumerate(zip(self.floors, self.centres, self.spreads, strict=True)):
            layer = layers[index].astype(float)
            scaled[index] = ((np.log10(layer.clip(min=0) + floor) if floor else layer) - centre) / spread
        return scaled


@portable("pywt")
def summarise(layers: Floats, scaling: PropertyScaling, wavelets: Wavelets, cell: tuple[float, float]) -> Floats:
    """From (property, row, column) to (row, column, property, 1 + scales × bases)."""
    scaled = scaling(layers)
    responses = wavelets.responses(scaled, cell).reshape(len(layers), -1, *layers.shape[1:])
    return np.concatenate([scaled[:, None], responses], 1).transpose(2, 3, 0, 1)


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str  # "property", "component", "edges" or "spectral"
    source: str = ""  # the property, where there is just one
    scale: int = 0  # in cells: its own, or for a spectral feature the one that it follows most


@dataclass(frozen=True)
class Transform:
    scaling: PropertyScaling
    wavelets: Wavelets
    unmixing: Floats  # (component, property)
    raw_centres: Floats
    reduction: Floats  # (raw feature, spectral feature)
    profiles: Floats  # (spectral feature, scale, direction): shares of its likeness to the raw features

    def features(self) -> list[Feature]:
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
        """From (cell, property, summary) to (cell, feature), for all features or the wanted ones, which must rise."""
        plain = len(self.scaling.names) * (1 + self.wavelets.scales) + len(self.unmixing)
        wanted = np.arange(plain + len(self.profiles)) if wanted is None else wanted
        reduction = self.reduction[:, wanted[wanted >= plain] - plain]
        table = np.empty((len(summaries), len(wanted)), np.float32)
        for start in range(0, len(summaries), CHUNK):
            chunk = summaries[start : start + CHUNK]
            responses = chunk[:, :, 1:].reshape(len(chunk), chunk.shape[1] * self.wavelets.scales, -1)
            parts = [chunk[:, :, 0], chunk[:, :, 0] @ self.unmixing.T, np.linalg.norm(responses, axis=-1)]
            parts = [np.hstack(parts)[:, wanted[wanted < plain]]]
            if reduction.size:
                # Independent components of magnitudes have very long tails, which a network cannot learn from.
                raw = raw_features(chunk, self.unmixing, self.wavelets)
                parts.append(np.arcsinh((raw - self.raw_centres) @ reduction))
            table[start : start + CHUNK] = np.hstack(parts)
        return table


def raw_features(summaries: Floats, unmixing: Floats, wavelets: Wavelets) -> Floats:
    """(cell, component × scale × direction) magnitudes. Both steps before them are linear, so their order is free."""
    steering = wavelets.steering().astype(np.float32)
    responses = np.einsum("ip,cps->cis", unmixing, summaries[:, :, 1:]).reshape(-1, steering.shape[1])
    return np.abs(responses @ steering.T).reshape(len(summaries), -1)


def require_few_enough(properties: int, wavelets: Wavelets) -> None:
    if properties > MOST_PROPERTIES:
        raise InputError(f"Spectral features take at most {MOST_PROPERTIES} properties, not {properties}.")
    if (raw := properties * wavelets.scales * len(wavelets.azimuths())) > MOST_RAW:
        raise InputError(f"These settings give {raw:,} distinct raw features, over the limit of {MOST_RAW:,}.")


@portable("sklearn")
def learn_transform(
    summaries: Floats,
    scaling: PropertyScaling,
    wavelets: Wavelets,
    components: int | None,
    most: int,
    seed: int,
    progress: Progress,
) -> Transform:
    """From a sample of cells that have every property. By default it keeps the paper's share, up to `most`."""
    if len(summaries) < 20:
        raise InputError("The inputs have almost no cell in which all have a value, so check that they overlap.")
    stage = progress.stages(unmixing=5, reduction=95)
    unmixing = _independent(summaries[:, :, 0], len(scaling.names), seed, stage["unmixing"]).T
    raw = raw_features(summaries, unmixing, wavelets)
    centres = raw.mean(0)
    spreads = raw.std(0)
    spreads = spreads.clip(min=max(1e-4 * spreads.max(), 1e-4))  # a layered earth has no edges in plan
    standard = (raw - centres) / spreads
    listed = len(unmixing) * wavelets.scales * (wavelets.directions if wavelets.steerable else 3)
    wanted = components or min(most, round(PAPER_SHARE * listed) if wavelets.steerable else listed)
    reduction = _independent(standard, max(1, min(wanted, len(raw) // 10)), seed, stage["reduction"])
    likeness = np.square((standard @ reduction).T @ standard)
    profiles = likeness.reshape(-1, len(unmixing), wavelets.scales, len(wavelets.azimuths())).sum(1)
    order = np.argsort(-profiles.sum((1, 2)), kind="stable")
    progress.info(
        f"{len(unmixing)} independent components gave {listed} raw features, {raw.shape[1]} of them distinct, "
        f"which were reduced to {len(order)}."
    )
    profiles = (profiles / profiles.sum((1, 2), keepdims=True))[order]
    return Transform(scaling, wavelets, unmixing, centres, (reduction / spreads[:, None])[:, order], profiles)


def _independent(table: Floats, wanted: int, seed: int, progress: Progress) -> Floats:
    """(column, component), by FastICA after whitening, with no more components than the table's rank."""
    from sklearn.decomposition import FastICA

    centred = table.astype(float) - table.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(table))
    kept = np.flatnonzero(variances > max(RANK_TOLERANCE * variances[-1], 1e-6 * RANK_TOLERANCE**0.5))[::-1][:wanted]
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    steps = iter(range(ICA_STEPS + 1))
    if len(kept) < 2:
        return whitening.astype(np.float32)

    def log_cosh(values: Floats) -> tuple[Floats, Floats]:
        """scikit-learn's default contrast, as the one place where a long fit can be cancelled."""
        progress.update(next(steps) / ICA_STEPS)
        np.tanh(values, out=values)
        return values, 1 - np.einsum("ij,ij->i", values, values) / values.shape[1]

    start = generator(seed, "ica").normal(size=(len(kept), len(kept)))
    analysis = FastICA(whiten=False, fun=log_cosh, max_iter=ICA_STEPS, tol=1e-3, w_init=start)
    with warnings_ignored():  # any rotation keeps all the information, converged or not
        analysis.fit((centred @ whitening).astype(np.float32))
    return (whitening @ analysis.components_.T).astype(np.float32)


@dataclass(frozen=True)
class FeatureSet:
    """Properties on one mesh, with the transform that gives any cell's features."""

    mesh: Mesh
    crs: str
    values: Floats  # (level, property, row, column), in the properties' own units
    transform: Transform

    def at(self, cells: Ints, progress: Progress) -> Floats:
        """(cell, feature), from indices into the flattened volume."""
        transform = self.transform
        return transform(summaries_at(self.mesh, self.values, transform.scaling, transform.wavelets, cells, progress))


def rock_cells(values: Floats) -> Mask:
    """(level, row, column): where every property has a value."""
    return np.asarray(~np.isnan(values).any(1))


def summaries_at(
    mesh: Mesh, values: Floats, scaling: PropertyScaling, wavelets: Wavelets, cells: Ints, progress: Progress
) -> Floats:
    """(cell, property, summary), from indices into the flattened volume."""
    levels, rows, columns = np.unravel_index(cells, mesh.shape)
    size = 1 + wavelets.scales * wavelets.steering().shape[1]
    summaries = np.empty((len(cells), values.shape[1], size), np.float32)
    for level, _ in progress.each(np.unique(levels)):
        here = levels == level
        summaries[here] = summarise(values[level], scaling, wavelets, mesh.cell_size)[rows[here], columns[here]]
    return summaries


@portable("sklearn", "pywt")
def learn_features(
    mesh: Mesh,
    crs: str,
    names: Sequence[str],
    values: Floats,
    wavelets: Wavelets,
    components: int | None,
    seed: int,
    progress: Progress,
) -> FeatureSet:
    """From (level, property, row, column), NaN in air. `components` is how many spectral features to keep."""
    stage = progress.stages(summaries=3, transform=7)
    scaling = PropertyScaling.learn(names, list(values.swapaxes(0, 1)))
    rock = np.flatnonzero(rock_cells(values))
    cells = generator(seed, "feature sample").choice(rock, min(SAMPLE, len(rock)), replace=False)
    summaries = summaries_at(mesh, values, scaling, wavelets, cells, stage["summaries"])
    transform = learn_transform(summaries, scaling, wavelets, components, MOST_SPECTRAL, seed, stage["transform"])
    return FeatureSet(mesh, crs, values, transform)
