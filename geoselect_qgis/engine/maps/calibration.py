"""What a delivered model learns from its own map of ordinary ground: its scale, and how it leans on each layer."""

from dataclasses import replace

import numpy as np

from ..progress import Progress
from .blend import LEAST_SPREAD
from .learners.registry import LEARNERS
from .model import Model
from .training.trainer import Trainer


def calibrated(model: Model, trainer: Trainer, layers: list[int], progress: Progress) -> Model:
    """A blend's logit then counts standard deviations of the training ground. `layers` index the trainer's."""
    withheld = trainer.labels.withheld()
    cells = trainer.ordinary_cells(withheld)
    logits = np.zeros(len(cells))
    parts = np.zeros((len(layers), len(cells)))
    for (name, arrays), _ in progress.each(model.learners.items()):
        own_logits, own_parts = LEARNERS[name](arrays, model.layers).on_ordinary_ground(trainer, withheld, layers)
        logits += model.blend.weights[name] * own_logits
        parts += model.blend.weights[name] * own_parts
    gain = 1 / max(LEAST_SPREAD, float(logits.std())) if model.blend.offset else 1
    # A layer's part is measured where it has values, and would be as large elsewhere.
    counts = np.array([np.count_nonzero(~np.isnan(trainer.evidence.values[each][tuple(cells.T)])) for each in layers])
    parts *= gain / np.sqrt(counts.clip(min=1))[:, None]
    parts[list(model.muted)] = 0
    blend = replace(model.blend, weights={name: gain * weight for name, weight in model.blend.weights.items()})
    return replace(model, blend=blend, reliance=(parts @ parts.T).astype(np.float32))
