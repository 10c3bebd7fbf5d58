"""Which folder of the package may import which, and that no imports go round in a circle."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

from cupyops.core.operation import OPERATIONS

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "core": set(),
    "reference": set(),
    "engines": {"core"},
    "runtime": {"core", "engines"},
    "arrays": {"core", "runtime"},
    "calls": {"core", "engines", "runtime", "arrays"},
    "ops": {"core", "reference", "calls", "arrays"},
    "accelerator": {"core", "reference", "arrays", "calls", "ops", "testing"},
    "fusion": {"core", "reference", "arrays", "calls", "ops", "accelerator"},
    "testing": {"core", "reference", "calls"},
}
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("cupyops/**/*.py")
}


def imports_of(module):
    """Those inside functions too."""
    path = PATHS[module]
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name in PATHS)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for each in node.names if source in PATHS else ():
                yield f"{source}.{each.name}" if f"{source}.{each.name}" in PATHS else source


def layer_of(module):
    return [*module.split("."), "the public functions"][1]


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("cupyops/*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    for module in (module for module in PATHS if layer_of(module) == layer):
        assert set(map(layer_of, imports_of(module))) <= {layer, *MAY_IMPORT[layer]}, module


def test_there_is_no_import_circle():
    order = graphlib.TopologicalSorter({module: set(imports_of(module)) for module in PATHS})
    assert set(order.static_order()) == set(PATHS)


@pytest.mark.parametrize("layer", ["core", "engines", "runtime", "arrays", "calls"])
def test_general_code_names_no_op(layer):
    # one_hot is also the name of an engine, and tile that of a tuning constant.
    names = {each.name for each in OPERATIONS.values()} - {"one_hot", "any", "tile"}
    for module in (module for module in PATHS if layer_of(module) == layer):
        nodes = ast.walk(ast.parse(PATHS[module].read_text(encoding="utf-8")))
        assert not names & {node.value for node in nodes if isinstance(node, ast.Constant)}, module
