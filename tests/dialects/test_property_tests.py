"""Random programs of a dialect, reducing a failure, and golden files."""

import collections
import enum
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from dialects import toy
from hypothesis import given, settings
from oracle import count

import graphkit as gk
from graphkit import ops
from graphkit.testing import assert_golden, assert_preserves, programs
from graphkit.transformers import DeadCode, Lower, Simplify


def drawn(number=60, **options):
    cases = []

    @settings(max_examples=number, deadline=None, database=None, derandomize=True)
    @given(programs(**options))
    def draw(case):
        cases.append(case)

    draw()
    return cases


class NewCells(gk.Op):
    result = toy.Cells(4)

    def evaluate(self):
        return [0] * 4


def enter(x):
    return toy.Enter(ops.cast(x, gk.index), toy.M7)


DIALECT = [
    toy.Enter,
    enter,
    toy.Leave,
    toy.ModAdd,
    toy.ModFma,
    NewCells,
    toy.Peek,
    toy.Poke,
    toy.Times,
    toy.MapFold,
]


def test_ops_on_users_types_and_with_blocks_are_drawn_and_run():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cases = drawn(ops=DIALECT, only=["elementwise", "indexing"])
    seen = collections.Counter(type(op) for case in cases for _, op in case.program.walk())
    assert min(seen[kind] for kind in DIALECT if isinstance(kind, type)) >= 10
    inside = {
        type(x) for case in cases for _, op in case.program.walk() for b in op.blocks for _, x in b
    }
    assert {toy.Poke, toy.Times} <= inside
    for case in cases:
        gk.interpret(case.program, *case.args)
        assert_preserves(gk.Pipeline([Simplify(), Lower(), Simplify()]), case.program, *case.args)


def test_a_wrong_pass_on_the_dialect_is_caught():
    class Wrong(gk.Transformer):
        def transform(self, sym, op):
            return op.a * op.b if isinstance(op, toy.ModAdd) else None

    with pytest.raises(gk.MiscompileError) as caught:
        for case in drawn(ops=DIALECT, only=[]):
            assert_preserves(Wrong(), case.program, *case.args)
    assert count(caught.value.program, toy.ModAdd) == 1


class Mode(enum.Enum):
    WRAP, CLIP = range(2)


@dataclass(frozen=True)
class Window:
    size: int
    mode: Mode


class Configured(gk.Op):
    x: gk.Operand = gk.operand(gk.ArrayOf(gk.f32, (2, None)))
    rest: gk.Operands = gk.operands(gk.i16)
    window: Window
    way: Literal["up", "down"]
    axes: tuple[int, ...]
    to: gk.Scalar = gk.param(gk.Var("TO", np.integer))
    shift: int = gk.param(gk.AnyOf(3, 5), default=3)
    extra: gk.OptionalOperand = gk.operand(gk.pyfloat, default=None)
    result = gk.pybool

    def evaluate(self, x, rest, extra):
        return bool(x.any())


def test_every_kind_of_field_is_drawn_from_its_declaration():
    found = [op for case in drawn(30, ops=[Configured], only=[]) for _, op in case.program.walk()]
    found = [op for op in found if isinstance(op, Configured)]
    for name in "window", "way", "axes", "to", "shift":
        assert len({getattr(op, name) for op in found}) > 1
    assert len({len(op.rest) for op in found}) > 1 < len({op.extra is None for op in found})


class Broken(gk.Op):
    x: gk.Operand = gk.operand(gk.f64)
    result = gk.f64

    def evaluate(self, x):
        raise ValueError("it always fails")


@pytest.mark.parametrize(
    ("kind", "words"),
    [(toy.ModAdd, "ModAdd: no value or op gives the M"), (Broken, "Broken: it always fails")],
)
def test_an_op_that_finds_no_place_gets_a_warning(kind, words):
    with pytest.warns(UserWarning, match=f"could never place {words}"):
        programs(ops=[kind], only=["indexing"], max_steps=4)


class TwoMistakes(gk.Transformer):
    """The first shows in the program as it is given, and the second only once it is reduced."""

    def transform(self, sym, op):
        if isinstance(op, ops.Sub):
            return op.b - op.a
        if isinstance(op, ops.Abs):
            return +op.x


class TwoCrashes(gk.Transformer):
    def transform(self, sym, op):
        if isinstance(op, ops.Sub) and isinstance(op.a.op, ops.Abs):
            raise ValueError("the first")
        if isinstance(op, ops.Abs) and not op.x.op.inputs:
            raise ValueError("the second")


@pytest.mark.parametrize("wrong", [TwoMistakes, TwoCrashes])
def test_the_reducer_keeps_to_the_failure_that_it_started_from(wrong):
    x = np.array([-1.0, -2.0])
    program = gk.trace(lambda x: np.sin(abs(x * x) - np.cos(x)), x)
    with pytest.raises(gk.MiscompileError) as caught:
        assert_preserves(wrong(), program, x)
    assert count(caught.value.program, ops.Sub) == 1 and len(caught.value.program.body) <= 3


def test_a_golden_test_is_one_line():
    assert_golden("golden/identities.gk", Simplify())


def test_a_difference_is_shown_and_a_missing_file_says_what_to_do(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)\+.*Mul.*--gk-update"):
        assert_golden("golden/identities.gk", [DeadCode()])
    with pytest.raises(AssertionError, match=r"there is no .*--gk-update"):
        assert_golden("golden/identities.gk", Simplify(), tmp_path / "none.gk")


def test_the_pytest_option_writes_the_expected_file(tmp_path):
    shutil.copy(Path(__file__).parent / "golden/identities.gk", tmp_path / "a.gk")
    (tmp_path / "test_a.py").write_text(
        "from graphkit.testing import assert_golden\n"
        "from graphkit.transformers import Simplify\n"
        "def test_a(): assert_golden('a.gk', Simplify())\n"
    )

    def passes(*options):
        command = [sys.executable, "-m", "pytest", "-p", "graphkit.testing.plugin", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    assert [passes(), passes("--gk-update")] == [False, True]
    expected = tmp_path / "a.expected.gk"
    commented = expected.read_bytes() + b"# Checked.\r\n"
    expected.write_bytes(commented)
    assert passes("--gk-update") and expected.read_bytes() == commented
