"""The Python for one op. An op with no printer here is run through its own `evaluate`."""

from __future__ import annotations

import functools
import math
from typing import Any, Protocol

import numpy as np

from graphkit import ops
from graphkit.backends.numpy.names import Names, printable
from graphkit.backends.numpy.runtime import LONG
from graphkit.ir import Array, Block, Op, Scalar, Sym, constant, index, type_of
from graphkit.ir.op import is_standard
from graphkit.ops.arguments.slicing import is_whole
from graphkit.ops.elementwise import is_weak
from graphkit.ops.fused import SumOfProducts
from graphkit.ops.loop_level import Comment
from graphkit.passes.uses import Uses

_SMALL_ARRAY = 256

_LONGEST_TABLE = 1024


class Compound(str):
    """An expression that needs parentheses to be an operand."""


class Statement(str):
    """A line that is not an expression."""


class Code(Protocol):
    names: Names
    uses: Uses

    def use(self, value: Sym | Block) -> str:
        """An expression for an operand. It must be evaluated exactly once."""

    def variable(self, sym: Sym) -> str:
        """An expression for an operand that may be evaluated any number of times."""


def atom(code: Code, sym: Sym) -> str:
    text = code.use(sym)
    return f"({text})" if isinstance(text, Compound) else text


def tree(code: Code, value: Any) -> str:
    """An expression for nested tuples, lists, dicts and slices of symbols and static values."""
    if isinstance(value, Sym | Block):
        return code.use(value)
    if isinstance(value, slice):
        return f"slice{tree(code, (value.start, value.stop, value.step))}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{tree(code, k)}: {tree(code, x)}" for k, x in value.items()) + "}"
    if not isinstance(value, tuple | list):
        return code.names.literal(value)
    items = ", ".join([tree(code, item) for item in value])
    if hasattr(value, "_make"):
        return f"{code.names.literal(type(value))}({items})"
    return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"


def _subscript(code: Code, array: Sym, entries: tuple[Any, ...]) -> str:
    def entry(item: Any) -> str:
        if not isinstance(item, slice):
            return str(item) if type(item) is int else tree(code, item)
        parts = ["" if x is None else entry(x) for x in (item.start, item.stop, item.step)]
        return ":".join(parts).removesuffix(":")

    return f"{atom(code, array)}[{', '.join([entry(item) for item in entries]) or '()'}]"


def _call(function: str, *arguments: str, out: str | None = None) -> str:
    return f"{function}({', '.join([*arguments, *([f'out={out}'] if out else [])])})"


@functools.singledispatch
def expression(op: Op, sym: Sym, code: Code, out: str | None) -> str:
    """`out` names a buffer for the result, which may be None at run time."""
    function = code.names.bind(op.evaluate, type(op).__name__.lower())
    return _call(function, *[tree(code, x) for x in op.arguments(lambda x: x)], out=out)


def _default(op: Op, sym: Sym, code: Code, out: str | None) -> str:
    return expression.dispatch(object)(op, sym, code, out)


def print_op(sym: Sym, code: Code, out: str | None) -> str:
    return (expression if is_standard(sym.op) else _default)(sym.op, sym, code, out)


@expression.register
def _ufunc(op: ops.Ufunc, sym: Sym, code: Code, out: str | None) -> str:
    if isinstance(op, ops.Pow) and not _plain_power(op, out):
        return _default(op, sym, code, out)
    if out or op.operator is None:
        arguments = [_zero_d(op, x, code) or code.use(x) for x in op.inputs]
        return _call(code.names.literal(op.ufunc), *arguments, out=out)
    if not op.symbol:
        return _call(op.operator.__name__, code.use(op.inputs[0]))
    operands = [_zero_d(op, x, code) or atom(code, x) for x in op.inputs]
    return Compound(f" {op.symbol} ".join(operands) if operands[1:] else op.symbol + operands[0])


def _zero_d(op: ops.Ufunc, operand: Sym, code: Code) -> str | None:
    """A Python number as a 0-d array. Beside a small array, converting it is half of the time."""
    value = constant(operand)
    if not isinstance(op, ops.Add | ops.Sub | ops.Mul | ops.Div) or type(value) not in (int, float):
        return None
    other = op.b if operand is op.a else op.a
    if not other.ndim or other.dtype not in (np.float32, np.float64) or not abs(value) < 2**24:
        return None
    if math.prod(size or math.inf for size in other.numeric.shape) > _SMALL_ARRAY:
        return None
    name = f"array_{value}".replace("-", "minus_")
    return code.names.bind(np.array(value, other.dtype), name)


def _plain_power(op: ops.Pow, out: str | None) -> bool:
    """Whether `**` is certain to give the type that was inferred."""
    mixed = op.a.dtype == bool or (not is_weak(op.b) and op.b.dtype != op.a.dtype)
    if out or (isinstance(op.a.type, Array) and mixed):
        return False
    if not (is_weak(op.a) and is_weak(op.b)):
        return True
    base, exponent = constant(op.a), constant(op.b)
    if op.b.type is index:
        return op.a.numeric.kind in "fc" or (exponent is not None and exponent >= 0)
    return isinstance(base, int | float) and base >= 0


@expression.register
def _cast(op: ops.Cast, sym: Sym, code: Code, out: str | None) -> str:
    if out:
        return _default(op, sym, code, out)
    if _looks_up_table(op.x, code) or _is_table_index(op, sym, code):
        return code.use(op.x)
    if isinstance(op.x.type, Scalar):
        return _call(code.names.literal(op.to.python), code.use(op.x))
    return f"{atom(code, op.x)}.astype({code.names.literal(op.to.dtype)})"


@expression.register
def _where(op: ops.Where, sym: Sym, code: Code, out: str | None) -> str:
    if out:
        return _default(op, sym, code, out)
    operands = list(map(code.use, op.inputs))
    if op.condition.ndim != 1 or sym.ndim != 1 or (sym.numeric.shape[0] or LONG) < LONG:
        return _call("np.where", *operands)
    evaluate = code.names.bind(op.evaluate, "where")
    return _call("runtime.select", *operands, evaluate, code.names.literal(sym.dtype))


@expression.register
def _math(op: ops.MathCall, sym: Sym, code: Code, out: str | None) -> str:
    return _call(f"math.{op.function}", *map(code.use, op.values))


@expression.register
def _extremum(op: ops.Extremum, sym: Sym, code: Code, out: str | None) -> str:
    if op.a.type is not op.b.type:
        return _default(op, sym, code, out)
    a, b = code.variable(op.a), code.variable(op.b)
    return Compound(f"{b} if {b} {'<' if isinstance(op, ops.ScalarMin) else '>'} {a} else {a}")


@expression.register
def _undefined(op: ops.Undefined, sym: Sym, code: Code, out: str | None) -> str:
    is_scalar = isinstance(op.type, Scalar)
    return code.names.literal(op.evaluate()) if is_scalar else _default(op, sym, code, out)


@expression.register
def _not(op: ops.Not, sym: Sym, code: Code, out: str | None) -> str:
    return Compound(f"not {atom(code, op.x)}")


@expression.register
def _invoke(op: ops.Invoke, sym: Sym, code: Code, out: str | None) -> str:
    return _call(code.variable(op.function), *map(code.use, op.args))


@expression.register
def _dim(op: ops.Dim, sym: Sym, code: Code, out: str | None) -> str:
    return f"{atom(code, op.array)}.shape[{op.axis}]"


@expression.register
def _project(op: ops.Project, sym: Sym, code: Code, out: str | None) -> str:
    return f"{atom(code, op.source)}[{op.position}]"


@expression.register
def _tuple(op: ops.MakeTuple, sym: Sym, code: Code, out: str | None) -> str:
    return tree(code, op.items)


@expression.register
def _shape_cast(op: ops.ShapeCast, sym: Sym, code: Code, out: str | None) -> str:
    return _default(op, sym, code, out) if op.may_fail() else code.use(op.array)


@expression.register
def _load(op: ops.Load, sym: Sym, code: Code, out: str | None) -> str:
    if _looks_up_table(sym, code):
        table = code.names.bind(tuple(op.array.op.value.tolist()), "table")  # type: ignore[attr-defined]
        return f"{table}[{tree(code, op.indices[0])}]"
    return _subscript(code, op.array, op.indices)


def _looks_up_table(sym: Sym, code: Code) -> bool:
    """Whether it reads a constant row only to make a Python number, as a tuple's item is read."""
    op = sym.op
    if type(op) is not ops.Load or type(op.array.op) is not ops.ArrayConst or op.array.ndim != 1:
        return False
    is_short = op.array.op.value.size <= _LONGEST_TABLE and sym.dtype.kind in "biuf"
    made = type_of(sym.dtype.type().item())
    casts = [x for x in code.uses[sym] if type(x.op) is ops.Cast and x.type is made]
    return is_short and len(casts) == code.uses.counts[sym]


def _is_table_index(op: ops.Cast, sym: Sym, code: Code) -> bool:
    """A tuple takes NumPy's integers as they are."""
    if sym.type is not index or not isinstance(op.x.type, Scalar) or op.x.type.kind not in "iu":
        return False
    return sum(_looks_up_table(x, code) for x in code.uses[sym]) == code.uses.counts[sym]


@expression.register
def _view(op: ops.Subscript, sym: Sym, code: Code, out: str | None) -> str:
    entries = list(op.index)
    while sym.ndim and len(entries) > 1 and is_whole(entries[-1]):
        entries.pop()
    return _subscript(code, op.array, (*entries, *[...] * (not sym.ndim)))


@expression.register
def _gather(op: ops.Gather, sym: Sym, code: Code, out: str | None) -> str:
    return _subscript(code, op.array, op.index)


@expression.register
def _transpose(op: ops.Transpose, sym: Sym, code: Code, out: str | None) -> str:
    return atom(code, op.array) + (".T" if op.axes == (1, 0) else f".transpose({op.axes})")


@expression.register
def _reshape(op: ops.Reshape, sym: Sym, code: Code, out: str | None) -> str:
    return f"{atom(code, op.array)}.reshape({tree(code, op.shape)})"


@expression.register
def _creation(op: ops.Empty | ops.Zeros, sym: Sym, code: Code, out: str | None) -> str:
    if out or op.like is not None:
        return _default(op, sym, code, out)
    return _call(f"np.{type(op).__name__.lower()}", tree(code, op.shape), tree(code, op.dtype))


@expression.register
def _full(op: ops.Full, sym: Sym, code: Code, out: str | None) -> str:
    if out or op.like is not None:
        return _default(op, sym, code, out)
    return _call("np.full", tree(code, op.shape), code.use(op.value), tree(code, op.dtype))


@expression.register
def _items(op: ops.FromItems, sym: Sym, code: Code, out: str | None) -> str:
    return _call("np.array", tree(code, op.items), tree(code, op.dtype))


@expression.register
def _apply(op: ops.ApplyUfunc, sym: Sym, code: Code, out: str | None) -> str:
    return _call(code.names.literal(op.ufunc), *map(code.use, op.values), out=out)


@expression.register
def _copy(op: ops.Copy, sym: Sym, code: Code, out: str | None) -> str:
    return _default(op, sym, code, out) if out else f"{atom(code, op.array)}.copy({op.order!r})"


@expression.register
def _ravel(op: ops.Ravel, sym: Sym, code: Code, out: str | None) -> str:
    return f"{atom(code, op.array)}.ravel()"


@expression.register
def _arange(op: ops.Arange, sym: Sym, code: Code, out: str | None) -> str:
    return _call("np.arange", *[tree(code, x) for x in (*op.bounds, op.dtype)])


@expression.register
def _matmul(op: ops.MatMul, sym: Sym, code: Code, out: str | None) -> str:
    if isinstance(op, ops.Dot):
        return _call(f"{atom(code, op.a)}.dot", code.use(op.b), out=out)
    if out:
        return _call("np.matmul", *map(code.use, op.inputs), out=out)
    return Compound(f"{atom(code, op.a)} @ {atom(code, op.b)}")


@expression.register
def _reduction(op: ops.Reduction, sym: Sym, code: Code, out: str | None) -> str:
    is_mean = isinstance(op, ops.Mean) or (isinstance(op, SumOfProducts) and op.averaged)
    if not (_divides_plainly(op) if is_mean else op.ufunc is not None):
        return _default(op, sym, code, out)
    if not is_mean:
        return reduction(op.ufunc or np.add, op, op.dtype, code, out)
    sizes = [(axis, op.array.numeric.shape[axis]) for axis in op.axes]
    factors = [f"{code.variable(op.array)}.shape[{axis}]" for axis, n in sizes if n is None]
    count = " * ".join(factors + [str(n) for _, n in sizes if n is not None]) or "1"
    total = reduction(np.add, op, op.dtype, code, out)
    return _call("np.divide", total, count, out=out) if out else Compound(f"{total} / ({count})")


def _divides_plainly(op: ops.Reduction) -> bool:
    """Whether the mean is just the sum over the count, without `np.mean`'s overhead."""
    count = math.prod(op.array.numeric.shape[axis] or math.inf for axis in op.axes)
    is_exact = op.array.dtype == np.float64 or (op.array.dtype == np.float32 and count < 2**24)
    return op.dtype is None and is_exact


def reduction(ufunc: np.ufunc, op: ops.Reduction, dtype: Any, code: Code, out: str | None) -> str:
    if isinstance(op, SumOfProducts) and op.other is not None:
        terms = f"{atom(code, op.array)} * {atom(code, op.other)}"
    else:
        terms = code.use(op.array)
    arguments = [terms, str(op.axes[0] if len(op.axes) == 1 else op.axes)]
    arguments += [] if dtype is None else [tree(code, dtype)]
    arguments += ["keepdims=True"] * op.keepdims
    return _call(f"{code.names.literal(ufunc)}.reduce", *arguments, out=out)


@expression.register
def _store(op: ops.Store, sym: Sym, code: Code, out: str | None) -> str:
    return Statement(f"{_subscript(code, op.array, op.indices)} = {code.use(op.value)}")


@expression.register
def _scatter(op: ops.Scatter, sym: Sym, code: Code, out: str | None) -> str:
    return Statement(f"{_subscript(code, op.array, op.index)} = {code.use(op.value)}")


@expression.register
def _assign(op: ops.Assign, sym: Sym, code: Code, out: str | None) -> str:
    target = atom(code, op.array)
    is_view_here = isinstance(op.array.op, ops.Subscript) and op.array.ndim and target.endswith("]")
    return Statement(f"{target}{'[...]' * (not is_view_here)} = {code.use(op.value)}")


@expression.register
def _comment(op: Comment, sym: Sym, code: Code, out: str | None) -> str:
    return Statement(f"# {printable(op.text)}")


@expression.register
def _check(op: ops.Check, sym: Sym, code: Code, out: str | None) -> str:
    error = _call(code.names.literal(op.error), code.names.literal(op.message))
    return Statement(f"if not {atom(code, op.condition)}: raise {error}")


@expression.register
def _raise(op: ops.Raise, sym: Sym, code: Code, out: str | None) -> str:
    values = [tree(code, value) for value in op.values]
    return Statement(f"raise {_call(code.names.literal(op.error), *values)}")
