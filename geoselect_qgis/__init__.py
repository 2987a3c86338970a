"""GeoSelect: mineral prospectivity from the evidence that helps."""

from configparser import ConfigParser
from pathlib import Path

# metadata.txt and the resources lie beside this package in the plugin's ZIP, and inside it in a wheel.
HOME = next(folder for folder in Path(__file__).resolve().parents[:2] if (folder / "metadata.txt").is_file())
ICON = HOME / "resources" / "icon.svg"
_METADATA = ConfigParser(interpolation=None)
_METADATA.read(HOME / "metadata.txt", encoding="utf-8")
__version__ = _METADATA["general"]["version"]


def classFactory(iface: object) -> object:
    """QGIS's way in. Everything else in this package can be imported without QGIS."""
    from .plugin import GeoSelectPlugin

    return GeoSelectPlugin(iface)
