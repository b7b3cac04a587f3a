"""C for whole functions.

The outermost `ParallelFor` becomes a function of its own, which the runtime calls on chunks of the
range.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from graphkit import ops
from graphkit.analyzers.loops.affine import Atom, Polynomial
from graphkit.analyzers.timing import NATIVE, Time, Timing
from graphkit.backends.c.crossings import slot_field
from graphkit.backends.c.expressions import c_type
from graphkit.backends.c.loop_printer import (
    SHORT_LOOP,
    LoopPrinter,
    Span,
    is_unrolled,
    static_trips,
)
from graphkit.backends.c.ownership import (
    STREAM_WORDS,
    Foreign,
    Layout,
    Strides,
    Value,
    is_stream,
    words_of,
)
from graphkit.backends.c.words import is_in_words
from graphkit.ir import Array, Block, Program, Sym, TupleType
from graphkit.ir.types import holds_memory
from graphkit.ops.loop_level import ParallelFor
from graphkit.passes.base import analyze
from graphkit.transformers import Simplify
from graphkit.transformers.loops import LowerToLoops, RemoveIndexChecks
from graphkit.transformers.native.regions import CallBack, Inexpressible
from graphkit.transformers.native.storage import is_converted, is_machine_type, width_of

_PARALLEL_COST = 2**15
_TASK = "(gk_context *context, const gk_slot *in, i64 first, i64 last, gk_slot *out)"


def format_c(program: Program) -> str:
    """A program of the loop level as C functions, which follow the header kernel.h.

    Arrays are taken to be C-contiguous, and the caller provides those that are returned.
    """
    for step in LowerToLoops(keep_order=False), Simplify(), RemoveIndexChecks():
        program = step.run(program)
    made = [x for x in program.results if isinstance(x.op, ops.Empty)]
    return FunctionPrinter(program).source(made)


class FunctionPrinter(LoopPrinter):
    """Prints a program as `gk_region`. Small loops get threads only if `always_parallel`."""

    def __init__(
        self,
        program: Program,
        strides: Mapping[Sym, Strides] | None = None,
        always_parallel: bool = False,
        resumed: Collection[Sym] = (),
    ) -> None:
        super().__init__(program, strides or {}, resumed)
        self.always_parallel = always_parallel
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

    # ---- Loops on threads ----

    def _for_loop(self, sym: Sym, loop: ops.For, carried: Sequence[Value]) -> None:
        if self._is_parallel(loop) and self._wants_threads(loop):
            self._threaded(sym, self._range(loop), carried)
        else:
            super()._for_loop(sym, loop, carried)

    def _wants_threads(self, loop: ParallelFor) -> bool:
        trips = static_trips(loop)
        if self.in_task or self.deferred is not None or _always_calls_back(loop.body):
            return False
        if trips is None or self.always_parallel:
            return True
        inner = [op for _, op in loop.body if isinstance(op, ParallelFor) and not is_unrolled(op)]
        cost = self._operations(loop).constant
        is_small = cost is not None and trips * cost < _PARALLEL_COST
        return not is_small and not is_unrolled(loop) and (trips >= SHORT_LOOP or not inner)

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

    def _threaded(self, sym: Sym, span: Span, carried: Sequence[Any]) -> None:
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
            chunks = self.declare("chunks", "i64", f"gk_spread(context, {call})")
            self.line(f"if ({chunks} < 0) return 1;")
            self.line(f"GK_SPEND({chunks} << 10);")
            with self._counter("0", chunks) if carried else contextlib.nullcontext() as k:
                found = [
                    f"({self.types[x]})parts[{k} * {width} + {at}].{slot_field(self.types[x])}"
                    for at, x in enumerate(carried)
                ]
                self._merge(loop, carried, found)


def _always_calls_back(block: Block) -> bool:
    """Threads would only queue for Python."""
    return any(
        isinstance(op, CallBack) or (isinstance(op, ops.Loop) and _always_calls_back(op.blocks[0]))
        for _, op in block
    )
