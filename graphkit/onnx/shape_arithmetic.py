"""Working out the small tensors that a model computes from shapes.

    s = Shape(x)                       # x is f32[8, ?, 384]
    n = Gather(s, [0])          ->     y = Reshape(x, (8, -1))
    y = Reshape(x, Concat(n, [-1]))

A dynamic size is held as a marker, which passes through the ops that only move elements. Whatever
comes out with no marker in it is a constant.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import graphkit as gk
from graphkit import Sym, kit
from graphkit.onnx.nodes import OnnxOp, is_sizing
from graphkit.onnx.tensors import value_of

_DYNAMIC = -(2**62) - 12345
_MOVING = {"Concat", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
_MOST_SIZES, _MOST_SCALES, _DEEPEST = 64, 8, 4
_LONGEST = 4096  # Of an input that is made static.


def simplify(op: OnnxOp) -> Any:
    """A constant, or the op with more of its sizes static, or None."""
    if (value := known_result(op)) is not None:
        return value
    changed = with_static_sizes(op)
    return None if changed is op else gk.emit(changed)


def with_static_sizes(op: OnnxOp) -> OnnxOp:
    """The op with the values of its constant axes and sizes in the place of their symbols."""
    changes = {}
    for name in (x for x in op.formal_inputs if is_sizing(op.schema.name, x)):
        value = getattr(op, name)
        static = _static(value, in_parts=name == "shape")
        if kit.exact_key(static) != kit.exact_key(value):
            changes[name] = static
    return op.replace(**changes) if changes else op


def _static(value: Any, in_parts: bool) -> Any:
    if isinstance(value, tuple):
        return tuple(y for x in value for y in (_items(x) if isinstance(x, Sym) else None) or [x])
    if not isinstance(value, Sym) or value.ndim > 1:
        return value
    if (items := _items(value)) is not None:
        return items if value.ndim else items[0]
    made = value.definition
    if in_parts and isinstance(made, OnnxOp) and made.schema.name == "Concat":
        parts = [_items(x) or (x,) * (x.type is gk.i64[1]) for x in made.inputs]
        if all(parts) and any(type(part[0]) is int for part in parts):
            return sum(parts, ())
    return value


def _items(sym: Sym) -> tuple[Any, ...] | None:
    """The elements of a constant: Python's for int64 and bool, and NumPy's otherwise."""
    if math.prod(n or 0 for n in sym.numeric.shape) > _LONGEST or (array := value_of(sym)) is None:
        return None
    return tuple(array.ravel().tolist() if array.dtype in (np.int64, np.bool_) else array.flat)


def known_result(op: OnnxOp) -> gk.NDArray | None:
    found = _result(op, _DEEPEST)
    return None if found is None or _has_marker(found) else found


def _result(op: OnnxOp, depth: int) -> gk.NDArray | None:
    name = op.schema.name
    if name == "Shape":
        sizes = op.data.numeric.shape[getattr(op, "start", 0) : getattr(op, "end", None)]
        return np.array([_DYNAMIC if size is None else size for size in sizes], np.int64)
    if name == "Size":
        return None if None in op.data.numeric.shape else np.array(math.prod(op.data.shape))
    if op.blocks or op.observable or len(op.output_types) > 1 or not is_small(op.output_types[0]):
        return None
    values = {}
    for at, sym in enumerate(op.inputs):
        value = _contents(sym, depth) if is_small(sym.numeric) else None
        is_moved = name == "Concat" or (name in _MOVING and at == 0)
        if value is None or (_has_marker(value) and not is_moved):
            return None
        values[sym] = value
    try:
        with np.errstate(all="ignore"):
            return np.asarray(op.evaluate(*op.arguments(values.__getitem__)))
    except Exception:
        return None  # Failing is left to a run.


def _contents(sym: Sym, depth: int) -> gk.NDArray | None:
    made = sym.definition
    if isinstance(made, OnnxOp) and depth and made.schema.name in ("Shape", *_MOVING):
        return _result(made, depth - 1)
    return value_of(sym)


def _has_marker(array: gk.NDArray) -> bool:
    return array.dtype == np.int64 and _DYNAMIC in array


def is_small(type: gk.Array | gk.Scalar) -> bool:
    """Whether it could hold sizes, or scales for them. Weights are left as the model has them."""
    size = math.prod(math.inf if n is None else n for n in type.shape)
    if type.dtype in (np.int64, np.bool_):
        return size <= _MOST_SIZES
    return size <= _MOST_SCALES and len(type.shape) <= 1
