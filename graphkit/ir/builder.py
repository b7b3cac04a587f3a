"""Emitting statements into the block that is being built."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType
from typing import Any, Self

import numpy as np

from graphkit.ir.aliases import Aliases, History
from graphkit.ir.blocks import Block
from graphkit.ir.core import (
    ArrayConst,
    Check,
    Const,
    Dim,
    MakeTuple,
    Project,
    Raise,
    ShapeCast,
    constant,
)
from graphkit.ir.equations import Equation
from graphkit.ir.errors import (
    ConstraintError,
    GraphkitError,
    Location,
    ScopeError,
    UnsupportedError,
    VerificationError,
)
from graphkit.ir.implementations import implements
from graphkit.ir.inference import infer
from graphkit.ir.op import INPUT, Op
from graphkit.ir.subprograms import Define, Function, Prototype
from graphkit.ir.symbol import Comparison, Scope, Sym, active_builder, tick, viewpoint
from graphkit.ir.types import WEAK_TYPES, Array, Scalar, Type, type_of

MAX_NESTING = 64
_FOLDED_INT_BITS = 4096


class Builder:
    """Collects the statements of one program. `emit` finds it while it is entered."""

    def __init__(self, *, tracing: bool = False) -> None:
        self.token = object()
        self.tracing = tracing
        """Whether the running code is a user's traced function, and not a pass."""
        self.specialise: Callable[[Sym], Any] | None = None
        """Gives the value of a symbol, and guards the program on it."""
        self.sketch: Callable[[Op], Sym] | None = None
        """While a pattern is being read, it takes each op on the pattern's variables, unchecked."""
        self.folding = False
        self.location: Location | None = None
        self.comparisons: weakref.WeakValueDictionary[int, Comparison]
        self.comparisons = weakref.WeakValueDictionary()
        self.scope = Scope(self)
        self.symbols: list[Sym] = []
        self.outer: list[tuple[Scope, list[Sym]]] = []
        self.history = History(Aliases(()))
        self.definitions: dict[Sym, Block] = {}
        """The bodies of the functions from `declare`, which linking puts in the program."""
        self.has_functions = False
        self.assumed: dict[Sym, list[tuple[Scope, bool]]] = {}
        """For staging: how tests have come out, in the blocks that they lead to."""
        self.instances: dict[Any, Any] = {}
        """What `gk.function` knows of the calls that it has traced."""

    def __enter__(self) -> Self:
        self._outer_view = viewpoint.get()
        self._tokens = active_builder.set(self), viewpoint.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        active_builder.reset(self._tokens[0])
        viewpoint.reset(self._tokens[1])
        self.scope.builder = None

    def input(self, type: Type, name: str = "") -> Sym:
        """A new input of the block that is being built."""
        return Sym(type, INPUT, self.scope, name, self.location)

    def program_input(self, type: Type, name: str = "") -> Sym:
        """A further input of the program, from inside any block."""
        sym = Sym(type, INPUT, self.outer[0][0] if self.outer else self.scope, name)
        sym.time = sym.scope.time  # It is there from the start.
        self.history.aliases.add_input(sym)
        return sym

    def declare(self, name: str, type: Prototype, place: Location) -> Sym:
        """A function that can be called from any block. Its body goes in `definitions`."""
        root = self.outer[0][0] if self.outer else self.scope
        return Sym(type, Function(name, type), root, name, place)

    now = staticmethod(tick)

    def declare_inputs(self, inputs: Sequence[Sym], overlaps: Iterable[tuple[Sym, Sym]]) -> None:
        """Say which inputs the program has, before anything is emitted."""
        self.history = History(Aliases(inputs, overlaps))

    def append(self, op: Op, type: Type) -> Sym:
        """Add a statement as it is: `op` has symbols for operands and is known to be valid."""
        if op.has_writes and self.comparisons:
            self._stage_comparisons()
        sym = Sym(type, op, self.scope, "", self.location)
        self.symbols.append(sym)
        if op.has_writes or op.blocks:
            if op.blocks:
                self.history.aliases.add_blocks(sym)
                self.has_functions |= isinstance(op, Define)
            self.history.record(self.history.aliases.footprint(sym).writes, sym.time)
        return sym

    def block(
        self, build: Callable[[], tuple[Sequence[Sym], Any]], unknown_writes: bool = True
    ) -> Block:
        """Build an inner block. `build` makes the inputs, emits, and returns inputs and results.

        With `unknown_writes`, the block may repeat and write anything.
        """
        self.open_block(unknown_writes)
        return self._fill(build)

    def open_block(self, unknown_writes: bool = True) -> None:
        """Emit into a new inner block, until `close_block`."""
        if len(self.outer) >= MAX_NESTING:
            raise UnsupportedError(
                f"loops and branches are nested more than {MAX_NESTING} deep",
                "Move some of them into a kernel of their own, or use a table.",
            )
        if self.comparisons:
            self._stage_comparisons()
        self.outer.append((self.scope, self.symbols))
        self.scope, self.symbols = Scope(self, unknown_writes), []

    def close_block(self, inputs: Sequence[Sym]) -> Block:
        """The block that `open_block` began, with no results."""
        return self._fill(lambda: (inputs, None))

    def extend(self, block: Block, results: Callable[[], Any]) -> Block:
        """Give a block that no op holds yet other results, which may take more statements."""
        block.scope.builder = self
        self.outer.append((self.scope, self.symbols))
        self.scope, self.symbols = block.scope, list(block.symbols)
        return self._fill(lambda: (block.inputs, results()))

    def _fill(self, build: Callable[[], tuple[Sequence[Sym], Any]]) -> Block:
        scope = self.scope
        try:
            return self.finish(*build())
        finally:
            scope.builder = None
            self.scope, self.symbols = self.outer.pop()

    def finish(self, inputs: Sequence[Sym], results: Any) -> Block:
        """The current block, with no results, one, or a sequence of them."""
        if not isinstance(results, tuple | list):
            results = () if results is None else (results,)
        results = tuple(self.require_visible(as_sym(result)) for result in results)
        return Block(tuple(inputs), tuple(self.symbols), results, self.scope)

    def require_visible(self, sym: Sym) -> Sym:
        if sym.scope.builder is self:
            return sym
        if sym.scope.owner is self.token:
            raise ScopeError(f"{sym} is used outside the block that defines it")
        raise VerificationError(
            f"{sym} belongs to another program; in a transformer, self[sym] is its new symbol"
        )

    def _stage_comparisons(self) -> None:
        # A comparison that someone still holds must not see what is written next.
        for comparison in list(self.comparisons.values()):
            if all(x.scope.builder is self for x in comparison.operands if type(x) is Sym):
                comparison.stage()
        self.comparisons.clear()

    def is_current(self, sym: Sym) -> bool:
        if sym.scope.owner is not self.token:
            return self._outer_view is None or self._outer_view.is_current(sym)
        if sym.time < self.scope.time:
            scopes = (self.scope, *(scope for scope, _ in self.outer))
            if any(scope.unknown_writes and scope.time > sym.time for scope in scopes):
                return not self.history.depends_on(sym)
        return self.history.is_current(sym)


def current_builder() -> Builder:
    builder: Builder | None = active_builder.get()
    if builder is None:
        raise GraphkitError("ops can be emitted only inside gk.trace, gk.stage or a Transformer")
    return builder


@contextlib.contextmanager
def located(sym: Sym) -> Iterator[None]:
    """Give what is emitted the source location of `sym`."""
    builder = current_builder()
    outer, builder.location = builder.location, sym.location or builder.location
    try:
        yield
    finally:
        builder.location = outer


def emit(op: Op) -> Sym:
    """Check `op`, add it to the block that is being built, and return its symbol."""
    builder: Builder = active_builder.get() or current_builder()
    for operand in op.inputs:
        if type(operand) is not Sym or operand.scope.builder is not builder:
            if builder.sketch is not None:
                return builder.sketch(op)
            op = op.map_inputs(lambda value: builder.require_visible(as_sym(value)))
            break
    memo = op._types
    result = memo.get(tuple([sym.type for sym in op.inputs])) if memo else None
    if result is None or op.relations:
        op, result = _check(builder, op)
    if builder.folding and (simpler := _simplest(op, result)) is not None:
        return as_sym(simpler)
    return _locate(builder.append(op, result))


def _simplest(op: Op, type: Type) -> Any:
    value = fold(op, type)
    return op.simplify() if value is None else value


def _locate(sym: Sym) -> Sym:
    if sym.location is None:
        frame: Any = sys._getframe(2)
        while frame is not None and (place := _place(frame.f_code, frame.f_lasti)) is None:
            frame = frame.f_back
        sym.location = place
    return sym


@functools.lru_cache(4096)
def _place(code: CodeType, offset: int) -> Location | None:
    if code.co_filename.startswith(_OWN_SOURCE):
        return None
    line = next((n for start, end, n in code.co_lines() if start <= offset < end), None)
    return Location(code.co_filename, line or code.co_firstlineno)


_OWN_SOURCE = (__file__.removesuffix("builder.py")[: -len("ir/")], np.__path__[0])


def _check(builder: Builder, op: Op) -> tuple[Op, Type]:
    """Infer the type of `op`, and stage the relations that are not known to hold."""
    tracing, builder.tracing = builder.tracing, False
    try:
        equations: list[Equation] = []
        result = infer(op, equations)
        # Relations are users' code: `==` as a truth value must raise, not compare identities.
        builder.tracing = True
        for equation in equations:
            op = _stage_equation(builder, op, equation)
        for relation in op.relations:
            message = f"{type(op).__name__} requires that {relation.relation}"  # type: ignore[attr-defined]
            _stage_relation(builder, message, functools.partial(relation, op))
        return op, result
    finally:
        builder.tracing = tracing


def _stage_equation(builder: Builder, op: Op, equation: Equation) -> Op:
    """Check it before `op` or, if it is about a block's result, at the end of that block."""
    message = f"{type(op).__name__}: dimensions differ for {equation.name}"
    at, blocks = equation.block(), list(op.blocks)
    if at is None:
        _stage_relation(builder, message, equation.stage)
        return op

    def checked_results() -> tuple[Sym, ...]:
        _stage_relation(builder, message, equation.stage)
        return blocks[at].results

    blocks[at] = builder.extend(blocks[at], checked_results)
    return op.with_blocks(blocks)


def _stage_relation(builder: Builder, message: str, relation: Callable[[], Any]) -> None:
    start = len(builder.symbols)
    folding, builder.folding = builder.folding, True
    try:
        condition = as_sym(relation())
    finally:
        builder.folding = folding
    known = constant(condition)
    if known is None:
        emit(Check(condition, message))
        return
    del builder.symbols[start:]
    if not known:
        raise VerificationError(message, ConstraintError(message))


def fold(op: Op, type: Type) -> Any:
    """The scalar that a pure op gives for constant operands, or None. Failing is left to a run."""
    if not op.inputs or not isinstance(type, Scalar) or op.blocks or op.observable:
        return None
    for operand in op.inputs:
        if operand.op.__class__ is not Const:
            return None
    if op._lowers_first:
        return None
    try:
        with np.errstate(all="ignore"):
            value = op.evaluate(*op.arguments(constant))
    except Exception:
        return None
    too_long = isinstance(value, int) and value.bit_length() > _FOLDED_INT_BITS
    return value if type.accepts(value) and not too_long else None


def as_sym(value: Any) -> Sym:
    """`value` as a symbol: a number, an array or a tuple is emitted first."""
    if isinstance(value, Sym):
        return value.stage() if isinstance(value, Comparison) else value
    if type(value) in WEAK_TYPES or isinstance(value, np.generic):
        return _locate(current_builder().append(Const(value), type_of(value)))
    if isinstance(value, tuple):
        return emit(MakeTuple(value))
    type_of(value)  # It raises for what has no type.
    return emit(ArrayConst(np.array(value)))


def unpack(sym: Sym) -> tuple[Sym, ...]:
    """Emit a projection for each item of a tuple."""
    return tuple(emit(Project(sym, position)) for position in range(len(sym)))


@implements(len)
def dim(array: Sym, axis: int = 0) -> int | Sym:
    """The size of one dimension: an int if it is static."""
    size = array.numeric.shape[axis]
    return emit(Dim(array, axis % array.ndim)) if size is None else size


@implements(ShapeCast)
def _shape_cast(array: Sym, type: Array) -> Sym:
    return emit(ShapeCast(array, type))


def emit_failure(error: BaseException) -> None:
    """Raise an equal exception when the program gets here."""
    if len(error.args) == 1 and isinstance(error.args[0], str):
        emit(Check(False, error.args[0], type(error)))
    else:
        emit(Raise(type(error), error.args))
