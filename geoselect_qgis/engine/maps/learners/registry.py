"""Every learner, by its name. A line here makes one known to the blend, the rivals and the model file."""

from pkgutil import resolve_name

from .learner import Learner

_PLACES = (
    "ring_networks:RingNetworks",
    "paper_network:PaperNetwork",
    "forest:RandomForest",
    "logistic:Logistic",
)
LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner for learner in (resolve_name(f"{__package__}.{place}") for place in _PLACES)
}
