"""A subclass that overrides `evaluate` or `lower` is another op. Any other stays what it was."""

import abc
import functools
import pickle

import cloudpickle
import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.backends.c import CBackend
from graphkit.backends.numpy import NumPyBackend
from graphkit.transformers import Simplify

# Even small arrays are tiled, or go to C.
BACKENDS = {"numpy": NumPyBackend(tile_size=16), "c": CBackend(tile_size=16, min_work=1)}
STANDARD = [x for x in vars(ops).values() if isinstance(x, type) and issubclass(x, gk.Op)]
CONCRETE = [x for x in STANDARD if hasattr(x, "evaluate") or x.lower is not gk.Op.lower]
X = np.linspace(0.5, 3.0, 60).reshape(12, 5)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


def assert_gives(expected, program, *args, backends=BACKENDS):
    program = gk.parse(str(program))
    np.testing.assert_allclose(gk.interpret(program, *map(copied, args)), expected)
    for name in backends:
        kernel = gk.compile(program, backend=BACKENDS[name])
        np.testing.assert_allclose(kernel(*map(copied, args)), expected)


def copied(value):
    return value.copy() if isinstance(value, np.ndarray) else value


def shifted(value):
    if isinstance(value, tuple):
        return tuple(map(shifted, value))
    is_float = (
        isinstance(value, float | np.floating | np.ndarray) and np.asarray(value).dtype == float
    )
    return value + 0.25 if is_float else value


@functools.cache
def twisted(kind):
    """Through a mixin: its floats are a quarter too large, and so are those that it stores."""

    class Twist:
        def evaluate(self, *values):
            if self.has_writes:
                return super().evaluate(*values[:-1], shifted(values[-1]))
            return shifted(super().evaluate(*values))

    return type(f"Twisted{kind.__name__}", (Twist, kind), {"__module__": __name__})


@functools.cache
def labelled(kind):
    return type(f"Labelled{kind.__name__}", (kind,), {"__module__": __name__})


class Swap(gk.Transformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def transform(self, sym, op):
        if type(op) is self.old:
            return self.new(*[getattr(op, field.name) for field in op.fields])
        return None


def arrays(x):
    y = np.where(x > 1, np.exp(-x) * 1.0, np.sqrt(x) + 0.0) ** 2
    centred = np.clip(y, 0.1, 0.9) - y.mean(axis=0) / y.max(axis=1, keepdims=True)
    return np.cumsum(centred, axis=1).sum(axis=1) + np.maximum(x, y)[0].prod()


def views(x):
    y = (x * 2).T.T[1:][::2].copy()
    flat = y.reshape(5, 6).ravel().astype(np.float32).astype(float)
    return flat[:5] + np.broadcast_to(x[0], (3, 5))[1] + x[np.array([2, 0])][0]


def creation(x):
    out = np.zeros((12, 5))
    for i in range(12):
        row = np.full(5, x[i, 0])
        out[i] += row + np.arange(0.0, 5.0) + np.array([x[i, 1]])
    out[np.array([1, 3]), 0] = 2.0
    return out


def products(x):
    out = np.zeros(12)
    for i in range(12):
        out[i] = np.dot(x[i], x[0])
    return out + (x @ x.T)[0]


def elements(x):
    total = 0.0
    for i in range(12):
        for j in range(5):
            x[i, j] = x[i, j] * 2
            if x[i, j] > 3:
                total += min(x[i, j], x[0, 0])
    return x + total


def search(x):
    out = np.zeros(12)
    for i in range(12):
        level = x[i, 0]
        while level < 20:
            level = level * 1.5
        out[i] = level
    return out


CASES = [
    (function, getattr(ops, name))
    for function, names in {
        arrays: "Add Mul Neg Exp Pow Div Maximum Where Clip Sum Mean Max Prod Scan",
        views: "Transpose Subscript Copy Reshape Ravel Cast BroadcastTo Gather",
        creation: "Zeros Full Arange FromItems Assign Scatter Const",
        products: "Dot MatMul",
        elements: "Load Store For If Add ScalarMin Project",
        search: "While Mul",
    }.items()
    for name in names.split()
]


@pytest.mark.parametrize(("function", "kind"), CASES)
def test_no_pass_takes_a_subclass_for_the_op_that_it_overrides(function, kind):
    program = Swap(kind, twisted(kind)).run(gk.stage(function, X))
    expected = gk.interpret(program, X.copy())
    assert not np.allclose(expected, function(X.copy()))
    in_loops = function in (elements, search) or kind in (ops.Sum, ops.Subscript, ops.Zeros)
    assert_gives(expected, program, X, backends=BACKENDS if in_loops else ["numpy"])


@pytest.mark.parametrize(("function", "kind"), CASES)
def test_a_subclass_that_overrides_neither_stays_that_op(function, kind):
    program = Swap(kind, labelled(kind)).run(gk.stage(function, X))
    assert any(isinstance(op, kind) for _, op in program.walk())
    assert_gives(function(X.copy()), program, X, backends=["numpy"])


@pytest.mark.parametrize("method", ["evaluate", "lower"])
def test_the_rule_holds_for_every_standard_op(method):
    for kind in set(CONCRETE) - {ops.Reduction}:  # Without a ufunc, it is only a family.
        own = type(f"Own{kind.__name__}", (kind,), {method: lambda self: 0, "__module__": __name__})
        assert [x for x in STANDARD if issubclass(own, x)] == []
        assert issubclass(own, gk.Op) and own.__match_args__ == kind.__match_args__


class CappedSum(ops.Add):
    def evaluate(self, a, b):
        return np.minimum(super().evaluate(a, b), 3.0)


class Difference(ops.Add):
    def lower(self):
        return self.a - self.b


def test_patterns_and_match_statements_pass_it_by():
    def build(x):
        return gk.emit(CappedSum(x, 0)), gk.emit(Difference(x, 0)), gk.emit(labelled(ops.Add)(x, 0))

    program = gk.trace(build, X)
    capped, _, plain = program.results
    assert [x.root for x in gk.Pattern(lambda x: x + 0).find(program)] == [plain]
    assert [x.root for x in gk.Pattern(lambda x: CappedSum(x, 0)).find(program)] == [capped]
    assert not list(gk.Pattern(lambda x: CappedSum(0, x)).find(program))
    assert [sym for sym, op in program.walk() if isinstance(op, ops.Elementwise)] == [plain]


def test_its_lowering_is_its_meaning_even_for_constants():
    program = gk.trace(lambda x: gk.emit(Difference(x, gk.emit(Difference(5.0, 2.0)))), X)
    assert_gives(X - 3, program, X)
    assert_gives(X - 3, Simplify().run(program), X)


def test_its_evaluate_replaces_an_inherited_lowering():
    class Largest(ops.AddN):
        def evaluate(self, values):
            return functools.reduce(np.maximum, values)

    assert_gives(np.maximum(X, 2), gk.trace(lambda x: gk.emit(Largest([x, 2.0])), X), X)


def test_a_store_that_reads_sees_the_store_before_it():
    class Accumulate(ops.Store):
        def evaluate(self, array, indices, value):
            array[indices] += value

    def build(x):
        x[0] = 5.0
        gk.emit(Accumulate(x, (0,), 1.0))
        return x[0]

    assert_gives(6.0, gk.trace(build, X[0]), X[0])


def test_a_loop_need_not_pass_values_on_as_its_base_does():
    class Rotating(ops.For):
        def evaluate(self, start, stop, step, values, body):
            for i in range(start, stop, step):
                values = body(i, *values)[::-1]
            return values

    def build(x):
        body = gk.trace_block(lambda i, a, b: (a + x[i], b), gk.index, gk.f64, gk.f64)
        return gk.emit(Rotating(0, 1, 1, [x[1], x[2]], body))[0]

    assert_gives(X[0, 2], gk.trace(build, X[0]), X[0])


class Clamp(ops.Elementwise):
    x: gk.Operand = gk.operand()

    def evaluate(self, x):
        return np.minimum(x, 2.0)

    def c_expression(self, x):
        return f"fmin({x}, 2.0)"


class ClampTwice(Clamp, ops.Elementwise):
    def evaluate(self, x):
        return super().evaluate(x) * 2


class ClampTwiceAndOne(ClampTwice):
    def evaluate(self, x):
        return super().evaluate(x) + 1


@pytest.mark.parametrize(("kind", "added"), [(ClampTwice, 0), (ClampTwiceAndOne, 1)])
def test_the_rule_holds_for_users_ops_and_their_c(kind, added):
    def build(x):
        def body(i, total):
            return total + gk.emit(kind(x[i]))

        return ops.for_loop(0, 60, 1, [np.float64(0)], body)[0]

    assert not issubclass(kind, Clamp)
    assert issubclass(kind, ops.Elementwise) == (kind is ClampTwice)
    assert_gives((np.minimum(X, 2) * 2 + added).sum(), gk.trace(build, X.ravel()), X.ravel())


def test_a_family_with_a_placeholder_keeps_its_members():
    class Raising(gk.Op):
        def evaluate(self):
            raise NotImplementedError

    class Abstract(gk.Op, abc.ABC):
        @abc.abstractmethod
        def evaluate(self): ...

    for family in Raising, Abstract, ops.Elementwise, ops.Reduction:

        class Member(family):
            def evaluate(self):
                return 1

        assert issubclass(Member, family)


def test_it_travels_by_value():
    class Halved(ops.Full):
        def evaluate(self, shape, value, like):
            return super().evaluate(shape, value, like) / 2

    program = gk.trace(lambda x: x + gk.emit(Halved((5,), X.dtype, 3.0)), X)
    assert np.array_equal(gk.compile(pickle.loads(cloudpickle.dumps(program)))(X), X + 1.5)


def test_another_ufunc_overrides_evaluate():
    class Minus(ops.Add, ufunc=np.subtract):
        pass

    assert_gives(-X, gk.trace(lambda x: gk.emit(Minus(0.0, x * 1.0)), X), X)
    assert not issubclass(Minus, ops.Add)


def test_staging_does_not_take_a_value_from_the_overridden_evaluate():
    def pick(n):
        return ("a", "bb", "ccc", "dddd")[gk.emit(Difference(n, 1))]

    assert gk.jit(pick)(2) == "bb"
