"""The module that the manual names for `search`."""

from ..prospectivity.training import search as search
