"""The kinds of model in a blend, one a file. To add one, write a `Learner` and list it here."""

from .forest import RandomForest
from .learner import Learner, Training
from .networks import Networks

# The networks come first, since the search has already tuned them.
LEARNERS: dict[str, type[Learner]] = {each.name: each for each in (Networks, RandomForest)}
