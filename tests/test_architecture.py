import ast
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import geoselect_qgis
from geoselect_qgis.hosting.packages import GEOH5PY, PACKAGES

PACKAGE = Path(geoselect_qgis.__file__).parent
ABOVE = {"plugin", "provider", "algorithms", "qgis"}
FORBIDDEN = {
    "engine": ABOVE | {"workflows", "files", "report", "hosting", "osgeo"},
    "files": ABOVE | {"workflows"},
    "report": ABOVE | {"workflows"},
    "hosting": ABOVE | {"workflows", "report", "osgeo"},
    "workflows": ABOVE,
    "algorithms": {"plugin", "provider"},
}


def imported(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = (
                resolve_name("." * node.level + (node.module or ""), package) + "." if hasattr(node, "level") else ""
            )
            yield from ((start + alias.name).removeprefix("geoselect_qgis.").split(".")[0] for alias in node.names)


@pytest.mark.parametrize("floor", FORBIDDEN)
def test_imports_point_down(floor):
    used = {name for path in (PACKAGE / floor).rglob("*.py") for name in imported(path)}
    assert used
    assert not used & (FORBIDDEN[floor] | {"pickle", "multiprocessing"})


def test_loading_the_provider_imports_nothing_heavy():
    code = (
        "import sys, qgis.core; before = set(sys.modules); from geoselect_qgis.provider import ALGORITHMS;"
        "[each().initAlgorithm() for each in ALGORITHMS]; print(*{m.split('.')[0] for m in set(sys.modules) - before})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded - sys.stdlib_module_names <= {"geoselect_qgis", "qgis", "PyQt5", "PyQt6"}


def test_set_up_installs_what_the_project_declares():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {"core": project["dependencies"], **project["optional-dependencies"]}
    assert {(part, each) for part in declared for each in declared[part]} | {("geoh5", GEOH5PY)} == {
        (package.part, package.requirement) for package in PACKAGES
    }


def test_every_algorithm_explains_itself_and_runs_in_the_background(provider):
    from qgis.core import Qgis

    assert len(provider.algorithms()) >= 7
    for algorithm in provider.algorithms():
        assert len(algorithm.shortHelpString()) > 150
        assert not algorithm.flags() & Qgis.ProcessingAlgorithmFlag.NoThreading
