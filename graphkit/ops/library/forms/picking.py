"""Shuffles and choices, with the draws that NumPy makes for them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from graphkit.ir import loop_form
from graphkit.ops.library.forms.support import is_integer, only_if, require

_SHORT = 2048  # NumPy shuffles more than these sooner, for all that calling it costs.
_FEW = 32  # Each distinct pick is compared with those before it.
_SLACK = 1e-9  # NumPy lets chances be further than this from adding up to 1.


@loop_form
def shuffle(stream: Any, is_legacy: Any, x: Any) -> None:
    only_if(x.ndim == 1 and _are_numpys_steps())
    if len(x) > _SHORT:
        stream.shuffle(x)
    else:
        _exchange_all(stream, is_legacy, x)


@loop_form
def permutation(stream: Any, is_legacy: Any, x: Any) -> Any:
    only_if(is_integer(x) or np.ndim(x) == 1)
    out = np.arange(int(x)) if is_integer(x) else np.array(x)
    stream.shuffle(out)
    return out


@loop_form
def choice(
    stream: Any, is_legacy: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None
) -> Any:
    items = a if is_integer(a) else np.asarray(a)
    only_if(is_integer(a) or items.ndim == 1)
    only_if(size is None or is_integer(size))
    only_if(replace is True or (replace is False and p is None and size is not None))
    only_if((replace and p is None) or _are_numpys_steps())
    count = a if is_integer(a) else len(items)
    require((count > 0) | (size == 0 if size is not None else False), "there is nothing to choose")
    if p is not None:
        chances = np.asarray(p)
        only_if(chances.ndim == 1 and chances.dtype.kind != "c")
        chances = chances.astype(float)
        if not _are_chances(chances, count):
            return stream.choice(a, size, p=p)
        chosen = _weighted(stream, chances, size)
    elif replace:
        chosen = _below(stream, is_legacy, count, size)
    elif not 0 < size <= min(count, _FEW):
        return stream.choice(a, size, replace=False)
    else:
        chosen = _distinct(stream, is_legacy, count, size)
    if not is_integer(a):
        return items[chosen]
    return int(chosen) if size is None else chosen


@loop_form
def _below(stream: Any, is_legacy: Any, count: Any, size: Any = None) -> Any:
    return stream.randint(0, count, size) if is_legacy else stream.integers(0, count, size)


@loop_form
def _exchange_all(stream: Any, is_legacy: Any, x: Any) -> None:
    """Each partner is the first word whose low bits are in range."""
    mask = _SHORT - 1
    for i in range(len(x) - 1, 0, -1):
        while mask >> 1 >= i:
            mask >>= 1
        j = i + 1
        while j > i:
            j = int(_below(stream, is_legacy, 2**32)) & mask
        x[i], x[j] = x[j], x[i]


@loop_form
def _are_chances(chances: Any, count: Any) -> Any:
    """Whether NumPy is certain to take them."""
    total, least = 0.0, 0.0
    for chance in chances:
        total, least = total + float(chance), min(least, float(chance))
    return len(chances) == count and least == 0 and abs(total - 1) < _SLACK


@loop_form
def _weighted(stream: Any, chances: Any, size: Any) -> Any:
    edges = np.cumsum(chances)
    return np.searchsorted(edges / edges[-1], stream.random(size), "right")


@loop_form
def _distinct(stream: Any, is_legacy: Any, count: Any, size: Any) -> Any:
    """A `Generator` samples by Floyd's algorithm, and then shuffles the sample."""
    chosen = np.empty(size, np.int64)
    if is_legacy:
        order = stream.permutation(count)
        for at in range(size):
            chosen[at] = order[at]
        return chosen
    for at in range(size):
        last = int(count) - int(size) + at
        pick = int(stream.integers(0, last + 1))
        for earlier in chosen[:at]:
            if earlier == pick:
                pick = last
        chosen[at] = pick
    for i in range(size - 1, 0, -1):
        j = stream.integers(0, i + 1)
        chosen[i], chosen[j] = chosen[j], chosen[i]
    return chosen


@functools.cache
def _are_numpys_steps() -> bool:
    """NumPy does not promise to keep the algorithms of a `Generator`."""
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    order, chances = np.arange(99), np.arange(9) / 36
    _exchange_all(ours, False, order)
    found = order, _weighted(ours, chances, 9), _distinct(ours, False, 40, _FEW)
    wanted = theirs.permutation(99), theirs.choice(9, 9, p=chances), theirs.choice(40, _FEW, False)
    return all(map(np.array_equal, found, wanted))
