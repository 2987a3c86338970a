"""The science, on arrays. Nothing here imports QGIS or GDAL.

QGIS loads this file as it starts, so it exports only what needs no numpy: errors and progress.
"""

from .errors import CancelledError, InputError, reported_as
from .progress import SILENT, Event, Progress
