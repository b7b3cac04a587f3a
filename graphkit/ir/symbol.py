"""Symbols, which act like the values that they name, and their metadata."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol, TypeAlias, TypeVar

import numpy as np

from graphkit.ir import registry
from graphkit.ir.errors import Location, UnsupportedError
from graphkit.ir.implementations import IMPLEMENTATIONS, MEMBERS, Attributes, member_of
from graphkit.ir.types import Array, DType, NDArray, Numeric, Scalar, TupleType, Type

if TYPE_CHECKING:
    from graphkit.ir.op import Op

Value: TypeAlias = "Sym | complex | np.generic | NDArray"
M = TypeVar("M", bound="Metadata")


class Viewpoint(Protocol):
    """A position in a program, from which definitions may have gone stale."""

    def is_current(self, sym: Sym) -> bool: ...


active_builder: ContextVar[Any] = ContextVar("builder", default=None)
viewpoint: ContextVar[Viewpoint | None] = ContextVar("viewpoint", default=None)
tick = itertools.count().__next__

ARITHMETIC = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"}
ARITHMETIC |= {"and", "or", "xor", "lshift", "rshift"}
# With the one that the right operand is asked for.
COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_OPERATORS = {name.strip("_"): x for name, x in vars(operator).items() if name.startswith("__")}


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
    one program only. One that is `printed` is part of the program's text.
    """

    survives: ClassVar[bool] = False
    printed: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.printed is True:
            registry.register(cls)


def own_member(value: Any, name: str) -> Any:
    """What `methods` has given to a symbol's type under this name, bound to it, or None."""
    member = member_of(value.type, name) if MEMBERS and isinstance(value, Sym) else None
    bind = getattr(member, "__get__", None)
    return member if bind is None else bind(value, Sym)


def by_members(name: str, *operands: Any) -> Any:
    """What its operands' types make of an operator such as "add" or "iadd", as Python asks them."""
    plain = name.removeprefix("i") if name[1:] in ARITHMETIC else name
    ways = [(way, operands) for way in dict.fromkeys([name, plain])]
    if plain in ARITHMETIC or plain in COMPARISONS:
        ways.append((COMPARISONS.get(plain, f"r{plain}"), operands[::-1]))
    for way, (owner, *others) in ways:
        method = own_member(owner, f"__{way}__")
        if method is not None and (result := method(*others)) is not NotImplemented:
            return result
    if name != "ne" or (equal := by_members("eq", *operands)) is NotImplemented:
        return NotImplemented
    return operate("eq", equal, False) if isinstance(equal.type, Scalar) else ~equal


def operate(name: str, *operands: Any) -> Any:
    """Stage one of Python's operators."""
    for x in operands if MEMBERS else ():
        if isinstance(x, Sym) and not isinstance(x.type, Numeric):
            if (result := by_members(name, *operands)) is not NotImplemented:
                return result
            break
    return IMPLEMENTATIONS[_OPERATORS[name]](*operands)


def _unary(name: str) -> Callable[[Sym], Sym]:
    return lambda self: operate(name, self)


def _binary(name: str) -> Callable[[Sym, Value], Sym]:
    return lambda self, other: operate(name, self, other)


def _family(name: str) -> tuple[Callable[[Sym, Value], Sym], ...]:
    """An operator's plain, reflected and in-place methods."""
    return _binary(name), lambda self, other: operate(name, other, self), _binary(f"i{name}")


_NUMERIC = Scalar, Array


class Sym(Attributes):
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
            self.inherit_metadata(old)

    def inherit_metadata(self, old: Sym) -> None:
        """Take the surviving metadata of `old`, of the kinds that this symbol does not have."""
        if old.metadata:
            kept = {kind: fact for kind, fact in old.metadata.items() if fact.survives}
            self.metadata = kept | (self.metadata or {})

    def __repr__(self) -> str:
        return f"%{self.name or self.id}"

    # ---- The symbol as an array ----

    @property
    def numeric(self) -> Scalar | Array:
        """`type`, for a symbol that must be a number or an array."""
        if isinstance(self.type, _NUMERIC):
            return self.type
        raise TypeError(f"{self} is a {self.type}, not a number or an array")

    def _has_own(self, name: str) -> bool:
        return not isinstance(self.type, Numeric) and member_of(self.type, name) is not None

    @property
    def dtype(self) -> DType:
        return own_member(self, "dtype") if self._has_own("dtype") else self.numeric.dtype

    @property
    def ndim(self) -> int:
        return own_member(self, "ndim") if self._has_own("ndim") else len(self.numeric.shape)

    @property
    def shape(self) -> tuple[int | Sym, ...]:
        """An int for each static dimension, and a newly staged symbol for each dynamic one."""
        if self._has_own("shape"):
            return own_member(self, "shape")  # type: ignore[no-any-return]
        return tuple(IMPLEMENTATIONS[len](self, axis) for axis in range(self.ndim))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def _attribute(self, name: str) -> Any:
        if self._has_own(name):
            return own_member(self, name)
        if name not in IMPLEMENTATIONS:
            raise AttributeError(f"a symbol has no attribute {name!r}")
        return IMPLEMENTATIONS[name](self)

    def __getitem__(self, index: Any) -> Sym:
        return operate("getitem", self, index)  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, value: Value) -> None:
        operate("setitem", self, index, value)

    def __len__(self) -> int:
        if self._has_own("__len__"):
            return own_member(self, "__len__")()  # type: ignore[no-any-return]
        if isinstance(self.type, TupleType):
            return len(self.type.items)
        if not self.ndim:
            raise TypeError("len() of unsized object")
        size = self.numeric.shape[0]
        if size is None:
            raise TypeError(f"the length of {self} is dynamic; use its shape[0]")
        return size

    def __iter__(self) -> Iterator[Sym]:
        if self._has_own("__iter__"):
            return own_member(self, "__iter__")()  # type: ignore[no-any-return]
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
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __neg__, __pos__ = _unary("neg"), _unary("pos")
    __abs__, __invert__ = _unary("abs"), _unary("invert")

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
        return operate(relation.__name__, left, right)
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
            self.staged = operate(self.relation.__name__, *self.operands)
        return self.staged

    def __bool__(self) -> bool:
        return (self.operands[0] is self.operands[1]) == (self.relation is operator.eq)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.stage(), name)

    def _attribute(self, name: str) -> Any:
        return getattr(self.stage(), name)

    def __repr__(self) -> str:
        return f"{self.relation.__name__}{self.operands}"
