"""Runs inside the QGIS desktop: fills in real dialogs, presses their buttons, and writes down what happened."""

import faulthandler
import json
import os
import time
import traceback
from pathlib import Path

import processing
from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import (
    QgsApplication,
    QgsDoubleRange,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.utils import iface

JOB = json.loads(os.environ["GEOSELECT_DESKTOP_JOB"])
FOLDER, PROJECT = Path(JOB["folder"]), QgsProject.instance()


def pause(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def drive(algorithm, name, outputs, cancel_at=None, parameters=None, path="TEMPORARY_OUTPUT"):
    before = set(PROJECT.mapLayers())
    loaded = {output: QgsProcessingOutputLayerDefinition(path, PROJECT) for output in outputs}
    dialog = processing.createAlgorithmDialog(algorithm, (parameters or JOB["parameters"]) | loaded)
    dialog.resize(1000, 760)
    dialog.show()
    pause(200)
    dialog.grab().save(str(FOLDER / f"{name}-dialog.png"))
    finished, steps, longest, cancelled = [], set(), 0, None
    dialog.algorithmFinished.connect(lambda succeeded, results: finished.append(succeeded))
    dialog.runButton().click()
    while not finished:
        start = time.perf_counter()
        pause(20)
        tasks = QgsApplication.taskManager().activeTasks()
        steps |= {task.progress() for task in tasks}
        longest = max(longest, time.perf_counter() - start) if tasks else longest
        if cancel_at and not cancelled and max(steps, default=0) >= cancel_at:
            dialog.cancelButton().click()
            cancelled = time.perf_counter()
    report = {"succeeded": finished[0], "task_steps": len(steps), "longest_freeze": longest}
    report["cancel_seconds"] = cancelled and time.perf_counter() - cancelled
    pause(300)
    dialog.grab().save(str(FOLDER / f"{name}-log.png"))
    dialog.close()
    new = [layer for layer in PROJECT.layerTreeRoot().layerOrder() if layer.id() not in before]
    return report | {"layers": [[layer.name(), layer.renderer().type()] for layer in new]}


def add_deposits():
    deposits = PROJECT.addMapLayer(QgsVectorLayer(JOB["parameters"]["OCCURRENCES"], "Known deposits"), False)
    deposits.renderer().symbol().setSize(1.4)
    deposits.renderer().symbol().symbolLayer(0).setColor(iface.mapCanvas().canvasColor())
    PROJECT.layerTreeRoot().insertLayer(0, deposits)
    iface.mapCanvas().zoomToFullExtent()


def photograph(name):
    iface.messageBar().clearWidgets()
    iface.mapCanvas().refresh()
    pause(1200)
    iface.mainWindow().grab().save(str(FOLDER / f"{name}.png"))


def main():
    try:
        iface.mainWindow().resize(1280, 860)
        iface.mainWindow().findChild(type(iface.layerTreeView().parent().parent()), "Browser").hide()
        maps = ["PROSPECTIVITY", "UNCERTAINTY"]
        report = {"main": drive("geoselect:mapprospectivity", "main", maps)}
        add_deposits()
        photograph("canvas")
        made = {name: PROJECT.mapLayersByName(name.title())[0].id() for name in maps}
        made["OCCURRENCES"] = JOB["parameters"]["OCCURRENCES"]
        report["targets"] = drive("geoselect:extracttargets", "targets", ["OUTPUT"], parameters=made)
        targets = PROJECT.mapLayersByName("Targets")[0]
        report["targets"]["labelled"] = targets.labelsEnabled()
        iface.mapCanvas().setExtent(targets.extent())
        photograph("targets-canvas")
        if "volume" in JOB:
            report["volume"] = drive("geoselect:importvolume", "volume", ["OUTPUT"], parameters=JOB["volume"])
            volume = PROJECT.mapLayersByName("Volume")[0]
            report["volume"]["levels"] = len(volume.elevationProperties().fixedRangePerBand())
            iface.mapCanvas().setZRange(volume.elevationProperties().fixedRangePerBand()[3])
            pause(200)
            legend = iface.layerTreeView().layerTreeModel().layerLegendNodes(PROJECT.layerTreeRoot().findLayer(volume))
            report["volume"]["legend"] = legend[0].data(0)
            iface.mapCanvas().setZRange(QgsDoubleRange())
        for size in (500, 1000):
            given = {"INPUTS": JOB["parameters"]["INPUTS"][:1], "CELL_SIZE": size}
            drive("geoselect:assemblestack", "rerun", ["OUTPUT"], parameters=given, path=str(FOLDER / "again.tif"))
        again = [layer for layer in PROJECT.mapLayers().values() if layer.source().endswith("again.tif")]
        report["rerun"] = [layer.isValid() and layer.rasterUnitsPerPixelX() for layer in again]
        report["settings"] = [each for each in ProcessingConfig.settings if each.startswith("GEOSELECT")]
        report["cancelled"] = drive("geoselect:mapprospectivity", "cancelled", maps, cancel_at=20)
        if "model" in JOB:
            model = QgsProcessingModelAlgorithm()
            model.fromFile(JOB["model"])
            report["model"] = drive(model, "model", [name.lower() for name in maps])
    except Exception:  # noqa: BLE001 - QGIS would show a dialog and wait for ever
        report = {"error": traceback.format_exc()}
    (FOLDER / "report.json").write_text(json.dumps(report))
    os._exit(0)


faulthandler.dump_traceback_later(JOB["seconds"], exit=True)  # a modal dialog would wait for ever
QTimer.singleShot(0, main)
