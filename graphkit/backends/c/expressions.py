"""C expressions for scalar ops, with NumPy's rules for its scalars and Python's for weak ones.

These are the closed set that C runs: anything that raises `Inexpressible` stays in NumPy. They
look only at element types, so they also answer for an elementwise op on arrays.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from graphkit import ops
from graphkit.analyzers.naming import operation_name
from graphkit.backends.c.complexes import complex_expression
from graphkit.backends.c.templates import FITS, FITS_BY_FLAGS, SPECIAL, TEMPLATES
from graphkit.ir import (
    Array,
    Op,
    Scalar,
    Sym,
    Type,
    as_sym,
    bool_,
    constant,
    f64,
    index,
    pyfloat,
    registry,
    scalar_type,
    u64,
)
from graphkit.ir.builder import Builder
from graphkit.ir.core import Undefined
from graphkit.ir.op import is_standard
from graphkit.ops import loop_level
from graphkit.ops.elementwise import Ufunc, may_overflow
from graphkit.ops.scalars import MATH_UFUNCS, Extremum
from graphkit.ops.ufuncs import Compare, half_power_is_root
from graphkit.transformers.native.regions import Inexpressible
from graphkit.transformers.native.storage import is_machine_type
from graphkit.transformers.scalar_errors import (
    MATH_WITH_RULES,
    OVERFLOW,
    Errors,
    conversion_errors,
    math_errors,
    operator_errors,
)

NO_MEMORY = "unable to allocate a temporary array"


UNNAMED = "an operation"
"""Stands for the statement itself, which whoever has it can name better."""


class Preamble(Protocol):
    """What an expression may put in front of itself."""

    deferred: str | None
    """Set in a loop that runs in vector registers."""

    def require(self, condition: str, error: type[BaseException], *arguments: Any) -> None:
        """Fail with `error(*arguments)` unless the C condition holds."""

    def temporary(self, type: Scalar, value: str) -> str:
        """The name of a new variable."""


def c_type(type: Type) -> str:
    """The C type of a scalar, or of an array's elements."""
    if not isinstance(type, Scalar | Array):
        raise Inexpressible(UNNAMED)
    if not is_machine_type(type):
        raise Inexpressible(f"values of type {type}")
    return "u8" if type.kind == "b" else f"{type.kind}{type.dtype.itemsize * 8}"


def literal(value: Any, type: Scalar) -> str:
    name = c_type(type)
    if type.kind == "c":
        return f"gk_complex({literal(value.real, f64)}, {literal(value.imag, f64)})"
    if type.kind == "f":
        size = abs(float(value))
        digits = "__builtin_inf()" if size == math.inf else repr(size)
        digits = '__builtin_nan("")' if math.isnan(size) else digits
        return f"(({name}){'-' * (math.copysign(1, value) < 0)}{digits})"
    if type.weak and not -(2**63) <= value < 2**63:
        raise Inexpressible("an int of more than 64 bits")
    value = int(value)
    return "GK_MIN_I64" if value == -(2**63) else f"(({name}){value}{'u' * (value >= 2**63)})"


def expression(op: Op, result: Scalar, operands: Sequence[str], before: Preamble) -> str:
    """C for what `op` gives, from the C for each of its inputs."""
    for sym in op.inputs:
        c_type(sym.type)
    return f"({c_type(result)})({_Expression(op, result, operands, before).text()})"


def is_special(op: Op) -> bool:
    """Whether it is one of SciPy's functions that C has, with a rounding of its own."""
    if not isinstance(op, ops.ApplyUfunc) or op.ufunc.__name__ not in SPECIAL:
        return False
    return op.ufunc is registry.loaded("scipy.special").get(op.ufunc.__name__)


def require_none(
    rules: Callable[..., Errors],
    values: Sequence[tuple[Any, str]],
    before: Preamble,
    unless: str = "",
) -> None:
    """Stage some of Python's rules on values, each a type or a constant with its C.

    `unless` is a cheaper test, under which no rule can be broken.
    """
    with Builder(tracing=True) as builder:
        texts = {builder.input(x) if isinstance(x, Type) else as_sym(x): c for x, c in values}
        errors = [(as_sym(wrong), error, text) for wrong, error, text in rules(*texts)]
    for sym in (x for x in builder.symbols if x not in texts):
        operands = [texts[x] for x in sym.op.inputs]
        texts[sym] = f"({expression(sym.op, sym.numeric.element, operands, before)})"
    for wrong, error, message in errors:
        holds = f"!{texts[wrong]}"
        before.require(f"{unless} || {holds}" if unless else holds, error, message)


class _Expression:
    def __init__(self, op: Op, result: Scalar, operands: Sequence[str], before: Preamble) -> None:
        self.op, self.result, self.operands, self.before = op, result, operands, before
        self.require = before.require
        self.types = [sym.numeric.element for sym in op.inputs]

    def text(self) -> str:
        op, result, given = self.op, self.result, self.operands
        own: Callable[..., str] | None = getattr(op, "c_expression", None)
        if own is not None:
            return self.from_user(own)
        if not is_standard(op):
            raise Inexpressible(f"{type(op).__name__}, which has no c_expression")
        match op:
            case ops.Const(value):
                return literal(value, result)
            case Undefined():
                return "0"
            case loop_level.Select():
                return "{} ? {} : {}".format(*given)
            case _ if any(type.kind == "c" for type in (result, *self.types)):
                if text := complex_expression(op, result, given):
                    return self.as_in_python(text) if result.weak else text
                raise Inexpressible(f"{operation_name(op) or UNNAMED} of complex numbers")
            case Ufunc():
                return self.as_in_python(self.python(op)) if result.weak else self.numpy(op.ufunc)
            case ops.ApplyUfunc(ufunc) if ufunc is getattr(np, ufunc.__name__, None):
                return self.numpy(ufunc)
            case ops.ApplyUfunc(ufunc) if is_special(op) and result is f64:
                values = (self.operand(at, f64) for at in range(len(given)))
                return SPECIAL[ufunc.__name__].format(*values)
            case ops.Cast() | loop_level.IndexValue():
                return self.operand(0, result, checked=isinstance(op, ops.Cast))
            case ops.Where() | ops.Clip() if not may_overflow(op):
                return self.choice()
            case Extremum():
                a, b = self.operand(0, result), self.operand(1, result)
                return f"{b} {'<' if isinstance(op, ops.ScalarMin) else '>'} {a} ? {b} : {a}"
            case ops.Not():
                return f"!{given[0]}"
            case ops.MathCall():
                return self.math(op.function)
            case ops.Round(_, None):
                return self.whole("rint")
            case loop_level.SliceBound(_, _, backward):
                return f"gk_slice_bound({given[0]}, {given[1]}, {int(backward)})"
            case loop_level.ArangeLength(_, step):
                steps = f"__builtin_ceil(gk_ratio({given[0]}, {literal(step, index)}))"
                return f"gk_to_i64(__builtin_fmax({steps}, 0))"
            case loop_level.Extent():
                return self.extent(op)
            case loop_level.Stretch():
                return "{} * ({} == {})".format(*given)
            case loop_level.CommonSize(_, _, stretch):
                fits = "{0} == {1}" + " || {1} == 1" * (stretch != "neither")
                fits += " || {0} == 1" * (stretch == "either")
                self.require(fits.format(*given), ValueError, "operands' shapes do not match")
                return "{1} == 1 ? {0} : {1}".format(*given)
        raise Inexpressible(UNNAMED)

    def from_user(self, own: Callable[..., str]) -> str:
        text = own(*self.operands)
        if text is NotImplemented:
            raise Inexpressible(type(self.op).__name__)
        if not isinstance(text, str):
            name = type(self.op).__name__
            raise TypeError(f"{name}.c_expression must return a string, not {text!r}")
        return text

    def extent(self, op: loop_level.Extent) -> str:
        sizes, item = self.operands, f"{op.dtype.itemsize}.0"
        valid = " & ".join(f"({size} >= 0)" for size in sizes)
        self.require(valid, ValueError, "negative dimensions are not allowed")
        span = " * ".join([item, *(f"({size} ? {size} : 1)" for size in sizes)])
        self.require(f"{span} < 0x1p63", ValueError, "array is too big")
        self.require(f"gk_can_allocate({' * '.join([item, *sizes])})", MemoryError, NO_MEMORY)
        return sizes[op.axis]

    def operand(self, position: int, to: Scalar, checked: bool = True) -> str:
        return self.convert(self.operands[position], self.types[position], to, checked)

    def convert(self, text: str, given: Scalar, to: Scalar, checked: bool = True) -> str:
        """As `to(value)`: it raises if a Python number does not fit, and NumPy's own wrap."""
        name = c_type(to)
        if given.dtype == to.dtype:
            return text
        if to.kind == "b":
            return f"({text} != 0)"
        if to.kind == "f":
            return f"(({name})(f64){text})" if given.weak else f"(({name}){text})"
        if checked and (given.weak or to.weak) and not np.can_cast(given.dtype, to.dtype):
            is_wide = given.kind == "f" and name == "i64" and self.before.deferred is None
            rules = functools.partial(conversion_errors, to)
            unless = f"gk_fits_i64({text})" if is_wide else ""
            require_none(rules, [(given, text)], self.before, unless)
        if given.kind == "f":
            via = "u64" if name == "u64" else "i32" if np.can_cast(to.dtype, "i4") else "i64"
            text = f"gk_to_{via}({text})"
        return f"(({name}){text})"

    def as_in_python(self, value: str) -> str:
        """The value of an operator on Python's own numbers, once its errors are ruled out."""
        if not isinstance(self.op, ops.Division | ops.Shift | ops.Abs | ops.Pow):
            return value
        value = self.before.temporary(self.result, value)
        known = [
            type if constant(x) is None else constant(x)
            for x, type in zip(self.op.inputs, self.types)
        ]
        rules = functools.partial(operator_errors, self.op)
        require_none(rules, [(self.result, value), *zip(known, self.operands)], self.before)
        return value

    def apply(self, name: str, type: Scalar, values: Sequence[str]) -> str:
        template = TEMPLATES[type.kind].get(name)
        if template is None:
            raise Inexpressible(f"{name} of {type}")
        divisor = constant(self.op.inputs[-1]) if type.kind in "iu" else None
        if name in ("floor_divide", "remainder") and divisor is not None:
            shift = int(divisor).bit_length() - 1
            if divisor > 0 and int(divisor) == 1 << shift:
                template = "{0} & ({1} - 1)" if name == "remainder" else f"{{0}} >> {shift % 64}"
                template = template if shift < type.dtype.itemsize * 8 else "0"
        if name == "power" and type.kind == "f" and constant(self.op.inputs[1]) in (None, 0.5):
            template = "pow{f}(gk_base_{T}({0}, {1}), {1})"
        if name == "subtract" and type.kind == "f" and self.types[1].kind != "f":
            # gcc 12 reads `0.0 - (f64)n` as `-(f64)n`, which is -0.0 where `n` is 0.
            values = [values[0], self.before.temporary(type, values[1])]
        text = template.format(
            *values,
            all=", ".join(values),
            T=c_type(type),
            kind=type.kind,
            bits=type.dtype.itemsize * 8,
            f="f" * (type.dtype == np.float32),
        )
        return f"({text})"

    def numpy(self, ufunc: np.ufunc) -> str:
        if isinstance(self.op, Compare) and all(type.kind in "biu" for type in self.types):
            return self.compare_integers(self.op.symbol)
        given = [t.python if t.weak and t.kind != "b" else t.dtype for t in self.types]
        loop = [scalar_type(dtype) for dtype in ufunc.resolve_dtypes((*given, None))]
        values = [self.operand(at, type) for at, type in enumerate(loop[:-1])]
        if isinstance(self.op, Compare):
            return f" {self.op.symbol} ".join(values)
        if loop[-1].dtype != self.result.dtype:
            raise Inexpressible(f"{ufunc.__name__} of {self.types}")
        if ufunc is np.power and loop[0].kind == "i":
            problem = "Integers to negative integer powers are not allowed."
            self.require(f"{values[1]} >= 0", ValueError, problem)
        value = self.apply(ufunc.__name__, loop[0], values)
        if half_power_is_root(self.op):
            return f"{values[1]} == 0.5 ? {self.apply('sqrt', loop[0], values[:1])} : {value}"
        return value

    def compare_integers(self, symbol: str) -> str:
        common = np.result_type(*(type.dtype for type in self.types))
        name = "i128" if common.kind == "f" else c_type(scalar_type(common))
        return f" {symbol} ".join(f"({name}){text}" for text in self.operands)

    def python(self, op: Ufunc) -> str:
        """An operator on Python's own numbers."""
        name, given = op.ufunc.__name__, self.operands
        floats = [type.kind == "f" for type in self.types]
        if isinstance(op, Compare):
            return self.compare_python(op, floats)
        if any(floats):
            return self.apply(
                name, pyfloat, [self.operand(at, pyfloat) for at in range(len(given))]
            )
        if name == "divide":
            return "gk_ratio({}, {})".format(*given)
        values = [self.operand(at, index) for at in range(len(given))]
        if name in FITS:
            tests = FITS if self.before.deferred else FITS_BY_FLAGS
            self.require(tests[name].format(*values), OverflowError, OVERFLOW)
        return self.apply(name, index, values)

    def compare_python(self, op: Compare, floats: list[bool]) -> str:
        (a, b), symbol = self.operands, op.symbol
        whole = constant(op.inputs[floats[0]])
        if floats[0] == floats[1] or (whole is not None and abs(whole) < 2**53):
            return f"{a} {symbol} {b}"
        if floats[0]:
            return f"0 {symbol} gk_difference({b}, {a})"
        return f"gk_difference({a}, {b}) {symbol} 0"

    def math(self, function: str) -> str:
        if function in ("floor", "ceil", "trunc"):
            return self.whole(function)
        if function == "gcd" and [type.kind for type in self.types] == ["i", "i"]:
            divisor = "gk_gcd(gk_magnitude({}), gk_magnitude({}))".format(*self.operands)
            return self.convert(self.before.temporary(u64, divisor), u64, index)
        name = MATH_UFUNCS[function].__name__ if function in MATH_UFUNCS else function
        values = [self.operand(at, pyfloat) for at in range(len(self.operands))]
        arity = MATH_UFUNCS[function].nin if function in MATH_UFUNCS else 1
        if function == "remainder":  # NumPy's function of that name is another one.
            name, arity = "math.remainder", 2
        if function not in MATH_WITH_RULES or len(values) != arity:
            raise Inexpressible(UNNAMED)
        value = self.before.temporary(self.result, self.apply(name, pyfloat, values))
        given = [(self.result, value), *((f64, text) for text in values)]
        require_none(functools.partial(math_errors, function), given, self.before)
        return value

    def whole(self, rounding: str) -> str:
        """A function that rounds to a Python int."""
        if self.types[0] is index:
            return self.operands[0]
        if self.types[0].kind != "f" or self.result is not index:
            raise Inexpressible(f"{rounding} of {self.types[0]}")
        return self.convert(f"__builtin_{rounding}({self.operands[0]})", pyfloat, index)

    def choice(self) -> str:
        op, result = self.op, self.result
        if isinstance(op, ops.Where):
            test = self.operand(0, bool_)
            return f"{test} ? {self.operand(1, result)} : {self.operand(2, result)}"
        assert isinstance(op, ops.Clip)
        value, position = self.operand(0, result), 1
        limits: tuple[tuple[str, Sym | None], ...] = ("maximum", op.low), ("minimum", op.high)
        for name, limit in limits:
            if limit is not None:
                clipped = self.apply(name, result, [value, self.operand(position, result)])
                value, position = self.before.temporary(result, clipped), position + 1
        return value
