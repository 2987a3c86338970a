"""Detection limits, transforms and levelling."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..core.arrays import Floats, Mask
from ..core.errors import InputError
from .numbers import Readings, dummies_among

NOT_ASSAYED = re.compile(r"99+(\.9+)?|(\d)\2{3,}")  # -999, -5555 and the like
MOST_UNDER_A_LIMIT = 0.2  # of the readings: some come from a better laboratory
LEAST_TO_LEVEL = 3
LEAST_TO_JUDGE = 6  # values, beside which -999 may be seen to be a code
TRANSFORMS = ("automatic", "none", "log", "clr", "components")
EXPLAINED = 0.9  # of the variance, by the principal components that are kept
MOST_COMPONENTS = 12

Negatives = bool | Literal["missing"] | None  # whether they are limits, or readings, or stand for no result


@dataclass(frozen=True)
class Assay:
    name: str
    values: Floats  # NaN where missing
    below: Mask
    above: Mask
    concentration: bool
    codes: tuple[float, ...] = ()  # the negative values that were taken for no result


def resolve_limits(name: str, readings: Readings, concentration: bool | None, negatives: Negatives = None) -> Assay:
    """A value below detection becomes half the limit, and one above it the limit.

    `concentration` is None where the heading does not say. Some laboratories write <5 as -5, and some write -9 for
    no result. Unless `negatives` says, the other values decide.
    """
    values = readings.values.copy()
    below = readings.below.copy()
    may_have_limits = concentration is not False or bool(below.any())
    concentration = bool(concentration or below.any())
    sizes = np.unique(-values[values < 0])
    codes = np.array([bool(NOT_ASSAYED.fullmatch(f"{size:.10g}")) for size in sizes], bool)
    if negatives == "missing":
        codes[:] = True
    elif negatives is None:
        real = values[(values > 0) & ~below]
        negatives = may_have_limits and _like_limits(sizes[~codes], values[values >= 0], concentration)
        if negatives:
            codes |= [
                size not in values[below] and _too_high_for_a_limit(size, real) for size in sizes.tolist()
            ] or False
        elif not concentration:
            codes = np.isin(-sizes, dummies_among(values) if np.isfinite(values).sum() >= LEAST_TO_JUDGE else [])
    elif not negatives:
        codes[:] = False
    values[np.isin(-values, sizes[codes])] = np.nan
    if negatives:
        below |= values < 0
        values = np.abs(values)
    if below.any():
        stated = values[below & (values > 0)]
        limits = stated if len(stated) else values[values > 0]
        values[below & ~(values > 0)] = limits.min() if len(limits) else np.nan
        values[below] /= 2
    found = tuple((-sizes[codes]).tolist())
    return Assay(name, values, below, readings.above, concentration or bool(below.any()), found)


def _too_high_for_a_limit(size: float, real: Floats) -> bool:
    """A laboratory reads nothing under its limit."""
    if not len(real):
        return False
    under = np.count_nonzero(real < size)
    return bool(size > 5 * np.median(real) or (under > 1 and under > MOST_UNDER_A_LIMIT * len(real)))


def _like_limits(sizes: Floats, others: Floats, concentration: bool) -> bool:
    """Limits are a few round numbers. Without a telling name, nothing may have been read below them either."""
    if not all(float(f"{size:.2g}") == float(f"{size:.6g}") for size in sizes):
        return False
    if concentration or not len(sizes):
        return len(sizes) <= max(5, len(np.unique(others)) / 4)
    return len(sizes) <= 3 and len(others) > 0 and sizes.min() <= others.min() and sizes.max() <= np.median(others)


def transformed(assays: Sequence[Assay], transform: str, all_are_parts: bool = True) -> tuple[Floats, list[str]]:
    """(sample, column), and the transform that each column got.

    Unless `all_are_parts`, only concentrations enter a log-ratio, and the others take the automatic transform.
    """
    if transform not in TRANSFORMS:
        raise InputError(f"There is no transform '{transform}', only {', '.join(TRANSFORMS)}.")
    transform = "clr" if transform == "components" else transform
    all_are_parts = all_are_parts or not any(assay.concentration for assay in assays)

    def kind_of(assay: Assay) -> str:
        if transform == "automatic" or (transform == "clr" and not (all_are_parts or assay.concentration)):
            return "log" if _wants_log(assay) else "none"
        return transform

    kinds = [kind_of(assay) for assay in assays]
    if transform == "clr" and kinds.count("clr") < 2:
        raise InputError("A centred log-ratio needs at least two columns of concentrations.")
    columns = [assay.values if kind == "none" else _log10(assay) for assay, kind in zip(assays, kinds, strict=True)]
    table = np.column_stack(columns)
    if transform == "clr":
        is_part = np.array(kinds) == "clr"
        parts = table[:, is_part]
        # A missing part stands at its column's mean, so that it does not shift the rest of its sample.
        centres = np.where(np.isnan(parts), np.nanmean(parts, 0), parts).mean(1, keepdims=True)
        table[:, is_part] = np.log(10) * (parts - centres)
    return table, kinds


def _wants_log(assay: Assay) -> bool:
    """Concentrations, and other positive values with a long upper tail."""
    known = assay.values[~np.isnan(assay.values)]
    if known.min() < 0 or known.max() <= 0:
        return False
    low, median, high = np.quantile(known, [0.02, 0.5, 0.98])
    return assay.concentration or bool(known.min() > 0 and high - median > 3 * (median - low))


def _log10(assay: Assay) -> Floats:
    if np.nanmin(assay.values) < 0 or np.nanmax(assay.values) <= 0:
        raise InputError(f"'{assay.name}' has readings at or below zero, so it cannot take a log transform.")
    # A zero is too little to measure, and takes half the least that was.
    return np.log10(np.maximum(assay.values, assay.values[assay.values > 0].min() / 2))


def principal_components(ratios: Floats) -> tuple[Floats, Floats, Floats]:
    """From (sample, part) of log-ratios: the scores (sample, component), the loadings, and the shares of variance.

    Each component's largest loading is positive. A missing part stands at its mean.
    """
    centred = np.nan_to_num(ratios - np.nanmean(ratios, 0))
    variances, loadings = (each[..., ::-1] for each in np.linalg.eigh(centred.T @ centred))
    if not variances[0] > 1e-12:
        raise InputError("The ratios between the concentrations never change, so they have no components.")
    shares = variances.clip(min=0) / variances.clip(min=0).sum()
    count = min(MOST_COMPONENTS, int(shares.cumsum().searchsorted(EXPLAINED)) + 1)
    loadings = loadings[:, :count]
    loadings = loadings * np.sign(loadings[np.abs(loadings).round(9).argmax(0), range(count)])
    scores = np.where(np.isnan(ratios).all(1, keepdims=True), np.nan, centred @ loadings)
    return scores, loadings.T, shares[:count]


def levelled(table: Floats, campaigns: Sequence[str], by_ratio: Sequence[bool]) -> Floats:
    """Bring each campaign's median to the whole column's: by a factor for raw concentrations, else by a shift."""
    table = table.copy()
    campaign = np.unique(campaigns, return_inverse=True)[1]
    order = np.argsort(campaign, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(campaign[order])) + 1)
    for column, ratio in zip(table.T, by_ratio, strict=True):
        overall = np.nanmedian(column)
        for rows in members:
            if np.count_nonzero(~np.isnan(column[rows])) >= LEAST_TO_LEVEL:
                own = np.nanmedian(column[rows])
                column[rows] = column[rows] * overall / own if ratio and own > 0 else column[rows] + overall - own
    return table
