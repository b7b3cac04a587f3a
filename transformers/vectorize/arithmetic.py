"""Statements that compute, for all lanes at once.

Python's scalars are not ufuncs: they give way to NumPy's types, never wrap, and raise where an
array would hold NaN or an infinity. Each such rule becomes a cast or a check here.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphkit import Op, Refusal, Scalar, Sym, as_sym, bool_, constant, emit, f64, index, ops
from graphkit.kit import (
    MATH_UFUNCS,
    AsInPython,
    declared_form,
    half_power_is_root,
    is_weak,
    leaves,
    may_overflow,
)
from graphkit.ops import FromParts, MakeComplex, MathEach
from graphkit.transformers.scalar_errors import (
    MATH_WITH_RULES,
    conversion_errors,
    math_errors,
    operator_errors,
)
from graphkit.transformers.vectorize import integers
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lane_forms import along_lanes
from graphkit.transformers.vectorize.lifted import choose
from graphkit.transformers.vectorize.nest import unsupported

_ROUNDS = {"floor", "ceil", "trunc"}


def compute(frame: Frame, sym: Sym, values: dict[Sym, Sym]) -> Sym:
    """Emit a statement whose operands have these values, not all the same in every lane."""
    op = sym.op
    if isinstance(op, ops.MatMul) or declared_form(op, "lane") is not None:
        return along_lanes(frame, sym, [frame.lift(values[x], x.ndim, x.ndim) for x in op.inputs])
    if isinstance(op, ops.FromItems) and sym.numeric.kind in "fc":
        items = ops.empty((*frame.sizes, *sym.shape), sym.dtype)
        for at, item in zip(np.ndindex(*sym.shape), leaves(op.items)):
            value = frame.lift(values[item]) if isinstance(item, Sym) else item
            ops.assign(items[(..., *at)], value)
        return items
    args = [frame.lift(values[x], x.ndim, sym.ndim) for x in op.inputs]
    result = _elementwise(frame, sym, args)
    if result.dtype != sym.dtype:
        raise unsupported(sym)
    return result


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
    if not is_weak(sym):
        given = [
            x.numeric.element.python if is_weak(x) and x.dtype != bool else x.dtype
            for x in op.inputs
        ]
        return _applied(frame, sym, ufunc, args, ufunc.resolve_dtypes((*given, None)))
    integers.before_operator(frame, sym, args)
    if integers.may_round(frame, op) or _follows_annex_g(sym):
        result = emit(AsInPython(ufunc, *args))
    else:
        common = np.result_type(sym.dtype, *(x.dtype for x in op.inputs))
        result = _applied(frame, sym, ufunc, args, [common] * len(args))
    if not frame.neutral.intersection(args):
        _check_python_operator(frame, sym, args, result)
    return result


def _applied(
    frame: Frame, sym: Sym, ufunc: np.ufunc, args: list[Sym], dtypes: Sequence[Any]
) -> Sym:
    """Emit the ufunc. The Python numbers among `args` are replaced by ones of its `dtypes`."""
    op = sym.op
    if isinstance(op, ops.Compare) and all(x.numeric.kind in "biu" for x in op.inputs):
        return emit(op.with_inputs(args))  # Integers compare by value, whatever their dtypes.
    for at, (old, dtype) in enumerate(zip(op.inputs, dtypes)):
        if is_weak(old) and (args[at].ndim or (frame.mask is not None and may_overflow(op))):
            args[at] = convert(frame, args[at], old.numeric.element, Scalar(dtype))
    if len(args) == 2 and frame.neutral.intersection(args) and not isinstance(op, ops.Compare):
        term = ops.cast(args[args[0] in frame.neutral], sym.dtype)
        return -term if isinstance(op, ops.Sub) and term.dtype != bool else term
    _spare_idle_lanes(frame, sym, args)
    return _power(op, *args) if ufunc is np.power else emit(op.with_inputs(args))


def _spare_idle_lanes(frame: Frame, sym: Sym, args: list[Sym]) -> None:
    """Keep NumPy from raising for the sake of a lane that does not count."""
    op = sym.op
    if (
        sym.ndim
        and frame.mask is not None
        and isinstance(op, ops.Elementwise)
        and op.may_misalign()
    ):
        _require_aligned(frame, sym)
    if isinstance(op, ops.Pow) and sym.numeric.kind in "iu" and op.may_fail() and not is_weak(sym):
        frame.flush_checks()  # It raises for a negative exponent.
        args[1] = frame.where_active(ops.cast(args[1], sym.dtype), 0, sym.ndim)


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
                raise Refusal("arrays in a branch may differ in shape")


def _check_python_operator(frame: Frame, sym: Sym, args: list[Sym], result: Sym) -> None:
    is_power = isinstance(sym.op, ops.Pow)
    if is_power and sym.numeric.kind == "c" and constant(args[1]) not in (2, 3):
        raise Refusal("Python raises complex numbers to a power in its own way")
    if not (is_power and sym.type is index):  # Its exponent is known not to be negative.
        for error in operator_errors(sym.op, result, *args):
            frame.fail_if(*error)
    if sym.type is index:
        integers.check_result(frame, sym, args[0], args[-1], result)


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
    ufunc = None if name == "pow" else MATH_UFUNCS.get(name)  # NumPy's power takes shortcuts.
    if ufunc is None or name not in MATH_WITH_RULES or len(args) != ufunc.nin:
        frame.flush_checks()
        return emit(MathEach(name, [frame.where_active(x, 2) for x in args]))
    args = [ops.cast(x, f64) for x in args]
    result: Sym = ufunc(*args)
    for error in math_errors(name, result, *args):
        frame.fail_if(*error)
    return result


def _to_integer(frame: Frame, rounding: np.ufunc, value: Sym) -> Sym:
    rounded = rounding(value) if value.numeric.kind == "f" else value
    return convert(frame, rounded, value.numeric.element, index)


def convert(frame: Frame, value: Sym, source: Scalar, target: Scalar) -> Sym:
    """Convert lanes of `source` scalars as `int(x)`, `np.int8(x)` or a store would."""
    if source.kind == "c" and target.kind not in "cb":
        raise Refusal("it converts a complex number to a real one")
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
    for wrong, error, message in conversion_errors(target, value):
        if error is OverflowError and target is index:
            frame.overflow_if(wrong)
        else:
            frame.fail_if(wrong, error, message)
    return as_sym(wrong)
