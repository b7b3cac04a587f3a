"""Comparing a pattern's tree of ops with the IR.

It walks the two side by side, and backtracks over the two orders of each commutative op and the
readings of each term. It sees through symbols by `definition`, so never across a write.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from graphkit.ir import Op, PassError, Scalar, Sym, Type, constant
from graphkit.ir.constant_arrays import constant_value, constants_behind
from graphkit.ir.constraints import Bindings
from graphkit.ir.implementations import MEMBERS
from graphkit.ir.inference import infer
from graphkit.ir.op import INPUT
from graphkit.ir.trees import exact_key
from graphkit.passes.terms import Term, op_of


class Match(dict[str, Any]):
    """What each variable stands for, by name."""

    root: Sym
    """The statement that the whole pattern matched, or the first of its expressions."""
    roots: tuple[Sym, ...]
    """One for each of the pattern's expressions."""
    inner: tuple[Sym, ...]
    """The other statements that its ops matched."""

    def __missing__(self, name: str) -> Any:
        if name not in ("root", "roots"):
            raise KeyError(f"the pattern has no variable {name!r}")
        return getattr(self, name)


# One way to go on: the pairs still to compare, the variables so far, the ops seen, and the types
# that some terms must have.
_Try: TypeAlias = tuple[list[Any], dict[str, Any], list[Sym], tuple[tuple[Any, Type], ...]]


@dataclass(eq=False)
class Matcher:
    """A pattern's expressions, and its options."""

    terms: tuple[Any, ...]
    constants: Mapping[str, Any]
    """The variables that must be constants, each with any constraint that was given for that."""
    types: Mapping[str, Any]
    single_use: bool
    when: Callable[[Match], Any] | None = None

    def accepted(
        self,
        bound: dict[str, Any],
        roots: tuple[Sym, ...],
        inner: Sequence[Sym],
        ops: Sequence[Op],
        uses: Mapping[Sym, int] | None,
    ) -> Match | None:
        """The match, if the options allow it. `bound` has symbols for constants too."""
        found = Match(bound)
        found.root, found.roots = roots[0], roots
        found.inner = tuple(x for x in dict.fromkeys(inner) if x not in set(roots)) if inner else ()
        if self.single_use:
            if uses is None:
                raise PassError("a single_use pattern needs `uses`; or use find or a Rewriter")
            if not _is_private(ops, found.inner, uses):
                return None
        if self.types and not self._are_typed(bound):
            return None
        for name in self.constants:
            if not self._take_constant(found, name, (*ops, *(x.op for x in found.inner))):
                return None
        return found if self.when is None or self.when(found) else None

    def _are_typed(self, bound: dict[str, Any]) -> bool:
        given = [
            (x, bound[name].type) for name, x in self.types.items() if type(bound[name]) is Sym
        ]
        return _fit_together(*given)

    def _take_constant(self, found: Match, name: str, ops: Sequence[Op]) -> bool:
        """Put its value in the place of a variable. A rule for numbers must not get an array."""
        sym = found[name]
        if (number := constant(sym)) is not None:
            found[name] = number
            return True
        behind = constants_behind(sym) if isinstance(sym, Sym) else None
        if behind is None or (self.constants[name] is None and _takes_a_number(ops, sym)):
            return False
        try:
            found[name], found.inner = constant_value(sym), (*found.inner, *behind)
        except (IndexError, ValueError):  # The view fails when the program runs.
            return False
        return True

    def solutions(self, term: Any, op: Op) -> Iterator[tuple[dict[str, Any], list[Sym]]]:
        """Each way in which an expression fits an op: the variables and the inner ops."""
        tries: list[_Try] = []
        self._add_ways(term, op, ([], {}, [], ()), tries)
        while tries:
            if self._solve(attempt := tries.pop(), tries):
                yield attempt[1:3]

    def _add_ways(self, term: Any, op: Op, so_far: _Try, tries: list[_Try]) -> None:
        """Add a try for each reading and order of operands, so that the plainest is taken first."""
        goals, bound, inner, typed = so_far
        readings: list[Any] = [(op_of(term), ())]
        if MEMBERS and type(term) is Term:
            readings += term.readings(op, self._allows)
        for tree, types in reversed(readings):
            for pairs in reversed(_pair_fields(tree, op)) if isinstance(op, type(tree)) else ():
                tries.append((goals + pairs, bound.copy(), inner[:], typed + types))

    def _allows(self, term: Any, type: Type) -> bool:
        constraint = self.types.get(term.name) if isinstance(term, Term) else None
        return constraint is None or _fit_together((constraint, type))

    def _solve(self, attempt: _Try, tries: list[_Try]) -> bool:
        """Whether all the goals hold. At an op it stops, and adds the ways on to `tries`."""
        goals, bound, inner, typed = attempt
        while goals:
            wanted, value = goals.pop()
            for term, required in typed:
                if term is wanted and getattr(value, "type", None) is not required:
                    return False
            if type(wanted) is Term and wanted.name:
                known = bound.setdefault(wanted.name, value)
                if known is not value and identity(known) != identity(value):
                    return False
            elif type(wanted) in (int, float, bool):  # The commonest of the last case.
                if not _is_literal(wanted, value):
                    return False
            elif op_of(wanted) is not None:
                op = value.definition if isinstance(value, Sym) else None
                inner.append(value)
                if op is not None:
                    self._add_ways(wanted, op, attempt, tries)
                return False
            elif (parts := _parts(wanted)) is not None:
                given = _parts(value)
                if given is None or given.keys() != parts.keys():
                    return False
                goals += zip(parts.values(), map(given.get, parts))
            elif not _is_literal(wanted, value):
                return False
        return True


@functools.lru_cache(4096)
def _fit_together(*pairs: tuple[Any, Type]) -> bool:
    """Whether some types meet their constraints, whose variables they share."""
    bindings = Bindings()
    return all(bindings.match(constraint, type) for constraint, type in pairs)


def _pair_fields(wanted: Op, op: Op) -> list[list[tuple[Any, Any]]]:
    """The pairs that must match, for each order of the operands."""
    pairs = [(getattr(wanted, field.name), getattr(op, field.name)) for field in wanted.fields]
    if not op.commutative or op.inputs[0] is op.inputs[1]:
        return [pairs]
    a, b = op.inputs
    return [pairs, [(term, b if x is a else a if x is b else x) for term, x in pairs]]


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, slice):
        return {"start": value.start, "stop": value.stop, "step": value.step}
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else None


def identity(value: Any) -> Any:
    """Equal for the same symbol, for constants of the same bits, and for equal parameters."""
    number = constant(value)
    return exact_key(value if number is None else number)


def _is_literal(wanted: Any, value: Any) -> bool:
    """Numbers are compared by value, but a boolean is not a number, and -0.0 is not 0."""
    a, b = constant(wanted), constant(value)
    if type(a) is int and (type(b) is int or isinstance(b, np.integer)):
        return a == int(b)
    if a is None or b is None:
        return not isinstance(value, Sym) and bool(exact_key(wanted) == exact_key(value))
    if isinstance(b, np.generic):
        b = b.item()
    if a != b:
        return bool(a != a and b != b)
    if isinstance(a, bool | np.bool_) != isinstance(b, bool):
        return False
    return bool(a) or math.copysign(1, a.real) == math.copysign(1, b.real)


def _is_private(roots: Sequence[Op], inner: Sequence[Sym], uses: Mapping[Sym, int]) -> bool:
    inside = Counter(x for op in (*roots, *(sym.op for sym in inner)) for x in op.inputs)
    return all(uses.get(sym) == inside[sym] for sym in inner)


def _takes_a_number(ops: Sequence[Op], array: Sym) -> bool:
    """Whether a scalar could stand wherever these have this array."""
    number = Sym(Scalar(array.dtype), INPUT, array.scope)
    try:
        for op in ops:
            infer(op.map_inputs(lambda sym: number if sym is array else sym))
    except Exception:  # An `infer` is not written with every wrong operand in mind.
        return False
    return True
