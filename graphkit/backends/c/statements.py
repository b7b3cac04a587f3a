"""C for straight-line code and branches. `functions.py` adds loops and whole functions."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping

from graphkit import ops
from graphkit.analyzers.naming import statement_name
from graphkit.backends.c import streams, strided
from graphkit.backends.c.expressions import expression, literal
from graphkit.backends.c.of_containers import ContainerPrinter
from graphkit.backends.c.ownership import Foreign, Layout, Strides, Value
from graphkit.backends.c.wide import cut_expression, wide_expression
from graphkit.ir import Array, Block, Location, Op, Program, Scalar, Sym, constant, unit
from graphkit.ir.core import Check, Dim, MakeTuple, Project, Raise
from graphkit.ops.containers import ContainerOp
from graphkit.ops.elementwise import is_weak
from graphkit.ops.loop_level import Comment, Get, Local, Position, Set
from graphkit.passes.uses import needed
from graphkit.transformers.native.regions import CallBack, Inexpressible
from graphkit.transformers.native.storage import is_machine_type, is_native_type

_CHEAP = (
    ops.Add,
    ops.Sub,
    ops.Mul,
    ops.FloorDiv,
    ops.BitAnd,
    ops.BitOr,
    ops.BitXor,
    ops.RightShift,
)


class StatementPrinter(ContainerPrinter):
    def __init__(self, program: Program, strides: Mapping[Sym, Strides], resumes: bool) -> None:
        super().__init__(program, strides, resumes)
        self.exits = _exit_tests(program)
        self.marks: list[Location | None] | None = None
        """For a profile: the lines, by the number that the code sets as it gets to each."""

    def block(self, block: Block) -> list[Value]:
        for sym, op in block:
            self.current = sym
            self.mark(sym)
            self.statement(sym, op)
            self.release(sym)
        self.leave(block)
        return [*map(self.get, block.results)]

    def mark(self, sym: Sym, again: bool = False) -> None:
        """A loop that runs in vector registers counts as one line."""
        if self.marks is None or self.deferred is not None or isinstance(sym.op, ops.Const):
            return
        if again or self.marks[-1] != sym.location:
            self.line(f"*line = {len(self.marks)};")
            self.marks.append(sym.location)

    def statement(self, sym: Sym, op: Op) -> None:
        match op:
            case ops.Const() if not is_machine_type(sym.type) and self._is_at_top(sym):
                self._leave_to_python(sym)  # It has been moved out of a call back.
            case ops.Const(value):
                self.values[sym] = literal(value, sym.numeric.element)
            case Dim(array) if array not in self.arrays:  # Its dtype keeps it in Python.
                self._leave_to_python(sym)
            case Dim(array, axis):
                size = self.arrays[array].sizes[axis]
                self.values[sym] = (
                    f"(i64){size}" if size.isdigit() else self.declare(sym.name, "i64", size)
                )
            case Project(source, position) if isinstance(items := self.others.get(source), list):
                self.bind(sym, items[position])
            case MakeTuple():
                self.bind(sym, [*map(self.get, op.items)])
            case Get():
                self.define(sym, self.element(op) + " != 0" * (sym.dtype == bool))
            case Set() if op.value.dtype == op.array.dtype:
                self.line(f"{self.element(op)} = {self.value(op.value)};")
            case Position(entry, size):
                self.values[sym] = self.position(sym.name, entry, self.value(size))
            case ops.Empty() | Local() | ops.ArrayConst():
                if sym not in self.arrays or sym not in self.program.results:  # Or the caller has.
                    self.allocate(sym, op)
            case ops.Undefined() if isinstance(sym.type, Array):
                self.bind(sym, self.variable(sym.type, sym.name, is_dense=True))
            case ops.Undefined() if not isinstance(sym.type, Scalar) and is_native_type(sym.type):
                self.bind(sym, self.nothing(sym.type))
            case ContainerOp():
                self.on_containers(sym, op)
                if sym.type is unit:
                    self.bind(sym, [])
            case ops.Reshape() | ops.Ravel() if not self.is_dense(op.array):
                self._leave_to_python(sym)
            case _ if isinstance(op, strided.VIEWS) and isinstance(sym.type, Array):
                self.bind(sym, strided.view(self, sym, op))
            case ops.If():
                self.branch(sym, op)
            case CallBack(body):
                results = [self.variable(x.type, x.name, self.is_new(x)) for x in body.results]
                self.call_back(body.symbols, body.results, results)
                self.bind(sym, results, holds=True)
            case ops.Draw() if streams.can_draw(sym):
                self.draw(sym, op)
            case Check(condition, message, error):
                self.require(self.value(condition), error, message)
            case Raise(error, values) if not op.inputs:
                self.require("0", error, *values)
            case Comment(text):
                # Nothing that could end the comment, join lines or form a trigraph is let through.
                for part in text.splitlines():
                    self.line(f"// {re.sub(r'[^ ->@-[^-~]', ' ', part)}")
            case _ if sym in self.wide:
                value = wide_expression(op, [*map(self.value, op.inputs)], self)
                self.values[sym] = self.declare(sym.name, "i128", value)
            case _ if not self.wide.isdisjoint(op.inputs):
                self.define(sym, cut_expression(op, [*map(self.value, op.inputs)], self))
            case _ if isinstance(sym.type, Scalar) and all(x in self.values for x in op.inputs):
                self.define(sym, expression(op, sym.type, [*map(self.value, op.inputs)], self))
            case _:
                raise Inexpressible(statement_name(sym))

    def _is_at_top(self, sym: Sym) -> bool:
        return sym.scope is self.program.body.scope

    def _leave_to_python(self, sym: Sym) -> None:
        self.bind(sym, result := self.variable(sym.type, sym.name), holds=True)
        self.call_back([sym], [sym], [result])

    def element(self, access: Get | Set) -> str:
        layout: Layout = self.arrays[access.array]
        terms = [
            self.value(at) + f" * {stride}" * (stride != "1")
            for at, stride in zip(access.indices, layout.strides)
        ]
        return f"{layout.pointer}[{' + '.join(terms) or 0}]"

    def draw(self, sym: Sym, op: ops.Draw) -> None:
        stream = self.get(op.generator)
        assert isinstance(stream, Foreign)
        valid, value = streams.draw_expression(self, op, stream)
        self.define(sym, value if valid == "1" else "0")
        if valid != "1":
            self.line(f"if (__builtin_expect({valid}, 1)) {self.values[sym]} = {value};")
            with self.braces("else"):
                self.call_back([sym], [sym], [self.values[sym]])

    def branch(self, sym: Sym, op: ops.If) -> None:
        is_exit = op.condition in self.exits  # It is tested by a jump in any case.
        if self.deferred is None and not is_exit and all(map(self._is_cheap, op.blocks)):
            return self._select(sym, op)
        pairs = zip(op.then.results, op.otherwise.results)
        results = [self.joining(a, a, b) for a, b in pairs]
        # After a failed check the condition may be wrong, and a rerun would not undo the stores.
        is_guarded = self.is_past_a_check and self.program.aliases.footprint(sym).writes
        with self.braces(f"if (!{self.deferred})") if is_guarded else contextlib.nullcontext():
            with self.braces(f"if ({self.value(op.condition)})"):
                self.pass_on(results, self.block(op.then))
            if results or len(op.otherwise):
                with self.braces("else"):
                    self.pass_on(results, self.block(op.otherwise))
        self.mark(sym, again=True)
        return self.bind(sym, results, holds=True)

    def _select(self, sym: Sym, op: ops.If) -> None:
        """Computing both sides first gets a conditional move, which cannot be mispredicted."""
        test, results = self.value(op.condition), list[Value]()
        for x, *sides in zip(op.then.results, self.block(op.then), self.block(op.otherwise)):
            a, b = (self.temporary(x.numeric.element, str(side)) for side in sides)
            self.line(f'__asm__("" : "+r"({a}), "+r"({b}));')
            results.append(self.temporary(x.numeric.element, f"{test} ? {a} : {b}"))
        self.bind(sym, results)

    def _is_cheap(self, block: Block) -> bool:
        """Whether a block is a few steps of integer arithmetic that cannot fail."""

        def is_safe(sym: Sym, op: Op) -> bool:
            divides = isinstance(op, ops.FloorDiv | ops.RightShift)
            if divides and not (constant(op.inputs[1]) or 0) > 0:
                return False
            if not is_weak(sym):
                return not op.may_fail()
            grows = isinstance(op, ops.Add | ops.Sub | ops.Mul)
            return sym in self.unchecked if grows else self.wide.isdisjoint(op.inputs)

        steps = [(sym, op) for sym, op in block if not isinstance(op, ops.Const)]
        return (
            len(steps) <= 3
            and bool(block.results)
            and all(isinstance(x.type, Scalar) and x.type.kind in "biu" for x in block.results)
            and all(type(op) in _CHEAP and is_safe(sym, op) for sym, op in steps)
        )


def _exit_tests(program: Program) -> set[Sym]:
    """The conditions on which counted loops end early."""
    going = (op.keep_going for _, op in program.walk() if isinstance(op, ops.For))
    return needed(
        (x for x in going if x is not None),
        lambda sym: sym.op.inputs if isinstance(sym.op, ops.Not | ops.LogicalNot) else (),
    )
