"""Checking the arguments of a call against a program's inputs, before anything runs."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.ir.aliases import overlap
from graphkit.ir.errors import GuardError
from graphkit.ir.program import Program
from graphkit.ir.sharing import Memory
from graphkit.ir.symbol import Sym
from graphkit.ir.types import Array, NDArray, Scalar, TupleType, type_of

_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def written_inputs(program: Program) -> list[Sym]:
    return [sym for sym in program.inputs if program.history.written(program.aliases.roots(sym))]


class Overlaps:
    """Where it matters whether arguments share memory: in `pairs`, and within `written` arrays.

    The `others` were optimized from the program, or it from them, on the strength of their writes.
    """

    def __init__(self, program: Program, *others: Program) -> None:
        ids = {sym.id for each in (program, *others) for sym in written_inputs(each)}
        self.written = [x for x in program.inputs if x.id in ids and isinstance(x.type, Array)]
        mutable = [sym for sym in program.inputs if sym.type.mutable]
        pairs = itertools.combinations(mutable, 2)
        self.pairs = [(a, b) for a, b in pairs if a.id in ids or b.id in ids]


def refuse_overlap(array: NDArray, name: str) -> None:
    """Raise if two elements of a writable array may be one, as `as_strided` can arrange."""
    if array.flags.forc or not array.flags.writeable:
        return
    extent = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape)):
        if size > 1 and stride < extent:
            raise TypeError(f"{name} overlaps itself and is written to; pass a copy")
        extent += stride * (size - 1)


class Signature:
    """Turns the arguments of a call into a checked value for each of a program's inputs."""

    def __init__(self, program: Program, original: Program | None = None) -> None:
        """`original` is what `program` was optimized from, on the strength of its writes."""
        self.program = program
        self.visible = [sym for sym in program.inputs if sym not in program.hidden]
        matters, roots = Overlaps(program, original or program), program.aliases.roots
        self.disjoint = [(a, b) for a, b in matters.pairs if not overlap(roots(a), roots(b))]
        self.paired = {sym for pair in self.disjoint for sym in pair}
        self.written = matters.written
        self.takes_tuples = any(isinstance(sym.type, TupleType) for sym in self.visible)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        program = self.program
        if not self.takes_tuples:
            args = _staged_leaves(args)
        given = dict(zip(self.visible, args))
        given.update((sym, kwargs[sym.name]) for sym in self.visible if sym.name in kwargs)
        if not len(given) == len(self.visible) == len(args) + len(kwargs):
            names = ", ".join(sym.name for sym in self.visible)
            raise TypeError(
                f"{program.name}({names}) takes {len(self.visible)} arguments, "
                f"but got {len(args)}" + "".join(f" and {name}=" for name in kwargs)
            )
        given |= program.hidden
        values = [self._checked(sym, given[sym]) for sym in program.inputs]
        memory = {sym: Memory(sym.type, given[sym]) for sym in self.paired}
        for a, b in self.disjoint:
            if memory[a].overlaps(memory[b]):
                raise GuardError(
                    f"{a.name} and {b.name} overlap in memory, but "
                    f"{program.name} was built for {_remedy(a, b)}"
                )
        for sym in self.written:
            refuse_overlap(given[sym], sym.name)
        return values

    def _checked(self, sym: Sym, value: Any) -> Any:
        type = sym.type
        if type.accepts(value):
            return np.asarray(value) if isinstance(type, Array) else value
        if isinstance(type, Scalar) and isinstance(value, int | float | complex | np.number):
            actual = type_of(value)
            assert isinstance(actual, Scalar)
            if (actual.weak or type.weak) and _KINDS[actual.kind] <= _KINDS[type.kind]:
                return type.python(value)  # 2 for a float, say, or np.int64(2) for an index.
        try:
            found = str(type_of(value))
        except TypeError:
            found = value.__class__.__name__
        raise TypeError(f"{self.program.name}: {sym.name} must be {type}, not {found}")


def _remedy(a: Sym, b: Sym) -> str:
    if isinstance(a.type, Array) and isinstance(b.type, Array):
        return "arrays that do not; stage it with these arguments as examples, or use gk.jit"
    return (
        "values that do not; pass a copy, or list the pair in the program's `overlaps`. "
        "If what they share is never written, leave it out of the type's `mutable_parts`"
    )


def is_built_in(value: Any) -> bool:
    """Whether staging makes an argument part of the program, and not an input."""
    return value is None or isinstance(value, str | np.dtype) or callable(value)


def _staged_leaves(args: Sequence[Any]) -> list[Any]:
    """Staging takes tuples apart."""
    found = []
    for arg in args:
        if isinstance(arg, tuple):
            found += _staged_leaves(arg)
        elif not is_built_in(arg):
            found.append(arg)
    return found
