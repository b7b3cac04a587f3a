"""Statements that compute, for all lanes at once.

Python's scalars are not ufuncs: they give way to NumPy's types, never wrap, and raise where an
array would hold NaN or an infinity. Each such rule becomes a cast or a check here.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.analyzers.naming import statement_name
from graphkit.ir import (
    Op,
    Scalar,
    Sym,
    UnsupportedError,
    as_sym,
    bool_,
    constant,
    dim,
    emit,
    f64,
    index,
)
from graphkit.ops.elementwise import is_weak, may_overflow
from graphkit.ops.lanes import AsInPython, FromParts, MathEach
from graphkit.ops.scalars import MATH_UFUNCS, MakeComplex
from graphkit.ops.ufuncs import half_power_is_root
from graphkit.transformers.vectorize import integers
from graphkit.transformers.vectorize.contraction import total
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import WHOLE, choose
from graphkit.transformers.vectorize.nest import Blocked

_OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(["log", "log2", "log10"], lambda x: x <= 0),
    "log1p": lambda x: x <= -1,
    **dict.fromkeys(["sin", "cos", "tan"], lambda x: np.isinf(x)),
    **dict.fromkeys(["asin", "acos"], lambda x: abs(x) > 1),
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
}
_OVERFLOWS = {"exp", "exp2", "expm1", "sinh", "cosh"}
_NEVER_FAILS = {"cbrt", "tanh", "fabs", "degrees", "radians", "hypot", "copysign", "atan", "atan2"}
_NEVER_FAILS |= {"asinh", "isnan", "isinf", "isfinite", "nextafter"}
_ROUNDS = {"floor", "ceil", "trunc"}


def compute(frame: Frame, sym: Sym, values: dict[Sym, Sym]) -> Sym:
    """Emit a statement whose operands have these values, not all the same in every lane."""
    op = sym.op
    if isinstance(op, ops.Reduction | ops.MatMul | ops.Scan | ops.Call):
        return _along_axes(frame, sym, [frame.lift(values[x], x.ndim, x.ndim) for x in op.inputs])
    if isinstance(op, ops.FromItems) and sym.ndim == 1 and sym.numeric.kind in "fc":
        items = ops.empty((*frame.sizes, len(op.items)), sym.dtype)
        for at, item in enumerate(op.items):
            ops.assign(items[..., at], frame.lift(values[item]) if isinstance(item, Sym) else item)
        return items
    args = [frame.lift(values[x], x.ndim, sym.ndim) for x in op.inputs]
    result = _elementwise(frame, sym, args)
    if result.dtype != sym.dtype:
        raise unsupported(sym)
    return result


def unsupported(sym: Sym) -> Blocked:
    return Blocked(f"{statement_name(sym)} has no form for whole arrays")


def _elementwise(frame: Frame, sym: Sym, args: list[Sym]) -> Sym:
    op = sym.op
    match op:
        case ops.Ufunc() | ops.ApplyUfunc() if hasattr(op, "ufunc"):  # A user's may have none.
            return _ufunc(frame, sym, op.ufunc, args)
        case ops.Extremum() if op.a.type is op.b.type and sym.numeric.kind != "c":
            return _extremum(frame, isinstance(op, ops.ScalarMax), *args)
        case ops.Cast(x, to) if isinstance(x.type, Scalar):
            return convert(frame, args[0], x.type, to)
        case ops.Not():
            return ~ops.cast(args[0], bool_)
        case ops.MathCall():
            return _math(frame, sym, op.function, args)
        case ops.Round(x, None) if x.numeric.kind in "fi":
            return _to_integer(frame, np.rint, args[0])
        case MakeComplex() if all(x.numeric.kind != "c" for x in args):
            return emit(FromParts(*(frame.array(ops.cast(x, f64)) for x in args)))
        case ops.Part(x) if isinstance(x.type, Scalar):
            part = emit(op.with_inputs(args))
            return emit(ops.Copy(part)) if frame.shown_by(args[0]) else part
        case ops.Elementwise() | ops.Copy():
            cast = (
                ops.cast(x, sym.dtype) if _is_weak_array(old, x) else x
                for old, x in zip(op.inputs, args)
            )
            if isinstance(op, ops.Where | ops.Clip) and not may_overflow(op):
                return emit(op.with_inputs(cast))
            if not any(map(_is_weak_array, op.inputs, args)) and (
                frame.mask is None or not op.may_fail()
            ):
                return emit(op.with_inputs(args))
    raise unsupported(sym)


def _is_weak_array(old: Sym, new: Sym) -> bool:
    return is_weak(old) and new.ndim > 0 and old.dtype != bool


def _ufunc(frame: Frame, sym: Sym, ufunc: np.ufunc, args: list[Sym]) -> Sym:
    op = sym.op
    in_python = is_weak(sym)
    if in_python:
        integers.before_operator(frame, sym, args)
        if integers.may_round(frame, op) or _follows_annex_g(sym):
            exact = emit(AsInPython(ufunc, *args))
            _check_python_operator(frame, sym, args, exact)
            return exact
        wanted = np.result_type(sym.dtype, *(x.dtype for x in op.inputs))
        dtypes = [wanted] * len(args)
    else:
        given = [
            x.numeric.element.python if is_weak(x) and x.dtype != bool else x.dtype
            for x in op.inputs
        ]
        dtypes = list(ufunc.resolve_dtypes((*given, None)))
    if isinstance(op, ops.Compare) and all(x.numeric.kind in "biu" for x in op.inputs):
        return emit(op.with_inputs(args))  # Integers compare by value, whatever their dtypes.
    for at, (old, dtype) in enumerate(zip(op.inputs, dtypes)):
        checked = args[at].ndim or (frame.mask is not None and may_overflow(op))
        if is_weak(old) and checked:
            args[at] = convert(frame, args[at], old.numeric.element, Scalar(dtype))
    if len(args) == 2 and frame.neutral.intersection(args) and not isinstance(op, ops.Compare):
        term = ops.cast(args[args[0] in frame.neutral], sym.dtype)
        return -term if isinstance(op, ops.Sub) and term.dtype != bool else term
    if (
        sym.ndim
        and frame.mask is not None
        and isinstance(op, ops.Elementwise)
        and op.may_misalign()
    ):
        _require_aligned(frame, sym)
    if isinstance(op, ops.Pow) and sym.numeric.kind in "iu" and op.may_fail() and not in_python:
        frame.flush_checks()  # It raises for a negative exponent.
        args[1] = frame.where_active(ops.cast(args[1], sym.dtype), 0, sym.ndim)
    result = _power(op, *args) if ufunc is np.power else emit(op.with_inputs(args))
    if in_python:
        _check_python_operator(frame, sym, args, result)
    return result


def _follows_annex_g(sym: Sym) -> bool:
    """Python 3.14 leaves a real operand real, and looks for infinities in a product's NaNs."""
    op = sym.op
    if sys.version_info < (3, 14) or sym.numeric.kind != "c":
        return False
    is_mixed = any(x.numeric.kind != "c" for x in op.inputs)
    return isinstance(op, ops.Mul | ops.Div) or (isinstance(op, ops.Add | ops.Sub) and is_mixed)


def _power(op: Op, base: Sym, exponent: Sym) -> Sym:
    """NumPy takes some powers of 0.5 with `sqrt`, which differs from `pow` at -inf and -0.0."""
    result = emit(op.with_inputs([base, exponent]))
    is_half = constant(exponent) == 0.5
    if result.numeric.kind not in "fc" or exponent.numeric.kind != "f":
        return result
    if constant(exponent) is not None and not is_half:
        return result
    base = ops.cast(base, result.dtype)
    if half_power_is_root(op):
        half = emit(ops.Sqrt(base))
    elif result.numeric.kind == "f":
        half = ops.where(base == -np.inf, np.inf, abs(np.sqrt(base) if is_half else result))
    else:
        return emit(ops.ApplyUfunc(np.power, (base, ops.cast(exponent, result.dtype))))
    return half if is_half else ops.where(exponent == 0.5, half, result)


def _require_aligned(frame: Frame, sym: Sym) -> None:
    """Shapes that do not broadcast must not raise in a branch that no lane takes."""
    patterns = frame.nest.patterns
    for back in range(1, sym.ndim + 1):
        spans = [patterns.region(x).spans for x in sym.op.inputs if x.ndim >= back]
        sizes = [span[-back][1] for span in spans if span[-back][1] != 1]
        for a, b in itertools.pairwise(sizes):
            if not frame.guards.require(a - b, b - a):
                raise Blocked("arrays in a branch may differ in shape")


def _check_python_operator(frame: Frame, sym: Sym, args: list[Sym], result: Sym) -> None:
    op, a, b = sym.op, args[0], args[-1]
    known = constant(b)
    if isinstance(op, ops.Division) and not known:
        frame.fail_if(b == 0, ZeroDivisionError, "division by zero")
    if isinstance(op, ops.Shift) and (known is None or known < 0):
        frame.fail_if(b < 0, ValueError, "negative shift count")
    if isinstance(op, ops.Pow) and sym.type is not index:
        if sym.numeric.kind == "c" and known not in (2, 3):
            raise Blocked("Python raises complex numbers to a power in its own way")
        if known is None or known < 0:
            divides = (a == 0) & (b < 0) & np.isfinite(b)
            frame.fail_if(divides, ZeroDivisionError, "zero to a negative power")
        if known is None or known % 1:
            turns_complex = (a < 0) & np.isnan(result) & np.isfinite(b)
            frame.fail_if(turns_complex, UnsupportedError, "a negative float to a fractional power")
        overflows = np.isinf(result) & np.isfinite(a)
        frame.fail_if(
            overflows if known is not None and math.isfinite(known) else overflows & np.isfinite(b),
            OverflowError,
            "result too large",
        )
    elif isinstance(op, ops.Abs) and a.numeric.kind == "c":
        frame.fail_if(np.isinf(result) & np.isfinite(a), OverflowError, "absolute value too large")
    elif sym.type is index:
        integers.check_result(frame, sym, a, b, result)


def _extremum(frame: Frame, greater: bool, a: Sym, b: Sym) -> Sym:
    """`b if b > a else a`. A NaN wins only on the left."""
    if a.numeric.kind != "f" or (constant(b) is not None and not math.isnan(constant(b))):
        return emit((ops.Maximum if greater else ops.Minimum)(a, b))
    if constant(a) is not None and not math.isnan(constant(a)):
        return emit((ops.Fmax if greater else ops.Fmin)(a, b))
    return ops.where(b > a if greater else b < a, b, a)


def _math(frame: Frame, sym: Sym, name: str, args: list[Sym]) -> Sym:
    if any(x.numeric.kind == "c" for x in args) or name in ("factorial", "comb", "perm", "lcm"):
        raise unsupported(sym)
    if name in _ROUNDS:
        return _to_integer(frame, MATH_UFUNCS[name], args[0])
    has_rule = name in _OUTSIDE_DOMAIN or name in _OVERFLOWS or name in _NEVER_FAILS
    if not has_rule or len(args) != MATH_UFUNCS[name].nin:
        frame.flush_checks()
        return emit(MathEach(name, [frame.where_active(x, 2) for x in args]))
    args = [ops.cast(x, f64) for x in args]
    result: Sym = MATH_UFUNCS[name](*args)
    if name in _OUTSIDE_DOMAIN:
        frame.fail_if(_OUTSIDE_DOMAIN[name](*args), ValueError, "math domain error")
    elif name in _OVERFLOWS:
        frame.fail_if(np.isinf(result) & np.isfinite(args[0]), OverflowError, "math range error")
    return result


def _to_integer(frame: Frame, rounding: np.ufunc, value: Sym) -> Sym:
    rounded = rounding(value) if value.numeric.kind == "f" else value
    return convert(frame, rounded, value.numeric.element, index)


def convert(frame: Frame, value: Sym, source: Scalar, target: Scalar) -> Sym:
    """Convert lanes of `source` scalars as `int(x)`, `np.int8(x)` or a store would."""
    if source.kind == "c" and target.kind not in "cb":
        raise Blocked("it converts a complex number to a real one")
    if source is index and target.kind in "fc" and not np.can_cast(f64.dtype, target.dtype):
        value = ops.cast(value, f64)  # It is rounded twice.
    is_narrower = target.kind in "iu" and not np.can_cast(source.dtype, target.dtype)
    if is_narrower and (source.weak or target.weak):
        wrong = check_fits(frame, value, target)
        if not value.ndim:  # A scalar would raise even if no lane counts.
            value = choose(wrong, as_sym(0), value)
    return ops.cast(value, target.dtype)


def check_fits(frame: Frame, value: Sym, target: Scalar) -> Sym:
    """Fail for the numbers that a type of integer cannot hold, and return which they are."""
    limits = np.iinfo(target.dtype)
    if value.numeric.kind == "f":
        value = ops.cast(value, f64)
        frame.fail_if(np.isnan(value), ValueError, "cannot convert float NaN to integer")
        wrong: Any = (np.trunc(value) < float(limits.min)) | (value >= limits.max + 1.0)
    else:
        wrong = (value < limits.min) | (value > limits.max)
    if target is index:
        frame.overflow_if(wrong)
    else:
        frame.fail_if(wrong, OverflowError, f"a number is out of bounds for {target.dtype}")
    return as_sym(wrong)


def _along_axes(frame: Frame, sym: Sym, args: list[Sym]) -> Sym:
    """A reduction, scan or product of the arrays that each lane has."""
    op, rank = sym.op, frame.rank
    rounds = not isinstance(op, ops.Max | ops.Min | ops.ArgReduction | ops.Scan)
    if frame.conflicts.exact and rounds and sym.numeric.kind in "fc":
        raise Blocked("exact=True keeps the order in which NumPy adds up each array")
    if isinstance(op, ops.MatMul) and max(x.ndim for x in op.inputs) <= 2 and sym.dtype != bool:
        return _product(frame, sym, *(ops.cast(x, sym.dtype) for x in args))
    if isinstance(op, ops.Scan):
        return emit(op.replace(array=args[0], axis=op.axis + rank))
    if isinstance(op, ops.Call) and op.function == "linalg.norm" and len(op.args) == 1:
        if not op.kwargs and op.inputs[0].numeric.kind == "f":
            return emit(ops.Sqrt(total(args[0] * args[0], range(rank, args[0].ndim))))
    if not isinstance(op, ops.Reduction) or (isinstance(op, ops.ArgReduction) and op.axes[1:]):
        raise unsupported(sym)
    spans = frame.nest.patterns.region(op.array).spans
    if (
        frame.mask is not None
        and op.may_fail()
        and not frame.guards.require(*(n - 1 for _, n in spans))
    ):
        raise Blocked("an array in a branch may be empty")
    axes = tuple(axis + rank for axis in op.axes)
    if isinstance(op, ops.Sum) and not op.keepdims and op.array.dtype == sym.dtype:
        return total(args[0], axes)
    return emit(op.replace(array=args[0], axes=axes))


def _product(frame: Frame, sym: Sym, a: Sym, b: Sym) -> Sym:
    lanes = (WHOLE,) * frame.rank
    rows, columns = (x.ndim - 1 for x in sym.op.inputs)
    inner = [frame.nest.patterns.region(x).spans[at][1] for x, at in zip(sym.op.inputs, (-1, 0))]
    if not frame.guards.require(inner[0] - inner[1], inner[1] - inner[0]):
        if frame.mask is not None:
            raise Blocked("arrays in a branch may differ in shape")
        emit(
            ops.Check(
                dim(a, a.ndim - 1) == dim(b, frame.rank), "shapes are not aligned", ValueError
            )
        )
    a = a[..., None] if columns else a
    b = b[(*lanes, None)] if rows else b
    return total(a * b, [frame.rank + rows])
