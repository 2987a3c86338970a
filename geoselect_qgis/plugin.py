"""Registers the provider with QGIS."""

from qgis.core import QgsApplication

from .algorithms.common.settings import hide_settings, show_settings
from .provider import GeoSelectProvider


class GeoSelectPlugin:
    def __init__(self) -> None:
        self._provider: GeoSelectProvider | None = None
        self._has_settings = False

    def initProcessing(self) -> None:
        """qgis_process calls only this, and the desktop may call it as well as initGui."""
        if self._provider is None:
            self._provider = GeoSelectProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        show_settings()
        self._has_settings = True

    def unload(self) -> None:
        if self._has_settings:
            hide_settings()
            self._has_settings = False
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider("geoselect")
            self._provider = None
