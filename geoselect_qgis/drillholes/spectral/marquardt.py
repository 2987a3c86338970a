"""A perceptron with one hidden layer, trained by Levenberg–Marquardt without ever forming the whole Jacobian.

The arithmetic is written once, for numpy on the CPU and torch on a GPU. torch's CPU products are unsafe inside QGIS.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack

from ...core.arrays import Floats

HIDDEN = 20
MOST_UNKNOWNS = 2000  # in the system that a step solves; with more samples and weights than this, samples are drawn
WORTH_A_GPU = 600  # unknowns; a smaller system is solved before a GPU has been told of it
TRIES = 6  # of ever more damping, for a step that lowers the loss
LEAST_GAIN = 1e-3  # of the loss, for training to go on


class Network(NamedTuple):
    """The last row of each layer is its bias."""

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


class OnCpu:
    library: Any = np

    def send(self, values: Floats) -> Any:
        return values

    def fetch(self, values: Any) -> Floats:
        return values

    def solve(self, matrix: Any, shift: float, right: Any) -> Any:
        """Of (matrix + shift × identity), or None if rounding has spoilt it."""
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] += shift
        solver = lapack.sposv if matrix.dtype == np.float32 else lapack.dposv
        _, solution, failed = solver(shifted.T, right, lower=1, overwrite_a=1)
        return None if failed else solution


class OnTorch(OnCpu):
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


class Marquardt:
    """Minimises the squared error plus `decay` times the squared weights."""

    def __init__(self, inputs: Floats, targets: Floats, decay: float, on: OnCpu, in_sample_space: bool) -> None:
        self._on = on
        self._decay = decay
        self._inputs = on.send(np.column_stack([inputs, np.ones(len(inputs), inputs.dtype)]))
        self._targets = on.send(targets)
        self._gram = self._inputs @ self._inputs.T if in_sample_space else None

    def start(self, hidden: Any, output: Any) -> float:
        """Move to these weights, and return their loss."""
        library = self._on.library
        active = library.concatenate([library.tanh(self._inputs @ hidden), self._inputs[:, -1:]], 1)
        residuals = self._targets - active @ output
        self._point = hidden, output, active, residuals
        return float((residuals**2).sum() + self._decay * ((hidden**2).sum() + (output**2).sum()))

    def linearised(self) -> Any:
        """A function from the damping to the step of both layers, or to None."""
        return self._weight_space(*self._point) if self._gram is None else self._sample_space(*self._point)

    def _sample_space(self, hidden: Any, output: Any, active: Any, residuals: Any) -> Any:
        """For one target. J·Jᵀ is the inputs' Gram matrix times the slopes', cell by cell, plus the activations'."""
        slopes = (1 - active[:, :-1] ** 2) * output[:-1, 0]
        kernel = slopes @ slopes.T
        kernel *= self._gram
        kernel += active @ active.T
        along_weights = ((self._inputs @ hidden) * slopes).sum(1) + (active @ output)[:, 0]

        def step(damping: float) -> Any:
            shrink = self._decay / (damping + self._decay)
            dual = self._on.solve(kernel, damping + self._decay, residuals[:, 0] + shrink * along_weights)
            if dual is None:
                return None
            hidden_step = self._inputs.T @ (slopes * dual[:, None]) - shrink * hidden
            return hidden_step, active.T @ dual[:, None] - shrink * output

        return step

    def _weight_space(self, hidden: Any, output: Any, active: Any, residuals: Any) -> Any:
        """Each target's Jacobian is one shared matrix scaled by its output weights, so one product serves all."""
        join = self._on.library.concatenate
        width, neurons = hidden.shape
        slopes = 1 - active[:, :-1] ** 2
        last = output[:-1]
        shared = (self._inputs[:, :, None] * slopes[:, None]).reshape(len(slopes), -1)
        # The blocks of Jᵀ·J: the first layer with itself, with the second, and the second with itself.
        first = (shared.T @ shared).reshape(width, neurons, width, neurons) * (last @ last.T)[:, None]
        cross = ((shared.T @ active).reshape(width, neurons, -1, 1) * last[:, None]).reshape(width * neurons, -1)
        identity = self._on.send(np.eye(last.shape[1], dtype=np.float32))
        second = ((active.T @ active)[:, None, :, None] * identity[:, None]).reshape(cross.shape[1], -1)
        normal = join([join([first.reshape(len(cross), -1), cross], 1), join([cross.T, second], 1)])
        hidden_downhill = self._inputs.T @ (slopes * (residuals @ last.T)) - self._decay * hidden
        output_downhill = active.T @ residuals - self._decay * output
        right = join([hidden_downhill.ravel(), output_downhill.ravel()])

        def step(damping: float) -> Any:
            change = self._on.solve(normal, damping + self._decay, right)
            if change is None:
                return None
            return change[: len(cross)].reshape(hidden.shape), change[len(cross) :].reshape(output.shape)

        return step


def fit_network(
    inputs: Floats, targets: Floats, decay: float, steps: int, rng: np.random.Generator, gpu: str = ""
) -> Network:
    """From standardised float32 (sample, input) and (sample, target). `gpu` names a torch device for large systems."""
    samples, width = inputs.shape
    count = targets.shape[1]
    weights = (width + 1) * HIDDEN + (HIDDEN + 1) * count
    if count > 1 and weights > min(MOST_UNKNOWNS, max(1000, 2 * samples)):
        return _side_by_side([fit_network(inputs, targets[:, [each]], decay, steps, rng, gpu) for each in range(count)])
    if min(samples, weights) > MOST_UNKNOWNS:
        drawn = rng.choice(samples, MOST_UNKNOWNS, replace=False)
        return fit_network(inputs[drawn], targets[drawn], decay * MOST_UNKNOWNS / samples, steps, rng, gpu)
    on = OnTorch(gpu) if gpu and min(samples, weights) >= WORTH_A_GPU else OnCpu()
    trainer = Marquardt(inputs, targets, decay, on, in_sample_space=count == 1 and samples < 1.4 * weights)
    hidden = rng.normal(0, 0.7 / np.sqrt(width), (width + 1, HIDDEN))
    hidden[-1] = rng.normal(0, 0.7, HIDDEN)
    best = tuple(on.send(each.astype(np.float32)) for each in (hidden, rng.normal(0, 0.1, (HIDDEN + 1, count))))
    loss = trainer.start(*best)
    damping = 0.02 * samples
    for _ in range(steps):
        step = trainer.linearised()
        before = loss
        for _ in range(TRIES):
            change = step(damping)
            moved = best if change is None else (best[0] + change[0], best[1] + change[1])
            if (reached := trainer.start(*moved)) < loss:
                best = moved
                loss = reached
                damping /= 3
                break
            damping *= 4
        if loss > (1 - LEAST_GAIN) * before:
            break
    return Network(on.fetch(best[0]), on.fetch(best[1]))


def _side_by_side(networks: list[Network]) -> Network:
    """One network for each target, as one wide one."""
    biases = [each.output[-1, 0] for each in networks]
    output = np.vstack([block_diag(*(each.output[:-1] for each in networks)), biases])
    return Network(np.hstack([each.hidden for each in networks]), output.astype(np.float32))
