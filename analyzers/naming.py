"""What a remark calls a statement: what its author wrote, and never one of graphkit's classes."""

from __future__ import annotations

from graphkit import Op, Sym, ops
from graphkit.kit import MakeGenerator, is_standard
from graphkit.ops import Draw, Opaque, Print


def operation_name(op: Op) -> str | None:
    """The function that an op calls, or a user's own name for it, if it has either."""
    if not is_standard(op):
        return type(op).__name__
    match op:
        case ops.Invoke():
            return f"the call of {op.callee}"
        case Print():
            return "print"
        case MakeGenerator():
            return "np.random.RandomState" if op.legacy else "np.random.default_rng"
        case Draw():
            return f"{'np.random' if op.is_legacy else 'Generator'}.{op.method}"
        case Opaque():
            return getattr(op.function, "__name__", None)
        case ops.MathCall():
            return f"math.{op.function}"
        case ops.Call():
            return op.title
        case ops.Invocation() | ops.CallInPlace():
            return f"np.{op.function}"  # type: ignore[union-attr]
        case ops.Ufunc() if op.operator is None:
            return f"np.{op.ufunc.__name__}"
        case ops.ApplyUfunc():
            return op.ufunc.__name__
    return None


def on_line(what: str, sym: Sym) -> str:
    return what if sym.location is None else f"{what} on line {sym.location.line}"


def statement_name(sym: Sym) -> str:
    """As `np.sort on line 12`, or else the text of the line."""
    name, place = operation_name(sym.op), sym.location
    return on_line(name or (f"`{place.text}`" if place and place.text else "an operation"), sym)
