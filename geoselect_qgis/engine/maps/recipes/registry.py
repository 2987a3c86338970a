"""The recipes by name."""

from ...errors import InputError
from ..learners.networks.architecture import Recipe
from ..learners.networks.paper import PaperRecipe
from ..learners.networks.ring_training import FastRecipe

RECIPES: dict[str, type[FastRecipe | PaperRecipe]] = {"fast": FastRecipe, "paper": PaperRecipe}


def recipe_named(name: str, epochs: int | None = None) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe '{name}', only {' and '.join(RECIPES)}.")
    if epochs is not None and epochs < 1:
        raise InputError(f"Training needs at least one epoch, not {epochs}.")
    return RECIPES[name]() if epochs is None else RECIPES[name](epochs)
