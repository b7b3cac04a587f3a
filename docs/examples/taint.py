"""A taint analysis: which results and printed values depend on a secret, and how.

`FlagPropagation` follows values, loops, views and conditions. The pass names only where a flag
starts and what stops it.
"""

import numpy as np

import graphkit as gk
from graphkit import ops


class Declassify(gk.Op):
    """The same number, which may now be made public."""

    x: gk.Operand = gk.operand(gk.f64)
    result = gk.f64

    def evaluate(self, x):
        return x


@gk.primitive
def declassify(x):
    return gk.emit(Declassify(x))


class Taint(gk.FlagPropagation):
    def is_source(self, sym):
        return sym is self.program["salaries"]

    def is_barrier(self, sym):
        return isinstance(sym.op, Declassify)


class Leaks(gk.Traversal):
    """For each way out of the program that a secret reaches, the chain that leads there."""

    def preprocess(self, program):
        self.sinks = list(program.results)

    def visit(self, sym, op):
        if isinstance(op, ops.Print):
            self.sinks.append(sym)

    def postprocess(self, program):
        tainted = self.analysis(Taint)
        return {sym: tainted.why(sym) for sym in self.sinks if sym in tainted}


def payroll(salaries, ages):
    table = np.zeros((2, 4))
    table[0] = ages
    oldest = table.max()
    pay = table[1]
    for i in range(4):
        pay[i] = salaries[i]
        if salaries[i] > 100.0:
            print("a high earner")
    largest = table.max()
    average = declassify(salaries.mean())
    return oldest, largest, average


program = gk.stage(payroll, gk.f64[4], gk.f64[4])
leaks = Leaks().run(program)
for sink, chain in leaks.items():
    print(f"{sink.location} leaks:")
    for line in dict.fromkeys(sym.location.text for sym in chain[1:]):
        print(f"    {line}")

assert [sink.location.text for sink in leaks] == ["largest = table.max()", 'print("a high earner")']
assert "pay[i] = salaries[i]" in [sym.location.text for sym in leaks[program["largest"]][1:]]
