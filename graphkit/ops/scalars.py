"""Python's own functions on scalars. They differ from ufuncs in types, errors and NaN rules."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from graphkit.ir import (
    Op,
    Operand,
    Operands,
    Scalar,
    Sym,
    Type,
    VerificationError,
    Work,
    constant,
    emit,
    index,
    operand,
    operands,
    pybool,
    pycomplex,
    pyfloat,
)
from graphkit.ir.core import Total
from graphkit.ir.op import Form
from graphkit.ir.types import join
from graphkit.ops.casts import as_scalar, cast
from graphkit.ops.elementwise import sampled_type

_SAME_NAME = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh fabs degrees radians "
    "hypot copysign fmod ldexp nextafter floor ceil trunc gcd lcm isnan isinf isfinite"
)
# The ufunc that agrees with a `math` function wherever that does not raise.
MATH_UFUNCS: dict[str, np.ufunc] = (
    {name: getattr(np, name) for name in _SAME_NAME.split()}
    | {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")}
    | {f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")}
    | {"pow": np.power}
)
MATH_TYPES: dict[str, Scalar] = (
    dict.fromkeys([*MATH_UFUNCS, "erf", "erfc", "gamma", "lgamma", "remainder", "ulp"], pyfloat)
    | dict.fromkeys(["floor", "ceil", "trunc", "gcd", "lcm"], index)
    | dict.fromkeys(["isqrt", "factorial", "comb", "perm"], index)
    | dict.fromkeys(["isnan", "isinf", "isfinite", "isclose"], pybool)
)
MATH_FORMS: dict[str, Callable[..., Any]] = {}
"""The loop forms, which the library adds."""
COMPLEX_MATH_TYPES: dict[str, Scalar] = (
    dict.fromkeys(["sqrt", "exp", "log", "log10", "rect", "sin", "cos", "tan"], pycomplex)
    | dict.fromkeys(["sinh", "cosh", "tanh", "asin", "acos", "atan"], pycomplex)
    | dict.fromkeys(["asinh", "acosh", "atanh"], pycomplex)
    | dict.fromkeys(["isnan", "isinf", "isfinite"], pybool)
    | {"phase": pyfloat}
)


class MathCall(Op):
    """A function of Python's `math` module."""

    function: str
    values: Operands = operands(Scalar)

    def infer(self) -> Type:
        if self.function not in MATH_TYPES:
            raise VerificationError(f"math.{self.function} is not a function of scalars")
        return MATH_TYPES[self.function]

    def evaluate(self, values: tuple[Any, ...]) -> Any:
        return getattr(math, self.function)(*values)

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        return Work(1, "function")

    def _form(self, kind: str) -> Form | None:
        form = MATH_FORMS.get(self.function) if kind == "loop" else None
        return None if form is None else Form.if_it_takes(form, self.values, {})


class ComplexMathCall(Op):
    """A function of Python's `cmath` module."""

    function: str
    values: Operands = operands(Scalar)

    def infer(self) -> Type:
        if self.function not in COMPLEX_MATH_TYPES:
            raise VerificationError(f"cmath.{self.function} is not a function of scalars")
        return COMPLEX_MATH_TYPES[self.function]

    def evaluate(self, values: tuple[Any, ...]) -> Any:
        return getattr(cmath, self.function)(*values)

    def _form(self, kind: str) -> Form | None:
        form = MATH_FORMS.get(f"cmath.{self.function}") if kind == "loop" else None
        return None if form is None else Form.if_it_takes(form, self.values, {})


class ModularPower(Op):
    """`pow(base, exponent, modulus)`."""

    base: Operand = operand(Scalar)
    exponent: Operand = operand(Scalar)
    modulus: Operand = operand(Scalar)

    def infer(self) -> Type:
        return sampled_type(self)

    def evaluate(self, base: Any, exponent: Any, modulus: Any) -> Any:
        return pow(base, exponent, modulus)


class Extremum(Op):
    """The family of Python's `min` and `max`: `a`, unless `b` compares as better."""

    a: Operand = operand(Scalar)
    b: Operand = operand(Scalar)
    choose: ClassVar[Any]

    def infer(self) -> Scalar:
        common = join(self.a.type, self.b.type)
        assert isinstance(common, Scalar)
        return common

    def may_fail(self) -> bool:
        return self.a.type is not self.b.type or self.a.numeric.kind == "c"

    def evaluate(self, a: Any, b: Any) -> Any:
        return self.infer().python(type(self).choose(a, b))

    def simplify(self) -> Sym | None:
        return self.a if self.a is self.b else None


class ScalarMin(Extremum):
    """`min(a, b)`: `b if b < a else a`."""

    choose = min


class ScalarMax(Extremum):
    """`max(a, b)`: `b if b > a else a`."""

    choose = max


class Not(Total):
    """`not x`."""

    x: Operand = operand(Scalar)
    result = pybool

    def evaluate(self, x: Any) -> bool:
        return not x


class MakeComplex(Total):
    """`complex(real, imag)`."""

    real: Operand = operand(Scalar)
    imag: Operand = operand(Scalar)
    result = pycomplex

    evaluate = staticmethod(complex)


class Round(Op):
    """`round(x)`, or `round(x, digits)`."""

    x: Operand = operand(Scalar)
    digits: int | None = None

    def infer(self) -> Type:
        return sampled_type(self if self.digits is None else self.replace(digits=0))

    def evaluate(self, x: Any) -> Any:
        return round(x, self.digits)


def _extremum(op: type[Extremum], a: Any, b: Any) -> Sym:
    pair = as_scalar(a), as_scalar(b)
    common = op(*pair).infer()

    def fits(sym: Sym) -> bool:
        if sym.type is not index or common.kind not in "iu" or common.dtype == np.int64:
            return True
        limits, value = np.iinfo(common.dtype), constant(sym)
        return value is not None and bool(limits.min <= value <= limits.max)

    return emit(op(*(cast(sym, common) if fits(sym) else sym for sym in pair)))


def scalar_min(a: Any, b: Any) -> Sym:
    """Python's `min`, in the promoted type."""
    return _extremum(ScalarMin, a, b)


def scalar_max(a: Any, b: Any) -> Sym:
    """Python's `max`, in the promoted type."""
    return _extremum(ScalarMax, a, b)
