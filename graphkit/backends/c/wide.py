"""Products of Python ints that are cut down again at once, as in `(a * b + c) % m`.

They are held in 128 bits, so hashes and modular arithmetic do not overflow on the way.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from graphkit import ops
from graphkit.backends.c.expressions import Preamble, require_none
from graphkit.ir import Op, Program, Sym, constant, index
from graphkit.transformers.scalar_errors import OVERFLOW, operator_errors

_SUMS: dict[type[Op], str] = {ops.Add: "add", ops.Sub: "sub"}
_CUTS = (ops.Mod, ops.FloorDiv, ops.RightShift, ops.BitAnd)


def wide_values(program: Program, fitting: set[Sym]) -> set[Sym]:
    """The products, and the sums of them, that only other such sums and `_CUTS` use."""
    statements = list(program.walk())
    narrow = fitting.union(program.results)
    for _, op in statements:
        narrow.update(*(block.results for block in op.blocks))
    for sym, op in reversed(statements):
        taken = _wide_operands(sym, op, sym not in narrow)
        # A value from another block may have to reach a thread, through a slot of 64 bits.
        narrow.update(x for x in op.inputs if x not in taken or x.scope is not sym.scope)
    wide: set[Sym] = set()
    for sym, op in statements:
        grows = type(op) is ops.Mul or (type(op) in _SUMS and not wide.isdisjoint(op.inputs))
        if grows and _is_integer(sym) and sym not in narrow:
            wide.add(sym)
    return wide


def _is_integer(sym: Sym) -> bool:
    return all(x.type is index for x in (sym, *sym.op.inputs))


def _wide_operands(sym: Sym, op: Op, may_be_wide: bool) -> set[Sym]:
    if not _is_integer(sym):
        return set()
    if type(op) is ops.BitAnd or (type(op) in _SUMS and may_be_wide):
        return set(op.inputs)
    return {op.inputs[0]} - {op.inputs[1]} if type(op) in _CUTS else set()


def wide_expression(op: Op, operands: Sequence[str], before: Preamble) -> str:
    """C of type `i128` for a wide value."""
    a, b = operands
    if type(op) is ops.Mul:
        return f"(i128){a} * {b}"
    fits = f"!__builtin_{_SUMS[type(op)]}_overflow((i128){a}, (i128){b}, &(i128){{0}})"
    before.require(fits, OverflowError, OVERFLOW)
    return f"(i128){a} {'+' if type(op) is ops.Add else '-'} {b}"


def cut_expression(op: Op, operands: Sequence[str], before: Preamble) -> str:
    """C of type `i64` for an op that cuts a wide value down."""
    a, b = operands
    require_none(
        functools.partial(operator_errors, op), [(index, "0"), (index, a), (index, b)], before
    )
    if type(op) is ops.BitAnd:
        value = f"({a} & {b})"
    elif type(op) is ops.RightShift:
        value = f"({a} >> ((u64){b} < 127 ? {b} : 127))"
    else:
        if type(op) is ops.Mod:
            modulus = constant(op.b) or 0
            is_mask = modulus > 0 and modulus.bit_count() == 1
            return f"(i64){a} & ({b} - 1)" if is_mask else f"gk_wide_mod({a}, {b})"
        value = f"gk_wide_floordiv({a}, {b})"
    before.require(f"gk_fits({value})", OverflowError, OVERFLOW)
    return f"(i64){value}"
