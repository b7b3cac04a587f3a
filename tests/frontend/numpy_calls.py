"""Every NumPy function and method that has ops of its own, with each parameter that it takes.

A row is a call, then after `|` the parameters that can follow by position, and after `*` those
that are keywords only. A parameter that this NumPy lacks must raise, as it does there.
"""

# ruff: noqa: RUF024
import numpy as np

UFUNC = "out * where casting order dtype subok signature"
GUFUNC = "out * axes axis keepdims casting order dtype subok signature"
LIKE = "dtype order subok shape * device"
FUNCTIONS = f"""
    np.where(mask, A, 0) |
    np.clip(A, -1, 2) | {UFUNC} min max
    np.clip(A) | a_min a_max * min max
    np.transpose(T) | axes
    np.swapaxes(T) | axis1 axis2
    np.swapaxes(T, 0) | axis2
    np.moveaxis(T) | source destination
    np.moveaxis(T, 0) | destination
    np.broadcast_to(x) | shape
    np.broadcast_to(x, (2, 3)) | subok
    np.reshape(A) | shape * newshape
    np.reshape(F, 6) | order * copy
    np.ravel(F) | order
    np.expand_dims(A) | axis
    np.squeeze(A[None]) | axis
    np.flip(A) | axis
    np.flipud(A) |
    np.fliplr(A) |
    np.diag(A) | k
    np.diag(x) | k
    np.diagonal(T) | offset axis1 axis2
    np.real(z) |
    np.imag(z) |
    np.empty((2, 3)) | dtype order * device like
    np.zeros((2, 3)) | dtype order * device like
    np.ones((2, 3)) | dtype order * device like
    np.full((2, 3), x) | dtype order * device like
    np.empty_like(F) | {LIKE}
    np.zeros_like(F) | {LIKE}
    np.ones_like(F) | {LIKE}
    np.full_like(F, a) | {LIKE}
    np.arange(n) | stop step dtype * start device like
    np.array(F) | dtype * copy order subok ndmin ndmax like
    np.array([a, n]) | dtype * copy order subok ndmin ndmax like
    np.asarray(F) | dtype order * device copy like
    np.asanyarray(F) | dtype order * device copy like
    np.copy(F) | order subok
    np.astype(F, float) | * copy device
    np.sum(A) | axis dtype out keepdims initial where
    np.prod(A) | axis dtype out keepdims initial where
    np.mean(A) | axis dtype out keepdims * where
    np.max(A) | axis out keepdims initial where
    np.amax(A) | axis out keepdims initial where
    np.min(A) | axis out keepdims initial where
    np.amin(A) | axis out keepdims initial where
    np.any(mask) | axis out keepdims * where
    np.all(mask) | axis out keepdims * where
    np.argmax(A) | axis out * keepdims
    np.argmin(A) | axis out * keepdims
    np.cumsum(A) | axis dtype out
    np.cumprod(A) | axis dtype out
    np.var(A) | axis dtype out ddof keepdims * where mean correction
    np.std(A) | axis dtype out ddof keepdims * where mean correction
    np.ptp(A) | axis out keepdims
    np.linalg.norm(A) | ord axis keepdims
    np.linalg.norm(x) | ord axis keepdims
    np.diff(A) | n axis prepend append
    np.size(A) | axis
    np.round(A) | decimals out
    np.around(A) | decimals out
    np.unstack(A) | * axis
    np.shape(A) |
    np.ndim(A) |
    np.iscomplexobj(z) |
    np.isrealobj(z) |
    np.isscalar(a) |
    np.result_type(k, a) |
    np.matmul(A, A.T) | {GUFUNC}
    np.dot(A, A.T) | out
    np.outer(x, k) | out
"""
# One or more of each kind: with an operator, without, comparing, with two results, with a core.
UFUNCS = f"""
    np.add(A, k) | {UFUNC}
    np.power(k, k) | {UFUNC}
    np.sqrt(F) | {UFUNC}
    np.less(A, 1) | {UFUNC}
    np.modf(A) | * out where casting order dtype subok signature
    np.vecdot(A, x) | {GUFUNC}
    np.add.reduce(A) | axis dtype out keepdims initial where
    np.subtract.reduce(A) | axis dtype out keepdims initial where
    np.maximum.accumulate(A) | axis dtype out
    np.add.reduceat(A, [0, 1]) | axis dtype out
    np.multiply.outer(k, x) | * out where casting order dtype subok signature
    np.add.at(x, [0, 0]) | b
    np.negative.at(x, k) | b
"""
METHODS = f"""
    A.sum() | axis dtype out keepdims initial where
    A.prod() | axis dtype out keepdims initial where
    A.mean() | axis dtype out keepdims * where
    A.max() | axis out keepdims initial where
    A.min() | axis out keepdims initial where
    mask.any() | axis dtype out keepdims * where
    mask.all() | axis dtype out keepdims * where
    A.argmax() | axis out * keepdims
    A.argmin() | axis out * keepdims
    A.cumsum() | axis dtype out
    A.cumprod() | axis dtype out
    A.var() | axis dtype out ddof keepdims * where mean correction
    A.std() | axis dtype out ddof keepdims * where mean correction
    A.argpartition(1) | axis kind order * descending
    A.partition(1) | axis kind order * descending
    A.argsort() | axis kind order * stable descending
    A.sort() | axis kind order * stable descending
    A.diagonal() | offset axis1 axis2
    A.trace() | offset axis1 axis2 dtype out
    A.dot(x) | out
    A.nonzero() |
    F.ravel() | order
    F.flatten() | order
    F.copy() | order
    F.astype(float) | order casting subok copy
    A.astype(int) | order casting subok copy
    A.view() | dtype
    F.reshape(3, 2) | * order copy
    T.transpose() | axes
    T.swapaxes(0) | axis2
    A[None].squeeze() | axis
    A.repeat(2) | axis
    A.round() | decimals out
    k.searchsorted(x) | side sorter
    A.take(k - 1) | axis out mode
    A.put(k, x) | mode
    k.choose((x, 5, 6)) | * out mode
    A.clip() | min max
    A.clip(0, 1) | {UFUNC}
    A.compress([True, False]) | axis out
    z.conj() | out
    z.conjugate() | out
    A.fill() | value
    A.item() | args
"""
# Functions that write to an argument have no ops, but the write must be declared.
WRITERS = """
    np.copyto(A, x) | casting where
    np.copyto() | * dst src
    np.fill_diagonal(A) | val wrap
    np.nan_to_num(np.log(A, A)) | copy nan
    np.take(A, k - 1) | axis out mode
    np.concatenate((A, F)) | axis out * dtype casting
    np.einsum("ij->ji", A) | * out dtype order casting
"""

AXES = ["0", "-1", "None", "(1, 0)", "[0]", "5", "n - 1", "True", "0.0"]
FLAGS = ["True", "False", "0", "None"]
BOUNDS = ["0", "None", "[0, 1, 2]"]
# What each parameter is tried with. The values for `out` are made from the call's result.
VALUES = {
    **dict.fromkeys(["axis", "axis1", "source"], AXES),
    **dict.fromkeys(["axis2", "destination"], AXES[1:]),
    **dict.fromkeys(["keepdims", "subok", "stable", "descending", "wrap"], FLAGS),
    **dict.fromkeys(["a_min", "a_max", "min", "max"], BOUNDS),
    **dict.fromkeys(["b", "val", "value", "src", "prepend", "append", "nan"], ["a", "x", "[7]"]),
    **dict.fromkeys(["shape", "newshape"], ["(3, 2)", "[n, 3]", "6", "-1", "None", "2.0"]),
    **dict.fromkeys(["start", "stop", "step"], ["7", "-0.5", "None", "0", "k[2]"]),
    **dict.fromkeys(["ddof", "correction", "decimals", "offset", "n", "k"], ["1", "0", "-1", "n"]),
    **dict.fromkeys(["ndmin", "ndmax"], ["0", "3"]),
    "args": ["4", "(1, 2)", "(n - 1, -1)", "(4,)", "()", "(0, 0, 0)", "9"],
    "axes": ["None", "(2, 0, 1)", "[0, -1, 1]", "(0, 1)", "[(1, 0), (1, 0), (0, 1)]"],
    "casting": ['"unsafe"', '"no"', '"safe"', '"any"'],
    "copy": [*FLAGS, "1", '"yes"'],
    "device": ['"cpu"', '"gpu"', "None"],
    "dst": ["A"],
    "dtype": ["np.float32", "int", '"c16"', "None", '"nonsense"'],
    "initial": ["a", "100", "None"],
    "kind": ['"stable"', '"introselect"'],
    "like": ["None", "x"],
    "mean": ["a"],
    "mode": ['"wrap"', '"clip"'],
    "ord": ["None", "1", "2", '"fro"', "np.inf"],
    "order": ['"C"', '"F"', '"f"', '"A"', '"K"', "None", '"Z"'],
    "side": ['"right"'],
    "signature": ['"dd->d"'],
    "sorter": ["k"],
    "where": ["mask", "True", "False", "[True, False, True]", "k"],
}


def arguments():
    """The values of the names in the tables."""
    A = np.array([[1.5, -2.25, 3.0], [0.5, 4.75, -6.0]])
    return {
        "A": A,
        "F": np.asfortranarray(A + 7),
        "T": np.arange(24.0).reshape(2, 3, 4),
        "x": np.array([0.25, -1.0, 2.5]),
        "z": np.array([1 + 2j, -3j]),
        "k": np.array([0, 1, 2]),
        "mask": np.array([[False, True, True], [True, False, True]]),
        "a": 2.5,
        "n": 2,
    }
