"""Loops and branches. Carried values are explicit, and each block has one exit."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from graphkit.ir import (
    Block,
    Condition,
    Flow,
    Induction,
    Op,
    Operand,
    Operands,
    Sym,
    TupleType,
    Type,
    VerificationError,
    as_sym,
    block,
    constant,
    emit,
    index,
    operand,
    operands,
    trace_block,
    unpack,
)
from graphkit.ir.constraints import BOOLEAN
from graphkit.ir.conversions import convert_joins
from graphkit.ir.copying import copy_block
from graphkit.ir.types import Scalar, join
from graphkit.ops.casts import cast

Body = Callable[..., tuple[Any, ...]]


class UnknownResultError(Exception):
    """A function has called itself before any path has shown what it returns.

    Its body will be emitted again. Until then, the paths that need the result are left out.
    """


class Loop(Op):
    """The family of loops. The result is the tuple of carried values after the last iteration.

    The body's last inputs and first results are the carried values, which start as `inits`. One
    more result, if there is one, says whether to keep going.
    """

    variadic_flows = True

    @property
    def _parts(self) -> tuple[tuple[Sym, ...], Block]:
        return self.inits, self.body  # type: ignore[attr-defined]

    @property
    def carried(self) -> tuple[Sym, ...]:
        """The inputs of the body that hold the carried values."""
        inits, body = self._parts
        return body.inputs[len(body.inputs) - len(inits) :]

    @property
    def keep_going(self) -> Sym | None:
        inits, body = self._parts
        return body.results[-1] if len(body.results) > len(inits) else None

    def infer(self) -> Type:
        inits, body = self._parts
        if len(body.results) - len(inits) not in (0, 1):
            raise VerificationError(f"the body must give {len(inits)} carried values")
        going = self.keep_going
        if going is not None and not (isinstance(going.type, Scalar) and going.dtype == bool):
            raise VerificationError(f"the keep-going result must be a boolean, not {going.type}")
        return TupleType(tuple(sym.type for sym in self.carried))

    def flows(self) -> list[Flow]:
        inits, body = self._parts
        first, own = len(self.inputs) - len(inits), len(body.inputs) - len(inits)
        return [Flow(first + k, ((0, k),), ((0, own + k),), k) for k in range(len(inits))]

    def controls(self) -> list[Sym]:
        bounds = self.inputs[: len(self.inputs) - len(self._parts[0])]
        return [*bounds] if self.keep_going is None else [*bounds, self.keep_going]


class For(Loop):
    """`for i in range(start, stop, step)`. The body's first input is `i`."""

    start: Operand = operand(index)
    stop: Operand = operand(index)
    step: Operand = operand(index)
    inits: Operands = operands(reads=False, aliased=True)
    body: Block = block()

    @property
    def iterator(self) -> Sym:
        return self.body.inputs[0]

    @property
    def static_range(self) -> range | None:
        """The values of the iterator, if the bounds are constants."""
        bounds = [constant(sym) for sym in (self.start, self.stop, self.step)]
        return range(*bounds) if None not in bounds and bounds[2] else None

    def verify(self) -> None:
        if len(self.body.inputs) != len(self.inits) + 1 or self.iterator.type is not index:
            raise VerificationError("the body must take an index and the carried values")

    def inductions(self) -> list[Induction]:
        return [Induction(self.iterator, self.start, self.stop, self.step)]

    def run_conditions(self) -> list[Condition]:
        going = self.keep_going
        return [] if going is None else [Condition(self.body, going, decides=False, again=True)]

    def always_runs(self) -> bool:
        return bool(self.static_range)

    def may_fail(self) -> bool:
        return not constant(self.step)

    def evaluate(self, start: int, stop: int, step: int, values: Any, body: Body) -> Any:
        count = len(values)
        for i in range(start, stop, step):
            results = body(i, *values)
            values = results[:count]
            if not all(results[count:]):
                break
        return values

    def simplify(self) -> Any:
        steps = self.static_range
        if steps is None or steps[1:]:
            return None
        if not steps:
            return self.inits
        return copy_block(self.body, (self.start, *self.inits), {})[: len(self.inits)]


class While(Loop):
    """Run the body if `condition` holds, and again for as long as its last result does."""

    condition: Operand = operand(BOOLEAN)
    inits: Operands = operands(reads=False, aliased=True)
    body: Block = block()

    def verify(self) -> None:
        if len(self.body.inputs) != len(self.inits) or self.keep_going is None:
            raise VerificationError("the body must take the carried values and say if it goes on")

    def run_conditions(self) -> list[Condition]:
        going = self.body.results[-1]
        return [Condition(self.body, self.condition), Condition(self.body, going, again=True)]

    def always_runs(self) -> bool:
        return bool(constant(self.condition))

    def evaluate(self, going: bool, values: Any, body: Body) -> Any:
        while going:
            *values, going = body(*values)
        return tuple(values)

    def simplify(self) -> Any:
        known = constant(self.condition)
        return self.inits if known is not None and not known else None


class If(Op):
    """Run one of two blocks. The result is the tuple of that block's results."""

    condition: Operand = operand(BOOLEAN)
    then: Block = block(inputs=(), repeats=False)
    otherwise: Block = block(inputs=(), repeats=False)
    exclusive = variadic_flows = True

    def infer(self) -> Type:
        if len(self.then.results) != len(self.otherwise.results):
            raise VerificationError("both blocks must give the same number of results")
        return TupleType(tuple(sym.type for sym in self.then.results))

    def flows(self) -> list[Flow]:
        count = min(len(self.then.results), len(self.otherwise.results))
        return [Flow(None, ((0, k), (1, k)), (), k) for k in range(count)]

    def controls(self) -> list[Sym]:
        return [self.condition]

    def run_conditions(self) -> list[Condition]:
        test = self.condition
        return [Condition(self.then, test), Condition(self.otherwise, test, holds=False)]

    def may_fail(self) -> bool:
        return False

    def evaluate(self, condition: bool, then: Body, otherwise: Body) -> Any:
        return then() if condition else otherwise()

    def simplify(self) -> Any:
        known = constant(self.condition)
        return None if known is None else copy_block(self.then if known else self.otherwise, (), {})


class Versioned(If):
    """Two forms of the same code. The first is faster, where the condition says that it may run."""


def _settled(body: Callable[..., Any], own: tuple[Type, ...], inits: Sequence[Sym]) -> Block:
    """Trace a loop's body, again with wider carried types until they hold what it gives."""
    types = [sym.type for sym in inits]
    while True:
        try:
            traced = trace_block(body, *own, *types)
        except UnknownResultError:
            return trace_block(lambda *inputs: (*inputs[len(own) :], False), *own, *types)
        if len(traced.results) < len(types):
            raise VerificationError(f"the body must give {len(types)} carried values")
        wider = [join(type, sym.type) or type for type, sym in zip(types, traced.results)]
        if wider == types:
            return traced
        types = wider


def for_loop(
    start: Any, stop: Any, step: Any, inits: Sequence[Any], body: Callable[..., Any]
) -> tuple[Sym, ...]:
    """Emit a `For`. `body(i, *carried)` returns the next carried values, and may add keep-going.

    `body` is traced again if it gives a wider type than it was given.
    """
    bounds = [cast(bound, index) for bound in (start, stop, step)]
    values = [as_sym(init) for init in inits]
    traced = _settled(body, (index,), values)
    return unpack(emit(convert_joins(For(bounds[0], bounds[1], bounds[2], values, traced))))


def while_loop(
    condition: Callable[..., Any], inits: Sequence[Any], body: Callable[..., Any]
) -> tuple[Sym, ...]:
    """Emit a `While`. Both functions take the carried values, and `body` returns the next ones."""

    def iterate(*carried: Sym) -> tuple[Any, ...]:
        results = body(*carried)
        if not isinstance(results, tuple | list):
            results = () if results is None else (results,)
        results = [as_sym(result) for result in results]
        return (*results, condition(*results))

    values = [as_sym(init) for init in inits]
    first = as_sym(condition(*values))
    return unpack(emit(convert_joins(While(first, values, _settled(iterate, (), values)))))


def cond(
    condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: ()
) -> tuple[Sym, ...]:
    """Emit an `If`. Results whose types differ between the branches take the promoted type."""
    test = as_sym(condition)
    try:
        first = trace_block(then)
    except UnknownResultError:
        return copy_block(trace_block(otherwise), (), {})
    try:
        second = trace_block(otherwise)
    except UnknownResultError:
        return copy_block(first, (), {})
    return unpack(emit(convert_joins(If(test, first, second))))


def versioned(
    conditions: Sequence[Any], fast: Callable[[], Any], slow: Callable[[], Any]
) -> tuple[Sym, ...]:
    """Emit a `Versioned` that runs `fast` if all the conditions hold. With none, emit `fast`."""
    tests = [as_sym(test) for test in conditions if not constant(test)]
    if not tests:
        return tuple(map(as_sym, fast()))
    test = functools.reduce(operator.and_, tests)
    return unpack(emit(convert_joins(Versioned(test, trace_block(fast), trace_block(slow)))))
