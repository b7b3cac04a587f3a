"""The part of a distributed loop that stays serial.

It is a copy of its statements in a loop of their own. Values that come from the vectorized parts
are loaded from their arrays, and those that go to them are stored in new ones.
"""

from __future__ import annotations

from graphkit import ops
from graphkit.analyzers.affine import Affine
from graphkit.ir import Array, Scalar, Sym
from graphkit.ir.copying import copy_statements
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.guards import plus, times
from graphkit.transformers.vectorize.lifted import is_uniform
from graphkit.transformers.vectorize.nest import Blocked
from graphkit.transformers.vectorize.plans import Group, Plan


def emit_serial(frame: Frame, plan: Plan, group: Group, inits: list[Sym]) -> list[Sym]:
    """Emit a group of the outermost loop, and return its carried values after the loop."""
    nest, body = frame.nest, plan.loop.op.blocks[0]
    own = {sym for step in group.steps for sym in step.symbols}
    whole = {nest.outermost[sym] for sym in own}
    chosen = {sym for sym in body.symbols if nest.outermost[sym] in whole}
    sources, results = [x.source for x in group.recurrences], [x.result for x in group.recurrences]
    used = {*results}
    for sym in reversed(body.symbols):  # Indices and views are cheaper to work out again.
        if sym in chosen or (sym in used and nest.is_address(sym)):
            chosen.add(sym)
            used.update(sym.op.uses)
    statements = [sym for sym in body.symbols if sym in chosen]
    incoming = sorted(used - chosen - {plan.iterator, *sources}, key=lambda sym: sym.time)
    others = [other for other in plan.groups if other is not group]
    later = {x for other in others for step in other.steps for x in step.uses}
    later |= {x.result for other in others for x in other.recurrences}
    later |= {x for sym in own if nest.is_address(sym) for x in sym.op.inputs}
    outgoing = [
        x
        for x in (*sources, *(x for x in statements if x in own))
        if x in later and not nest.is_address(x)
    ]
    if any(not isinstance(sym.type, Scalar) for sym in outgoing):
        raise Blocked(group.reason)
    frame.flush_checks()
    frame.before_write(nest.program.aliases.footprint(plan.loop).writes)
    values = {sym: frame[sym] for sym in incoming}
    lanes = {sym: frame.spread(x) for sym, x in values.items() if not is_uniform(x, sym)}
    if any(isinstance(sym.type, Array) for sym in lanes):
        raise Blocked(group.reason)
    arrays = {sym: ops.empty(frame.sizes, sym.dtype) for sym in outgoing}
    axis = frame.axes[Affine.of(plan.iterator).atoms[0]]
    frame.retries.after(statements)

    def iteration(place: Sym, *carried: Sym) -> list[Sym]:
        copies = values | dict(zip(sources, carried))
        copies[plan.iterator] = plus(times(place, axis.step), axis.start)
        copies |= {sym: ops.cast(array[place], sym.type) for sym, array in lanes.items()}
        copy_statements(statements, copies)
        for sym, array in arrays.items():
            array[place] = copies[sym]
        return [copies[sym] for sym in results]

    finals = ops.for_loop(0, frame.sizes[0], 1, inits, iteration)
    for sym, array in arrays.items():
        frame.bind(sym, array)
    return list(finals)
