"""C for straight-line code and branches. `functions.py` adds loops and whole functions."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from graphkit import ops
from graphkit.analyzers.liveness import Liveness
from graphkit.analyzers.naming import statement_name
from graphkit.backends.c.expressions import NO_MEMORY, c_type, expression, literal
from graphkit.backends.c.wide import cut_expression, wide_expression, wide_values
from graphkit.ir import Array, Block, Location, Op, Program, Scalar, Sym, constant, index
from graphkit.ir.core import Check, Dim, Project, Raise
from graphkit.ops.elementwise import is_weak
from graphkit.ops.loop_level import Comment, Get, Local, Position, Set
from graphkit.passes.base import analyze
from graphkit.passes.uses import needed
from graphkit.transformers.native.regions import Inexpressible
from graphkit.transformers.native.swaps import Pick

_STACK_BYTES = 1024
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
_ARITHMETIC = {ops.Add: "{} + {}", ops.Sub: "{} - {}", ops.Mul: "{} * {}", ops.Neg: "-{}"}


class Failure(NamedTuple):
    """What a check raises. With `numbers`, the message is a template for the two that C gives."""

    error: type[BaseException]
    arguments: tuple[Any, ...]
    location: Location | None
    numbers: bool = False


class Layout(NamedTuple):
    """An array as C expressions. Strides count elements."""

    pointer: str
    sizes: tuple[str, ...]
    strides: tuple[str, ...]


def is_on_stack(array: Sym) -> bool:
    assert isinstance(array.type, Array)
    return array.type.size is not None and array.type.size * array.dtype.itemsize <= _STACK_BYTES


class StatementPrinter:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.lines: list[str] = []
        self.depth = 1
        self.failures: list[Failure] = []
        self.values: dict[Sym, str] = {}
        self.items: dict[Sym, list[str]] = {}
        self.arrays: dict[Sym, Layout] = {}
        self.owners: dict[Sym, str] = {}
        """The variables that hold the memory of arrays which have not been freed."""
        self.types: dict[str, str] = {}
        """The C type of each variable."""
        self.deferred: str | None = None
        """The variable that takes the first failed check, where a loop must have no exit."""
        self.is_past_a_check = False
        """Whether `deferred` may have been set in this iteration."""
        self.location: Location | None = None
        self.numbers = itertools.count(1)
        self.addresses = _address_arithmetic(program)
        self.exits = _exit_tests(program)
        self.wide = wide_values(program) - self.addresses

    # ---- Text ----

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
        name = f"{'t' if re.fullmatch('(t[0-9]*)?', stem) else stem}_{next(self.numbers)}"
        self.types[name] = type
        return name

    def declare(self, hint: str, type: str, value: str) -> str:
        name = self.name(hint, type)
        self.line(f"{type} {name} = {value};")
        return name

    def temporary(self, type: Scalar, value: str) -> str:
        return self.declare("", c_type(type), value)

    def value(self, value: Sym | int) -> str:
        if not isinstance(value, Sym):
            return str(value)
        if value not in self.values:
            raise Inexpressible(f"a value of type {value.type} that a loop or a branch passes on")
        return self.values[value]

    def require(
        self, condition: str, error: type[BaseException], *arguments: Any, numbers: str = ""
    ) -> None:
        self.failures.append(Failure(error, arguments, self.location, bool(numbers)))
        number, first = len(self.failures), self.deferred
        if first is None:
            self.line(f"GK_REQUIRE({condition}, {number}, {numbers or '0, 0'});")
        else:
            self.line(f"{first} = ({first} != 0) | ({condition}) ? {first} : {number};")
            self.is_past_a_check = True

    # ---- Preamble ----

    def block(self, block: Block) -> list[str]:
        self.statements(block)
        return [*map(self.value, block.results)]

    def statements(self, block: Block) -> None:
        until = analyze(self.program, Liveness).memory_until
        for sym, op in block:
            self.location = sym.location
            self.statement(sym, op)
            for array in [x for x in self.owners if until(x) == sym.time]:
                self.line(f"gk_release(&{self.owners.pop(array)});")

    def statement(self, sym: Sym, op: Op) -> None:
        match op:
            case ops.Const(value):
                self.values[sym] = literal(value, sym.numeric.element)
            case Dim(array, axis):
                self.values[sym] = f"(i64){self.arrays[array].sizes[axis]}"
            case Project(source, position) if source in self.items:
                self.values[sym] = self.items[source][position]
            case Get():
                self.define(sym, self.element(op) + " != 0" * (sym.dtype == bool))
            case Set() if op.value.dtype == op.array.dtype:
                self.line(f"{self.element(op)} = {self.value(op.value)};")
            case Position():
                self.position(sym, op)
            case ops.Empty() | Local():
                self.allocate(sym, op)
            case Pick():
                self.pick(sym, op)
            case ops.If():
                self.branch(sym, op)
            case Check(condition, message, error):
                self.require(self.value(condition), error, message)
            case Raise(error, values) if not op.inputs:
                self.require("0", error, *values)
            case Comment(text):
                # Nothing that could end the comment, join lines or form a trigraph is let through.
                for part in text.splitlines():
                    self.line(f"// {re.sub(r'[^ ->@-[^-~]', ' ', part)}")
            case _ if sym in self.addresses:
                self.define(sym, _ARITHMETIC[type(op)].format(*map(self.value, op.inputs)))
            case _ if sym in self.wide:
                value = wide_expression(op, [*map(self.value, op.inputs)], self)
                self.values[sym] = self.declare(sym.name, "i128", value)
            case _ if not self.wide.isdisjoint(op.inputs):
                self.define(sym, cut_expression(op, [*map(self.value, op.inputs)], self))
            case _ if isinstance(sym.type, Scalar) and all(x in self.values for x in op.inputs):
                self.define(sym, expression(op, sym.type, [*map(self.value, op.inputs)], self))
            case _:
                raise Inexpressible(statement_name(sym))

    def define(self, sym: Sym, value: str) -> None:
        self.values[sym] = self.declare(sym.name, c_type(sym.type), value)

    def element(self, access: Get | Set) -> str:
        pointer, _, strides = self.arrays[access.array]
        terms = [
            self.value(at) + f" * {stride}" * (stride != "1")
            for at, stride in zip(access.indices, strides)
        ]
        return f"{pointer}[{' + '.join(terms) or 0}]"

    def position(self, sym: Sym, op: Position) -> None:
        entry, size = self.value(op.entry), self.value(op.size)
        self.define(sym, entry)
        at, problem = self.values[sym], "index {} is out of bounds for an axis with size {}"
        with self.braces(f"if (__builtin_expect((u64){at} >= (u64){size}, 0))"):
            if op.entry.dtype == "uint64":
                self.require(f"{at} >= 0", OverflowError, "an index does not fit 64 signed bits")
            wraps = f"{entry} < 0 && {at} >= -{size}"
            self.require(wraps, IndexError, problem, numbers=f"{at}, {size}")
            self.line(f"{at} += {size};")

    def dense(self, pointer: str, sizes: Sequence[str]) -> Layout:
        strides = ["1"] * bool(sizes)
        for size in sizes[:0:-1]:
            if size.isdigit() and strides[0].isdigit():
                strides.insert(0, str(min(int(size) * int(strides[0]), 2**62)))
            else:
                strides.insert(0, self.declare("stride", "i64", f"{size} * {strides[0]}"))
        return Layout(pointer, tuple(sizes), tuple(strides))

    def allocate(self, sym: Sym, op: ops.Empty | Local) -> None:
        if sym in self.arrays and sym in self.program.results:
            return  # The caller has made it.
        type = c_type(sym.type)
        pointer = self.name(sym.name, f"{type} *")
        sizes = [
            self.declare("size", "i64", self.value(size)) if isinstance(size, Sym) else str(size)
            for size in (op.shape if isinstance(op, ops.Empty) else ())
        ]
        if is_on_stack(sym):
            first = self.value(op.value) if isinstance(op, Local) else "0"
            self.line(
                f"{type} {pointer}[{' * '.join(sizes * ('0' not in sizes)) or 1}] = {{{first}}};"
            )
        else:
            valid = " && ".join(f"{size} >= 0" for size in sizes)
            self.require(valid, ValueError, "negative dimensions are not allowed")
            owner, count = self.name("memory", "void *"), " * ".join([f"sizeof({type})", *sizes])
            self.owners[sym] = owner
            call = f"gk_allocate(context, {len(self.owners)}, (f64){count}, {count})"
            self.line(f"GK_OWNED void *{owner} = {call};")
            self.require(owner, MemoryError, NO_MEMORY)
            self.line(f"{type} *{pointer} = {owner};")
        self.arrays[sym] = self.dense(pointer, sizes)

    def pick(self, sym: Sym, op: Pick) -> None:
        def chosen(type: str, options: Sequence[str]) -> str:
            tests = (
                f"{self.value(op.position)} == {n} ? {x} : " for n, x in enumerate(options[:-1])
            )
            varies = len(set(options)) > 1
            return (
                self.declare(sym.name, type, "".join(tests) + options[-1]) if varies else options[0]
            )

        pointers, sizes, strides = zip(*(self.arrays[array] for array in op.arrays))
        axes = (tuple(chosen("i64", x) for x in zip(*part)) for part in (sizes, strides))
        self.arrays[sym] = Layout(chosen(f"{c_type(sym.type)} *", pointers), *axes)

    def assign(self, targets: Sequence[str], values: Sequence[str]) -> None:
        """Assign all at once: a value may be one of the other targets."""
        pairs = [
            (target, self.declare("", self.types[target], value) if value in targets else value)
            for target, value in zip(targets, values)
            if target != value
        ]
        for target, value in pairs:
            self.line(f"{target} = {value};")

    def branch(self, sym: Sym, op: ops.If) -> None:
        is_exit = op.condition in self.exits  # It is tested by a jump in any case.
        if self.deferred is None and not is_exit and all(map(_is_cheap, op.blocks)):
            # Computing both sides first gets a conditional move, which cannot be mispredicted.
            self.items[sym], test = [], self.value(op.condition)
            for x, *sides in zip(op.then.results, self.block(op.then), self.block(op.otherwise)):
                a, b = (self.temporary(x.numeric.element, side) for side in sides)
                self.line(f'__asm__("" : "+r"({a}), "+r"({b}));')
                self.items[sym].append(self.temporary(x.numeric.element, f"{test} ? {a} : {b}"))
            return
        results = [self.declare(x.name, c_type(x.type), "0") for x in op.then.results]
        self.items[sym] = results
        # After a failed check the condition may be wrong, and a rerun would not undo the stores.
        is_guarded = self.is_past_a_check and self.program.aliases.footprint(sym).writes
        with self.braces(f"if (!{self.deferred})") if is_guarded else contextlib.nullcontext():
            with self.braces(f"if ({self.value(op.condition)})"):
                self.assign(results, self.block(op.then))
            if results or len(op.otherwise):
                with self.braces("else"):
                    self.assign(results, self.block(op.otherwise))


def _is_cheap(block: Block) -> bool:
    """Whether a block is a few steps of NumPy's integer arithmetic, which cannot fail."""
    steps = [(sym, op) for sym, op in block if not isinstance(op, ops.Const)]
    return (
        len(steps) <= 3
        and bool(block.results)
        and all(isinstance(x.type, Scalar) and x.type.kind in "biu" for x in block.results)
        and all(type(op) in _CHEAP and not is_weak(sym) and not op.may_fail() for sym, op in steps)
        and all(constant(op.inputs[1]) for _, op in steps if isinstance(op, ops.FloorDiv))
    )


def _exit_tests(program: Program) -> set[Sym]:
    """The conditions on which counted loops end early."""
    going = (op.keep_going for _, op in program.walk() if isinstance(op, ops.For))
    return needed(
        (x for x in going if x is not None),
        lambda sym: sym.op.inputs if isinstance(sym.op, ops.Not | ops.LogicalNot) else (),
    )


def _address_arithmetic(program: Program) -> set[Sym]:
    """The sums and products that only make indices. Those are in range, so wrapping is harmless."""
    arithmetic = {x for x, op in program.walk() if type(op) in _ARITHMETIC and x.type is index}
    values = list(program.results)
    for sym, op in program.walk():
        if isinstance(op, Set):
            values.append(op.value)
        elif sym not in arithmetic and not isinstance(op, Get):
            values += [*op.inputs, *(x for block in op.blocks for x in block.results)]
    return arithmetic - needed(values, lambda sym: sym.op.inputs if sym in arithmetic else ())
