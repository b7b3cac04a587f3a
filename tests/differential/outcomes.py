"""Comparing two outcomes to the bit, and setting aside single elements of them."""

import dataclasses

import numpy as np

from graphkit.ir.trees import map_tree
from graphkit.passes.check.compare import difference

ROUNDING_ERRORS = 256
"""How many units in the last place count as the last digits."""


def strict_difference(expected, actual):
    problem = difference(expected, actual, rtol=0, atol=0, signed_zeros=True, promotion=False)
    if problem is None and expected.error is None and actual.error is not None:
        return f"it raised {type(actual.error).__name__}, but should have returned"
    if problem and not (expected.error or actual.error):
        return _unequal_scalar(expected, actual) or problem
    return problem


def _unequal_scalar(expected, actual):
    """`difference` would speak only of the types."""
    found = actual.values()
    for label, wanted in expected.values().items():
        other = found.get(label)
        if is_scalar(wanted) and is_scalar(other) and not _are_equal(wanted, other):
            return f"{label} is {other!r}, not {wanted!r}"
    return None


def amended(expected, actual, amend):
    """`actual`, with `amend(label, expected value, actual value)` in the place of each value."""
    wanted, found = expected.values(), actual.values()
    if expected.error or actual.error or wanted.keys() != found.keys():
        return actual
    values = (amend(label, wanted[label], value) for label, value in found.items())
    result, arguments = map_tree(lambda _: next(values), (actual.result, actual.arguments))
    return dataclasses.replace(actual, result=result, arguments=arguments)


def forgiving(expected, actual, select):
    """`actual`, with the expected elements wherever `select(label, wanted, found)` is true."""

    def amend(label, wanted, found):
        if is_scalar(wanted) and is_scalar(found):
            return wanted if select(label, wanted, found) else found
        if _are_alike(wanted, found):
            return np.where(select(label, wanted, found), wanted, found)
        return found

    return amended(expected, actual, amend)


def is_scalar(value):
    return isinstance(value, int | float | complex | np.number | np.bool_)


def _are_alike(a, b):
    arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return arrays and (a.shape, a.dtype) == (b.shape, b.dtype)


def equal_scalars(_, wanted, found):
    return is_scalar(wanted) and type(wanted) is not type(found) and _are_equal(wanted, found)


def _are_equal(wanted, found):
    """Python's comparison of an int with a float is exact, and NumPy's is not."""
    a, b = (x.item() if isinstance(x, np.generic) else x for x in (wanted, found))
    return a == b or (a != a and b != b)


def changed(a, b):
    """Which elements differ in value or in sign. Everything does if the shapes differ."""
    a, b = np.asarray(a), np.asarray(b)
    if a.shape != b.shape:
        return True
    if a.dtype.kind == "c":
        return changed(a.real, b.real) | changed(a.imag, b.imag)
    if a.dtype.kind == b.dtype.kind == "f":
        return ((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b))
    return a != b


def last_digits_differ(wanted, found, epsilon):
    """Which elements are unequal finite floats that agree in all but their last digits."""
    a, b = np.asarray(wanted), np.asarray(found)
    if a.dtype.kind not in "fc" or b.dtype.kind not in "fc":
        return False
    sizes = np.abs(a[np.isfinite(a)]).astype(float)
    typical = np.median(sizes) if sizes.size else 0
    tolerance = min(ROUNDING_ERRORS * epsilon, epsilon**0.5)
    with np.errstate(all="ignore"):
        slack = tolerance * (np.abs(a).astype(float) + typical)
        return (a != b) & np.isfinite(a) & (np.abs(a.astype(complex) - b) <= slack)


def coarsest_epsilon(outcome, source):
    dtypes = [x.dtype for x in outcome.values().values() if hasattr(x, "dtype")]
    dtypes += [np.dtype(np.float32 if "float32" in source or "'f4'" in source else float)]
    return max(float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind in "fc")
