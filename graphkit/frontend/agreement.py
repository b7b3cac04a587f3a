"""Proving that a use of mixed scalars gives the same value when they are promoted.

A use is checked case by case, with one kind for each operand. A case of constants is simply run
both ways. Any other needs a rule, such as "NumPy works in the same dtype either way". A use with a
case that nothing proves is split.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphkit import ops
from graphkit.frontend.joins import Joining, tags_for, type_in, unify
from graphkit.frontend.kinds import Kinds, holds, is_kept_apart, merged, outcome, promoted_type
from graphkit.frontend.mixed import Mixed, all_of, any_of, is_mixed_scalar, promoted
from graphkit.frontend.splitting import split
from graphkit.ir import Array, Scalar, Sym, constant, index, type_of
from graphkit.ir.trees import exact_key, map_tree
from graphkit.ops.elementwise import sample

_COMPARISONS = {operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge}
_BITWISE = {operator.and_, operator.or_, operator.xor}
_SIGNS = {operator.add, operator.sub, operator.neg, operator.pos}
_DIVISIONS = {operator.truediv, operator.floordiv, operator.mod}
# For each dtype kind, the operators that Python and NumPy do alike on all values.
_ALIKE: dict[str, set[Any]] = {
    "b": _BITWISE,
    "i": _BITWISE | {operator.pos},
    "f": _SIGNS | {operator.mul, operator.abs},
    "c": _SIGNS,
}


class Alternative(NamedTuple):
    """One thing that an operand may be. `value` is None unless that is a constant."""

    type: Any
    value: Any
    wide: Any
    """The type that the operand is promoted to."""

    def fits(self, type: Scalar) -> bool:
        return holds(type, self.type.element, None if self.value is None else (self.value,))

    @property
    def is_exact(self) -> bool:
        return self.type is self.wide or self.fits(self.wide)


Rule = Callable[[Any, Sequence[Alternative]], bool]


def operate(function: Any, rule: Rule, action: Callable[..., Any], *operands: Any) -> Any:
    """Stage `action(*operands)`, which means `function`. Once, promoted, if that gives the same."""
    found = _results(function, rule, operands)
    if found is None:
        return split(action, *operands)
    kinds, sources = found
    result = action(*promoted(operands))
    if len(kinds) == 1:
        return ops.cast(result, *kinds) if isinstance(result, Sym) and not result.ndim else result
    tags = {}
    if all(x.tags for x in operands if isinstance(x, Mixed)):
        tags = {kind: any_of(_tag_of(operands, x) for x in sources[kind]) for kind in kinds}
    return Mixed(kinds, ops.cast(result, promoted_type(kinds)), tags, {})


def _tag_of(operands: Sequence[Any], types: Sequence[Any]) -> Any:
    return all_of(x.tag(type) for x, type in zip(operands, types) if isinstance(x, Mixed))


def cases_of(operand: Any) -> list[Alternative]:
    if not isinstance(operand, Mixed):
        return [Alternative(type_in(operand), constant(operand), type_in(operand))]
    return [
        Alternative(kind, value, operand.promoted.type)
        for kind, constants in operand.kinds.items()
        for value in constants or [None]
    ]


def _results(
    function: Any, rule: Rule, operands: Sequence[Any]
) -> tuple[Kinds, dict[Any, list[Any]]] | None:
    """The kinds of the result and the operand types that give each, if promoting is proved safe."""
    if not all(is_mixed_scalar(x) or isinstance(type_in(x), Scalar | Array) for x in operands):
        return None
    wide = _result_type(function, [type_in(x) for x in promoted(operands)])
    if function is operator.pow and wide is index:
        return None  # A negative power is a float.
    kinds: Kinds = {}
    results: dict[tuple[Any, ...], Any] = {}
    for cases in itertools.product(*map(cases_of, operands)):
        types = tuple(case.type for case in cases)
        kind, constants = _result_type(function, types), None
        if wide is None or kind is None or results.setdefault(types, kind) is not kind:
            return None
        if all(case.value is not None for case in cases):
            constants = (_folded(function, cases, kind, wide),)
            if constants[0] is None:
                return None
        elif not _agrees(function, rule, cases, kind, wide):
            return None
        kinds = merged(kinds, {kind: constants})
    if not _is_carried_by(wide, kinds):
        return None
    return kinds, {kind: [x for x in results if results[x] is kind] for kind in kinds}


def _result_type(function: Any, types: Sequence[Any]) -> Any:
    result = outcome(function, *map(sample, types))
    return None if result is None else type_of(result)


def _folded(function: Any, cases: Sequence[Alternative], kind: Any, wide: Any) -> Any:
    """The result for constants, or None unless the promoted constants give it too."""
    if function in (operator.pow, operator.lshift) and not abs(cases[1].value) <= 1024:
        return None  # It could be a huge integer.
    real = outcome(function, *(case.value for case in cases))
    other = outcome(lambda: function(*(case.wide.python(case.value) for case in cases)))
    if real is None or other is None or type_of(real) is not kind:
        return None
    return real if exact_key(outcome(wide.python, real)) == exact_key(other) else None


def _agrees(function: Any, rule: Rule, cases: Sequence[Alternative], kind: Any, wide: Any) -> bool:
    if all(case.type is case.wide for case in cases):
        return True
    return kind.dtype == wide.dtype and rule(function, cases)


def _is_carried_by(wide: Any, kinds: Kinds) -> bool:
    """Whether a symbol of type `wide` is all that a value of these kinds needs."""
    if len(kinds) == 1:
        return bool(next(iter(kinds)).dtype == wide.dtype)
    common = promoted_type(kinds)
    if common is None or common.dtype != wide.dtype:
        return False
    return not any(is_kept_apart(kind, kinds) for kind in kinds)


# ---- Rules ----


def same_loop(function: Any, cases: Sequence[Alternative]) -> bool:
    """For a ufunc: NumPy works in one dtype, on the same values, with promotion and without."""
    dtype = _working_dtype([case.type for case in cases])
    if dtype != _working_dtype([case.wide for case in cases]):
        return False
    return all(case.is_exact or case.wide.dtype == dtype for case in cases)


def same_arithmetic(function: Any, cases: Sequence[Alternative]) -> bool:
    """For an operator, which on Python's own numbers is not the ufunc."""
    in_python = all(_is_weak(case.type) for case in cases)
    if function in _COMPARISONS:
        if any(case.wide.kind == "c" for case in cases):
            return function in (operator.eq, operator.ne) and _are_compared_exactly(cases)
        return _are_compared_exactly(cases) or (not in_python and _is_rounded_alike(cases))
    if not same_loop(function, cases):
        return False
    if not in_python:
        # `array ** 0.5` is a square root only for some types of exponent.
        return function is not operator.pow or isinstance(cases[0].type, Scalar)
    kind, last = _working_dtype([case.type for case in cases]).kind, cases[-1].value
    if kind == "c" and any(case.type.kind != "c" for case in cases):
        return False  # Python may leave the imaginary part of a real operand out.
    if all(_is_weak(case.wide) for case in cases):
        return True
    if function in _DIVISIONS:  # Only Python raises for a zero, and only NumPy wraps for a -1.
        return bool(last) and (kind == "f" or (function is not operator.truediv and last > 0))
    if function is operator.add and any(case.value == 0 for case in cases):
        return True
    return function in _ALIKE[kind]


def same_number(function: Any, cases: Sequence[Alternative]) -> bool:
    """For a function that looks only at the value of a real number, as `int` does."""
    return all(case.is_exact and case.wide.kind != "c" for case in cases)


def same_float(function: Any, cases: Sequence[Alternative]) -> bool:
    """For a function that first converts to Python's float, as `math.sin` does."""
    return all(
        (case.is_exact and case.wide.kind != "c") or case.wide.dtype == np.float64 for case in cases
    )


def same_dtype(function: Any, cases: Sequence[Alternative]) -> bool:
    """For a function that treats `float` as `np.float64`, `int` as `np.int64` and so on."""
    return all(case.type.dtype == case.wide.dtype for case in cases)


def _is_weak(type: Any) -> bool:
    return isinstance(type, Scalar) and type.weak


def _working_dtype(types: Sequence[Any]) -> Any:
    return np.result_type(*(type.python(0) if _is_weak(type) else type.dtype for type in types))


def _is_rounded_alike(cases: Sequence[Alternative]) -> bool:
    return _working_dtype([case.type for case in cases]).kind == "f" and same_loop(None, cases)


def _are_compared_exactly(cases: Sequence[Alternative]) -> bool:
    """Whether nothing is rounded on the way to a comparison, with promotion or without."""

    def is_exact_in(types: Sequence[Any]) -> bool:
        if all(map(_is_weak, types)) or all(type.kind in "biu" for type in types):
            return True
        return all(case.fits(Scalar(_working_dtype(types))) for case in cases)

    real, wide = [case.type for case in cases], [case.wide for case in cases]
    return all(case.is_exact for case in cases) and is_exact_in(real) and is_exact_in(wide)


# ---- Other uses ----


def extremum(staged: Any, better: Any, a: Any, b: Any, how: Joining) -> Any:
    """`min` or `max` as the one op that `staged` emits. None if that could pick the wrong one."""
    types = [type_in(x) for x in promoted((a, b))]
    if not all(isinstance(type, Scalar) for type in types):
        return None
    form = unify(a, b, how)
    if not isinstance(form, Mixed):
        return staged(a, b)
    if any(is_kept_apart(kind, form.kinds) for kind in form.kinds):
        return None
    wide = form.promoted.type
    for cases in itertools.product(cases_of(a), cases_of(b)):
        widened = [case._replace(wide=wide) for case in cases]
        if not all(case.is_exact for case in cases) or not same_arithmetic(better, widened):
            return None
    first, second = (
        x.converted(wide) if isinstance(x, Mixed) else ops.cast(x, wide) for x in (a, b)
    )
    tags = tags_for(form.kinds, better(second, first), b, a) if how.tagged else {}
    return Mixed(form.kinds, staged(first, second), tags, {})


def for_store(value: Any, dtype: Any) -> Any:
    """What to store in an array of `dtype`: the promoted value, if that gives the same elements."""
    if is_mixed_scalar(value):
        is_alike = all(_is_stored_alike(case, dtype) for case in cases_of(value))
        return value.promoted if is_alike else value

    def item(leaf: Any) -> Any:
        leaf = for_store(leaf, dtype)
        return split(ops.cast, leaf, dtype) if isinstance(leaf, Mixed) else leaf

    return map_tree(item, value) if isinstance(value, list | tuple) else value


def _is_stored_alike(case: Alternative, dtype: Any) -> bool:
    def stored(item: Any) -> Any:
        cell = np.zeros(1, dtype)
        cell[0] = item
        return cell[0]

    if case.type is case.wide or case.wide.dtype == dtype:
        return True
    if case.wide.kind == "c" and dtype.kind != "c":
        return False
    if case.value is not None:
        real, other = (outcome(stored, x) for x in (case.value, case.wide.python(case.value)))
        return real is not None and exact_key(real) == exact_key(other)
    # An int that does not fit raises or wraps, depending on its type.
    is_safe = case.fits(Scalar(dtype)) or (case.type.kind == "f" and dtype.kind in "fc")
    return case.is_exact and is_safe
