"""Steps for a user's own ops, whose operands, parameters and blocks come from their declarations.

An operand is a value in scope that meets its constraint. If there is none, one is made: a number or
an array by the standard ops, and anything else by another op of the dialect. At the end, values of
the dialect's types are turned into numbers where an op does that, so that a wrong one shows.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphkit import ops
from graphkit.ir import (
    Array,
    Op,
    Scalar,
    Sym,
    TupleType,
    Type,
    VerificationError,
    as_sym,
    emit,
    index,
    trace_block,
    unit,
    unpack,
)
from graphkit.ir.constraints import Bindings
from graphkit.ir.equations import Occurrence
from graphkit.ir.fields import REQUIRED, Field
from graphkit.ir.hints import signature_of
from graphkit.ir.inference import bindings_of, declared_inputs
from graphkit.testing.choices import SeededChoices
from graphkit.testing.generator import Generator, Step, Unfit
from graphkit.testing.inputs import draw_values
from graphkit.testing.operands import position, scalar
from graphkit.testing.parameters import UndrawableError, from_pattern

Maker = Callable[..., Any]
_DEEPEST_MAKING, _TRIES = 3, 4


class Dialect:
    """Op classes, and functions of symbols that emit ops."""

    def __init__(self, makers: Sequence[Maker]) -> None:
        for maker in filter(_is_op, makers):
            _require_drawable(maker)
        self.makers = makers
        self.steps: list[Step] = [functools.partial(self._step, maker) for maker in makers]
        self.unplaced: dict[Maker, object] = dict.fromkeys(makers, "it was never tried")
        """Those that no program has had yet, with the last reason."""

    def _step(self, maker: Maker, g: Generator) -> Any:
        draft = _OpUse(self, g)
        # Nothing says whether it rounds: the generator takes back the second form if it does.
        is_rounded = g.choices.one_in(2)
        g.tried.append(maker)
        return draft.apply(maker, is_rounded)

    def note(self, makers: Sequence[Maker], refusal: Exception | None) -> None:
        """Learn that a step with these was taken, or why it was not."""
        for maker in (x for x in makers if x in self.unplaced):
            if refusal is None:
                del self.unplaced[maker]
            elif str(refusal) and maker is makers[0]:
                self.unplaced[maker] = str(refusal)

    def reveal(self, g: Generator) -> None:
        """Leave in `g.own` only what the program must return for it to be seen."""
        hidden = [sym for sym in g.unseen(g.own) if not self._show(g, sym)]
        g.own = [sym for sym in hidden if not sym.type.mutable]

    def _show(self, g: Generator, sym: Sym) -> bool:
        def observe(g: Generator) -> None:
            value, before = sym, len(g.inexact)
            for _ in range(_DEEPEST_MAKING):
                takers = [x for x in self.makers if _is_op(x) and _converts(x, value)]
                if not takers:
                    break
                made = _OpUse(self, g, value).apply(g.choices.one_of(takers), is_rounded=True)
                if len(g.inexact) > before:
                    return
                value = made[0] if made else value
            raise Unfit

        return any(g.attempt(observe) for _ in range(_TRIES))


def _is_op(maker: Any) -> bool:
    return isinstance(maker, type) and issubclass(maker, Op)


def _converts(kind: Any, value: Sym) -> bool:
    """Whether an op with no block may take this value, and give one of another type."""
    fields: Sequence[Field] = kind.fields
    if kind.result is unit or any(x.kind == "block" for x in fields):
        return False
    for field in (x for x in fields if x.holds_symbols and x.constraint is not None):
        bindings = Bindings()
        bindings.source = Occurrence(value)
        if bindings.match(field.constraint, value.type):
            return _settled(kind.result, bindings) is not value.type
    return False


def _settled(pattern: Any, bindings: Bindings) -> Type | None:
    """The one type that a pattern allows, if what is bound leaves only one."""
    try:
        return bindings.build_type(pattern)
    except VerificationError:
        return None


def _meets(pattern: Any, sym: Sym, bindings: Bindings) -> bool:
    trial = copy.copy(bindings)
    trial.values, trial.equations, trial.source = dict(bindings.values), [], Occurrence(sym)
    return pattern is None or trial.match(pattern, sym.type)


def _require_drawable(kind: Any) -> None:
    choices = SeededChoices(0, [index.dtype], frozenset())
    for field in (x for x in kind.fields if x.kind == "param" and x.default is REQUIRED):
        try:
            if field.constraint is None:
                from_pattern(choices, None, field.annotation, Bindings())
        except UndrawableError:
            raise TypeError(
                f"programs() cannot choose {kind.__name__}.{field.name}; "
                f"pass a function of the operands that emits {kind.__name__}"
            ) from None
        except (ValueError, AssertionError):
            pass  # A dataclass that checks its fields may take other values.


@dataclass
class _OpUse:
    """One use of an op. It takes the value `first` wherever it can, and aims at a `wanted` type."""

    dialect: Dialect
    g: Generator
    first: Sym | None = None
    depth: int = 0
    wanted: Type | None = None

    def apply(self, maker: Maker, is_rounded: bool = False) -> tuple[Sym, ...]:
        """Emit it, and return the results that later steps may use."""
        if _is_op(maker):
            make = functools.partial(maker, **self._fields(maker))
        else:
            required = [x for x in signature_of(maker).parameters.values() if x.default is x.empty]
            make = functools.partial(maker, *(self._any_value() for _ in required))

        def results() -> tuple[Sym, ...]:
            made = make()
            sym = emit(made) if isinstance(made, Op) else as_sym(() if made is None else made)
            return unpack(sym) if isinstance(sym.type, TupleType) else (sym,)

        return self.g.rounded(results) if is_rounded else results()

    def _any_value(self) -> Sym:
        g = self.g
        return g.recent(g.own) if g.own and not g.choices.one_in(3) else g.pick()

    def _fields(self, kind: Any) -> dict[str, Any]:
        """Operands come first, since a parameter can be made to fit them, and blocks last."""
        found: dict[str, Any] = {}
        for field in sorted(kind.fields, key=lambda x: (x.kind == "block", x.kind == "param")):
            bindings = bindings_of(kind, found)
            if self.wanted is not None and kind.result is not None:
                bindings.match(kind.result, self.wanted)
            if field.kind == "block":
                found[field.name] = self._block(kind, field, found)
            elif field.kind == "param":
                found[field.name] = self._parameter(field, bindings)
            else:
                found[field.name] = self._operands(field, bindings)
        return found

    def _parameter(self, field: Field, bindings: Bindings) -> Any:
        choices, has_default = self.g.choices, field.default is not REQUIRED
        # Another float would most likely only make the result round.
        if has_default and (isinstance(field.default, float) or not choices.below(3)):
            return field.default
        try:
            return from_pattern(choices, field.constraint, field.annotation, bindings)
        except UndrawableError:
            if has_default:
                return field.default
            raise

    def _operands(self, field: Field, bindings: Bindings) -> Any:
        choices = self.g.choices
        if field.kind == "optional" and choices.one_in(2):
            return None
        if field.kind in ("operand", "optional"):
            return self._value(field.constraint, bindings, field.name)
        pattern = index if field.constraint is None and field.kind == "mixed" else field.constraint
        values = []
        for _ in range(choices.one_of((1, 2, 1, 0, 2, 1, 3))):
            values.append(sym := self._value(pattern, bindings, field.name))
            bindings.source = Occurrence(sym)
            bindings.match(pattern or Type, sym.type)
        return tuple(values)

    def _value(self, pattern: Any, bindings: Bindings, name: str) -> Sym:
        g = self.g
        if self.first is not None and _meets(pattern, self.first, bindings):
            return self.first
        if pattern is index:
            return as_sym(position(g))
        pool = g.exact if pattern is None else sorted([*g.exact, *g.own], key=lambda x: x.time)
        fitting = [sym for sym in pool if _meets(pattern, sym, bindings)]
        if pattern is None and g.own and g.choices.one_in(2):
            return g.recent(g.own)
        if fitting and (self.depth or not g.choices.one_in(8)):
            return g.recent(fitting)
        made = self._made(pattern, bindings)
        if made is None and not fitting:
            wanted = getattr(pattern, "__name__", pattern)
            raise Unfit(f"no value or op gives the {wanted} that {name} must be")
        return g.recent(fitting) if made is None else made

    def _made(self, pattern: Any, bindings: Bindings) -> Sym | None:
        """A new value that meets a constraint, if one can be had."""
        g = self.g

        def make(g: Generator) -> Any:
            wanted = from_pattern(g.choices, pattern, Scalar, bindings)
            if isinstance(wanted, Scalar | Array):
                return _number(g, wanted)
            givers = [x for x in self.dialect.makers if _may_give(x, wanted)]
            if not givers or self.depth == _DEEPEST_MAKING:
                raise Unfit
            # Of a few, the one that needs less, so that the making comes to an end.
            maker = min((g.choices.one_of(givers) for _ in range(2 + self.depth)), key=_needs)
            g.tried.append(maker)
            return _OpUse(self.dialect, g, depth=self.depth + 1, wanted=wanted).apply(maker)

        tries = (g.draft(make, lambda x: _meets(pattern, x, bindings)) for _ in range(_TRIES))
        return next((sym for sym in tries if sym is not None), None)

    def _block(self, kind: Any, field: Field, found: dict[str, Any]) -> Any:
        g, (_, results) = self.g, field.constraint
        types = declared_inputs(kind, field.name, found)
        if types is None and field.constraint[0] is not None:
            patterns, bindings = field.constraint[0], bindings_of(kind, found)
            types = [from_pattern(g.choices, x, Scalar, bindings) for x in patterns]

        def body(*inputs: Sym) -> list[Sym]:
            counter = next((x for x in inputs if x.type is index), None)
            with g.scope(*(x for x in inputs if x is not counter), counter=counter):
                bindings = bindings_of(kind, found)
                for pattern, sym in zip(field.constraint[0] or (), inputs):
                    bindings.match(pattern, sym.type)
                g.fill(3)
                return [self._result(pattern, bindings, field.name) for pattern in results or ()]

        return trace_block(body, *(types or ()))

    def _result(self, pattern: Any, bindings: Bindings, name: str) -> Sym:
        sym = self._value(pattern, bindings, f"a result of {name}")
        bindings.match(pattern or Type, sym.type)
        return sym


def _may_give(maker: Any, wanted: Type) -> bool:
    """One with blocks would take too much making, and one that needs such a value is no help."""
    if not _is_op(maker):
        return True
    is_flat = all(field.kind != "block" for field in maker.fields)
    required = (x.constraint for x in maker.fields if x.kind == "operand" and x.constraint)
    if not is_flat or any(Bindings().match(constraint, wanted) for constraint in required):
        return False
    return maker.result is None or Bindings().match(maker.result, wanted)


def _needs(maker: Any) -> int:
    """How many operands it takes, counting twice those that are not plain numbers."""
    if not _is_op(maker):
        return 1
    operands = [x for x in maker.fields if x.holds_symbols]
    return sum(2 - isinstance(x.constraint, Scalar | Array) for x in operands)


def _number(g: Generator, wanted: Scalar | Array) -> Sym:
    if isinstance(wanted, Scalar):
        return ops.cast(scalar(g), wanted)
    shape = tuple(3 if size is None else size for size in wanted.shape)
    return as_sym(draw_values(g.choices, shape, wanted.dtype))
