"""The accelerator compiler of the examples: its figures by working, and each pass by property."""

import collections
import io
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import rich.console
from hypothesis import given, settings
from oracle import count, floats

import graphkit as gk
from graphkit.ir.interpreter import Interpreter
from graphkit.passes.check.compare import copy_arguments
from graphkit.testing import assert_preserves, programs
from graphkit.transformers import Lower, Simplify

sys.path.append(str(Path(__file__).parents[2] / "docs/examples"))
import spatial_dsl as s

DOT = s.dot_product, floats(64), floats(64, seed=1)
PRODUCT = s.matrix_product, floats(8, 8), floats(8, 8, seed=1), np.zeros((8, 8))
FILTER = s.iir_filter, floats(64), np.zeros(66)


def designed(example, build=gk.stage):
    return s.design(build(*example))


def timings(program):
    return [sym.get(s.Timing) for sym, op in program.walk() if isinstance(op, s.Controller)]


@pytest.mark.parametrize("build", [gk.stage, gk.trace])
def test_the_dot_product(build):
    # Four lanes read four neighbours. A read (1), a product (3), a tree of two levels (2) and the
    # sum into the total (1) take 7 cycles, and only that sum (1) comes round. There are 16 groups.
    hardware = designed(DOT, build)
    banks = [sym.get(s.Banking) for sym, op in hardware.walk() if isinstance(op, s.Allocate)]
    assert banks == [s.Banking(4, (1,))] * 2
    assert timings(hardware)[-1] == s.Timing(1, 7, 7 + 15)


def test_the_matrix_product():
    # Two rows of x, two columns of y, and two rows by two columns of sums are used at once.
    hardware = designed(PRODUCT)
    assert [hardware[name].get(s.Banking).banks for name in ("x", "y", "sums")] == [2, 2, 4]
    # The innermost loop is over j, so no iteration needs another's sum: read, multiply, add, write.
    inner = [sym for sym, op in hardware.walk() if op.blocks and op.body.inputs[0].name[0] == "j"]
    assert [sym.get(s.Timing) for sym in inner] == [s.Timing(1, 6, 7)] * 2


def test_the_filter():
    # From the read of y (1) through a product (3) and a sum (1) to its write (1) are 6 cycles, over
    # 2 iterations. The total's 3 cycles, over 1, need no more. It is written in cycle 6.
    hardware = designed(FILTER)
    assert hardware["y"].get(s.Banking).banks == 1
    assert timings(hardware)[1] == s.Timing(3, 7, 7 + 3 * 63)


@pytest.mark.parametrize(
    ("distance", "par", "interval"), [(1, 1, 5), (2, 1, 3), (5, 1, 1), (4, 2, 3), (1, 2, 10)]
)
def test_the_interval_is_a_cycles_length_over_its_distance(distance, par, interval):
    def decay():
        y = s.new(s.SRAM(s.Q, (40,)))
        factor = y[0]
        with s.foreach(32, par=par) as n:
            y[n + distance] = y[n] * factor
        return y[32].to_float()

    assert timings(s.design(gk.trace(decay)))[0].interval == interval


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_the_simulators_agree_with_numpy(backend):
    dot, product, filtered = (s.simulator(designed(x), backend) for x in (DOT, PRODUCT, FILTER))
    assert dot(*DOT[1:]) == pytest.approx(DOT[1] @ DOT[2], abs=1e-2)
    product(*PRODUCT[1:3], out := np.zeros((8, 8)))
    assert np.allclose(out, PRODUCT[1] @ PRODUCT[2], atol=1e-2)
    expected = np.zeros(66)
    for n, x in enumerate(FILTER[1]):
        expected[n + 2] = x / 2 + expected[n] / 4
    assert filtered(FILTER[1], out := np.zeros(66)) == pytest.approx(expected.sum(), abs=1e-2)
    assert np.allclose(out, expected, atol=1e-3)


def test_the_report_and_the_text_have_the_figures():
    hardware, console = designed(FILTER), rich.console.Console(file=io.StringIO(), width=120)
    console.print(*s.report(hardware))
    assert ["n", "Foreach", "3", "7", "196", "5"] in map(
        str.split, console.file.getvalue().splitlines()
    )
    assert timings(gk.parse(str(hardware))) == timings(hardware)


class Simulation(Interpreter):
    """Runs the very block of a `Foreach`, and not a lowered copy."""

    def _evaluates(self, sym):
        return isinstance(sym.op, s.Foreach) or super()._evaluates(sym)

    def evaluate(self, sym):
        if isinstance(op := sym.op, s.Foreach):
            return [self.run(op.body, i) for group in op.counter.groups for i in group]
        if isinstance(op, s.Addressed):
            sizes = zip(op.address, op.memory.type.shape)
            self.touch(sym, tuple(self.values[x] % size for x, size in sizes if size))
        return super().evaluate(sym)


class Lanes(Simulation):
    """Notes the addresses that the lanes of each read and write use in the same cycle."""

    def __init__(self, program, args):
        super().__init__()
        self.bodies = {op.body: op for _, op in program.walk() if isinstance(op, s.Controller)}
        self.groups = []
        self.together = collections.defaultdict(set)
        self.memories = []
        self.run(program.body, *copy_arguments(args))

    def run(self, block, *inputs):
        counter = getattr(self.bodies.get(block), "counter", None)
        self.groups.append(inputs[0] // counter.step // counter.par if counter else object())
        results = super().run(block, *inputs)
        self.groups.pop()
        return results

    def touch(self, sym, address):
        self.memories.append(memory := self.values[sym.op.memory])  # It keeps its id.
        self.together[sym.op.memory, sym, id(memory), *self.groups].add(address)

    def of(self, memory):
        return [addresses for key, addresses in self.together.items() if key[0] is memory]


def simulated_banks(program, args):
    s.BankMemories().run(program)
    lanes = Lanes(program, args)
    return [(sym, lanes.of(sym)) for sym, _ in program.walk() if isinstance(sym.type, s.SRAM)]


def strided(stride, par):
    def function():
        x = s.new(s.SRAM(s.Q, (64,)))
        with s.foreach(8, par=par) as i:
            x[stride * i] = x[i + 1]

    return (function,)


@pytest.mark.parametrize(
    "example", [DOT, PRODUCT, FILTER, strided(2, 2), strided(6, 4), strided(3, 3)]
)
def test_the_banks_are_the_fewest_in_which_a_simulation_has_no_conflict(example):
    for memory, groups in simulated_banks(gk.trace(*example), example[1:]):
        banking = memory.get(s.Banking)
        assert all(map(banking.parts, groups))
        for banks in range(1, banking.banks):
            for weights in itertools.product(range(banks), repeat=len(banking.weights)):
                assert not all(map(s.Banking(banks, weights).parts, groups))


def sram(x):
    return s.Allocate(s.SRAM(s.Fixed(8, 4), (12,)))


def word(x):
    return s.ToFixed(x, s.Fixed(8, 4))


def sweep(stride, offset, par):
    def function(memory):
        if not isinstance(memory.type, s.SRAM):
            raise TypeError
        with s.foreach(4, par=par) as i:
            memory[stride * i + offset] += memory[i]

    return function


DIALECT = [s.ToFixed, s.ToFloat, s.FixAdd, s.FixSub, s.FixMul, s.Allocate, s.Enqueue, s.Dequeue]
DIALECT += [s.Read, s.Write, s.Foreach, s.Reduce] * 2
HELPERS = [sram, sram, word, sweep(1, 1, 1), sweep(2, 0, 2), sweep(3, 2, 3)]
DESIGNS = programs(ops=DIALECT + HELPERS, only=["indexing"], dtypes=[np.float64], max_depth=2)


def for_random_designs(test):
    return settings(max_examples=60, deadline=None, database=None, derandomize=True)(
        given(DESIGNS)(test)
    )


def test_random_designs_have_parallel_accesses_and_pipelines():
    seen = collections.Counter()

    @for_random_designs
    def draw(case):
        seen.update(type(op) for _, op in case.program.walk())
        seen["banked"] += any(
            x.get(s.Banking).banks > 1 for x, _ in simulated_banks(case.program, case.args)
        )
        seen["delayed"] += bool(count(s.design(case.program), s.Delay))

    draw()
    assert [x for x in (*DIALECT, "banked", "delayed") if seen[x] < 3] == []


@for_random_designs
def test_banking_leaves_no_conflict(case):
    for memory, groups in simulated_banks(case.program, case.args):
        assert all(map(memory.get(s.Banking).parts, groups))


@for_random_designs
def test_unrolling_keeps_the_meaning_and_leaves_one_lane(case):
    after = assert_preserves(s.UnrollControllers(), case.program, *case.args)
    assert all(op.counter.par == 1 for _, op in after.walk() if isinstance(op, s.Controller))


def pipelines(case):
    passes = [s.UnrollControllers(), Simplify(), s.PipelineControllers()]
    return gk.Pipeline(passes).run(case.program)


class Clock(Simulation):
    """Runs each pipeline by its interval and starts, and fails if a word is read too early."""

    def __init__(self, program, args):
        super().__init__()
        self.loops = {op.body: sym for sym, op in program.walk() if isinstance(op, s.Controller)}
        self.began, self.ready = 0, {}
        self.run(program.body, *copy_arguments(args))

    def run(self, block, *inputs):
        if (loop := self.loops.get(block)) is not None:
            self.began = inputs[0] // loop.op.counter.step * loop.get(s.Timing).interval
            self.ready = self.ready if inputs[0] else {}
        return super().run(block, *inputs)

    def touch(self, sym, address):
        if (start := sym.get(s.Start)) is not None:
            word, now = (id(self.values[sym.op.memory]), address), self.began + start.cycle
            if isinstance(sym.op, s.Write):
                self.ready[word] = now + s.latency(sym), self.values[sym.op.memory]
            elif word in self.ready:
                assert now >= self.ready[word][0]


@for_random_designs
def test_in_a_pipeline_each_word_is_written_before_it_is_read_again(case):
    Clock(pipelines(case), case.args)


def test_with_one_cycle_less_the_filter_would_read_too_early():
    hardware = gk.Pipeline([Simplify(), s.PipelineControllers()]).run(gk.trace(*FILTER))
    Clock(hardware, FILTER[1:])
    timings(hardware)[1].interval -= 1
    with pytest.raises(AssertionError):
        Clock(hardware, FILTER[1:])


@for_random_designs
def test_retiming_keeps_the_meaning_and_has_all_operands_arrive_together(case):
    after = assert_preserves(s.Retime(), pipelines(case), *case.args)

    def ready(sym):
        if isinstance(sym.op, s.Delay) and not sym.get(s.Start):
            return ready(sym.op.x) + sym.op.cycles
        return (sym.get(s.Start) or s.Start(0)).cycle + s.latency(sym)

    for sym, op in after.walk():
        for x in op.inputs if sym.get(s.Start) else ():
            if x.scope is sym.scope and not x.type.mutable and gk.constant(x) is None:
                assert ready(x) == sym.get(s.Start).cycle


@for_random_designs
def test_lowering_keeps_the_meaning_and_leaves_nothing_of_the_dialect(case):
    if not any(isinstance(sym.type, s.Fixed) for sym in case.program.results):
        passes = gk.Pipeline([s.UnrollControllers(), Lower(), s.ToArrays()])
        after = assert_preserves(passes, case.program, *case.args)
        assert all(type(op).__module__.startswith("graphkit") for _, op in after.walk())
