"""The trade-off between a model's cost and its fit, steered to the target misfit or to the corner short of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import Floats
from ..core.progress import Progress
from .data_space import MOST_PATTERNS, Patterns, Splitting, Weighted, damping_for
from .noise import Noise, judge_noise
from .regularisation import Roughness
from .results import ON_TARGET, Control, Fit
from .surveys import Survey

STEPS = 10  # of the splitting, in one iteration of a linear problem
AIM = 0.975  # times the target
MOST_GAIN = 8.0  # times, of the misfit in one iteration
MOST_COOLING = 4.0  # times, of the damping
LITTLE_GAIN = 0.93  # the misfit against the one before
NEARLY_AS_GOOD = 1.1  # times the least misfit
SETTLED = 0.03  # of the model, its change in one iteration
REWEIGHTINGS = 12  # of a compact model
MOST_GATHERING = 5.0  # times the smooth model's peak, beyond which a compact one would mostly overstate its body


class Physics(Protocol):
    def predicted(self, model: Floats) -> Floats: ...

    def jacobian(self, model: Floats) -> Floats:
        """(reading, rock cell), in single precision."""


@dataclass(frozen=True)
class Linear:
    matrix: Floats

    def predicted(self, model: Floats) -> Floats:
        return (self.matrix @ model.astype(np.float32)).astype(float)

    def jacobian(self, model: Floats) -> Floats:
        return self.matrix


class _Step(NamedTuple):
    model: Floats
    predicted: Floats


def solve(
    physics: Physics,
    readings: Survey,
    roughness: Roughness,
    reference: Floats,
    bounds: tuple[float, float],
    control: Control,
    iterations: int,
    progress: Progress,
) -> tuple[Floats, Fit]:
    """The least costly model within `bounds` that fits the readings as closely as they deserve, and its fit.

    The model and `reference` have a value for each rock cell. `iterations` limits those of the smooth model.
    """
    search = _Search(physics, readings, roughness, reference.clip(*bounds), bounds, control)
    stage = progress.stages(smooth=1, compact=float(control.compact))
    at_corner = search.cool(iterations, stage["smooth"])
    if control.compact:
        search.gather(stage["compact"])
    model, predicted = search.now
    history = tuple(map(search.misfit, search.steps))
    finished = at_corner or search.misfit(search.now) <= ON_TARGET[1] * search.noise.variance
    return model, Fit(predicted, history, search.noise.wild, control, finished)


class _Search:
    """Gauss–Newton iterations. A linear problem is linearised only once."""

    def __init__(
        self,
        physics: Physics,
        readings: Survey,
        roughness: Roughness,
        reference: Floats,
        bounds: tuple[float, float],
        control: Control,
    ) -> None:
        self._physics = physics
        self._is_linear = isinstance(physics, Linear)
        self._readings = readings
        self._neighbours = readings.neighbours()
        self._weights = 1 / readings.errors
        if not self._is_linear:
            # Voltages are compared nearly as logarithms, which are much closer to linear in the model.
            self._knees = np.abs(readings.values) / 3 + readings.errors
            shares = np.hypot(readings.values, self._knees) / readings.errors
            # One that is wildly large would also seem the most precise.
            self._weights = np.minimum(shares, 1.3 * np.quantile(shares[self._neighbours], 0.75, 1))
        self._roughness = roughness
        self._reference = reference
        self._bounds = bounds
        self._control = control
        self._splitting = Splitting(roughness.smooth(), roughness.sizes, bounds[0] - reference, bounds[1] - reference)
        self._linearised: tuple[Weighted, Patterns, Floats] | None = None
        self.noise = Noise(control.target_misfit, np.zeros(len(readings.values), bool))
        self.now = _Step(reference, physics.predicted(reference))
        self.steps = [self.now]

    def misfit(self, step: _Step) -> float:
        """Chi-squared for each reading that is not wild."""
        residuals = (self._readings.values - step.predicted) / self._readings.errors
        return float(np.mean(residuals[~self.noise.wild] ** 2))

    def cool(self, iterations: int, progress: Progress) -> bool:
        """Lets the smooth model fit better and better. Returns whether it had to stop short, at the corner."""
        if self.misfit(self.now) <= ON_TARGET[1] * self.noise.variance:
            return False
        while len(self.steps) <= iterations:
            before = self.now
            self._iterate(0, progress.still)
            misfits = np.array([self.misfit(step) for step in self.steps]) / self.noise.variance
            progress.update(float(np.clip(1 - np.log(misfits.min()) / np.log(max(misfits[0], 2)), 0, 0.95)))
            change = np.linalg.norm(self.now.model - before.model)
            settled = change <= SETTLED * np.linalg.norm(self.now.model - self._reference)
            on_target = ON_TARGET[0] <= misfits[-1] <= ON_TARGET[1]
            if misfits[0] <= ON_TARGET[1]:  # the reference explains all but the noise
                self.now = self.steps[0]
                return False
            if (on_target and (settled or not self._is_linear)) or (settled and max(misfits[-2:]) < ON_TARGET[0]):
                return False
            if _is_past_the_corner(misfits) or (settled and abs(misfits[-1] / misfits[-2] - 1) < 0.002):
                # The errors are now known to be too small, so weaker evidence of their size will do.
                good_enough = max(NEARLY_AS_GOOD * misfits.min(), self.noise.suggested / self.noise.variance)
                self.now = self.steps[np.argmax(misfits <= good_enough)]
                return True
        return False

    def gather(self, progress: Progress) -> None:
        """Makes the model compact, at the misfit that the smooth one had."""
        if np.array_equal(self.now.model, self._reference):
            return
        goal = max(self.noise.variance, self.misfit(self.now) / AIM)
        at_once = 1 if self._is_linear else 3
        strongest = MOST_GATHERING * np.abs(self.now.model - self._reference).max()
        for _, part in progress.each(range(REWEIGHTINGS // at_once)):
            if np.abs(self.now.model - self._reference).max() > strongest:
                break
            self._iterate(at_once, part.still, goal)
        for _ in range(REWEIGHTINGS // at_once):  # the fit may lag behind
            if self.misfit(self.now) > ON_TARGET[1] * goal:
                self._iterate(0, progress.part(1, 1), goal)

    def _iterate(self, reweightings: int, progress: Progress, goal: float = 0) -> None:
        """One step. With no `goal` for the misfit, the noise is judged and sets it."""
        if not (self._linearised and self._is_linear):
            self._linearised = None  # frees the old Jacobian
            self._linearised = self._linearise(progress, judging=not goal)
        jacobian, patterns, readings = self._linearised
        now = self._merit(self.now)
        # The steps are taken on residuals that differ a little from the plain ones, which the target is for.
        goal = AIM * (goal or self.noise.variance) * np.clip(now / self.misfit(self.now), 0.9, 1.1)
        aim = max(goal, now / MOST_GAIN) * np.sum(~self.noise.wild)
        least_damping = self._splitting.damping / MOST_COOLING
        if not least_damping:  # the first step
            least_damping = damping_for(patterns, readings, patterns.amounts_in(readings), aim)
        departure: Floats = self.now.model - self._reference
        for _ in range(reweightings or 1):
            if reweightings:
                self._splitting.set_cost(self._roughness.compact(departure))
            self._splitting.set_tolls(self._roughness.tolls(departure))
            steps = STEPS if self._is_linear else 2 * STEPS
            self._splitting.advance(jacobian, patterns, readings, aim, least_damping, steps, progress)
            departure = self._splitting.departure
        self.now = self._towards((self._reference + departure).clip(*self._bounds), max(now, 1.5 * goal))
        self.steps.append(self.now)
        progress.info(f"Iteration {len(self.steps) - 1}: misfit {self.misfit(self.now):.3g}.")

    def _towards(self, model: Floats, worst: float) -> _Step:
        """A shorter step is taken where the linearisation does not hold that far."""
        for share in (1, 0.5, 0.2):
            between = self.now.model + share * (model - self.now.model)
            step = _Step(between, self._physics.predicted(between))
            if self._is_linear or self._merit(step) <= worst:
                break
        return step

    def _linearise(self, progress: Progress, judging: bool) -> tuple[Weighted, Patterns, Floats]:
        """The Jacobian, its patterns, and the readings as it sees them: in errors, and less the reference's."""
        residuals, weights = self._residuals(self.now)
        scales = self._splitting.scales
        jacobian = Weighted(self._physics.jacobian(self.now.model), weights, scales)
        patterns = Patterns.of(jacobian, progress)
        readings = residuals + jacobian.times((self.now.model - self._reference) / scales)
        if judging and not self._control.trusting:
            self.noise = judge_noise(
                [patterns, *self._by_distance],
                readings,
                self._weights,
                self._neighbours,
                self.noise.wild,
                self._control.target_misfit,
            )
        kept = ~self.noise.wild
        return Weighted(jacobian.matrix, weights * kept, scales), patterns.without(self.noise.wild), readings * kept

    @cached_property
    def _by_distance(self) -> list[Patterns]:
        """Close to the ground, rock makes a rough pattern as cheaply as a smooth one, and would pass for noise."""
        places = self._readings.places
        return [Patterns.by_distance(places, self._weights)] if len(places) <= MOST_PATTERNS else []

    def _residuals(self, step: _Step) -> tuple[Floats, Floats]:
        """In errors, and their change for a unit of each prediction."""
        values, weights = self._readings.values, self._weights
        if self._is_linear:
            return weights * (values - step.predicted), weights
        logs = np.arcsinh(values / self._knees) - np.arcsinh(step.predicted / self._knees)
        return weights * logs, weights / np.hypot(step.predicted, self._knees)

    def _merit(self, step: _Step) -> float:
        return float(np.mean(self._residuals(step)[0][~self.noise.wild] ** 2))


def _is_past_the_corner(misfits: Floats) -> bool:
    """Whether two iterations gained little, and several more like them would not reach the target, which is 1."""
    if len(misfits) < 5:
        return False
    gain = misfits[-2:].min() / misfits[:-2].min()
    return bool(gain > LITTLE_GAIN**2 and misfits.min() * min(gain, 1) ** 2 > ON_TARGET[1])
