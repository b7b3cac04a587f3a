"""A class for each version of each of ONNX's ops, made from its schema when it is first needed."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, helper
from onnx.defs import OpSchema

import graphkit as gk
from graphkit import kit
from graphkit.onnx import shape_arithmetic
from graphkit.onnx.estimates import estimate_work
from graphkit.onnx.lowerings import evaluate_lowered, lower_method
from graphkit.onnx.nodes import NEWEST, OnnxOp, is_sizing, kind_of
from graphkit.onnx.origins import Interface, recalled
from graphkit.onnx.relations import relations_for
from graphkit.onnx.subgraphs import FAMILIES
from graphkit.onnx.tensors import Tensor, dtypes_among

OLDEST = 7
"""Before it, ops broadcast by rules of their own."""

_OPTION = OpSchema.FormalParameterOption
_ANNOTATIONS: dict[int, Any] = {
    AttributeProto.FLOAT: float,
    AttributeProto.FLOATS: tuple[float, ...],
    AttributeProto.INT: int,
    AttributeProto.INTS: tuple[int, ...],
    AttributeProto.STRING: str,
    AttributeProto.STRINGS: tuple[str, ...],
    AttributeProto.TENSOR: np.ndarray,
}
_COMMUTATIVE = {"Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Mul", "Or", "Xor"}
_USUAL = 18
_RANDOM = re.compile(r"Random.*|Bernoulli|Multinomial")


class Opset:
    """The ops of one version of ONNX, as attributes: `opset(17).Conv`."""

    def __init__(self, version: int) -> None:
        if not OLDEST <= version <= NEWEST:
            raise ValueError(f"an opset is from {OLDEST} to {NEWEST}, not {version}")
        self.version = version

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (kind := op_class(name, self.version)) is None:
            raise AttributeError(f"{self!r} has no op {name!r}")
        return kind

    def __dir__(self) -> list[str]:
        names = {x.name for x in onnx.defs.get_all_schemas()}
        return ["version", *(name for name in names if onnx.defs.has(name, self.version))]

    def __repr__(self) -> str:
        return f"opset({vars(self).get('version')})"


def opset(source: int | gk.Program) -> Opset:
    """The ops of a version of ONNX, or of the model that a program came from.

    For any other program it is the version that has the most of its ops, and of those the one
    nearest to 18, which runtimes widely have.
    """
    if not isinstance(source, gk.Program):
        return Opset(source)
    if (interface := recalled(source, Interface)) is not None:
        return Opset(interface.opset)
    kinds = {type(op) for _, op in source.walk() if isinstance(op, OnnxOp)}
    versions = sorted(range(OLDEST, NEWEST + 1), key=lambda version: abs(version - _USUAL))
    return Opset(max(versions, key=lambda version: sum(is_in(x, version) for x in kinds)))


def is_in(kind: type[OnnxOp], version: int) -> bool:
    """Whether an op is the one that its name means in a version."""
    schema = _schema(kind.schema.name, version)
    return schema is not None and schema.since_version == kind.schema.since_version


@functools.lru_cache(8192)
def _schema(name: str, version: int) -> OpSchema | None:
    return onnx.defs.get_schema(name, version) if onnx.defs.has(name, version) else None


def op_class(name: str, version: int) -> type[OnnxOp] | None:
    schema = _schema(name, version)
    return None if schema is None else _generated(name, schema.since_version)


def class_named(text: str) -> type[OnnxOp] | None:
    """The class that a text or a pickle names, as in "Add_14"."""
    found = re.fullmatch(r"([A-Za-z0-9]+)_([0-9]{1,3})", text)
    kind = op_class(found[1], int(found[2])) if found else None
    return kind if kind is not None and kind.__qualname__ == text else None


def __getattr__(name: str) -> type[OnnxOp]:
    if (kind := class_named(name)) is None:
        raise AttributeError(name)
    return kind


@functools.cache
def _generated(name: str, version: int) -> type[OnnxOp]:
    schema = onnx.defs.get_schema(name, version)
    members: dict[str, Any] = {
        "__module__": __name__,
        "__qualname__": f"{name}_{version}",
        "__doc__": schema.doc,
        "schema": schema,
        "formal_inputs": {field_name(x.name): x for x in schema.inputs},
        "attributes": {field_name(key): x for key, x in sorted(schema.attributes.items())},
    }
    fields = _operand_fields(schema) | _attribute_fields(schema) | _output_fields(schema)
    # A field with no default must come before those that have one.
    fields = dict(sorted(fields.items(), key=lambda item: not item[1].is_required))
    members["__annotations__"] = {key: field.annotation for key, field in fields.items()}
    members |= {key: field.declaration for key, field in fields.items()}
    if name in FAMILIES:
        return type(name, (FAMILIES[name],), members)
    members |= relations_for(name, set(fields))
    members |= {"simplify": shape_arithmetic.simplify, "estimate_work": estimate_work}
    members["commutative"] = name in _COMMUTATIVE
    if (lower := lower_method(name)) is not None:
        members["lower"] = lower
    if name in ("AveragePool", "MaxPool"):
        members["evaluate"] = evaluate_lowered
    elif name == "Dropout":
        members["observable"] = property(_is_training)
    elif _RANDOM.fullmatch(name):  # Two draws must not be merged, nor one be folded.
        members["observable"] = True
    return type(name, (OnnxOp, *[kit.ConstantSource] * (name == "ConstantOfShape")), members)


def _is_training(op: OnnxOp) -> bool:
    mode = getattr(op, "training_mode", None)
    return isinstance(mode, gk.Sym) or bool(np.any(mode))


class _Field(NamedTuple):
    annotation: Any
    declaration: Any
    is_required: bool


def field_name(name: str) -> str:
    """ONNX's name, with an underscore after it if every op has a member of that name."""
    return f"{name}_" if hasattr(gk.Op, name) else name


def _operand_fields(schema: OpSchema) -> dict[str, _Field]:
    variables: dict[str, gk.Var] = {}
    fields = {}
    for formal in schema.inputs:
        name = field_name(formal.name)
        element: Any = gk.AnyOf(*map(gk.scalar_type, dtypes_among(list(formal.types))))
        if formal.is_homogeneous and not formal.type_str.startswith("tensor("):
            element = variables.setdefault(formal.type_str, gk.Var(formal.type_str, element))
        tensor, is_required = Tensor(element), formal.option != _OPTION.Optional
        options: dict[str, Any] = {} if is_required else {"default": None}
        if formal.option == _OPTION.Variadic:  # A loop that never runs gives its inputs back.
            declared = gk.operands(tensor, aliased=schema.name in FAMILIES)
            fields[name] = _Field(gk.Operands, declared, True)
        elif is_sizing(schema.name, name):
            fields[name] = _Field(Any, gk.mixed(tensor, **options), is_required)
        else:
            declared = gk.operand(tensor, reads=schema.name not in ("Shape", "Size"), **options)
            fields[name] = _Field(gk.Operand, declared, is_required)
    return fields


def _attribute_fields(schema: OpSchema) -> dict[str, _Field]:
    fields = {}
    for key, attribute in sorted(schema.attributes.items(), reverse=schema.name == "If"):
        name, annotation = field_name(key), _ANNOTATIONS.get(kind_of(attribute))
        if kind_of(attribute) == AttributeProto.GRAPH:
            fields[name] = _Field(gk.Block, gk.block(repeats=schema.name != "If"), True)
        elif annotation is None:  # A sparse tensor or a type, which graphkit has no values of.
            continue
        elif attribute.required:
            fields[name] = _Field(annotation, gk.param(), True)
        elif attribute.default_value.type:
            default = parameter_value(attribute.default_value)
            fields[name] = _Field(annotation, gk.param(default=default), False)
        else:
            fields[name] = _Field(annotation | None, gk.param(default=None), False)
    return fields


def _output_fields(schema: OpSchema) -> dict[str, _Field]:
    """`rank` is the model's word on a result whose rank cannot be inferred."""
    fields: dict[str, _Field] = {}
    if schema.name in FAMILIES:
        return fields
    if schema.max_output > 1:
        least = gk.param(default=max(schema.min_output, 1))
        fields["outputs"] = _Field(int | tuple[bool, ...], least, False)
    return fields | {"rank": _Field(int | None, gk.param(default=None), False)}


def parameter_value(attribute: AttributeProto) -> Any:
    """The value of an attribute that holds numbers or strings."""

    def plain(item: Any) -> Any:
        if isinstance(item, float):
            return float(str(np.float32(item)))  # The shortest digits that mean the same.
        return item.decode() if isinstance(item, bytes) else item

    value = helper.get_attribute_value(attribute)
    return tuple(map(plain, value)) if isinstance(value, list) else plain(value)
