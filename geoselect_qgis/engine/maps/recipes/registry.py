"""The recipes by name."""

from ...errors import InputError
from .fast import FastRecipe
from .paper import PaperRecipe
from .recipe import Recipe

RECIPES = {recipe.name: recipe for recipe in (FastRecipe(), PaperRecipe())}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe '{name}', only {', '.join(RECIPES)}.")
    return RECIPES[name]
