"""The table of NumPy functions that a general call may name. The parser allows only these."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

# They write to no argument unless they are asked to, as by `out=`. They call nothing that they are
# given, and touch no file.
_PURE = {
    "": """
        all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere
        around array array_equal array_equiv array_split asanyarray asarray ascontiguousarray
        asfortranarray astype atleast_1d atleast_2d atleast_3d average bartlett bincount blackman
        block broadcast_arrays broadcast_to choose clip column_stack compress concat concatenate
        convolve copy corrcoef correlate count_nonzero cov cross cumprod cumsum cumulative_prod
        cumulative_sum delete diag diag_indices diag_indices_from diagflat diagonal diff digitize
        dot dsplit dstack ediff1d einsum empty empty_like expand_dims extract eye fix flatnonzero
        flip fliplr flipud full full_like geomspace gradient hamming hanning histogram histogram2d
        histogram_bin_edges histogramdd hsplit hstack i0 identity imag indices inner insert interp
        intersect1d isclose iscomplex iscomplexobj isin isneginf isposinf isreal isrealobj ix_
        kaiser kron lexsort linspace logspace matrix_transpose max mean median meshgrid min moveaxis
        nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
        nanpercentile nanprod nanquantile nanstd nansum nanvar ndim nonzero ones ones_like outer
        packbits pad partition percentile poly polyadd polyder polydiv polyfit polyint polymul
        polysub polyval prod ptp quantile ravel ravel_multi_index real real_if_close repeat reshape
        resize roll rollaxis roots rot90 round searchsorted select setdiff1d setxor1d sinc size sort
        sort_complex split squeeze stack std sum swapaxes take take_along_axis tensordot tile trace
        transpose trapezoid tri tril tril_indices tril_indices_from trim_zeros triu triu_indices
        triu_indices_from union1d unique unique_all unique_counts unique_inverse unique_values
        unpackbits unravel_index unstack unwrap vander var vdot vsplit vstack where zeros zeros_like
    """,
    "linalg": """
        cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm
        matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet solve svd
        svdvals tensordot tensorinv tensorsolve trace vecdot vector_norm
    """,
    "fft": """
        fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn
        rfft rfft2 rfftfreq rfftn
    """,
    "polynomial.polynomial": "polyder polyfit polyint polyval polyval2d polyvander",
    "polynomial.chebyshev": "chebfit chebgauss chebval chebvander",
    "polynomial.legendre": "legfit leggauss legval legvander",
    "polynomial.hermite": "hermgauss hermval",
    "lib.stride_tricks": "sliding_window_view",
    "ndarray": "all any astype copy flatten view",
    "generic": "all any astype copy flatten view",
}
# They write to their first argument, and return nothing.
_IN_PLACE = {
    "": "copyto fill_diagonal place put put_along_axis putmask",
    "ndarray": "fill partition sort",
}
# The type of their result depends on the values of their arguments. Each has advice for a user.
VALUE_TYPED = {
    **dict.fromkeys(("linalg.eig", "linalg.eigvals", "roots"), "Pass a complex array."),
    **dict.fromkeys(("nanpercentile", "nanquantile"), "Pass a float64 array."),
    **dict.fromkeys(("cov", "corrcoef"), "Treat a single row apart."),
    "bincount": "With weights, treat an empty array apart.",
    "linalg.matrix_power": "Pass a float array.",
    "poly": "Multiply the factors out with np.convolve.",
    "real_if_close": "Take .real, or keep the complex array.",
}
UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer")


def _names(table: dict[str, str]) -> frozenset[str]:
    return frozenset(
        f"{module}.{name}".lstrip(".") for module, names in table.items() for name in names.split()
    )


_UFUNCS = {name: ufunc for name, ufunc in vars(np).items() if isinstance(ufunc, np.ufunc)}
PURE = (
    _names(_PURE)
    | {*_UFUNCS, "matvec", "vecmat"}  # A saved program may name those of a later NumPy.
    | {f"{name}.{method}" for name in _UFUNCS for method in UFUNC_METHODS}
)
IN_PLACE = _names(_IN_PLACE)


@functools.cache
def function_named(name: str) -> Callable[..., Any] | None:
    """The function for a name in the tables, or None if this NumPy lacks it."""
    if name not in PURE and name not in IN_PLACE:
        return None
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), np)  # type: ignore[arg-type,return-value]


def name_of(function: Any) -> str | None:
    """The name under which the tables hold `function`, if they do."""
    short = getattr(function, "__name__", "")
    owner = getattr(function, "__self__", None)
    prefixes = [owner.__name__] if isinstance(owner, np.ufunc) else [*_PURE]
    names = (f"{prefix}.{short}".lstrip(".") for prefix in prefixes)
    return next((name for name in names if function_named(name) == function), None)
