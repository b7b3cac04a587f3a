"""C that hands values to Python: to call back for a statement, to give way, and to return.

When a Python int outgrows 64 bits, C *gives way*. Where that can be undone, the region starts again
in Python. Elsewhere C hands over all that is live, and Python goes on from that statement.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from graphkit.backends.c.overflows import cannot_overflow
from graphkit.backends.c.ownership import Foreign, Layout, Strides, Value
from graphkit.backends.c.resuming import continuation, live_at
from graphkit.backends.c.wide import wide_values
from graphkit.backends.c.words import WordPrinter, is_in_words
from graphkit.ir import Array, Program, Sym, TupleType, Type, extract, index, u64
from graphkit.ir.calling import written_inputs
from graphkit.ops.containers import Bytes, Text
from graphkit.transformers.native.regions import CallBack
from graphkit.transformers.native.storage import is_converted
from graphkit.transformers.scalar_errors import OVERFLOW


class Crossing(NamedTuple):
    """A program that C has Python run. One that `finishes` the region gives nothing back to C."""

    program: Callable[[], Program]
    given: Sequence[Type]
    is_pure: bool = False
    new: Container[int] = ()
    """The results that C takes to be contiguous."""
    written: Container[int] = ()
    """Those that it may write to."""
    finishes: bool = False
    changed: Sequence[int] = ()
    """Which of the values that it is given have containers that it may write to."""


def slot_field(type: str) -> str:
    """The member of a `gk_slot` that holds a C type."""
    return "p" if type.endswith("*") else type[0]


class CrossingPrinter(WordPrinter):
    """With `resumes`, Python goes on from where C gives way."""

    def __init__(self, program: Program, strides: Mapping[Sym, Strides], resumes: bool) -> None:
        super().__init__(program, strides)
        self.resumes = resumes
        self.crossings: list[Crossing] = []
        self.giving_way: set[Sym] = set()
        """The statements that may."""
        self.unchecked = cannot_overflow(program)
        self.wide = wide_values(program, self.unchecked)

    def require(
        self, condition: str, error: type[BaseException], *arguments: Any, numbers: str = ""
    ) -> None:
        sym = self.current
        if arguments != (OVERFLOW,) or sym is None:
            return super().require(condition, error, *arguments, numbers=numbers)
        if sym in self.unchecked:
            return None
        self.giving_way.add(sym)
        if not self.resumes:
            return super().require(condition, error, *arguments)
        live = live_at(self.program, sym)
        types = [TupleType((index, u64)) if x in self.wide else x.type for x in live]
        halves = {
            x: [f"(i64)({self.value(x)} >> 64)", self.value(x)] for x in live if x in self.wide
        }
        rest = functools.partial(continuation, self.program, sym, live, types)
        with self.braces(f"if (__builtin_expect(!({condition}), 0))"):
            values: list[Value] = [[*halves[x]] if x in halves else self.get(x) for x in live]
            self._cross(Crossing(rest, types, finishes=True), values, 0)
            self.line("return 1;")
        return None

    def call_back(self, statements: Sequence[Sym], results: Sequence[Sym], into: Value) -> None:
        """Have Python run some statements, and put their results in variables that hold nothing."""
        program, given = extract(statements, results, self.program.name, within=self.program)
        aliases, types = self.program.aliases, [sym.type for sym in results]
        flat = [sym for sym in results for _ in _items(sym.type)]
        new = {at for at, sym in enumerate(flat) if sym.type.mutable and self.is_new(sym)}
        written = {
            at for at, x in enumerate(flat) if self.program.history.written(aliases.roots(x))
        }
        is_pure = all(aliases.footprint(sym).pure for sym in statements)
        targets = set(written_inputs(program))
        changed = [
            at for at, x in enumerate(program.inputs) if x in targets and is_converted(x.type)
        ]
        crossing = Crossing(
            lambda: program, [x.type for x in given], is_pure, new, written, False, changed
        )
        slots = list(self._slots(TupleType(tuple(types)), into))
        with self.braces():
            out = self._cross(crossing, [*map(self.get, given)], len(slots))
            kinds = enumerate(item for type in types for item in _items(type))
            may_not_fit = bool(changed) or any(_may_not_fit(x, at in new) for at, x in kinds)
            if may_not_fit and self.current is not None and isinstance(self.current.op, CallBack):
                self.require(f"{out}[0].i", OverflowError, OVERFLOW)
            for at, (field, target) in enumerate(slots, 1):
                target = target.removeprefix("(void *)")
                if target.rpartition(" ")[2] in self.types:
                    self.line(f"{target} = {out}[{at}].{field};")

    def _cross(self, crossing: Crossing, values: list[Value], results: int) -> str:
        """The name of the slots that Python fills. The first says whether the results fit C."""
        self.crossings.append(crossing)
        slots = list(self._slots(TupleType(tuple(crossing.given)), values))
        given, out = self.name("given", ""), self.name("found", "")
        listed = ", ".join(f"{{.{field} = {text}}}" for field, text in slots) or "{0}"
        self.line(f"gk_slot {given}[] = {{{listed}}}, {out}[{results + 1}];")
        number = len(self.crossings) - 1
        self.line(
            f"if (context->call_back(context, {number}, {given}, {len(slots)}, {out})) return 1;"
        )
        return out

    def give(self, symbols: Sequence[Sym], values: Sequence[Value]) -> None:
        """Put the results of a function in its slots. The caller holds their owners."""
        slots = self._slots(TupleType(tuple(x.type for x in symbols)), [*map(_held, values)])
        for at, (field, text) in enumerate(slots):
            self.line(f"out[{at}].{field} = {text};")

    def _slots(self, type: Type, value: Value) -> Iterator[tuple[str, str]]:
        """The member and the C of each slot that a value takes."""
        if is_in_words(type) and not isinstance(type, TupleType):
            yield from self.words(type, value)
        elif isinstance(value, Layout):
            yield from (("p", x) for x in (value.owner, value.pointer))
            yield from (("i", x) for x in (*value.sizes, *value.strides))
        elif isinstance(value, Foreign):
            yield from (("p", x) for x in (value.owner, *value.words))
        elif isinstance(value, str):
            yield "u" if type.kind == "b" else type.kind, value  # type: ignore[attr-defined]
        else:
            assert isinstance(type, TupleType)
            for item, part in zip(type.items, value):
                yield from self._slots(item, part)


def _held(value: Value) -> Value:
    if isinstance(value, Layout | Foreign):
        return value._replace(owner=f"gk_hold({value.owner})")
    return value if isinstance(value, str) else [*map(_held, value)]


def _may_not_fit(type: Type, is_new: bool) -> bool:
    if isinstance(type, Array):
        return not is_new
    return type is index or (is_in_words(type) and not isinstance(type, Text | Bytes))


def _items(type: Type) -> list[Type]:
    return (
        [x for item in type.items for x in _items(item)] if isinstance(type, TupleType) else [type]
    )
