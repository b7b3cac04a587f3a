import math

import numpy as np
import pytest
from hypothesis import given, settings

import graphkit as gk
from graphkit import ops
from graphkit.testing import programs

V = gk.f64[4]


def flags(program, *sources, barriers=(), **options):
    members = {
        "is_source": lambda self, sym: sym.name in sources,
        "is_barrier": lambda self, sym: sym.name in barriers,
    }
    return type("Flags", (gk.FlagPropagation,), members | options)().run(program)


def names(symbols):
    return [sym.name for sym in symbols]


class Sources(gk.Dataflow):
    """The inputs that each value is made from."""

    bottom = frozenset()

    def join(self, a, b):
        return a | b

    def initial(self, sym):
        return frozenset([sym.name] if sym in self.program.inputs else [])

    def transfer(self, sym, op, facts):
        return frozenset().union(*facts)


class Highest(gk.Dataflow):
    bottom = -math.inf

    def join(self, a, b):
        return max(a, b)

    def transfer(self, sym, op, facts):
        match op:
            case ops.Const(value):
                return value
            case ops.Add():
                return sum(facts)
        return math.inf


def counting(n):
    count = 0
    other = 5
    for _ in range(n):
        count = count + 1
        other = 7
    later = other + 1
    return count, later


def test_carried_values_are_kept_apart_and_reach_a_fixpoint():
    def rotate(a, b, c, d, n):
        for _ in range(n):
            a, b, c, d = b, c, c, d + 1.0
        return a, b, c, d

    program = gk.stage(rotate, gk.f64, gk.f64, gk.f64, gk.f64, gk.index)
    facts = Sources().run(program)
    assert ["".join(sorted(facts[x])) for x in program.results] == ["abc", "bc", "c", "d"]


def test_a_lattice_that_never_settles_names_the_pass_and_widening_settles_it():
    class Widened(Highest):
        def widen(self, old, new):
            return math.inf

    program = gk.stage(counting, gk.index)
    with pytest.raises(gk.PassError, match=r"Highest does not settle.*widen"):
        Highest().run(program)
    facts = Widened().run(program)
    assert [facts[sym] for sym in program.results] == [math.inf, 8]


def test_a_backward_analysis_gives_each_operand_its_own_fact():
    class Demanded(gk.Dataflow):
        reverse, bottom = True, 0

        def join(self, a, b):
            return a | b

        def initial(self, sym):
            return 0xFF if sym in self.program.results else 0

        def transfer(self, sym, op, bits):
            match op:
                case ops.BitAnd(_, gk.Sym(ops.Const(mask))):
                    return [bits & mask, 0]
            return [bits] * len(op.inputs)

    def function(a, b, n):
        for _ in range(n):
            a = (a & 0x0F) ^ (b & 0x3C)
        return a & 0x17

    program = gk.stage(function, gk.index, gk.index, gk.index)
    facts = Demanded().run(program)
    assert (facts[program["a"]], facts[program["b"]]) == (0x17, 0x14)


class Twice(gk.Op):
    """An op that says nothing of how values pass through its block."""

    start: gk.Operand = gk.operand()
    body: gk.Block = gk.block()

    def infer(self):
        return self.start.type

    def evaluate(self, start, body):
        return body(*body(start))[0]


class Described(Twice):
    def flows(self):
        return [gk.Flow(0, ((0, 0),), ((0, 0),))]

    def controls(self):
        return []


@pytest.mark.parametrize("kind", [Twice, Described])
def test_facts_go_around_a_users_op_with_a_block(kind):
    def function(a, b, c):
        return gk.emit(kind(a, gk.trace_block(lambda x: x * b, gk.f64))), -c

    program = gk.trace(function, gk.f64, gk.f64, gk.f64)
    facts = Sources().run(program)
    assert facts[program["x"]] == facts[program.results[0]] == {"a", "b"}
    assert {"a", "b"} <= set(names(flags(program, program.results[0].name, reverse=True)))


def through_views(secret, grid, other):
    row = grid[0]
    before = grid.sum()
    row[1] = secret
    after = grid.T.sum()
    apart = other.sum()
    return before, after, apart


def test_flags_follow_a_write_to_later_reads_through_aliases():
    program = gk.stage(through_views, gk.f64, gk.f64[2, 2], V)
    flagged = flags(program, "secret")
    assert [sym in flagged for sym in program.results] == [False, True, False]
    assert program["grid"] in flagged
    chain = flagged.why(program["after"])
    assert [type(sym.op).__name__ for sym in chain] == ["Input", "Store", "Sum"]
    assert names(flagged.why(program["grid"]))[::2] == ["secret", "grid"]
    with pytest.raises(gk.PassError, match="not flagged"):
        flagged.why(program["before"])


def test_a_write_reaches_an_overlapping_argument():
    grid = np.zeros((2, 2))
    program = gk.stage(through_views, 1.0, grid, grid.ravel())
    assert program["apart"] in flags(program, "secret")


def test_a_write_reaches_the_next_iteration_but_not_the_other_branch():
    def branches(secret, a, choice):
        seen = 0.0
        if choice:
            a[0] = secret
        else:
            seen = a[1]
        return seen, a[2]

    def loop(secret, a, n):
        seen = 0.0
        for _ in range(n):
            seen = a[1]
            a[0] = secret
        return seen

    program = gk.stage(branches, gk.f64, V, gk.pybool)
    assert [sym in flags(program, "secret") for sym in program.results] == [False, True]
    program = gk.stage(loop, gk.f64, V, gk.index)
    assert program.results[0] in flags(program, "secret")


@pytest.mark.parametrize("follow", [True, False])
def test_conditions_carry_flags_unless_turned_off(follow):
    def function(secret, a, n):
        picked = 0.0
        steps = 0
        if secret > 0:
            picked = 1.0
            for i in range(n):
                a[i] = 2.0
        while steps < secret:
            steps += 1
        return picked, a[0], steps

    program = gk.stage(function, gk.f64, V, gk.index)
    flagged = flags(program, "secret", follow_control=follow)
    assert [sym in flagged for sym in program.results] == [follow] * 3
    back = flags(program, program.results[1].name, reverse=True, follow_control=follow)
    assert (program["secret"] in back) == follow


def test_a_barrier_stops_a_flag_in_either_direction():
    def function(secret):
        hashed = np.sin(secret)
        sent = hashed + 1.0
        return sent

    program = gk.stage(function, V)
    assert names(flags(program, "secret", barriers=["hashed"])) == ["secret"]
    assert program["secret"] not in flags(program, "sent", barriers=["hashed"], reverse=True)


def test_backward_from_an_array_reaches_what_is_written_to_it():
    def function(a, b):
        out = np.zeros(2)
        out[0] = a
        return out, b

    program = gk.stage(function, gk.f64, gk.f64)
    flagged = flags(program, "out", reverse=True)
    assert names(flagged.why(program["a"]))[::2] == ["out", "a"]
    assert program["b"] not in flagged


def test_a_missing_hook_is_named():
    with pytest.raises(gk.PassError, match="is_source"):
        gk.FlagPropagation().run(gk.trace(np.sin, V))


@settings(max_examples=60, deadline=None)
@given(programs())
def test_an_input_that_changes_a_result_flags_it(case):
    def outcome(args):
        try:
            packed = gk.interpret(case.program, *[x.copy() if np.ndim(x) else x for x in args])
        except Exception:
            return None
        return packed if isinstance(packed, tuple) else (packed,)

    program, args = case.program, case.args
    arrays = [at for at, x in enumerate(args) if np.ndim(x)]
    if program.overlaps or not arrays or any(isinstance(op, ops.Empty) for _, op in program.walk()):
        return
    source = program.inputs[arrays[0]].name
    flagged = flags(program, source)
    changed = [np.ones_like(x) if at == arrays[0] else x for at, x in enumerate(args)]
    for sym, a, b in zip(program.results, outcome(args) or (), outcome(changed) or ()):
        assert sym in flagged or np.array_equal(a, b, equal_nan=True)
        if sym in flagged:
            assert flagged.why(sym)[0].name == source
