import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = [
    "commands",
    "workers",
    "pacs",
    "reports",
    "programme",
    "store",
    "training",
    "analysis",
    "networks",
    "imaging",
    "standards",
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        names = [node.module] if isinstance(node, ast.ImportFrom) else []
        names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.removeprefix("screening.").partition(".")[0] for name in names)


def test_every_package_has_its_place_and_the_shared_modules_need_only_the_standards():
    assert {path.parent.name for path in ROOT.glob("screening/*/__init__.py")} == set(LAYERS) - {"workers"}
    shared = {name for path in ROOT.glob("screening/*.py") for name in imported_layers(path)}
    assert shared & set(LAYERS) == {"standards"}


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_run_downwards(layer):
    paths = list((ROOT / layer if layer == "workers" else ROOT / "screening" / layer).rglob("*.py"))
    above = LAYERS[: LAYERS.index(layer)]
    assert paths
    assert [(path.name, name) for path in paths for name in imported_layers(path) if name in above] == []
