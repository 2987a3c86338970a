"""A perceptron with one hidden layer, trained by Levenberg-Marquardt (Hagan and Menhaj, 1994) with weight decay.

Each step solves the damped Gauss-Newton equations without forming the whole Jacobian J. It does so in weight space,
with JᵀJ, or in sample space (the dual form), with JJᵀ, whichever is smaller. `fit_network` is the way in.

The arithmetic is written once, for numpy on the CPU and torch on a GPU. torch's CPU products are unsafe inside QGIS.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack

from ...core.arrays import Floats

_HIDDEN_NEURONS = 20
_MAX_UNKNOWNS = 2000  # in the system that a step solves; with more samples and more weights, samples are drawn
_MIN_GPU_UNKNOWNS = 600  # a smaller system is solved on the CPU sooner than it could be sent to a GPU
_MAX_TRIES = 6  # of ever more damping, for a step that lowers the loss
_TOLERANCE = 1e-3  # training stops once a step lowers the loss by less than this share


class Network(NamedTuple):
    """The weights of a hidden layer of tanh neurons and a linear output layer. The last row of each is its bias."""

    hidden: Floats  # (input + 1, neuron)
    output: Floats  # (neuron + 1, target)

    @property
    def neurons(self) -> int:
        """The width of the hidden layer."""
        return int(self.hidden.shape[1])

    def padded(self, neurons: int) -> "Network":
        """Return the same function as a network with so many hidden neurons, of which the added ones are idle."""
        extra = neurons - self.neurons
        output = np.vstack([np.pad(self.output[:-1], ((0, extra), (0, 0))), self.output[-1:]])
        return Network(np.pad(self.hidden, ((0, 0), (0, extra))), output)

    def predict(self, inputs: Floats) -> Floats:
        """Return (sample, target) for (sample, input), both standardised."""
        return np.tanh(inputs @ self.hidden[:-1] + self.hidden[-1]) @ self.output[:-1] + self.output[-1]


class NumpyBackend:
    """The array operations that training needs, in numpy and LAPACK."""

    library: Any = np

    def send(self, values: Floats) -> Any:
        """Convert a numpy array to this backend's kind."""
        return values

    def fetch(self, values: Any) -> Floats:
        """Convert one of this backend's arrays to numpy."""
        return values

    def solve(self, matrix: Any, shift: float, right: Any) -> Any:
        """Solve (matrix + shift × identity) x = right by Cholesky. Return None if rounding makes that fail."""
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] += shift
        solver = lapack.sposv if matrix.dtype == np.float32 else lapack.dposv
        _, solution, failed = solver(shifted.T, right, lower=1, overwrite_a=1)
        return None if failed else solution


class TorchBackend(NumpyBackend):
    """The same operations in torch, on the named device."""

    def __init__(self, device: str) -> None:
        import torch

        self.library = torch
        self._device = device

    def send(self, values: Floats) -> Any:
        return self.library.as_tensor(values, device=self._device)

    def fetch(self, values: Any) -> Floats:
        return values.cpu().numpy()

    def solve(self, matrix: Any, shift: float, right: Any) -> Any:
        shifted = matrix.clone()
        shifted.diagonal().add_(shift)
        factor, failed = self.library.linalg.cholesky_ex(shifted)
        return None if failed else self.library.cholesky_solve(right[:, None], factor)[:, 0]


class LevenbergMarquardt:
    """The loss and the Levenberg-Marquardt steps of one network on (sample, input) and (sample, target).

    The loss is the sum of the squared errors, plus `decay` times the sum of the squared weights.
    """

    def __init__(
        self, inputs: Floats, targets: Floats, decay: float, backend: NumpyBackend, in_sample_space: bool
    ) -> None:
        self._backend = backend
        self._decay = decay
        self._inputs = backend.send(np.column_stack([inputs, np.ones(len(inputs), inputs.dtype)]))
        self._targets = backend.send(targets)
        self._gram = self._inputs @ self._inputs.T if in_sample_space else None

    def move_to(self, hidden: Any, output: Any) -> float:
        """Move to these weights, and return their loss."""
        library = self._backend.library
        ones = self._inputs[:, -1:]
        activations = library.concatenate([library.tanh(self._inputs @ hidden), ones], 1)
        residuals = self._targets - activations @ output
        self._point = hidden, output, activations, residuals
        return float((residuals**2).sum() + self._decay * ((hidden**2).sum() + (output**2).sum()))

    def linearised(self) -> Any:
        """Linearise at the current weights, and return a function from the damping to the step of both layers.

        That function gives None if the system cannot be solved with so little damping.
        """
        return self._weight_space(*self._point) if self._gram is None else self._sample_space(*self._point)

    def _sample_space(self, hidden: Any, output: Any, activations: Any, residuals: Any) -> Any:
        """Linearise in the dual form, which takes one target.

        JJᵀ is the Gram matrix of the inputs times that of the slopes, element by element, plus that of the activations.
        """
        slopes = (1 - activations[:, :-1] ** 2) * output[:-1, 0]
        kernel = slopes @ slopes.T
        kernel *= self._gram
        kernel += activations @ activations.T
        jacobian_times_weights = ((self._inputs @ hidden) * slopes).sum(1) + (activations @ output)[:, 0]

        def step(damping: float) -> Any:
            shrink = self._decay / (damping + self._decay)
            dual = self._backend.solve(kernel, damping + self._decay, residuals[:, 0] + shrink * jacobian_times_weights)
            if dual is None:
                return None
            hidden_step = self._inputs.T @ (slopes * dual[:, None]) - shrink * hidden
            return hidden_step, activations.T @ dual[:, None] - shrink * output

        return step

    def _weight_space(self, hidden: Any, output: Any, activations: Any, residuals: Any) -> Any:
        """Linearise as the normal equations, for any number of targets.

        Each target's Jacobian is one shared matrix scaled by its output weights, so one product serves them all.
        """
        join = self._backend.library.concatenate
        width, neurons = hidden.shape
        slopes = 1 - activations[:, :-1] ** 2
        last = output[:-1]
        shared = (self._inputs[:, :, None] * slopes[:, None]).reshape(len(slopes), -1)
        # The blocks of Jᵀ·J: the first layer with itself, with the second, and the second with itself.
        first = (shared.T @ shared).reshape(width, neurons, width, neurons) * (last @ last.T)[:, None]
        cross = ((shared.T @ activations).reshape(width, neurons, -1, 1) * last[:, None]).reshape(width * neurons, -1)
        identity = self._backend.send(np.eye(last.shape[1], dtype=np.float32))
        second = ((activations.T @ activations)[:, None, :, None] * identity[:, None]).reshape(cross.shape[1], -1)
        normal = join([join([first.reshape(len(cross), -1), cross], 1), join([cross.T, second], 1)])
        hidden_descent = self._inputs.T @ (slopes * (residuals @ last.T)) - self._decay * hidden
        output_descent = activations.T @ residuals - self._decay * output
        right = join([hidden_descent.ravel(), output_descent.ravel()])

        def step(damping: float) -> Any:
            change = self._backend.solve(normal, damping + self._decay, right)
            if change is None:
                return None
            return change[: len(cross)].reshape(hidden.shape), change[len(cross) :].reshape(output.shape)

        return step


def fit_network(
    inputs: Floats, targets: Floats, decay: float, steps: int, rng: np.random.Generator, gpu: str = ""
) -> Network:
    """Train a network from random weights, on standardised float32 (sample, input) and (sample, target).

    `decay` multiplies the sum of the squared weights in the loss, and `steps` is the most iterations. `gpu` names a
    torch device on which to solve large systems.
    """
    samples, width = inputs.shape
    count = targets.shape[1]
    weights = (width + 1) * _HIDDEN_NEURONS + (_HIDDEN_NEURONS + 1) * count
    # Only one target at a time can be solved in sample space, so a large problem is split by target.
    if count > 1 and weights > min(_MAX_UNKNOWNS, max(1000, 2 * samples)):
        return _side_by_side([fit_network(inputs, targets[:, [each]], decay, steps, rng, gpu) for each in range(count)])
    if min(samples, weights) > _MAX_UNKNOWNS:
        drawn = rng.choice(samples, _MAX_UNKNOWNS, replace=False)
        return fit_network(inputs[drawn], targets[drawn], decay * _MAX_UNKNOWNS / samples, steps, rng, gpu)
    backend = TorchBackend(gpu) if gpu and min(samples, weights) >= _MIN_GPU_UNKNOWNS else NumpyBackend()
    optimiser = LevenbergMarquardt(
        inputs, targets, decay, backend, in_sample_space=count == 1 and samples < 1.4 * weights
    )
    hidden = rng.normal(0, 0.7 / np.sqrt(width), (width + 1, _HIDDEN_NEURONS))
    hidden[-1] = rng.normal(0, 0.7, _HIDDEN_NEURONS)
    output = rng.normal(0, 0.1, (_HIDDEN_NEURONS + 1, count))
    best = tuple(backend.send(layer.astype(np.float32)) for layer in (hidden, output))
    loss = optimiser.move_to(*best)
    damping = 0.02 * samples
    for _ in range(steps):
        # Marquardt's schedule: less damping after a step that lowers the loss, and more after one that does not.
        step = optimiser.linearised()
        before = loss
        for _ in range(_MAX_TRIES):
            change = step(damping)
            moved = best if change is None else (best[0] + change[0], best[1] + change[1])
            if (reached := optimiser.move_to(*moved)) < loss:
                best = moved
                loss = reached
                damping /= 3
                break
            damping *= 4
        if loss > (1 - _TOLERANCE) * before:
            break
    return Network(backend.fetch(best[0]), backend.fetch(best[1]))


def _side_by_side(networks: list[Network]) -> Network:
    """Join networks that each predict one target into one wide network that predicts them all."""
    biases = [each.output[-1, 0] for each in networks]
    output = np.vstack([block_diag(*(each.output[:-1] for each in networks)), biases])
    return Network(np.hstack([each.hidden for each in networks]), output.astype(np.float32))
