"""Identities that hold bit for bit, and the folding of index arithmetic."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from graphkit.ir import Op, Scalar, Sym, constant, index
from graphkit.ir.op import INPUT
from graphkit.ir.types import refines
from graphkit.ops import Add, Cast, FloorDiv, Mod, Mul, Neg, Not, Sub
from graphkit.passes import rule
from graphkit.passes.patterns import RuleSet


def _keeps_type(x: Sym, root: Sym) -> bool:
    return refines(x.type, root.type)


def _real(x: Sym, root: Sym) -> bool:
    # A complex infinity times 1 is NaN.
    return _keeps_type(x, root) and x.numeric.kind != "c"


def _integer(x: Sym, root: Sym) -> bool:
    # -0.0 + 0 is 0.0.
    return _keeps_type(x, root) and x.numeric.kind in "iu"


def _one_integer(x: Sym, root: Sym) -> bool:
    # NaN differs from itself, and an array would need a shape.
    scalar = isinstance(x.type, Scalar) and isinstance(root.type, Scalar)
    return scalar and x.numeric.kind in "iu" and root.numeric.kind in "biu" and _cannot_fail(x)


def _cannot_fail(sym: Sym, depth: int = 4) -> bool:
    """Whether no error is lost with `sym`: `a[i] * 0` must still raise for a bad index."""
    op = sym.op
    if op is INPUT:
        return True
    return depth > 0 and not op.may_fail() and all(_cannot_fail(x, depth - 1) for x in op.inputs)


def _indices(x: Sym, y: Sym) -> bool:
    return x.type is index and y.type is index


def _round_trip(x: Sym, via: Scalar, root: Sym) -> bool:
    return _keeps_type(x, root) and via.kind == x.numeric.kind and np.can_cast(x.dtype, via.dtype)


def _same(x: Sym) -> Sym:
    return x


def _zero(root: Sym) -> Any:
    return root.numeric.element.python(0)


def _one(root: Sym) -> Any:
    return root.numeric.element.python(1)


@functools.cache
def identities() -> RuleSet:
    """The rules of `Simplify`. They are read on first use, to keep importing cheap."""
    table: list[tuple[str, Any, Any, Any]] = [
        ("x * 1", lambda x: x * 1, _same, _real),
        ("x / 1", lambda x: x / 1, _same, _real),
        ("x ** 1", lambda x: x**1, _same, _real),
        ("x - 0", lambda x: x - 0, _same, _real),
        ("x + -0.0", lambda x: x + -0.0, _same, _real),
        ("x + 0", lambda x: x + 0, _same, _integer),
        ("x // 1", lambda x: x // 1, _same, _integer),
        ("x | 0", lambda x: x | 0, _same, _integer),
        ("x ^ 0", lambda x: x ^ 0, _same, _integer),
        ("x << 0", lambda x: x << 0, _same, _integer),
        ("x >> 0", lambda x: x >> 0, _same, _integer),
        ("x & x", lambda x: x & x, _same, _keeps_type),
        ("x | x", lambda x: x | x, _same, _keeps_type),
        ("+x", lambda x: +x, _same, _keeps_type),
        ("-(-x)", lambda x: Neg(-x), _same, _keeps_type),
        ("~~x", lambda x: ~~x, _same, _keeps_type),
        ("not not x", lambda x: Not(Not(x)), _same, _keeps_type),  # type: ignore[arg-type]
        ("cast to the same type", lambda x, to: Cast(x, to), _same, _keeps_type),
        ("cast and back", lambda x, via, to: Cast(Cast(x, via), to), _same, _round_trip),  # type: ignore[arg-type]
        ("x * 0", lambda x: x * 0, _zero, _one_integer),
        ("x % 1", lambda x: x % 1, _zero, _one_integer),
        ("x - x", lambda x: x - x, _zero, _one_integer),
        ("x ^ x", lambda x: x ^ x, _zero, _one_integer),
        ("x != x", lambda x: x != x, _zero, _one_integer),
        ("x < x", lambda x: x < x, _zero, _one_integer),
        ("x > x", lambda x: x > x, _zero, _one_integer),
        ("x == x", lambda x: x == x, _one, _one_integer),
        ("x <= x", lambda x: x <= x, _one, _one_integer),
        ("x >= x", lambda x: x >= x, _one, _one_integer),
        ("(x + y) - y", lambda x, y: (x + y) - y, _same, _indices),
        ("(x - y) + y", lambda x, y: (x - y) + y, _same, _indices),
        ("y - (y - x)", lambda x, y: y - (y - x), _same, _indices),
    ]
    return RuleSet(rule(left, right, when=when, name=name) for name, left, right, when in table)


class _Line(NamedTuple):
    """`base * scale + offset`, and how many ops it was written with."""

    base: Sym | None
    scale: int
    offset: int
    cost: int


_DEPTH = 3
_LARGEST = 2**31  # Beyond it, a folded coefficient might outgrow 64 bits where no value did.
_AFFINE = frozenset([Add, Sub, Mul, Neg, FloorDiv, Mod])


def fold_affine(op: Op) -> Any:
    """Emit arithmetic on one Python int as `x * scale + offset`, if that takes fewer ops."""
    line = _combine(op, _DEPTH)
    if line is None or max(abs(line.scale), abs(line.offset)) >= _LARGEST:
        return None
    base, scale, offset, cost = line
    if base is None or not scale:
        return offset
    if cost <= (1 if scale == -1 else (scale != 1) + (offset != 0)):
        return None
    if scale == -1:
        return offset - base if offset else -base
    scaled = base if scale == 1 else base * scale
    return scaled + offset if offset > 0 else scaled - -offset if offset else scaled


def _line(sym: Sym, depth: int) -> _Line:
    if (value := constant(sym)) is not None:
        return _Line(None, 0, value, 0)
    return (_combine(sym.op, depth) if depth else None) or _Line(sym, 1, 0, 0)


def _combine(op: Op, depth: int) -> _Line | None:
    kind, first = type(op), op.inputs[0] if op.inputs else None
    if kind not in _AFFINE or first is None or not _indices(first, op.inputs[-1]):
        return None
    a = _line(first, depth - 1)
    if kind is Neg:
        return _Line(a.base, -a.scale, -a.offset, a.cost + 1)
    b = _line(op.inputs[1], depth - 1)
    cost = a.cost + b.cost + 1
    if kind is Add or kind is Sub:
        if a.scale and b.scale and a.base is not b.base:
            return None
        sign = 1 if kind is Add else -1
        base = a.base if a.scale else b.base
        return _Line(base, a.scale + sign * b.scale, a.offset + sign * b.offset, cost)
    if kind is Mul and not a.scale:
        a, b = b, a
    if b.scale:
        return None
    n = b.offset
    if kind is Mul:
        return _Line(a.base, a.scale * n, a.offset * n, cost)
    if not n or a.scale % n:
        return None
    if kind is Mod:
        return _Line(None, 0, a.offset % n, cost)
    return _Line(a.base, a.scale // n, a.offset // n, cost)
