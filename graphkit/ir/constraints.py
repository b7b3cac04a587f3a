"""Declarative constraints on the types of an op, in the manner of MLIR's IRDL.

A pattern is a `Constraint`, a type (whose parameters may be patterns), a subclass of `Type`, a
tuple of patterns, or a plain value. Matching binds each `Var` once. A dynamic dimension matches
any size, and leaves behind an equation to check at run time.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from graphkit.ir.errors import ConstraintError, VerificationError
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import exact_key
from graphkit.ir.types import Array, Scalar, TupleType, Type


@dataclass(frozen=True, eq=False)
class Dimension:
    """One dimension of an operand, which `sym` is if the operand is itself the array."""

    size: int | None
    sym: Sym | None = None
    axis: int = 0

    def __repr__(self) -> str:
        return "?" if self.size is None else str(self.size)


@dataclass
class Bindings:
    """The state of matching one op."""

    values: dict[Any, Any] = field(default_factory=dict)
    equations: list[tuple[str, Dimension, Dimension]] = field(default_factory=list)
    operand: Sym | None = None
    reason: str = ""
    sizes_differ: bool = False

    def match(self, pattern: Any, value: Any) -> bool:
        if isinstance(pattern, Constraint):
            return pattern.match(value, self)
        if isinstance(value, Dimension):
            return pattern is None or self.equate(f"size {pattern}", Dimension(pattern), value)
        if isinstance(pattern, type):
            return isinstance(value, pattern)
        if isinstance(pattern, Array):
            exact = isinstance(value, Array) and value.dtype == pattern.dtype
            return exact and ArrayOf(shape=pattern.shape).match(value, self)
        if isinstance(pattern, Type):
            return pattern is value or (
                type(pattern) is type(value) and self.match(pattern.parameters, value.parameters)
            )
        if isinstance(pattern, tuple):
            items = value.items if isinstance(value, TupleType) else value
            return (
                isinstance(items, tuple)
                and len(items) == len(pattern)
                and all(map(self.match, pattern, items))
            )
        return exact_key(pattern) == exact_key(value)

    def equate(self, name: str, bound: Any, value: Any) -> bool:
        if isinstance(bound, tuple) and isinstance(value, tuple):
            return len(bound) == len(value) and all(
                self.equate(name, *pair) for pair in zip(bound, value)
            )
        if not isinstance(bound, Dimension) and not isinstance(value, Dimension):
            return exact_key(bound) == exact_key(value)
        a, b = (x if isinstance(x, Dimension) else Dimension(x) for x in (bound, value))
        if a.size is None or b.size is None:
            self.equations.append((name, a, b))
            return True
        self.sizes_differ = a.size != b.size
        return a.size == b.size

    def require(self, what: str, pattern: Any, value: Any) -> None:
        self.reason, self.sizes_differ = "", False
        if not self.match(pattern, value):
            shown = pattern.__name__ if isinstance(pattern, type) else repr(pattern)
            message = f"{what} must be {shown}, not {value!r}{self.reason}"
            raise VerificationError(
                message, ConstraintError(message) if self.sizes_differ else None
            )

    def build(self, pattern: Any) -> Any:
        """The one value that `pattern` stands for, given what has been bound."""
        if isinstance(pattern, Constraint):
            return pattern.build(self)
        if isinstance(pattern, Dimension):
            return pattern.size
        if isinstance(pattern, Type):
            return type(pattern)(*map(self.build, pattern.parameters))
        if isinstance(pattern, tuple):
            return tuple(map(self.build, pattern))
        return pattern

    def build_type(self, pattern: Any) -> Type:
        if isinstance(pattern, tuple):
            return TupleType(tuple(map(self.build_type, pattern)))
        built = self.build(pattern)
        if not isinstance(built, Type):
            raise VerificationError(f"{pattern!r} does not determine a type; define infer()")
        return built


class Constraint:
    """The base of patterns that are not themselves types or values."""

    def match(self, value: Any, bindings: Bindings) -> bool:
        raise NotImplementedError

    def build(self, bindings: Bindings) -> Any:
        raise VerificationError(f"{self!r} does not determine a type; define infer()")


class AnyType(Constraint):
    """Matches everything."""

    def match(self, value: Any, bindings: Bindings) -> bool:
        return True

    def __repr__(self) -> str:
        return "any"


class AnyOf(Constraint):
    """Matches the first alternative that fits. One that fails leaves nothing bound."""

    def __init__(self, *alternatives: Any) -> None:
        self.alternatives = alternatives

    def match(self, value: Any, bindings: Bindings) -> bool:
        if isinstance(value, Dimension) and value.size is None:
            raise VerificationError(f"{self!r} needs a static dimension; use a relation")
        for alternative in self.alternatives:
            values, equations = dict(bindings.values), list(bindings.equations)
            if bindings.match(alternative, value):
                return True
            bindings.values, bindings.equations = values, equations
        return False

    def __repr__(self) -> str:
        return " | ".join(getattr(a, "__name__", None) or repr(a) for a in self.alternatives)


class AllOf(Constraint):
    """Matches what every part matches."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts

    def match(self, value: Any, bindings: Bindings) -> bool:
        return all(bindings.match(part, value) for part in self.parts)

    def build(self, bindings: Bindings) -> Any:
        for part in self.parts:
            try:
                built = bindings.build(part)
            except VerificationError:
                continue
            if not isinstance(built, type) and self.match(built, bindings):
                return built
        return super().build(bindings)

    def __repr__(self) -> str:
        return " & ".join(getattr(p, "__name__", None) or repr(p) for p in self.parts)


class Var(Constraint):
    """A dtype, type, rank, shape, dimension or parameter that is the same wherever it appears."""

    def __init__(self, name: str, constraint: Any = None) -> None:
        self.name = name
        self.constraint = AnyType() if constraint is None else constraint

    def match(self, value: Any, bindings: Bindings) -> bool:
        if self not in bindings.values:
            if not bindings.match(self.constraint, value):
                bindings.reason = f": {self.name} must be {self.constraint!r}"
                return False
            bindings.values[self] = value
            return True
        bound = bindings.values[self]
        if not bindings.equate(self.name, bound, value):
            bindings.reason = f": {self.name} is already {bound!r}"
            return False
        bindings.values[self] = _more_static(bound, value)
        return True

    def build(self, bindings: Bindings) -> Any:
        if self not in bindings.values:
            return super().build(bindings)
        return bindings.build(bindings.values[self])

    def __repr__(self) -> str:
        return self.name


def _more_static(bound: Any, value: Any) -> Any:
    if isinstance(bound, tuple):
        return tuple(map(_more_static, bound, value))
    return value if isinstance(bound, Dimension) and bound.size is None else bound


class SameValue(Var):
    """Operands that share one of these are the very same symbol, not just of one type."""

    def match(self, value: Any, bindings: Bindings) -> bool:
        bound = bindings.values.setdefault(self, bindings.operand)
        if bound is not bindings.operand:
            bindings.reason = f": {self.name} is already the value {bound!r}"
            return False
        return bindings.match(self.constraint, value)

    def build(self, bindings: Bindings) -> Any:
        return bindings.values[self].type


class ArrayOf(Constraint):
    """An array, with optional patterns for its element type, its shape and its rank."""

    def __init__(self, element: Any = None, shape: Any = None, *, rank: Any = None) -> None:
        self.element, self.shape, self.rank = element, shape, rank

    def match(self, value: Any, bindings: Bindings) -> bool:
        if not isinstance(value, Array):
            return False
        sym = bindings.operand
        sym = sym if sym is not None and sym.type is value else None
        shape = tuple(Dimension(size, sym, axis) for axis, size in enumerate(value.shape))
        parts = (self.element, value.element), (self.rank, len(shape)), (self.shape, shape)
        return all(pattern is None or bindings.match(pattern, part) for pattern, part in parts)

    def build(self, bindings: Bindings) -> Any:
        element = bindings.build(self.element)
        if not isinstance(element, Scalar) or (self.shape is None and self.rank is None):
            return super().build(bindings)
        if self.shape is None:
            return element[(None,) * bindings.build(self.rank)]
        return element[bindings.build(self.shape)]

    def __repr__(self) -> str:
        parts = [repr(part) for part in (self.element, self.shape) if part is not None]
        parts += [] if self.rank is None else [f"rank={self.rank!r}"]
        return f"ArrayOf({', '.join(parts)})"


class Kind(Constraint):
    """A scalar, weak or not, whose NumPy dtype kind is one of `kinds`."""

    def __init__(self, kinds: str, description: str) -> None:
        self.kinds, self.description = kinds, description

    def match(self, value: Any, bindings: Bindings) -> bool:
        return isinstance(value, Scalar) and value.kind in self.kinds

    def __repr__(self) -> str:
        return self.description


INTEGER = Kind("iu", "an integer")
BOOLEAN = Kind("b", "a boolean")
NUMERIC = AnyOf(Scalar, Array)
