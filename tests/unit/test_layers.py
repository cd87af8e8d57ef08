"""Imports run downwards through the layers, and never in a circle."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = "shared"
"""The modules that lie directly in `screening/`."""
LAYERS = [
    "cli",
    "commands",
    "workers",
    "web",
    "pacs",
    "reports",
    "programme",
    "archive",
    "training",
    "evaluation",
    "store",
    "migrations",
    "rules",
    "analysis",
    "runtime",
    "networks",
    "imaging",
    "sheets",
    "standards",
    SHARED,
]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


SOURCES = {
    module_name(path): path
    for pattern in ("cli.py", "screening/**/*.py", "workers/**/*.py", "migrations/**/*.py")
    for path in ROOT.glob(pattern)
}


def names_imported_by(node, package):
    """The dotted names that one statement or call may import."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), package)
        return [f"{base}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(
        ("import_module", "__import__")
    ):
        assert isinstance(node.args[0], ast.Constant), "a computed import cannot be checked"
        return [resolve_name(node.args[0].value, package)]
    return []


def modules_imported_by(source, package):
    """Our modules that the source imports anywhere: at the top, in a function, or for types."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        for name in names_imported_by(node, package):
            while name and name not in SOURCES:
                name = name.rpartition(".")[0]
            found.add(name)
    return found - {""}


def layer_of(module):
    first, *rest = module.split(".")
    if first != "screening":
        return first
    return rest[0] if rest and (ROOT / first / rest[0]).is_dir() else SHARED


@pytest.fixture(scope="module")
def imports():
    return {
        name: modules_imported_by(path.read_text(), module_name(path.parent / "__init__.py"))
        - {name}
        for name, path in SOURCES.items()
    }


@pytest.mark.parametrize(
    "source",
    [
        "import screening.store.jobs",
        "import os, screening.store.jobs as queue",
        "from screening.store import jobs",
        "from screening.store.jobs import claim",
        "from screening.store.jobs import *",
        "from ..store import jobs",
        "from ..store.jobs import claim",
        "def late():\n    from screening.store import jobs",
        "if TYPE_CHECKING:\n    from screening.store import jobs",
        "importlib.import_module('screening.store.jobs')",
        "import_module('..store.jobs', __package__)",
        "__import__('screening.store.jobs')",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert modules_imported_by(source, "screening.rules") == {"screening.store.jobs"}


def test_a_package_that_is_imported_by_its_name_is_seen():
    assert modules_imported_by("from screening import store", "screening.rules") == {
        "screening.store"
    }


def test_every_package_has_its_place():
    assert {layer_of(name) for name in SOURCES} == set(LAYERS)


def test_imports_run_downwards(imports):
    upwards = [
        (name, imported)
        for name, all_imported in imports.items()
        for imported in all_imported
        if LAYERS.index(layer_of(imported)) < LAYERS.index(layer_of(name))
    ]
    assert upwards == []


def test_no_modules_import_each_other_in_a_circle(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
