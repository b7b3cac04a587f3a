"""`gk.parse(str(program))` is the same program, whatever the program holds."""

import enum
import operator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphkit as gk
from graphkit import ops
from graphkit.testing import programs

SAVED = Path(__file__).with_name("version1.gk")


def round_trip(program):
    parsed = gk.parse(str(program))
    gk.verify(parsed)
    assert parsed == program
    assert str(parsed) == str(program)
    return parsed


class Hold(gk.Op):
    value: Any
    result = gk.unit

    def evaluate(self):
        pass


def held(value):
    ((_, op),) = round_trip(gk.trace(lambda: [gk.emit(Hold(value))][:0])).walk()
    return op.value


class Mode(enum.IntEnum):
    WRAP = 1


class Pair(NamedTuple):
    low: Any
    high: Any


class Överflöde(Exception):
    pass


class Stream(gk.Type):
    element: gk.Type
    depth: int | None = None


class array(gk.Type):
    """Its name is a word of the text format."""


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, ..., 0, -1, 2**64, pytest.param(-(7**9000), id="huge")),
        *(0.1, -0.0, 1e22, 5e-324, float("inf"), -float("inf"), float("nan")),
        *(complex(-0.0, float("nan")), complex(float("inf"), -0.0)),
        *("", 'a"b\\c\n\r\t\0 # %x', "naïve 名前 🙂", "\ud83d\ude42", "\u2028\x85\ufeff", b'\xff"'),
        *((), (1,), [], [(), [1.0]], {}, {"a": 1, (2, 3): [None]}, slice(1, None, -1)),
        *(range(1, 9, 2), frozenset({1, "a"}), Pair(1, Pair(None, "x")), Mode.WRAP),
        *(np.bool_(True), np.uint64(2**64 - 1), np.int8(-128), np.float16(0.1), np.float32(-0.0)),
        *(np.float32(7.038531e-26), np.nextafter(np.float32(7.038531e-26), np.float32(0))),
        *(np.complex64(0.1 - 2j), np.longdouble(1) / 3, np.clongdouble(1j) / 3),
        *(np.finfo(np.longdouble).max, np.finfo(np.longdouble).smallest_subnormal),
        *map(np.dtype, ["?", ">f4", "<u2", "g", "G", "U3", "M8[ns]", "O"]),
        *(gk.index, gk.f32[()], gk.c64[None, 0], gk.unit, (gk.f32,), gk.TupleType((gk.unit,))),
        *(Stream(Stream(gk.TupleType((gk.i8[2], gk.pybool))), 4), array()),
        *(np.add, np.float32, float, max, operator.mul, np.sum, np.linalg.norm),
        *(KeyError, Överflöde, gk.ConstraintError, np.linalg.LinAlgError, Pair),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_kind_of_parameter(value):
    assert type(held(value)) is type(value)


def test_the_sign_of_a_nan():
    assert np.signbit(held(np.float32([np.nan, -np.nan]))).tolist() == [False, True]


def test_classes_that_are_local_to_a_function():
    class Failure(Exception):
        pass

    class Colour(enum.Enum):
        RED = "red"

    assert held((Failure, Colour.RED)) == (Failure, Colour.RED)


def test_a_ufunc_of_another_library():
    special = pytest.importorskip("scipy.special")
    program = gk.trace(lambda x: special.erf(x), gk.f64[3])
    assert "@scipy.special.erf" in str(round_trip(program))


@pytest.mark.parametrize("code", [*"?bBhHiIqQefdgFDG", ">i4", ">f8", ">c8"])
def test_array_constants_of_any_bits(code):
    dtype = np.dtype(code)
    values = np.frombuffer(np.random.default_rng(0).bytes(600 * dtype.itemsize), dtype)
    if dtype.kind == "b" or dtype.char in "gG":  # Not every pattern of bits is one of these.
        values = (np.arange(600).astype(np.longdouble) / 7).astype(dtype)
    with np.errstate(invalid="ignore"), np.printoptions(precision=2, legacy="1.13"):
        result = held(values)
        np.testing.assert_array_equal(result, values, strict=True)


CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "value", [CUBE, CUBE.T, CUBE.transpose(1, 2, 0), CUBE.T[::-2], np.array(1), np.ones((0, 2))]
)
def test_array_constants_keep_their_memory_order(value):
    program = gk.trace(lambda: value)
    result = gk.interpret(round_trip(program))
    np.testing.assert_array_equal(result, value, strict=True)
    assert result.strides == gk.interpret(program).strides


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.lists(st.text(st.characters(), min_size=1), min_size=3, max_size=3, unique=True))
def test_any_names(names):
    program = gk.trace(lambda x: -x, gk.f32)
    program.name, program.inputs[0].name, program.results[0].name = names
    parsed = round_trip(program)
    assert [parsed.name, parsed.inputs[0].name, parsed.results[0].name] == names


@pytest.mark.parametrize(
    "pack",
    [
        lambda x: None,
        lambda x: (),
        lambda x: (x,),
        lambda x: [x, None, "text"],
        lambda x: {"é": Pair(x, (x, x)), 2: []},
    ],
)
def test_the_shape_of_what_is_returned(pack):
    result = gk.interpret(round_trip(gk.trace(pack, 1)), 1)
    assert repr(result) == repr(pack(1))


WEIGHTS = np.asfortranarray(CUBE[0])
RANDOM = np.random.default_rng(5)


def uses_globals(a, b):
    a[0] = 1.0
    return WEIGHTS * b[0] + RANDOM.normal()


def test_hidden_inputs_and_overlaps():
    x = np.zeros(4)
    program = gk.stage(uses_globals, x, x[:2])
    assert (len(program.hidden), len(program.overlaps)) == (2, 1)
    result = gk.interpret(round_trip(program), x, x[:2])
    np.testing.assert_array_equal(result, uses_globals(x, x[:2]))
    assert result.flags.f_contiguous


def test_ops_of_one_name_are_told_apart():
    class Add(gk.Op):
        x: gk.Operand
        result = gk.f64

    text = str(round_trip(gk.trace(lambda x: gk.emit(Add(x + x)), gk.f64)))
    assert "= Add(" in text
    assert "apart.Add(" in text


@settings(deadline=None, derandomize=True, max_examples=60)
@given(programs())
def test_random_programs_before_and_after_compiling(case):
    round_trip(case.program)
    round_trip(gk.compile(case.program).program)


def test_a_long_chain():
    def chain(x):
        for _ in range(5000):
            x = x + x
        return x

    round_trip(gk.trace(chain, gk.f64))


def test_a_version_1_file_still_loads_and_runs(capsys):
    x, out = np.arange(12.0).reshape(3, 4), np.zeros(4)
    result = gk.interpret(round_trip(gk.load(SAVED)), x, out, 2, np.random.default_rng(0))
    assert result["total"] == 1.5
    assert result["größe"] == [3, None]
    np.testing.assert_array_equal(result["window"], [[0, 1, 2, 3], [4, 4, 6, 7], [8, 9, 10, 11]])
    np.testing.assert_array_equal(out, [12, 0, 18, 21])
    assert capsys.readouterr().out == "total 1.50\n"


def test_the_saved_file_uses_every_kind_of_op():
    used = {type(op) for _, op in gk.load(SAVED).walk()}
    families = ops.Unary, ops.Binary, ops.Reduction, ops.View, ops.Creation, ops.Invocation
    assert len(used) > 50
    assert all(any(issubclass(op, family) for op in used) for family in families)
