"""C for loops and whole functions.

The outermost `ParallelFor` becomes a function of its own, which the runtime calls on chunks of the
range. The innermost one is vectorized, with its reductions spread over explicit lanes.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from graphkit import ops
from graphkit.analyzers.loops.affine import Atom, Polynomial
from graphkit.analyzers.timing import NATIVE, Time, Timing
from graphkit.backends.c.expressions import c_type, expression, literal
from graphkit.backends.c.statements import Layout, StatementPrinter, is_on_stack
from graphkit.ir import Array, Block, Op, Program, Sym, constant
from graphkit.ops.elementwise import UFUNC_OPS
from graphkit.ops.loop_level import Comment, ParallelFor, Position
from graphkit.passes.base import analyze
from graphkit.transformers import Simplify
from graphkit.transformers.loops import LowerToLoops, RemoveIndexChecks

Strides = Literal["dense", "rows", "any"]
"""What is known of an array: it is C-contiguous, or each row is, or nothing."""

_LANES = 16
_SHORT_LOOP, _UNROLLED_STATEMENTS = 8, 400
_STRIP = 2**16  # As in kernel.h.
_PARALLEL_COST = 2**15
_IDENTITIES = {np.add: -0.0, np.multiply: 1, np.bitwise_xor: 0}  # Others may repeat their start.
_TASK = "(gk_context *context, const gk_slot *in, i64 first, i64 last, gk_slot *out)"


class _Range(NamedTuple):
    """A loop as a counter from `first` up to `last`, and its iterator in terms of that."""

    first: str
    last: str
    iterator: str = "{}"


def format_c(program: Program) -> str:
    """A program of the loop level as C functions, which follow the header kernel.h.

    Arrays are taken to be C-contiguous, and the caller provides those that are returned.
    """
    for step in LowerToLoops(keep_order=False), Simplify(), RemoveIndexChecks():
        program = step.run(program)
    return FunctionPrinter(program).source()


def slot_field(type: str) -> str:
    """The member of a `gk_slot` that holds a C type."""
    return "p" if type.endswith("*") else type[0]


class FunctionPrinter(StatementPrinter):
    """Prints a program as `gk_region`. Small loops get threads only if `always_parallel`."""

    def __init__(
        self,
        program: Program,
        strides: Mapping[Sym, Strides] | None = None,
        always_parallel: bool = False,
    ) -> None:
        super().__init__(program)
        self.strides, self.always_parallel = strides or {}, always_parallel
        self.functions: list[str] = []
        self.in_task = False

    def source(self) -> str:
        """Each array takes slots for its address, its sizes and its strides in bytes."""
        program, given, slot = self.program, {}, 0
        made = [x for x in program.results if isinstance(x.op, ops.Empty)]
        for sym in dict.fromkeys([*program.inputs, *made]):
            type = c_type(sym.type) + " *" * isinstance(sym.type, Array)
            name = self.name(sym.name, type)
            given[name] = f"in[{slot}].{slot_field(type)}"
            if isinstance(sym.type, Array):
                self.arrays[sym] = self._argument(sym, name, slot + 1, given)
            else:
                self.values[sym] = name
            slot += 1 + 2 * sym.ndim
        self.statements(program.body)
        self._give(
            [self.value(x) for x in program.results if x not in self.arrays], program.results
        )
        self._function(self.name(program.name, ""), "int gk_region", given, list(self.arrays))
        return "\n".join(self.functions)

    def _argument(self, array: Sym, pointer: str, slot: int, given: dict[str, str]) -> Layout:
        def passed(kind: str, value: str) -> str:
            given[name := self.name(array.name + kind, "i64")] = value
            return name

        sizes = [
            passed("Size", f"in[{slot + axis}].i") if size is None else str(size)
            for axis, size in enumerate(array.numeric.shape)
        ]
        known = self.strides.get(array, "dense")
        if known == "dense":
            return self.dense(pointer, sizes)
        strides = [
            passed("Stride", f"in[{slot + array.ndim + axis}].i / {array.dtype.itemsize}")
            for axis in range(array.ndim - (known == "rows"))
        ]
        return Layout(pointer, tuple(sizes), (*strides, *["1"] * (known == "rows")))

    def _give(self, values: Sequence[str], symbols: Sequence[Sym]) -> None:
        scalars = [sym for sym in symbols if not sym.type.mutable]
        for at, (value, sym) in enumerate(zip(values, scalars)):
            self.line(f"out[{at}].{slot_field(c_type(sym.type))} = {value};")

    def _function(
        self, name: str, head: str, given: Mapping[str, str], arrays: Sequence[Sym]
    ) -> None:
        """Finish a function with named parameters, and add the task that unpacks slots for it."""
        arrays = [x for x in arrays if self.arrays[x].pointer in given]
        may_alias = self.program.aliases.may_alias
        alone = {
            self.arrays[x].pointer for x in arrays if sum(may_alias(x, y) for y in arrays) == 1
        }
        parameters = [f"{self.types[x]}{'restrict' * (x in alone)} {x}" for x in given]
        parameters = ["gk_context *context", *parameters, "i64 first, i64 last, gk_slot *out"]
        arguments = ", ".join(["context", *given.values(), "first, last, out"])
        body = "\n".join(["    i64 fuel = GK_FUEL;", *self.lines, "    return 0;"])
        listed = ",\n    ".join(parameters)
        self.functions.append(f"static int {name}(\n    {listed})\n{{\n{body}\n}}\n")
        self.functions.append(f"{head}{_TASK}\n{{\n    return {name}({arguments});\n}}\n")

    # ---- Loops ----

    def statement(self, sym: Sym, op: Op) -> None:
        if not isinstance(op, ops.For | ops.While):
            return super().statement(sym, op)
        pairs = zip(op.carried, map(self.value, op.inits))
        carried = self.items[sym] = [self.declare(x.name, c_type(x.type), y) for x, y in pairs]
        if isinstance(op, ops.While):
            going = self.declare("going", "u8", self.value(op.condition))
            with self.braces(f"while ({going})"):
                self.values.update(zip(op.carried, carried))
                self.assign([*carried, going], self.block(op.body))
                self.line("GK_SPEND(1);")
        elif isinstance(op, ParallelFor) and self._wants_threads(op):
            self._threaded(op, self._range(op), carried)
        else:
            self._counted(op, self._range(op), carried)

    def _range(self, loop: ops.For) -> _Range:
        start, stop, step = map(self.value, loop.inputs[:3])
        if constant(loop.step) == 1:
            return _Range(start, stop)
        if not constant(loop.step):
            self.require(f"{step} != 0", ValueError, "range() arg 3 must not be zero")
        trips = self.declare("trips", "i64", f"gk_trips({start}, {stop}, {step})")
        return _Range("0", trips, f"{start} + {{}} * {step}")

    def _iteration(
        self, loop: ops.For, iterator: str, carried: Sequence[str], end: str = ""
    ) -> None:
        self.define(loop.iterator, iterator)
        for sym, variable in zip(loop.carried, carried):
            self.define(sym, variable)
        results = self.block(loop.body)
        for variable, result in zip(carried, results):
            self.line(f"{variable} = {result};")
        if loop.keep_going is not None:
            self.line(f"if (!{results[-1]}) goto {end};")

    @contextlib.contextmanager
    def _counter(self, first: str, last: str) -> Iterator[str]:
        k = self.name("k", "i64")
        with self.braces(f"for (i64 {k} = {first}; {k} < {last}; ++{k})"):
            yield k

    def _counted(self, loop: ops.For, span: _Range, carried: Sequence[str]) -> None:
        end = self.name("end", "") if loop.keep_going is not None else ""
        is_short, is_innermost = _is_short(loop), _is_straight(loop.body)
        if is_short or not is_innermost:
            if is_short:
                self.line(f"#pragma GCC unroll {_SHORT_LOOP}")
            with self._counter(span.first, span.last) as k:
                self._iteration(loop, span.iterator.format(k), carried, end)
                if not is_short:
                    self.line("GK_SPEND(1);")
        else:
            with self._strips(loop, span) as strip:
                if isinstance(loop, ParallelFor) and _has_no_exit(loop.body):
                    self._vectorized(loop, strip, carried)
                else:
                    if end:  # A search does so little in each turn that counting them shows.
                        self.line(f"#pragma GCC unroll {_SHORT_LOOP}")
                    with self._counter(strip.first, strip.last) as k:
                        self._iteration(loop, span.iterator.format(k), carried, end)
        if end:
            self.line(f"{end}:;")

    @contextlib.contextmanager
    def _strips(self, loop: ops.For, span: _Range) -> Iterator[_Range]:
        """Cut an innermost loop into pieces, so that Ctrl-C is looked for only between them."""
        trips = _static_trips(loop)
        if trips is not None and trips <= _STRIP:
            self.line(f"GK_SPEND({trips});")
            yield span
            return
        first, last = self.name("first", "i64"), self.name("last", "i64")
        head = f"i64 {first} = {span.first}, {last}; {first} < {span.last}; {first} = {last}"
        with self.braces(f"for ({head})"):
            self.line(f"{last} = gk_strip_end({first}, {span.last});")
            self.line(f"GK_SPEND({last} - {first});")
            yield span._replace(first=first, last=last)

    def _vectorized(self, loop: ParallelFor, span: _Range, carried: Sequence[str]) -> None:
        failed, checks = self.declare("failed", "i64", "0"), len(self.failures)

        def iteration(counter: str, targets: Sequence[str], worst: str) -> None:
            first = self.deferred = self.declare("failure", "i64", "0")
            self._iteration(loop, span.iterator.format(counter), targets)
            self.line(f"{worst} = {first} > {worst} ? {first} : {worst};")
            self.deferred, self.is_past_a_check = None, False

        if carried:
            k = self.declare("k", "i64", span.first)
            more = f"{k} < {span.last} && (u64){span.last} - {k} >= {_LANES}"
            with self.braces(f"if ({more})"):
                lanes = [self._lanes(x, y) for x, y in zip(carried, self._starts(loop, carried))]
                failures = self._lanes(failed, "0")
                with self.braces(f"for (; (u64){span.last} - {k} >= {_LANES}; {k} += {_LANES})"):
                    self.line("#pragma omp simd")
                    with self._counter("0", str(_LANES)) as lane:
                        targets = [f"{x}[{lane}]" for x in lanes]
                        iteration(f"({k} + {lane})", targets, f"{failures}[{lane}]")
                if len(self.failures) > checks:
                    with self._counter("0", str(_LANES)) as lane:
                        self.line(f"if ({failures}[{lane}]) {failed} = {failures}[{lane}];")
                    self.line(f"GK_REQUIRE(!{failed}, {failed}, 0, 0);")
                for width in (_LANES >> n for n in range(1, _LANES.bit_length())):
                    with self._counter("0", str(width)) as lane:
                        halves = (
                            [f"{x}[{at}]" for x in lanes] for at in (lane, f"{lane} + {width}")
                        )
                        self._merge(loop, *halves)
                self._merge(loop, carried, [f"{x}[0]" for x in lanes])
            span = span._replace(first=k)
        else:
            self.line(f"#pragma omp simd reduction(max: {failed})")
        pragma = len(self.lines) - 1
        with self._counter(span.first, span.last) as k:
            iteration(k, carried, failed)
        if len(self.failures) > checks:
            self.line(f"GK_REQUIRE(!{failed}, {failed}, 0, 0);")
        elif not carried:
            self.lines[pragma] = "#pragma omp simd"

    def _lanes(self, like: str, value: str) -> str:
        name = self.name("lanes", "")
        self.line(f"{self.types[like]} {name}[] = {{[0 ... {_LANES - 1}] = {value}}};")
        return name

    def _starts(self, loop: ParallelFor, carried: Sequence[str]) -> list[str]:
        """What a partial result of each reduction starts as."""
        return [
            literal(_IDENTITIES[kind], sym.numeric.element) if kind in _IDENTITIES else variable
            for kind, sym, variable in zip(loop.combiners, loop.carried, carried)
        ]

    def _merge(self, loop: ParallelFor, totals: Sequence[str], parts: Sequence[str]) -> None:
        for kind, sym, total, part in zip(loop.combiners, loop.carried, totals, parts):
            combiner: Any = UFUNC_OPS[kind]
            merged = expression(combiner(sym, sym), sym.numeric.element, [total, part], self)
            self.line(f"{total} = {merged};")

    def _wants_threads(self, loop: ParallelFor) -> bool:
        trips = _static_trips(loop)
        if self.in_task or self.deferred is not None:
            return False
        if trips is None or self.always_parallel:
            return True
        inner = [op for _, op in loop.body if isinstance(op, ParallelFor) and not _is_short(op)]
        cost = self._operations(loop).constant
        is_small = cost is not None and trips * cost < _PARALLEL_COST
        return not is_small and not _is_short(loop) and (trips >= _SHORT_LOOP or not inner)

    def _operations(self, loop: ParallelFor) -> Time:
        """How many an iteration takes, in terms of the values that are there before the loop."""
        timing, inside = analyze(self.program, Timing), set(loop.body.defined())
        time = sum((timing.time(sym, NATIVE) for sym in loop.body.symbols), Time(NATIVE.statement))
        expected: Time = timing.expected(time, lambda sym: sym not in inside)
        return expected * (1 / NATIVE.statement)

    def _formula(self, polynomial: Polynomial[Any]) -> str:
        def atom(x: Atom) -> str:
            if x.kind == "trips":
                bounds = map(analyze(self.program, Timing).patterns.affine, x.sym.op.inputs[:3])
                start, stop, step = map(self._formula, bounds)
                return f"(({stop} - {start}) / __builtin_fmax({step}, 1))"
            text = self.arrays[x.sym].sizes[x.axis] if x.kind == "size" else self.value(x.sym)
            return f"(f64){text}"

        terms = (" * ".join([f"{n:.3e}", *map(atom, x)]) for x, n in polynomial.terms.items())
        return f"({' + '.join(terms) or 0})"

    def _threaded(self, loop: ParallelFor, span: _Range, carried: Sequence[str]) -> None:
        used = [*loop.body.captured, loop.start, loop.step]
        arrays = [sym for sym in used if sym in self.arrays]
        texts = [self.value(sym).removeprefix("(i64)") for sym in used if sym not in self.arrays]
        for pointer, sizes, strides in (self.arrays[sym] for sym in arrays):
            texts += pointer, *sizes, *strides
        passed = [x for x in dict.fromkeys([*texts, *carried]) if x in self.types]
        fields = [slot_field(self.types[x]) for x in passed]
        cost, name = self._formula(self._operations(loop)), self.name("loop", "")

        outer = self.lines, self.depth
        self.lines, self.depth, self.in_task = [], 1, True
        starts = zip(loop.carried, self._starts(loop, carried))
        parts = [self.declare("part", c_type(sym.type), start) for sym, start in starts]
        self._counted(loop, span._replace(first="first", last="last"), parts)
        self._give(parts, loop.carried)
        given = {x: f"in[{at}].{field}" for at, (x, field) in enumerate(zip(passed, fields))}
        self._function(name, f"static int {name}_task", given, arrays)
        (self.lines, self.depth), self.in_task = outer, False

        with self.braces():
            slots = ", ".join(f"{{.{field} = {x}}}" for x, field in zip(passed, fields)) or "{0}"
            width = len(carried)
            self.line(f"gk_slot shared[] = {{{slots}}}, parts[GK_MAX_CHUNKS * {width} + 1];")
            cost = "1e18" if self.always_parallel else cost
            call = f"{name}_task, shared, {span.first}, {span.last}, {cost}, parts, {width}"
            chunks = self.declare("chunks", "i64", f"context->spread(context, {call})")
            self.line(f"if ({chunks} < 0) return 1;")
            self.line(f"GK_SPEND({chunks} << 10);")
            with self._counter("0", chunks) if carried else contextlib.nullcontext() as k:
                found = [
                    f"({self.types[x]})parts[{k} * {width} + {at}].{slot_field(self.types[x])}"
                    for at, x in enumerate(carried)
                ]
                self._merge(loop, carried, found)


def _static_trips(loop: ops.For) -> int | None:
    steps = loop.static_range
    return None if steps is None or steps[2**40 :] else len(steps)


def _unrolled_size(block: Block) -> float:
    """The number of statements with the short loops written out: infinite if there are others."""
    size: float = len(block)
    for _, op in block:
        trips = _static_trips(op) if isinstance(op, ops.For) else None
        if isinstance(op, ops.Loop) and (trips is None or trips > _SHORT_LOOP):
            return math.inf
        size += (trips or 1) * sum(map(_unrolled_size, op.blocks))
    return size


def _is_short(loop: ops.For) -> bool:
    trips = _static_trips(loop)
    is_few = trips is not None and trips <= _SHORT_LOOP
    return is_few and (trips or 1) * _unrolled_size(loop.body) <= _UNROLLED_STATEMENTS


def _is_straight(block: Block) -> bool:
    """Whether it has no loops but those that the compiler will write out."""
    loops = (op for _, op in block.walk() if isinstance(op, ops.Loop))
    return all(isinstance(op, ops.For) and _is_short(op) for op in loops)


def _has_no_exit(block: Block) -> bool:
    """Whether it is safe to run on after one of its checks has failed."""
    return not any(
        isinstance(op, Position)
        or (op.observable and not isinstance(op, Comment))
        or (isinstance(op, ops.Empty) and not is_on_stack(sym))
        for sym, op in block.walk()
    )
