"""Closing the loaded layers that show a file which a run is about to replace, and reopening them on the new one.

Windows cannot replace a file that is open, and elsewhere a layer would go on showing the old one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from qgis.core import (
    QgsDataProvider,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsProcessingContext,
    QgsProject,
    QgsProviderRegistry,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal, pyqtSlot

from ...core.errors import InputError
from ...files.sources import is_among

_TIMEOUT_SECONDS = 10  # for the main thread, which in a script may be waiting for this one


def address_of(layer: QgsMapLayer) -> tuple[str, str]:
    """A layer's file, and its table or sheet there. Either may be empty."""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    return str(parts.get("path") or ""), str(parts.get("layerName") or "")


class _ThreadCaller(QObject):
    """Runs a function on the thread where this object lives."""

    asked = pyqtSignal(object, object)

    @pyqtSlot(object, object)  # type: ignore[untyped-decorator]
    def run(self, function: Callable[[], None], done: "Future[None]") -> None:
        if done.set_running_or_notify_cancel():
            try:
                function()
                done.set_result(None)
            except Exception as error:  # noqa: BLE001 - raised again on the thread that asked
                done.set_exception(error)


class LoadedLayers:
    """The layers of a run's project, which a background thread can close and reopen through the main thread."""

    def __init__(self, context: QgsProcessingContext) -> None:
        self._project = context.project() or QgsProject.instance()
        self._caller = _ThreadCaller()
        self._caller.moveToThread(self._project.thread())
        self._caller.asked.connect(self._caller.run)

    @contextmanager
    def closing(self, context: QgsProcessingContext, files: Sequence[Path], table: str = "") -> Iterator[None]:
        """Within the block, no layer has one of these files open. With `table`, only that table's are closed."""
        project_layers = ExitStack()

        def close_layers(layers: Callable[[], dict[str, QgsMapLayer]], reopening: ExitStack) -> None:
            for layer in _showing(layers().values(), files, table):
                reopening.enter_context(_closed(layer))

        with ExitStack() as run_layers:
            run_layers.callback(self._on_main_thread, project_layers.close, required=True)
            close_layers(context.temporaryLayerStore().mapLayers, run_layers)
            self._on_main_thread(partial(close_layers, self._project.mapLayers, project_layers))
            yield

    def _on_main_thread(self, function: Callable[[], None], required: bool = False) -> None:
        """Run a function there and wait. If that thread stays busy, drop it, or leave it queued if `required`."""
        done = Future[None]()
        self._caller.asked.emit(function, done)
        try:
            done.result(_TIMEOUT_SECONDS)
        except TimeoutError:
            if not required and not done.cancel():
                done.result()


def _showing(layers: Iterable[QgsMapLayer], files: Sequence[Path], table: str) -> Iterator[QgsMapLayer]:
    for layer in layers:
        path, own_table = address_of(layer)
        is_other_table = table and own_table and table.casefold() != own_table.casefold()
        with suppress(OSError):  # such as a drive that is not connected
            if path and layer.isValid() and not is_other_table and is_among(Path(path), files):
                yield layer


@contextmanager
def _closed(layer: QgsMapLayer) -> Iterator[None]:
    if layer.isEditable():
        raise InputError(f"'{layer.name()}' is being edited, so stop editing it or choose another output.")
    source = layer.source()
    style = QgsMapLayerStyle()
    style.readFromLayer(layer)
    point_at = partial(layer.setDataSource, baseName=layer.name(), provider=layer.providerType())
    point_at("", options=QgsDataProvider.ProviderOptions())
    try:
        yield
    finally:
        with suppress(RuntimeError):  # the user has removed it meanwhile
            point_at(source, options=QgsDataProvider.ProviderOptions())
            style.writeToLayer(layer)
