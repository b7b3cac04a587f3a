"""ONNX's tensor types as graphkit's, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, TypeProto, helper

import graphkit as gk
from graphkit import Sym, kit

Dims: TypeAlias = Sequence[int | str | None]
"""A shape as ONNX has it, in which a dynamic dimension may have a name."""

_SUPPORTED = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES: dict[int, gk.DType] = {
    helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in map(np.dtype, _SUPPORTED.split())
}


class ModelError(gk.GraphkitError, ValueError):
    """A model cannot be loaded, or a program cannot be exported."""


class Tensor(gk.Constraint):
    """An array of these elements, or a NumPy scalar, which stands for a tensor of rank 0."""

    def __init__(self, element: Any) -> None:
        self.element = element

    def match(self, value: Any, bindings: Any) -> bool:
        is_tensor = isinstance(value, gk.Array) or (isinstance(value, gk.Scalar) and not value.weak)
        return is_tensor and bool(bindings.match(self.element, value.element))

    def __repr__(self) -> str:
        return f"a tensor of {self.element!r}"


def dtypes_among(type_names: Sequence[str]) -> list[gk.DType]:
    """Those that graphkit has, of a schema's names such as "tensor(float)"."""
    names = {f"tensor({TensorProto.DataType.Name(code).lower()})": x for code, x in DTYPES.items()}
    return [dtype for name, dtype in names.items() if name in type_names]


def dtype_of(code: int) -> gk.DType:
    if code not in DTYPES:
        is_known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code).lower() if is_known else code
        raise ModelError(f"elements of type {name} are not supported")
    return DTYPES[code]


def element_of(type: TypeProto) -> gk.DType:
    kind = type.WhichOneof("value") or "tensor_type"
    if kind != "tensor_type":
        raise ModelError(f"{kind.removesuffix('_type').replace('_', ' ')} values are not supported")
    return dtype_of(type.tensor_type.elem_type)


def dims_of(type: TypeProto) -> Dims | None:
    """None if even the rank is unknown. Some exporters write -1 for a dynamic size."""
    if not type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in type.tensor_type.shape.dim
    )


def agree(a: Dims, b: Dims) -> bool:
    """Whether two shapes may be the same."""
    static = [(m, n) for m, n in zip(a, b) if isinstance(m, int) and isinstance(n, int)]
    return len(a) == len(b) and all(m == n for m, n in static)


def array_type(dtype: gk.DType, dims: Dims) -> gk.Array:
    return gk.Array(dtype, tuple(size if isinstance(size, int) else None for size in dims))


def type_proto(dtype: gk.DType, dims: Dims) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), dims)


def value_of(sym: Sym) -> gk.NDArray | None:
    """The contents of a symbol that is a constant."""
    return None if kit.constants_behind(sym) is None else np.asarray(kit.constant_value(sym))


def emit_constant(array: gk.NDArray) -> Sym:
    """A number for rank 0, so that patterns can match it by value. An array is not copied."""
    return gk.emit(gk.ops.ArrayConst(array)) if array.ndim else gk.as_sym(array[()])
