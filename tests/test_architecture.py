"""The rules that let the plugin start quickly in QGIS, and its engine run in another interpreter."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path

from packaging.requirements import Requirement
from qgis.core import Qgis

import geoselect_qgis
from geoselect_qgis.hosting.packages import PACKAGES
from geoselect_qgis.provider import ALGORITHMS

PACKAGE = Path(geoselect_qgis.__file__).parent


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


@cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imported(path):
    """The full name of all that a file imports, inside functions too."""
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = resolve_name("." * node.level + (node.module or ""), module_name(path.parent))
            yield from (f"{start}.{alias.name}" for alias in node.names)


def imports_within_the_package():
    """Pairs of files: one, and another that it imports.

    The package's own __init__ is left out. It holds constants, and QGIS's way in, which must import the rest.
    """
    for path in MODULES.values():
        for name in imported(path):
            target = MODULES.get(name) or MODULES.get(name.rpartition(".")[0])
            if target and PACKAGE / "__init__.py" not in (path, target):
                yield path, target


def circle_in(pairs):
    graph = defaultdict(set)
    for source, target in pairs:
        graph[module_name(target)].add(module_name(source))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " imports ".join(reversed(error.args[1]))
    return ""


def between_folders(pairs):
    """Each import as one between the two folders where the paths part, so that a subfolder counts as its parent.

    A folder may import its ancestors' plain modules, and they may import it.
    """
    for source, target in pairs:
        shared = next(folder for folder in source.parents if folder in target.parents)
        if shared not in (source.parent, target.parent):
            yield shared / source.relative_to(shared).parts[0], shared / target.relative_to(shared).parts[0]


def test_no_modules_import_each_other_in_a_circle():
    assert not circle_in(imports_within_the_package())


def test_no_folders_import_each_other_in_a_circle():
    assert not circle_in(between_folders(imports_within_the_package()))


def test_a_circle_of_folders_is_found_where_the_modules_form_none():
    pairs = [(PACKAGE / "a/deep/one.py", PACKAGE / "b/two.py"), (PACKAGE / "b/three.py", PACKAGE / "a/four.py")]
    assert not circle_in(pairs)
    assert circle_in(between_folders(pairs))


def test_only_the_dialogs_import_qgis_and_nothing_is_pickled():
    for name, path in MODULES.items():
        used = {each.removeprefix("geoselect_qgis.").partition(".")[0] for each in imported(path)}
        assert not used & {"pickle", "multiprocessing"}, name
        if not re.fullmatch(r"geoselect_qgis(\.plugin|\.provider|\.algorithms.*|\.workflows)?", name):
            assert not used & {"qgis", "algorithms", "workflows", "plugin", "provider"}, name


def test_what_runs_in_another_interpreter_loads_without_gdal_or_the_outside_packages():
    portable = [name for name, path in MODULES.items() if re.search(r"(?m)^@portable", path.read_text("utf-8"))]
    absent = ["osgeo", "qgis", "torch", "sklearn", "simpeg", "harmonica", "geoh5py", "discretize"]
    code = f"import sys; sys.modules |= dict.fromkeys({absent}); import {', '.join(portable)}"
    assert len(portable) > 5
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_tests_on_arrays_load_without_gdal_or_qgis():
    """They also run under Wine and on machines with a GPU, which have neither."""
    hide = "import sys; sys.modules |= dict.fromkeys(['osgeo', 'qgis'])"
    code = f"{hide}; import pytest; sys.exit(pytest.main(sys.argv[1:]))"
    command = [sys.executable, "-c", code, "--collect-only", "-qq", *Path(__file__).parent.glob("*/arrays")]
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    answer = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert answer.returncode == 0, answer.stdout + answer.stderr


def test_loading_the_provider_imports_nothing_heavy():
    code = (
        "import sys, qgis.core; before = set(sys.modules); from geoselect_qgis.provider import *;"
        "[algorithm_named(each).initAlgorithm() for each in ALGORITHMS];"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded - sys.stdlib_module_names <= {"geoselect_qgis", "qgis", "PyQt5", "PyQt6"}


def test_no_string_lacks_its_f():
    """Ruff's RUF027 finds "{name}", and misses "{name.attribute}"."""
    placeholder = re.compile(r"\{[a-z_]\w*(\.\w+)+(\(\))?([:!][^{}]*)?\}")
    assert not [
        f"{name}, line {node.lineno}"
        for name, path in MODULES.items()
        for node in nodes_of(path)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and placeholder.search(node.value)
    ]


def test_set_up_installs_what_the_project_declares():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {each.name: each.specifier for own in lists for each in map(Requirement, own)}
    assert {*declared, "geoh5py"} == {package.name for package in PACKAGES}
    for package in PACKAGES:
        pinned = package.pinned.partition("==")[2]
        assert pinned in declared.get(package.name, [pinned])
        assert metadata.version(package.name).partition("+")[0] == pinned, "the tests must run on what users get"


def test_no_private_name_of_a_library_is_used():
    """An object's own names are fine, and so are those that our classes define, and a named tuple's."""
    nodes = [node for path in MODULES.values() for node in nodes_of(path)]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    ours = {node.attr for node in attributes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"}
    ours |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    ours |= {node.target.id for node in nodes if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)}
    private = re.compile(r"(?<!\w)_(?!_)")
    assert {node.attr for node in attributes if private.match(node.attr)} - ours <= {"_exit", "_replace", "_asdict"}
    outside = {name for path in MODULES.values() for name in imported(path) if not name.startswith("geoselect_qgis")}
    documented = "qgis._3d."  # so named because a module cannot start with a digit
    assert not [name for name in outside if private.search(name.removeprefix(documented))]


def test_every_algorithm_runs_in_the_background(provider):
    assert len(provider.algorithms()) == len(ALGORITHMS)
    for algorithm in provider.algorithms():
        assert not algorithm.flags() & Qgis.ProcessingAlgorithmFlag.NoThreading
