"""Declarative constraints on the types of an op, in the manner of MLIR's IRDL.

A pattern is a `Constraint`, a type (whose parameters may be patterns), a subclass of `Type`, a
tuple of patterns, or a plain value. Matching binds each `Var` once. A dynamic dimension matches
any size, and leaves behind an equation to check at run time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from graphkit.ir.brief import brief_repr
from graphkit.ir.equations import Dimension, Equation, Occurrence, is_promised
from graphkit.ir.errors import ConstraintError, VerificationError
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import exact_key, map_tree
from graphkit.ir.types import Array, Scalar, TupleType, Type, scalar_type


def _plain(value: Any) -> Any:
    """A dtype as the scalar type that it names, so that one `Var` can stand for both."""
    is_dtype = isinstance(value, np.dtype) and value.kind in "biufc"
    return scalar_type(value) if is_dtype else value


def _shown(pattern: Any) -> str:
    return pattern.__name__ if isinstance(pattern, type) else repr(pattern)


class Bindings:
    """The state of matching one op."""

    def __init__(self) -> None:
        self.values: dict[Any, Any] = {}
        self.equations: list[Equation] = []
        self.source: Occurrence | None = None
        """Where the type that is being matched occurs."""
        self.saw_operands = False
        """Whether the outcome may depend on more than the operands' types."""
        self.reason = ""
        self.sizes_differ = False

    @property
    def operand(self) -> Sym | None:
        """The symbol whose type is being matched, if there is one."""
        self.saw_operands = True
        return None if self.source is None else self.source.sym

    def match(self, pattern: Any, value: Any) -> bool:
        value = _plain(value)
        if isinstance(pattern, Constraint):
            return pattern.match(value, self)
        if isinstance(value, Dimension):
            if pattern is None or isinstance(pattern, type):
                return pattern in (None, int)
            return self.equate(f"size {pattern}", pattern, value)
        if isinstance(pattern, type):
            return isinstance(value, pattern) or (
                isinstance(value, Scalar) and not value.weak and issubclass(value.python, pattern)
            )
        if isinstance(pattern, Array):
            exact = isinstance(value, Array) and value.dtype == pattern.dtype
            return exact and ArrayOf(shape=pattern.shape).match(value, self)
        if isinstance(pattern, TupleType):
            return self.match(pattern.items, value)
        if isinstance(pattern, Type):
            return pattern is value or self._match_fields(pattern, value)
        if isinstance(pattern, tuple):
            items = value.items if isinstance(value, TupleType) else value
            return (
                isinstance(items, tuple)
                and len(items) == len(pattern)
                and all(map(self._match_inside, range(len(items)), pattern, items))
            )
        return bool(exact_key(_plain(pattern)) == exact_key(value))

    def _match_inside(self, step: int | str, pattern: Any, value: Any) -> bool:
        outer = self.source
        self.source = outer and outer.inside(step)
        matched = self.match(pattern, value)
        self.source = outer
        return matched

    def _match_fields(self, pattern: Type, value: Any) -> bool:
        if type(pattern) is not type(value) or isinstance(value, Scalar):
            return False
        parts = value.parameters
        if type(value).stage_field is not Type.stage_field and self.source is not None:
            parts = tuple(map(_dynamic_sizes, parts, map(self.source.inside, value._field_names)))
        return all(map(self._match_inside, value._field_names, pattern.parameters, parts))

    def equate(self, name: str, bound: Any, value: Any) -> bool:
        if isinstance(bound, tuple) and isinstance(value, tuple):
            return len(bound) == len(value) and all(
                self.equate(name, *pair) for pair in zip(bound, value)
            )
        if not isinstance(bound, Dimension) and not isinstance(value, Dimension):
            return bool(exact_key(bound) == exact_key(value))
        if not all(isinstance(x, Dimension | int) for x in (bound, value)):
            return False
        a, b = (x if isinstance(x, Dimension) else Dimension(x) for x in (bound, value))
        if a.size is not None and b.size is not None:
            self.sizes_differ |= a.size != b.size
            return a.size == b.size
        if a.key() != b.key() and not is_promised(a, b):
            self.equations.append(Equation(name, (((a, b),),)))
        return True

    def require(self, what: str, pattern: Any, value: Any) -> None:
        self.reason, self.sizes_differ = "", False
        if not self.match(pattern, value):
            message = f"{what} must be {_shown(pattern)}, not {brief_repr(value)}{self.reason}"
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


def _dynamic_sizes(value: Any, source: Occurrence) -> Any:
    """A parameter of a user's type, with a dimension for each None in it."""
    if type(value) is tuple:
        return tuple(_dynamic_sizes(item, source.inside(at)) for at, item in enumerate(value))
    return Dimension(None, source) if value is None else value


# A pattern can stand in for any field of a type, as in `Fifo(T)`. Type checkers must allow that.
if TYPE_CHECKING:
    _Anything = Any
else:
    _Anything = object


class Constraint(_Anything):  # type: ignore[misc]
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
    """Matches the first alternative that fits. One that fails leaves nothing bound.

    Where dynamic dimensions leave several open, the run-time check allows each of them.
    """

    def __init__(self, *alternatives: Any) -> None:
        self.alternatives = alternatives

    def match(self, value: Any, bindings: Bindings) -> bool:
        before, equations = bindings.values, bindings.equations
        fitting: list[tuple[dict[Any, Any], list[Equation]]] = []
        for alternative in self.alternatives:
            bindings.values, bindings.equations = dict(before), []
            if bindings.match(alternative, value):
                fitting.append((bindings.values, bindings.equations))
                if not bindings.equations:
                    break
        bindings.values, bindings.equations, bindings.reason = before, equations, ""
        if len(fitting) == 1:
            bindings.values = fitting[0][0]
            equations += fitting[0][1]
        elif fitting:
            self._merge(fitting, value, bindings)
        return bool(fitting)

    def _merge(self, fitting: list[Any], value: Any, bindings: Bindings) -> None:
        """Keep what the open alternatives agree on, and require that one of them holds."""
        added = [
            {var: map_tree(_key, x) for var, x in values.items() if var not in bindings.values}
            for values, _ in fitting
        ]
        if any(other != added[0] for other in added):
            raise VerificationError(
                f"{value!r} is too dynamic to choose among {self!r}, whose variables differ; "
                "use a relation"
            )
        bindings.values = fitting[0][0] | bindings.values
        if all(equations for _, equations in fitting):
            alternatives = tuple(tuple(equations) for _, equations in fitting)
            bindings.equations.append(Equation(repr(self), alternatives))

    def __repr__(self) -> str:
        return " | ".join(map(_shown, self.alternatives))


def _key(value: Any) -> Any:
    return value.key() if isinstance(value, Dimension) else exact_key(value)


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
            bindings.source = None
            if not isinstance(built, type) and self.match(built, bindings):
                return built
        return super().build(bindings)

    def __repr__(self) -> str:
        return " & ".join(map(_shown, self.parts))


class Var(Constraint):
    """A dtype, type, rank, shape, dimension or parameter that is the same wherever it appears."""

    def __init__(self, name: str, constraint: Any = None) -> None:
        self.name = name
        self.constraint = AnyType() if constraint is None else constraint

    def match(self, value: Any, bindings: Bindings) -> bool:
        if self not in bindings.values:
            if not bindings.match(self.constraint, value):
                bindings.reason = f": {self.name} must be {_shown(self.constraint)}"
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
    if not isinstance(bound, Dimension) or bound.size is not None:
        return bound
    if isinstance(value, Dimension) and value.size is None:
        return value if value.is_outer and not bound.is_outer else bound
    return value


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
        shape = tuple(
            Dimension(size, bindings.source, axis) for axis, size in enumerate(value.shape)
        )
        parts = (self.element, value.element), (self.rank, len(shape)), (self.shape, shape)
        return all(pattern is None or bindings.match(pattern, part) for pattern, part in parts)

    def build(self, bindings: Bindings) -> Any:
        element = _plain(bindings.build(self.element))
        if not isinstance(element, Scalar) or (self.shape is None and self.rank is None):
            return super().build(bindings)
        if self.shape is None:
            return element[(None,) * bindings.build(self.rank)]
        return element[bindings.build(self.shape)]

    def __repr__(self) -> str:
        parts = [_shown(part) for part in (self.element, self.shape) if part is not None]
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
