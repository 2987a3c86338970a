"""A real scheduler and two workers, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from qgis.core import QgsProcessingException, QgsSettings
from support import QUICK, Log

# Workers need only the engine, so for them QGIS and GDAL cannot be imported.
DASK = [
    sys.executable,
    "-c",
    "import sys; sys.modules.update(qgis=None, osgeo=None); from dask.__main__ import main; main()",
]
QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(request, tmp_path):
    from distributed import Client, Security

    processes, flags, files, security = [], [], {}, None
    if getattr(request, "param", "") == "tls":
        key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
        making = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            "/CN=test",
            "-keyout",
            key,
            "-out",
            certificate,
        ]
        subprocess.run(making, check=True, capture_output=True)
        flags = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key, "--protocol", "tls"]
        files = {"TLS_CA": certificate, "TLS_CERT": certificate, "TLS_KEY": key}
        security = Security(tls_ca_file=str(certificate), tls_client_cert=str(certificate), tls_client_key=str(key))

    def start(*words):
        variables = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [*DASK, *words, "--scheduler-file", tmp_path / "scheduler.json", *QUIET, *flags]
        processes.append(subprocess.Popen(command, env=variables, cwd=tmp_path, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        deadline = time.monotonic() + 60
        while not ((tmp_path / "scheduler.json").exists() and (tmp_path / "scheduler.json").stat().st_size):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        with Client(address, security=security, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        # With a journal of its own, a search cannot skip its fits by resuming another test's.
        given = {"SCHEDULER": address, "JOURNAL": tmp_path / "journal", **files}
        yield SimpleNamespace(given=given, workers=processes[1:], start=start)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_search_gives_the_same_selection_even_when_a_worker_is_killed(run, ringed, cluster, tmp_path):
    log, given = Log(), ringed.given | cluster.given
    log.progressChanged.connect(lambda done: any(tmp_path.glob("journal/*/*.npz")) and cluster.workers[0].kill())
    found = run("searchexhaustive", log, **given, REPEATS=2, SELECTION=tmp_path / "s.json")
    assert cluster.workers[0].poll() is not None
    # The evidence goes out once for the networks, and the table once for the searches.
    assert (log.textLog().count("MB of data to 2 workers"), log.textLog().count("MB of data")) == (1, 2)
    assert (found["SELECTED_GROUPS"], found["FITS"]) == (ringed.found["SELECTED_GROUPS"], ringed.found["FITS"])
    scores = [json.loads(Path(each["SELECTION"]).read_text())["history"] for each in (found, ringed.found)]
    assert scores[0] == pytest.approx(scores[1], abs=0.002)


def test_a_worker_that_joins_late_is_sent_the_data_and_finishes_the_search(run, ringed, cluster, tmp_path):
    log, given = Log(), ringed.given | cluster.given

    def replace_the_workers(done):
        if any(tmp_path.glob("journal/*/*.npz")) and cluster.workers:
            while cluster.workers:
                cluster.workers.pop().kill()
            cluster.start("worker", "--nthreads", "1", "--no-nanny")

    log.progressChanged.connect(replace_the_workers)
    found = run("searchexhaustive", log, **given, REPEATS=2, SELECTION=tmp_path / "s.json")
    assert log.textLog().count("MB of data to 1 worker") == 2  # the evidence, and then the table
    assert found["HOLDOUT_AUC"] == pytest.approx(ringed.found["HOLDOUT_AUC"], abs=0.002)


def test_the_instant_recipe_scores_its_subsets_on_the_workers_as_it_does_here(run, chain, cluster, tmp_path):
    log, given = Log(), {"STACK": chain.stack, "LABELS": chain.labels, "RECIPE": 2}
    there = run("searchexhaustive", log, **given, **cluster.given, SELECTION=tmp_path / "there.json")
    here = run("searchexhaustive", **given, SELECTION=tmp_path / "here.json")
    assert "MB of data to 2 workers" in log
    scores = [json.loads(Path(each["SELECTION"]).read_text())["history"] for each in (there, here)]
    assert scores[0] == pytest.approx(scores[1], abs=0.002)  # with other thread counts, rounding swaps a few ranks


def test_the_papers_networks_train_on_the_workers_as_they_do_here(run, chain, cluster, tmp_path):
    log, given = Log(), {"STACK": chain.stack, "LABELS": chain.labels, **QUICK, "RECIPE": 1, "STEPS": 3}
    there = run("searchbandit", log, **given, **cluster.given, SELECTION=tmp_path / "there.json")
    here = run("searchbandit", **given, SELECTION=tmp_path / "here.json")
    assert "MB of data to 2 workers" in log
    scores = [json.loads(Path(each["SELECTION"]).read_text())["history"] for each in (there, here)]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


def test_the_scheduler_may_come_from_the_providers_settings(run, chain, cluster, tmp_path):
    key = "Processing/Configuration/GEOSELECT_SCHEDULER"
    QgsSettings().setValue(key, cluster.given["SCHEDULER"])
    try:
        run(
            "searchexhaustive",
            log := Log(),
            STACK=chain.stack,
            LABELS=chain.labels,
            RECIPE=2,
            SELECTION=tmp_path / "s.json",
        )
    finally:
        QgsSettings().remove(key)
    assert "MB of data to 2 workers" in log


def test_the_papers_recipe_sends_its_subsets_out_in_batches(run, chain, cluster, tmp_path):
    given = {"STACK": chain.stack, "LABELS": chain.labels, **QUICK, "RECIPE": 1, "REPEATS": 1, "FORCE_OUT": "soil"}
    there = run("searchexhaustive", **given, **cluster.given, SELECTION=tmp_path / "s.json", REPORT=tmp_path / "r.html")
    subsets = json.loads(Path(there["SELECTION"]).read_text())["subsets"]
    assert "magnetics" in there["SELECTED_GROUPS"]
    assert (len(subsets), subsets[-1]["groups"]) == (3, ["gravity"])


@pytest.mark.parametrize("cluster", ["tls"], indirect=True)
def test_a_spectral_search_runs_over_tls(run, drilled, cluster, tmp_path):
    given, log = drilled.given | {"FIELD": "Au_gpt", "GENERATIONS": 2, "MODEL": tmp_path / "m.gsmodel"}, Log()
    there, here = run("searchspectral", log, **given, **cluster.given), run("searchspectral", **given)
    assert "MB of data to 2 workers" in log
    assert there["SELECTED_FEATURES"] == here["SELECTED_FEATURES"]
    assert there["HOLDOUT_SCORE"] == pytest.approx(here["HOLDOUT_SCORE"], abs=0.005)


def test_a_scheduler_that_is_not_there_gets_a_sentence(run, chain, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(QgsProcessingException, match=f"No Dask scheduler answers at '{address}'"):
            run(
                "searchadaptive",
                STACK=chain.stack,
                LABELS=chain.labels,
                SCHEDULER=address,
                SELECTION=tmp_path / "s.json",
            )
