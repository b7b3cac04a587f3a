"""Reading programs, blocks and statements.

    program   = ["graphkit" version] "program" name inputs ["overlaps" value] ["returns" value] body
    inputs    = "(" {symbol ":" type metadata ["=" value] ","} ")"
    body      = "{" {statement} [("return" | "yield") {symbol ","}] "}"
    statement = symbol "=" op fields [":" type] metadata {field inputs body}
    fields    = "(" {[field "="] value ","} ")"
    metadata  = {"with" kind fields}

An op's syntax follows from its fields. Each statement is verified as it is read, so that an error
points at its line, and nothing is emitted: the checks that relations leave behind are in the text.
"""

from __future__ import annotations

from typing import Any

from graphkit.ir import Block, Location, Op, Program, Sym, Type, VerificationError
from graphkit.ir.builder import MAX_NESTING
from graphkit.ir.fields import REQUIRED, Field
from graphkit.ir.inference import infer
from graphkit.ir.linking import misplaced
from graphkit.ir.op import INPUT
from graphkit.ir.printer import format_type
from graphkit.ir.subprograms import Define, Function
from graphkit.ir.symbol import Scope
from graphkit.ir.trees import leaves
from graphkit.ir.types import Numeric
from graphkit.ops import Opaque
from graphkit.text.tokens import END
from graphkit.text.values import MAX_DEPTH, Values

VERSION = 1
MAX_TYPE_PARTS = 100_000


def parse(text: str) -> Program:
    """The program that `text` describes, verified. The version line of a file is optional here."""
    if not isinstance(text, str):
        raise TypeError(f"parse takes a str, not {type(text).__name__}; gk.load reads a file")
    return Parser(text).program()


class Parser(Values):
    def __init__(self, text: str, file: str | None = None) -> None:
        super().__init__(text, file)
        self._ops: dict[str, Any] = {}
        self._extents: dict[Type, tuple[int, int]] = {}
        self._nesting = 0
        self._functions: dict[Sym, int] = {}
        """Where each statement that declares or defines one starts."""

    def program(self) -> Program:
        self._version()
        self.expect("program")
        name, scope = self.name("the program's name"), Scope(None)
        hidden: dict[Sym, Any] = {}
        inputs = self._inputs(scope, hidden)
        overlaps = self._overlaps() if self.accept("overlaps") else []
        start = self.at
        returns = self.value() if self.accept("returns") else None
        body = self._body(scope, inputs, "return")
        self.expect(END, "the end of the text")
        places = sum(leaf is ... for leaf in leaves(returns))
        if returns is not None and places != len(body.results):
            self.fail(f"expected a '...' for each of {len(body.results)} results", start)
        program = Program(body, name, returns, overlaps, hidden)
        if self._functions and (fault := misplaced(program)) is not None:
            self.fail(fault[1], self._functions[fault[0]])
        return program

    def _version(self) -> None:
        if self.accept("graphkit"):
            version = self.integer("a format version")
            if version != VERSION:
                hint = "; upgrade graphkit to read it" * (version > VERSION)
                found = self.tokens[self.at - 1][:40]
                self.fail(f"expected format version {VERSION}, found {found}{hint}", self.at - 1)
        elif self.file is not None:
            self.expected(f"the line 'graphkit {VERSION}' that begins a .gk file")

    def _overlaps(self) -> list[tuple[Sym, Sym]]:
        start, pairs = self.at, self.value(symbols=True)
        if type(pairs) is not list or not all(
            type(pair) is tuple and [type(sym) for sym in pair] == [Sym, Sym] for pair in pairs
        ):
            self.fail("expected a list of pairs of inputs, such as [(%a, %b)]", start)
        return pairs

    def _inputs(self, scope: Scope, hidden: dict[Sym, Any] | None = None) -> tuple[Sym, ...]:
        inputs = []
        self.expect("(")
        for _ in self.until(")"):
            start, name = self.at, self.name("an input such as %x: f64", "%")
            self.expect(":", "':' and the input's type")
            inputs.append(sym := self._define(name, self.type(), INPUT, scope, start))
            for fact in self.annotations():
                sym.set(fact)
            if hidden is not None and self.accept("="):
                start, hidden[sym] = self.at, self.value()
                if not sym.type.accepts(hidden[sym]):
                    self.expected(f"a value of type {format_type(sym.type)}", start)
        return tuple(inputs)

    def _define(self, name: str, type: Type, op: Op, scope: Scope, at: int) -> Sym:
        if name in self.visible:
            self.fail(f"{self.tokens[at][:80]} is defined already; expected a new name", at)
        location = None if self.file is None else Location(self.file, self.line_of(at))
        sym = self.visible[name] = Sym(type, op, scope, name, location)
        return sym

    def _body(self, scope: Scope, inputs: tuple[Sym, ...], exit: str) -> Block:
        self.expect("{")
        symbols = []
        while self.tokens[self.at][:1] == "%":
            symbols.append(self._statement(scope))
        if self.accept(exit):
            results = [self.symbol() for _ in self.until("}")]
        else:
            results = []
            self.expect("}", f"a statement, {exit!r} or '}}'")
        for sym in (*inputs, *symbols):
            del self.visible[sym.name]
            self.closed.add(sym.name)
        return Block(inputs, tuple(symbols), tuple(results), scope)

    def _block(self, field: Field) -> Block:
        if self._nesting == MAX_NESTING:
            self.fail(f"blocks are nested more than the limit of {MAX_NESTING} deep")
        self.expect(field.name, f"the block {field.name!r}")
        self._nesting += 1
        scope = Scope(None)
        block = self._body(scope, self._inputs(scope), "yield")
        self._nesting -= 1
        return block

    def _statement(self, scope: Scope) -> Sym:
        start, name = self.at, self.name("a name after '%'", "%")
        self.expect("=")
        cls, fields, blocks = self._op_class()
        arguments = self._fields(cls, fields)
        declared_at = self.at + 1
        declared = self.type() if self.accept(":") else None
        annotations = self.annotations() if self.tokens[self.at] == "with" else ()
        for field in blocks:
            arguments[field.name] = self._block(field)
        try:
            op = cls(**arguments)
            type = infer(op)
        except Exception as error:  # A verifier is not written with every wrong value in mind.
            context = "" if isinstance(error, VerificationError) else f"{cls.__name__}: "
            self.invalid(error, start + 2, context)
        if type is not declared:
            parts, depth = self._extent(type)
            if parts > MAX_TYPE_PARTS or depth > MAX_DEPTH:
                limits = f"{MAX_TYPE_PARTS} parts or {MAX_DEPTH} levels"
                self.fail(f"the type of the result is beyond the limit of {limits}", start + 2)
            if declared is not None:
                message = f"expected {format_type(type)}, the type that {cls.__name__} gives here"
                self.fail(f"{message}, found {format_type(declared)}", declared_at)
        sym = self._define(name, type, op, scope, start)
        if cls is Function or cls is Define:
            self._functions[sym] = start
        for fact in annotations:
            sym.set(fact)
        return sym

    def _extent(self, part: Any) -> tuple[int, int]:
        """The size and depth of a type as text. One that is inferred can double at each line."""
        if isinstance(part, tuple):
            extents = [(0, 0), *map(self._extent, part)]
            return sum(size for size, _ in extents), max(depth for _, depth in extents)
        if not isinstance(part, Type) or isinstance(part, Numeric):
            return 1, 0
        if part not in self._extents:
            size, depth = self._extent(part.parameters)
            self._extents[part] = size + 1, depth + 1
        return self._extents[part]

    def _op_class(self) -> tuple[Any, dict[str, Field], list[Field]]:
        """The class, its fields between the parentheses, and its blocks."""
        token = self.tokens[self.at]
        if token in self._ops:
            self.at += 1
        else:
            cls = self.class_named(Op, "an op")
            if issubclass(cls, Opaque):
                self.fail(
                    "Opaque calls a Python function, which a text is not allowed to name; "
                    "stage the program again, or declare an op that does the same",
                    self.at - 1,
                )
            if (
                not hasattr(cls, "evaluate")
                and cls.lower is Op.lower
                and cls.__module__.startswith("graphkit.")
            ):
                self.expected("an op, not a family of ops", self.at - 1)
            listed = {field.name: field for field in cls.fields if field.kind != "block"}
            self._ops[token] = cls, listed, [field for field in cls.fields if field.kind == "block"]
        return self._ops[token]  # type: ignore[no-any-return]

    def _fields(self, cls: Any, fields: dict[str, Field]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        positional = iter(fields.values())
        self.expect("(")
        for _ in self.until(")"):
            named = self.tokens[self.at + 1] == "="
            field = fields.get(self.peek()) if named else next(positional, None)
            if field is None or field.name in found:
                rest = [f"{name}=" for name in fields if name not in found]
                self.expected(" or ".join([*rest, "')'"]) + f" for {cls.__name__}")
            self.at += 2 * named
            found[field.name] = self.symbol() if field.kind == "operand" else self._field(field)
        if len(found) < len(fields):
            for name, field in fields.items():
                if name not in found and (field.default is REQUIRED or field.kind == "operand"):
                    self.expected(f"a value for the field {name!r} of {cls.__name__}", self.at - 1)
        return found

    def _field(self, field: Field) -> Any:
        if field.kind == "optional":
            return None if self.accept("None") else self.symbol()
        if field.kind == "variadic":
            self.expect("(", "a tuple of symbols such as (%a, %b)")
            return [self.symbol() for _ in self.until(")")]
        return self.value(symbols=field.kind == "mixed")
