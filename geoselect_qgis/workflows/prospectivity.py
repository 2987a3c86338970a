"""The main job: rasters and deposits in, maps out."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..engine.patches import PATCH_CELLS
from ..engine.progress import SILENT, Progress
from ..engine.selection import Selection
from ..files.layers import FeaturesLike, as_features
from ..files.model import write_model
from ..files.rasters import RasterLike, RasterSource, require_geotiff
from ..files.selection import write_selection
from ..files.stack import Stack
from ..files.staging import FilePath, staged
from .assemble import assemble_stack, is_stack, keeps_its_grid
from .label import label_occurrences
from .predict import write_maps
from .search import searched
from .settings import Assembly, Labelling, Searching, Training
from .train import final_model


def map_prospectivity(
    inputs: Sequence[RasterLike],
    occurrences: FeaturesLike,
    prospectivity: FilePath,
    uncertainty: FilePath,
    *,
    model: FilePath | None = None,
    selection: FilePath | None = None,
    assembly: Assembly = Assembly(),
    labelling: Labelling = Labelling(),
    searching: Searching = Searching(),
    training: Training = Training(),
    seed: int = 0,
    progress: Progress = SILENT,
) -> Selection:
    """Assemble, label, search, train and predict. The maps are refitted on all the ground once it has been scored."""
    require_geotiff(prospectivity, uncertainty)
    deposits = as_features(occurrences)
    if assembly.cell_size and keeps_its_grid(inputs, assembly):
        # Maps of a single stack come back on its grid, so the cell size is only that at which the networks work.
        labelling = replace(labelling, patch_size=labelling.patch_size or PATCH_CELLS * assembly.cell_size)
        assembly = replace(assembly, cell_size=None)
    outputs = [path for path in (prospectivity, uncertainty, model, selection) if path is not None]
    protected = [RasterSource.of(raster).path for raster in (*inputs, *assembly.categorical, assembly.grid) if raster]
    with (
        staged(*outputs, inputs=protected) as paths,
        tempfile.TemporaryDirectory(dir=paths[0].parent, ignore_cleanup_errors=True) as scratch,
    ):
        staging = dict(zip(outputs, paths, strict=True))
        if is_stack(inputs, assembly):
            source = RasterSource.of(inputs[0])
        else:
            source = RasterSource(str(Path(scratch, "stack.tif")), "the evidence")
            assemble_stack(inputs, source.path, assembly, progress.part(0, 0.06))
        labels = Path(scratch, "labels.tif")
        label_occurrences(source, deposits, labels, labelling, seed, progress.part(0.06, 0.1))
        stack = Stack(source)
        with searched(stack, labels, searching, training, seed, progress.part(0.1, 0.86)) as (found, trainer):
            trained = final_model(trainer, found.groups, training.members, progress.part(0.86, 0.93))
            found = replace(found, fits=trainer.count)
            write_maps(stack, trained, paths[0], paths[1], progress.part(0.93, 1))
            if model is not None:
                write_model(staging[model], trained)
            if selection is not None:
                write_selection(staging[selection], found)
        del stack  # Windows cannot remove an open file
    return found
