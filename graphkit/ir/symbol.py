"""Symbols, their metadata, and the table through which operators on them find their ops."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol, TypeAlias, TypeVar

import numpy as np

from graphkit.ir.errors import Location, UnsupportedError
from graphkit.ir.types import Array, DType, NDArray, Scalar, TupleType, Type

if TYPE_CHECKING:
    from graphkit.ir.op import Op

Value: TypeAlias = "Sym | complex | np.generic | NDArray"
F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound="Metadata")


class Viewpoint(Protocol):
    """A position in a program, from which definitions may have gone stale."""

    def is_current(self, sym: Sym) -> bool: ...


active_builder: ContextVar[Any] = ContextVar("builder", default=None)
viewpoint: ContextVar[Viewpoint | None] = ContextVar("viewpoint", default=None)
tick = itertools.count().__next__

# Keyed by a function (`operator.add`, `np.sum`), or by a string for an array's attribute.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}


def implements(*keys: Any) -> Callable[[F], F]:
    """Stage calls of these functions on symbols with the decorated function.

    A string names an array attribute: the decorated function gets the symbol and returns its value.
    """

    def register(function: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(keys, function))
        return function

    return register


class Scope:
    """The identity of a block, which its symbols point at. `builder` is None once it is closed."""

    __slots__ = ("builder", "owner", "time", "unknown_writes")

    def __init__(self, builder: Any, unknown_writes: bool = False) -> None:
        self.builder = builder
        self.owner = builder.token if builder else None
        self.time = tick()
        self.unknown_writes = unknown_writes


class Metadata:
    """The base of facts attached to symbols. Each subclass is one kind.

    A kind that `survives` passes to a symbol's mirror and to its replacement. Any other describes
    one program only.
    """

    survives: ClassVar[bool] = False


def _unary(key: Any) -> Callable[[Sym], Sym]:
    return lambda self: IMPLEMENTATIONS[key](self)


def _binary(key: Any) -> Callable[[Sym, Value], Sym]:
    return lambda self, other: IMPLEMENTATIONS[key](self, other)


def _family(name: str) -> tuple[Callable[[Sym, Value], Sym], ...]:
    """An operator's plain, reflected and in-place methods."""
    key, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return _binary(key), lambda self, other: IMPLEMENTATIONS[key](other, self), _binary(in_place)


class Sym:
    """The value of one statement, or an input of a block. It acts like the value that it names.

    `id` stays the same when a transformer mirrors the symbol. `time` orders the symbols of one
    program as they are declared, with an op's blocks before the op. An input's `op` is `Input()`.
    """

    __slots__ = ("id", "location", "metadata", "name", "op", "scope", "time", "type")
    __match_args__ = ("definition",)

    def __init__(
        self, type: Type, op: Op, scope: Scope, name: str = "", location: Location | None = None
    ) -> None:
        self.id = self.time = tick()
        self.type = type
        self.op = op
        self.scope = scope
        self.name = name
        self.location = location
        self.metadata: dict[Any, Metadata] | None = None

    @property
    def definition(self) -> Op | None:
        """`op`, unless a write has come between it and the statement that a pass is visiting."""
        view = viewpoint.get()
        return self.op if view is None or view.is_current(self) else None

    def get(self, kind: type[M]) -> M | None:
        return self.metadata.get(kind) if self.metadata else None  # type: ignore[return-value]

    def set(self, fact: Metadata) -> None:
        self.metadata = {**(self.metadata or {}), type(fact): fact}

    def inherit(self, old: Sym) -> None:
        """Take the place of `old`: its id, name, location and surviving metadata."""
        self.id = old.id
        self.name = old.name
        self.location = old.location
        if old.metadata:
            kept = {kind: fact for kind, fact in old.metadata.items() if fact.survives}
            self.metadata = kept | (self.metadata or {})

    def __repr__(self) -> str:
        return f"%{self.name or self.id}"

    # ---- The symbol as an array ----

    @property
    def numeric(self) -> Scalar | Array:
        """`type`, for a symbol that must be a number or an array."""
        if isinstance(self.type, Scalar | Array):
            return self.type
        raise TypeError(f"{self} is a {self.type}, not a number or an array")

    @property
    def dtype(self) -> DType:
        return self.numeric.dtype

    @property
    def ndim(self) -> int:
        return len(self.numeric.shape)

    @property
    def shape(self) -> tuple[int | Sym, ...]:
        """An int for each static dimension, and a newly staged symbol for each dynamic one."""
        return tuple(IMPLEMENTATIONS[len](self, axis) for axis in range(self.ndim))

    def __getattr__(self, name: str) -> Any:
        if name not in IMPLEMENTATIONS:
            raise AttributeError(f"a symbol has no attribute {name!r}")
        return IMPLEMENTATIONS[name](self)

    def __getitem__(self, index: Any) -> Sym:
        return IMPLEMENTATIONS[operator.getitem](self, index)  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, value: Value) -> None:
        IMPLEMENTATIONS[operator.setitem](self, index, value)

    def __len__(self) -> int:
        if isinstance(self.type, TupleType):
            return len(self.type.items)
        if not self.ndim:
            raise TypeError("len() of unsized object")
        size = self.numeric.shape[0]
        if size is None:
            raise TypeError(f"the length of {self} is dynamic; use its shape[0]")
        return size

    def __iter__(self) -> Iterator[Sym]:
        return (self[position] for position in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return IMPLEMENTATIONS[np.ufunc](ufunc, method, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return IMPLEMENTATIONS[operator.call](function, *args, **kwargs)

    def _needs_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            f"{self} has no value until the program runs",
            "Use gk.stage or gk.jit, which read Python's own control flow, or builders such as "
            "ops.cond, ops.for_loop and ops.zeros.",
        )

    def _value(self) -> Any:
        """While staging, the value that this symbol has for the example arguments, if any."""
        builder = active_builder.get()
        if builder is None or builder.specialise is None:
            self._needs_value()
        return builder.specialise(self)

    def __bool__(self) -> bool:
        return bool(self._value())

    def __index__(self) -> int:
        return operator.index(self._value())

    __float__ = __complex__ = __array__ = _needs_value

    __add__, __radd__, __iadd__ = _family("add")
    __sub__, __rsub__, __isub__ = _family("sub")
    __mul__, __rmul__, __imul__ = _family("mul")
    __truediv__, __rtruediv__, __itruediv__ = _family("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _family("floordiv")
    __mod__, __rmod__, __imod__ = _family("mod")
    __pow__, __rpow__, __ipow__ = _family("pow")
    __matmul__, __rmatmul__, __imatmul__ = _family("matmul")
    __and__, __rand__, __iand__ = _family("and")
    __or__, __ror__, __ior__ = _family("or")
    __xor__, __rxor__, __ixor__ = _family("xor")
    __lshift__, __rlshift__, __ilshift__ = _family("lshift")
    __rshift__, __rrshift__, __irshift__ = _family("rshift")
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(operator.abs), _unary(operator.invert)

    def __eq__(self, other: object) -> Any:
        return _compare(operator.eq, self, other)

    def __ne__(self, other: object) -> Any:
        return _compare(operator.ne, self, other)

    __hash__ = object.__hash__


def _compare(relation: Any, left: Sym, right: object) -> Any:
    if not isinstance(right, Sym | int | float | complex | np.generic | np.ndarray):
        return NotImplemented
    builder = active_builder.get()
    if builder is not None and builder.tracing:
        return IMPLEMENTATIONS[relation](left, right)
    comparison = Comparison(relation, left, right)
    if builder is not None:
        builder.comparisons[id(comparison)] = comparison
    return comparison


class Comparison(Sym):
    """`a == b` or `a != b`: identity as a truth value, and a staged op as anything else."""

    __slots__ = ("__weakref__", "operands", "relation", "staged")

    def __init__(self, relation: Any, left: Sym, right: object) -> None:
        self.relation = relation
        self.operands = (left, right)
        self.staged: Sym | None = None

    def stage(self) -> Sym:
        if self.staged is None:
            self.staged = IMPLEMENTATIONS[self.relation](*self.operands)
        return self.staged

    def __bool__(self) -> bool:
        return (self.operands[0] is self.operands[1]) == (self.relation is operator.eq)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.stage(), name)

    def __repr__(self) -> str:
        return f"{self.relation.__name__}{self.operands}"
