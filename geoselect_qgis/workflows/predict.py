"""The module that the manual names for `predict`."""

from ..prospectivity.prediction import predict as predict
