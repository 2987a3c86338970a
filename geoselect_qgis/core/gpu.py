"""Whether a GPU can be used. torch sees any card that has a driver, even one for which it has no kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from .progress import Progress

Result = TypeVar("Result")


def prove_kernels(device: str) -> None:
    """Raises RuntimeError unless a convolution and its gradient give the known answer there."""
    import torch

    with torch.enable_grad():
        weights = torch.ones((4, 2, 3, 3), device=device, requires_grad=True)
        total = torch.nn.functional.conv2d(torch.ones((1, 2, 8, 8), device=device), weights).sum()
        (gradient,) = torch.autograd.grad(total, weights)
    if total.item() != 4 * 18 * 36 or not (gradient == 36).all():
        raise RuntimeError("a test convolution gave the wrong answer")


def describe_device(device: str) -> str:
    """In words, from torch's name for it."""
    import torch

    if device == "cuda":
        return f"CUDA ({torch.cuda.get_device_name(device)})"
    return f"the CPU ({torch.get_num_threads()} threads)"


def taken_over(error: RuntimeError) -> str:
    """The line for the log when the CPU takes over after this failure of the GPU."""
    cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    return f"The GPU failed ({cause}), so the CPU takes over."


@dataclass
class Gpu:
    """The GPU that a run uses, until it fails."""

    device: str = ""  # torch's name for it, or nothing where there is none that works
    problem: str = ""  # a line for the log, if there is one and it failed

    @classmethod
    def proven(cls) -> "Gpu":
        """The GPU if a kernel has just run on it, and otherwise none. This loads torch, if that is installed."""
        try:
            import torch
        except (ImportError, OSError):  # on Windows, a torch that is installed may still not load inside QGIS
            return cls()
        gpu = cls("cuda" if torch.cuda.is_available() else "")
        gpu.run(lambda device: prove_kernels(device) if device else None)
        return gpu

    def run(self, work: Callable[[str], Result]) -> Result:
        """`work` is given the device. If it fails there, it is given none, now and from then on."""
        if self.device:
            try:
                return work(self.device)
            except RuntimeError as error:
                self.device = ""
                self.problem = taken_over(error)
        return work("")

    def report(self, progress: Progress) -> None:
        """Logs a failure, once."""
        if self.problem:
            progress.warn(self.problem)
            self.problem = ""
