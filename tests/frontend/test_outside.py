"""What a kernel reads from outside itself is never stale, and what it cannot take is refused."""

# ruff: noqa: E501
import functools
import types

import numpy as np
import pytest
from frontend.oracle import assert_same, define, rows

import graphkit as gk

X = np.arange(4.0)
SETUP = """
import enum, functools, types, typing
import numpy as np

class Model:
    shared = 1.0
    def __init__(self): self.w, self.rate, self.inner = np.ones(4), 0.5, types.SimpleNamespace(k=1)
    def apply(self, x): return x * self.rate
    @property
    def twice(self): return 2 * self.rate
    def __repr__(self): return f"Model({self.rate})"

class Other(Model):
    def apply(self, x): return x - 1

class Pair(typing.NamedTuple):
    u: float
    factor = 2
    def norm(self): return self.u * self.factor

def helper(x, by=1.0): return x + by
def make(c): return lambda x: x * c

model, config, pair = Model(), types.ModuleType("config"), Pair(1.0)
config.gain, scale, table, items, names, chosen = 2, make(2), {"k": 1}, [1, 2], {"p"}, np.sin
bound, partial, c, W = model.apply, functools.partial(helper, by=2), 0.0, np.ones(4)
"""
# What the function returns, and then what changes between its calls.
CHANGES = """
1 / (x * 0 + c * -1) <- c = -0.0 <- c = 1 <- c = np.float32(2) <- c = np.ones(4)
x + W <- W[0] = 5 <- W = np.zeros(4, int) <- W = np.ones((2, 4)) <- W = 3
x * config.gain <- config.gain = 3 <- config.gain = 4.5 <- del config.gain <- config.gain = 1
x * model.w * model.inner.k <- model.w = np.zeros(4) <- model.inner.k = 2 <- model = Other()
x * model.shared <- Model.shared = 2.0 <- model.shared = 3.0
x * Model.shared <- Model.shared = 2.0
model.apply(x) <- model.rate = 2.0 <- model = Other() <- Other.apply = Model.apply <- model.apply = helper
x * model.twice <- model.rate = 2.0 <- Model.twice = 7
bound(x) <- model.rate = 3.0 <- bound = Other().apply
x * pair.norm() <- pair = Pair(3.0) <- Pair.factor = 5
helper(x) <- helper.__defaults__ = (5.0,) <- helper = make(3) <- helper.__closure__[0].cell_contents = 4
scale(x) + partial(x) <- scale = make(5) <- partial.keywords["by"] = 7
x * table["k"] + len(table) <- table["k"] = 2 <- table["other"] = 0 <- del table["k"]
x * sum(items) <- items.append(3) <- items[0] = 2.5 <- items = ()
x if "q" in names else -x <- names.add("q")
chosen(x) <- chosen = np.cos <- chosen = abs <- chosen = helper
abs(x) <- abs = np.negative <- del abs
x * getattr(model, "extra", 1) + hasattr(config, "extra") <- model.extra = 2 <- config.extra = 1
x + late <- late = 1
print(f"{model}", model, table) <- model.rate = 9 <- table["k"] = 4
"""


@pytest.mark.parametrize("line", rows(CHANGES))
def test_nothing_goes_stale(line):
    expression, *changes = line.split(" <- ")
    function = define(f"{SETUP}\ndef f(x): return {expression}", {})
    compiled = gk.jit(function)
    for change in ["pass", *changes]:
        exec(change, function.__globals__)
        assert_same(function, compiled, [X])


def test_a_changing_attribute_stops_recompiling():
    scaled = gk.jit(lambda x, settings: x * settings.rate)
    for rate in np.linspace(0, 1, 20).tolist():
        assert (scaled(X, types.SimpleNamespace(rate=rate)) == X * rate).all()
    assert scaled.compilations == 2


def test_a_global_array_that_is_also_an_argument():
    shared = np.arange(4.0)

    @gk.jit
    def bump(x):
        before = shared.sum()
        x += 1
        return shared.sum() - before

    assert [bump(x) for x in (X.copy(), shared, shared[:2], X.copy())] == [0, 4, 2, 0]


@pytest.mark.parametrize(
    "value",
    [np.ma.array([1.0]), np.array(["text"]), np.array([None]), np.datetime64(1, "s")],
    ids=repr,
)
def test_a_wrong_argument_is_named(value):
    with pytest.raises(TypeError, match="samples"):
        gk.jit(lambda samples: samples * 2)(value)


def test_a_refusal_comes_before_any_write():
    def late_refusal(x):
        x[0] = 9
        return x.strides

    x = X.copy()
    with pytest.raises(gk.UnsupportedError, match="strides"):
        gk.jit(late_refusal)(x)
    assert (x == X).all()


def test_opaque_functions_run_in_order_and_are_checked():
    seen = []
    record = gk.opaque(lambda x: seen.append(x.sum()))
    clear = gk.opaque(lambda x: x.fill(0))
    bounds = gk.opaque(lambda x: (float(x.min()), x.argmax()), (gk.pyfloat, gk.i64))
    alike = gk.opaque(np.flip, lambda x: x)

    @gk.jit
    def run(x):
        for _ in range(2):
            record(x)
            x += 1
        low, where = bounds(alike(x))
        clear(x)
        return low, where, x.sum()

    assert run(X.copy()) == (2.0, 0, 0.0)
    assert seen == [6, 10]
    wrong, grow = gk.opaque(len, gk.f64), gk.opaque(list.append)
    with pytest.raises(gk.UnsupportedError, match="compiled for f64"):
        gk.jit(lambda x: wrong(x))(X)
    with pytest.raises(gk.UnsupportedError, match="changed a list"):
        gk.jit(lambda x: grow(seen, x))(X)


def test_a_primitive_is_called_on_symbols():
    @gk.primitive
    def twice(function, x):
        try:  # Which staging could not read.
            return function(function(x))
        finally:
            assert isinstance(x, gk.Sym)

    assert (gk.jit(lambda x: twice(lambda v: v + 1 if v[0] else v + 5, x))(X) == X + 6).all()


def test_a_decorated_function_keeps_its_wrapper():
    def negated(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return -function(*args, **kwargs)

        return wrapper

    assert (gk.jit(negated(lambda x, by: x + by))(X, by=1) == -(X + 1)).all()
