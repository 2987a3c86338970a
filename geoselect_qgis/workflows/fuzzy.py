"""A map from a geologist's own rules, with no deposits."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from ..engine import SILENT, InputError, Progress
from ..engine.classical.fuzzy import Membership, fuzzy_gamma, fuzzy_or
from ..engine.evidence.layers import Layer
from ..files.rasters.raster import RasterLike, RasterWriter, require_geotiff
from ..files.rasters.sampling import even_sample
from ..files.rasters.stack import Stack, matches
from ..files.staging import FilePath, staged, workspace
from .assemble import assembled
from .companions import companion_metadata
from .settings import Assembly

Rule = tuple[int, Membership, str]  # with a layer's index, and its component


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
        applied = _matched(parsed, stack, progress)
        bands = stack.bands([stack.layers[index] for index, _, _ in applied])
        grounds = [np.sort(each[~np.isnan(each)]) for each in even_sample(stack, bands, stage["sample"])]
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


def _matched(rules: Sequence[tuple[str, Membership, str]], stack: Stack, progress: Progress) -> list[Rule]:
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
