"""Python's ints, which have no limit, in lanes of 64 bits.

Where a bound follows from the values on entry to the nest, the guard checks it. An int that comes
from data is checked as it is computed, and a strip in which one does not fit is given up.
"""

from __future__ import annotations

import numpy as np

from graphkit import Op, Refusal, Sym, as_sym, constant, f64, index, ops
from graphkit.analyzers.loops.ranges import Interval
from graphkit.kit import EXACT_IN_FLOAT, is_weak
from graphkit.transformers.vectorize.entry_tests import LARGEST_INT, LaneGuards
from graphkit.transformers.vectorize.frame import Frame

ROUGHLY_LARGEST = 2.0**63 * (1 - 1e-6)
"""The limit for an estimate in floats."""
_FITS = Interval(-LARGEST_INT - 1, LARGEST_INT)


def require_fitting_inputs(guards: LaneGuards) -> None:
    """Have the guard see that the ints from outside the nest fit, where lanes will hold them."""
    nest = guards.nest
    loop = nest.loop.op
    used = [*loop.inputs[3:], *loop.blocks[0].results]
    for sym in nest.statements:
        is_numpy = isinstance(sym.op, ops.Elementwise) and not is_weak(sym)  # It converts them.
        is_access = nest.is_address(sym) or isinstance(sym.op, ops.Load | ops.Store)
        if not (is_numpy or is_access or sym in nest.hoisted):
            used += [*sym.op.inputs, *(x for block in sym.op.blocks for x in block.results)]
    for value in used:
        if (
            value.type is index
            and nest.is_invariant(value)
            and not nest.ranges[value].within(_FITS)
        ):
            guards.require_small(guards.magnitude(value))


def require_fitting_iterators(guards: LaneGuards) -> None:
    """Have the guard see that an `arange` can hold each iterator, which ends one step further."""
    nest = guards.nest
    for op in (x.op for x in (nest.loop, *nest.statements) if isinstance(x.op, ops.For)):
        at, step = nest.ranges[op.iterator], nest.ranges[op.step]
        if not Interval(at.low + step.low, at.high + step.high).within(_FITS):
            sizes = guards.magnitude(op.iterator), guards.magnitude(op.step)
            guards.require_small(sizes[0] and sizes[1] and sizes[0] + sizes[1])


def before_operator(frame: Frame, sym: Sym, args: list[Sym]) -> None:
    """Check the ints that Python has computed, as they are the same in all lanes."""
    for old, new in zip(sym.op.inputs, args):
        is_computed = new.type is index and constant(new) is None
        if is_computed and not frame.nest.is_invariant(old) and not _is_small(frame, old):
            frame.overflow_if(abs(new) > LARGEST_INT)
            frame.flush_checks()


def may_round(frame: Frame, op: Op) -> bool:
    """Whether it is `a / b` of ints, or compares an int with a float, and floats may not do."""
    ints = [x for x in op.inputs if x.type is index]
    is_quotient = isinstance(op, ops.Div) and all(x.numeric.kind in "bi" for x in op.inputs)
    is_mixed = isinstance(op, ops.Compare) and any(x.numeric.kind in "fc" for x in op.inputs)
    if not (is_quotient or is_mixed):
        return False
    sizes = [frame.guards.magnitude(x) for x in ints]
    bounds = [x for x in sizes if x is not None and sum(x.terms.values()) <= EXACT_IN_FLOAT]
    if len(bounds) < len(ints):
        return True
    for bound in bounds:
        frame.guards.require_small(bound * (LARGEST_INT // EXACT_IN_FLOAT + 1) - 1)
    return False


def check_result(frame: Frame, sym: Sym, a: Sym, b: Sym, result: Sym) -> None:
    """See that an operator on Python ints has not wrapped around."""
    op, ranges = sym.op, frame.nest.ranges
    if isinstance(op, ops.Pow) and ranges[op.b].low < 0:
        raise Refusal("an int to a negative power is a float")
    if isinstance(op, ops.Neg | ops.Abs | ops.FloorDiv):
        may_negate = not isinstance(op, ops.FloorDiv) or ranges[op.b].low < 0
        if may_negate and not _is_small(frame, sym):
            frame.overflow_if(a == np.iinfo(np.int64).min)
    elif isinstance(op, ops.Add | ops.Sub | ops.Mul | ops.Pow | ops.LeftShift):
        if not _is_small(frame, sym):
            frame.overflow_if(_wraps(frame, sym, a, b, result))


def _is_small(frame: Frame, sym: Sym) -> bool:
    guards = frame.guards
    return frame.nest.ranges[sym].within(_FITS) or guards.require_small(guards.magnitude(sym))


def _wraps(frame: Frame, sym: Sym, a: Sym, b: Sym, result: Sym) -> Sym:
    op, step = sym.op, constant(b)
    if isinstance(op, ops.Add | ops.Sub) and step is not None:
        rises = (step > 0) == isinstance(op, ops.Add)
        return result < a if rises else result > a
    if isinstance(op, ops.Add | ops.Sub):
        return as_sym((result < a) != (b < 0 if isinstance(op, ops.Add) else b > 0))
    factors = [frame.guards.magnitude(x) for x in op.inputs]
    modest = any(x is not None and sum(x.terms.values()) < 2**16 for x in factors)
    if isinstance(op, ops.Mul) and modest:
        return as_sym(abs(ops.cast(a, f64) * b) > ROUGHLY_LARGEST)
    raise Refusal("its Python ints may need more than 64 bits")  # Too likely to be worth a try.
