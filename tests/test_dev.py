"""The record by which CI knows whether the platforms' tests must run."""

import shutil
import sys

import pytest

import dev


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy with no history, whose platforms' tests have never passed."""
    for path in (path for pattern in dev.SET_UP_AND_PACKAGING for path in dev.ROOT.glob(pattern)):
        copy = tmp_path / path.relative_to(dev.ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    monkeypatch.setattr(dev, "ROOT", tmp_path)
    monkeypatch.setattr(dev, "PASSED_DIGEST", tmp_path / "tests/platforms/passed.sha256")
    return tmp_path


def finish(status):
    return dev.run_platforms([sys.executable, "-c", f"raise SystemExit({status})"], {})


def test_every_pattern_finds_a_file():
    assert not [pattern for pattern in dev.SET_UP_AND_PACKAGING if not any(dev.ROOT.glob(pattern))]


def test_only_a_pass_is_recorded_and_only_a_change_to_set_up_undoes_it(checkout):
    assert (finish(1), dev.main(["platforms-passed"])) == (1, 1)
    assert (finish(0), dev.main(["platforms-passed"])) == (0, 0)
    (checkout / "geoselect_qgis/elsewhere.py").touch()
    pins = checkout / "geoselect_qgis/hosting/pins.txt"
    pins.write_bytes(pins.read_bytes().replace(b"\n", b"\r\n"))
    assert dev.main(["platforms-passed"]) == 0
    pins.write_text("numpy==1.0")
    assert dev.main(["platforms-passed"]) == 1
