"""What every algorithm shares: parameters, layers in, outputs and their styles."""

from .base import GeoSelectAlgorithm, Results
from .parameters import Parameter
from .run import Run, workflows
