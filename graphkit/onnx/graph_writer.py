"""Writing the statements of a program as the nodes of a model.

A pass may bring in an op that is newer than the model. The nodes are therefore written in stages,
by opset. Those of later stages wait in domains of their own, which ONNX's version converter passes
over, until it has brought the rest of the graph up to them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper, numpy_helper, version_converter

import graphkit as gk
from graphkit import Sym, ops
from graphkit.onnx.nodes import OnnxOp, last_cause
from graphkit.onnx.origins import Label
from graphkit.onnx.raising import SAME_VALUE, in_use
from graphkit.onnx.schemas import OLDEST, is_in, op_class
from graphkit.onnx.tensors import DTYPES, ModelError, type_proto

_LARGE = 1024  # The bytes from which a constant is a weight, which may go in a file of its own.


class GraphWriter:
    """Makes a `model` in which the `weights` are still inputs, so that nothing copies them.

    Its opset is at least `base`, which is that of most of the program's ops, and `least`.
    """

    def __init__(self, program: gk.Program, outputs: Sequence[str], base: int, least: int) -> None:
        self.used, self.base = in_use(program), base
        kinds = {type(sym.op) for sym in self.used if isinstance(sym.op, OnnxOp)}
        self.version = max(base, least, *(kind.schema.since_version for kind in kinds))
        self.weights: dict[str, gk.NDArray] = {}
        self._names: dict[Sym, str] = {sym: sym.name for sym in program.inputs}
        self._taken = {sym.name for sym in program.body.defined()} | set(outputs)
        self._reserved = set(outputs)
        taken = [(sym, op) for sym, op in program.walk() if isinstance(op, ops.Project)]
        self._items = {(op.source, op.position): sym for sym, op in reversed(taken)}
        self._small: list[onnx.TensorProto] = []
        self._holders: dict[int, str] = {}
        self._labels: dict[str, NodeProto] = {}
        self._stages = {self.version}
        graph = self._graph(program.body, program.name, outputs)
        graph.initializer.extend(self._small)
        graph.input.extend(_value_info(name, gk.type_of(x)) for name, x in self.weights.items())
        self.model = self._upgraded(graph)
        self._add_labels()

    def _fresh(self, stem: str) -> str:
        name = next(x for n in itertools.count(1) if (x := f"{stem}_{n}") not in self._taken)
        self._taken.add(name)
        return name

    def _source(self, sym: Sym) -> Sym:
        """The one symbol that stands for a value in the graph."""
        while isinstance(sym.op, SAME_VALUE):
            sym = sym.op.array
        return self._items[sym.op.source, sym.op.position] if type(sym.op) is ops.Project else sym

    def _name(self, sym: Sym) -> str:
        """A symbol keeps its name, unless that belongs to an output which it does not give."""
        sym = self._source(sym)
        if sym not in self._names:
            is_free = sym.name not in self._reserved
            self._names[sym] = sym.name if is_free else self._fresh(sym.name)
        return self._names[sym]

    def _graph(self, block: gk.Block, title: str, outputs: Sequence[str] = ()) -> GraphProto:
        """`outputs` has the names for the program's results. A block's keep their own."""
        graph = GraphProto(name=title)
        graph.input.extend(_value_info(self._name(sym), sym.type) for sym in block.inputs)
        computed = {sym for sym, op in block if isinstance(op, OnnxOp)}
        computed |= {item for (source, _), item in self._items.items() if source in computed}
        names = []
        for at, result in enumerate(map(self._source, block.results)):
            if result in computed:  # Its node gives the output itself.
                computed.remove(result)
                self._names[result] = outputs[at] if outputs else self._name(result)
                names.append(self._names[result])
            else:
                names.append(outputs[at] if outputs else self._fresh(result.name))
        for sym, op in block:
            if sym in self.used:
                self._statement(graph, sym, op)
        given = {x.name for x in graph.input} | {x for node in graph.node for x in node.output}
        for name, result in zip(names, block.results):
            if name not in given:
                given.add(name)
                graph.node.append(self._plain("Identity", [self._name(result)], name))
            graph.output.append(_value_info(name, result.type))
        return graph

    def _statement(self, graph: GraphProto, sym: Sym, op: gk.Op) -> None:
        if isinstance(op, ops.Const | ops.ArrayConst):
            name = self._name(sym)
            is_array = isinstance(op, ops.ArrayConst)
            first = self._holders.setdefault(id(op.value), name) if is_array else name
            if first == name:
                self._add_constant(name, np.asarray(op.value))
            else:  # Shared weights are stored once.
                graph.node.append(self._plain("Identity", [first], name))
        elif isinstance(op, OnnxOp):
            inputs = [self._input(graph, x, sym.name) for x in op.node_inputs()]
            if isinstance(sym.type, gk.TupleType):
                taken = [self._items.get((sym, at)) for at in range(len(op.output_types))]
                outputs = [self._fresh(sym.name) if x is None else self._name(x) for x in taken]
            else:
                outputs = [self._name(sym)]
            node = op.node(inputs, outputs, lambda inner: self._graph(inner, self._fresh("graph")))
            graph.node.append(self._staged(node, type(op)))
            graph.value_info.extend(map(_value_info, outputs, op.output_types))
            if (label := sym.get(Label)) is not None:
                self._labels[outputs[0]] = label.node

    def _input(self, graph: GraphProto, value: Any, stem: str) -> str:
        if value is None or isinstance(value, Sym):
            return "" if value is None else self._name(value)
        name = self._fresh(stem)
        if isinstance(value, list):
            parts = [self._input(graph, part, stem) for part in value]
            graph.node.append(self._plain("Concat", parts, name, axis=0))
        else:
            self._add_constant(name, value)
        return name

    def _add_constant(self, name: str, array: gk.NDArray) -> None:
        if array.nbytes >= _LARGE:
            self.weights[name] = array
        else:
            self._small.append(numpy_helper.from_array(array, name))

    def _plain(self, name: str, inputs: list[str], output: str, **attributes: Any) -> NodeProto:
        """A node that has no statement."""
        kind = op_class(name, self.base)
        assert kind is not None
        return self._staged(helper.make_node(name, inputs, [output], **attributes), kind)

    # ---- Opsets ----

    def _staged(self, node: NodeProto, kind: type[OnnxOp]) -> NodeProto:
        own = max(kind.schema.since_version, OLDEST)
        stage = next(x for x in (self.version, self.base, own) if is_in(kind, x))
        self._stages.add(stage)
        node.domain = f"stage{stage}"
        return node

    def _upgraded(self, graph: GraphProto) -> onnx.ModelProto:
        stages = sorted(self._stages)
        imports = [helper.make_opsetid(f"stage{stage}", 1) for stage in stages]
        first = helper.make_opsetid("", stages[0])
        model = helper.make_model(graph, opset_imports=[first, *imports])
        for stage in stages:
            if stage != stages[0]:
                try:
                    model = version_converter.convert_version(model, stage)
                except (RuntimeError, version_converter.ConvertError) as error:
                    problem = f"cannot export to opset {stage}: {last_cause(error)}"
                    raise ModelError(problem) from None
            for node in _nodes(model.graph):
                if node.domain == f"stage{stage}":
                    node.ClearField("domain")
        del model.opset_import[:]
        model.opset_import.append(helper.make_opsetid("", self.version))
        return model

    def _add_labels(self) -> None:
        """A pass may have copied a statement, and runtimes refuse two nodes of one name."""
        seen = set()
        for node in _nodes(self.model.graph):
            label = self._labels.get(next(filter(None, node.output)))
            if label is not None:
                node.MergeFrom(label)
                if node.name and node.name in seen:
                    node.name = self._fresh(node.name)
                seen.add(node.name)


def _nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for attribute in (x for x in node.attribute if x.HasField("g")):
            yield from _nodes(attribute.g)


def _value_info(name: str, type: gk.Type) -> onnx.ValueInfoProto:
    if not isinstance(type, gk.Array | gk.Scalar) or type.dtype not in DTYPES.values():
        raise ModelError(f"cannot export {name!r}: the dialect has no tensors of type {type}")
    return helper.make_value_info(name, type_proto(type.dtype, type.shape))
