"""Every learner, by its name. A line here makes one known to the blend, the rivals and the model file."""

from importlib.util import find_spec
from pkgutil import resolve_name

from .learner import Learner

_PLACES = (
    "context:Linear",
    "context:Kernel",
    "context:Roughness",
    "convolutional:RingNetworks",
    "convolutional:PaperNetwork",
    "per_cell:RandomForest",
    "per_cell:Logistic",
    "per_cell:WeightsOfEvidence",
    "per_cell:BestLayer",
)
LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner for learner in (resolve_name(f"{__package__}.{place}") for place in _PLACES)
}


def installed() -> list[type[Learner]]:
    """Those whose packages this interpreter has."""
    return [learner for learner in LEARNERS.values() if all(map(find_spec, learner.needs))]
