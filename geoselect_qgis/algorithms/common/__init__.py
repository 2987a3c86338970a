"""What every algorithm shares: parameters, layers in, outputs and their styles."""

# Every name imported here is exported.
# ruff: noqa: F401
# mypy: implicit-reexport
from .base import GeoSelectAlgorithm, Results
from .deferred import workflows
from .parameters import Parameter
from .run import Run
