"""Views as arithmetic on indices: where in an array each element of a view of it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from graphkit import Sym
from graphkit.analyzers.loops.affine import Affine, Atom


class Cut(NamedTuple):
    """What one entry of an index takes from an axis: one place, or a `length` of them."""

    start: Affine
    length: Affine | None = None
    step: int = 1
    conditions: tuple[Affine, ...] = ()


@dataclass(frozen=True, eq=False)
class Region:
    """Some elements of `array`: those at `indices`, for every position in the `spans`."""

    array: Sym
    indices: tuple[Affine, ...] = ()
    """One for each axis of the array. A negative one counts from the end."""
    spans: tuple[tuple[Atom, Affine], ...] = ()
    """For each axis of the region, the position along it and its length."""
    conditions: tuple[Affine, ...] = ()
    """All this is true only if these are at least 0, as when no slice is cut short."""

    @classmethod
    def whole(cls, array: Sym, sizes: Sequence[Affine]) -> Self:
        positions = tuple(Affine.of(array, "span", axis) for axis in range(len(sizes)))
        return cls(array, positions, tuple((at.atoms[0], n) for at, n in zip(positions, sizes)))

    def transposed(self, order: Sequence[int]) -> Self:
        return replace(self, spans=tuple(self.spans[axis] for axis in order))

    def subscripted(
        self, index: Sequence[Any], view: Sym, cut: Callable[[Any, Atom, Affine], Cut]
    ) -> Self:
        """The part that a basic index selects. `cut` takes an entry and the span that it is for."""
        remaining, conditions = iter(self.spans), list(self.conditions)
        spans: list[tuple[Atom, Affine]] = []
        values: dict[Atom, Affine] = {}
        for entry in index:
            position = Affine.of(view, "span", len(spans))
            if entry is None:
                spans.append((position.atoms[0], Affine(1)))
                continue
            atom, size = next(remaining)
            taken = cut(entry, atom, size)
            values[atom] = taken.start
            conditions += taken.conditions
            if taken.length is not None:
                values[atom] += position * taken.step
                spans.append((position.atoms[0], taken.length))
        indices = tuple(at.substitute(values) for at in self.indices)
        return replace(self, indices=indices, spans=tuple(spans), conditions=tuple(conditions))
