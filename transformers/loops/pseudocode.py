"""The loop level as pseudo-code, for reading: casts are implicit and long lines are folded."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

from graphkit import Block, Op, Program, Scalar, Sym, ops, unit
from graphkit.analyzers.loops.affine import user_name
from graphkit.kit import ParallelFor, Position, Select, Uses
from graphkit.ops import Comment, Dim, IndexValue, Project

_INDENT = "  "
_LONGEST_INLINED = 200


def format_loops(program: Program, margin: int = 100) -> str:
    """`program` as pseudo-code, with lines folded at column `margin`."""
    if margin < 1:
        raise ValueError(f"margin must be at least 1, not {margin!r}")
    printer = _Printer(program, margin)
    printer.line(0, f"{program.name}({', '.join(f'{x.name}: {x.type}' for x in program.inputs)}):")
    printer.block(program.body, 1, ())
    if program.results:
        printer.line(1, f"return {printer.listed(program.results)}")
    return "\n".join(printer.lines)


class _Printer:
    def __init__(self, program: Program, margin: int) -> None:
        self.program, self.margin = program, margin
        self.lines: list[str] = []
        self.texts: dict[Sym, tuple[str, bool]] = {}  # And whether it needs brackets.
        self.items: dict[Sym, list[str]] = {}
        self.uses = Uses(program)

    def line(self, depth: int, text: str, continued: str = _INDENT * 2) -> None:
        self.lines += textwrap.wrap(
            text,
            self.margin,
            initial_indent=_INDENT * depth,
            subsequent_indent=_INDENT * depth + continued,
            break_long_words=False,
            break_on_hyphens=False,
        )

    def text(self, value: Any, bracketed: bool = False) -> str:
        if isinstance(value, tuple | list):
            return f"({self.listed(value)})"
        if not isinstance(value, Sym):
            return str(value)
        text, compound = self.texts.get(value, (value.name, False))
        return f"({text})" if compound and bracketed else text

    def listed(self, values: Sequence[Any]) -> str:
        return ", ".join(map(self.text, values))

    def block(self, block: Block, depth: int, targets: Sequence[str]) -> None:
        for sym, op in block:
            if op.blocks:
                self.control(sym, op, depth)
            elif isinstance(op, Comment):
                self.line(depth, f"# {op.text}", "# ")
            elif isinstance(op, Project) and op.source in self.items:
                self.texts[sym] = self.items[op.source][op.position], False
            else:
                text, compound = self.expression(op)
                if self.is_inlined(sym) and len(text) < _LONGEST_INLINED:
                    self.texts[sym] = text, compound
                else:
                    self.line(depth, text if sym.type is unit else f"{sym.name} := {text}")
        if targets:
            self.line(
                depth, f"{', '.join(targets)} := {self.listed(block.results[: len(targets)])}"
            )

    def is_inlined(self, sym: Sym) -> bool:
        if isinstance(sym.op, ops.Const):
            return True
        if not isinstance(sym.type, Scalar) or self.uses.counts[sym] != 1 or user_name(sym):
            return False
        user = next((x for x in self.uses[sym] if sym in set(x.op.inputs)), None)
        history = self.program.history
        if user is None:
            return not history.written(history.depends_on(sym), sym.time)
        # Nothing is written between the two, so whatever it reads is still the same at its use.
        memory = self.program.aliases.footprint(sym).reads
        return user.scope is sym.scope and not history.written(memory, sym.time, user.time)

    def expression(self, op: Op) -> tuple[str, bool]:
        match op:
            case ops.Const(value):
                return str(value), False
            case ops.Cast(x) | Position(x) | IndexValue(x):
                return self.texts.get(x, (x.name, False))
            case ops.Load(array, indices):
                return f"{self.text(array)}[{self.listed(indices)}]", False
            case ops.Store(array, indices, value):
                return f"{self.text(array)}[{self.listed(indices)}] := {self.text(value)}", False
            case Dim(array, axis):
                return f"{self.text(array)}.shape[{axis}]", False
            case Select(condition, a, b):
                return "{} if {} else {}".format(
                    *(self.text(x, True) for x in (a, condition, b))
                ), True
            case ops.Ufunc() if op.symbol:
                parts = [self.text(x, True) for x in op.inputs]
                return f" {op.symbol} ".join(parts) if parts[1:] else op.symbol + parts[0], True
        values = [getattr(op, field.name) for field in op.fields]
        name = op.ufunc.__name__ if isinstance(op, ops.Ufunc) else type(op).__name__
        return f"{name}({self.listed([x for x in values if x is not None])})", False

    def control(self, sym: Sym, op: Op, depth: int) -> None:
        if isinstance(op, ops.If):
            names = self.items[sym] = [f"{sym.name}.{at}" for at in range(len(op.then.results))]
            self.line(depth, f"if {self.text(op.condition)}:")
            self.block(op.then, depth + 1, names)
            if len(op.otherwise) or names:
                self.line(depth, "else:")
                self.block(op.otherwise, depth + 1, names)
        elif isinstance(op, ops.For | ops.While):
            names = self.items[sym] = [x.name for x in op.carried]
            if names:
                self.line(depth, f"{', '.join(names)} := {self.listed(op.inits)}")
            if isinstance(op, ops.For):
                bounds = self.listed(op.inputs[:3]).removesuffix(", 1")
                word = "parallel for" if isinstance(op, ParallelFor) else "for"
                self.line(depth, f"{word} {op.iterator.name} in range({bounds}):")
            else:
                self.line(depth, f"if {self.text(op.condition)}, repeat:")
            going = op.keep_going
            self.block(op.body, depth + 1, [*names, *["again"] * (going is not None)])
            if going is not None:
                self.line(depth + 1, "stop unless again")
        else:
            for block in op.blocks:
                self.line(depth, f"{type(op).__name__}({self.listed(op.inputs + block.inputs)}):")
                self.block(
                    block, depth + 1, [f"{sym.name}.{at}" for at in range(len(block.results))]
                )
