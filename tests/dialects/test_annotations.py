"""Parameters, metadata and ids last through text, lowering, unrolling and retyping."""

import functools
import operator
import subprocess
import sys
from dataclasses import dataclass, field

import numpy as np
import pytest
from dialects.toy import M7, Enter, Leave, MapFold, ModAdd, fold, times
from oracle import count

import graphkit as gk
from graphkit import ops
from graphkit.testing import assert_preserves
from graphkit.transformers import CommonSubexpressions, Lower, Unroll

RUN = []


@dataclass(frozen=True)
class Port:
    name: str
    width: float = 8.0


@dataclass(frozen=True, slots=True)
class Wiring:
    ports: tuple[Port, ...]
    word: gk.Type = gk.f32
    lanes: list = field(default_factory=list)


@dataclass(frozen=True)
class Derived:
    bits: int

    def __post_init__(self):
        RUN.append("post_init")
        object.__setattr__(self, "mask", 2**self.bits - 1)

    def __hash__(self):
        RUN.append("hash")
        return 0

    @functools.cached_property
    def top(self):
        return 2**self.bits


@dataclass(frozen=True)
class Finalized:
    def __del__(self):
        RUN.append("del")


@dataclass
class Loose:
    x: int


class Tagged(gk.Op):
    x: gk.Operand = gk.operand(gk.f64)
    tag: object
    result = gk.f64

    def evaluate(self, x):
        return x


class Wired(gk.Type):
    port: Port


def tagged(tag):
    return gk.trace(lambda x: gk.emit(Tagged(x, tag)), gk.f64)


@pytest.mark.parametrize(
    "tag",
    [
        Port('a "b"\n'),
        Wiring((Port("p", -0.0),), M7, [np.int8(1)]),
        Wired(Port("q")),
        {"k": Derived(3)},
    ],
)
def test_frozen_dataclasses_go_through_text(tag):
    loaded = gk.parse(str(tagged(tag)))
    assert loaded == tagged(tag) and loaded.results[0].op.tag == tag


def test_loading_runs_none_of_their_code():
    derived = Derived(4)
    assert derived.top == 16
    text = str(tagged(derived))
    RUN.clear()
    loaded = gk.parse(text).results[0].op.tag
    assert RUN == [] and vars(loaded) == {"bits": 4, "mask": 15}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("Finalized()", "is not a ufunc"),
        ("Loose(1)", "is not a ufunc"),
        ("Port()", "a value for the field 'name'"),
        ('Port("a", depth=2)', "width= or"),
        ('Port("a", 1.0, 2)', "for Port"),
        ("Wiring(())", "the field 'lanes'"),
        ("Derived(1, __hash__=2)", "for Derived"),
    ],
)
def test_what_a_text_may_not_make(value, words):
    RUN.clear()
    with pytest.raises(gk.ParseError, match=words):
        gk.parse(f"program p(%x: f64) {{ %y = Tagged(%x, @{__name__}.{value}) }}")
    assert RUN == []


def test_parameters_that_differ_in_their_bits_are_not_merged():
    program = gk.trace(
        lambda x: [gk.emit(Tagged(x, Port("p", z))) for z in (0.0, -0.0, 0.0)], gk.f64
    )
    assert count(CommonSubexpressions().run(program), Tagged) == 2


@dataclass
class Stage(gk.Metadata):
    number: int
    port: Port | None = None
    survives = printed = True


class Critical(gk.Metadata):
    survives = printed = True


class Private(gk.Metadata):
    survives = True


def test_printed_metadata_is_in_the_text_on_statements_and_inputs():
    program = gk.stage(lambda x, n: sum(x[i] for i in range(n)), gk.f64[4], gk.index)
    for number, sym in enumerate(program.body.defined()):
        sym.set(Stage(number, Port("p")))
        sym.set(Critical())
        sym.set(Private())
    loaded = gk.parse(str(program))
    assert str(loaded) == str(program)
    for number, sym in enumerate(loaded.body.defined()):
        assert sym.get(Stage) == Stage(number, Port("p"))
        assert sym.get(Critical) and not sym.get(Private)
    with pytest.raises(gk.ParseError, match="a kind of metadata, found 'Private'"):
        gk.parse("program p(%x: f64 with Private()) {}")


def test_annotations_go_through_a_pipe(tmp_path):
    (tmp_path / "notes.py").write_text(
        "import dataclasses, graphkit as gk\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Unit: name: str\n"
        "@dataclasses.dataclass\n"
        "class Measured(gk.Metadata):\n"
        "    unit: Unit\n"
        "    survives = printed = True\n"
        "class Measure(gk.Traversal):\n"
        "    def visit(self, sym, op): sym.set(Measured(Unit('m')))\n"
    )
    gk.save(gk.trace(lambda x: np.sin(x * 1), gk.f64), tmp_path / "in.gk")

    def opt(*arguments, text=None):
        command = [sys.executable, "-m", "graphkit", "opt", *arguments]
        return subprocess.run(
            command, input=text, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    second = opt(
        "-", "--import", "notes.py", "-p", "Simplify", text=opt("in.gk", "-p", "notes.py:Measure")
    )
    assert 'Sin(%x) : f64 with Measured(unit=@notes.Unit(name="m"))' in second


def annotated(x):
    with times(4) as i:
        x[i] = np.sin(x[i])

    @fold(4, np.float64(0), operator.add)
    def total(k):
        return x[k]

    return total


def marked():
    program = gk.trace(annotated, gk.f64[4])
    for number, sym in enumerate(program.body.defined()):
        sym.set(Stage(number))
    return program


def test_lowering_hands_a_controllers_id_and_metadata_to_its_loop():
    program = marked()
    after = Lower().run(program)
    old, new = ([sym for sym, op in each.body if op.blocks] for each in (program, after))
    assert [x.get(Stage) for x in old] == [x.get(Stage) for x in new]
    assert new[0].id == old[0].id and after["total"].id == old[1].id
    for name in "i", "k", "total":
        assert (after[name].id, after[name].get(Stage)) == (
            program[name].id,
            program[name].get(Stage),
        )


@pytest.mark.parametrize("unroll", [Unroll(), Unroll(0, factor=3)])
def test_each_copy_of_a_statement_has_its_metadata_and_the_first_its_id(unroll):
    program = Lower().run(marked())
    after = unroll.run(program)
    (old,), copies = (
        [sym for sym, op in each.walk() if isinstance(op, ops.Sin)] for each in (program, after)
    )
    assert len(copies) == 4 and copies[0].id == old.id
    assert all(copy.get(Stage) == old.get(Stage) for copy in copies)
    assert after.results[0].get(Stage) is not None
    loops = [sym for sym, op in after.body if op.blocks]
    first = next(sym for sym, op in program.body if op.blocks)
    assert [x.get(Stage) for x in loops[:2]] == [first.get(Stage)] * len(loops[:2])
    assert not loops or (loops[0].id, loops[0].op.iterator.name) == (first.id, "i")


class Stages(gk.Op):
    """The first block's result is the second's input."""

    produce: gk.Block = gk.block(repeats=False)
    consume: gk.Block = gk.block(repeats=False)
    result = gk.index

    def flows(self):
        return [gk.Flow(None, ((0, 0),), ((1, 0),))]

    def evaluate(self, produce, consume):
        return consume(*produce())[0]


class ToIndices(gk.Transformer):
    retypes = True

    def transform(self, sym, op):
        match op:
            case Enter(x, to):
                return x % to.n
            case Leave(x):
                return x
            case ModAdd(a, b):
                return (a + b) % sym.type.n


def test_retyping_follows_a_flow_from_one_block_to_another():
    def staged(n):
        produce = gk.trace_block(lambda: gk.emit(Enter(n, M7)))
        return gk.emit(Stages(produce, gk.trace_block(lambda x: (x + x).value, M7)))

    after = assert_preserves(ToIndices(), gk.trace(staged, gk.index), 12)
    assert all(sym.type is gk.index for sym in after.body.defined())


def test_retyping_follows_the_variables_of_a_blocks_declaration():
    def summed(n):
        return fold(n, gk.emit(Enter(0, M7)), operator.add)(lambda i: gk.emit(Enter(i, M7))).value

    after = assert_preserves(ToIndices(), gk.trace(summed, gk.index), 12)
    assert count(after, MapFold) == 1 and count(after, ModAdd) == 0
