"""The operations that keep small networks quick on every device.

On the CPU, this package never calls one of torch's matrix products. Inside QGIS they would bind to the OpenBLAS that
QGIS has loaded, whose threads fight torch's and whose batched routine crashes. Convolutions give the same answer in any
host.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import product
from typing import Any

import torch
from scipy import sparse
from torch.nn import functional

from ...core.arrays import Floats
from ...core.process_settings import SharedSetting

TAPS = tuple(product(range(3), range(3)))  # of a 3 × 3 kernel, as row and column

_capture_lock = threading.Lock()  # torch allows one capture at a time, and QGIS may run two algorithms
_exact_cudnn = SharedSetting(
    lambda: torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
)


@contextmanager
def _one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


# The operations are too small to divide, so whole fits and tiles are spread over the cores instead.
one_torch_thread = SharedSetting(_one_thread)


def exact(device: torch.device) -> AbstractContextManager[object]:
    """Within this, cuDNN repeats its results. Its defaults vary from run to run, and round to ten bits."""
    return _exact_cudnn() if device.type == "cuda" else nullcontext()


def patch_dtype(device: torch.device) -> torch.dtype:
    """The precision of patches, which are most of training's memory traffic: bfloat16 where a GPU has it."""
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float32


def has_onednn() -> bool:
    """Whether torch runs its convolutions on the CPU through oneDNN."""
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def depthwise_convolution(
    planes: torch.Tensor, kernels: torch.Tensor, bias: torch.Tensor, padding: int = 0
) -> torch.Tensor:
    """Convolve each channel of `planes` (row, column, channel) with its own kernel, and add its bias.

    `kernels` is (channel, 3, 3) and `bias` is (channel,). The planes get a border of `padding` zeros, and the result
    is (row, column, channel), with one cell less on every side than that.

    Without oneDNN, which torch for Apple silicon lacks, torch would run a convolution of its own for each of thousands
    of channels. Shifted planes are summed instead.
    """
    if not planes.is_cuda and not has_onednn():
        padded = functional.pad(planes, (0, 0, padding, padding, padding, padding)) if padding else planes
        return _ShiftAndAdd.apply(padded, kernels.permute(1, 2, 0).contiguous(), bias)
    image = planes[None].permute(0, 3, 1, 2)
    # On CUDA, channels last would go to cuDNN, which is not made for a hundred thousand groups.
    image = image.contiguous(memory_format=torch.contiguous_format if planes.is_cuda else torch.channels_last)
    convolved = functional.conv2d(image, kernels[:, None], bias, padding=padding, groups=len(bias))
    return convolved.permute(0, 2, 3, 1).squeeze(0)


def _shifted(planes: torch.Tensor, row: int, column: int) -> torch.Tensor:
    """The view of (row, column, channel) that one tap of the kernel reads."""
    height, width, _ = planes.shape
    return planes[row : row + height - 2, column : column + width - 2]


class _ShiftAndAdd(torch.autograd.Function):
    """The sum of nine shifted planes, weighted by kernels (3, 3, channel).

    The gradient is written out, since autograd would allocate whole planes for each shift.
    """

    @staticmethod
    def forward(context: Any, planes: torch.Tensor, kernels: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(planes, kernels)
        total = bias.expand_as(_shifted(planes, 0, 0)).clone(memory_format=torch.contiguous_format)
        for tap in TAPS:
            total.addcmul_(_shifted(planes, *tap), kernels[tap])
        return total

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        planes, kernels = context.saved_tensors
        (gradient,) = gradients
        planes_gradient = torch.zeros_like(planes)
        kernels_gradient = torch.empty_like(kernels)
        scratch = torch.empty_like(gradient)
        for tap in TAPS:
            _shifted(planes_gradient, *tap).addcmul_(gradient, kernels[tap])
            torch.mul(gradient, _shifted(planes, *tap), out=scratch)
            kernels_gradient[tap] = scratch.sum((0, 1))
        return planes_gradient, kernels_gradient, gradient.sum((0, 1))


class _CsrMatrix:
    """Compressed sparse rows. Its product with a dense matrix is exactly what `embedding_bag` computes."""

    def __init__(self, matrix: Floats, device: torch.device) -> None:
        rows = sparse.csr_matrix(matrix)
        self._columns = torch.tensor(rows.indices, device=device)
        self._starts = torch.tensor(rows.indptr[:-1], device=device)
        self._values = torch.tensor(rows.data, device=device)

    def __call__(self, dense: torch.Tensor) -> torch.Tensor:
        rows = dense.detach().contiguous()
        return functional.embedding_bag(self._columns, rows, self._starts, mode="sum", per_sample_weights=self._values)


class _Product(torch.autograd.Function):
    """The gradient of a product with a fixed matrix is the product with its transpose."""

    @staticmethod
    def forward(context: Any, dense: torch.Tensor, matrix: _CsrMatrix, transposed: _CsrMatrix) -> torch.Tensor:
        context.transposed = transposed
        return matrix(dense)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.transposed(gradients[0]), None, None


class SparseMatrix:
    """A constant (m, n) matrix on a device, applied as weighted sums of rows, which needs no BLAS."""

    def __init__(self, matrix: Floats, device: torch.device) -> None:
        self._matrix = _CsrMatrix(matrix, device)
        self._transposed = _CsrMatrix(matrix.T, device)

    def __call__(self, dense: torch.Tensor) -> torch.Tensor:
        """The product (m, k) with a dense (n, k), through which gradients pass."""
        return _Product.apply(dense, self._matrix, self._transposed)


@cache
def _capture_stream() -> torch.cuda.Stream:
    """One for all captures, since cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream()


class GraphedStep:
    """A training step as a CUDA graph, since launching a small network's kernels takes longer than running them.

    The first call runs `step` and captures it, and later ones replay that on their own arguments. This follows
    "Whole-network capture" in PyTorch's notes on CUDA semantics.

    The arguments must be CUDA tensors whose shapes never change, and `step` must not wait for the device.
    """

    def __init__(self, step: Callable[..., None]) -> None:
        self._step = step
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[torch.Tensor] = []

    def __call__(self, *inputs: torch.Tensor) -> None:
        if not self._inputs:
            self._inputs = [tensor.clone() for tensor in inputs]
            self._run_and_capture()
            return
        for captured, tensor in zip(self._inputs, inputs, strict=True):
            captured.copy_(tensor)
        self._graph.replay()

    def _run_and_capture(self) -> None:
        with _capture_lock:
            stream = _capture_stream()
            stream.wait_stream(torch.cuda.current_stream())
            # The real first step is also the warm-up, in which the optimiser allocates its state.
            with torch.cuda.stream(stream):
                self._step(*self._inputs)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._step(*self._inputs)
