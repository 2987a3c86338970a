"""Setting up, as far as it goes with no network. tests/platforms builds real environments."""

import hashlib
import http.server
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import psutil
import pytest
from qgis.core import QgsNetworkAccessManager, QgsProcessingException, QgsSettings
from qgis.PyQt.QtCore import QLockFile
from support import Log

from geoselect_qgis.algorithms.common.execution import home
from geoselect_qgis.core.errors import InputError
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.hosting import building
from geoselect_qgis.hosting.building import environment_folders
from geoselect_qgis.hosting.interpreter import EngineChoice, read_choice, write_choice
from geoselect_qgis.hosting.programs import Outcome, cause_of

NO_MATCH = "ERROR: No matching distribution found for torch==2.13.0"


@pytest.fixture(autouse=True)
def profile(provider):
    home().mkdir(parents=True, exist_ok=True)
    yield
    (home() / "engine.json").unlink(missing_ok=True)


def test_a_complete_qgis_is_ready_and_downloads_nothing(run, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    found = run("setupenvironment", log := Log(), DEVICE=1)
    assert (found["READY"], found["MISSING"], found["INTERPRETER"]) == (True, "", "QGIS's own")
    assert "Nothing is missing" in log
    run("setupenvironment", log, ALWAYS=True, DRY_RUN=True)
    assert "To download: Python 3.12" in log
    assert not list(tmp_path.iterdir())


def test_the_diagnosis_names_a_broken_engine_and_no_secret(run, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:secret@packages.invalid/simple")
    write_choice(home(), EngineChoice(str(Path.home() / "gone" / "python"), always=True))
    found = run("checkenvironment", log := Log())
    text = found["DIAGNOSIS"]
    assert not found["READY"]
    assert text in log
    for part in ("Ready: no", "'~/gone/python', cannot be started", "QGIS 3.", "Qt 5.", "torch 2.", "PIP_INDEX_URL"):
        assert part in text
    assert "secret" not in text


def test_an_environment_that_the_last_release_built_is_still_used(run):
    stored = {"python": sys.executable, "always": True, "lends": "site-packages", "built_for": "cpython-311"}
    (home() / "engine.json").write_text(json.dumps(stored))
    found = run("checkenvironment")
    assert (found["READY"], found["INTERPRETER"]) == (True, sys.executable)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("OSError: [WinError 206] The filename or extension is too long", "shorter FOLDER"),
        ("OSError: [Errno 28] No space left on device", "disk is full"),
        ("SSLError(SSLCertVerificationError(1, '[SSL: CERTIFICATE_VERIFY_FAILED] certificate", "not trusted"),
        ("ProxyError(OSError('Tunnel connection failed: 407 Proxy Authentication Required'))", "user name"),
        ("NewConnectionError('<HTTPSConnection>: Failed to establish a new connection", "could not be reached"),
        ("ERROR: Could not find a version that satisfies the requirement", "torch==2.13.0 was not found"),
    ],
)
def test_a_failure_is_put_down_to_its_first_cause(line, cause):
    assert cause in cause_of(Outcome(1, [line, NO_MATCH]))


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

    for name in [name for name in os.environ if name.startswith("PIP_") or name.lower() == "no_proxy"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", "https://packages.invalid/simple")
    monkeypatch.setenv("PIP_RETRIES", "1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"Enabled": True, "Type": "HttpProxy", "Host": "127.0.0.1", "Port": server.server_port}
        for name, value in (settings | {"User": "me", "Password": "p@ss"}).items():
            QgsSettings().setValue(f"proxy/proxy{name}", value)
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        yield requests
        QgsSettings().remove("proxy")
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        server.shutdown()


@pytest.mark.parametrize(
    ("base", "message", "host"),
    [
        ("", "uv could not be downloaded.*Build on this Python", "files.pythonhosted.org"),
        (sys.executable, "torch could not be installed: the proxy", "packages.invalid"),
        (sys.executable, "Cancelled", ""),
    ],
)
def test_a_failed_set_up_goes_through_the_proxy_and_changes_nothing(run, refusing_proxy, tmp_path, base, message, host):
    earlier, log = EngineChoice(str(environment_folders(home(), tmp_path)[0] / "bin" / "python")), Log()
    Path(earlier.python).parent.mkdir(parents=True)
    write_choice(home(), earlier)
    log.progressChanged.connect(lambda done: host or log.cancel())
    with pytest.raises(QgsProcessingException, match=message) as failure:
        run("setupenvironment", log, DEVICE=1, BASE_PYTHON=base, FOLDER=tmp_path)
    assert not host or (f"{host}:443", "Basic bWU6cEBzcw==") in refusing_proxy
    assert "p%40ss" not in str(failure.value) + log.textLog()
    assert read_choice(home()) == earlier
    assert list(tmp_path.iterdir()) == [Path(earlier.python).parents[1]]
    assert not [each for each in psutil.Process().children() if str(tmp_path) in " ".join(each.cmdline())]


def test_what_cannot_serve_is_refused_by_name(run, tmp_path):
    for given, message in (
        ({"WHEELS": tmp_path}, "holds no wheels"),
        ({"BASE_PYTHON": shutil.which("true")}, "is not a 64-bit Python 3.11 to 3.14"),
        ({"BASE_PYTHON": __file__}, "cannot be started"),
    ):
        with pytest.raises(QgsProcessingException, match=message):
            run("setupenvironment", FOLDER=tmp_path, **given)
    lock = QLockFile(str(home() / "set-up.lock"))
    lock.lock()
    with pytest.raises(QgsProcessingException, match="already running"):
        run("setupenvironment", FOLDER=tmp_path)
    lock.unlock()


def test_a_download_that_was_altered_is_not_used(tmp_path):
    (tmp_path / "uv.whl").write_bytes(b"real")
    wanted = building.Download((tmp_path / "uv.whl").as_uri(), hashlib.sha256(b"real").hexdigest())
    assert building.download(wanted, {}, SILENT) == b"real"
    (tmp_path / "uv.whl").write_bytes(b"fake")
    with pytest.raises(InputError, match="altered"):
        building.download(wanted, {}, SILENT)
