"""The text of a C function as it is written: its lines, variables and checks."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from graphkit.backends.c.expressions import c_type
from graphkit.ir import Location, Program, Scalar, Sym
from graphkit.transformers.native.regions import Inexpressible
from graphkit.transformers.scalar_errors import OVERFLOW


class Failure(NamedTuple):
    """What a check raises. With `numbers`, the message is a template for the two that C gives."""

    error: type[BaseException]
    arguments: tuple[Any, ...]
    location: Location | None
    numbers: bool = False

    @property
    def gives_way(self) -> bool:
        """Whether it is no error in Python, which must take over."""
        return self.arguments == (OVERFLOW,)


class Writer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.lines: list[str] = []
        self.depth = 1
        self.failures: list[Failure] = []
        self.values: dict[Sym, str] = {}
        """The C for each scalar."""
        self.types: dict[str, str] = {}
        """The C type of each variable."""
        self.deferred: str | None = None
        """The variable that takes the first failed check, where a loop must have no exit."""
        self.is_past_a_check = False
        """Whether `deferred` may have been set in this iteration."""
        self.current: Sym | None = None
        self._numbers = itertools.count(1)

    def line(self, text: str) -> None:
        self.lines.append(text if text.startswith("#") else "    " * self.depth + text)

    @contextlib.contextmanager
    def braces(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def name(self, hint: str, type: str) -> str:
        """A new identifier. The number keeps it from being a keyword or a name of the library."""
        stem = re.sub(r"[^a-zA-Z0-9]|_\d+$", "", hint).lstrip("0123456789")[:24]
        name = f"{'t' if re.fullmatch('(t[0-9]*)?', stem) else stem}_{next(self._numbers)}"
        self.types[name] = type
        return name

    def declare(self, hint: str, type: str, value: str) -> str:
        name = self.name(hint, type)
        self.line(f"{type} {name} = {value};")
        return name

    def temporary(self, type: Scalar, value: str) -> str:
        return self.declare("", c_type(type), value)

    def define(self, sym: Sym, value: str) -> None:
        self.values[sym] = self.declare(sym.name, c_type(sym.type), value)

    def value(self, value: Sym | int) -> str:
        if not isinstance(value, Sym):
            return str(value)
        if value not in self.values:
            raise Inexpressible(f"a value of type {value.type} that a loop or a branch passes on")
        return self.values[value]

    def assign(self, targets: Sequence[str], values: Sequence[str]) -> None:
        """Assign all at once: a value may be one of the other targets."""
        pairs = [
            (target, self.declare("", self.types[target], value) if value in targets else value)
            for target, value in zip(targets, values)
            if target != value and target in self.types
        ]
        for target, value in pairs:
            self.line(f"{target} = {value};")

    def require(
        self, condition: str, error: type[BaseException], *arguments: Any, numbers: str = ""
    ) -> None:
        location = None if self.current is None else self.current.location
        self.failures.append(Failure(error, arguments, location, bool(numbers)))
        number, first = len(self.failures), self.deferred
        if first is None:
            self.line(f"GK_REQUIRE({condition}, {number}, {numbers or '0, 0'});")
        else:
            self.line(f"{first} = ({first} != 0) | ({condition}) ? {first} : {number};")
            self.is_past_a_check = True

    def position(self, hint: str, entry: Sym | int, size: str) -> str:
        """An index as a position: a negative one wraps, and a bad one fails."""
        given, problem = self.value(entry), "index {} is out of bounds for an axis with size {}"
        at = self.declare(hint, "i64", given)
        with self.braces(f"if (__builtin_expect((u64){at} >= (u64){size}, 0))"):
            if isinstance(entry, Sym) and entry.dtype == "uint64":
                self.require(f"{at} >= 0", OverflowError, "an index does not fit 64 signed bits")
            self.require(
                f"{given} < 0 && {at} >= -{size}", IndexError, problem, numbers=f"{at}, {size}"
            )
            self.line(f"{at} += {size};")
        return at
