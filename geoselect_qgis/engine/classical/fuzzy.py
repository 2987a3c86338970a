"""Fuzzy memberships, and the operators that join them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, percentiles
from ..errors import InputError
from ..evidence.readings import UnreadableError, parse_readings

# Each shape, and how many numbers it takes.
SHAPES = {"high": (0,), "low": (0,), "linear": (2,), "large": (1, 2), "small": (1, 2), "near": (2,), "times": (1,)}
SPREAD = 5.0  # of "large" and "small"
FORMS = "high, low, 'linear 10 50', 'large 30', 'small 2000', 'near 7 0.5', or a number from 0 to 1 for a class"


@dataclass(frozen=True)
class Membership:
    shape: str
    numbers: tuple[float, ...] = ()

    @classmethod
    def of(cls, text: str) -> "Membership":
        words = re.split(r"[\s;:()]+|,\s+", text.strip().casefold().removesuffix(")"))
        shape = words.pop(0) if words[0] in SHAPES else "times"
        try:
            numbers = tuple(parse_readings([word for word in words if word != "to"]).values.tolist())
        except UnreadableError as error:
            raise InputError(f"In the membership '{text}', {error}.") from None
        if len(numbers) not in SHAPES[shape] or not cls(shape, numbers)._is_possible():
            raise InputError(f"The membership '{text}' is not one of {FORMS}.")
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
        """From 0 to 1, and NaN where the layer is. `ground` is a sample of its known values."""
        first, second = (*self.numbers, SPREAD, SPREAD)[:2]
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
    """The greatest. A layer that is missing has no say."""
    return np.fmax.reduce(memberships)


def fuzzy_gamma(components: Sequence[Floats], gamma: float) -> Floats:
    """The product at 0, and the algebraic sum at 1. It is missing where any component is."""
    product = np.prod(components, 0)
    algebraic_sum = 1 - np.prod(1 - np.array(components), 0)
    return np.where(np.isnan(product), np.nan, algebraic_sum**gamma * product ** (1 - gamma))
