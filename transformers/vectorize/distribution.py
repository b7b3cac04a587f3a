"""The part of a distributed loop that stays serial.

It is a copy of its statements in a loop of their own. Values that come from the vectorized parts
are loaded from their arrays, and those that go to them are stored in new ones.
"""

from __future__ import annotations

from graphkit import Array, Refusal, Scalar, Sym, ops
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.guards import plus, times
from graphkit.kit import copy_statements, in_order, needed
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import is_uniform
from graphkit.transformers.vectorize.modes import Cluster, Plan
from graphkit.transformers.vectorize.nest import Nest


def emit_serial(frame: Frame, plan: Plan, group: Cluster, inits: list[Sym]) -> list[Sym]:
    """Emit a group of the outermost loop, and return its carried values after the loop."""
    nest = frame.nest
    sources, results = [x.source for x in group.recurrences], [x.result for x in group.recurrences]
    statements = _statements(nest, plan, group)
    used = {*results, *(x for sym in statements for x in sym.op.uses)}
    incoming = in_order(used - {*statements, plan.iterator, *sources})
    outgoing = _outgoing(nest, plan, group, statements)
    if any(not isinstance(sym.type, Scalar) for sym in outgoing):
        raise Refusal(group.reason)
    frame.flush_checks()
    frame.before_write(nest.program.aliases.footprint(plan.loop).writes)
    values = {sym: frame[sym] for sym in incoming}
    lanes = {sym: frame.spread(x) for sym, x in values.items() if not is_uniform(x, sym)}
    if any(isinstance(sym.type, Array) for sym in lanes):
        raise Refusal(group.reason)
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


def _statements(nest: Nest, plan: Plan, group: Cluster) -> list[Sym]:
    """Those of the loop's body that hold the group, and the indices and views that they use.

    Those are cheaper to work out again than to pass in arrays.
    """
    body = plan.loop.op.blocks[0]
    whole = {nest.outermost[sym] for step in group.steps for sym in step.symbols}
    own = {sym for sym in body.symbols if nest.outermost[sym] in whole}

    def is_copied(sym: Sym) -> bool:
        return sym in own or (sym.scope is body.scope and nest.is_address(sym))

    wanted = [*own, *(x.result for x in group.recurrences)]
    used = needed(wanted, lambda sym: sym.op.uses if is_copied(sym) else ())
    return [sym for sym in body.symbols if sym in used and is_copied(sym)]


def _outgoing(nest: Nest, plan: Plan, group: Cluster, statements: list[Sym]) -> list[Sym]:
    """The values of the group that the vectorized parts use, or work out an index from."""
    own = {sym for step in group.steps for sym in step.symbols}
    others = [other for other in plan.groups if other is not group]
    later = {x for other in others for step in other.steps for x in step.uses}
    later |= {x.result for other in others for x in other.recurrences}
    later |= {x for sym in own if nest.is_address(sym) for x in sym.op.inputs}
    made = [*(x.source for x in group.recurrences), *(x for x in statements if x in own)]
    return [x for x in made if x in later and not nest.is_address(x)]
