"""Staging both sides of a condition as an `If`, and joining the variables afterward."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Container, Sequence
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import (
    FLAGS,
    RETURNED,
    SKIP,
    Activation,
    Context,
    DeadEndError,
    StagingRound,
    name_symbols,
    python,
)
from graphkit.frontend.decisions import UNIONS, sites_of, with_sites
from graphkit.frontend.joins import (
    UNBOUND,
    UNUSED,
    MismatchError,
    fill_from,
    make_a_union,
    take,
    text_type,
    unify,
)
from graphkit.frontend.mixed import Mixed, promoted
from graphkit.frontend.places import is_place, label_of
from graphkit.frontend.specialising import GrowthError, NeedsValueError
from graphkit.frontend.splitting import assume, follows_from_a_split, split
from graphkit.frontend.standins import Aggregate, External, StandIn
from graphkit.ir import (
    Array,
    Block,
    Scalar,
    Sym,
    UnsupportedError,
    VerificationError,
    constant,
    emit,
    unpack,
)
from graphkit.ir.implementations import has_members
from graphkit.ir.symbol import own_member
from graphkit.ir.types import Text
from graphkit.ops.containers import Bytes, Length

_VALUE = "$value"
Variables = dict[str, Any]
Side = tuple[Block, Variables | None]  # No variables if its end is never reached.


def truth(value: Any) -> bool | Sym:
    """`bool(value)`: known, or a boolean scalar."""
    if isinstance(value, External) and {"__bool__", "__len__"} & set(dir(type(value.value))):
        problem = f"the truth of {value.what} cannot be compiled"
        raise UnsupportedError(problem, "Compare it with None, or test an attribute.")
    if isinstance(value, Mixed):
        return truth(value.promoted if value.is_exact else split(truth, value))
    if isinstance(value, Aggregate):
        return truth(value.truth())
    if isinstance(value, bool | StandIn):
        return bool(value)
    if not isinstance(value, Sym):
        return python(bool, value)  # type: ignore[no-any-return]
    if isinstance(value.type, Text | Bytes):
        return truth(emit(Length(value)))
    if has_members(value.type):
        if (method := own_member(value, "__bool__")) is None:
            raise UnsupportedError(f"a {value.type} cannot be tested", "Give it a __bool__.")
        return truth(method())
    if not isinstance(value.type, Scalar | Array):
        return True
    if value.ndim and value.numeric.shape.count(1) + value.numeric.shape.count(None) < value.ndim:
        problem = "The truth value of an array with more than one element is ambiguous."
        raise VerificationError.of(ValueError(problem))
    scalar = ops.as_scalar(ops.reshape(value, ()) if value.ndim else value)
    if constant(scalar) is not None:
        return bool(constant(scalar))
    return scalar if scalar.dtype == bool else scalar != 0


def negation(value: Any) -> bool | Sym:
    test = truth(value)
    if isinstance(test, Sym):
        return emit(ops.Not(test))
    return not test


def branch(
    frame: Activation,
    condition: Any,
    then: Callable[[], Any],
    otherwise: Callable[[], Any] = lambda: None,
    live: Container[str] | None = None,
) -> Any:
    """Stage `then() if condition else otherwise()`. Of the variables, `live` ones are joined."""
    test, context = truth(condition), frame.context
    builder, before = context.builder, frame.variables
    location = builder.location
    if isinstance(test, Sym) and location in context.decided:
        with contextlib.suppress(NeedsValueError):
            test = bool(test)
    if isinstance(test, Sym):
        try:
            sides = (
                _side(frame, before, then, test, True),
                _side(frame, before, otherwise, test, False),
            )
            builder.location = location
            return _join(frame, before, test, sides, live)
        except (MismatchError, GrowthError) as error:
            # Compile only the side that these arguments take, if they alone decide it.
            failure = refusal(context, error, "on every path")
            try:
                test = bool(test)
            except NeedsValueError:
                raise failure from None
            context.decided.add(location)
            builder.location, frame.variables = location, before
    return then() if test else otherwise()


def refusal(context: Context, error: Exception, where: str) -> NeedsValueError:
    """What to tell the user of a mismatch or a changed list, if nothing more can be done."""
    location = context.builder.location
    if isinstance(error, UnsupportedError):
        found = NeedsValueError(error.args[0], error.hint, error.location or location)
        return with_sites(found, sites_of(error))  # type: ignore[no-any-return]
    values = error.values if isinstance(error, MismatchError) else ()
    sites = context.sites(*values)
    if values and (make_a_union(*values) or all(map(text_type, values))):
        sites.add(UNIONS)
    hint = f"Give it the same dtype, rank and structure {where}."
    if len({len(x) for x in values if type(x) is tuple}) > 1:
        hint = "Use a list for what has another length at other times."
    known = [x.value if isinstance(x, External) else x for x in values]
    if any(isinstance(x, enum.Enum) for x in known):
        hint = "Keep the member's .value in the variable."
    elif any(map(callable, known)):
        hint = "Keep a flag, and call each function in a branch of its own."
    return with_sites(NeedsValueError(str(error), hint, location), sites)  # type: ignore[no-any-return]


def _side(
    frame: Activation, before: Variables, action: Callable[[], Any], test: Sym, holds: bool
) -> Side:
    frame.variables = dict(before)
    end = None

    def build() -> tuple[tuple[()], None]:
        nonlocal end
        if frame.context.tagged:
            assume(test, holds)
        with frame.context.places.journal() as places, StagingRound():
            value = action()
            end = frame.variables | {_VALUE: value}
        end = end and end | places
        return (), None

    return frame.context.builder.block(build, unknown_writes=False), end


def _join(
    frame: Activation,
    before: Variables,
    test: Sym,
    sides: Sequence[Side],
    live: Container[str] | None,
) -> Any:
    """Emit the `If`, set the frame's variables to what they are after it, and give its value."""
    (_, first), (_, second) = sides
    places = frame.context.places
    for name in filter(is_place, (first or {}) | (second or {})):
        for variables in filter(None, (first, second)):
            variables.setdefault(name, places[name])
    kept, forms = {}, {}
    flags: dict[tuple[int, int], str] = {}
    twins = {}  # Flags that agree on both sides share one result.
    for name in (first or {}) | (second or {}):
        if live is None or name in live or name[0] == "$":
            a, b = value_in(first, name), value_in(second, name)
            if a is b is before.get(name, UNBOUND) and not is_place(name):
                kept[name] = a
            elif name in FLAGS and a is True and b is False:
                kept[name] = test  # It only records which side ran.
            elif name in FLAGS and (twin := flags.setdefault((id(a), id(b)), name)) != name:
                twins[name] = twin
            else:
                forms[name] = unify_variable(frame, name, a, b, test)

    def finished(block: Block, variables: Variables | None) -> Block:
        return frame.context.builder.extend(
            block, lambda: take(forms, {name: value_in(variables, name) for name in forms})
        )

    results = unpack(emit(ops.If(test, *(finished(*side) for side in sides))))
    if first is None and second is None:
        raise DeadEndError
    joined = fill_from(forms, iter(results))
    value = joined.pop(_VALUE)
    for name, variable in joined.items():
        name_symbols(variable, name)
    for name in [*filter(is_place, joined)]:
        places[name] = joined.pop(name)
    frame.variables = kept | joined | {name: joined[twin] for name, twin in twins.items()}
    return value


def value_in(variables: Variables | None, name: str) -> Any:
    """A variable at the end of a path. After `raise` or `return`, the user's ones are unused."""
    if variables is None or (variables.get(RETURNED) is True and not name.startswith("$")):
        return UNUSED
    return variables.get(name, UNBOUND)


def unify_variable(frame: Activation, name: str, a: Any, b: Any, test: Sym | None = None) -> Any:
    """The form of a variable. The sides of a `test` of a mixed value's type may differ more."""
    how = frame.context.joining
    try:
        form = unify(a, b, how)
    except MismatchError as mismatch:
        if test is not None and follows_from_a_split(test):
            with contextlib.suppress(MismatchError):
                return unify(a, b, how._replace(loose=True))
        shown = "the result" if name.startswith("$") and not is_place(name) else label_of(name)
        raise MismatchError(f"{shown} is {mismatch}", mismatch.values) from None
    return promoted(form) if name in FLAGS else form


def unless(
    frame: Activation, flag: str, action: Callable[[], Any], live: Container[str] | None
) -> None:
    """Stage `action` for the paths on which a control flag is not set."""

    def resumed() -> None:
        frame.variables |= dict.fromkeys(FLAGS, False)
        action()

    def skipped() -> None:
        variables = frame.variables
        variables |= {name: True for name in FLAGS if variables[name] is variables[flag]}
        variables[SKIP] = True

    branch(frame, frame.variables[flag], skipped, resumed, live)
