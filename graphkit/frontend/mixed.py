"""A value whose type differs between paths: `0` before a loop, say, and a `uint8` after it.

Most uses of such a scalar provably give the same value if it is promoted to one type, so a function
is staged first with the promoted symbol alone. At the first use that needs to know the real type,
staging starts again with *tags*: a boolean for each kind. Tags that nothing reads are dead code.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from graphkit import ops
from graphkit.frontend.kinds import Kinds, holds, is_kept_apart
from graphkit.frontend.standins import Aggregate, Symbolic
from graphkit.ir import GraphkitError, Scalar, Sym, as_sym, emit, index, pybool
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.varying import Choose


class TagsNeededError(GraphkitError):
    """A use of a mixed value depends on its type, so staging must start again with tags."""


@dataclass(frozen=True, eq=False)
class Mixed(Symbolic):
    """In a form, it has slots in place of its symbols."""

    kinds: Kinds
    promoted: Any
    """The value converted to `promoted_type(kinds)`, which may round it. None unless a scalar."""
    tags: dict[Any, Any]
    """For each kind, whether the value is of that kind. Empty when staging without tags."""
    apart: dict[Any, Any]
    """The value as some kinds, at least each that `is_kept_apart`. Empty without tags."""
    what = "a value whose type differs between paths"

    @property
    def is_exact(self) -> bool:
        """Whether the promoted value equals the real one."""
        return self.promoted is not None and all(
            holds(self.promoted.type, *case) for case in self.kinds.items()
        )

    def tag(self, kind: Any) -> Any:
        if not self.tags:
            raise TagsNeededError
        return self.tags[kind]

    def value_as(self, kind: Any) -> Any:
        """The real value, provided that it is of this kind."""
        constants = self.kinds[kind]
        if kind in self.apart:
            return self.apart[kind]
        if is_kept_apart(kind, self.kinds):
            raise TagsNeededError
        # Arithmetic on a constant int could fold to one that no vectorized loop can hold.
        are_integers = kind is index and is_mixed_scalar(self) and self.promoted.dtype.kind in "iu"
        if constants is not None and len(constants) == 1 and not are_integers:
            return as_sym(constants[0]) if isinstance(kind, Scalar) else constants[0]
        return ops.cast(self.promoted, kind)

    def value_or_any(self, kind: Any) -> Any:
        """`value_as`, for code that also runs when the value is of another kind, such as a NaN."""
        is_cast = kind not in self.apart and len(self.kinds[kind] or ()) != 1
        if is_cast and self.promoted.dtype.kind == "f" and kind.kind in "iu":
            return ops.cond(self.tag(kind), lambda: self.value_as(kind), lambda: kind.python(0))[0]
        return self.value_as(kind)

    def converted(self, to: Scalar) -> Sym:
        """The real value converted to a scalar type, with no rounding on the way."""
        if self.promoted is not None and (self.is_exact or self.promoted.dtype == to.dtype):
            return ops.cast(self.promoted, to)

        def among(kind: Any, *others: Any) -> Sym:
            def this() -> Sym:
                return ops.cast(ops.as_scalar(self.value_as(kind)), to)

            return ops.cond(self.tag(kind), this, lambda: among(*others))[0] if others else this()

        return among(*self.kinds)

    def boxed(self) -> Sym:
        """The real value as one symbol, for code that takes any Python object."""
        tags = [self.tag(kind) for kind in self.kinds]
        return emit(Choose(tags[:-1], map_tree(_real, tuple(map(self.value_or_any, self.kinds)))))

    def specialised(self) -> Any:
        """The value as the kind that it has for the example arguments, which is then guarded."""
        *others, last = self.kinds
        return self.value_as(next((kind for kind in others if self.tag(kind)), last))

    # Python itself asks these of the items of a list, or of an index into one.
    def __bool__(self) -> bool:
        return bool(self.specialised())

    def __index__(self) -> int:
        return operator.index(self.specialised())

    def __eq__(self, other: object) -> Any:
        return self.specialised() == other

    __hash__ = object.__hash__


def _real(leaf: Any) -> Any:
    if isinstance(leaf, Mixed):
        return leaf.boxed()
    return leaf.symbol() if isinstance(leaf, Aggregate) else leaf


def has_mixed(tree: Any) -> bool:
    return any(isinstance(leaf, Mixed) for leaf in leaves(tree))


def promoted(tree: Any) -> Any:
    """`tree` with each mixed scalar promoted, which the caller knows to make no difference."""
    return map_tree(lambda leaf: leaf.promoted if is_mixed_scalar(leaf) else leaf, tree)


def is_mixed_scalar(value: Any) -> bool:
    return isinstance(value, Mixed) and value.promoted is not None


def with_integers_promoted(tree: Any) -> Any:
    """For indices and sizes, where the type of an integer does not matter."""

    def is_integer(value: Any) -> bool:
        if not is_mixed_scalar(value):
            return False
        return all(type.kind in "iu" for type in (value.promoted.type, *value.kinds))

    return map_tree(lambda leaf: leaf.promoted if is_integer(leaf) else leaf, tree)


def all_of(tags: Iterable[Any]) -> Any:
    return _combined(operator.and_, list(tags), True)


def any_of(tags: Iterable[Any]) -> Any:
    return _combined(operator.or_, list(tags), False)


def _combined(function: Any, tests: list[Any], neutral: bool) -> Any:
    """Fold known and staged truth values into a Python bool."""
    if any(test is (not neutral) for test in tests):
        return not neutral
    symbols = [ops.cast(test, pybool) for test in tests if isinstance(test, Sym)]
    return functools.reduce(function, symbols) if symbols else neutral
