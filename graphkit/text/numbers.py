"""Reading numbers, dtypes, numeric types and array constants."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from graphkit.ir import Array, DType, NDArray, Scalar
from graphkit.ir.quiet import warnings_ignored
from graphkit.ir.types import WEAK_TYPES, dtype_name
from graphkit.text.tokens import Tokens

MAX_INT_BITS = 2**16
MAX_RANK = 64  # NumPy's own limit.

_DTYPES = [np.dtype(order + code) for code in "?bhiqBHIQefdgFDG" for order in "<>"]
SCALARS = {dtype_name(dtype): Scalar(dtype) for dtype in _DTYPES}
SCALARS |= {repr(weak): weak for weak in WEAK_TYPES.values()}

_INTEGER = re.compile(r"[-+]?(?:[0-9]++|(0x)[0-9a-fA-F]++)")
_REAL = re.compile(r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|inf|nan)")
_OTHER_DTYPE = re.compile(r"[<>|]?(?:O|[SU][0-9]{1,4}|[mM]8(?:\[[0-9]{0,4}[a-zA-Z]{1,2}\])?)")
_DECIMAL_DIGITS = 640  # What Python converts however it is configured.


class Numbers(Tokens):
    def integer(self, description: str = "an integer") -> int:
        token = self.peek()
        match = _INTEGER.fullmatch(token)
        if match is None:
            self.expected(description)
        if not match[1] and len(token) > _DECIMAL_DIGITS:
            self.fail(f"write an integer of more than {_DECIMAL_DIGITS} digits in hexadecimal")
        value = int(token, 16 if match[1] else 10)
        if value.bit_length() > MAX_INT_BITS:
            self.fail(f"this integer is longer than the limit of {MAX_INT_BITS} bits")
        self.at += 1
        return value

    def number(self, description: str) -> int | float:
        return self.integer() if _INTEGER.fullmatch(self.peek()) else self._real(description)

    def _real(self, description: str = "a number", extended: bool = False) -> Any:
        token = self.peek()
        if not _REAL.fullmatch(token):
            self.expected(description)
        self.at += 1
        if not extended or token.endswith("nan"):
            return float(token)
        with warnings_ignored():  # NumPy warns about subnormal numbers.
            return np.longdouble(token)

    def complex_parts(self, extended: bool = False) -> tuple[Any, Any]:
        self.expect("(")
        real = self._real(extended=extended)
        self.expect(",")
        imaginary = self._real(extended=extended)
        self.expect(")")
        return real, imaginary

    def _element(self, dtype: DType) -> Any:
        if dtype.kind == "b":
            if self.accept("True"):
                return True
            self.expect("False", "True or False")
            return False
        if dtype.kind == "f":
            return self._real(extended=dtype.itemsize > 8)
        if dtype.kind == "c":
            if self.accept("complex"):
                return self.complex_parts(dtype.itemsize > 16)
            return self._real("a number or complex(real, imaginary)", dtype.itemsize > 16), 0.0
        value, bits = self.integer(), dtype.itemsize * 8
        least = -(1 << bits - 1) if dtype.kind == "i" else 0
        if not least <= value < least + (1 << bits):
            self.expected(f"an integer that fits {dtype_name(dtype)}", self.at - 1)
        return value

    def scalar(self, type: Scalar) -> Any:
        """The `(1.5)` of `f32(1.5)`."""
        self.expect("(")
        value = _flat_array([self._element(type.dtype)], type.dtype)[0]
        self.expect(")")
        return value.item() if type.weak else value

    def array_type(self, element: Scalar) -> Array:
        """The `[2, ?]` of `f32[2, ?]`."""
        if element.weak:
            self.expected("a NumPy dtype such as i64 or f64 before '['", self.at - 1)
        self.expect("[")
        shape: list[int | None] = []
        for _ in self.until("]"):
            if len(shape) == MAX_RANK:
                self.fail(f"an array has at most {MAX_RANK} dimensions")
            shape.append(None if self.accept("?") else self.integer("a size or '?'"))
            if not 0 <= (shape[-1] or 0) < 2**63:
                self.expected("a size from 0 to 2**63 - 1", self.at - 1)
        return Array(element.dtype, tuple(shape))

    def _element_type(self, description: str) -> Scalar:
        element = SCALARS.get(self.peek())
        if element is None:
            self.expected(description)
        self.at += 1
        return element

    def dtype(self) -> DType:
        self.expect("(")
        if not self.peek().startswith('"'):
            dtype = self._element_type("a dtype such as f32").dtype
        elif _OTHER_DTYPE.fullmatch(code := self.string()):
            dtype = np.dtype(code)
        else:
            self.expected("a dtype such as f32", self.at - 1)
        self.expect(")")
        return dtype

    def array(self) -> NDArray:
        """`(type, [elements])`, with the axes in memory order as an optional third item."""
        self.expect("(")
        start = self.at
        type = self.array_type(self._element_type("an array type such as f32[3]"))
        shape = [size for size in type.shape if size is not None]
        if len(shape) < len(type.shape):
            self.fail("expected static sizes in the type of an array constant", start)
        self.expect(",")
        self.expect("[")
        elements = [self._element(type.dtype) for _ in self.until("]")]
        if len(elements) != math.prod(shape):
            self.fail(f"expected {type.size} elements for {type}, found {len(elements)}", start)
        array = _flat_array(elements, type.dtype).reshape(shape)
        if self.accept(",") and self.accept("("):
            start = self.at
            order = [self.integer("an axis") for _ in self.until(")")]
            if sorted(order) != list(range(array.ndim)):
                self.fail(f"expected each of the {array.ndim} axes once", start)
            array = array.transpose(order).copy().transpose(np.argsort(order).tolist())
        self.expect(")")
        return array


def _flat_array(elements: list[Any], dtype: DType) -> NDArray:
    """Complex elements are pairs, since arithmetic on the parts would lose -0.0 and inf."""
    native = dtype.newbyteorder("=")
    with np.errstate(all="ignore"):
        parts = np.array(elements, np.finfo(native).dtype if dtype.kind == "c" else native)
    return parts.reshape(-1).view(native).astype(dtype)
