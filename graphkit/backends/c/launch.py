"""Calling a compiled region from Python."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphkit.backends.c.compiler import HAS_VECTOR_FORMS, has_vector_math, load_libraries
from graphkit.backends.c.functions import FunctionPrinter, Strides
from graphkit.backends.c.reruns import Undo
from graphkit.backends.c.statements import Failure
from graphkit.backends.c.templates import TRANSCENDENTALS
from graphkit.backends.interface import Options
from graphkit.ir import Array, GraphkitError, NDArray, Program, Sym
from graphkit.ir.calling import written_inputs
from graphkit.ir.core import filled

_CODES = {"b": "?15x", "i": "q8x", "u": "Q8x", "f": "d8x", "c": "dd"}
_PYTHON_API = (ctypes.c_void_p * 3)(
    *(
        ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p)
        for name in ("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals")
    )
)


class Build(NamedTuple):
    """How regions are compiled and run."""

    options: Options
    always_parallel: bool
    flags: tuple[str, ...]


@functools.cache
def _header(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _declarations(source: str, exact: bool) -> str:
    """Declare the functions of the C library that the source calls, with their vector forms."""
    lines = []
    for name in TRANSCENDENTALS.values():
        for type, function in ("f64", name), ("f32", f"{name}f"):
            if f"{function}(" not in source:
                continue
            vectorized = not exact and has_vector_math()
            if function == "tanhf" and vectorized:
                lines.append("#define tanhf gk_tanhf")
            else:
                parameters = ", ".join([type] * (1 + (name in ("pow", "atan2", "hypot"))))
                lines += [HAS_VECTOR_FORMS] * vectorized
                lines.append(f"__attribute__((const)) {type} {function}({parameters});")
    return "".join(f"{line}\n" for line in lines)


class CompiledRegion:
    """A region as a function. It is compiled again for each kind of strides that it meets.

    `fallback` runs the region when C cannot: on unaligned or read-only arrays. `serial` runs it on
    Python's own ints, when 64 bits are too few. `blank` has the positions of the inputs that hold
    one known value throughout, with that value.
    """

    def __init__(
        self,
        program: Program,
        expected: tuple[Strides, ...],
        build: Build,
        fallback: Callable[..., Any],
        serial: Callable[..., Any],
        blank: Mapping[int, Any],
    ) -> None:
        self.program, self.expected, self.build = program, expected, build
        self.fallback, self.serial = fallback, serial
        written = set(written_inputs(program))
        self._kinds = [(x in written) if x.type.mutable else None for x in program.inputs]
        self._in, self._out = _slots(program.inputs), _slots(program.results)
        self._buffer = ctypes.c_int64 * (2 * max(len(program.results), 2))
        self._results = [x.numeric.element for x in program.results]
        self._variants: dict[tuple[Strides, ...], tuple[Callable[..., int], list[Failure]]] = {}
        self.source, self._failures = self._print(expected)
        may_overflow = any(failure.error is OverflowError for failure in self._failures)
        self._undo = Undo(program, blank) if may_overflow else None

    def _print(self, strides: tuple[Strides, ...]) -> tuple[str, list[Failure]]:
        arrays = (sym for sym in self.program.inputs if isinstance(sym.type, Array))
        printer = FunctionPrinter(
            self.program, dict(zip(arrays, strides)), self.build.always_parallel
        )
        source = printer.source()
        return _declarations(source, self.build.options.exact) + source, printer.failures

    @staticmethod
    def load_expected(regions: Sequence[CompiledRegion], build: Build) -> None:
        """Compile several regions at once."""
        functions = _load([region.source for region in regions], build)
        for region, function in zip(regions, functions):
            region._variants[region.expected] = function, region._failures

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        values: list[Any] = []
        kinds: tuple[Strides, ...] = ()
        for value, is_written in zip(arguments, self._kinds):
            if is_written is None:
                values += (value.real, value.imag) if isinstance(value, complex) else (value,)
                continue
            flags, strides = value.flags, value.strides
            if not flags.aligned or (is_written and not flags.writeable):
                return self.fallback(*arguments)  # type: ignore[no-any-return]
            values += (_address(value), *value.shape, *strides)
            if flags.c_contiguous:
                kinds += ("dense",)
            elif any(stride % value.itemsize for stride in strides):
                return self.fallback(*arguments)  # type: ignore[no-any-return]
            else:
                kinds += ("rows" if strides[-1] == value.itemsize else "any",)
        try:
            packed = self._in.pack(*values)
        except struct.error:
            return self.serial(*arguments)  # type: ignore[no-any-return]
        function, failures = self._variants.get(kinds) or self._variant(kinds)
        out, saved = self._buffer(), self._undo.save(arguments) if self._undo else None
        if failed := function(packed, out):
            failure = failures[failed - 1]
            if failure.error is not OverflowError or saved is None:
                raise _error(failure, out)
            for at, value in saved.items():
                filled(arguments[at], value)
            return self.serial(*arguments)  # type: ignore[no-any-return]
        parts = iter(self._out.unpack_from(out))
        return tuple(
            [
                x.python(complex(next(parts), next(parts)) if x.kind == "c" else next(parts))
                for x in self._results
            ]
        )

    def _variant(self, kinds: tuple[Strides, ...]) -> tuple[Callable[..., int], list[Failure]]:
        serves = (known for known in list(self._variants) if all(map(_serves, known, kinds)))
        if (known := next(serves, None)) is not None:
            self._variants[kinds] = self._variants[known]
        else:
            source, failures = self._print(kinds)
            self._variants[kinds] = _load([source], self.build)[0], failures
        return self._variants[kinds]


def _error(failure: Failure, out: Any) -> BaseException:
    given = [failure.arguments[0].format(*out[::2])] if failure.numbers else failure.arguments
    error = failure.error(*given)
    if failure.location is not None:
        error.add_note(f"  {failure.location}    {failure.location.text}")
    return error


def _slots(symbols: Sequence[Sym]) -> struct.Struct:
    """A `gk_slot` for each scalar, and for each array's address, sizes and strides."""
    codes = (
        "Q8x" + "q8x" * 2 * x.ndim if x.type.mutable else _CODES[x.numeric.kind] for x in symbols
    )
    return struct.Struct("=" + "".join(codes))


def _address(array: NDArray) -> int:
    """The field after the object's header, by NumPy's ABI. `array.ctypes` is ten times slower."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def _check_address() -> None:
    """A wrong address would have C write anywhere."""
    view = np.zeros(2)[1:]
    if _address(view) != view.ctypes.data:
        raise GraphkitError("the C back end does not know how this Python and NumPy lay out arrays")


def _serves(compiled: Strides, given: Strides) -> bool:
    return compiled == given or (compiled, given) == ("rows", "dense")


def _load(sources: list[str], build: Build) -> list[Callable[..., int]]:
    """For each source, a function of the packed inputs and a buffer for the results."""
    _check_address()
    sources = [_header("kernel.h") + source for source in (*sources, _header("runtime.h"))]
    *libraries, runtime = load_libraries(sources, build.flags)
    threads = ctypes.c_int64(build.options.threads)
    return [functools.partial(runtime.gk_run, _PYTHON_API, x.gk_region, threads) for x in libraries]
