"""ASAP and ALAP scheduling of a block, and a pass that puts it in scheduled order.

`Ordering` says which statements each one must follow, by value or through memory.
"""

from dataclasses import dataclass

import numpy as np

import graphkit as gk
from graphkit import ops
from graphkit.analyzers import Ordering, critical_path
from graphkit.testing import assert_preserves

LATENCIES = {ops.Const: 0, ops.Load: 2, ops.Mul: 3, ops.Div: 8}


def latency(sym):
    return LATENCIES.get(type(sym.op), 1)


@dataclass
class Slot(gk.Metadata):
    """The first and the last cycle in which a statement can start."""

    asap: int
    alap: int
    survives = True


class Schedule(gk.Transformer):
    """Give each statement of the body a `Slot`, and start each as late as possible."""

    def transform_block(self, block, inputs):
        if block is not self.program.body:
            return self.inline(block, *inputs)
        order = self.analysis(Ordering)
        asap = {}
        for sym, before in order.items():
            asap[sym] = max((asap[x] + latency(x) for x in before), default=0)

        length = max((asap[sym] + latency(sym) for sym in order), default=0)
        alap = {sym: length - latency(sym) for sym in order}
        for sym, _ in reversed(block):
            for x in order[sym]:
                alap[x] = min(alap[x], alap[sym] - latency(x))

        self.transform_statements(sorted(order, key=alap.get))
        for sym in order:
            self[sym].set(Slot(asap[sym], alap[sym]))
        return [self[sym] for sym in block.results]


def update(state, a, b):
    offset = a + b
    old = state[0]
    state[0] = a / b
    new = state[0]
    product = new * old
    return product + offset


arguments = np.ones(1), np.float64(3), np.float64(4)
program = assert_preserves(Schedule(), gk.stage(update, *arguments), *arguments)
for sym, op in program.body:
    print(f"{sym.name:8} {type(op).__name__:6} {sym.get(Slot)}")

assert program["new"].get(Slot) == Slot(9, 9)  # It waits for the store, which waits for a / b.
assert program["old"].get(Slot) == Slot(0, 6)  # It must be done before the store.
assert program["offset"].get(Slot) == Slot(0, 13)

path = critical_path(program, latency=latency)
assert path.length == 15
assert all(sym.get(Slot).asap == sym.get(Slot).alap for sym in path)
