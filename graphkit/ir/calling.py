"""Checking the arguments of a call against a program's inputs, before anything runs."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.ir.aliases import overlap
from graphkit.ir.errors import GuardError
from graphkit.ir.program import Program
from graphkit.ir.sharing import Memory
from graphkit.ir.sharing import may_overlap as may_overlap
from graphkit.ir.symbol import Sym
from graphkit.ir.types import Array, NDArray, Scalar, TupleType, type_of

_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def overlaps_itself(array: NDArray) -> bool:
    """Whether two elements of a writable array may be one, as `as_strided` can arrange."""
    if array.flags.forc or not array.flags.writeable:
        return False
    extent = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape)):
        if size > 1 and stride < extent:
            return True
        extent += stride * (size - 1)
    return False


def written_inputs(program: Program) -> list[Sym]:
    return [sym for sym in program.inputs if program.history.written(program.aliases.roots(sym))]


def relevant_pairs(program: Program, written: Container[Sym]) -> list[tuple[Sym, Sym]]:
    """The pairs of inputs for which it matters whether they overlap."""
    mutable = [sym for sym in program.inputs if sym.type.mutable]
    return [(a, b) for a, b in itertools.combinations(mutable, 2) if a in written or b in written]


class Signature:
    """Turns the arguments of a call into a checked value for each of a program's inputs."""

    def __init__(self, program: Program, original: Program | None = None) -> None:
        """`original` is what `program` was optimized from, on the strength of its writes."""
        self.program = program
        self.visible = [sym for sym in program.inputs if sym not in program.hidden]
        ids = {sym.id for each in (program, original or program) for sym in written_inputs(each)}
        written, roots = {sym for sym in program.inputs if sym.id in ids}, program.aliases.roots
        pairs = relevant_pairs(program, written)
        self.disjoint = [(a, b) for a, b in pairs if not overlap(roots(a), roots(b))]
        self.paired = {sym for pair in self.disjoint for sym in pair}
        self.written = [sym for sym in written if isinstance(sym.type, Array)]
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
            if overlaps_itself(given[sym]):
                raise TypeError(f"{sym.name} overlaps itself and is written to; pass a copy")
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


def _staged_leaves(args: Sequence[Any]) -> list[Any]:
    """Staging takes tuples apart, and builds None, strings and functions into the program."""
    found = []
    for arg in args:
        if isinstance(arg, tuple):
            found += _staged_leaves(arg)
        elif not (arg is None or isinstance(arg, str | np.dtype) or callable(arg)):
            found.append(arg)
    return found
