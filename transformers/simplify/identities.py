"""Identities that hold bit for bit, and the folding of index arithmetic."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from graphkit import AnyOf, Array, Op, Rule, Scalar, Sym, constant, index, rule
from graphkit.analyzers.loops.affine import Affine, arithmetic
from graphkit.kit import INPUT, refines
from graphkit.ops import Add, Cast, Const, FloorDiv, Mod, Mul, Neg, Not, Sub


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
def identities() -> tuple[Rule, ...]:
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
    numeric = AnyOf(Scalar, Array)  # The operators of a user's type may mean anything.
    return tuple(rule(a, b, when=when, name=name, types=numeric) for name, a, b, when in table)


_DEPTH = 3
_LARGEST = 2**31  # Beyond it, a folded coefficient might outgrow 64 bits where no value did.
_AFFINE = frozenset([Add, Sub, Mul, Neg, FloorDiv, Mod])


def fold_affine(op: Op) -> Any:
    """Emit arithmetic on one Python int as `x * scale + offset`, if that takes fewer ops."""
    found = _expanded(op, _DEPTH) if _may_shorten(op) else None
    if found is None or any(abs(n) >= _LARGEST for n in found[0].terms.values()):
        return None
    line, cost = found
    if line.constant is not None:
        return line.constant
    (atom,) = line.atoms
    base, scale, offset = atom.sym, line.terms[atom,], line.terms.get((), 0)
    if cost <= (1 if scale == -1 else (scale != 1) + (offset != 0)):
        return None
    if scale == -1:
        return offset - base if offset else -base
    scaled = base if scale == 1 else base * scale
    return scaled + offset if offset > 0 else scaled - -offset if offset else scaled


def _may_shorten(op: Op) -> bool:
    """A quick test, as most arithmetic is on several unknowns and is as short as it can be."""
    if type(op) not in _AFFINE:
        return False
    unknown = [x for x in op.inputs if type(x.op) is not Const]
    is_step = [type(x.op) in _AFFINE and _has_one_unknown(x.op) for x in unknown]
    return any(is_step) or (isinstance(op, Mul) and 0 in map(constant, op.inputs))


def _has_one_unknown(op: Op) -> bool:
    a, b = op.inputs[0], op.inputs[-1]
    return a is b or type(a.op) is Const or type(b.op) is Const


def _expanded(op: Op, depth: int) -> tuple[Affine, int] | None:
    """The op as a line in one unknown, and how many ops that was written with."""
    if not depth or type(op) not in _AFFINE or not _indices(op.inputs[0], op.inputs[-1]):
        return None
    parts = [_expanded(x.op, depth - 1) or (_leaf(x), 0) for x in op.inputs]
    if isinstance(op, Mul) and all(line.constant is None for line, _ in parts):
        return None
    line = arithmetic(op, [line for line, _ in parts])
    if line is None or len(line.terms.keys() - {()}) > 1:
        return None
    return line, 1 + sum(cost for _, cost in parts)


def _leaf(sym: Sym) -> Affine:
    return Affine.of(sym) if constant(sym) is None else Affine(constant(sym))
