"""Discrete Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit.ops.arguments.static import as_axes
from graphkit.ops.library.declarations import declare
from graphkit.ops.library.sizes import (
    UNKNOWN,
    Size,
    Sizes,
    broadcast,
    is_static,
    larger,
    replaced,
    shape,
    size,
)

# The length of a transformed axis, from its length before and the number of points, if given.
Length = Callable[[Size, Size | None], Size]


def _complex(before: Size, points: Size | None) -> Size:
    return before if points is None else points


def _from_real(before: Size, points: Size | None) -> Size:
    return _complex(before, points) // 2 + 1


def _to_real(before: Size, points: Size | None) -> Size:
    return 2 * (before - 1) if points is None else points


def _transformed(a: Any, s: Any, axes: Any, last: Length) -> Sizes:
    found = shape(a)
    if axes is None and s is not None:
        axes = list(range(-len(s), 0))
    axes = as_axes(axes, len(found))
    for axis, given in zip(axes, [None] * len(axes) if s is None else map(size, s), strict=True):
        if given is not None:  # -1 stands for the whole axis.
            given = UNKNOWN if not is_static(given) else found[axis] if given == -1 else given
        found = replaced(found, axis, (last if axis == axes[-1] else _complex)(found[axis], given))
    return found


def _declare_transforms(lines: str, planes: str, volumes: str, last: Length) -> None:
    """SciPy's functions have NumPy's names and parameters."""

    def both(names: str) -> str:
        return " ".join(f"{library}fft.{x}" for x in names.split() for library in ("", "scipy."))

    @declare(both(lines), fresh=True)
    def along_one(a: Any, /, n: Any = None, axis: Any = -1) -> Sizes:
        return replaced(shape(a), axis, last(shape(a)[axis], None if n is None else size(n)))

    declare(both(planes))(lambda a, /, s=None, axes=(-2, -1): _transformed(a, s, axes, last))
    declare(both(volumes))(lambda a, /, s=None, axes=None: _transformed(a, s, axes, last))


_declare_transforms("fft ifft", "fft2 ifft2", "fftn ifftn", _complex)
_declare_transforms("rfft ihfft", "rfft2", "rfftn", _from_real)
_declare_transforms("irfft hfft", "irfft2", "irfftn", _to_real)


@declare("fft.fftfreq")
def _frequencies(n: Any, /, d: Any = 1) -> Sizes:
    return broadcast((size(n),), shape(d))


@declare("fft.rfftfreq")
def _real_frequencies(n: Any, /, d: Any = 1) -> Sizes:
    return broadcast((larger(size(n) // 2 + 1, 0),), shape(d))
