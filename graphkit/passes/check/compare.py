"""Running a function so that all it does can be seen, and saying how two such runs differ."""

from __future__ import annotations

import contextlib
import copy
import enum
import io
import itertools
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphkit.ir import NDArray, Scalar, type_of
from graphkit.ir.brief import brief_repr, cut
from graphkit.ir.sharing import may_overlap
from graphkit.ir.trees import leaves, map_tree
from graphkit.ir.types import ARRAY_CLASSES, join

_ALIGNMENT = 64


@dataclass(frozen=True)
class Outcome:
    """What one call did. `sharing` has the pairs of values, by label, that share memory."""

    result: Any
    arguments: dict[str, Any] = field(default_factory=dict)
    sharing: frozenset[tuple[str, str]] = frozenset()
    printed: str = ""
    error: Exception | None = None

    def values(self) -> dict[str, Any]:
        """Each leaf of the result and of the arguments, by a label such as `result[1]`."""
        trees = {"result": self.result} | self.arguments
        return dict(pair for label, tree in trees.items() for pair in _labelled(tree, label))


def observe(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> Outcome:
    """Call `function` on copies of the arguments, and record what it does or raises."""
    args, kwargs = copy_arguments((tuple(args), dict(kwargs or {})))
    result = error = None
    with contextlib.redirect_stdout(io.StringIO()) as output, np.errstate(all="ignore"):
        try:
            result = function(*args, **kwargs)
        except Exception as raised:
            error = raised
    arguments = {f"argument {key}": value for key, value in (*enumerate(args), *kwargs.items())}
    returned = list(_labelled(result, "result"))
    given = [pair for label, tree in arguments.items() for pair in _labelled(tree, label)]
    pairs = itertools.chain(itertools.combinations(returned, 2), itertools.product(returned, given))
    sharing = frozenset((m, n) for (m, a), (n, b) in pairs if may_overlap(a, b) and np.size(a))
    # A result may be a view of a global array, which the next run can change.
    result = map_tree(lambda x: x.copy() if isinstance(x, np.ndarray) else x, result)
    return Outcome(result, arguments, sharing, output.getvalue(), error)


def copy_arguments(tree: Any) -> Any:
    """A deep copy in which arrays keep their strides, alignment, overlap and writeability."""
    found = [leaf for _, leaf in _labelled(tree, "")]
    arrays = {id(x): x for x in found if type(x) in ARRAY_CLASSES and not x.dtype.hasobject}
    copies = {id(x): x for x in found if _is_shared(x)}
    for group, low, high in _regions(list(arrays.values())):
        memory = np.zeros(high - low + _ALIGNMENT, np.uint8)
        shift = (low - _address(memory)) % _ALIGNMENT - low
        for old in group:
            new = np.ndarray(old.shape, old.dtype, memory, _address(old) + shift, old.strides)
            new[...] = old
            new.flags.writeable = old.flags.writeable
            copies[id(old)] = new
    return copy.deepcopy(tree, copies)


def _address(array: NDArray) -> int:
    return int(array.__array_interface__["data"][0])


def _regions(arrays: list[NDArray]) -> Iterator[tuple[list[NDArray], int, int]]:
    """The arrays in groups whose byte ranges meet, and the range of each group."""
    spans = [
        (*(np.lib.array_utils.byte_bounds(x) if x.size else (_address(x),) * 2), x) for x in arrays
    ]
    group: list[NDArray] = []
    start = end = 0
    for low, high, array in sorted(spans, key=lambda span: span[0]):
        if group and low >= end:
            yield group, start, end
            group = []
        start, end = (start, max(end, high)) if group else (low, high)
        group.append(array)
    if group:
        yield group, start, end


def _labelled(tree: Any, label: str, inside: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The leaves of containers and of plain objects' attributes."""
    if isinstance(tree, tuple | list | dict):
        items = tree.items() if isinstance(tree, dict) else enumerate(tree)
        parts = {f"{label}[{key!r}]": item for key, item in items}
    elif _is_shared(tree) or isinstance(tree, np.ndarray) or not (names := _attributes(tree)):
        yield label, tree
        return
    else:
        parts = {f"{label}.{name}": getattr(tree, name, None) for name in names}
    if id(tree) not in inside:
        for name, part in parts.items():
            yield from _labelled(part, name, (*inside, id(tree)))


def _attributes(value: Any) -> list[str]:
    slots = getattr(value, "__slots__", ())
    return [*getattr(value, "__dict__", ()), *([slots] if isinstance(slots, str) else slots)]


def _is_shared(value: Any) -> bool:
    """Whether a value is code or a constant, which both runs use as it is."""
    return callable(value) or isinstance(value, types.ModuleType | enum.Enum)


def difference(
    expected: Outcome,
    actual: Outcome,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    signed_zeros: bool = False,
    promotion: bool = True,
) -> str | None:
    """The first way in which `actual` differs from `expected`, in words, or None.

    Floats may differ by `atol + rtol * abs(expected)`. By default `rtol` is half the digits of the
    narrowest float in `expected`, and `atol` is `rtol` times their median size. With `promotion`,
    a scalar may have a wider type, as that of a variable whose type differs between paths does.
    """
    if expected.error is not None or actual.error is not None:
        return _error_difference(expected, actual)
    if (outline := _outline(expected.result)) != _outline(actual.result):
        return f"the result has the form {cut(_outline(actual.result))}, not {cut(outline)}"
    wanted, found = expected.values(), actual.values()
    if wanted.keys() != found.keys():
        return f"only one run has {min(wanted.keys() ^ found.keys())}"
    for label, value in wanted.items():
        other = found[label]
        if problem := _type_difference(value, other, promotion):
            return f"{label} {problem}"
        if not _is_numeric(value) or not _is_numeric(other):
            if not _same_object(value, other):
                return f"{label} is {brief_repr(other)}, not {brief_repr(value)}"
            continue
        a, b = np.asarray(value), np.asarray(other)
        if a.dtype == b.dtype and a.tobytes() == b.tobytes():
            continue
        if rtol is None or atol is None:
            rtol, atol = _tolerances(list(wanted.values()), rtol, atol)
        if problem := _value_difference(a, b, rtol, atol, signed_zeros):
            return label + problem
    for pair in sorted(expected.sharing ^ actual.sharing):
        verb = "should share memory, but do not" if pair in expected.sharing else "share memory"
        return f"{pair[0]} and {pair[1]} {verb}"
    if expected.printed != actual.printed:
        return f"it printed {brief_repr(actual.printed)}, not {brief_repr(expected.printed)}"
    return None


def _error_difference(expected: Outcome, actual: Outcome) -> str | None:
    def action(outcome: Outcome) -> str:
        error = outcome.error
        return "returned" if error is None else f"raised {type(error).__name__} ({cut(str(error))})"

    if expected.error is not None and isinstance(actual.error, _public_class(expected.error)):
        return None
    too_long = (type(x) is int and x.bit_length() > 63 for x in leaves(expected.result))
    if isinstance(actual.error, OverflowError) and any(too_long):
        return None
    return f"it {action(actual)}, but should have {action(expected)}"


def _public_class(error: Exception) -> type:
    """The class that a caller would catch: NumPy raises private subclasses."""
    return next(cls for cls in type(error).__mro__ if "._" not in cls.__module__)


class _Leaf:
    def __repr__(self) -> str:
        return "_"


def _outline(tree: Any) -> str:
    return repr(map_tree(lambda leaf: None if leaf is None else _Leaf(), tree))


def _is_numeric(value: Any) -> bool:
    number = isinstance(value, int | float | complex | np.generic | np.ndarray)
    return number and np.asarray(value).dtype.kind in "biufc"


def _same_object(a: Any, b: Any) -> bool:
    if type(a).__module__.startswith("numpy.random") and hasattr(a, "bit_generator"):
        return repr(a.bit_generator.state) == repr(b.bit_generator.state)
    if type(a).__module__.startswith("numpy.random") and hasattr(a, "get_state"):
        return repr(a.get_state(legacy=False)) == repr(b.get_state(legacy=False))
    if not any("__eq__" in vars(cls) for cls in type(a).__mro__[:-1]):  # Each run has its own copy.
        return True
    return a is b or bool(np.all(a == b))


def _type_difference(expected: Any, actual: Any, promotion: bool) -> str | None:
    try:
        wanted, found = type_of(expected), type_of(actual)
    except TypeError:
        same = type(expected) is type(actual)
        return None if same else f"is a {type(actual).__name__}, not a {type(expected).__name__}"
    promoted = promotion and isinstance(found, Scalar) and join(wanted, found) is found
    return None if wanted is found or promoted else f"has type {found}, not {wanted}"


def _tolerances(values: list[Any], rtol: float | None, atol: float | None) -> tuple[float, float]:
    arrays = [np.asarray(value) for value in values if _is_numeric(value)]
    floats = [array for array in arrays if array.dtype.kind in "fc"] or [np.ones(1)]
    if rtol is None:
        rtol = max(float(np.finfo(array.dtype).eps) for array in floats) ** 0.5
    if atol is None:
        sizes = np.concatenate([np.abs(array).ravel() for array in floats], dtype=float)
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        atol = rtol * float(np.median(sizes)) if sizes.size else 0.0
    return rtol, atol


def _value_difference(
    expected: NDArray, actual: NDArray, rtol: float, atol: float, signed_zeros: bool
) -> str | None:
    if actual.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            wide = np.result_type(actual.dtype, np.float64)
            a, b = expected.astype(actual.dtype).astype(wide), actual.astype(wide)
            size = np.abs(a)
            slack = atol + rtol * np.where(np.isfinite(size), size, 0)
            wrong = np.zeros(a.shape, bool)
            for x, y in (a.real, b.real), (a.imag, b.imag):
                wrong |= ~((x == y) | (np.isnan(x) & np.isnan(y)) | (np.abs(x - y) <= slack))
                if signed_zeros:
                    wrong |= (x == 0) & (y == 0) & (np.signbit(x) != np.signbit(y))
    else:
        wrong = np.asarray(expected != actual)
    if not wrong.any():
        return None
    at = tuple(map(int, np.argwhere(wrong)[0]))
    problem = f" is {actual[at]}, not {expected[at]}"
    count = f" ({wrong.sum()} of {wrong.size} elements differ)"
    return f" at {list(at)}{problem}{count}" if at else problem
