"""The provider's page of Processing's options: what is the same for every run on a machine."""

from qgis.core import QgsSettings

CLUSTER = {
    "SCHEDULER": "Dask scheduler, such as tcp://host:8786, for every search",
    "TLS_CA": "TLS certificate authority",
    "TLS_CERT": "TLS certificate",
    "TLS_KEY": "TLS key",
}


def setting(name: str) -> str:
    return str(QgsSettings().value(f"Processing/Configuration/GEOSELECT_{name}", "") or "").strip()


def show_settings() -> None:
    from processing.core.ProcessingConfig import ProcessingConfig, Setting
    from qgis.PyQt.QtGui import QIcon

    from ... import HOME

    ProcessingConfig.settingIcons["GeoSelect"] = QIcon(str(HOME / "resources" / "icon.svg"))
    for name, title in CLUSTER.items():
        kind = Setting.FILE if name.startswith("TLS") else Setting.STRING
        ProcessingConfig.addSetting(Setting("GeoSelect", f"GEOSELECT_{name}", title, "", valuetype=kind))
    ProcessingConfig.readSettings()


def hide_settings() -> None:
    from processing.core.ProcessingConfig import ProcessingConfig

    for name in CLUSTER:
        ProcessingConfig.removeSetting(f"GEOSELECT_{name}")
