"""C for loops. The innermost `ParallelFor` is vectorized, with its reductions in explicit lanes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from graphkit import ops
from graphkit.backends.c.expressions import expression, literal
from graphkit.backends.c.ownership import (
    Strides,
    Value,
)
from graphkit.backends.c.statements import StatementPrinter
from graphkit.ir import Block, Op, Program, Sym, constant
from graphkit.ops.containers import ContainerOp
from graphkit.ops.elementwise import UFUNC_OPS
from graphkit.ops.loop_level import Comment, Local, ParallelFor, Position
from graphkit.transformers.native.regions import CallBack

_LANES = 16
SHORT_LOOP, _UNROLLED_STATEMENTS = 8, 400
_STRIP = 2**16  # As in kernel.h.
_IDENTITIES = {np.add: -0.0, np.multiply: 1, np.bitwise_xor: 0}  # Others may repeat their start.


class Span(NamedTuple):
    """A loop as a counter from `first` up to `last`, and its iterator in terms of that."""

    first: str
    last: str
    iterator: str = "{}"


class LoopPrinter(StatementPrinter):
    """Python goes on from a statement in `resumed` that gives way, so its loops run in order."""

    def __init__(
        self, program: Program, strides: Mapping[Sym, Strides], resumed: Collection[Sym]
    ) -> None:
        super().__init__(program, strides, bool(resumed))
        self.resumed = resumed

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
        else:
            self._for_loop(sym, op, carried)
        self.mark(sym, again=True)
        return self.bind(sym, carried, holds=True)

    def _for_loop(self, sym: Sym, loop: ops.For, carried: Sequence[Value]) -> None:
        self._counted(sym, self._range(loop), carried)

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

    def _range(self, loop: ops.For) -> Span:
        start, stop, step = map(self.value, loop.inputs[:3])
        if constant(loop.step) == 1:
            return Span(start, stop)
        if not constant(loop.step):
            self.require(f"{step} != 0", ValueError, "range() arg 3 must not be zero")
        trips = self.declare("trips", "i64", f"gk_trips({start}, {stop}, {step})")
        return Span("0", trips, f"{start} + {{}} * {step}")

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

    def _counted(self, sym: Sym, span: Span, carried: Sequence[Any]) -> None:
        loop = _for(sym)
        end = self.name("end", "") if loop.keep_going is not None else ""
        is_short, is_innermost = is_unrolled(loop), _is_straight(loop.body)
        if is_short or not is_innermost:
            if is_short:
                self.line(f"#pragma GCC unroll {SHORT_LOOP}")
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
                        self.line(f"#pragma GCC unroll {SHORT_LOOP}")
                    with self._counter(strip.first, strip.last) as k:
                        self._iteration(sym, span.iterator.format(k), carried, end)
        if end:
            self.line(f"{end}:;")

    @contextlib.contextmanager
    def _strips(self, loop: ops.For, span: Span) -> Iterator[Span]:
        """Cut an innermost loop into pieces, so that Ctrl-C is looked for only between them."""
        trips = static_trips(loop)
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
            isinstance(op, Position | CallBack | ContainerOp | ops.Draw)
            or (op.observable and not isinstance(op, Comment))
            or (
                sym.type.mutable
                and not (isinstance(op, ops.Empty | Local) and self.is_on_stack(sym))
            )
            for sym, op in block.walk()
        )

    def _vectorized(self, sym: Sym, span: Span, carried: Sequence[str]) -> None:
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


def static_trips(loop: ops.For) -> int | None:
    steps = loop.static_range
    return None if steps is None or steps[2**40 :] else len(steps)


def _unrolled_size(block: Block) -> float:
    """The number of statements with the short loops written out: infinite if there are others."""
    size: float = len(block)
    for _, op in block:
        trips = static_trips(op) if isinstance(op, ops.For) else None
        if isinstance(op, ops.Loop) and (trips is None or trips > SHORT_LOOP):
            return math.inf
        size += (trips or 1) * sum(map(_unrolled_size, op.blocks))
    return size


def is_unrolled(loop: ops.For) -> bool:
    trips = static_trips(loop)
    is_few = trips is not None and trips <= SHORT_LOOP
    return is_few and (trips or 1) * _unrolled_size(loop.body) <= _UNROLLED_STATEMENTS


def _is_straight(block: Block) -> bool:
    """Whether it has no loops but those that the compiler will write out."""
    loops = (op for _, op in block.walk() if isinstance(op, ops.Loop))
    return all(isinstance(op, ops.For) and is_unrolled(op) for op in loops)


def _for(sym: Sym) -> ops.For:
    assert isinstance(sym.op, ops.For)
    return sym.op
