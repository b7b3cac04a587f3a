"""What a program needs before it is written as a graph: only ONNX's ops, and only those in use."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper

import graphkit as gk
from graphkit import Op, Sym, kit, ops
from graphkit.onnx.lowerings.entrywise import UFUNCS
from graphkit.onnx.nodes import OnnxOp
from graphkit.onnx.schemas import Opset, op_class
from graphkit.onnx.tensors import ModelError

SAME_VALUE = (ops.Copy, ops.ShapeCast)
"""ONNX has no memory and no static types, so these are their operands."""

_WRITABLE = (OnnxOp, ops.Const, ops.ArrayConst, ops.Project, *SAME_VALUE)
_NAMES = {ufunc: name for name, ufunc in UFUNCS.items()} | {np.divide: "Div", np.power: "Pow"}
_NAMES |= {np.maximum: "Max", np.minimum: "Min"}


def in_use(program: gk.Program) -> set[Sym]:
    """What the results need. ONNX cannot check a condition, so checks are left out."""
    for sym, op in program.walk():
        if op.has_writes or (op.observable and not isinstance(op, ops.Check | OnnxOp)):
            raise refusal(sym, "ONNX has no ops with effects")

    def through(sym: Sym) -> list[Sym]:
        return [*sym.op.inputs, *(x for block in sym.op.blocks for x in block.results)]

    return kit.needed(program.results, through)


def refusal(sym: Sym, reason: str) -> ModelError:
    statement = f"{kit.format_value(sym)} = {type(sym.op).__name__}"
    return ModelError(f"cannot export {statement}: {reason}")


def in_dialect(program: gk.Program, version: int) -> gk.Program:
    """The program with ONNX's ops for the standard ones that a rule such as `x + x` emits."""
    used = in_use(program)
    foreign = [x for x, op in program.walk() if x in used and not isinstance(op, _WRITABLE)]
    if not foreign:
        return program
    raising = _Raise(set(foreign), Opset(version))
    raised = raising.run(program)
    if raising.refused is not None:
        raise raising.refused
    return raised


class _Raise(gk.Transformer):
    def __init__(self, foreign: set[Sym], opset: Opset) -> None:
        self.foreign, self.opset = foreign, opset
        self.refused: ModelError | None = None

    def transform(self, sym: Sym, op: Op) -> Sym | None:
        if sym not in self.foreign or self.refused is not None:
            return None
        try:
            raised = self._raised(sym, op) if isinstance(sym.type, gk.Array) else None
            if raised is not None:
                return gk.convert(gk.emit(raised), sym.type)
            self.refused = refusal(sym, "it is not one of ONNX's ops")
        except gk.VerificationError as error:
            self.refused = refusal(sym, str(error))
        return None

    def _raised(self, sym: Sym, op: Op) -> Any:
        onnx = self.opset
        match op:
            case ops.Ufunc() if op.ufunc in _NAMES:
                kind: Any = op_class(_NAMES[op.ufunc], onnx.version)
                given = [x.numeric.element.python(1) for x in op.inputs]
                dtype = np.result_type(*given) if sym.dtype == np.bool_ else sym.dtype
                values = [self._cast(x, dtype) for x in op.inputs]
                is_variadic = _NAMES[op.ufunc] in ("Max", "Min")
                return kind and (kind(values) if is_variadic else kind(*values))
            case ops.Where(condition, a, b) if onnx.version >= 9:
                choices = self._cast(a, sym.dtype), self._cast(b, sym.dtype)
                return onnx.Where(self._cast(condition, np.dtype(bool)), *choices)
            case ops.MatMul(a, b):
                return onnx.MatMul(self._cast(a, sym.dtype), self._cast(b, sym.dtype))
            case ops.Cast(x):
                return onnx.Cast(x, helper.np_dtype_to_tensor_dtype(sym.dtype))
            case ops.Transpose(x, axes):
                return onnx.Transpose(x, axes)
            case ops.Reshape(x, shape) if all(type(size) is int and size for size in shape):
                return onnx.Reshape(x, shape)
        return None

    def _cast(self, sym: Sym, dtype: gk.DType) -> Sym:
        if (number := gk.constant(sym)) is not None:
            return gk.as_sym(dtype.type(number))
        if sym.dtype == dtype:
            return sym
        return gk.emit(self.opset.Cast(sym, helper.np_dtype_to_tensor_dtype(dtype)))
