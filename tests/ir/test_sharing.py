"""A program that was built for separate values refuses ones that share what it writes."""

import collections
import dataclasses
import enum
import types

import numpy as np
import pytest

import graphkit as gk


class Box(gk.Type):
    pass


class Tagged(gk.Type):
    def mutable_parts(self, value):
        return [value.data]


class Touch(gk.Op):
    box: gk.Operand = gk.operand(writes=True)
    result = gk.unit

    def evaluate(self, box):
        pass


class Slotted:
    __slots__ = ("data",)

    def __init__(self, data):
        self.data = data


@dataclasses.dataclass(frozen=True)
class Frozen:
    data: object


Mode = enum.Enum("Mode", "FAST")


def touch_first(a, b):
    gk.emit(Touch(a))
    return 1


def holder(**attributes):
    return types.SimpleNamespace(**attributes)


def cycle(data):
    ring = [data]
    ring.append(ring)
    return ring


WRAPPERS = {
    "list": lambda data: [data],
    "dict": lambda data: {"data": data},
    "deque": lambda data: collections.deque([(1, data)]),
    "attribute": lambda data: holder(data=data),
    "slot": Slotted,
    "frozen": Frozen,
    "cycle": cycle,
    "objects": lambda data: np.array([data, None], object),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("make", [lambda: [1], lambda: np.ones(3), holder, bytearray])
def test_a_value_that_is_reachable_twice_is_refused(wrap, make):
    kernel, data = gk.compile(gk.trace(touch_first, Box(), Box())), make()
    for args in (data, data), (wrap(data), data), (data, wrap(data)), (wrap(data), wrap(data)):
        with pytest.raises(gk.GuardError, match="a and b overlap"):
            kernel(*args)
    assert kernel(wrap(data), wrap(make())) == 1


def test_an_array_may_be_inside_a_users_value_or_a_tuple():
    x = np.ones(6)
    pair = gk.TupleType((gk.f64[3], gk.index))
    for type, wrap in (Box(), Slotted), (pair, lambda data: (data, 1)):
        kernel = gk.compile(gk.trace(touch_first, gk.f64[3], type))
        assert kernel(x[:3], wrap(x[3:])) == 1
        with pytest.raises(gk.GuardError):
            kernel(x[:3], wrap(x[2:5]))


def test_examples_that_overlap_inside_a_tuple_are_allowed_for():
    def reread(a, pair):
        before = pair[0][0]
        a[0] = 9.0
        return pair[0][0] - before

    x = np.ones(2)
    assert gk.compile(gk.trace(reread, x, (x, 1)))(x, (x, 1)) == 8


def test_two_generators_may_have_one_state():
    kernel = gk.compile(gk.trace(touch_first, *map(np.random.default_rng, (0, 0))))
    seed = np.random.SeedSequence(0)
    one, other = np.random.default_rng(seed), np.random.default_rng(seed)
    assert kernel(one, other) == 1
    with pytest.raises(gk.GuardError):
        kernel(one, np.random.Generator(one.bit_generator))


def test_constants_and_code_may_be_shared():
    common = ("name", 2.5, np.float32(1), np.dtype("f4"), Mode.FAST, Frozen((1, 2)), gk.f64, np)
    a, b = (holder(common=common, code=(cycle, len, np.add, Slotted)) for _ in range(2))
    assert gk.compile(gk.trace(touch_first, Box(), Box()))(a, b) == 1


def test_values_that_are_only_read_may_be_one():
    data = [1]
    assert gk.compile(gk.trace(lambda a, b: 1, Box(), Box()))(data, data) == 1


def test_a_type_may_say_which_parts_are_written():
    kernel, tags, data = gk.compile(gk.trace(touch_first, Tagged(), Tagged())), {}, [1]
    assert kernel(holder(tags=tags, data=data), holder(tags=tags, data=[1])) == 1
    with pytest.raises(gk.GuardError):
        kernel(holder(data=data), holder(data=data))


def test_a_declared_overlap_is_accepted():
    program, data = gk.trace(touch_first, Box(), Box()), [1]
    assert gk.compile(gk.Program(program.body, overlaps=[program.inputs]))(data, data) == 1
