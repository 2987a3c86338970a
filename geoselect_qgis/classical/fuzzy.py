"""Fuzzy overlay: a knowledge-driven map from a geologist's own rules, which needs no deposits.

Each layer becomes a fuzzy membership from 0 to 1. Memberships are joined by fuzzy OR within each component of the
mineral system, and the components by the gamma operator (Zimmermann and Zysno, 1980). See An, Moon and Rencz (1991),
and Bonham-Carter (1994, Geographic Information Systems for Geoscientists, chapter 9).
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, percentiles
from ..core.errors import InputError
from ..core.layers import Layer
from ..core.progress import SILENT, Progress
from ..evidence.assembly import Assembly, assembled
from ..evidence.stack import Stack, matches
from ..files.numbers import UnreadableCellError, parse_readings
from ..files.rasters import RasterLike, RasterWriter, require_geotiff, systematic_sample
from ..files.staging import FilePath, staged, workspace
from ..prospectivity.companions import companion_metadata

# Each shape, and how many numbers it takes.
_SHAPES = {"high": (0,), "low": (0,), "linear": (2,), "large": (1, 2), "small": (1, 2), "near": (2,), "times": (1,)}
_DEFAULT_SPREAD = 5.0  # of "large" and "small"
_FORMS = "high, low, 'linear 10 50', 'large 30', 'small 2000', 'near 7 0.5', or a number from 0 to 1 for a class"

_Rule = tuple[int, "Membership", str]  # a layer's index, its membership function and its component


@dataclass(frozen=True)
class Membership:
    """A fuzzy membership function: the name of its shape, and its parameters in the layer's unit.

    "large" and "small" are sigmoids with a midpoint and a spread. "near" is a Gaussian with a centre and a half width
    at half maximum. "high" and "low" are percentile ranks, "linear" is a ramp, and "times" scales an indicator.
    """

    shape: str
    numbers: tuple[float, ...] = ()

    @classmethod
    def of(cls, text: str) -> "Membership":
        """Parse a text such as "high", "linear 5000 0" or "0.8"."""
        words = re.split(r"[\s;:()]+|,\s+", text.strip().casefold().removesuffix(")"))
        shape = words.pop(0) if words[0] in _SHAPES else "times"
        try:
            numbers = tuple(parse_readings([word for word in words if word != "to"]).values.tolist())
        except UnreadableCellError as error:
            raise InputError(f"In the membership '{text}', {error}.") from None
        if len(numbers) not in _SHAPES[shape] or not cls(shape, numbers)._is_possible():
            raise InputError(f"The membership '{text}' is not one of {_FORMS}.")
        return cls(shape, numbers)

    def _is_possible(self) -> bool:
        numbers = self.numbers
        if not np.isfinite(numbers).all():
            return False
        match self.shape:
            case "linear":
                return numbers[0] != numbers[1]
            case "near":
                return numbers[1] > 0
            case "times":
                return 0 <= numbers[0] <= 1
        return all(number > 0 for number in numbers)

    def __call__(self, values: Floats, ground: Floats) -> Floats:
        """Return each value's membership from 0 to 1, or NaN. `ground` is a sample of the layer's values."""
        first, second = (*self.numbers, _DEFAULT_SPREAD, _DEFAULT_SPREAD)[:2]
        with np.errstate(divide="ignore", over="ignore"):
            match self.shape:
                case "high" | "low":
                    rising = percentiles(values, ground)
                case "linear":
                    rising = ((values - first) / (second - first)).clip(0, 1)
                case "large" | "small":
                    rising = 1 / (1 + (values.clip(min=0).astype(float) / first) ** -second)
                case "near":
                    rising = 0.5 ** np.square((values - first) / second)
                case _:
                    rising = first * values
        return np.where(np.isnan(values), np.nan, 1 - rising if self.shape in ("low", "small") else rising)


def fuzzy_or(memberships: Sequence[Floats]) -> Floats:
    """Return the fuzzy OR, which is the greatest membership in each cell. Missing ones are ignored."""
    return np.fmax.reduce(memberships)


def fuzzy_gamma(components: Sequence[Floats], gamma: float) -> Floats:
    """Return the fuzzy gamma: the algebraic product at 0, and the algebraic sum at 1. It is NaN where any is."""
    product = np.prod(components, 0)
    algebraic_sum = 1 - np.prod(1 - np.array(components), 0)
    return np.where(np.isnan(product), np.nan, algebraic_sum**gamma * product ** (1 - gamma))


def fuzzy_overlay(
    inputs: Sequence[RasterLike],
    rules: Sequence[tuple[str, str, str]],
    prospectivity: FilePath,
    gamma: float = 0.9,
    assembly: Assembly = Assembly(),
    progress: Progress = SILENT,
) -> None:
    """Join memberships by OR within each component of the mineral system, and the components by gamma.

    Parameters
    ----------
    inputs : sequence of rasters
        Surveys of any CRS, extent and cell size, or one stack.
    rules : sequence of (str, str, str)
        A layer's name or a pattern; its membership, such as "high" or "linear 5000 0"; and its component, such as
        "pathway". With no component, the rule is one of its own.
    prospectivity : path
        The GeoTIFF to write, from 0 to 1. It is nodata where a whole component is missing.
    gamma : float
        From 0, where every component is needed, to 1, where any will do.
    assembly : Assembly
        The groups, the rasters of class codes, and the grid.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    None
        The result is in `prospectivity`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> rules = [("gravity*", "low", "source"), ("mag*", "high", "trap"), ("soil*", "high", "trap")]
    >>> workflows.fuzzy_overlay(["stack.tif"], rules, "fuzzy.tif")
    """
    stage = progress.stages(assemble=4, sample=2, map=4)
    require_geotiff(prospectivity)
    if not 0 <= gamma <= 1:
        raise InputError(f"Gamma must be from 0 to 1, not {gamma:g}.")
    if not rules:
        raise InputError("There are no rules. Each needs a layer, a membership such as high or low, and a component.")
    parsed = [(pattern, Membership.of(text), component) for pattern, text, component in rules]
    with staged(prospectivity, inputs=[*inputs, *assembly.rasters()]) as (path,), ExitStack() as files:
        stack = files.enter_context(assembled(inputs, assembly, workspace(path), stage["assemble"]))
        applied = _match_rules(parsed, stack, progress)
        bands = stack.bands([stack.layers[index] for index, _, _ in applied])
        grounds = [np.sort(each[~np.isnan(each)]) for each in systematic_sample(stack, bands, stage["sample"])]
        for (index, membership, _), ground in zip(applied, grounds, strict=True):
            name = stack.layers[index].name
            if not len(ground):
                raise InputError(f"The layer '{name}' has next to no values.")
            if membership.shape == "times" and not 0 <= ground[0] <= ground[-1] <= 1:
                raise InputError(f"'{name}' is not a class or a layer from 0 to 1, so give it a shape, such as high.")
        metadata = companion_metadata(prospectivity, {}, inputs, assembly)
        writer = files.enter_context(RasterWriter(path, stack.grid, [Layer("prospectivity", "")], metadata=metadata))
        mapped = partial = 0
        for window, _ in stage["map"].each(stack.windows(2 * len(bands))):
            components = defaultdict(list)
            for (_, membership, component), values, ground in zip(
                applied, stack.read(bands, window), grounds, strict=True
            ):
                components[component].append(membership(values, ground).clip(0, 1))
            joined = [fuzzy_or(memberships) for memberships in components.values()]
            scores = fuzzy_gamma(joined, gamma)
            writer.write(0, window, scores)
            mapped += int(np.count_nonzero(~np.isnan(scores)))
            partial += int(np.count_nonzero(np.isnan(scores) & ~np.isnan(joined).all(0)))
        if not mapped:
            raise InputError("No ground has evidence for every component.")
        if partial:
            progress.warn(f"{partial:,} cells lack a whole component, and are left empty.")


def _match_rules(rules: Sequence[tuple[str, Membership, str]], stack: Stack, progress: Progress) -> list[_Rule]:
    """Apply each rule to the layers whose names match its pattern, or failing that, whose groups do."""
    applied = []
    members = defaultdict[str, list[str]](list)
    for pattern, membership, component in rules:
        found = [index for index, layer in enumerate(stack.layers) if matches(pattern, layer.name)]
        found = found or [index for index, layer in enumerate(stack.layers) if matches(pattern, layer.group)]
        if not found:
            names = ", ".join(layer.name for layer in stack.layers[:40])
            raise InputError(f"The rule for '{pattern}' matches no layer. They are {names}.")
        component = (component or pattern).casefold()
        applied += [(index, membership, component) for index in found]
        members[component] += [stack.layers[index].name for index in found]
    for component, names_in_it in members.items():
        progress.info(f"The component '{component}' is the best of {', '.join(names_in_it)}.")
    return applied
