"""Library calls and draws, printed as the user wrote them, with a quick test of what they give."""

from __future__ import annotations

import functools
import keyword
from typing import Any

from graphkit import ops
from graphkit.backends.numpy.expressions import Code, atom, tree
from graphkit.backends.numpy.names import Names
from graphkit.ir import Array, Scalar, Sym, TupleType, Type, unit
from graphkit.ir.op import is_standard
from graphkit.ops.library import declarations


def direct_call(sym: Sym, code: Code) -> str | None:
    """None for any other statement. A user's function also has its shape rule checked."""
    op: Any = sym.op
    if not is_standard(op) or not isinstance(op, ops.Call | ops.CallInPlace | ops.Draw):
        return None
    op = sym.op
    if not all(x.isascii() and x.isidentifier() and not keyword.iskeyword(x) for x in op.kwargs):
        return None
    if isinstance(op, ops.Draw):
        if op.shuffled is not None:
            return None
        function = f"{atom(code, op.generator)}.{op.method}"
    elif op.function in declarations.ADDED or declarations.function_named(op.function) is None:
        return None
    else:
        function = code.names.literal(declarations.function_named(op.function))
    first = [op.array] if isinstance(op, ops.CallInPlace) else []
    arguments = [tree(code, x) for x in (*first, *op.args)]
    arguments += [f"{name}={tree(code, x)}" for name, x in op.kwargs.items()]
    return f"{function}({', '.join(arguments)})"


def type_test(sym: Sym, names: Names) -> str | None:
    """A line that makes sure of a result's type, unless that is certain."""
    op: Any = sym.op
    if sym.type is unit or (isinstance(op, ops.Draw) and op.is_common and not sym.type.mutable):
        return None
    name = names[sym]
    return f"if {_differs(name, sym.type, names)}: {name} = {checked(sym, name, names)}"


def checked(sym: Sym, value: str, names: Names) -> str:
    """An expression that makes sure of a result's type, at the price of a call."""
    op: Any = sym.op
    check = functools.partial(op.checked, op.method if isinstance(op, ops.Draw) else op.title)
    return f"{names.bind(check, 'checked')}({value})"


def _differs(value: str, type: Type, names: Names) -> str:
    """It may hold of a value that has the type after all."""
    if isinstance(type, Scalar):
        return f"type({value}) is not {names.literal(type.python)}"
    if isinstance(type, Array):
        shape = f"ndim != {len(type.shape)}" if None in type.shape else f"shape != {type.shape}"
        tests = [
            f"type({value}) is not np.ndarray",
            f"{value}.dtype != {names.literal(type.dtype)}",
        ]
        sizes = enumerate(type.shape if None in type.shape else ())
        static = [f"{value}.shape[{axis}] != {n}" for axis, n in sizes if n is not None]
        return " or ".join([*tests, f"{value}.{shape}", *static])
    if not isinstance(type, TupleType):
        return "True"
    items = [_differs(f"{value}[{at}]", item, names) for at, item in enumerate(type.items)]
    return " or ".join([f"not isinstance({value}, tuple) or len({value}) != {len(items)}", *items])
