"""Ops on each element alone. An attribute is a float32, whatever the dtype of the tensors."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy import float32 as single

import graphkit as gk
from graphkit import ops
from graphkit.onnx.lowerings.table import lowers

# fmt: off
UFUNCS: dict[str, np.ufunc] = {
    "Abs": np.absolute, "Acos": np.arccos, "Acosh": np.arccosh, "Add": np.add,
    "And": np.logical_and, "Asin": np.arcsin, "Asinh": np.arcsinh, "Atan": np.arctan,
    "Atanh": np.arctanh, "BitwiseAnd": np.bitwise_and, "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor, "Ceil": np.ceil, "Cos": np.cos,
    "Cosh": np.cosh, "Equal": np.equal, "Exp": np.exp, "Expm1": np.expm1, "Floor": np.floor,
    "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "IsNaN": np.isnan, "Less": np.less,
    "LessOrEqual": np.less_equal, "Log": np.log, "Log1p": np.log1p, "Mul": np.multiply,
    "Neg": np.negative, "Not": np.logical_not, "Or": np.logical_or, "Reciprocal": np.reciprocal,
    "Round": np.rint, "Sign": np.sign, "Sin": np.sin, "Sinh": np.sinh, "Sqrt": np.sqrt,
    "Sub": np.subtract, "Tan": np.tan, "Tanh": np.tanh, "Xor": np.logical_xor,
}
# fmt: on
# A minimax fit of erf(x) / x up to x = 4, as a ratio of polynomials in x², highest powers first.
# In float32 its relative error is below 5e-7, it is exactly 1 at the limit, and never more before.
_ERF_LIMIT = 3.6007686
_ERF_ABOVE = (1.9867794e-06, 0.00028456765, 0.0038833988, 0.053101912, 0.19354627, 1.1283791)
_ERF_BELOW = (3.7420235e-05, 0.0011855855, 0.015207359, 0.11535051, 0.5048585, 1.0)


@lowers(" ".join(UFUNCS))
def _ufunc(op: Any) -> Any:
    return UFUNCS[op.schema.name](*op.inputs)


@lowers("Div")
def _divide(op: Any) -> Any:
    a, b = op.inputs
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # Toward zero.


@lowers("Mod")
def _modulo(op: Any) -> Any:
    return np.fmod(op.A, op.B) if op.fmod else op.A % op.B


@lowers("Pow")
def _power(op: Any) -> Any:
    if op.X.dtype.kind != "f":
        return NotImplemented
    known = gk.constant(op.Y)
    # A small whole power becomes multiplications if its exponent is a Python number.
    return op.X ** (int(known) if known in (2, 3, 4) else op.Y)


@lowers("Sum Mean", in_single=True)
def _sum(op: Any) -> Any:
    total = functools.reduce(operator.add, op.inputs)
    return total if op.schema.name == "Sum" else total / len(op.inputs)


@lowers("Max Min")
def _extreme(op: Any) -> Any:
    return functools.reduce(np.maximum if op.schema.name == "Max" else np.minimum, op.inputs)


@lowers("Clip", in_single=True)
def _clip(op: Any) -> Any:
    x = op.input
    for limit, keep in (op.min, np.maximum), (op.max, np.minimum):
        if limit is not None:
            x = keep(x, np.reshape(limit, ()) if getattr(limit, "ndim", 0) else limit)
    return x


@lowers("Where")
def _where(op: Any) -> Any:
    return np.where(*op.inputs)


@lowers("IsInf")
def _is_infinite(op: Any) -> Any:
    above, below = math.inf == op.X, -math.inf == op.X
    return (above & bool(op.detect_positive)) | (below & bool(op.detect_negative))


@lowers("Cast CastLike Identity")
def _same(op: Any) -> Any:
    return op.input  # Every result is cast to its type.


@lowers("Dropout")
def _dropout(op: Any) -> Any:
    return NotImplemented if op.observable else (op.data, ops.full(op.data.shape, True))


# ---- Activations ----


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def _hard_sigmoid(x: Any, alpha: float, beta: float) -> Any:
    return np.maximum(np.minimum(x * single(alpha) + single(beta), 1), 0)


def _elu(x: Any, alpha: float) -> Any:
    return np.where(x > 0, x, single(alpha) * np.expm1(x))


def _erf(x: Any) -> Any:
    """NumPy has no erf. Python's is exact and slow, so it serves only for double precision."""
    if x.dtype != np.float32:
        return gk.emit(ops.MathEach("erf", [ops.as_array(x)]))
    x = np.clip(x, -_ERF_LIMIT, _ERF_LIMIT)
    square = x * x
    return x * _polynomial(_ERF_ABOVE, square) / _polynomial(_ERF_BELOW, square)


def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)


def _gelu(op: Any, x: Any) -> Any:
    if op.approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + _erf(x * math.sqrt(0.5)))


_ACTIVATIONS: dict[str, Any] = {
    "Celu": lambda op, x: _elu(x / single(op.alpha), 1) * single(op.alpha),
    "Elu": lambda op, x: _elu(x, op.alpha),
    "Erf": lambda op, x: _erf(x),
    "Gelu": _gelu,
    "HardSigmoid": lambda op, x: _hard_sigmoid(x, op.alpha, op.beta),
    "HardSwish": lambda op, x: x * _hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda op, x: np.where(x < 0, x * single(op.alpha), x),
    "Mish": lambda op, x: x * np.tanh(_softplus(x)),
    "PRelu": lambda op, x: np.where(x < 0, x * op.slope, x),
    "Relu": lambda op, x: np.maximum(x, 0),
    "Selu": lambda op, x: single(op.gamma) * _elu(x, op.alpha),
    "Sigmoid": lambda op, x: _sigmoid(x),
    "Softplus": lambda op, x: _softplus(x),
    "Softsign": lambda op, x: x / (1 + abs(x)),
    "Swish": lambda op, x: x * _sigmoid(single(op.alpha) * x),
    "ThresholdedRelu": lambda op, x: np.where(x > single(op.alpha), x, 0),
}


@lowers(" ".join(_ACTIVATIONS), in_single=True)
def _activation(op: Any) -> Any:
    if op.schema.name == "Celu" and op.alpha <= 0:
        return NotImplemented
    return _ACTIVATIONS[op.schema.name](op, op.inputs[0])
