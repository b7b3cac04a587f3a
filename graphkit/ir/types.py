"""Types: NumPy's scalars and arrays, Python's weak scalars, tuples, and a base for DSLs."""

from __future__ import annotations

import functools
import threading
import weakref
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeAlias, dataclass_transform

import numpy as np

from graphkit.ir import registry
from graphkit.ir.errors import VerificationError
from graphkit.ir.forks import in_forked_child
from graphkit.ir.hints import annotations_of
from graphkit.ir.trees import exact_key

DType: TypeAlias = np.dtype[Any]
NDArray: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int | None, ...]

_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}
_WEAK_NAMES = {"b": "pybool", "i": "index", "f": "pyfloat", "c": "pycomplex"}


class _Interned(type):
    """Equal types are one object, so comparing and hashing them costs nothing."""

    _instances: ClassVar[weakref.WeakValueDictionary[Any, Any]] = weakref.WeakValueDictionary()
    _lock = threading.RLock()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        instance = super().__call__(*args, **kwargs)
        key = (cls, exact_key(instance.parameters))
        with cls._lock:
            return cls._instances.setdefault(key, instance)


@in_forked_child
def _unlock() -> None:
    _Interned._lock = threading.RLock()


@dataclass_transform(eq_default=False, frozen_default=True)
class Type(metaclass=_Interned):
    """The base of all types. A subclass lists its parameters as annotated fields."""

    _field_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if any(name in ("parameters", "mutable") for name in annotations_of(cls)):
            raise TypeError(f"{cls.__name__}: `parameters` and `mutable` cannot name a field")
        dataclass(frozen=True, eq=False, repr=False)(cls)
        cls._field_names = tuple(field.name for field in fields(cls))  # type: ignore[arg-type]
        registry.register(cls)

    @functools.cached_property
    def mutable(self) -> bool:
        """Whether values can be written to, so that it matters which of them are the same."""
        return True

    @property
    def parameters(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self._field_names)

    def accepts(self, value: object) -> bool:
        """Whether a run-time value has this type."""
        return True

    def stage_field(self, value: Any, name: str) -> Any:
        """Emit the part of the symbol `value` that a field describes, for run-time checks.

        That is an array for a field that holds an array type, and a size for one that holds None.
        """
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parameters

    def __repr__(self) -> str:
        return f"{registry.name_of(type(self))}({', '.join(map(repr, self.parameters))})"


class Numeric(Type):
    """What scalars and arrays have in common."""

    dtype: DType

    def __post_init__(self) -> None:
        dtype = np.dtype(self.dtype)
        if dtype.kind not in "biufc":
            raise TypeError(f"dtype {dtype} is not supported; use a boolean or numeric dtype")
        object.__setattr__(self, "dtype", np.dtype(dtype.str))  # `long long` is `long`.

    @functools.cached_property
    def kind(self) -> str:
        """NumPy's dtype kind: one of b, i, u, f and c."""
        return self.dtype.kind


def dtype_name(dtype: DType) -> str:
    name = "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"
    return name if dtype.isnative else f"{name}_swapped"


class Scalar(Numeric):
    """A NumPy scalar or, if `weak`, a Python one. Subscript it to get an array type."""

    weak: bool = False

    @functools.cached_property
    def mutable(self) -> bool:
        return False

    @property
    def shape(self) -> Shape:
        return ()

    @property
    def element(self) -> Scalar:
        return self

    @functools.cached_property
    def python(self) -> type:
        """The class of the values, which also converts to them."""
        return _PYTHON_TYPES[self.kind] if self.weak else self.dtype.type

    def accepts(self, value: object) -> bool:
        if self.weak:
            return type(value) is self.python
        return isinstance(value, np.generic) and value.dtype == self.dtype

    def __getitem__(self, shape: int | Shape | None) -> Array:
        return Array(self.dtype, shape if isinstance(shape, tuple) else (shape,))

    def __repr__(self) -> str:
        return _WEAK_NAMES[self.kind] if self.weak else dtype_name(self.dtype)


class Array(Numeric):
    """A NumPy array. A dimension of `None` is known only at run time."""

    shape: Shape

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.shape) > 64 or any(isinstance(n, int) and n >= 2**63 for n in self.shape):
            raise VerificationError.of(ValueError("NumPy has no arrays of such a shape"))
        for size in self.shape:
            if size is not None and not (isinstance(size, int | np.integer) and size >= 0):
                raise TypeError(f"a dimension is an int of at least 0 or None, not {size!r}")
        object.__setattr__(self, "shape", tuple(n if n is None else int(n) for n in self.shape))

    @functools.cached_property
    def element(self) -> Scalar:
        return scalar_type(self.dtype)

    @property
    def size(self) -> int | None:
        """The number of elements, if it is static."""
        return static_size(self.shape)

    def accepts(self, value: object) -> bool:
        return (
            isinstance(value, np.ndarray)
            and type(value) in ARRAY_CLASSES
            and value.dtype == self.dtype
            and value.ndim == len(self.shape)
            and all(n is None or n == size for n, size in zip(self.shape, value.shape))
        )

    def __repr__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{dtype_name(self.dtype)}[{sizes}]"


class TupleType(Type):
    """Several values as one. The empty tuple is `unit`, the type of a statement with no value."""

    items: tuple[Type, ...]

    @functools.cached_property
    def mutable(self) -> bool:
        return any(item.mutable for item in self.items)

    def accepts(self, value: object) -> bool:
        if not isinstance(value, tuple):
            return value is None and not self.items
        return len(value) == len(self.items) and all(
            item.accepts(part) for item, part in zip(self.items, value)
        )

    def __repr__(self) -> str:
        return repr(self.items)


class GeneratorType(Type):
    """A `np.random.Generator`."""

    def accepts(self, value: object) -> bool:
        return isinstance(value, np.random.Generator)


class RandomStateType(Type):
    """A `np.random.RandomState`, such as the one behind `np.random.rand`."""

    def accepts(self, value: object) -> bool:
        return type(value) is np.random.RandomState


class Text(Type):
    """A string that is known only at run time."""

    def blank(self) -> str:
        return ""

    @functools.cached_property
    def mutable(self) -> bool:
        return False

    def accepts(self, value: object) -> bool:
        return isinstance(value, str)


class PythonObject(Type):
    """An object that a program only hands to opaque calls."""

    @functools.cached_property
    def mutable(self) -> bool:
        return False


def holds_memory(type: Type) -> bool:
    """Whether it is a container of mutable values, as a type says by its `holds_memory`."""
    return getattr(type, "holds_memory", False) is True


# Other subclasses change what operators mean.
ARRAY_CLASSES = (np.ndarray, np.memmap)


@functools.cache
def scalar_type(dtype: Any) -> Scalar:
    """The type of one element of an array of `dtype`."""
    return Scalar(np.dtype(dtype).newbyteorder("="))


bool_ = scalar_type("?")
i8, i16, i32, i64 = (scalar_type(f"i{size}") for size in (1, 2, 4, 8))
u8, u16, u32, u64 = (scalar_type(f"u{size}") for size in (1, 2, 4, 8))
f16, f32, f64 = (scalar_type(f"f{size}") for size in (2, 4, 8))
c64, c128 = (scalar_type(f"c{size}") for size in (8, 16))
pybool, index, pyfloat, pycomplex = (Scalar(t.dtype, True) for t in (bool_, i64, f64, c128))
unit = TupleType(())

WEAK_TYPES = {t.python: t for t in (pybool, index, pyfloat, pycomplex)}


def type_of(value: object) -> Type:
    """The most static type of a run-time value."""
    weak = WEAK_TYPES.get(type(value))
    if weak is not None:
        return weak
    if isinstance(value, np.generic):
        return scalar_type(value.dtype)
    if isinstance(value, np.ndarray) and type(value) in ARRAY_CLASSES:
        return Array(value.dtype, value.shape)
    if isinstance(value, tuple):
        return TupleType(tuple(map(type_of, value)))
    if type(value).__module__.startswith("numpy.random"):  # Which NumPy imports lazily.
        for stream in GeneratorType(), RandomStateType():
            if stream.accepts(value):
                return stream
    raise TypeError(
        f"a value of type {type(value).__name__} is not supported; "
        "pass a number or a plain NumPy array (np.asarray converts)"
    )


def static_size(shape: Shape) -> int | None:
    size = 1
    for length in shape:
        if length is None:
            return 0 if 0 in shape else None
        size *= length
    return size


def refines(specific: Type, general: Type) -> bool:
    """Whether `specific` is `general` with, at most, more of its dimensions known."""
    if specific is general:
        return True
    if isinstance(specific, TupleType) and isinstance(general, TupleType):
        return len(specific.items) == len(general.items) and all(
            map(refines, specific.items, general.items)
        )
    both = isinstance(specific, Array) and isinstance(general, Array)
    return both and join(specific, general) is general


def join(a: Type, b: Type) -> Type | None:
    """The type of a variable that holds an `a` on one path and a `b` on another, if any."""
    if a is b:
        return a
    if not isinstance(a, Scalar | Array) or not isinstance(b, Scalar | Array):
        return None
    if isinstance(a, Array) and isinstance(b, Array):
        if a.dtype != b.dtype or len(a.shape) != len(b.shape):
            return None
        return Array(a.dtype, tuple(m if m == n else None for m, n in zip(a.shape, b.shape)))
    if a.shape or b.shape:
        return None
    x, y = a.element, b.element
    dtype = np.result_type(*(t.python(0) if t.weak else t.dtype for t in (x, y)))
    return Scalar(dtype, x.weak and y.weak)
