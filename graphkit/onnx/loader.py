"""From a model or its file to a program."""

from __future__ import annotations

import functools
import hashlib
import linecache
import operator
import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto, inliner, version_converter

import graphkit as gk
from graphkit import kit
from graphkit.onnx import schemas
from graphkit.onnx.graph_reader import GraphReader, blamed_on, value_title
from graphkit.onnx.nodes import NEWEST
from graphkit.onnx.origins import Header, Interface, holders, without
from graphkit.onnx.tensors import Dims, ModelError, agree, array_type, dims_of, element_of
from graphkit.transformers import DeadCode


def load(
    model_or_path: ModelProto | str | os.PathLike[str],
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
) -> gk.Program:
    """A model as a program with the same inputs and outputs.

    `dims` fixes dynamic dimensions by their names, and `shapes` fixes inputs by theirs.
    """
    if isinstance(model_or_path, ModelProto):
        model, folder, title = model_or_path, None, "model"
    else:
        path = Path(model_or_path)
        folder, title, data = str(path.absolute().parent), path.name, path.read_bytes()
        with blamed_on(lambda: f"{os.fspath(model_or_path)!r}, which is damaged or not ONNX"):
            model = ModelProto.FromString(data)
        del data  # It is as large as the weights.
    model, version = _prepared(model, title)
    graph, inputs = model.graph, _inputs(model.graph, dims or {}, shapes or {})
    names, types = [*inputs], [array_type(*x) for x in inputs.values()]
    header = _header(model)
    reader = GraphReader(version, folder, _listing_name(model, title))
    traced = gk.trace(lambda *given: tuple(reader.call(graph, names, given, ChainMap())), *types)
    linecache.cache[reader.file] = (0, None, reader.lines, reader.file)
    for sym, _ in traced.walk():
        if sym.location is not None and sym.location.file != reader.file:
            sym.location = None  # A weight is not from the line that called this.
    program = DeadCode().run(gk.Program(traced.body, str(graph.name) or "model"))
    interface = Interface(
        version,
        tuple((name, tuple(sizes)) for name, (_, sizes) in inputs.items()),
        tuple((x.name, _fixed(dims_of(x.type), dims or {})) for x in graph.output),
    )
    for sym in holders(program):
        sym.set(interface)
        sym.set(header)
    return program


def _prepared(model: ModelProto, title: str) -> tuple[ModelProto, int]:
    """The model with no functions of its own and no ancient ops, and its opset."""
    with blamed_on(lambda: repr(title)):
        versions = [x.version for x in model.opset_import if x.domain in ("", "ai.onnx")]
        if not model.graph.output or not model.opset_import:
            raise ModelError("it has no outputs or no opset, so it is damaged or not ONNX")
        if model.functions:
            model = inliner.inline_local_functions(model, convert_version=bool(versions))
            versions = [x.version for x in model.opset_import if x.domain in ("", "ai.onnx")]
        version = max(versions, default=NEWEST)
        if version > NEWEST:
            raise ModelError(f"it has opset {version}, and this onnx package ends at {NEWEST}")
        if version < schemas.OLDEST:
            return version_converter.convert_version(model, schemas.OLDEST), schemas.OLDEST
        return model, version


def _inputs(
    graph: onnx.GraphProto, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int | None]]
) -> dict[str, tuple[gk.DType, Dims]]:
    """Old models list their weights among the inputs too."""
    weights = {x.name for x in graph.initializer}
    inputs = {x.name: x.type for x in graph.input if x.name not in weights}
    named = {n for x in inputs.values() for n in dims_of(x) or () if isinstance(n, str)}
    for what, given, known in ("dimension", dims, named), ("input", shapes, inputs):
        for name in (x for x in given if x not in known):
            listed = ", ".join(map(repr, sorted(known))) or "none"
            raise ModelError(f"the model has no {what} {name!r}; it has {listed}")
    found = {}
    for name, type in inputs.items():
        with blamed_on(functools.partial(value_title, "input", name, graph)):
            found[name] = element_of(type), _shape(_fixed(dims_of(type), dims), shapes.get(name))
    return found


def _size(given: Any) -> int:
    if operator.index(given) < 0:
        raise ModelError(f"a size cannot be {given}")
    return operator.index(given)


def _fixed(declared: Dims | None, dims: Mapping[Any, int]) -> Dims | None:
    return declared and tuple(_size(dims[n]) if n in dims else n for n in declared)


def _shape(declared: Dims | None, given: Sequence[int | None] | None) -> Dims:
    if given is None:
        if declared is None:
            raise ModelError("its rank is unknown, so give its shape with shapes=")
        return declared
    sizes = [None if n is None else _size(n) for n in given]
    if declared is not None and not agree(declared, sizes):
        raise ModelError(f"its shape is {declared}, which cannot be {tuple(sizes)}")
    return [old if new is None else new for old, new in zip(declared or sizes, sizes)]


def _header(model: ModelProto) -> Header:
    with blamed_on(lambda: "the model's description"):
        header = without(model, "graph", "functions", "training_info", "opset_import")
        header.graph.CopyFrom(without(model.graph, "node", "initializer", "sparse_initializer"))
    return Header(header)


def _listing_name(model: ModelProto, title: str) -> str:
    """The file that statements are located in. It is a line for each node, held in memory."""
    nodes = [(x.name, x.op_type, [*x.input], [*x.output]) for x in model.graph.node]
    digest = hashlib.sha256(ascii(nodes).encode()).hexdigest()[:16]
    return f"<onnx {digest}>/{kit.visible(title)}"
