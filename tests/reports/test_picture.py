"""The picture of a program."""

import re
import shutil
from itertools import pairwise
from xml.etree import ElementTree

import pytest

import graphkit as gk
from graphkit.analyzers import data_path
from graphkit.analyzers.picture import draw

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def clip(x, level, out):
    for i in range(len(x)):
        if x[i] > level:
            excess = x[i] - level
            out[i] = excess
    return out.sum() * 2.0


@pytest.fixture
def program():
    return gk.stage(clip, gk.f64[None], 0.5, gk.f64[None])


def highlighted(dot):
    """The nodes by symbol, and the edges with their styles."""
    nodes = dict(re.findall(r'(n\d+) \[label="(%\w+).*penwidth', dot))
    edges = re.findall(r"(n\d+) -> (n\d+) \[style=(\w+).*penwidth", dot)
    return set(nodes.values()), {(nodes[a], nodes[b]): style for a, b, style in edges}


def test_blocks_are_nested_clusters(program):
    dot = draw(program).dot
    labels = re.findall(r'^( +)label="(\w+)', dot, re.MULTILINE)
    depths = [(len(indent), label) for indent, label in labels]
    assert depths == [(4, "For"), (6, "If"), (8, "then"), (8, "otherwise")]
    assert re.search(r"= Mul\(%\w+, 2.0\)", dot) and "Const" not in dot
    assert highlighted(dot) == (set(), {})


def test_a_path_through_memory_is_joined_up(program):
    path = data_path(program, program["level"], program.results[0])
    nodes, edges = highlighted(draw(program, path).dot)
    names = list(map(str, path))
    assert nodes == set(names)
    assert [edges[pair] for pair in pairwise(names)] == ["solid", "solid", "dashed", "solid"]


def test_flags_and_names_are_highlighted(program):
    class FromLevel(gk.FlagPropagation):
        def is_source(self, sym):
            return sym.name == "level"

    flagged = FromLevel().run(program)
    assert highlighted(draw(program, flagged).dot)[0] == set(map(str, flagged))
    assert highlighted(draw(program, "excess").dot)[0] == {"%excess"}


def test_mistakes(program, tmp_path):
    with pytest.raises(gk.PassError, match="'nothing' is not a symbol of clip"):
        draw(program, ["nothing"])
    with pytest.raises(TypeError, match="takes a Program"):
        draw(clip)
    with pytest.raises(ValueError, match="must end in"):
        draw(program).save(tmp_path / "graph.bmp")


@needs_dot
def test_names_stay_text():
    name = r'"a\\N<b>&lt;\"];\\"'
    picture = draw(gk.parse(f"program {name}(%{name}: f64) {{ return %{name} }}"))
    tree = ElementTree.fromstring(picture.svg())
    texts = [node.text for node in tree.iter("{http://www.w3.org/2000/svg}text")]
    assert texts == ['%a\\N<b>&lt;"];\\', "f64", "return"]


@needs_dot
def test_files_and_notebooks(program, tmp_path):
    picture = draw(program)
    for suffix, start in ("dot", b"digraph"), ("svg", b"<?xml"), ("png", b"\x89PNG"):
        picture.save(tmp_path / f"graph.{suffix}")
        assert (tmp_path / f"graph.{suffix}").read_bytes().startswith(start)
    assert picture._repr_mimebundle_() == {"image/svg+xml": picture.svg()}


def test_without_graphviz(program, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    picture = draw(program)
    with pytest.raises(gk.GraphkitError, match="needs Graphviz"):
        picture.save(tmp_path / "graph.svg")
    assert not (tmp_path / "graph.svg").exists()
    assert picture._repr_mimebundle_()["text/plain"].endswith(picture.dot)
