"""Built-in functions that loop or branch, written in the Python that staging reads."""

import math
from typing import Any

import numpy as np


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def first(items: Any, *default: Any) -> Any:
    for item in items:
        return item
    if not default:
        raise StopIteration
    return default[0]


def quotient_and_remainder(a: Any, b: Any) -> Any:
    return a // b, a % b


def is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    if a == b or math.isinf(a) or math.isinf(b):
        return bool(a == b)
    return bool(abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


def fold(function: Any, value: Any, items: Any) -> Any:
    for item in items:
        value = function(value, item)
    return value


def better_of(better: Any, a: Any, b: Any) -> Any:
    return b if better(b, a) else a


def best(better: Any, key: Any, chosen: Any, items: Any) -> Any:
    score = key(chosen)
    for item in items:
        candidate = key(item)
        if better(candidate, score):
            chosen, score = item, candidate
    return chosen


def best_of_any(better: Any, key: Any, items: Any, default: Any) -> Any:
    """`best`, for items of which there may be none."""
    found = False
    score: Any
    for item in items:
        candidate = item if key is None else key(item)
        if not found or better(candidate, score):  # noqa: F821
            found, chosen, score = True, item, candidate
    if found:
        return chosen
    if not default:
        raise ValueError("the sequence for min() or max() is empty")
    return default[0]


def stacked(count: Any, head: Any, tail: Any) -> Any:
    """`np.array([head, *tail])`, which has `count` items."""
    head = np.asarray(head)
    result = np.empty((count, *head.shape), head.dtype)
    result[0] = head
    for position, item in enumerate(tail, 1):
        item = item if np.isscalar(item) else np.asarray(item)
        if np.shape(item) != head.shape:
            raise ValueError("the items of an array must all have the same shape")
        result = result.astype(np.promote_types(result.dtype, np.result_type(item)), copy=False)
        result[position] = item
    return result


def first_items(items: Any, dtype: Any, count: Any) -> Any:
    """`np.fromiter`, which takes no item beyond the count."""
    found: list[Any] = []
    if count != 0:
        for item in items:
            found.append(item)
            if len(found) == count:
                break
    if len(found) < count:
        raise ValueError("iterator too short")
    return np.array(found, dtype)


def exact_total(items: Any) -> float:
    return math.fsum(np.array([float(item) for item in items]))


def vectorized(function: Any, dtype: Any, spread: Any, /, *args: Any) -> Any:
    """A call of `np.vectorize(function)`, which hands it Python's numbers."""
    arrays = [np.asarray(arg) for arg in args]
    shape = spread(arrays)
    if dtype is None:
        if math.prod(shape) == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = np.asarray(function(*[x[(0,) * x.ndim] for x in arrays])).dtype
    out = np.empty_like(arrays[0], dtype, shape=shape)
    for at in np.ndindex(shape):
        out[at] = function(*[item.item() for item in spread(arrays, shape, at)])
    return out


DEFINITIONS: dict[Any, Any] = {
    sum: total,
    any: any_of,
    all: all_of,
    divmod: quotient_and_remainder,
    math.prod: product,
    math.isclose: is_close,
}
