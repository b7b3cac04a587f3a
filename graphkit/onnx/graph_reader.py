"""Emitting the nodes of a graph as statements."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, numpy_helper
from onnx.defs import OpSchema

import graphkit as gk
from graphkit import Sym, kit, ops
from graphkit.onnx.nodes import OnnxOp, UnknownRankError, kind_of, last_cause
from graphkit.onnx.origins import Label, without
from graphkit.onnx.schemas import field_name, op_class, parameter_value
from graphkit.onnx.shape_arithmetic import is_small, known_result, with_static_sizes
from graphkit.onnx.subgraphs import item_type
from graphkit.onnx.tensors import ModelError, dims_of, dtype_of, emit_constant, value_of

_Scope = ChainMap[str, Sym]


class LoadError(ModelError):
    """An error that already names its place in the model."""


@contextlib.contextmanager
def blamed_on(place: Callable[[], str]) -> Iterator[None]:
    """A damaged model can make anything fail, so every failure gets its place in the model."""
    try:
        yield
    except LoadError:
        raise  # It is from an inner graph.
    except Exception as error:
        raise LoadError(f"cannot load {place()}: {last_cause(error)}") from error


def node_title(node: NodeProto) -> str:
    kind = ".".join(str(x) for x in (node.domain, node.op_type) if x)
    name = repr(node.name) if node.name else f"that gives {next(filter(None, node.output), '')!r}"
    return kit.visible(f"the {kind} node {name}")


def value_title(role: str, name: str, graph: GraphProto) -> str:
    user = next((node for node in graph.node if name in node.input), None)
    return f"the {role} {name!r}" + (f" of {node_title(user)}" if user else "")


class GraphReader:
    """Reads the graphs of one model. `folder` holds its external data, if it came from a file."""

    def __init__(self, version: int, folder: str | None, file: str) -> None:
        self.version, self.folder, self.file = version, folder, file
        self.lines: list[str] = []
        """One for each node so far, which its statements have as their source line."""

    def read(self, graph: GraphProto, scope: _Scope) -> list[Sym]:
        """Emit a graph whose inputs are in `scope`, and return its outputs."""
        for sparse in graph.sparse_initializer:
            title = value_title("weight", sparse.values.name, graph)
            raise LoadError(f"cannot load {title}: sparse tensors are not supported")
        for tensor in graph.initializer:
            with blamed_on(functools.partial(value_title, "weight", tensor.name, graph)):
                self._define(scope, tensor.name, emit_constant(self._array(tensor)))
        declared = {x.name: x.type for x in (*graph.value_info, *graph.output)}
        used = set(_used_names(graph))
        for node in (_without_idle_outputs(x, used) for x in graph.node):
            with blamed_on(functools.partial(node_title, node)), kit.located(self._place(node)):
                results = self._node(node, scope, declared)
                for name, sym in zip(filter(None, node.output), results, strict=True):
                    self._define(scope, name, sym)
        outputs = []
        for output in graph.output:
            with blamed_on(functools.partial(value_title, "output", output.name, graph)):
                outputs.append(_as_array(_lookup(scope, output.name)))
        return outputs

    def _place(self, node: NodeProto) -> Sym:
        """A symbol that is only there for its location."""
        outputs, inputs = (", ".join(map(str, names)) for names in (node.output, node.input))
        line = f"{outputs} = {node.op_type}({inputs})" + f"  # {node.name}" * bool(node.name)
        self.lines.append(kit.visible(line).replace("\n", " ") + "\n")
        nowhere: Any = None
        return Sym(gk.unit, kit.INPUT, nowhere, "", gk.Location(self.file, len(self.lines)))

    def _define(self, scope: _Scope, name: str, sym: Sym) -> None:
        if not isinstance(name, str):
            raise ModelError(f"the name {name!r} is not UTF-8")
        if name in scope.maps[0]:
            raise ModelError(f"{name!r} is defined twice")
        sym.name = sym.name or name
        scope[name] = sym

    def _array(self, tensor: onnx.TensorProto) -> gk.NDArray:
        dtype_of(tensor.data_type)
        if tensor.data_location == onnx.TensorProto.EXTERNAL and self.folder is None:
            raise ModelError("its data is in another file, so give the path of the model to load")
        # ONNX opens only plain files that are inside the folder, and follows no link.
        array = numpy_helper.to_array(tensor, self.folder)
        array.flags.writeable = False
        return array

    def _node(self, node: NodeProto, scope: _Scope, declared: dict[str, Any]) -> Sequence[Sym]:
        if node.domain not in ("", "ai.onnx"):
            raise ModelError("only the ops of ONNX's standard domain are supported")
        if (kind := op_class(node.op_type, self.version)) is None:
            raise ModelError(f"opset {self.version} has no such op")
        fields = _operands(kind, [_lookup(scope, x) if x else None for x in node.input])
        fields |= self._attributes(kind, node)
        for field in (x for x in kind.fields if x.name not in fields):
            if field.name in kind.attributes and kind.attributes[field.name].required:
                raise ModelError(f"it lacks the attribute {field.name!r}")
        match node.op_type:
            case "Constant":
                return [_constant(fields)]
            case "Identity" if isinstance(fields["input"].op, ops.Const | ops.ArrayConst):
                return [gk.emit(fields["input"].op)]  # Exporters share weights in this way.
            case "If" if (test := value_of(fields["cond"])) is not None:
                branch = fields["then_branch" if test.item() else "else_branch"]
                return self.read(branch, scope.new_child())
            case "If" | "Loop" | "Scan":
                sym = gk.emit(self._with_blocks(kind, fields, scope))
            case _:
                op = with_static_sizes(kind(**fields, **_outputs(kind, node)))
                sym = _emit(op, dims_of(declared.get(node.output[0], onnx.TypeProto())))
                assert isinstance(sym.op, OnnxOp)
                if (value := known_result(sym.op)) is not None:
                    return [emit_constant(value)]
        sym.set(Label(without(node, "input", "output", "op_type", "domain", "attribute")))
        results = gk.unpack(sym) if isinstance(sym.type, gk.TupleType) else [sym]
        if not sym.op.blocks:
            return results
        if len(results) < len(node.output):
            raise ModelError(f"it has {len(node.output)} outputs, but its graph gives too few")
        return [x for x, name in zip(results, node.output) if name]

    def _attributes(self, kind: type[OnnxOp], node: NodeProto) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for attribute in node.attribute:
            name = field_name(attribute.name)
            if name not in kind.attributes or attribute.type != kind_of(kind.attributes[name]):
                raise ModelError(f"its attribute {attribute.name!r} is unknown, or of a wrong type")
            if name not in kind.__match_args__:
                raise ModelError(f"its attribute {attribute.name!r} is not supported")
            if attribute.type == AttributeProto.TENSOR:
                found[name] = self._array(attribute.t)
            else:
                found[name] = parameter_value(attribute)
        return found

    def _with_blocks(self, kind: Any, fields: dict[str, Any], scope: _Scope) -> gk.Op:
        if kind.schema.name == "If":
            blocks = {x: self._block(fields[x], scope, []) for x in ("then_branch", "else_branch")}
            return kit.convert_joins(kind(fields["cond"], **blocks))
        graph = fields["body"]
        if kind.schema.name == "Loop":
            carried = fields["v_initial"] = [*map(_as_array, fields["v_initial"])]
            ranks = [len(dims_of(x.type) or ()) for x in graph.input[:2]]
            types: list[gk.Type] = [x[(1,) * rank] for x, rank in zip((gk.i64, gk.bool_), ranks)]
            types += [x.type for x in carried]
            first_input, first_result = 2, 1
        elif kind.schema.since_version == 8:
            raise ModelError("the Scan of opset 8 is not supported")
        else:
            given = [*map(_as_array, fields["initial_state_and_scan_inputs"])]
            fields["initial_state_and_scan_inputs"] = given
            carried = given[: len(given) - fields["num_scan_inputs"]]
            axes = itertools.chain(fields.get("scan_input_axes", ()), itertools.repeat(0))
            types = [x.type for x in carried] + [*map(item_type, given[len(carried) :], axes)]
            first_input = first_result = 0
        # A carried value may change in size, so widen its type until the body keeps to it.
        while True:
            body, wider = self._block(graph, scope, types), list(types)
            for at, sym in enumerate(body.results[first_result:][: len(carried)], first_input):
                joined = kit.join(types[at], sym.type)
                if joined is None:
                    raise ModelError(f"a value that it carries goes from {types[at]} to {sym.type}")
                wider[at] = joined
            if wider == types:
                return kit.convert_joins(kind(**fields | {"body": body}))
            types = wider

    def _block(self, graph: GraphProto, scope: _Scope, types: Sequence[gk.Type]) -> gk.Block:
        if len(graph.input) != len(types):
            raise ModelError(f"its graph takes {len(graph.input)} inputs, not {len(types)}")

        def body(*inputs: Sym) -> list[Sym]:
            # A block that is being built trusts no array from outside, so it gets its own axes.
            outer = {x: scope[x].op for x in _used_names(graph) if x in scope}
            near = {x: gk.emit(op) for x, op in outer.items() if _is_small_constant(op)}
            return self.call(graph, [x.name for x in graph.input], inputs, scope.new_child(near))

        return gk.trace_block(body, *types)

    def call(
        self, graph: GraphProto, names: Sequence[str], inputs: Sequence[Sym], outer: _Scope
    ) -> list[Sym]:
        """Emit a graph on new inputs, which get these names."""
        scope = outer.new_child()
        for name, sym in zip(names, inputs):
            with blamed_on(functools.partial(value_title, "input", name, graph)):
                self._define(scope, name, sym)
        return self.read(graph, scope)


def _used_names(graph: GraphProto) -> Iterator[str]:
    yield from (x.name for x in graph.output)
    for node in graph.node:
        yield from node.input
        for attribute in (x for x in node.attribute if x.HasField("g")):
            yield from _used_names(attribute.g)


def _without_idle_outputs(node: NodeProto, used: set[str]) -> NodeProto:
    """Exporters often name the extra outputs of these, which would make each op a tuple."""
    if node.op_type in ("Dropout", "LayerNormalization", "MaxPool"):
        if used.isdisjoint(node.output[1:]):
            node = copy.deepcopy(node)
            del node.output[1:]
    return node


def _is_small_constant(op: gk.Op) -> bool:
    return isinstance(op, ops.ArrayConst) and is_small(gk.Array(op.value.dtype, op.value.shape))


def _lookup(scope: _Scope, name: str) -> Sym:
    if name not in scope:
        raise ModelError(f"nothing before it defines {name!r}")
    return scope[name]


def _as_array(sym: Sym) -> Sym:
    """What leaves a block is an array, even of rank 0."""
    number = gk.constant(sym)
    return sym if number is None else gk.as_sym(np.asarray(number))


def _operands(kind: type[OnnxOp], given: list[Sym | None]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if len(given) > kind.schema.max_input:
        raise ModelError(f"it has {len(given)} inputs, but takes {kind.schema.max_input} at most")
    for at, (name, formal) in enumerate(kind.formal_inputs.items()):
        is_variadic = formal.option == OpSchema.FormalParameterOption.Variadic
        values = given[at:] if is_variadic else given[at : at + 1] or [None]
        if formal.option != OpSchema.FormalParameterOption.Optional:
            if any(x is None for x in values) or len(values) < formal.min_arity:
                raise ModelError(f"it lacks the input {formal.name!r}")
        fields[name] = values if is_variadic else values[0]
    return fields


def _outputs(kind: type[OnnxOp], node: NodeProto) -> dict[str, Any]:
    given = [bool(name) for name in node.output]
    while given and not given[-1]:
        given.pop()
    if not max(kind.schema.min_output, 1) <= len(given) <= kind.schema.max_output:
        raise ModelError(f"it cannot have {len(given)} outputs")
    if kind.schema.max_output == 1:
        return {}
    return {"outputs": len(given) if all(given) else tuple(given)}


def _emit(op: OnnxOp, declared: Sequence[Any] | None) -> Sym:
    try:
        return gk.emit(op)
    except gk.VerificationError as error:
        if isinstance(error, UnknownRankError) and declared is not None:
            return gk.emit(op.replace(rank=len(declared)))
        raise ModelError(str(error).removeprefix(f"{op.schema.name}: ")) from None


def _constant(fields: dict[str, Any]) -> Sym:
    if len(fields) != 1:
        raise ModelError("it must have exactly one attribute")
    ((name, value),) = fields.items()
    if "string" in name:
        raise ModelError("elements of type string are not supported")
    dtype = np.float32 if "float" in name else np.int64 if "int" in name else None
    return emit_constant(np.asarray(value, dtype))
