"""The Python API, imported at its first use, so that QGIS starts without loading numpy, scipy or GDAL.

Annotations that name it must be in quotes, or they would count as a use.
"""

from typing import TYPE_CHECKING


class _DeferredWorkflows:
    def __getattr__(self, name: str) -> object:
        from ... import workflows

        return getattr(workflows, name)


if TYPE_CHECKING:
    from ... import workflows as workflows
else:
    workflows = _DeferredWorkflows()
