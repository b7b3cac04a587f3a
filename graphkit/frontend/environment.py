"""What staging reads from outside the function: arguments, globals, closures and attributes.

Each read is recorded as a line of Python that repeats it and a test that it still gives the same
kind of thing. Arrays, and numbers that vary, become inputs of the program. `jit` turns the record
into the check that a compiled kernel fits a call.
"""

from __future__ import annotations

import collections
import enum
import itertools
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphkit.frontend.decisions import decisions
from graphkit.frontend.libraries import called_directly, wraps_python
from graphkit.frontend.policy import Policy
from graphkit.frontend.sameness import state_of
from graphkit.frontend.standins import External, Known
from graphkit.ir import Array, Constraint, Op, Program, Sym, Type, UnsupportedError, type_of
from graphkit.ir.builder import Builder
from graphkit.ir.types import WEAK_TYPES, PythonObject
from graphkit.ops.containers import Bytes, Text
from graphkit.ops.containers.container_types import DICT_KINDS

MAX_ITEMS = 1024
_FEW_ITEMS, _FEW_KEYS = 64, 8
_CONTAINERS = (list, set, collections.deque, *DICT_KINDS.values())
_MAX_LINES = 20_000
_STREAMS = "numpy.random._generator", "numpy.random.mtrand"
_BUILT_IN = (str, bytes, range, frozenset, np.dtype, slice)
# One such object may come up again by chance, so its identity does not say where it was read.
_SHARED = (int, type, Type, types.NoneType, types.ModuleType, enum.Enum)
_OWN = (Type, Op, Constraint, Program, enum.Enum, types.ModuleType, np.finfo, np.iinfo)


class ArgumentError(TypeError):
    """An argument is of a kind that no kernel takes."""


class Outside:
    def __init__(self, builder: Builder, policy: Policy | None) -> None:
        self.builder, self.policy = builder, policy
        self.lines: list[str] = []
        """Statements that read a value, and `assert`-like tests, which start with "if not"."""
        self.constants: dict[str, Any] = {}
        self.inputs: dict[Sym, str] = {}
        self.examples: dict[Sym, Any] = {}
        self.hidden: dict[Sym, Any] = {}
        self.at_run_time: Callable[[External, str], Any]
        """Makes an input of a container."""
        self._reads: list[External] = []
        self._seen: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._origins: dict[int, list[External]] = {}
        """For the id of each staged value in `_seen`, the reads that gave it."""

    def constant(self, value: Any) -> str:
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self.constants[name] = value
        return name

    def fixed(self, value: Any) -> External:
        """An object that is known to stay the same one, though its attributes may change."""
        return External(value, self.constant(value), (id(value),))

    def origin(self, staged: Any) -> External | None:
        """The read that a staged value came from, for code that depends on more than its value."""
        if isinstance(staged, External):
            return staged
        reads = self._origins.get(id(staged), [])
        for other in reads[1:]:  # Staging cannot tell which of them it has.
            self.require(f"{other.variable} is {reads[0].variable}")
        return reads[0] if reads else None

    def sites(self, staged: Any) -> set[Hashable]:
        """Those of the reads that gave a known container."""
        return {("outside", read.path) for read in self._origins.get(id(staged), ())}

    def vary(self, number: Any) -> bool:
        """Have a number that was read be an input from now on. True if it was not."""
        assert self.policy is not None
        paths = {x.path for x in self._reads if x.value is number} - self.policy.varying
        self.policy.varying |= paths
        return bool(paths)

    def object_input(self, found: External) -> Sym:
        """An input for an object itself."""
        sym = self.builder.program_input(PythonObject(), type(found.value).__name__.lower())
        self.inputs[sym] = found.variable
        return sym

    def require_sharing(self, found: External) -> list[External]:
        """Require that the same other reads give this object as now, and return those."""
        alike = [x for x in self._reads if type(x.value) is type(found.value) and x is not found]
        for other in alike:
            self.require(
                f"{other.variable} is {'not ' * (other.value is not found.value)}{found.variable}"
            )
        return [x for x in alike if x.value is found.value]

    def holder_of(self, staged: Any, name: str) -> External:
        """What has the attribute `name` of a value of a user's class, such as a named tuple."""
        if (found := self.origin(staged)) is not None:
            return found
        if not isinstance(staged, tuple):
            return self.fixed(staged)
        kind = type(staged)
        reads = [x for group in self._origins.values() for x in group if type(x.value) is kind]
        if any(self.has_own(read, name) for read in reads):  # A branch may have copied that one.
            raise UnsupportedError(
                f"a {kind.__name__} with its own .{name} cannot be copied or chosen at run time",
                "Read the attribute first, or make it a field.",
            )
        return self.fixed(kind)

    def has_own(self, staged: Any, name: str) -> bool:
        """Whether a value has an attribute of its own, which hides that of its class."""
        found = self.origin(staged)
        if found is None or not hasattr(found.value, "__dict__"):
            return False
        present = name in vars(found.value)
        self.require(f"{name!r} {'not ' * (not present)}in {found.variable}.__dict__")
        return present

    def identical(self, a: Any, b: Any) -> bool:
        """`a is b`. A staged value may be a copy, so the record tests the objects that it read."""
        first, second = self.origin(a), self.origin(b)
        if first is None and second is None:
            return a is b
        first, second = first or self.fixed(a), second or self.fixed(b)
        same = first.value is second.value
        self.require(f"{first.variable} is {'not ' * (not same)}{second.variable}")
        return same

    def require(self, test: str) -> None:
        line = f"if not ({test}): return MISS"
        if line not in self._seen:
            self._seen[line] = None
            self.lines.append(line)

    def read(
        self, source: str, path: tuple[Hashable, ...], value: Any, name: str, argument: bool = False
    ) -> Any:
        """The staged form of `value`, which the Python expression `source` gives."""
        if source not in self._seen:
            variable = f"v{len(self.lines)}"
            self.lines.append(f"{variable} = {source}")
            found = External(value, variable, path, argument)
            self._reads.append(found)
            self._seen[source] = staged = self._admit(found, name)
            if not isinstance(value, _SHARED):
                self._origins.setdefault(id(staged), []).append(found)
        return self._seen[source]

    def attribute(self, owner: External, name: str, value: Any) -> Any:
        source = f"getattr({owner.variable}, {name!r})"
        return self.read(source, (*owner.path, name), value, name)

    def detach(self, array: Sym) -> Sym:
        """An input for the object of an array from outside. The kernel gets a view of its own."""
        variable = self.inputs[array]
        at = next(at for at, line in enumerate(self.lines) if line.startswith(f"{variable} = "))
        self.lines[at] += f"; {variable}_itself = {variable}"
        self.lines.append(f"{variable} = {variable}.view()")
        for other, value in self.examples.items():
            if other is not array and isinstance(value, np.ndarray):
                if value is self.examples[array]:
                    raise UnsupportedError(
                        "an array that is passed twice cannot be given a shape", "Use reshape."
                    )
                self.require(f"{self.inputs[other]} is not {variable}_itself")
        itself = self.builder.program_input(PythonObject(), f"{array.name}_itself")
        self.inputs[itself] = f"{variable}_itself"
        return itself

    def replace(self, change: Callable[[Any], Any]) -> None:
        """Change the staged form of all that has been read."""
        self._seen = {source: change(staged) for source, staged in self._seen.items()}

    def pin(self, external: External) -> Any:
        """The object itself, for code that depends on which one it is."""
        self.require(f"{external.variable} is {self.constant(external.value)}")
        return external.value

    def _require_state(self, variable: str, value: Any, may_change: bool = False) -> None:
        """Require a value that behaves as `value` does now."""
        same, state = self.constant(value), self.constant(state_of(value))
        test = f"{self.constant(state_of)}({variable}) == {state}"
        if may_change:
            self.require(test)
        elif type(value) in (str, bytes, int):
            kind = self.constant(type(value))
            self.require(
                f"{variable} is {same} or type({variable}) is {kind} and {variable} == {same}"
            )
        else:
            self.require(f"{variable} is {same} or {test}")

    def _admit(self, found: External, name: str) -> Any:
        value, variable = found.value, found.variable
        kind = type(value)
        if kind is Known:
            return value.value
        if isinstance(value, Type) and found.argument and self.policy is None:
            return self.input(found, value, name)
        if value is None or value is ... or (kind is bool and self.policy is not None):
            return self.pin(found)
        if isinstance(value, types.FunctionType) and not called_directly(value):
            if found.path:  # The function that is compiled is the same one in every call.
                self.require(f"type({variable}) is {self.constant(kind)}")
                self.require(f"{variable}.__globals__ is {self.constant(value.__globals__)}")
            self.require(f"{variable}.__code__ is {self.constant(value.__code__)}")
            return found
        if kind in (str, bytes) and self._is_late_text(found):
            self.require(f"type({variable}) is {self.constant(kind)}")
            return self.input(found, Text() if kind is str else Bytes(), name)
        if isinstance(value, _BUILT_IN) and not isinstance(value, enum.Enum):
            self._require_state(variable, value, isinstance(value, slice | np.dtypes.VoidDType))
            return value
        if kind is types.ModuleType:
            return self.pin(found)
        self.require(f"type({variable}) is {self.constant(kind)}")
        if kind in _CONTAINERS and self.is_late_container(found):
            return self.at_run_time(found, name)
        if kind is set:  # No copy would be sure to iterate in its order, so staging uses this one.
            self._require_state(self.constant(value), value, may_change=True)
            self._require_state(variable, value)
            return value
        if kind in WEAK_TYPES or isinstance(value, np.generic):
            return self._scalar(found, name)
        if isinstance(value, tuple) or kind in (list, dict):
            return self._container(found, name)
        if isinstance(value, (type, *_OWN)) or called_directly(value):
            owner = getattr(value, "__self__", None)
            if isinstance(owner, list | dict):  # The contents would not be recorded.
                raise _refusal(found, f"{name} is a method of a {type(owner).__name__}")
            if isinstance(owner, np.void):
                self._require_state(f"{variable}.__self__", owner, may_change=True)
            if isinstance(
                value, types.BuiltinMethodType | types.MethodType
            ):  # It may be made on each use.
                self.require(f"{variable} == {self.constant(value)}")
            else:
                self.pin(found)
            return self.fixed(value) if wraps_python(value) else value
        if kind is types.MethodWrapperType and isinstance(value.__self__, list | dict):
            self._require_state(f"{variable}.__self__", value.__self__, may_change=True)
        is_data = hasattr(kind, "__array__") or isinstance(value, int | float | list | set)
        if is_data or kind.__module__.startswith((*_STREAMS, "array", "collections")):
            return self._array(found, name)
        return found

    def _is_late_text(self, found: External) -> bool:
        decided, site = decisions(), ("outside", found.path)
        if self.policy is None or not decided.eager or not _starts_at_argument(found.path):
            return False
        if site in decided.late or self.policy.is_data(found.path, found.value):
            decided.is_used = True
            return True
        decided.texts[id(found.value)] = site
        return False

    def is_late_container(self, found: External) -> bool:
        """A short one is taken apart, unless it is an argument that holds data."""
        value, decided = found.value, decisions()
        if type(value) is list:
            is_given = _starts_at_argument(found.path)
            is_data = _holds_data(value) and (is_given or len(value) > _FEW_ITEMS)
        elif type(value) in (dict, set):
            keys = list(itertools.islice(value, 1))
            is_data = len(value) > _FEW_ITEMS and not isinstance(keys[0], str)
            is_data |= (
                _starts_at_argument(found.path) and len(value) > _FEW_KEYS and _holds_data(keys)
            )
        else:
            is_data = True
        is_late = is_data or len(value) > MAX_ITEMS or ("outside", found.path) in decided.late
        decided.is_used |= is_late
        return is_late and decided.eager

    def _scalar(self, found: External, name: str) -> Any:
        value = found.value
        is_number = not isinstance(value, np.generic) or value.dtype.kind in "biufc"
        if found.argument or (is_number and self.policy and self.policy.varies(found.path, value)):
            return self.input(found, self._type_of(found, name), name)
        is_record = isinstance(value, np.void)
        self._require_state(found.variable, value, may_change=is_record)
        return value.copy() if is_record else value

    def _type_of(self, found: External, name: str) -> Type:
        try:
            return type_of(found.value)
        except TypeError as error:
            raise _refusal(found, f"{name}: {error}{_advice(found.value)}") from None

    def _array(self, found: External, name: str) -> Sym:
        value, variable = found.value, found.variable
        type = self._type_of(found, name)
        if isinstance(type, Array):
            shape = self.policy.shape(found.path, value.shape) if self.policy else type.shape
            dtype = self.constant(value.dtype)
            tests = [f"({variable}.dtype is {dtype} or {variable}.dtype == {dtype})"]
            if None in shape:
                tests.append(f"{variable}.ndim == {len(shape)}")
                static = [(axis, size) for axis, size in enumerate(shape) if size is not None]
                tests += [f"{variable}.shape[{axis}] == {size}" for axis, size in static]
            else:
                tests.append(f"{variable}.shape == {shape}")
            self.require(" and ".join(tests))
            if value.__class__ is not np.ndarray:
                self.lines.append(f"{variable} = {self.constant(np.asarray)}({variable})")
            type = Array(type.dtype, shape)
        return self.input(found, type, name)

    def input(self, found: External, type: Type, name: str) -> Sym:
        sym = self.builder.program_input(type, name)
        self.inputs[sym] = found.variable
        if not isinstance(found.value, Type):
            self.examples[sym] = found.value
        # A cached kernel must not keep alive what it reached through an argument.
        if not found.argument and not (self.policy and _starts_at_argument(found.path)):
            self.hidden[sym] = found.value
        return sym

    def _container(self, found: External, name: str) -> Any:
        value, variable = found.value, found.variable
        if len(value) > MAX_ITEMS or len(self.lines) > _MAX_LINES or len(found.path) > 32:
            raise _refusal(found, f"{name} has too many items to compile; use np.asarray({name})")
        keys: Any = range(len(value))
        if isinstance(value, dict):
            keys = list(value)
            self._require_keys(variable, keys)
        else:
            self.require(f"len({variable}) == {len(value)}")
        items = [
            self.read(
                f"{variable}[{key if type(key) is int else self.constant(key)}]",
                (*found.path, key),
                value[key],
                f"{name}_{label}",
                found.argument,
            )
            for key, label in zip(keys, getattr(value, "_fields", keys))
        ]
        if isinstance(value, dict):
            return dict(zip(keys, items))
        if isinstance(type(value).__new__, types.FunctionType):  # It must not run a second time.
            return tuple.__new__(type(value), items)
        return type(value)(items)

    def _require_keys(self, variable: str, keys: list[Any]) -> None:
        names = [f"{variable}_{position}" for position in range(len(keys))]
        self.lines.append(f"[{', '.join(names)}] = {variable}")
        for name, key in zip(names, keys):
            self._require_state(name, key)


def _starts_at_argument(path: tuple[Hashable, ...]) -> bool:
    return bool(path) and str(path[0]).startswith(("args[", "kwargs["))


def _holds_data(items: Any) -> bool:
    """Whether a list starts with a number, in however many lists and tuples, or is empty."""
    while items and (type(items[0]) is list or isinstance(items[0], tuple)):
        if isinstance(items[0], tuple) and not all(_holds_data([x]) for x in items[0]):
            return False
        items = items[0]
    return not items or isinstance(items[0], int | float | complex | np.generic)


def _advice(value: Any) -> str:
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "names", None):
        return '. Pass each field as an array of its own, as in records["x"]'
    if getattr(dtype, "kind", "") in ("M", "m"):
        return '. Pass times as integers, as in times.view("i8")'
    return ""


def _refusal(found: External, problem: str) -> Exception:
    if found.argument:
        return ArgumentError(problem)
    return UnsupportedError(problem, "Convert it before the function is called.")
