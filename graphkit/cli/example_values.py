"""The arguments of a program, from the words of the command line."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphkit.cli.loading import UsageError
from graphkit.ir import Array, NDArray, Scalar, TupleType, Type
from graphkit.ir.types import GeneratorType, RandomStateType
from graphkit.text import ParseError
from graphkit.text.tokens import END
from graphkit.text.values import Values

_KEYWORD = re.compile(r"([^\W\d]\w*)=(.*)", re.DOTALL)
_INTEGER_LIMIT = 100


def read_arguments(words: Iterable[str]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Positional and keyword arguments. A type stays a type, until `sample` draws a value."""
    args, kwargs = [], {}
    for word in map(str.strip, words):
        keyword = _KEYWORD.fullmatch(word)
        if keyword is None:
            args.append(_argument(word))
        elif keyword[1] in kwargs:
            raise UsageError(f"{keyword[1]}= is given twice")
        else:
            kwargs[keyword[1]] = _argument(keyword[2])
    return tuple(args), kwargs


def _argument(word: str) -> Any:
    if word.lower().endswith(".npy"):
        return _array_file(word)
    if word.lstrip("+-") in ("inf", "nan"):
        return float(word)
    with contextlib.suppress(SyntaxError, ValueError, TypeError):
        value = ast.literal_eval(word)
        return _array_literal(value, word) if isinstance(value, list) else value
    try:
        reader = Values(word)
        type = reader.type()
        reader.expect(END, "the end of the type")
    except ParseError as error:
        hint = "expected a literal, a .npy file or a type such as f64[512,512]"
        if word.isidentifier():
            hint += f"; a string needs quotes of its own, as in \"'{word}'\""
        why = error.message if re.match(r"\w+\[", word) else hint
        raise UsageError(f"cannot read the argument {word!r}: {why}") from None
    return type


def _array_literal(items: list[Any], word: str) -> NDArray:
    with contextlib.suppress(ValueError):
        if (array := np.array(items)).dtype.kind in "biufc":
            return array
    raise UsageError(f"{word} is not an array: it needs numbers, in rows of one length")


def _array_file(path: str) -> NDArray:
    with open(path, "rb") as stream:
        try:
            array = np.lib.format.read_array(stream, allow_pickle=False)
        except Exception as error:  # A damaged header can fail in any way that Python's parser can.
            problem = f"cannot read {path} as a .npy file, which is never unpickled"
            raise UsageError(f"{problem}: {error}") from None
    if array.dtype.kind not in "biufc":
        raise UsageError(f"{path} holds {array.dtype}, not numbers")
    return array


def sample(value: Any, rng: np.random.Generator) -> Any:
    """Random data for a type: floats from 0 to 1, and integers from 0 to 99. Others are kept."""
    if not isinstance(value, Type):
        return value
    if isinstance(value, TupleType):
        return tuple(sample(item, rng) for item in value.items)
    if isinstance(value, GeneratorType):
        return rng.spawn(1)[0]
    if isinstance(value, RandomStateType):
        return np.random.RandomState(rng.integers(2**32))
    if not isinstance(value, Scalar | Array):
        raise UsageError(f"there is no random data of type {value}")
    shape = tuple(size for size in value.shape if size is not None)
    if shape != value.shape:
        raise UsageError(
            f"random data needs sizes, but {value} has a '?'; give an argument with them"
        )
    data: Any
    if value.kind in "biu":
        data = rng.integers(0, 2 if value.kind == "b" else _INTEGER_LIMIT, shape)
    else:
        data = (
            rng.random(shape) + 1j * rng.random(shape) if value.kind == "c" else rng.random(shape)
        )
    array = np.asarray(data, value.dtype)
    return value.python(array[()]) if isinstance(value, Scalar) else array
