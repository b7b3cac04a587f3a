"""What all of ONNX's ops share. Each is a node, which ONNX itself can type and run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper, shape_inference, version_converter
from onnx.defs import OpSchema

import graphkit as gk
from graphkit import Sym, kit
from graphkit.onnx.corrections import TYPED_AS_OF, corrected
from graphkit.onnx.tensors import (
    Dims,
    ModelError,
    array_type,
    dims_of,
    dtypes_among,
    element_of,
    type_proto,
)

NEWEST = onnx.defs.onnx_opset_version()
_ONNX_ERRORS = (shape_inference.InferenceError, onnx.checker.ValidationError, ModelError)


class OnnxOp(gk.Op):
    """The family of ONNX's ops. Each gives new arrays: one, or a tuple for several outputs."""

    schema: ClassVar[OpSchema]
    formal_inputs: ClassVar[dict[str, OpSchema.FormalParameter]]
    """By the name of the field, in ONNX's order."""
    attributes: ClassVar[dict[str, OpSchema.Attribute]]
    """By the name of the field."""

    if TYPE_CHECKING:

        def __getattr__(self, field: str) -> Any: ...

    # ---- As a node ----

    def node_inputs(self) -> list[Any]:
        """In ONNX's order: a symbol, a constant array, a list of those to be joined, or None."""
        found: list[Any] = []
        for name, formal in self.formal_inputs.items():
            value = getattr(self, name)
            if formal.option == OpSchema.FormalParameterOption.Variadic:
                found += value
            else:
                found.append(_node_input(value, formal))
        while found and found[-1] is None:
            found.pop()
        return found

    def node_outputs(self) -> tuple[bool, ...]:
        """For each of the node's outputs, whether the op gives it."""
        outputs = getattr(self, "outputs", 1)
        return (True,) * outputs if isinstance(outputs, int) else tuple(outputs)

    def node(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        graph_of: Callable[[gk.Block], onnx.GraphProto] | None = None,
    ) -> onnx.NodeProto:
        """The node, given a name for each of `node_inputs`, and for each output that it gives."""
        names = iter(outputs)
        outputs = [next(names) if is_given else "" for is_given in self.node_outputs()]
        node = helper.make_node(self.schema.name, inputs, outputs)
        is_function = bool(self.schema.function_opset_versions)  # type: ignore[attr-defined]
        for field in (x for x in self.fields if x.name in self.attributes):
            value, declared = getattr(self, field.name), self.attributes[field.name]
            if isinstance(value, gk.Block) and graph_of is not None:
                value = graph_of(value)
            elif isinstance(value, np.ndarray):
                value = numpy_helper.from_array(value)
            elif value is None or (value == field.default and not is_function):
                continue  # An op that is defined by a function may not see its own defaults.
            kind = kind_of(declared)
            value = float(value) if kind == AttributeProto.FLOAT else value
            node.attribute.append(helper.make_attribute(declared.name, value, attr_type=kind))
        return node

    def _model(
        self, version: int, sizes: bool = True, stand_ins: Mapping[int, gk.NDArray] | None = None
    ) -> onnx.ModelProto:
        """A model of this node alone. Without `sizes`, its inputs have only their ranks."""
        graph, names = onnx.GraphProto(name="node"), []
        for at, value in enumerate(self.node_inputs()):
            names.append(name := "" if value is None else f"input{at}")
            value = (stand_ins or {}).get(at, value)
            if isinstance(value, np.ndarray):
                graph.initializer.append(numpy_helper.from_array(value, name))
            elif value is not None:
                type = input_type(value)
                shape = type.shape if sizes else (None,) * len(type.shape)
                graph.input.add(name=name, type=type_proto(type.dtype, shape))
        outputs = [graph.output.add(name=f"output{k}") for k in range(sum(self.node_outputs()))]
        graph.node.append(self.node(names, [x.name for x in outputs]))
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)])

    # ---- Its type ----

    def infer(self) -> gk.Type:
        types = self.output_types
        return types[0] if len(types) == 1 else gk.TupleType(types)

    @functools.cached_property
    def output_types(self) -> tuple[gk.Array, ...]:
        try:
            found = self._inferred()
        except _ONNX_ERRORS as error:
            raise gk.VerificationError(last_cause(error)) from None
        types = []
        for output, (dtype, inferred) in enumerate(found):
            dims = corrected(self, output, inferred)
            if dims is None:
                dims = corrected(self, output, self._any_sizes(output))
            types.append(array_type(dtype, dims or ()))
        return tuple(types)

    def _inferred(self, **options: Any) -> list[tuple[gk.DType, Dims | None]]:
        version = max(self.schema.since_version, TYPED_AS_OF.get(self.schema.name, 0))
        model = self._model(version, **options)
        typed = shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        return [(element_of(x.type), dims_of(x.type)) for x in typed.graph.output]

    def _any_sizes(self, output: int) -> Dims:
        """A rank depends on how many axes or sizes an input holds, so try it on made-up ones."""
        stand_ins = {}
        for at, (name, value) in enumerate(zip(self.formal_inputs, self.node_inputs())):
            if is_sizing(self.schema.name, name) and isinstance(value, Sym | list):
                given = input_type(value)
                if given.size is not None:
                    made = np.arange(given.size) if name == "axes" else np.ones(given.size)
                    stand_ins[at] = made.astype(given.dtype).reshape(given.shape)  # type: ignore[arg-type]
        try:
            dims = self._inferred(sizes=False, stand_ins=stand_ins)[output][1]
        except _ONNX_ERRORS:
            dims = None
        rank = self.rank if dims is None else len(dims)
        if rank is None:
            raise UnknownRankError("the rank of its result cannot be told before it runs")
        return (None,) * rank

    # ---- Its meaning ----

    def evaluate(self, *values: Any) -> Any:
        pairs = zip(kit.leaves(self.arguments(lambda sym: sym)), kit.leaves(values))
        given = {operand: value for operand, value in pairs if isinstance(operand, Sym)}
        results = self._reference.run(None, self._feeds(given))
        # The reference may give a view, a scalar, or a wider dtype than the schema says.
        types = self.output_types
        arrays = [np.require(x, type.dtype, ["O", "W", "E"]) for x, type in zip(results, types)]
        for array, type in zip(arrays, types):
            if not type.accepts(array):
                problem = f"gave {gk.type_of(array)}, where ONNX's inference says {type}"
                raise gk.ConstraintError(f"{self.schema.name} {problem}")
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def _feeds(self, given: Mapping[Sym, Any]) -> dict[str, gk.NDArray]:
        feeds = {}
        for at, value in enumerate(self.node_inputs()):
            if isinstance(value, list):
                parts = [given[x] if isinstance(x, Sym) else x for x in value]
                feeds[f"input{at}"] = np.concatenate(parts)
            elif isinstance(value, Sym):
                feeds[f"input{at}"] = view = np.asarray(given[value]).view()
                view.flags.writeable = False
        return feeds

    @functools.cached_property
    def _reference(self) -> Any:
        model = self._model(self.schema.since_version, sizes=False)
        for output, type in zip(model.graph.output, self.output_types):
            output.type.CopyFrom(type_proto(type.dtype, (None,) * len(type.shape)))
        return _evaluator(model.SerializeToString())


class UnknownRankError(gk.VerificationError):
    """Nothing but the model's own word can give the rank of a result."""


@functools.lru_cache(1024)
def _evaluator(serialized: bytes) -> Any:
    """The reference takes some old ops for their successors, so it gets the newest form of each."""
    from onnx.reference import ReferenceEvaluator  # It takes longer to import than all the rest.

    model = onnx.ModelProto.FromString(serialized)
    newest = onnx.defs.get_schema(model.graph.node[0].op_type)
    if newest.since_version > model.opset_import[0].version:
        model = version_converter.convert_version(model, NEWEST)
    return ReferenceEvaluator(model)


_SIZING = {"axes", "axis", "shape", "size", "sizes", "scales", "roi", "pads", "split", "repeats_"}
_SIZING |= {"starts", "ends", "steps", "start", "limit", "delta", "K", "k", "depth", "count"}
_SIZING |= {"output_shape", "image_shape", "block_shape", "frame_step", "frame_length"}
_SIZING |= {"dft_length", "num_mel_bins", "training_mode"}


def is_sizing(op_name: str, field: str) -> bool:
    """Whether an input holds axes, sizes or a switch, so that it can also be given statically."""
    return field in _SIZING or op_name == "ConstantOfShape"


def kind_of(attribute: Any) -> Any:
    """The type of a schema's attribute, as `AttributeProto` numbers it."""
    return attribute.type.value


def _node_input(value: Any, formal: OpSchema.FormalParameter) -> Any:
    if value is None or isinstance(value, Sym):
        return value
    if any(isinstance(x, Sym) for x in kit.leaves(value)):
        return [x if isinstance(x, Sym) else np.array([x], np.int64) for x in value]
    array, allowed = np.asarray(value), dtypes_among(list(formal.types))
    if array.dtype in allowed and array.size:
        return array
    is_whole = np.dtype(np.int64) in allowed and (array.dtype.kind in "iu" or not array.size)
    return array.astype(np.int64 if is_whole else np.float32)


def input_type(value: Sym | list[Any]) -> gk.Array:
    """The type of one of `node_inputs` that is not a constant."""
    if isinstance(value, Sym):
        return gk.Array(value.dtype, value.numeric.shape)
    for part in value:
        if isinstance(part, Sym) and part.type is not gk.i64[1]:
            raise gk.VerificationError(f"a symbol among sizes must be i64[1], not {part.type}")
    return gk.i64[len(value)]


def last_cause(error: Exception) -> str:
    """One of ONNX's messages on one line, without the layers that it has been wrapped in."""
    line = str(error).strip().partition("\n")[0].rpartition("Error] ")[2]
    return kit.visible(line.rpartition("failed: ")[2].rstrip(". ")) or type(error).__name__
