"""The cost of the toolkit for each statement, beside xDSL and torch.fx where they are installed.

    python tests/benchmarks/toolkit.py [--statements N] [--scaling [--only NAME ...]]

The workload is a chain of 64-bit integer statements, 15% each of `x * 1`, duplicates and dead
code. Every tool must reduce it to the same number of statements. `--scaling` also times every base
class and standard pass on ten times as many; with `--only`, it times just the named ones.
Passes that would find nothing to do in that chain get one of array statements, loops and masks.
"""

import argparse
import gc
import importlib.util
import operator
import pickle
import random
import time
import tracemalloc

import numpy as np
from rich.console import Console
from rich.table import Table

import graphkit as gk
from graphkit import analyzers, ops, transformers

X, Y, ONE = range(3)


def recipe(length):
    """Steps (operator, a, b), with operands by position, and how many of them are needed."""
    choose = random.Random(0)
    steps, head, needed = [], X, 0

    def add(function, a, b):
        steps.append((function, a, b))
        return len(steps) + ONE

    while len(steps) < length:
        kind = choose.choices(["real", "one", "duplicate", "dead"], [25, 15, 15, 15])[0]
        if kind == "one":
            head = add(operator.mul, head, ONE)
        elif kind == "dead":
            add(operator.sub, Y, head)
        elif kind == "duplicate":  # Three statements, of which one is a duplicate.
            head = add(operator.mul, add(operator.add, head, Y), add(operator.add, head, Y))
            needed += 2
        else:
            head = add(choose.choice([operator.add, operator.xor]), head, X + (needed + 1) % 2)
            needed += 1
    add(operator.add, head, Y)
    return steps, needed + 1


def follow(steps, *values):
    values = list(values)
    for function, a, b in steps:
        values.append(function(values[a], values[b]))
    return values[-1]


class Graphkit:
    name = "graphkit"

    def build(self, steps):
        return gk.trace(lambda x, y: follow(steps, x, y, gk.as_sym(np.int64(1))), gk.i64, gk.i64)

    def verify(self, program):
        gk.verify(program)

    def simplify(self, program):
        return transformers.Simplify().run(program)

    def size(self, program):
        return len(program.body)


class Xdsl:
    name = "xdsl"

    def __init__(self):
        from xdsl.context import Context
        from xdsl.dialects import arith, builtin, func
        from xdsl.ir import Block, Region
        from xdsl.transforms.canonicalize import CanonicalizePass
        from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
        from xdsl.transforms.dead_code_elimination import DeadCodeElimination

        kinds = {
            operator.add: arith.AddiOp,
            operator.sub: arith.SubiOp,
            operator.mul: arith.MuliOp,
            operator.xor: arith.XOrIOp,
        }

        def build(steps):
            block = Block(arg_types=[builtin.i64] * 2)
            block.add_op(one := arith.ConstantOp.from_int_and_width(1, 64))
            values = [*block.args, one.result]
            for function, a, b in steps:
                block.add_op(op := kinds[function](values[a], values[b]))
                values.append(op.result)
            block.add_op(func.ReturnOp(values[-1]))
            signature = [builtin.i64] * 2, [builtin.i64]
            return builtin.ModuleOp([func.FuncOp("chain", signature, Region(block))])

        def simplify(module):
            for kind in CanonicalizePass, CommonSubexpressionElimination, DeadCodeElimination:
                kind().apply(Context(), module)
            return module

        self.build, self.simplify = build, simplify

    def verify(self, module):
        module.verify()

    def size(self, module):
        return len(module.ops.first.body.block.ops) - 1


class TorchFx:
    """torch.fx has no such passes of its own, so `simplify` is a loop written for this chain."""

    name = "torch"

    def __init__(self):
        from torch import fx

        self.build = lambda steps: fx.Tracer().trace(lambda x, y: follow(steps, x, y, 1))

    def verify(self, graph):
        graph.lint()

    def simplify(self, graph):
        seen = {}
        for node in list(graph.nodes):
            if node.op == "call_function":
                times_one = node.target is operator.mul and isinstance(node.args[1], int)
                same = (
                    node.args[0] if times_one else seen.setdefault((node.target, node.args), node)
                )
                if same is not node:
                    node.replace_all_uses_with(same)
                    graph.erase_node(node)
        graph.eliminate_dead_code()
        return graph

    def size(self, graph):
        return sum(node.op == "call_function" for node in graph.nodes)


def timed(function, *args):
    gc.collect()
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def measure(tool, steps, needed):
    """Microseconds for each statement to build, verify and simplify."""
    build, program = timed(tool.build, steps)
    verify, _ = timed(tool.verify, program)
    simplify, program = timed(tool.simplify, program)
    assert tool.size(program) == needed, f"{tool.name} left {tool.size(program)}, not {needed}"
    if isinstance(tool, Graphkit):
        arguments = np.int64(3), np.int64(5)
        with np.errstate(over="ignore"):
            assert gk.interpret(program, *arguments) == follow(steps, *arguments, 1)
    return [seconds * 1e6 / len(steps) for seconds in (build, verify, simplify)]


def bytes_held(tool, steps):
    tracemalloc.start()
    program = tool.build(steps)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del program
    return held / len(steps)


def compare(length, rounds):
    steps, needed = recipe(length)
    tools = [Graphkit()] + [t() for t in (Xdsl, TorchFx) if importlib.util.find_spec(t.name)]
    runs = [[measure(tool, steps, needed) for tool in tools] for _ in range(rounds)]
    best = {t.name: [*row, bytes_held(t, steps)] for t, row in zip(tools, np.min(runs, axis=0))}
    table = Table("for each statement", *best, "xdsl / graphkit", "target")
    table.title = f"{len(steps):,} statements, best of {rounds}"
    rows = (
        ("trace, µs", "≥ 4×"),
        ("verify, µs", "≥ 5×"),
        ("simplify, µs", "≥ 8×"),
        ("bytes", "≤ 500"),
    )
    for k, (label, target) in enumerate(rows):
        ratio = f"{best['xdsl'][k] / best['graphkit'][k]:.1f}×" if "xdsl" in best else ""
        table.add_row(label, *(f"{figures[k]:.1f}" for figures in best.values()), ratio, target)
    return table


class Twice(gk.Op):
    x: gk.Operand = gk.operand()

    def infer(self):
        return self.x.type

    def lower(self):
        return self.x + self.x


def array_chain(length):
    """About `length` statements, with work for each of `ARRAY_PASSES` in every twenty."""

    def step(x, y):
        x = np.sqrt(gk.emit(Twice(x)) ** 2 + y) * y - x
        x[x > y] = 0.0
        out = ops.empty_like(x)
        ops.for_loop(0, x.shape[0], 1, [], lambda i: out.__setitem__(i, x[i] * y[i] + x[i]))
        return out

    def chain(x, y):
        for _ in range(max(1, length // per_step)):
            x = step(x, y)
        return x

    types = [gk.f64[100_000]] * 2
    per_step = len(list(gk.trace(step, *types).walk()))
    return gk.trace(chain, *types)


ARRAY_PASSES = "Lower", "ExpandPowers", "Vectorize", "SelectMasked", "Fuse"


class Depth(gk.Dataflow):
    name = "Dataflow"
    bottom = 0
    join = staticmethod(max)

    def transfer(self, sym, op, facts):
        return 1 + max(facts, default=0)


class FromX(gk.FlagPropagation):
    name = "FlagPropagation"

    def is_source(self, sym):
        return sym.name == "x"


def tasks():
    """Everything that must take linear time, and no recursion, on a long chain."""
    passes = [
        *(gk.Traversal(), gk.ReverseTraversal(), gk.Transformer(), Depth(), FromX()),
        gk.Rewriter([gk.rule(lambda x: x * 1, lambda x: x)]),
        *(transformers.ConstantFolding(), transformers.CommonSubexpressions()),
        *(transformers.DeadCode(), transformers.Simplify(), transformers.CopyElision()),
        *(transformers.LoopInvariantCodeMotion(), transformers.Unroll()),
        *(getattr(transformers, name)() for name in ARRAY_PASSES),
    ]
    names = "Uses", "Aliasing", "Liveness", "Ordering", "critical_path", "CostEstimate"
    return (
        {p.name: p.run for p in passes}
        | {name: getattr(analyzers, name) for name in (*names, "to_networkx")}
        | {
            "data_path": lambda p: analyzers.data_path(p, p["x"], p.results[0]),
            "backward_slice": lambda p: analyzers.backward_slice(p, *p.results),
            "Pattern.find": lambda p: list(gk.Pattern(lambda a, b, c: (a + b) * c).find(p)),
            "verify": gk.verify,
            "print": str,
            "hash": hash,
            "pickle": lambda p: pickle.loads(pickle.dumps(p)),
        }
    )


def scaling(length, names):
    seconds = {}
    on_arrays = [name for name in names if name in ARRAY_PASSES]
    on_integers = [name for name in names if name not in ARRAY_PASSES]

    def run(chosen, program):
        for name in chosen:
            fresh = gk.Program(program.body)  # It has no analyses yet.
            seconds.setdefault(name, []).append(timed(tasks()[name], fresh)[0])

    for size in length, 10 * length:
        if on_integers:
            build, program = timed(Graphkit().build, recipe(size)[0])
            seconds.setdefault("trace", []).append(build)
            run(on_integers, program)
            del program
        if on_arrays:
            run(on_arrays, array_chain(size))
    table = Table("", f"{length:,}, s", f"{10 * length:,}, s", "ratio", title="Target: ratio ≤ 15")
    for name, (small, large) in seconds.items():
        table.add_row(name, f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}")
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--statements", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--only", nargs="+", choices=list(tasks()), metavar="NAME")
    options = parser.parse_args()
    console = Console()
    if not options.only:
        console.print(compare(options.statements, options.rounds))
    if options.scaling or options.only:
        console.print(scaling(options.statements, options.only or list(tasks())))


if __name__ == "__main__":
    main()
