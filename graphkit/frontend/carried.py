"""What a loop can tell about the type of a mixed variable that it carries."""

from __future__ import annotations

import dataclasses
from typing import Any

from graphkit import ops
from graphkit.frontend.joins import Slot, form_of, kinds_in, parts_of, rebuilt, tags_for, type_in
from graphkit.frontend.kinds import is_kept_apart
from graphkit.frontend.mixed import Mixed, is_mixed_scalar, promoted
from graphkit.ir import Array, Scalar, Sym, constant


def reseeded(form: Any, wider: Any, start: Any) -> Any:
    """`wider`, where a variable that has just become mixed is guessed to keep its first constant.

    `total = 0.0` before a loop was loosened to any float. If the loop turns out to make `float32`
    values of it, then 0.0 is likely the only Python float. Staging the body again checks that.
    """
    if isinstance(wider, Mixed):
        if isinstance(form, Slot) and constant(start) is not None and is_mixed_scalar(wider):
            return form_of(wider.kinds | kinds_in(start), bool(wider.tags))
        return wider
    parts: list[Any] = [parts_of(x) for x in (form, wider, start)]
    if None in parts or not type(form) is type(wider) is type(start):
        return wider
    return rebuilt(wider, list(map(reseeded, *parts)))


def after_loop(loop: Any, value: Any, start: Any, end: Any) -> Any:
    """A loop's result. If every iteration ends with one type, its tags need not be carried."""
    kind = type_in(end)
    if not is_mixed_scalar(value) or not isinstance(kind, Scalar):
        return value
    if loop.always_runs():
        return value.value_as(kind)
    if not value.tags or not isinstance(type_in(promoted(start)), Scalar):
        return value
    tags = tags_for(value.kinds, _runs(loop), kind.python(0), start)
    return dataclasses.replace(value, tags=tags)


def _runs(loop: ops.For | ops.While) -> Sym:
    if isinstance(loop, ops.While):
        return loop.condition
    if constant(loop.step) is not None:
        return loop.start < loop.stop if constant(loop.step) > 0 else loop.start > loop.stop
    return (loop.start != loop.stop) & ((loop.start < loop.stop) == (loop.step > 0))  # type: ignore[no-any-return]


def final_kind(value: Any) -> Any:
    """The kind that a variable with costly tags is likely to keep once it has it, or None.

    Arithmetic turns Python's numbers into NumPy's and narrow dtypes into wide ones, and not back.
    """
    kinds = value.kinds if isinstance(value, Mixed) else {}
    strong = [x for x in kinds if isinstance(x, Array) or (isinstance(x, Scalar) and not x.weak)]
    if not strong:
        return None
    widest = max(strong, key=lambda kind: kind.dtype)
    others_vary = any(kinds[kind] is None for kind in kinds if kind is not widest)
    return widest if others_vary or is_kept_apart(widest, kinds) else None
