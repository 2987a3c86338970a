"""Choices by vote: the camps or holes are resampled, and each resampling names its winner."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints

RESAMPLES = 200
LEAST_SHARE = 0.04  # of a blend: less would cost time and change nothing


def resampled_winners(merits: Sequence[Floats], weights: Floats, clusters: Ints, rng: np.random.Generator) -> Ints:
    """Which contender has the highest weighted mean merit, in each of many Bayesian bootstraps of the clusters."""
    totals = [np.bincount(clusters, each * weights) for each in merits]
    # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
    return np.einsum("rc,sc->rs", rng.exponential(size=(RESAMPLES, clusters.max() + 1)), totals).argmax(1)


def voted_shares(
    mixes: Floats, merits: Sequence[Floats], weights: Floats, clusters: Ints, rng: np.random.Generator
) -> Floats:
    """Each learner's share of a blend: the mean of the winning mixes, so that a close call gives a middling one.

    `mixes` is (mix, learner). `merits` has, for each mix, how well it did on each hidden deposit or sample.
    """
    shares = mixes[resampled_winners(merits, weights, clusters, rng)].mean(0)
    shares[shares < LEAST_SHARE] = 0
    return shares / shares.sum()
