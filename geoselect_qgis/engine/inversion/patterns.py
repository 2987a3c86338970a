"""The patterns that a model can make in the readings: the eigenvectors of the weighted Jacobian's Gram matrix."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial import distance

from ..arrays import Floats, Mask, generator
from ..progress import Progress

MOST_PATTERNS = 3000  # with more readings, only the strongest are found, so that the time grows with the job
AT_ONCE = 4096  # cells


def bytes_for_patterns(readings: int) -> float:
    return 48.0 * readings * min(readings, MOST_PATTERNS)


@dataclass(frozen=True)
class Weighted:
    """A single-precision matrix whose rows and columns are scaled as it is used, since a copy might not fit."""

    matrix: Floats  # (reading, cell)
    rows: Floats
    columns: Floats

    def times(self, cells: Floats) -> Floats:
        return self.rows * (self.matrix @ (self.columns * cells).astype(np.float32))

    def transposed_times(self, readings: Floats) -> Floats:
        return self.columns * ((self.rows * readings).astype(np.float32) @ self.matrix)

    def blocks(self, progress: Progress) -> Iterator[Floats]:
        """Scaled copies of a few columns at a time."""
        for start in range(0, len(self.columns), AT_ONCE):
            progress.update(0)
            block = self.matrix[:, start : start + AT_ONCE] * self.columns[start : start + AT_ONCE].astype(np.float32)
            block *= self.rows[:, None].astype(np.float32)
            yield block


def _gram(blocks: Iterable[Floats], rows: int) -> Floats:
    """The lower triangle of the sum of each block times its transpose."""
    gram = np.zeros((rows, rows), np.float32, order="F")
    for block in blocks:
        gram = linalg.blas.ssyrk(1, block.T, 1, gram, trans=1, lower=1, overwrite_c=1)
    return gram


class Patterns(NamedTuple):
    shapes: Floats  # (reading, pattern), orthonormal
    strengths: Floats  # how cheaply a model makes each, from the weakest up

    @classmethod
    def of(cls, jacobian: Weighted, progress: Progress) -> "Patterns":
        count = len(jacobian.rows)
        if count <= MOST_PATTERNS:
            return cls._within(None, _gram(jacobian.blocks(progress), count))
        probes = generator(0, "patterns").standard_normal((count, MOST_PATTERNS), np.float32)
        sample = sum(block @ (block.T @ probes) for block in jacobian.blocks(progress))
        basis = linalg.qr(sample, mode="economic", overwrite_a=True)[0]
        reduced = (basis.T @ block for block in jacobian.blocks(progress))
        return cls._within(basis, _gram(reduced, MOST_PATTERNS))

    @classmethod
    def by_distance(cls, places: Floats, weights: Floats) -> "Patterns":
        """Those of any field that is more alike at nearer places, from (reading, ...) coordinates and row weights."""
        apart = distance.pdist(places.reshape(len(places), -1)).astype(np.float32)
        likeness = distance.squareform(np.exp(-4 / apart.max() * apart))
        np.fill_diagonal(likeness, 1)
        return cls._within(None, likeness * np.outer(*[weights.astype(np.float32)] * 2))

    @classmethod
    def _within(cls, basis: Floats | None, gram: Floats) -> "Patterns":
        strengths, shapes = linalg.eigh(gram, driver="evd", check_finite=False)
        # Single precision says nothing of the weakest.
        return cls(shapes if basis is None else basis @ shapes, strengths.astype(float).clip(min=1e-7 * strengths[-1]))

    def without(self, left_out: Mask) -> "Patterns":
        """Those of the other readings, with zeros for these."""
        if not left_out.any():
            return self
        factor = self.shapes[~left_out] * np.sqrt(self.strengths).astype(np.float32)
        basis, reduced = linalg.qr(factor, mode="economic") if len(factor) > factor.shape[1] else (None, factor)
        others = self._within(basis, reduced @ reduced.T)
        shapes = np.zeros((len(left_out), len(others.strengths)), np.float32)
        shapes[~left_out] = others.shapes
        return Patterns(shapes, others.strengths)

    def amounts_in(self, readings: Floats) -> Floats:
        return (readings.astype(np.float32) @ self.shapes).astype(float)

    def sum_of(self, amounts: Floats) -> Floats:
        return (self.shapes @ amounts.astype(np.float32)).astype(float)
