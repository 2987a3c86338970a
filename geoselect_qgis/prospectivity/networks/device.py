"""Where the networks run.

On the CPU, this package never calls a matrix product. Inside QGIS, torch's would bind to the
OpenBLAS that QGIS has loaded, whose threads fight torch's (twenty times slower) and whose batched routine crashes.
Convolutions go through oneDNN, and give the same answer in any host.
"""

from contextlib import AbstractContextManager, nullcontext

import torch

from ...core.gpu import Gpu
from ...core.process_settings import SharedSetting
from ...core.progress import SILENT, Progress

_exact_cudnn = SharedSetting(
    lambda: torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
)


def choose_device(progress: Progress = SILENT) -> str:
    """The GPU, if a kernel has just run on it. Otherwise the CPU."""
    gpu = Gpu.proven()
    gpu.report(progress)
    return gpu.device or "cpu"


def patch_dtype(device: torch.device) -> torch.dtype:
    """Patches are most of training's memory traffic. Weights, sums and all later layers stay in single precision."""
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float32


def exact(device: torch.device) -> AbstractContextManager[object]:
    """cuDNN's defaults vary from run to run, and round to ten bits."""
    return _exact_cudnn() if device.type == "cuda" else nullcontext()
