"""C for loops and whole functions.

The outermost `ParallelFor` becomes a function of its own, which the runtime calls on chunks of the
range. The innermost one is vectorized, with its reductions spread over explicit lanes.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from graphkit import ops
from graphkit.analyzers.loops.affine import Atom, Polynomial
from graphkit.analyzers.timing import NATIVE, Time, Timing
from graphkit.backends.c.crossings import slot_field
from graphkit.backends.c.expressions import c_type, expression, literal
from graphkit.backends.c.ownership import (
    STREAM_WORDS,
    Foreign,
    Layout,
    Strides,
    Value,
    is_stream,
    words_of,
)
from graphkit.backends.c.statements import StatementPrinter
from graphkit.backends.c.words import is_in_words
from graphkit.ir import Array, Block, Op, Program, Sym, TupleType, constant
from graphkit.ir.types import holds_memory
from graphkit.ops.containers import ContainerOp
from graphkit.ops.elementwise import UFUNC_OPS
from graphkit.ops.loop_level import Comment, Local, ParallelFor, Position
from graphkit.passes.base import analyze
from graphkit.transformers import Simplify
from graphkit.transformers.loops import LowerToLoops, RemoveIndexChecks
from graphkit.transformers.native.regions import CallBack, Inexpressible
from graphkit.transformers.native.storage import is_converted, is_machine_type, width_of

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
    made = [x for x in program.results if isinstance(x.op, ops.Empty)]
    return FunctionPrinter(program).source(made)


class FunctionPrinter(StatementPrinter):
    """Prints a program as `gk_region`. Small loops get threads only if `always_parallel`.

    Python goes on from any of the statements in `resumed` that gives way, so their loops run in
    order.
    """

    def __init__(
        self,
        program: Program,
        strides: Mapping[Sym, Strides] | None = None,
        always_parallel: bool = False,
        resumed: Collection[Sym] = (),
    ) -> None:
        super().__init__(program, strides or {}, bool(resumed))
        self.always_parallel, self.resumed = always_parallel, resumed
        self.functions: list[str] = []
        self.in_task = False

    def source(self, made: Sequence[Sym] = ()) -> str:
        """An array takes slots for its address, and the sizes and byte strides that are not known.

        The caller passes the arrays that are `made` after the inputs.
        """
        program = self.program
        given: dict[str, str] = {}
        for position, sym in enumerate(dict.fromkeys([*program.inputs, *made])):
            if is_in_words(sym.type) or (
                isinstance(sym.type, TupleType) and is_machine_type(sym.type)
            ):
                self.bind(sym, self._from_slots(sym, given), holds=True)
            else:
                self.bind(sym, self._argument(sym, f"(void *){2 * position + 1}", given))
        results = [
            (x, value)
            for x, value in zip(program.results, self.block(program.body))
            if x not in made
        ]
        self.give([x for x, _ in results], [value for _, value in results])
        self._function(
            self.name(program.name, ""), "int gk_region", given, [*program.inputs, *made]
        )
        return "\n".join(self.functions)

    def _from_slots(self, sym: Sym, given: dict[str, str]) -> Value:
        names = [self.name(sym.name, "gk_slot") for _ in range(width_of(sym.type))]
        for name in names:
            given[name] = f"in[{len(given)}]"
        words = self.name("words", "")
        self.line(f"gk_slot {words}[] = {{{', '.join([*names, '{0}'])}}};")
        return self.from_words(sym.type, words, 0, sym.name)

    def _argument(self, sym: Sym, owner: str, given: dict[str, str]) -> Value:
        def passed(kind: str, type: str = "i64", divisor: int = 1) -> str:
            name = self.name(sym.name + kind, type)
            given[name] = f"in[{len(given)}].{slot_field(type)}" + f" / {divisor}" * (divisor > 1)
            return name

        if isinstance(sym.type, TupleType):
            raise Inexpressible(f"a value of type {sym.type}")
        if not is_machine_type(sym.type):
            count = STREAM_WORDS * is_stream(sym.type)
            return Foreign(owner, tuple(passed("", "void *") for _ in range(count)))
        if not isinstance(sym.type, Array):
            return passed("", c_type(sym.type))
        pointer, known = passed("", f"{c_type(sym.type)} *"), self.strides.get(sym, "dense")
        sizes = [passed("Size") if n is None else str(n) for n in sym.type.shape]
        if known == "dense":
            return self.dense(pointer, sizes, owner)
        free = sym.ndim - (known == "rows")
        strides = [passed("Stride", divisor=sym.dtype.itemsize) for _ in range(free)]
        return Layout(pointer, tuple(sizes), (*strides, *["1"] * (known == "rows")), owner)

    def _function(
        self, name: str, head: str, given: Mapping[str, str], arrays: Sequence[Sym]
    ) -> None:
        """Finish a function with named parameters, and add the task that unpacks slots for it."""
        arrays = [x for x in arrays if x in self.arrays and self.arrays[x].pointer in given]
        may_alias = self.program.aliases.may_alias
        uses = (op.uses for _, op in self.program.walk() if isinstance(op, CallBack))
        shown = [x for used in uses for x in used]  # Python gets at these by other pointers.
        shown += [x for x in self.program.body.defined() if holds_memory(x.type)]
        alone = {
            self.arrays[x].pointer
            for x in arrays
            if sum(may_alias(x, y) for y in (*arrays, *shown)) == 1 and not self.resumes
        }
        parameters = [f"{self.types[x]}{'restrict' * (x in alone)} {x}" for x in given]
        parameters = ["gk_context *context", *parameters, "i64 first, i64 last, gk_slot *out"]
        arguments = ", ".join(["context", *given.values(), "first, last, out"])
        marker = ["    volatile i64 *line = context->marker(context);"] * (self.marks is not None)
        body = "\n".join(["    i64 fuel = GK_FUEL;", *marker, *self.lines, "    return 0;"])
        listed = ",\n    ".join(parameters)
        if self.has_containers and not self.in_task and not self._calls_opaque:
            self.functions += [f"#define {x} {x}_alone" for x in ("gk_hold", "gk_release")]
        self.functions.append(f"static int {name}(\n    {listed})\n{{\n{body}\n}}\n")
        self.functions.append(f"{head}{_TASK}\n{{\n    return {name}({arguments});\n}}\n")

    @functools.cached_property
    def has_containers(self) -> bool:
        """Whether the source needs containers.h."""
        return any(is_converted(sym.type) for sym in self.program.body.defined())

    @property
    def _calls_opaque(self) -> bool:
        """Such a function may hand an array to another thread."""
        return any(isinstance(op, ops.Opaque) for _, op in self.program.walk())

    # ---- Loops ----

    def statement(self, sym: Sym, op: Op) -> None:
        if not isinstance(op, ops.For | ops.While):
            return super().statement(sym, op)
        carried = [self.joining(x) for x in op.carried]
        self.pass_on(carried, [*map(self.get, op.inits)])
        self.release(sym, keep=op.body.captured)
        if isinstance(op, ops.While):
            going = self.declare("going", "u8", self.value(op.condition))
            with self.braces(f"while ({going})"):
                self._enter(sym, carried)
                self.pass_on([*carried, going], self.block(op.body))
                self.line("GK_SPEND(1);")
        elif self._is_parallel(op) and self._wants_threads(op):
            self._threaded(sym, self._range(op), carried)
        else:
            self._counted(sym, self._range(op), carried)
        self.mark(sym, again=True)
        return self.bind(sym, carried, holds=True)

    def _is_parallel(self, loop: ops.For) -> TypeGuard[ParallelFor]:
        inside = loop.body.defined() if self.resumed else ()
        return isinstance(loop, ParallelFor) and not any(sym in self.resumed for sym in inside)

    def _enter(self, loop: Sym, carried: Sequence[Value]) -> None:
        self.mark(loop, again=True)
        for sym, variable in zip(loop.op.carried, carried):  # type: ignore[attr-defined]
            if isinstance(variable, str):
                self.define(sym, variable)
            else:
                self.bind(sym, variable, holds=True)

    def _range(self, loop: ops.For) -> _Range:
        start, stop, step = map(self.value, loop.inputs[:3])
        if constant(loop.step) == 1:
            return _Range(start, stop)
        if not constant(loop.step):
            self.require(f"{step} != 0", ValueError, "range() arg 3 must not be zero")
        trips = self.declare("trips", "i64", f"gk_trips({start}, {stop}, {step})")
        return _Range("0", trips, f"{start} + {{}} * {step}")

    def _iteration(self, sym: Sym, iterator: str, carried: Sequence[Value], end: str = "") -> None:
        loop = _for(sym)
        self.define(loop.iterator, iterator)
        self._enter(sym, carried)
        results = self.block(loop.body)
        going = None if loop.keep_going is None else self.declare("going", "u8", str(results[-1]))
        if all(isinstance(x, str) for x in carried):  # They may be lanes, which are no variables.
            for variable, result in zip(carried, results):
                self.line(f"{variable} = {result};")
        else:
            self.pass_on(carried, results)
        if going is not None:
            self.line(f"if (!{going}) goto {end};")

    @contextlib.contextmanager
    def _counter(self, first: str, last: str) -> Iterator[str]:
        k = self.name("k", "i64")
        with self.braces(f"for (i64 {k} = {first}; {k} < {last}; ++{k})"):
            yield k

    def _counted(self, sym: Sym, span: _Range, carried: Sequence[Any]) -> None:
        loop = _for(sym)
        end = self.name("end", "") if loop.keep_going is not None else ""
        is_short, is_innermost = _is_short(loop), _is_straight(loop.body)
        if is_short or not is_innermost:
            if is_short:
                self.line(f"#pragma GCC unroll {_SHORT_LOOP}")
            with self._counter(span.first, span.last) as k:
                self._iteration(sym, span.iterator.format(k), carried, end)
                if not is_short:
                    self.line("GK_SPEND(1);")
        else:
            with self._strips(loop, span) as strip:
                if self._is_parallel(loop) and self._has_no_exit(loop.body):
                    self._vectorized(sym, strip, carried)
                else:
                    if end:  # A search does so little in each turn that counting them shows.
                        self.line(f"#pragma GCC unroll {_SHORT_LOOP}")
                    with self._counter(strip.first, strip.last) as k:
                        self._iteration(sym, span.iterator.format(k), carried, end)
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

    def _has_no_exit(self, block: Block) -> bool:
        """Whether it is safe to run on after one of its checks has failed."""
        return not any(
            isinstance(op, Position | CallBack | ContainerOp)
            or (op.observable and not isinstance(op, Comment))
            or (
                sym.type.mutable
                and not (isinstance(op, ops.Empty | Local) and self.is_on_stack(sym))
            )
            for sym, op in block.walk()
        )

    def _vectorized(self, sym: Sym, span: _Range, carried: Sequence[str]) -> None:
        loop = sym.op
        assert isinstance(loop, ParallelFor)
        failed, checks = self.declare("failed", "i64", "0"), len(self.failures)

        def iteration(counter: str, targets: Sequence[str], worst: str) -> None:
            first = self.deferred = self.declare("failure", "i64", "0")
            self._iteration(sym, span.iterator.format(counter), targets)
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
            self.current = sym
            merged = expression(combiner(sym, sym), sym.numeric.element, [total, part], self)
            self.line(f"{total} = {merged};")

    def _wants_threads(self, loop: ParallelFor) -> bool:
        trips = _static_trips(loop)
        if self.in_task or self.deferred is not None or _always_calls_back(loop.body):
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
            if x.kind == "size" and x.sym not in self.arrays:  # Only Python has this array.
                return "1.0"
            text = self.arrays[x.sym].sizes[x.axis] if x.kind == "size" else self.value(x.sym)
            return f"(f64){text}"

        terms = (" * ".join([f"{n:.3e}", *map(atom, x)]) for x, n in polynomial.terms.items())
        return f"({' + '.join(terms) or 0})"

    def _threaded(self, sym: Sym, span: _Range, carried: Sequence[Any]) -> None:
        loop = sym.op
        assert isinstance(loop, ParallelFor)
        used = [*loop.body.captured, loop.start, loop.step]
        texts = words_of([*map(self.get, used)])
        passed = [x for x in dict.fromkeys([*texts, *carried]) if x in self.types]
        fields = [slot_field(self.types[x]) for x in passed]
        cost, name = self._formula(self._operations(loop)), self.name("loop", "")

        outer = self.lines, self.depth
        self.lines, self.depth, self.in_task = [], 1, True
        starts = zip(loop.carried, self._starts(loop, carried))
        parts = [self.declare("part", c_type(x.type), start) for x, start in starts]
        self._counted(sym, span._replace(first="first", last="last"), parts)
        self.give(loop.carried, parts)
        given = {x: f"in[{at}].{field}" for at, (x, field) in enumerate(zip(passed, fields))}
        self._function(name, f"static int {name}_task", given, used)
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


def _for(sym: Sym) -> ops.For:
    assert isinstance(sym.op, ops.For)
    return sym.op


def _always_calls_back(block: Block) -> bool:
    """Threads would only queue for Python."""
    return any(
        isinstance(op, CallBack) or (isinstance(op, ops.Loop) and _always_calls_back(op.blocks[0]))
        for _, op in block
    )
