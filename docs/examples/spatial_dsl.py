"""A small accelerator compiler in the style of Spatial.

The language has fixed-point numbers, on-chip memories, and controllers with a parallelism factor.
Its passes bank the memories, unroll the controllers, pipeline and retime their bodies, and lower
the design to a NumPy kernel that simulates it. The manual builds it step by step.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import rich

import graphkit as gk
from graphkit import Sym, kit, ops
from graphkit.analyzers import Access, AccessPatternAnalyzer, DependenceAnalyzer, critical_path
from graphkit.transformers import Lower, Simplify

# ---- Fixed-point numbers ----


class Fixed(gk.Type):
    """A signed number of `whole + fraction` bits. Its value is those bits, as an `np.int64`."""

    whole: int
    fraction: int
    mutable = False

    def __post_init__(self) -> None:
        if self.whole < 1 or self.fraction < 0 or self.whole + self.fraction > 32:
            raise ValueError("a Fixed has a sign bit, and at most 32 bits in all")

    @property
    def limit(self) -> int:
        return 1 << (self.whole + self.fraction - 1)

    def wrap(self, bits: Any) -> Any:
        return ((bits + self.limit) & (2 * self.limit - 1)) - self.limit


WORD = gk.Var("WORD", Fixed)


def word_of(sym: Sym) -> Fixed:
    """The type of a number, or of the numbers in a memory."""
    word = getattr(sym.type, "word", sym.type)
    assert isinstance(word, Fixed)
    return word


class ToFixed(gk.Op):
    """Round down. What is out of range saturates."""

    x: gk.Operand = gk.operand(gk.f64)
    word: Fixed = gk.param(WORD)
    result = WORD

    def evaluate(self, x: Any) -> Any:
        scaled, limit = np.floor(x * 2.0**self.word.fraction), self.word.limit
        return np.fmax(np.fmin(scaled, limit - 1), -limit).astype(np.int64)


class ToFloat(gk.Op):
    x: gk.Operand = gk.operand(WORD)
    result = gk.f64

    def evaluate(self, x: Any) -> Any:
        return x / 2.0 ** word_of(self.x).fraction


class Arithmetic(gk.Op):
    """The family of operators, which wrap around."""

    a: gk.Operand = gk.operand(WORD)
    b: gk.Operand = gk.operand(WORD)
    result = WORD


class FixAdd(Arithmetic):
    commutative = True

    def evaluate(self, a: Any, b: Any) -> Any:
        return word_of(self.a).wrap(a + b)


class FixSub(Arithmetic):
    def evaluate(self, a: Any, b: Any) -> Any:
        return word_of(self.a).wrap(a - b)


class FixMul(Arithmetic):
    commutative = True

    def evaluate(self, a: Any, b: Any) -> Any:
        return word_of(self.a).wrap((a * b) >> word_of(self.a).fraction)


class Delay(gk.Op):
    """A chain of registers, which gives its operand some cycles later."""

    x: gk.Operand = gk.operand(gk.Var("X", gk.AnyOf(Fixed, gk.Scalar)))
    cycles: int

    def infer(self) -> gk.Type:
        return self.x.type

    def evaluate(self, x: Any) -> Any:
        return x


@gk.primitive
def fixed(value: Any, word: Fixed) -> Sym:
    """A number, or a float symbol, in fixed point."""
    sym = gk.as_sym(value)
    return sym if isinstance(sym.type, Fixed) else gk.emit(ToFixed(ops.cast(sym, gk.f64), word))


@gk.methods(Fixed)
class FixedMethods(Sym):
    def __add__(self, other: Any) -> Sym:
        return gk.emit(FixAdd(self, fixed(other, word_of(self))))

    def __sub__(self, other: Any) -> Sym:
        return gk.emit(FixSub(self, fixed(other, word_of(self))))

    def __mul__(self, other: Any) -> Sym:
        return gk.emit(FixMul(self, fixed(other, word_of(self))))

    def __rsub__(self, other: Any) -> Sym:
        return fixed(other, word_of(self)) - self

    __radd__, __rmul__ = __add__, __mul__

    def to_float(self) -> Sym:
        return gk.emit(ToFloat(self))


# ---- Memories ----


class SRAM(gk.Type):
    word: Fixed
    shape: tuple[int, ...]


class Reg(gk.Type):
    word: Fixed
    shape = ()


class FIFO(gk.Type):
    """Its value is an array of the head's place, the number of words, and `depth` slots."""

    word: Fixed
    depth: int


ADDRESSED = gk.AnyOf(SRAM(WORD, gk.Var("SHAPE")), Reg(WORD))
QUEUE = FIFO(WORD, gk.Var("DEPTH"))
MEMORY = gk.Var("MEMORY", gk.AnyOf(ADDRESSED, QUEUE))


class Allocate(gk.Op):
    """A new memory, of zeros or empty."""

    kind: SRAM | Reg | FIFO = gk.param(MEMORY)
    result = MEMORY

    def evaluate(self) -> Any:
        kind = self.kind
        return np.zeros(kind.depth + 2 if isinstance(kind, FIFO) else kind.shape, np.int64)


class Addressed(gk.Op):
    """The family of ops on one word of an `SRAM` or a `Reg`."""

    memory: gk.Operand = gk.operand(ADDRESSED)
    address: gk.Operands = gk.operands(gk.index)

    def verify(self) -> None:
        assert isinstance(self.memory.type, SRAM | Reg)
        if len(self.address) != (rank := len(self.memory.type.shape)):
            raise gk.VerificationError(f"an address in {self.memory.type} has {rank} indices")

    def elements(self) -> list[gk.Element]:
        return [gk.Element(self.memory, self.address)]


class Read(Addressed):
    result = WORD

    def evaluate(self, memory: Any, address: Any) -> Any:
        return memory[address]


class Write(Addressed):
    memory: gk.Operand = gk.operand(ADDRESSED, reads=False, writes=True)
    word: gk.Operand = gk.operand(WORD)
    result = gk.unit

    def evaluate(self, memory: Any, address: Any, word: Any) -> None:
        memory[address] = word


class Enqueue(gk.Op):
    queue: gk.Operand = gk.operand(QUEUE, writes=True)
    word: gk.Operand = gk.operand(WORD)
    result = gk.unit

    @staticmethod
    def evaluate(queue: Any, word: Any) -> None:
        head, count, slots = queue[0], queue[1], queue[2:]
        if count == len(slots):
            raise OverflowError("the FIFO is full")
        slots[(head + count) % len(slots)] = word
        queue[1] = count + 1


class Dequeue(gk.Op):
    queue: gk.Operand = gk.operand(QUEUE, writes=True)
    result = WORD

    @staticmethod
    def evaluate(queue: Any) -> Any:
        head, count, slots = queue[0], queue[1], queue[2:]
        if count == 0:
            raise IndexError("the FIFO is empty")
        queue[0], queue[1] = (head + 1) % len(slots), count - 1
        return slots[head]


@gk.primitive
def new(kind: SRAM | Reg | FIFO) -> Any:
    return gk.emit(Allocate(kind))


def _each_address(shape: Sequence[int], action: Callable[[Any], None], *outer: Sym) -> None:
    if len(outer) == len(shape):
        return action(outer)
    with foreach(shape[len(outer)]) as word:
        _each_address(shape, action, *outer, word)
    return None


@gk.methods(SRAM)
class SRAMMethods(Sym):
    type: SRAM

    def __getitem__(self, at: Any) -> Sym:
        return gk.emit(Read(self, at if isinstance(at, tuple) else (at,)))

    def __setitem__(self, at: Any, value: Any) -> None:
        address = at if isinstance(at, tuple) else (at,)
        gk.emit(Write(self, address, fixed(value, self.type.word)))

    def load(self, array: Sym) -> None:
        """Fill it from the corner of an off-chip array."""
        _each_address(self.type.shape, lambda at: self.__setitem__(at, array[at]))

    def store(self, array: Sym) -> None:
        _each_address(self.type.shape, lambda at: array.__setitem__(at, self[at].to_float()))


@gk.methods(Reg)
class RegMethods(Sym):
    @property
    def value(self) -> Sym:
        return gk.emit(Read(self, ()))

    @value.setter
    def value(self, value: Any) -> None:
        gk.emit(Write(self, (), fixed(value, word_of(self))))


@gk.methods(FIFO)
class FIFOMethods(Sym):
    def enqueue(self, value: Any) -> None:
        gk.emit(Enqueue(self, fixed(value, word_of(self))))

    def dequeue(self) -> Sym:
        return gk.emit(Dequeue(self))


# ---- Controllers ----


@dataclass(frozen=True)
class Counter:
    """`range(0, stop, step)`, of which `par` iterations start at a time."""

    stop: int
    step: int = 1
    par: int = 1

    def __post_init__(self) -> None:
        if min(self.stop, self.step, self.par) < 1:
            raise ValueError("stop, step and par must be at least 1")

    @property
    def groups(self) -> list[range]:
        """The iterations that start together. Only the last group may be short."""
        steps = range(0, self.stop, self.step)
        return [steps[first : first + self.par] for first in range(0, len(steps), self.par)]


class Controller(gk.Op):
    """The family of loops."""

    counter: Counter
    body: gk.Block = gk.block(inputs=(gk.index,), results=())

    def inductions(self) -> list[gk.Induction]:
        return [gk.Induction(self.body.inputs[0], 0, self.counter.stop, self.counter.step)]

    def loop(self, inits: Sequence[Sym], body: Callable[..., Any]) -> tuple[Sym, ...]:
        return ops.for_loop(0, self.counter.stop, self.counter.step, inits, body)


class Foreach(Controller):
    result = gk.unit

    def lower(self) -> None:
        self.loop([], lambda i: gk.inline(self.body, i))


def tree(combine: Callable[[Any, Any], Any], items: Sequence[Any]) -> Any:
    if len(items) == 1:
        return items[0]
    half = (len(items) + 1) // 2
    return combine(tree(combine, items[:half]), tree(combine, items[half:]))


class Reduce(Controller):
    """`combine` each group's results in a tree, and that into a total which starts as `zero`."""

    body: gk.Block = gk.block(inputs=(gk.index,), results=(WORD,))
    zero: gk.Operand = gk.operand(WORD)
    combine: gk.Block = gk.block(inputs=(WORD, WORD), results=(WORD,))
    result = WORD

    def evaluate(self, body: Any, total: Any, combine: Any) -> Any:
        for group in self.counter.groups:
            terms = [body(i)[0] for i in group]
            (total,) = combine(total, tree(lambda a, b: combine(a, b)[0], terms))
        return total

    def lower(self) -> Any:
        def accumulate(i: Sym, total: Sym) -> Any:
            return gk.inline(self.combine, total, gk.inline(self.body, i))

        return self.loop([self.zero], accumulate)[0] if self.counter.par == 1 else NotImplemented


@gk.primitive
def foreach(stop: int, step: int = 1, par: int = 1) -> Any:
    """Use it as `with foreach(n, par=4) as i:`."""
    return gk.controller(Foreach)(Counter(stop, step, par))


@gk.primitive
def reduce(
    stop: int, zero: Sym, combine: Any = operator.add, step: int = 1, par: int = 1
) -> Callable[[Callable[[Sym], Sym]], Sym]:
    """Use it to decorate a function of `i`, whose name then stands for the total."""
    return gk.controller(Reduce)(Counter(stop, step, par), zero, combine)


# ---- Banking ----


@dataclass
class Banking(gk.Metadata):
    """The word at an address is in bank `sum(weights * address) % banks`."""

    banks: int
    weights: tuple[int, ...]
    survives = printed = True

    def bank(self, address: Sequence[int]) -> int:
        return sum(map(operator.mul, self.weights, address)) % self.banks

    def parts(self, addresses: set[tuple[int, ...]]) -> bool:
        return len(set(map(self.bank, addresses))) == len(addresses)


class BankMemories(gk.Traversal):
    """Give each `SRAM` the fewest banks in which no two lanes of a read or a write collide."""

    def visit(self, sym: Sym, op: gk.Op) -> None:
        if isinstance(op, Allocate) and isinstance(op.kind, SRAM):
            accesses = (x for x in self.analysis(AccessPatternAnalyzer) if x.array is sym)
            sym.set(self.fewest_banks(op.kind.shape, [*map(self.lanes, accesses)]))

    def lanes(self, access: Access) -> set[tuple[int, ...]] | None:
        """Each lane's address less that of the first, or None if that depends on data."""
        patterns, offsets = self.analysis(AccessPatternAnalyzer), {(0,) * len(access.indices)}
        around = [*zip(access.loops, access.bodies)][patterns.level(access.array) :]
        for loop, body in around:
            if not isinstance(loop.op, Controller) or len(loop.op.counter.groups[0]) == 1:
                continue
            slopes = [at.coefficient(body.inputs[0]).constant for at in access.indices]
            is_known = all(access.signs) and all(map(patterns.is_affine, access.indices))
            if None in slopes or not is_known:
                return None
            offsets = {
                tuple(at + (slope or 0) * lane for at, slope in zip(offset, slopes))
                for offset in offsets
                for lane in loop.op.counter.groups[0]
            }
        return offsets

    def fewest_banks(self, shape: tuple[int, ...], groups: list[Any]) -> Banking:
        for banks in range(1, 0 if None in groups else math.prod(shape)):
            for weights in itertools.product(range(banks), repeat=len(shape)):
                if all(map(Banking(banks, weights).parts, groups)):
                    return Banking(banks, weights)
        row_major = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Banking(max(math.prod(shape), 1), row_major)  # A bank for each word.


# ---- Unrolling ----


class UnrollControllers(gk.Transformer):
    """Give each controller a copy of its body for each lane. A short last group follows it.

    with foreach(5, par=2) as i:    ->    with foreach(4, step=2) as i: f(i); f(i + 1)
        f(i)                              f(4)
    """

    def transform(self, sym: Sym, op: gk.Op) -> Any:
        if not isinstance(op, Controller) or op.counter.par == 1:
            return None
        counter, lanes = op.counter, op.counter.groups[0]
        whole = [group for group in counter.groups if len(group) == len(lanes)]
        stride = len(lanes) * counter.step

        def body(i: Sym) -> Any:
            return self.together(op, [i + lane if lane else i for lane in lanes])

        block = gk.trace_block(body, gk.index)
        new = self.mirror(sym, op.replace(counter=Counter(len(whole) * stride, stride), body=block))
        for rest in counter.groups[len(whole) :]:
            value = self.together(op, rest)
            new = gk.inline(op.combine, new, value) if isinstance(op, Reduce) else new
        self.hits["unrolled"] += 1
        return new

    def together(self, op: Controller, lanes: Sequence[Any]) -> Any:
        results = [gk.inline(op.body, i) for i in lanes]
        if isinstance(op, Reduce):
            return tree(functools.partial(gk.inline, op.combine), results)
        return None


# ---- Pipelining ----

LATENCIES: dict[type[gk.Op], int] = {FixAdd: 1, FixSub: 1, FixMul: 3, ToFixed: 2, ToFloat: 2}
LATENCIES |= {Read: 1, Write: 1, Enqueue: 1, Dequeue: 1, ops.Load: 4, ops.Store: 4}


@dataclass
class Timing(gk.Metadata):
    """The cycles from one iteration of a controller to the next, through one, and in all."""

    interval: int
    depth: int
    latency: int
    survives = printed = True


@dataclass
class Start(gk.Metadata):
    """The cycle of its iteration in which a statement of a pipeline starts."""

    cycle: int
    survives = printed = True


def latency(sym: Sym) -> int:
    if (timing := sym.get(Timing)) is not None:
        return timing.latency
    return sym.op.cycles if isinstance(sym.op, Delay) else LATENCIES.get(type(sym.op), 0)


class Wait(NamedTuple):
    """`sink` starts at least `cycles` after the `source` of `distance` iterations ago."""

    source: Sym
    sink: Sym
    cycles: int
    distance: int = 0


class PipelineControllers(gk.Traversal):
    """Overlap the iterations of each innermost controller, as far as its dependences allow.

    Waits that go round in `c` cycles and `d` iterations need an interval of at least `c / d`.
    """

    def leave(self, sym: Sym, op: gk.Op) -> None:
        if not isinstance(op, Controller):
            return
        depths = [int(critical_path(self.program, x, latency).length) for x in op.blocks]
        interval = sum(depths)
        if not any(inner.blocks for _, inner in op.body):
            waits = self.waits(sym, op.body)
            interval = max([1, *depths[1:]])  # A total must be ready for the next `combine`.
            while (starts := earliest_starts(op.body, waits, interval)) is None:
                interval += 1
            for statement, cycle in starts.items():
                statement.set(Start(cycle))
            depths[0] = max((cycle + latency(x) for x, cycle in starts.items()), default=0)
        depth = sum(depths)
        sym.set(Timing(interval, depth, depth + interval * (len(op.counter.groups) - 1)))

    def waits(self, loop: Sym, body: gk.Block) -> list[Wait]:
        waits = [Wait(x, sym, latency(x)) for sym, op in body for x in op.inputs]
        for found in self.analysis(DependenceAnalyzer).within(loop):
            cycles = {"flow": latency(found.source.sym), "output": 1, "anti": 0}[found.kind]
            distance = (found.distances[0] or 1) if found.carrier is loop else 0
            waits.append(Wait(found.source.sym, found.sink.sym, cycles, distance))
        return [x for x in waits if {x.source, x.sink} <= set(body.symbols)]


def earliest_starts(body: gk.Block, waits: list[Wait], interval: int) -> dict[Sym, int] | None:
    """Longest paths, by Bellman and Ford. With too short an interval they grow without end."""
    starts = dict.fromkeys(body.symbols, 0)
    for _ in range(len(starts) + 1):
        before = dict(starts)
        for source, sink, cycles, distance in waits:
            starts[sink] = max(starts[sink], starts[source] + cycles - distance * interval)
        if starts == before:
            return starts
    return None


# ---- Retiming ----


class Retime(gk.Transformer):
    """Delay each operand that is ready early, so that all of them arrive in the same cycle.

    p = a * b    # cycles 0 to 3    ->    p = a * b
    s = p + a                             s = p + Delay(a, 3)
    """

    def preprocess(self, program: gk.Program) -> None:
        self.delays: dict[tuple[Sym, int], Sym] = {}

    def transform(self, sym: Sym, op: gk.Op) -> Any:
        if (start := sym.get(Start)) is None:
            return None
        operands = [self.arriving(x, sym, start.cycle) for x in sym.op.inputs]
        return self.mirror(sym, op.with_inputs(operands))

    def arriving(self, old: Sym, user: Sym, cycle: int) -> Sym:
        """What comes from outside the pipeline, or is a constant, stays steady and needs none."""
        is_steady = old.scope is not user.scope or isinstance(old.op, ops.Const)
        early = cycle - (old.get(Start) or Start(0)).cycle - latency(old)
        if is_steady or not isinstance(old.type, Fixed | gk.Scalar) or not early:
            return self[old]
        if (old, early) not in self.delays:
            self.delays[old, early] = gk.emit(Delay(self[old], early))
            self.hits["registers"] += early
        return self.delays[old, early]


# ---- Lowering, and the report ----


class ToArrays(gk.Transformer):
    """Make numbers integers and memories arrays, by running each op's meaning on symbols."""

    retypes = True

    def transform(self, sym: Sym, op: gk.Op) -> Any:
        operands = op.arguments(lambda x: x)
        if isinstance(op, Enqueue | Dequeue):  # They branch, which staging can read.
            result = kit.stage_inline(op.evaluate, operands, {})
        elif isinstance(op, ToFixed | ToFloat | Arithmetic | Delay | Allocate | Addressed):
            result = sym.op.evaluate(*operands)
        else:
            return None
        return () if result is None else result


def design(program: gk.Program) -> gk.Program:
    """The banked, unrolled and retimed form of a program."""
    passes = [BankMemories(), UnrollControllers(), Simplify(), PipelineControllers(), Retime()]
    return gk.Pipeline([Simplify(), *passes], verify=True).run(program)


def simulator(hardware: gk.Program, backend: str = "numpy") -> gk.Kernel:
    return gk.compile(gk.Pipeline([Lower(), ToArrays()]).run(hardware), backend=backend)


def report(hardware: gk.Program) -> list[Any]:
    """Tables for rich: the memories, and the controllers."""
    memories, controllers, uses = [], [], gk.analyze(hardware, kit.Uses)
    for sym, op in hardware.walk():
        if isinstance(op, Allocate):
            banking = sym.get(Banking) or Banking(1, ())
            memories.append((sym.name, op.kind, banking.banks, list(banking.weights)))
        elif (timing := sym.get(Timing)) is not None:
            name = "  " * len(uses.enclosing(sym)) + op.blocks[0].inputs[0].name
            registers = sum(x.cycles for _, x in op.blocks[0] if isinstance(x, Delay))
            controllers.append((name, type(op).__name__, *vars(timing).values(), registers))
    columns = "loop", "controller", "interval", "depth", "latency", "delay registers"
    return [
        kit.table(f"{hardware.name}: memories", ("name", "type", "banks", "weights"), memories),
        kit.table(f"{hardware.name}: controllers", columns, controllers),
    ]


# ---- Programs ----

Q = Fixed(16, 16)
LENGTH, SIZE, TILE = 64, 8, 4


def dot_product(a: Sym, b: Sym) -> Any:
    x, y = new(SRAM(Q, (LENGTH,))), new(SRAM(Q, (LENGTH,)))
    x.load(a)
    y.load(b)

    @reduce(LENGTH, fixed(0, Q), par=4)
    def total(i: Sym) -> Any:
        return x[i] * y[i]

    return total.to_float()


def matrix_product(a: Sym, b: Sym, out: Sym) -> None:
    tile = SRAM(Q, (TILE, TILE))
    with foreach(SIZE, TILE) as top, foreach(SIZE, TILE) as left:
        x, y, sums = new(tile), new(tile), new(tile)
        with foreach(SIZE, TILE) as middle:
            x.load(a[top:, middle:])
            y.load(b[middle:, left:])
            with foreach(TILE, par=2) as i, foreach(TILE) as k, foreach(TILE, par=2) as j:
                sums[i, j] += x[i, k] * y[k, j]
        sums.store(out[top:, left:])


def iir_filter(signal: Sym, out: Sym) -> Any:
    """`y[n] = x[n] / 2 + y[n - 2] / 4`, with two zeros in front. It returns the sum of `y`."""
    samples, y, total = new(FIFO(Q, LENGTH)), new(SRAM(Q, (LENGTH + 2,))), new(Reg(Q))
    half, quarter = fixed(0.5, Q), fixed(0.25, Q)
    with foreach(LENGTH) as t:
        samples.enqueue(signal[t])
    with foreach(LENGTH) as n:
        value = half * samples.dequeue() + quarter * y[n]
        y[n + 2] = value
        total.value += value
    y.store(out)
    return total.value.to_float()


def main() -> None:
    rng = np.random.default_rng(0)
    vector, matrix = rng.uniform(-1, 1, LENGTH), rng.uniform(-1, 1, (SIZE, SIZE))
    product, filtered = np.zeros((SIZE, SIZE)), np.zeros(LENGTH + 2)
    examples: list[tuple[Any, ...]] = [
        (dot_product, vector, vector[::-1].copy()),
        (matrix_product, matrix, matrix.T.copy(), product),
        (iir_filter, vector, filtered),
    ]
    for function, *args in examples:
        program = gk.stage(function, *args)
        hardware = design(program)
        rich.print(*report(hardware))
        assert simulator(hardware)(*args) == gk.interpret(program, *args)
    assert np.allclose(product, matrix @ matrix.T, atol=1e-3)


if __name__ == "__main__":
    main()
