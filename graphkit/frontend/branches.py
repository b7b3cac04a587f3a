"""Staging both sides of a condition as an `If`, and joining the variables afterward."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from graphkit import ops
from graphkit.frontend.frame import FLAGS, RETURNED, SKIP, DeadEndError, Frame, name_symbols, python
from graphkit.frontend.guards import NeedsValueError
from graphkit.frontend.joins import UNBOUND, UNUSED, MismatchError, fill_from, take, unify
from graphkit.frontend.outside import External
from graphkit.ir import Array, Block, Scalar, Sym, VerificationError, constant, emit, unpack
from graphkit.ir.builder import emit_failure

_VALUE = "$value"
Variables = dict[str, Any]


def truth(value: Any) -> bool | Sym:
    """`bool(value)`: known, or a boolean scalar."""
    if isinstance(value, External):
        value = value.value
        if hasattr(value, "__bool__") or hasattr(value, "__len__"):
            raise NeedsValueError(f"the truth of a {type(value).__name__} cannot be compiled")
    if not isinstance(value, Sym):
        return python(bool, value)  # type: ignore[no-any-return]
    if not isinstance(value.type, Scalar | Array):
        return True
    if value.ndim and value.numeric.shape.count(1) + value.numeric.shape.count(None) < value.ndim:
        problem = "The truth value of an array with more than one element is ambiguous."
        raise VerificationError.of(ValueError(problem))
    scalar = ops.as_scalar(ops.reshape(value, ()) if value.ndim else value)
    if constant(scalar) is not None:
        return bool(constant(scalar))
    return scalar if scalar.dtype == bool else scalar != 0  # type: ignore[no-any-return]


def negation(value: Any) -> bool | Sym:
    test = truth(value)
    if isinstance(test, Sym):
        return emit(ops.Not(test))
    return not test


def attempt(frame: Frame, action: Callable[[], Any]) -> bool:
    """Stage `action`, and say whether its end is reached. A certain failure becomes an op."""
    try:
        action()
    except DeadEndError:
        return False
    except VerificationError as error:
        if error.at_run_time is None:
            raise
        emit_failure(error.at_run_time)
        return False
    return True


def branch(
    frame: Frame,
    condition: Any,
    then: Callable[[], Any],
    otherwise: Callable[[], Any] = lambda: None,
    live: Container[str] | None = None,
) -> Any:
    """Stage `then() if condition else otherwise()`. Of the variables, `live` ones are joined."""
    test = truth(condition)
    if not isinstance(test, Sym):
        return then() if test else otherwise()
    builder, before = frame.context.builder, frame.variables
    location = builder.location
    sides = [_side(frame, before, action) for action in (then, otherwise)]
    builder.location, frame.variables = location, before
    ends = [variables for _, variables in sides]
    try:
        forms = _join(ends, live)
    except MismatchError as mismatch:
        try:  # The sides cannot be joined, so compile only the one that these arguments take.
            taken = bool(test)
        except NeedsValueError:
            hint = "Give it the same dtype, rank and structure on every path."
            raise NeedsValueError(str(mismatch), hint) from None
        return then() if taken else otherwise()
    # A flag that only records which side ran is the condition itself.
    for name in FLAGS:
        if ends[0] and ends[1] and ends[0].get(name) is True and ends[1].get(name) is False:
            forms[name] = test

    def finished(block: Block, variables: Variables | None) -> Block:
        return builder.extend(
            block, lambda: take(forms, {name: value_in(variables, name) for name in forms})
        )

    results = unpack(emit(ops.If(test, *(finished(*side) for side in sides))))
    if not any(ends):
        raise DeadEndError
    frame.variables = fill_from(forms, iter(results))
    value = frame.variables.pop(_VALUE)
    for name, variable in frame.variables.items():
        if variable is not before.get(name):
            name_symbols(variable, name)
    return value


def _side(
    frame: Frame, before: Variables, action: Callable[[], Any]
) -> tuple[Block, Variables | None]:
    frame.variables = dict(before)
    reached = []

    def run() -> None:
        value = action()
        reached.append(frame.variables | {_VALUE: value})

    def build() -> tuple[tuple[()], None]:
        attempt(frame, run)
        return (), None

    return frame.context.builder.block(build), reached[0] if reached else None


def value_in(variables: Variables | None, name: str) -> Any:
    """A variable at the end of a path. After `raise` or `return`, the user's ones are unused."""
    if variables is None or (variables.get(RETURNED) is True and not name.startswith("$")):
        return UNUSED
    return variables.get(name, UNBOUND)


def _join(ends: list[Variables | None], live: Container[str] | None) -> Variables:
    forms = {}
    for name in (ends[0] or {}) | (ends[1] or {}):
        if live is None or name in live or name.startswith("$"):
            forms[name] = unify_variable(name, value_in(ends[0], name), value_in(ends[1], name))
    return forms


def unify_variable(name: str, a: Any, b: Any) -> Any:
    try:
        return unify(a, b)
    except MismatchError as mismatch:
        shown = "the result" if name.startswith("$") else name
        raise MismatchError(f"{shown} is {mismatch}") from None


def unless(frame: Frame, flag: str, action: Callable[[], Any], live: Container[str] | None) -> None:
    """Stage `action` for the paths on which a control flag is not set."""

    def resumed() -> None:
        frame.variables |= dict.fromkeys(FLAGS, False)
        action()

    def skipped() -> None:
        frame.variables[flag] = frame.variables[SKIP] = True

    branch(frame, frame.variables[flag], skipped, resumed, live)
