"""What to tell someone who has changed `numba.njit(...)` to `gk.jit(...)` and kept the options."""

from __future__ import annotations

from typing import Any

_ALWAYS = "a function is compiled whole, or refused with the reason"
_REASONS = {
    "nopython": _ALWAYS,
    "forceobj": f"{_ALWAYS}, and gk.opaque calls what cannot be compiled",
    "looplift": _ALWAYS,
    "parallel": "independent loops run on threads by themselves, and threads= limits those",
    "fastmath": "sums and products are reordered unless exact=True, and NaNs always count",
    "cache": "compiled C is always kept on disk",
    "nogil": "C loops always release the GIL",
    "boundscheck": "an index is always proved to be in range, or checked",
    "error_model": "Python's numbers raise on division by zero and NumPy's do not",
    "inline": "helpers are always inlined",
    "forceinline": "helpers are always inlined",
    "locals": "variables have their usual types, which a conversion such as np.float32(x) sets",
    "debug": "gk.set_jit(False) runs the plain function under a debugger",
    "target": "kernels run on the CPU",
}


def refuse_numba_options(function: Any, options: dict[str, Any]) -> None:
    is_signature = type(function).__module__.startswith("numba.core.typing")
    if is_signature or isinstance(function, str | list):
        raise TypeError(
            "jit takes no signature. Leave it out: each call's arguments give the types."
        )
    for name in options:
        if name not in _REASONS:
            raise TypeError(f"jit() got an unexpected keyword argument {name!r}")
        raise TypeError(f"{name} is an option of Numba's. Leave it out: {_REASONS[name]}.")
