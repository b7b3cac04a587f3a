"""Objects, attributes, `nonlocal`, and `None` or a value."""

import dataclasses
import enum
import heapq
import itertools
import types
import warnings
from dataclasses import dataclass, field

import numpy as np
import pytest
from containers.cases import K, X, assert_as_in_python, collector
from oracle import count

import graphkit as gk
from graphkit.ops import containers

case, CASES = collector()


class Tally:
    scale = 2

    def __init__(self, start=0):
        self.total, self.seen, self.best = start, [], None

    def add(self, v):
        self.total += v * self.scale
        if self.best is None or v > self.best:
            self.best = v
            self.seen.append(v)

    @property
    def half(self):
        return self.total / 2

    @half.setter
    def half(self, value):
        self.total = value * 2

    def __len__(self):
        return len(self.seen)


class Arrow:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __lt__(self, other):
        return self.x * self.x + self.y * self.y < other.x * other.x + other.y * other.y


class Blank:
    def __init__(self):
        self.total = 0

    def add(self, v):
        self.total += 1


@case(X)
def objects_of_two_classes(x):
    made = [Tally() if v > 0 else Blank() for v in x]
    first, second = Tally(), Blank()
    for i, v in enumerate(x):
        made[i // 3].add(v)
        chosen = first if v > 1 else second
        chosen.add(v)
    return [one.total for one in made], sum(isinstance(one, Blank) for one in made), first, second


@case(np.resize(X, 400))
def the_largest_of_some_objects(x):
    arrows = [Arrow(x[i], x[i - 1]) for i in range(len(x))]
    return max(arrows).x, [arrow.y for arrow in sorted(arrows)[:3]]


class Capped(Tally):
    def __init__(self, cap):
        super().__init__(1)
        self.cap = cap

    def add(self, v):
        super().add(min(v, self.cap))


@dataclass(order=True)
class Body:
    place: float
    speed: float = 0.0
    visits: list = field(default_factory=list, compare=False)

    def __post_init__(self):
        self.speed += 1


@dataclass(frozen=True)
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)


@case(X)
def methods_assign(x):
    a, b = Tally(), Capped(1.0)
    same = a
    for v in x:
        a.add(v)
        if v > 0 and same:
            b.add(v)
            b.half -= 1
    return same.total, a.best, len(a), b.half, b.seen, isinstance(b, Tally), a is same


@case(X)
def chosen_and_then_changed(x):
    low, high = Tally(), Tally()
    for v in x:
        side = low if v < 0 else high
        side.add(v)
    return low, high, side is low


@case(X)
def values_in_a_loop(x):
    here = Vector(0.0, 0.0)
    for v in x:
        here = here + Vector(v, -v) if v > 0 else dataclasses.replace(here, x=v)
    return here.x, here.y, here == Vector(here.x, here.y)


@case(X, K)
def objects_in_lists(x, keys):
    bodies = [Body(v) for v in x[:9]]
    heap = []
    for i, k in enumerate(keys):
        body = bodies[k]
        body.place += body.speed
        body.visits.append(i)
        heapq.heappush(heap, Body(body.place, speed=i))
    return sorted(bodies), heapq.heappop(heap), min(bodies, key=lambda b: len(b.visits))


@case(Tally(), X)
@case(types.SimpleNamespace(total=0.0, add=abs), X)
def attributes_of_an_argument(tally, x):
    for v in x:
        tally.add(v)
        tally.total *= 0.5
        if v > 3.5:
            tally.peak = x[:2] * v
    return tally.total


@case(*[Tally()] * 2)
@case(Tally(), Tally())
def one_object_twice(a, b):
    for k in K:
        a.total += 1
        b.total *= 1 + k % 2


@case(X)
def frozen(x):
    for v in x:
        Vector(v, v).x = 1


@case(X)
def nonlocals(x):
    calls, last = 0, None

    def counter():
        own = 0

        def step(v):
            nonlocal own, calls, last
            own, calls, last = own + 1, calls + 1, v
            return own

        return step

    up, down = counter(), counter()
    for v in x:
        calls += up(v) if v > 0 else -down(v)
    return calls, last, up(0), down(0)


@case(X, 1.0)
@case(X, 9.0)
def none_or_a_value(x, limit):
    def first_above(start):
        for i in range(start, len(x)):
            if x[i] > limit:
                return i, x[i:]
        return None

    found, place, row = first_above(3), None, None
    for i, v in enumerate(x):
        if v > limit and (place is None or v > x[place]):
            place, row = i, x[i:] * 2
    return found, place, row, (place or 0) + 1, -1 if found is None else found[0]


@case(X, 1.0)
@case(X, 9.0)
def none_that_is_used(x, limit):
    last = None
    for v in x:
        if v > limit:
            last = v
    return last + 1


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize(("function", "args"), CASES)
def test_it_does_what_python_does(function, args, backend):
    assert_as_in_python(function, args, backend)


def test_an_object_that_stays_inside_is_its_fields():
    program = gk.stage(values_in_a_loop, X)
    assert count(program, containers.ContainerOp) == 0


def test_an_attribute_that_counts_calls_needs_no_new_kernel():
    @gk.jit
    def step(tally):
        tally.total += 1
        return tally.total

    tally = Tally()
    assert [step(tally) for _ in range(4)] == [1, 2, 3, 4]
    assert (tally.total, step.compilations) == (4, 1)


def test_a_variable_of_an_enclosing_function():
    calls = 0

    @gk.jit
    def note(x):
        nonlocal calls
        for _ in x:
            calls += 1

    note(X), note(X)
    assert calls == 2 * len(X)


def test_attributes_are_stored_before_an_error_is_raised():
    def fail(tally, x):
        for v in x:
            tally.total += 1
            if v > 3:
                raise ValueError("too large")

    tally = Tally()
    with pytest.raises(ValueError, match="too large"):
        gk.jit(fail)(tally, X)
    assert tally.total == np.argmax(X > 3) + 1


class Node:
    def __init__(self, rest):
        self.rest = rest


def linked(x):
    head = None
    for _ in x:
        head = Node(head)
    return head


def generator(x):
    yield x


def catching(x):
    try:
        return x[50]
    except IndexError:
        return 0.0


def growing_tuple(x):
    found = ()
    for item in x:
        if item > 0:
            found += (item,)
    return found


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (linked, "link them by index"),
        (generator, "Append the items"),
        (catching, "with `if`"),
        (growing_tuple, "Use a list"),
        (lambda x: list(itertools.accumulate(x)), "as a loop"),
    ],
)
def test_what_is_refused_gets_advice_that_fits(function, advice):
    with pytest.raises(gk.UnsupportedError, match=advice):
        gk.jit(function)(X)


@pytest.mark.parametrize(
    ("dtype", "advice"), [([("a", "f8")], "each field"), ("datetime64[s]", "times as integers")]
)
def test_structured_arrays_and_times_get_advice(dtype, advice):
    with pytest.raises(TypeError, match=advice):
        gk.jit(lambda x: x)(np.zeros(2, dtype))


@pytest.mark.parametrize(
    ("function", "arg", "reason"),
    [(catching, X, "`try`"), (lambda x: x[0], np.zeros(2, "datetime64[s]"), "datetime64")],
)
def test_a_fallback_runs_the_plain_function_and_warns_once(function, arg, reason):
    lenient = gk.jit(function, fallback=True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert lenient(arg) == lenient(arg) == function(arg)
    assert len(caught) == 1 and reason in str(caught[0].message)
    assert caught[0].filename == __file__


def test_a_fallback_still_compiles_what_it_can_and_hides_no_error():
    lenient = gk.jit(lambda x: x[0] + len(x), fallback=True)
    with pytest.warns(RuntimeWarning):
        lenient(np.zeros(2, "timedelta64[s]"))
    assert lenient(np.ones(2)) == 3 and lenient.compilations == 1
    with warnings.catch_warnings(action="error"), pytest.raises(TypeError):
        lenient(np.ones(2), 1)


def test_an_enum_or_a_function_that_the_data_chooses_gets_advice():
    Phase = enum.Enum("Phase", "SOLID LIQUID")

    def last_phase(x):
        phase = Phase.SOLID
        for v in x:
            phase = Phase.LIQUID if v > 0 else phase
        return phase is Phase.SOLID

    def applied(x):
        return sum((np.sin if v > 0 else np.cos)(v) for v in x)

    with pytest.raises(gk.UnsupportedError, match=r"(?s)Phase\.LIQUID on one path.*\.value"):
        gk.jit(last_phase)(X)
    with pytest.raises(gk.UnsupportedError, match="call each function in a branch"):
        gk.jit(applied)(X)
