"""Lane forms for values whose length depends on the data, and so differs between lanes.

Such a value is kept at full length beside its mask, and what uses it is rewritten to match.

    row[row > 0].sum()     ->    np.where(row > 0, row, 0).sum()
    np.nonzero(row)[0][0]  ->    (row != 0).argmax()                  # If there is one.
    row[row < 0] = 0       ->    for j in range(len(row)):
                                     if row[j] < 0: row[j] = 0
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphkit import DELETE, Op, Program, Scalar, Sym, Transformer, constant, dim, emit, ops
from graphkit import index as pyint
from graphkit.analyzers.loops.associative import identity
from graphkit.kit import Uses, is_standard, overlap
from graphkit.transformers.vectorize.nest import Nest

_POSITIONS = "nonzero", "flatnonzero", "where"


class _Selection(NamedTuple):
    """The elements of the vector `full` where `mask` holds. With none, their positions."""

    mask: Sym
    full: Sym | None = None

    @property
    def values(self) -> Sym:
        return ops.arange(dim(self.mask, 0)) if self.full is None else self.full


def selections_in(nest: Nest) -> list[Sym]:
    """The statements of a nest that select something else in each iteration."""
    return [
        sym
        for sym in nest.statements
        if sym not in nest.hoisted
        if _mask_in(sym.op) is not None or _is_call(sym.op, *_POSITIONS, "bincount")
    ]


def _is_call(op: Op, *names: str) -> bool:
    return isinstance(op, ops.Call) and op.function in names


def _mask_in(op: Op) -> Sym | None:
    """The vector of booleans in an index whose other entries are integers."""
    if type(op) not in (ops.Gather, ops.Scatter):
        return None
    index, array = op.index, op.array  # type: ignore[attr-defined]
    others = [x for x in index if type(x) is not int and getattr(x, "type", None) is not pyint]
    if len(index) != array.ndim or len(others) != 1 or not isinstance(mask := others[0], Sym):
        return None
    return mask if mask.ndim == 1 and mask.dtype == bool else None


class ExpandSelections(Transformer):
    """What selects is left where it is, for `Simplify` to remove if nothing uses it any more.

    x[mask].max()    ->    np.where(mask, x, -np.inf).max()
    """

    def preprocess(self, program: Program) -> None:
        self._selections: dict[Sym, _Selection] = {}
        aliases = program.aliases
        self._written = aliases.all_roots(
            x for _, op in program.walk() for x in op.effects().writes
        )

    def _is_steady(self, old: Sym) -> bool:
        return not overlap(self.program.aliases.roots(old), self._written)

    def transform(self, sym: Sym, op: Op) -> Any:
        if not is_standard(op):
            return None
        if _is_call(op, "bincount"):
            return self._counts(sym, op)
        if isinstance(op, ops.Scatter):
            return self._store(sym, op)
        if self._is_steady(sym) and (found := self._selection(sym, op)) is not None:
            self._selections[sym] = found
        elif sym.op.inputs and (source := self._selections.get(sym.op.inputs[0])) is not None:
            return _summary(sym, op, source)
        return None

    def _selection(self, sym: Sym, op: Op) -> _Selection | None:
        old = sym.op
        known = [self._selections.get(x) for x in old.inputs if getattr(x.type, "shape", ())]
        if (mask := _mask_in(old)) is not None:
            if not self._is_steady(mask):
                return None
            return _Selection(self[mask], _row(op, self[mask]).copy())
        if isinstance(op, ops.Call) and _is_call(op, *_POSITIONS):
            is_vector = len(op.args) == 1 and not op.kwargs and getattr(op.args[0], "ndim", 0) == 1
            return _Selection(op.args[0] != 0) if is_vector else None
        if isinstance(old, ops.Project):
            return self._selections.get(old.source)
        if isinstance(op, ops.Gather) and len(op.index) == op.array.ndim == 1 and known[-1]:
            (mask, full), shape = known[-1], op.array.numeric.shape
            is_as_long = shape == mask.numeric.shape != (None,)
            return _Selection(mask, op.array.copy()) if full is None and is_as_long else None
        may_raise = isinstance(op, ops.Pow) and sym.numeric.kind != "f"
        if isinstance(op, ops.Elementwise) and known and not may_raise:
            if (
                len(masks := {x and x.mask for x in known}) == 1
                and (mask := masks.pop()) is not None
            ):
                whole = {x: self._selections[x].values for x in old.inputs if x in self._selections}
                return _Selection(mask, emit(old.map_inputs(lambda x: whole.get(x, self[x]))))
        return None

    def _store(self, sym: Sym, op: ops.Scatter) -> Any:
        old: Any = sym.op
        if (mask := _mask_in(old)) is None or not self._is_steady(mask):
            return None
        mask, source = self[mask], self._selections.get(old.value)
        is_widened = op.array.dtype.kind == "f" and op.value.dtype.kind in "biuf"
        if not (is_widened or op.value.dtype == op.array.dtype or constant(op.value) in (0, 1)):
            return None  # The conversion may fail, even if nothing is selected.
        if not (isinstance(op.value.type, Scalar) or (source and source.mask is mask)):
            return None
        row, values = _row(op, mask), source.values if source else op.value

        def store(at: Sym) -> None:
            ops.cond(mask[at], lambda: row.__setitem__(at, values[at] if source else values))

        ops.for_loop(0, dim(mask, 0), 1, [], store)
        return DELETE

    def _counts(self, sym: Sym, op: Any) -> Sym | None:
        """`bincount`, where any other length than `minlength` would be an error in its users."""
        given = dict(zip(("x", "weights", "minlength"), op.args)) | op.kwargs
        keys, weights, bins = given["x"], given.get("weights"), constant(given.get("minlength", 0))
        arrays = [keys] if weights is None else [keys, weights]
        if not all(isinstance(x, Sym) and x.ndim == 1 and x.numeric.shape[0] for x in arrays):
            return None
        if keys.dtype.kind != "i" or arrays[-1].dtype.kind == "c" or len(keys) != len(arrays[-1]):
            return None
        users = self.analysis(Uses)[sym]
        if type(bins) is not int or not users or not all(_needs(x.op, sym, bins) for x in users):
            return None
        emit(ops.Check(((keys >= 0) & (keys < bins)).all(), "a key is not in a bin", ValueError))
        counts = ops.zeros(bins, sym.dtype)

        def count(at: Sym) -> None:
            counts[keys[at]] += 1 if weights is None else ops.cast(weights[at], sym.numeric.element)

        ops.for_loop(0, len(keys), 1, [], count)
        return counts


def _needs(user: Op, value: Sym, length: int) -> bool:
    """Whether a statement fails unless a vector, which is no shorter, has this length."""
    if not isinstance(user, ops.Assign | ops.Elementwise) or value in user.effects().writes:
        return False
    others = (x.numeric.shape for x in user.inputs if x is not value)
    return length > 1 and any(shape[-1:] == (length,) for shape in others)


def _row(op: Any, mask: Sym) -> Sym:
    """The vector that a mask selects from."""
    row: Sym = op.array[tuple(slice(None) if x is mask else x for x in op.index)]
    is_alike = dim(row, 0) == dim(mask, 0)
    emit(ops.Check(is_alike, "the mask does not match the array", IndexError))
    return row


def _summary(sym: Sym, op: Op, source: _Selection) -> Sym | None:
    """A number that is worked out from a selection."""
    mask = source.mask
    if isinstance(op, ops.Dim):
        return ops.cast(mask.sum(), pyint)
    if isinstance(op, ops.Load) and (at := constant(op.indices[0])) in (0, -1):
        emit(ops.Check(mask.any(), "nothing is selected", IndexError))
        place = mask.argmax() if at == 0 else dim(mask, 0) - 1 - mask[::-1].argmax()
        return place if source.full is None else source.full[place]
    if not isinstance(op, ops.Reduction) or op.keepdims or op.axes != (0,):
        return None
    kind = op.array.numeric.kind

    def filled(value: Any) -> Sym:
        return ops.where(mask, source.values, op.array.dtype.type(value))

    if op.ufunc in (np.add, np.logical_or):
        return emit(op.replace(array=filled(0)))
    if op.ufunc in (np.multiply, np.logical_and) and kind != "c":
        return emit(op.replace(array=filled(1)))
    if isinstance(op, ops.Mean) and sym.dtype in (np.float32, np.float64) and op.dtype is None:
        element = sym.numeric.element
        return ops.cast(filled(0), element).sum() / ops.cast(mask.sum(), element)  # type: ignore[no-any-return]
    if op.ufunc in (np.maximum, np.minimum) and kind in "iuf":
        emit(ops.Check(mask.any(), "nothing is selected", ValueError))
        return emit(op.replace(array=filled(identity(op.ufunc, op.array.numeric.element))))
    return None
