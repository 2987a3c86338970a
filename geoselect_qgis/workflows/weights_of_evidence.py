"""The module that the manual names for `weights_of_evidence`."""

from ..classical.weights_of_evidence import weights_of_evidence as weights_of_evidence
