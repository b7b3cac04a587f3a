"""Calls that are not inlined: those of a `gk.function`, and recursion on data.

A function is staged where it is first called, much as a loop's body is. Its numbers, arrays and
run-time containers are parameters, and so are the places that it assigns to, which it gives back
with its result. It is staged again for as long as a call of itself has assumed too little of those.
Whatever else it uses, it captures, and linking turns that into parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import Activation, DeadEndError, StagingRound, name_symbols
from graphkit.frontend.branches import refusal, unify_variable
from graphkit.frontend.joins import (
    UNUSED,
    MismatchError,
    Slot,
    fill,
    fill_from,
    form_of,
    is_number,
    loosened,
    parts_of,
    rebuilt,
    signature,
    slots_of,
    take,
    text_type,
    type_in,
)
from graphkit.frontend.mixed import Mixed
from graphkit.frontend.sameness import state_of
from graphkit.frontend.specialising import NeedsValueError
from graphkit.frontend.standins import Aggregate, External
from graphkit.ir import Array, Block, Location, Scalar, Sym, UnsupportedError, emit
from graphkit.ir.subprograms import Prototype
from graphkit.ir.symbol import Scope
from graphkit.ir.types import refines
from graphkit.ops.control import UnknownResultError
from graphkit.ops.outlining import MAX_VARIANTS, invoke, is_closed

_RESULT = "$result"
_MAX_ROUNDS = 32
Arguments = dict[str, Any]


@dataclass(eq=False)
class _Specialised:
    """A function for the arguments that fit `parameters`."""

    key: Any
    parameters: Arguments
    outputs: dict[str, Any] = field(default_factory=lambda: {_RESULT: UNUSED})
    """The forms of the result, and of each place that goes in and comes out."""
    scope: Scope | None = None
    """That of the body, while it is being staged."""
    sym: Sym | None = None
    is_recursive: bool = False

    @property
    def places(self) -> dict[str, Any]:
        return {name: form for name, form in self.outputs.items() if name != _RESULT}

    @property
    def prototype(self) -> Prototype:
        return Prototype(slots_of([self.parameters, self.places]), slots_of(self.outputs))


class KeptCall:
    """One call. `run(arguments)` stages the body of the function, whose identity is `key`."""

    def __init__(
        self,
        frame: Activation,
        name: str,
        place: Location,
        key: Any,
        run: Callable[[Arguments], Any],
    ) -> None:
        self.frame, self.context = frame, frame.context
        self.name, self.place, self.key, self.run = name, place, key, run

    def stage(self, arguments: Arguments) -> Any:
        variants = [x for x in self.context.variants if x.key == self.key]
        fitting = (
            x
            for x in variants
            if self._may_serve(x) and _fits([*x.parameters.values()], [*arguments.values()], x)
        )
        try:
            variant = next(fitting, None) or self._new_variant(arguments, variants)
            return self._invoke(variant, arguments)
        except MismatchError as error:
            raise refusal(self.context, error, "in every call") from None

    def _may_serve(self, variant: _Specialised) -> bool:
        """One that is finished has seen the places as they were then."""
        return variant.scope is not None or not self.context.write_backs

    def _new_variant(self, arguments: Arguments, variants: list[_Specialised]) -> _Specialised:
        depth = sum(x.scope is not None for x in variants)
        if depth > 1:  # What differs at each depth cannot be known.
            self._postpone(arguments, variants[-1].parameters)
        if depth == MAX_VARIANTS:
            problem = f"{self.name} calls itself with ever new kinds of arguments"
            raise UnsupportedError(
                problem, "Pass numbers, arrays and lists, and no growing tuples."
            )
        try:
            return self._define({name: _form(x, depth) for name, x in arguments.items()})
        except NeedsValueError:
            if depth or not any(map(_is_scalar, arguments.values())):
                raise
        # It needs a number when compiling, as for an axis.
        return self._define(
            {name: x if _is_scalar(x) else _form(x, 0) for name, x in arguments.items()}
        )

    def _postpone(self, arguments: Arguments, earlier: Arguments) -> None:
        for name, value in arguments.items():
            if value is not earlier.get(name):
                self.context.decisions.postpone(*self.context.sites(value))
                if isinstance(value, Aggregate) and value.parts() is None:
                    value.symbol()

    def _define(self, parameters: Arguments) -> _Specialised:
        context, variant = self.context, _Specialised(self.key, parameters)
        context.variants.append(variant)
        try:
            for _ in range(_MAX_ROUNDS):
                before = _signature(variant)
                body, ends = self._stage_body(variant)
                self._widen(variant, ends)
                is_settled = before == _signature(variant)
                if is_settled or not (variant.is_recursive or before[0] != _signature(variant)[0]):
                    break
            else:
                raise MismatchError("the result has another type at every depth")
        finally:
            context.variants.remove(variant)
        given = {name: ends.get(name, UNUSED) for name in variant.outputs}
        sym = self._symbol(variant)
        context.builder.definitions[sym] = context.builder.extend(
            body, lambda: take(variant.outputs, given)
        )
        if _is_reusable(variant) and is_closed(context.builder, sym):
            context.variants.append(variant)
        return variant

    def _stage_body(self, variant: _Specialised) -> tuple[Block, dict[str, Any]]:
        builder, places = self.context.builder, self.context.places
        ends: dict[str, Any] = {}

        def build() -> tuple[list[Sym], None]:
            inputs: list[Sym] = []

            def parameter(type: Any) -> Sym:
                inputs.append(builder.input(type))
                return inputs[-1]

            variant.scope = builder.scope
            arguments = {name: fill(form, parameter) for name, form in variant.parameters.items()}
            with places.journal() as changed:
                for name, form in variant.places.items():
                    places[name] = fill(form, parameter)
                    name_symbols(places[name], name)
                with StagingRound():
                    ends[_RESULT] = self.run(arguments)
            ends.update(changed if ends else {})
            return inputs, None

        location = builder.location
        try:
            return builder.block(build), ends
        finally:
            variant.scope, builder.location = None, location

    def _widen(self, variant: _Specialised, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if name not in variant.outputs:
                variant.outputs[name] = loosened(
                    self.context.places.first_value(name, variant.scope)
                )
            variant.outputs[name] = unify_variable(self.frame, name, variant.outputs[name], value)

    def _symbol(self, variant: _Specialised) -> Sym:
        if variant.sym is None or variant.sym.type is not variant.prototype:
            variant.sym = self.context.builder.declare(self.name, variant.prototype, self.place)
        return variant.sym

    def _invoke(self, variant: _Specialised, arguments: Arguments) -> Any:
        places = self.context.places
        if variant.scope is not None:
            variant.is_recursive = True
            self._widen(variant, {x: places[x] for x in places.changed_since(variant.scope)})
        forms = [variant.parameters, variant.places]
        given = take(forms, [arguments, {name: places[name] for name in variant.places}])
        results = dict(fill_from(variant.outputs, iter(invoke(self._symbol(variant), given))))
        if (result := results.pop(_RESULT)) is UNUSED:
            if variant.scope is not None:
                raise UnknownResultError(variant)
            # It never returns. Unless it raises, the call has no effect and may be removed.
            emit(ops.Raise(RecursionError, ("maximum recursion depth exceeded",)))
            raise DeadEndError
        for name, value in results.items():
            places[name] = value
        return result


def _signature(variant: _Specialised) -> tuple[Any, Any]:
    return (list(variant.places), signature(variant.places)), signature(variant.outputs[_RESULT])


def _is_scalar(value: Any) -> bool:
    return isinstance(type_in(value), Scalar) and type(value) is not bool


def _form(value: Any, depth: int) -> Any:
    """That of a parameter. In a recursion, sizes and at last strings are not known."""
    if isinstance(value, Mixed):
        kinds = {kind: None if isinstance(kind, Scalar) else x for kind, x in value.kinds.items()}
        return form_of(kinds, bool(value.tags), [value])
    if isinstance(value, Sym) or (is_number(value) and type(value) is not bool):
        type_: Any = type_in(value)
        is_general = depth and isinstance(type_, Array)
        return Slot(Array(type_.dtype, (None,) * len(type_.shape)) if is_general else type_)
    if depth > 1 and (text := text_type(value)):
        return Slot(text)
    parts = parts_of(value) if isinstance(value, tuple | Aggregate) else None
    return value if parts is None else rebuilt(value, [_form(part, depth) for part in parts])


def _fits(forms: list[Any], values: list[Any], variant: _Specialised) -> bool:
    is_open = variant.scope is not None
    return len(forms) == len(values) and all(_holds(*pair, is_open) for pair in zip(forms, values))


def _holds(form: Any, value: Any, may_generalise: bool) -> bool:
    if isinstance(form, Slot):
        found = type_in(value) or text_type(value)
        return found is form.type or (
            may_generalise and found is not None and refines(found, form.type)
        )
    if form is value:
        return True
    if type(form) is not type(value) and not (isinstance(form, Mixed) and isinstance(value, Mixed)):
        return False
    if isinstance(form, Mixed):
        has_same_kinds: bool = form.kinds.keys() == value.kinds.keys()
        return has_same_kinds and signature(form) == signature(_form(value, 0))
    if isinstance(form, External):
        return form.value is value.value
    if isinstance(form, Aggregate) and getattr(form, "family", None) is not None:
        return bool(form.family.root is value.family.root)  # type: ignore[attr-defined]
    if isinstance(form, tuple):
        return len(form) == len(value) and all(_holds(*x, may_generalise) for x in zip(form, value))
    is_value = isinstance(form, str | bytes | int | float)
    return (is_value or (type(form) is dict and not form)) and state_of(form) == state_of(value)


def _is_reusable(variant: _Specialised) -> bool:
    """Whether it has seen nothing that may be different at a later call."""

    def is_steady(form: Any) -> bool:
        if isinstance(form, list | dict | set) or (
            isinstance(form, Aggregate) and not hasattr(form, "family")
        ):
            return False
        return all(map(is_steady, parts_of(form) or ())) and not callable(form)

    is_global = variant.key[1] is None
    return (
        is_global
        and not variant.places
        and all(map(is_steady, [*variant.parameters.values(), variant.outputs[_RESULT]]))
    )
