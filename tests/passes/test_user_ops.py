"""A DSL's own ops, with blocks, types and effects, through all that handles programs."""

import pickle

import numpy as np
import pytest

import graphkit as gk
from graphkit import analyzers, ops, transformers

LOG = []


class Cell(gk.Type):
    element: gk.Type


class NewCell(gk.Op):
    value: gk.Operand = gk.operand(gk.f64)
    result = Cell(gk.f64)

    def evaluate(self, value):
        return [value]


class Peek(gk.Op):
    cell: gk.Operand = gk.operand(Cell)
    result = gk.f64

    def evaluate(self, cell):
        return cell[0]


class Poke(gk.Op):
    cell: gk.Operand = gk.operand(Cell, writes=True)
    value: gk.Operand = gk.operand(gk.f64)
    result = gk.unit

    def evaluate(self, cell, value):
        cell[0] = value


class Record(gk.Op):
    value: gk.Operand = gk.operand()
    result = gk.unit
    observable = True

    def evaluate(self, value):
        LOG.append(np.array(value).tolist())


class Thrice(gk.Op):
    """It declares no flows."""

    first: gk.Operand = gk.operand()
    body: gk.Block = gk.block()

    def infer(self):
        return self.first.type

    def evaluate(self, value, body):
        for _ in range(3):
            (value,) = body(value)
        return value


class Unless(gk.Op):
    skip: gk.Operand = gk.operand()
    body: gk.Block = gk.block(inputs=(), results=(), repeats=False)
    result = gk.unit

    def evaluate(self, skip, body):
        if not skip:
            body()


class Repeat(gk.Op):
    """It declares its flows, and has only a lowering."""

    times: gk.Operand = gk.operand(gk.index)
    inits: gk.Operands = gk.operands(reads=False, aliased=True)
    body: gk.Block = gk.block()

    def infer(self):
        return gk.TupleType(tuple(sym.type for sym in self.body.inputs))

    def flows(self):
        return [gk.Flow(1 + k, ((0, k),), ((0, k),), k) for k in range(len(self.inits))]

    def lower(self):
        return ops.for_loop(0, self.times, 1, self.inits, lambda i, *xs: gk.inline(self.body, *xs))


class Tail(gk.Op):
    x: gk.Operand = gk.operand(gk.ArrayOf(gk.f64, rank=1), aliased=True, reads=False)
    result = gk.f64[None]

    def evaluate(self, x):
        return x[1:]


class Bump(gk.Op):
    x: gk.Operand = gk.operand(writes=True)
    result = gk.unit

    def lower(self):
        self.x[...] += 1


class Halves(gk.Op):
    x: gk.Operand = gk.operand()

    def lower(self):
        return self.x / 2, self.x / 2


def thrice(first, body):
    return gk.emit(Thrice(first, gk.trace_block(body, first.type)))


def cells(x, n):
    a, b = gk.emit(NewCell(x[0])), gk.emit(NewCell(x[0]))
    ops.for_loop(0, n, 1, [], lambda i: (gk.emit(Poke(a, gk.emit(Peek(a)) + x[i])), None)[1])
    return gk.emit(Peek(a)), gk.emit(Peek(b))


def swapped_cells(x, n):
    def body(i, a, b):
        gk.emit(Poke(a, gk.emit(Peek(b)) + x[i]))
        return b, a

    first = gk.emit(NewCell(x[0]))
    ops.for_loop(0, n, 1, [first, gk.emit(NewCell(x[1]))], body)
    return gk.emit(Peek(first))


def writes_a_block_input(x, n):
    y = x * 2

    def body(v):
        v[0] += y[0]
        return v

    before = y.sum()
    thrice(y, body)
    return before, y.sum()


def gives_an_outer_array(x, n):
    y = x * 2 + 1
    z = thrice(x * 1, lambda v: y)
    w = np.exp(y * 0) * 3
    z[0] = 7
    return (y + w).sum()


def keeps_the_last_iteration(x, n):
    return thrice(x, lambda v: (v * 2 + 1)[::-1] + v) + 1


def loops_in_a_block(x, n):
    def body(v):
        out = ops.zeros(4)
        ops.for_loop(0, n, 1, [], lambda i: out.__setitem__(i, v[i] + v[3 - i]))
        return out

    return thrice(x, body)


def does_not_run(x, n):
    def body():
        x[0] = x[n + 10]

    ops.for_loop(0, n, 1, [], lambda i: (gk.emit(Unless(n > 0, gk.trace_block(body))), None)[1])
    return x.sum()


def records(x, n):
    def body(i):
        gk.emit(Record(x * 2))
        x[i] = x[i] + 1
        gk.emit(Record(n))

    ops.for_loop(0, n, 1, [], body)


def repeats(x, n):
    body = gk.trace_block(lambda a, b, dead: (b + 1, a, dead * 2), x.type, x.type, gk.index)
    a, b, _ = gk.unpack(gk.emit(Repeat(n, [x, x * 1, 1], body)))
    b[0] = 0
    return a


def views(x, n):
    y = x + 1
    tail = gk.emit(Tail(y))
    before = tail * 2
    gk.emit(Bump(y))
    z = np.sqrt(x * x) + 5
    return before + tail * 2 + z[1:]


def halves(x, n):
    a, b = gk.unpack(gk.emit(Halves(x)))
    gk.emit(Bump(a))
    return a, b


FUNCTIONS = [
    *(cells, swapped_cells, writes_a_block_input, gives_an_outer_array, keeps_the_last_iteration),
    *(loops_in_a_block, does_not_run, records, repeats, views, halves),
]
PASSES = [
    kind
    for kind in map(vars(transformers).get, transformers.__all__)
    if isinstance(kind, type) and issubclass(kind, gk.Transformer)
]


def outcome(run):
    LOG.clear()
    x = np.arange(1.0, 5.0)
    return np.array(run(x, 3)).tolist(), x.tolist(), list(LOG)


def interpreted(program):
    gk.verify(program)
    return outcome(lambda *args: gk.interpret(program, *args))


@pytest.fixture(params=FUNCTIONS, ids=lambda function: function.__name__)
def program(request):
    return gk.trace(request.param, gk.f64[4], gk.index)


def test_every_standard_pass(program):
    expected = interpreted(program)
    for kind in PASSES:
        assert interpreted(kind().run(program)) == expected, kind


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_back_ends(program, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    kernel = gk.compile(program, backend=backend)
    assert outcome(kernel) == outcome(kernel) == interpreted(program)


def test_text_and_pickle(program):
    assert gk.parse(str(program)) == pickle.loads(pickle.dumps(program)) == program


def test_analyzers(program):
    for name in "Uses", "Aliasing", "Liveness", "Ordering", "CostEstimate", "to_networkx":
        getattr(analyzers, name)(program)
    assert program["x"] in analyzers.backward_slice(program, program["x"], *program.results)


def test_jit_calls_a_primitive():
    @gk.primitive
    def bump(x):
        gk.emit(Bump(x))

    def f(x):
        for _ in range(3):
            bump(x[1:])
        return x.sum()

    assert gk.jit(f)(np.zeros(3)) == 6
