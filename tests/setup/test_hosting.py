"""The engine in another interpreter, and the private environment that provides one."""

import http.server
import io
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from qgis.core import QgsNetworkAccessManager, QgsProcessingException, QgsSettings
from support import QUICK, Log, Read

from geoselect_qgis.algorithms.common.hosting import home
from geoselect_qgis.engine.execution import serialization
from geoselect_qgis.engine.maps.training.fits import Draw, Fit
from geoselect_qgis.hosting.building import torch_build
from geoselect_qgis.hosting.home import EngineChoice, read_choice, write_choice


@pytest.fixture
def elsewhere(monkeypatch):
    monkeypatch.setenv("GEOSELECT_PYTHON", sys.executable)


def engines(parent=None):
    return [each for each in psutil.Process(parent).children() if "hosting.serving" in " ".join(each.cmdline())]


def test_plain_data_crosses_whole_and_nothing_else_does():
    sent = {
        (Draw((1, 2), 3), ("é",)): Fit({"w": np.arange(6, dtype="f4").reshape(2, 3).T}, {2: np.empty((0, 4), bool)})
    }
    (key, fit), extra = serialization.from_bytes(
        serialization.as_bytes([*sent.items(), [slice(1, 4), None, float("inf"), np.int64(7)]])
    )
    assert (key, type(key[0]), extra) == (*sent, Draw, [slice(1, 4), None, float("inf"), 7])
    assert fit.weights["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert (fit.logits[2].shape, fit.logits[2].dtype) == ((0, 4), bool)
    with pytest.raises(TypeError, match="cannot be sent"):
        serialization.as_bytes(print)
    with pytest.raises(TypeError):
        serialization.named(".engine.execution.serialization:import_module")
    with pytest.raises(EOFError):
        serialization.read(io.BytesIO(serialization.as_bytes(np.ones(9))[:-1]))


def test_the_same_seed_gives_the_same_map_in_either_interpreter(run, chain, elsewhere, tmp_path):
    given, log = {"STACK": chain.stack, "LABELS": chain.labels, **QUICK}, Log()
    found = run("searchexhaustive", log, **given, REPEATS=2, JOURNAL=tmp_path, SELECTION=tmp_path / "s.json")
    model = run("trainmodel", **given, SELECTION=found["SELECTION"], MODEL=tmp_path / "m.gsmodel")["MODEL"]
    maps = run(
        "predict", STACK=chain.stack, MODEL=model, PROSPECTIVITY=tmp_path / "p.tif", UNCERTAINTY=tmp_path / "u.tif"
    )
    assert "The engine runs in" in log
    assert "Training with the fast recipe" in log
    assert len(log.steps) > 10
    assert found["HOLDOUT_AUC"] == pytest.approx(chain.found["HOLDOUT_AUC"], abs=1e-6)
    for name, path in maps.items():
        assert Read(path).values == pytest.approx(Read(chain.maps[name]).values, abs=1e-5)
    assert not engines()


def test_volumes_and_their_errors_come_back_from_another_interpreter(run, drilled, elsewhere, tmp_path):
    exported = run("exportvolume", INPUT=drilled.volumes[0], OUTPUT=tmp_path / "a.geoh5")["OUTPUT"]
    again = run("importvolume", MODEL=exported, OUTPUT=tmp_path / "a.tif")["OUTPUT"]
    assert np.array_equal(Read(again).values, Read(drilled.volumes[0]).values, equal_nan=True)
    given = drilled.given | {"GENERATIONS": 1, "FIELD": "Au_gpt", "REPORT": tmp_path / "r.html"}
    assert run("searchspectral", **given, MODEL=tmp_path / "m.gsmodel")["HOLDOUT_SCORE"] > 0.6
    with pytest.raises(QgsProcessingException, match="Set FIELD to one property"):
        run("importvolume", MODEL=exported, FIELD="other", OUTPUT=tmp_path / "a.tif")


@pytest.mark.parametrize("ending", ["cancel", "crash"])
def test_a_cancel_or_crash_leaves_qgis_alive_and_no_process_behind(run, chain, elsewhere, tmp_path, ending):
    log, seen = Log(), []

    def interrupt(done):
        if done > 15 and not seen:
            seen.extend(engines())
            log.cancel() if ending == "cancel" else seen[0].send_signal(signal.SIGSEGV)

    log.progressChanged.connect(interrupt)
    with pytest.raises(QgsProcessingException, match="Cancelled" if ending == "cancel" else "Segmentation fault"):
        run("trainmodel", log, STACK=chain.stack, LABELS=chain.labels, MODEL=tmp_path / "m.gsmodel")
    assert not seen[0].is_running()
    assert not list(tmp_path.iterdir())


def test_the_engine_ends_when_its_caller_is_killed(chain, tmp_path):
    script = (
        "import sys; from geoselect_qgis.hosting.interpreter import engine_in; from geoselect_qgis.workflows.train "
        "import *\nwith engine_in(sys.executable): train_model(*sys.argv[1:], training=Training(epochs=999), "
        "progress=Progress(lambda event: event[0] != 'info' or not print(flush=True)))"
    )
    command = [sys.executable, "-c", script, chain.stack, chain.labels, tmp_path / "m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        (engine,) = engines(caller.pid)
        caller.kill()
    deadline = time.monotonic() + 30
    while engine.is_running() and engine.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_complete_qgis_is_ready_and_downloads_nothing(run):
    log = Log()
    found = run("setupenvironment", log)
    assert (found["READY"], found["MISSING"], found["INTERPRETER"]) == (True, "", "QGIS's own")
    assert "Nothing is missing" in log
    assert "torch 2." in run("checkenvironment")["VERSIONS"]
    run("setupenvironment", log, ALWAYS=True, DRY_RUN=True)
    assert "To download" in log
    assert not list(home().glob("env-*"))


@pytest.mark.parametrize(
    ("report", "build"),
    [("CUDA Version: 13.1 |", "cu130"), ("CUDA Version: 12.8", "cu126"), ("CUDA Version: 11.4", "cpu"), ("", "cpu")],
)
def test_the_build_of_torch_suits_the_driver(report, build):
    assert torch_build(report) == build


@pytest.fixture
def refusing_proxy(monkeypatch):
    """QGIS is set to a proxy of our own, which notes each request and turns it away."""
    requests = []

    class Refuse(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_error(404)

        do_CONNECT = do_GET

        def log_message(self, *arguments):
            pass

    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "CONFIG_FILE": os.devnull,
        "INDEX_URL": "https://packages.invalid/simple",
        "RETRIES": "0",
    }.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "Enabled": True,
            "Type": "HttpProxy",
            "Host": "127.0.0.1",
            "Port": server.server_port,
            "User": "me",
            "Password": "p@ss",
        }
        for name, value in settings.items():
            QgsSettings().setValue(f"proxy/proxy{name}", value)
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        yield requests
        QgsSettings().remove("proxy")
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        server.shutdown()
    (home() / "engine.json").unlink()


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_failed_set_up_goes_through_the_proxy_and_keeps_the_earlier_choice(run, refusing_proxy, cancelled):
    earlier, log = EngineChoice(lends="earlier"), Log()
    write_choice(home(), earlier)
    log.progressChanged.connect(lambda done: cancelled and log.cancel())
    with pytest.raises(
        QgsProcessingException, match="Cancelled" if cancelled else "torch could not be installed"
    ) as failure:
        run("setupenvironment", log, ALWAYS=True)
    assert cancelled or ("packages.invalid:443", "Basic bWU6cEBzcw==") in refusing_proxy
    assert "p%40ss" not in str(failure.value) + log.textLog()
    assert read_choice(home()) == earlier
    assert not list(home().glob("env-*"))
    assert not [each for each in psutil.Process().children() if "env-" in " ".join(each.cmdline())]
