"""Detection limits, transforms and levelling."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Mask
from ..errors import InputError
from .readings import Readings

ELEMENTS = """ag al as au b ba be bi br c ca cd ce cl co cr cs cu dy er eu f fe ga gd ge hf hg ho i in ir k la li lu
mg mn mo na nb nd ni os p pb pd pr pt rb re rh ru s sb sc se si sm sn sr ta tb te th ti tl tm u v w y yb zn zr loi
gold silver copper lead zinc nickel cobalt arsenic antimony molybdenum uranium tungsten tin lithium mercury iron"""
CONCENTRATION_WORDS = frozenset(ELEMENTS.split())
UNIT_OR_OXIDE = re.compile(r"pp[mbt]|pct|gpt|g/t|mg/kg|%|^[a-z]{1,2}\d?o\d?(?![a-z])")
# Geophysics, and assays that were transformed already.
SIGNED = re.compile(
    r"(?<![a-z])(mag|tmi|rtp|grav|boug|anom|resid|rad|elev|mgal|1vd|tilt|log|clr|zscore|(nt|sp|ip|em|ln|z)(?![a-z]))"
)
NO_RESULT = re.compile(r"99+(\.9+)?|(\d)\2{3,}")  # -999, -5555 and the like
LEAST_TO_LEVEL = 3
TRANSFORMS = ("automatic", "none", "log", "clr")


@dataclass(frozen=True)
class Assay:
    name: str
    values: Floats  # NaN where missing
    below: Mask
    above: Mask
    concentration: bool


def resolve_limits(name: str, readings: Readings, negatives_are_limits: bool | None = None) -> Assay:
    """A value below detection becomes half the limit, and one above it the limit.

    Some laboratories write <5 as -5. Unless `negatives_are_limits` says, the name and the values decide.
    """
    values = readings.values.copy()
    below = readings.below.copy()
    lowered = name.casefold()
    first_word = re.split(r"[^a-z]+", lowered)[0]
    named = bool(first_word in CONCENTRATION_WORDS or UNIT_OR_OXIDE.search(lowered)) and not SIGNED.search(lowered)
    concentration = named or bool(below.any())
    negatives = np.unique(-values[values < 0])
    codes = np.array([bool(NO_RESULT.fullmatch(f"{size:.10g}")) for size in negatives], bool)
    if negatives_are_limits is None:
        telling = concentration or not SIGNED.search(lowered)
        negatives_are_limits = telling and _like_limits(negatives[~codes], values[values >= 0], concentration)
    if negatives_are_limits and len(negatives):
        values[np.isin(-values, negatives[codes])] = np.nan
        below |= values < 0
        values = np.abs(values)
        concentration = concentration or bool(below.any())
    if below.any():
        stated = values[below & (values > 0)]
        limits = stated if len(stated) else values[values > 0]
        values[below & np.isnan(values)] = limits.min() if len(limits) else np.nan
        values[below & (values > 0)] /= 2
    return Assay(name, values, below, readings.above, concentration)


def _like_limits(sizes: Floats, others: Floats, concentration: bool) -> bool:
    """Limits are a few round numbers. Without a telling name, nothing may have been read below them either."""
    if not all(float(f"{size:.2g}") == float(f"{size:.6g}") for size in sizes):
        return False
    if concentration or not len(sizes):
        return len(sizes) <= max(5, len(np.unique(others)) / 4)
    return len(sizes) <= 3 and len(others) > 0 and sizes.min() <= others.min() and sizes.max() <= np.median(others)


def transformed(assays: Sequence[Assay], transform: str) -> tuple[Floats, list[str]]:
    """(sample, column), and the transform that each column got."""
    if transform not in TRANSFORMS:
        raise InputError(f"There is no transform '{transform}', only {', '.join(TRANSFORMS)}.")
    if transform == "clr" and len(assays) < 2:
        raise InputError("A centred log-ratio needs at least two columns.")
    kinds = [("log" if _wants_log(assay) else "none") if transform == "automatic" else transform for assay in assays]
    columns = [assay.values if kind == "none" else _log10(assay) for assay, kind in zip(assays, kinds, strict=True)]
    table = np.column_stack(columns)
    if transform == "clr":
        # A missing part stands at its column's mean, so that it does not shift the rest of its sample.
        table = np.log(10) * (table - np.where(np.isnan(table), np.nanmean(table, 0), table).mean(1, keepdims=True))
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
