"""Regularised inversion by Gauss–Newton iterations, with the trade-off parameter chosen by the misfit.

The objective is φd + β φm: the data misfit, plus beta times the model objective function (Oldenburg and Li, 2005). Beta
is cooled until the misfit reaches its target, which is the discrepancy principle. If the errors are too small for that,
the iterations stop at the corner of the L-curve (Hansen, 1992), where the misfit no longer falls. A compact model then
follows from the smooth one by iteratively reweighted least squares (IRLS).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import Floats
from ..core.progress import Progress
from .data_space import MOST_EIGENVECTORS, Admm, Eigenbasis, ScaledMatrix, discrepancy_beta
from .noise import Noise, estimate_noise
from .regularisation import Regularisation
from .results import ON_TARGET, Control, Fit
from .surveys import Survey

_ADMM_STEPS = 10  # in one iteration of a linear problem, and twice as many in a nonlinear one
_AIM = 0.975  # of the target misfit, which is the middle of the range that counts as on target
_MOST_MISFIT_DROP = 8.0  # the greatest factor by which one iteration tries to lower the misfit
_MOST_COOLING = 4.0  # the greatest factor by which one iteration lowers beta
_STALLED = 0.93  # an iteration that leaves more than this share of the misfit has gained little
_NEARLY_AS_GOOD = 1.1  # times the least misfit. At the corner, the earliest iterate within this is kept
_SETTLED = 0.03  # a model that changes by less than this share in one iteration has converged
_IRLS_ITERATIONS = 12
_MOST_PEAK_GROWTH = 5.0  # times the smooth model's peak, beyond which a compact one would mostly overstate its body


class ForwardOperator(Protocol):
    """The physics of a survey: what it would measure over a model, and the sensitivities of that."""

    def predicted(self, model: Floats) -> Floats:
        """Return the (reading,) response of a (rock cell,) model."""

    def jacobian(self, model: Floats) -> Floats:
        """Return the (reading, rock cell) derivatives of the response at this model, in single precision."""


@dataclass(frozen=True)
class LinearForward:
    """A forward operator that is a (reading, rock cell) matrix, as for gravity, magnetics and IP."""

    matrix: Floats

    def predicted(self, model: Floats) -> Floats:
        """Return the matrix times a (rock cell,) model."""
        return (self.matrix @ model.astype(np.float32)).astype(float)

    def jacobian(self, model: Floats) -> Floats:
        """Return the matrix, which is the same for every model."""
        return self.matrix


class _Iterate(NamedTuple):
    model: Floats
    predicted: Floats


def solve(
    forward: ForwardOperator,
    survey: Survey,
    regularisation: Regularisation,
    reference: Floats,
    bounds: tuple[float, float],
    control: Control,
    iterations: int,
    progress: Progress,
) -> tuple[Floats, Fit]:
    """Find the model of least structure within `bounds` that fits the survey to its noise. Returns it with its fit.

    The model and `reference` have a value for each rock cell. `iterations` limits those of the smooth model, and IRLS
    adds its own.
    """
    solver = _GaussNewton(forward, survey, regularisation, reference.clip(*bounds), bounds, control)
    stage = progress.stages(smooth=1, compact=float(control.compact))
    at_corner = solver.cool_beta(iterations, stage["smooth"])
    if control.compact:
        solver.run_irls(stage["compact"])
    model, predicted = solver.current
    history = tuple(map(solver.misfit, solver.iterates))
    finished = at_corner or solver.misfit(solver.current) <= ON_TARGET[1] * solver.noise.variance
    return model, Fit(predicted, history, solver.noise.outliers, control, finished)


class _GaussNewton:
    """The state of one inversion. A linear problem is linearised only once."""

    def __init__(
        self,
        forward: ForwardOperator,
        survey: Survey,
        regularisation: Regularisation,
        reference: Floats,
        bounds: tuple[float, float],
        control: Control,
    ) -> None:
        self._forward = forward
        self._is_linear = isinstance(forward, LinearForward)
        self._survey = survey
        self._neighbours = survey.neighbours()
        self._weights = 1 / survey.errors
        if not self._is_linear:
            # Voltages are compared by their arcsinh: a signed logarithm, which is nearly linear in the model.
            self._asinh_scales = np.abs(survey.values) / 3 + survey.errors
            weights = np.hypot(survey.values, self._asinh_scales) / survey.errors
            # A large outlier would also seem the most precise, so no weight may be far above its neighbours'.
            self._weights = np.minimum(weights, 1.3 * np.quantile(weights[self._neighbours], 0.75, 1))
        self._regularisation = regularisation
        self._reference = reference
        self._bounds = bounds
        self._control = control
        self._admm = Admm(
            regularisation.smooth_matrix(), regularisation.smallness, bounds[0] - reference, bounds[1] - reference
        )
        self._linearised: tuple[ScaledMatrix, Eigenbasis, Floats] | None = None
        self.noise = Noise(control.target_misfit, np.zeros(len(survey.values), bool))
        self.current = _Iterate(reference, forward.predicted(reference))
        self.iterates = [self.current]

    def misfit(self, iterate: _Iterate) -> float:
        """Return chi-squared divided by the number of readings, without the outliers."""
        residuals = (self._survey.values - iterate.predicted) / self._survey.errors
        return float(np.mean(residuals[~self.noise.outliers] ** 2))

    def cool_beta(self, iterations: int, progress: Progress) -> bool:
        """Lower beta until the smooth model fits. Returns whether it stopped short, at the corner of the L-curve."""
        if self.misfit(self.current) <= ON_TARGET[1] * self.noise.variance:
            return False
        while len(self.iterates) <= iterations:
            before = self.current
            self._step(0, progress.still)
            misfits = np.array([self.misfit(iterate) for iterate in self.iterates]) / self.noise.variance
            progress.update(float(np.clip(1 - np.log(misfits.min()) / np.log(max(misfits[0], 2)), 0, 0.95)))
            change = np.linalg.norm(self.current.model - before.model)
            settled = change <= _SETTLED * np.linalg.norm(self.current.model - self._reference)
            on_target = ON_TARGET[0] <= misfits[-1] <= ON_TARGET[1]
            if misfits[0] <= ON_TARGET[1]:  # the reference explains all but the noise
                self.current = self.iterates[0]
                return False
            if (on_target and (settled or not self._is_linear)) or (settled and max(misfits[-2:]) < ON_TARGET[0]):
                return False
            if _is_past_the_corner(misfits) or (settled and abs(misfits[-1] / misfits[-2] - 1) < 0.002):
                # The errors are now known to be too small, so weaker evidence of their size will do.
                good_enough = max(_NEARLY_AS_GOOD * misfits.min(), self.noise.estimate / self.noise.variance)
                self.current = self.iterates[np.argmax(misfits <= good_enough)]
                return True
        return False

    def run_irls(self, progress: Progress) -> None:
        """Make the model compact by reweighting its regularisation, at the misfit that the smooth one had."""
        if np.array_equal(self.current.model, self._reference):
            return
        goal = max(self.noise.variance, self.misfit(self.current) / _AIM)
        per_iteration = 1 if self._is_linear else 3
        peak_limit = _MOST_PEAK_GROWTH * np.abs(self.current.model - self._reference).max()
        for _, part in progress.each(range(_IRLS_ITERATIONS // per_iteration)):
            if np.abs(self.current.model - self._reference).max() > peak_limit:
                break
            self._step(per_iteration, part.still, goal)
        for _ in range(_IRLS_ITERATIONS // per_iteration):  # the fit may lag behind
            if self.misfit(self.current) > ON_TARGET[1] * goal:
                self._step(0, progress.part(1, 1), goal)

    def _step(self, reweightings: int, progress: Progress, goal: float = 0) -> None:
        """Take one Gauss–Newton step, within which the regularisation is reweighted so many times.

        `goal` is the misfit to aim at. Without one, the noise is estimated from the readings, and its variance is the
        goal.
        """
        if not (self._linearised and self._is_linear):
            self._linearised = None  # frees the old Jacobian
            self._linearised = self._linearise(progress, estimating_noise=not goal)
        jacobian, basis, data = self._linearised
        merit = self._merit(self.current)
        # The steps minimise the merit, which differs a little from the misfit that the target is for.
        goal = _AIM * (goal or self.noise.variance) * np.clip(merit / self.misfit(self.current), 0.9, 1.1)
        target_sum = max(goal, merit / _MOST_MISFIT_DROP) * np.sum(~self.noise.outliers)
        least_beta = self._admm.beta / _MOST_COOLING
        if not least_beta:  # the first step
            least_beta = discrepancy_beta(basis, data, basis.project(data), target_sum)
        perturbation: Floats = self.current.model - self._reference
        for _ in range(reweightings or 1):
            if reweightings:
                self._admm.set_regularisation(self._regularisation.compact_matrix(perturbation))
            self._admm.set_l1_weights(self._regularisation.l1_weights(perturbation))
            steps = _ADMM_STEPS if self._is_linear else 2 * _ADMM_STEPS
            self._admm.iterate(jacobian, basis, data, target_sum, least_beta, steps, progress)
            perturbation = self._admm.perturbation
        self.current = self._line_search((self._reference + perturbation).clip(*self._bounds), max(merit, 1.5 * goal))
        self.iterates.append(self.current)
        progress.info(f"Iteration {len(self.iterates) - 1}: misfit {self.misfit(self.current):.3g}.")

    def _line_search(self, model: Floats, worst: float) -> _Iterate:
        """Backtrack from `model` towards the current one, until the merit is no more than `worst`."""
        for share in (1, 0.5, 0.2):
            between = self.current.model + share * (model - self.current.model)
            iterate = _Iterate(between, self._forward.predicted(between))
            if self._is_linear or self._merit(iterate) <= worst:
                break
        return iterate

    def _linearise(self, progress: Progress, estimating_noise: bool) -> tuple[ScaledMatrix, Eigenbasis, Floats]:
        """Return the weighted Jacobian, its eigenbasis, and the data that the linear problem must fit.

        Those data are in standard deviations, and relative to the reference model's. The outliers' rows are zero.
        """
        residuals, weights = self._residuals(self.current)
        scales = self._admm.scales
        jacobian = ScaledMatrix(self._forward.jacobian(self.current.model), weights, scales)
        basis = Eigenbasis.of_jacobian(jacobian, progress)
        data = residuals + jacobian.times((self.current.model - self._reference) / scales)
        if estimating_noise and not self._control.trusting:
            self.noise = estimate_noise(
                [basis, *self._spatial_bases],
                data,
                self._weights,
                self._neighbours,
                self.noise.outliers,
                self._control.target_misfit,
            )
        kept = ~self.noise.outliers
        return ScaledMatrix(jacobian.matrix, weights * kept, scales), basis.without(self.noise.outliers), data * kept

    @cached_property
    def _spatial_bases(self) -> list[Eigenbasis]:
        """A second covariance for estimating the noise, by distance alone, unless the survey is too large.

        Close to the ground, J Jᵀ is so nearly white that the signal of shallow rock would pass for noise.
        """
        places = self._survey.places
        return [Eigenbasis.of_exponential_covariance(places, self._weights)] if len(places) <= MOST_EIGENVECTORS else []

    def _residuals(self, iterate: _Iterate) -> tuple[Floats, Floats]:
        """Return the weighted residuals that are minimised, and the row weights of their Jacobian."""
        values, weights = self._survey.values, self._weights
        if self._is_linear:
            return weights * (values - iterate.predicted), weights
        logs = np.arcsinh(values / self._asinh_scales) - np.arcsinh(iterate.predicted / self._asinh_scales)
        return weights * logs, weights / np.hypot(iterate.predicted, self._asinh_scales)

    def _merit(self, iterate: _Iterate) -> float:
        """Return the mean square of those residuals. For a linear problem, it is the misfit."""
        return float(np.mean(self._residuals(iterate)[0][~self.noise.outliers] ** 2))


def _is_past_the_corner(misfits: Floats) -> bool:
    """Whether two iterations gained little, and several more like them would not reach the target, which is 1."""
    if len(misfits) < 5:
        return False
    gain = misfits[-2:].min() / misfits[:-2].min()
    return bool(gain > _STALLED**2 and misfits.min() * min(gain, 1) ** 2 > ON_TARGET[1])
