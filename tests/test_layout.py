"""What the architecture page says of the source is true."""

import ast
import functools
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parents[1]
PUBLIC = [
    "graphkit",
    "graphkit.ops",
    "graphkit.ops.containers",
    "graphkit.ops.library",
    "graphkit.kit",
    "graphkit.analyzers",
    "graphkit.transformers",
    "graphkit.transformers.loops",
    "graphkit.transformers.schedule",
    "graphkit.backends",
    "graphkit.backends.c",
    "graphkit.testing",
    "graphkit.onnx",
]
PASSES = ("graphkit.analyzers", "graphkit.transformers")


@functools.cache
def modules():
    """The syntax tree of each module, by name. The symbolic links are not followed."""
    found = {}
    for folder in "graphkit", "analyzers", "transformers":
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.resolve().relative_to(ROOT.resolve()).with_suffix("").parts
            name = ".".join(parts if parts[0] == "graphkit" else ("graphkit", *parts))
            found[name.removesuffix(".__init__")] = ast.parse(path.read_text("utf-8"))
    return found


def private_names(tree, allowed=PASSES):
    """What a module takes from graphkit, the passes aside, that users cannot."""
    taken = []
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module, names, level):
                taken += [("graphkit." * level + (module or ""), x.name) for x in names]
            case ast.Import(names):
                taken += [(x.name, "") for x in names]
            case ast.Attribute(ast.Name("ops" | "kit" as module), name):
                taken.append((f"graphkit.{module}", name))
            case ast.Attribute(ast.Name("gk"), name):
                taken.append(("graphkit", name))
    return [
        f"{module}.{name}"
        for module, name in taken
        if module.startswith("graphkit") and not module.startswith(allowed)
        if module not in PUBLIC or name not in ("", *import_module(module).__all__)
    ]


def test_the_built_in_passes_use_only_public_names():
    found = {name: private_names(x) for name, x in modules().items() if name.startswith(PASSES)}
    assert len(found) > 50
    assert {name: taken for name, taken in found.items() if taken} == {}


def test_the_example_compiler_uses_only_public_names():
    example = ast.parse((ROOT / "docs/examples/spatial_dsl.py").read_text("utf-8"))
    assert private_names(example, allowed=()) == []


def test_the_onnx_dialect_uses_only_public_names():
    own = {name: x for name, x in modules().items() if name.startswith("graphkit.onnx")}
    found = {name: private_names(x, allowed="graphkit.onnx") for name, x in own.items()}
    assert len(found) > 10
    assert {name: taken for name, taken in found.items() if taken} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from graphkit.ir.builder import Builder",
        "from graphkit.kit import Any",
        "import graphkit.ir",
        "def f(): return ops.strips.Strips",
        "def f(): return gk.ir.registry",
        "def f(): return kit.Any",
    ],
)
def test_a_private_name_is_noticed(source):
    assert private_names(ast.parse(source))


def test_no_two_classes_have_one_name():
    homes = defaultdict(list)
    for name, tree in modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert {name: found for name, found in homes.items() if found[1:]} == {}


def test_files_share_a_name_only_if_they_share_a_job():
    homes = defaultdict(list)
    for name in modules():
        homes[name.rpartition(".")[2]].append(name)
    shared = {name for name, found in homes.items() if found[1:]}
    # One for each back end, one for each strategy, and the folders about loops.
    assert shared == {"backend", "expressions", "functions", "statements", "strategy", "loops"}


def test_the_only_import_cycle_is_that_of_symbols_and_ops():
    graph = nx.DiGraph()
    for name, tree in modules().items():
        for node in (x for x in ast.walk(tree) if isinstance(x, ast.ImportFrom)):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            targets = [x if x in modules() else node.module for x in inner]
            # A package's own `__init__` has begun before any module in it.
            graph.add_edges_from((name, x) for x in targets if not name.startswith(f"{x}."))
    cycles = [sorted(x) for x in nx.strongly_connected_components(graph) if len(x) > 1]
    assert cycles == [[f"graphkit.ir.{x}" for x in ("blocks", "fields", "op", "symbol")]]
