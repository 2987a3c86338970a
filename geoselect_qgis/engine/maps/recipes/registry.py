"""The recipes by name."""

from importlib.util import find_spec

from ...errors import InputError
from ...progress import Progress
from .fast import FastRecipe
from .instant import InstantRecipe
from .paper import PaperRecipe
from .recipe import Recipe

RECIPES = {recipe.name: recipe for recipe in (FastRecipe(), PaperRecipe(), InstantRecipe())}


def recipe_named(name: str, progress: Progress) -> Recipe:
    """Without torch, the instant recipe stands in for the default."""
    if name not in RECIPES:
        raise InputError(f"There is no recipe '{name}', only {', '.join(RECIPES)}.")
    if name == FastRecipe.name and not find_spec("torch"):
        progress.warn(
            "torch is not installed, so this run takes the instant recipe. 'Set up environment' would add a random "
            "forest as a rival, and the networks, which gain where a deposit's signature is a shape, such as a ring."
        )
        return RECIPES[InstantRecipe.name]
    return RECIPES[name]
