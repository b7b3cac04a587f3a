"""Users' loops and memories, which passes know only by `inductions()` and `elements()`."""

import itertools
import random

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.analyzers import (
    AccessPatternAnalyzer,
    ArrayUsageAnalyzer,
    CostEstimate,
    DependenceAnalyzer,
    RangeAnalyzer,
    RecurrenceAnalyzer,
)
from graphkit.analyzers.timing import Timing
from graphkit.testing import assert_preserves
from graphkit.transformers import CopyElision, LoopInvariantCodeMotion, Unroll


class Bank(gk.Type):
    depth: int


class Peek(gk.Op):
    bank: gk.Operand = gk.operand(Bank)
    address: gk.Operands = gk.operands(gk.index)
    result = gk.index

    def elements(self):
        return [gk.Element(self.bank, self.address)]

    def evaluate(self, bank, address):
        return bank.get(address, 0)


class Poke(gk.Op):
    bank: gk.Operand = gk.operand(Bank, writes=True, reads=False)
    address: gk.Operands = gk.operands(gk.index)
    word: gk.Operand = gk.operand(gk.index)
    result = gk.unit

    def elements(self):
        return [gk.Element(self.bank, self.address)]

    def evaluate(self, bank, address, word):
        bank[address] = word


class Counters(gk.Op):
    """A nest of loops in one op."""

    body: gk.Block = gk.block(results=())
    ranges: tuple[tuple[int, int, int], ...] = ()
    result = gk.unit

    def inductions(self):
        return [gk.Induction(i, *bounds) for i, bounds in zip(self.body.inputs, self.ranges)]

    def evaluate(self, body):
        for point in itertools.product(*(range(*bounds) for bounds in self.ranges)):
            body(*point)


class Fold(gk.Op):
    """Its carried value comes before its iterator."""

    init: gk.Operand = gk.operand(gk.f64)
    stop: gk.Operand = gk.operand(gk.index)
    body: gk.Block = gk.block(inputs=(gk.f64, gk.index), results=(gk.f64,))

    def infer(self):
        return gk.TupleType((gk.f64,))

    def flows(self):
        return [gk.Flow(0, ((0, 0),), ((0, 0),), 0)]

    def controls(self):
        return [self.stop]

    def inductions(self):
        return [gk.Induction(self.body.inputs[1], 0, self.stop)]

    def evaluate(self, total, stop, body):
        for i in range(stop):
            (total,) = body(total, i)
        return (total,)


class Move(gk.Op):
    target: gk.Operand = gk.operand(gk.ArrayOf(), writes=True, reads=False)
    to: gk.Operand = gk.operand(gk.index)
    source: gk.Operand = gk.operand(gk.ArrayOf())
    at: gk.Operand = gk.operand(gk.index)
    result = gk.unit

    def elements(self):
        return [gk.Element(self.target, (self.to,)), gk.Element(self.source, (self.at,))]

    def evaluate(self, target, to, source, at):
        target[to] = source[at]


class StoreSum(gk.Op):
    """It names the element that it writes, and reads all of its other operand."""

    target: gk.Operand = gk.operand(gk.ArrayOf(), writes=True, reads=False)
    to: gk.Operand = gk.operand(gk.index)
    source: gk.Operand = gk.operand(gk.ArrayOf())
    result = gk.unit

    def elements(self):
        return [gk.Element(self.target, (self.to,))]

    def evaluate(self, target, to, source):
        target[to] = source.sum()


def for_effect(body):
    def without_results(*iterators):
        body(*iterators)

    return without_results


def counters(body, *ranges):
    gk.emit(Counters(gk.trace_block(for_effect(body), *[gk.index] * len(ranges)), ranges))


def fold(stop, body):
    block = gk.trace_block(body, gk.f64, gk.index)
    return gk.unpack(gk.emit(Fold(np.float64(0), stop, block)))[0]


def only(program, kind):
    (sym,) = [sym for sym, op in program.walk() if isinstance(op, kind)]
    return sym


def carried(program, kind=Counters):
    found = DependenceAnalyzer().run(program).carried_by(only(program, kind))
    return sorted((d.kind, d.distances) for d in found)


@pytest.mark.parametrize("seed", range(60))
def test_dependences_of_a_nest_cover_those_that_running_it_shows(seed):
    draw = random.Random(seed)
    ranges = [draw.choice([(0, 4, 1), (1, 8, 3), (5, 0, -2), (2, 5, 1)]) for _ in range(2)]
    rank = draw.choice([1, 2])
    read, written = (
        [[draw.randint(0, 2), draw.randint(0, 2), draw.randint(0, 3)] for _ in range(rank)]
        for _ in range(2)
    )
    if seed % 2:
        read = [[a, b, draw.randint(0, 3)] for a, b, _ in written]

    def at(rows, i, j):
        return tuple(a * i + b * j + c for a, b, c in rows)

    def design(bank):
        def body(i, j):
            gk.emit(Poke(bank, at(written, i, j), gk.emit(Peek(bank, at(read, i, j)))))

        counters(body, *ranges)

    found = carried(gk.trace(design, Bank(64)))
    points = list(itertools.product(*(range(*bounds) for bounds in ranges)))
    sides = {"flow": (written, read), "anti": (read, written), "output": (written, written)}
    for kind, (first, second) in sides.items():
        reported = {distance for name, (distance,) in found if name == kind}
        pairs = itertools.combinations(enumerate(points), 2)
        real = {m - n for (n, p), (m, q) in pairs if at(first, *p) == at(second, *q)}
        assert None in reported or real <= reported


def test_a_distance_in_a_nest_counts_runs_of_the_block():
    def design(bank):
        def body(i, j):
            gk.emit(Poke(bank, (i, j), gk.emit(Peek(bank, (i - 1, j + 1)))))

        counters(body, (1, 5, 1), (0, 6, 1))

    program = gk.trace(design, Bank(64))
    assert carried(program) == [("flow", (5,))]
    assert CostEstimate(program)[only(program, Poke)] == (0, 24 * 8)
    assert RangeAnalyzer().run(program)[only(program, Peek).op.address[1]] == (1, 6)


def test_a_negative_address_may_be_any_place_in_a_users_memory():
    def design(bank):
        counters(lambda i: gk.emit(Poke(bank, (i,), gk.emit(Peek(bank, (i - 9,))))), (0, 4, 1))

    assert {kind for kind, _ in carried(gk.trace(design, Bank(4)))} == {"flow", "anti"}


def test_an_operand_that_is_passed_twice_has_both_its_roles():
    def shift(a):
        counters(lambda i: gk.emit(Move(a, i, a, i - 3)), (3, 9, 1))

    def running(a):
        counters(lambda i: gk.emit(StoreSum(a, i, a)), (0, 9, 1))

    assert carried(gk.trace(shift, gk.f64[9])) == [("flow", (3,))]
    assert {kind for kind, _ in carried(gk.trace(running, gk.f64[9]))} == {"flow", "anti"}


def test_fewer_indices_than_axes_name_a_row():
    def rows(a):
        counters(lambda i: gk.emit(Move(a, 2 * i, a, 2 * i + 1)), (0, 3, 1))

    program = gk.trace(rows, gk.f64[6, 5])
    assert carried(program) == []
    assert CostEstimate(program)[only(program, Move)].bytes == 3 * 2 * 5 * 8


@pytest.mark.parametrize("unroll", [Unroll(12), Unroll(0, factor=3)])
def test_a_nest_is_unrolled_in_its_order(unroll):
    def design(a):
        def body(i, j):
            a[i + j] = a[i] * 2 + j

        counters(body, (4, 0, -2), (0, 5, 1))

    result = assert_preserves(unroll, gk.trace(design, gk.f64[9]), np.arange(9.0))
    assert not any(isinstance(op, Counters) for _, op in result.walk())


@pytest.mark.parametrize(("stop", "unroll"), [(5, Unroll()), (None, Unroll(factor=2))])
def test_unrolling_follows_the_flows(stop, unroll):
    def design(a):
        return fold(stop or a.shape[0], lambda total, i: total * 2 + a[i])

    result = assert_preserves(unroll, gk.trace(design, gk.f64[None]), np.arange(7.0))
    assert not any(isinstance(op, Fold) for _, op in result.walk())


class Enabled(gk.Op):
    enable: gk.Operand = gk.operand(gk.pybool)
    body: gk.Block = gk.block(inputs=(gk.index,), results=())
    result = gk.unit

    def inductions(self):
        return [gk.Induction(self.body.inputs[0], 0, 3)]

    def evaluate(self, enable, body):
        for i in range(3 * enable):
            body(i)


@pytest.mark.parametrize("transformer", [Unroll(), LoopInvariantCodeMotion(guard=True)])
def test_a_loop_with_another_operand_is_not_taken_to_run(transformer):
    def design(a, b, k, enable):
        def body(i):
            a[i] = b[k]

        gk.emit(Enabled(enable, gk.trace_block(body, gk.index)))

    program = gk.trace(design, gk.f64[3], gk.f64[3], gk.index, gk.pybool)
    assert assert_preserves(transformer, program, np.zeros(3), np.ones(3), 7, False) == program


def test_what_may_fail_leaves_a_users_loop_if_it_runs():
    def design(stop):
        return gk.trace(lambda a, k, n: fold(stop or n, lambda x, i: x + a[k]), *types)

    types = gk.f64[3], gk.index, gk.index
    hoisted = assert_preserves(LoopInvariantCodeMotion(), design(4), np.ones(3), 1, 0)
    assert any(isinstance(op, ops.Load) for _, op in hoisted.body)
    assert LoopInvariantCodeMotion().run(design(None)) == design(None)
    for k, n in (1, 4), (9, 0):
        motion = LoopInvariantCodeMotion(guard=True)
        guarded = assert_preserves(motion, design(None), np.ones(3), k, n)
        assert not any(isinstance(op, ops.Load) for _, op in only(guarded, Fold).op.body)


def test_a_copy_that_is_only_read_by_element_is_dropped():
    def design(a, b):
        gk.emit(Move(b, 0, a[::2].copy(), 1))

    program = gk.trace(design, gk.f64[6], gk.f64[2])
    result = assert_preserves(CopyElision(), program, np.arange(6.0), np.zeros(2))
    assert not any(isinstance(op, ops.Copy) for _, op in result.walk())


def test_a_users_nest_can_fill_an_array():
    def design(a):
        counters(lambda i, j: ops.store(a, (j, i), 1.0), (0, 3, 1), (0, 2, 1))
        return a.sum()

    program = gk.trace(design, gk.f64[2, 3])
    assert not ArrayUsageAnalyzer().run(program)[program.inputs[0]].read_before_written


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_standard_loops_compile_inside_and_around_declared_ops(backend):
    def design(a, b):
        def row(i):
            body = for_effect(lambda j: ops.store(a, (i, j), a[i - 1, j] + j))
            ops.for_loop(0, 200 - i, 1, [], body)

        def step(j):
            b[j] = b[j] * 2
            gk.emit(Move(b, j + 1, b, j))

        counters(row, (1, 4, 1))
        ops.for_loop(0, 199, 1, [], step)

    program = gk.trace(design, gk.f64[4, 200], gk.f64[200])
    expected, given = ([np.ones((4, 200)), np.arange(1.0, 201)] for _ in range(2))
    gk.interpret(program, *expected)
    gk.compile(program, backend=backend)(*given)
    np.testing.assert_equal(given, expected)


class Counted:
    def elements(self):
        return 4


def test_members_of_these_names_may_mean_something_else():
    class Pack(gk.Op):
        elements: gk.Operands = gk.operands(gk.ArrayOf())
        inductions: int
        result = gk.index

    class Explode(gk.Op):
        array: gk.Operand = gk.operand(gk.ArrayOf())
        result = gk.unit

        def elements(self):
            return [self.array[i] for i in range(2)]

    class Mixed(ops.Load, Counted):
        pass

    class Endless(ops.Load):
        def elements(self):
            yield from itertools.count()

    def design(a):
        gk.emit(Endless(a, (0,)))
        return gk.emit(Pack([a], 2)), gk.emit(Explode(a)), gk.emit(Mixed(a, (1,)))

    program = gk.trace(design, gk.f64[2])
    patterns = AccessPatternAnalyzer().run(program)
    assert [str(access) for access in patterns] == ["a[0]", "a", "a", "a[1]"]
    assert only(program, Mixed).op.elements() == 4


def test_a_subclass_with_another_meaning_declares_nothing():
    class Twice(ops.For):
        def evaluate(self, start, stop, step, values, body):
            return super().evaluate(start, 2 * stop, step, values, body)

    class Next(ops.Load):
        def evaluate(self, array, indices):
            return array[indices[0] + 1]

    def design(a):
        def body(i):
            a[i] = gk.emit(Next(a, (i,)))

        gk.emit(Twice(0, 2, 1, [], gk.trace_block(body, gk.index)))

    program = gk.trace(design, gk.f64[5])
    assert assert_preserves(Unroll(), program, np.arange(5.0)) == program
    assert str(AccessPatternAnalyzer().run(program)[only(program, Next)][0]) == "a"


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (lambda op: [gk.Element(op.array, (op.at + 1,))], "emit nothing"),
        (lambda op: [gk.Element(op.at, (0,))], "must be a mutable operand"),
        (lambda op: [gk.Element(op.array, op.at)], "must be a tuple"),
        (lambda op: [gk.Element(op.array, (0, 0))], "does not take 2 indices"),
    ],
)
def test_a_wrong_declaration_is_named(answer, problem):
    class Wrong(gk.Op):
        array: gk.Operand = gk.operand(gk.ArrayOf())
        at: gk.Operand = gk.operand(gk.index)
        result = gk.unit
        elements = answer

    program = gk.trace(lambda a, i: gk.emit(Wrong(a, i)), gk.f64[2], gk.index)
    with pytest.raises(gk.GraphkitError, match=rf"Wrong.elements\(\).*{problem}"):
        AccessPatternAnalyzer().run(program)


class Put(gk.Op):
    target: gk.Operand = gk.operand(gk.ArrayOf(), writes=True, reads=False)
    to: gk.Operand = gk.operand(gk.index)
    word: gk.Operand = gk.operand(gk.Scalar)
    result = gk.unit

    def elements(self):
        return [gk.Element(self.target, (self.to,))]


class CertainPut(Put):
    def stored(self):
        return self.word


@pytest.mark.parametrize(("store", "fills"), [(Put, False), (CertainPut, True)])
def test_a_users_store_gives_a_value_if_it_says_so(store, fills):
    def design(a):
        counters(lambda i: gk.emit(store(a, i, 2.0)), (0, 3, 1))
        return a.sum()

    program = gk.trace(design, gk.f64[3])
    usage = ArrayUsageAnalyzer().run(program)[program.inputs[0]]
    assert usage.read_before_written != fills
    assert usage.constant == (2.0 if fills else None)


def test_a_users_nest_is_timed_by_its_trips():
    def design(a):
        counters(lambda i, j: ops.store(a, (i, j), 1.0), (0, 30, 1), (0, 20, 1))

    program = gk.trace(design, gk.f64[30, 20])
    assert Timing(program).trips(program.body.symbols[-1]).constant == 600


def test_a_users_loop_has_recurrences():
    def design(a):
        return fold(5, lambda total, i: (total + a[i],))

    program = gk.trace(design, gk.f64[5])
    (loop,) = (sym for sym, op in program.walk() if isinstance(op, Fold))
    (found,) = RecurrenceAnalyzer().run(program)[loop]
    assert (found.kind, found.ufunc) == ("reduction", np.add)
