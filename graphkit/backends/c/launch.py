"""Calling a compiled region from Python."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from graphkit.backends.c.compiler import (
    HAS_VECTOR_FORMS,
    CompilerError,
    has_vector_math,
    load_libraries,
)
from graphkit.backends.c.exchange import DoesNotFit
from graphkit.backends.c.functions import FunctionPrinter
from graphkit.backends.c.ownership import STREAM_WORDS, Strides, is_stream
from graphkit.backends.c.reruns import undoing
from graphkit.backends.c.session import (
    ADDRESS,
    NUMBER,
    SCALAR_CODES,
    Callee,
    Finished,
    Session,
    Slots,
    address_of,
    check_address,
    owner_slots,
)
from graphkit.backends.c.streams import stream_words
from graphkit.backends.c.templates import TRANSCENDENTALS
from graphkit.backends.c.words import is_in_words
from graphkit.backends.c.writer import Failure
from graphkit.backends.interface import Options
from graphkit.backends.sampler import active_sampler, untimed
from graphkit.ir import Array, Location, NDArray, Program, Sym, TupleType
from graphkit.ir.calling import written_inputs
from graphkit.ir.core import filled
from graphkit.ir.op import INPUT
from graphkit.transformers.native.storage import is_machine_type, width_of

# In the order of `python_api` in runtime.h.
_PYTHON_FUNCTIONS = [
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyErr_CheckSignals",
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyObject_CallFunction",
    "PyBytes_FromStringAndSize",
    "PyBytes_AsString",
    "PyBytes_Size",
    "Py_DecRef",
    "PyErr_Fetch",
    "PyErr_Restore",
    "PyErr_Clear",
]
_PYTHON_API = (ctypes.c_void_p * len(_PYTHON_FUNCTIONS))(
    *(ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p) for name in _PYTHON_FUNCTIONS)
)


class Build(NamedTuple):
    """How regions are compiled and run. If `lenient`, one that cannot be compiled runs in NumPy."""

    options: Options
    always_parallel: bool
    flags: tuple[str, ...]
    lenient: bool = False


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


class _Printed(NamedTuple):
    """The C of a region, for one kind of strides."""

    source: str
    failures: list[Failure]
    callees: list[Callee]
    marks: Sequence[Location | None]
    exchanges: bool


class Python(NamedTuple):
    """The ways in which Python runs a region, or a part of one.

    `fallback` runs the region when C cannot, and `serial` runs it on Python's own ints, when
    64 bits are too few. `build` makes a function of any program as it is.
    """

    fallback: Callable[..., Any]
    serial: Callable[..., Any]
    build: Callable[[Program], Callable[..., Any]]


class CompiledRegion:
    """A region as a function. It is compiled again for each kind of strides that it meets.

    `blank` has the positions of the inputs that hold one known value throughout, with that value.
    """

    def __init__(
        self,
        program: Program,
        expected: tuple[Strides, ...],
        build: Build,
        python: Python,
        blank: Mapping[int, Any],
    ) -> None:
        self.program, self.expected, self.build, self.python = program, expected, build, python
        written = set(written_inputs(program))
        inputs = enumerate(program.inputs)
        self._arrays = [(at, x in written) for at, x in inputs if is_machine_array(x)]
        self._streams = [at for at, x in enumerate(program.inputs) if is_stream(x.type)]
        self._out = Slots([x.type for x in program.results])
        owners = (x for sym in program.results for x in owner_slots(sym.type))
        self._owners = [at for at, is_owner in enumerate(owners) if is_owner]
        self._exchanges = any(map(_is_exchanged, program.body.defined()))
        self._buffer = ctypes.c_int64 * max(self._out.format.size // 8, 4)
        self._undo = undoing(program, blank)
        self._resumed: Collection[Sym] = ()
        self._variants: dict[tuple[Strides, ...], _Loaded | None] = {}
        self._marked: dict[tuple[Strides, ...], _Loaded] = {}
        self.printed = self._print(expected)

    def _print(self, strides: tuple[Strides, ...], is_marked: bool = False) -> _Printed:
        known = dict(zip(filter(is_machine_array, self.program.inputs), strides))
        printer = FunctionPrinter(self.program, known, self.build.always_parallel, self._resumed)
        printer.marks = [None] if is_marked else None
        source = printer.source()
        if self._undo is None and printer.giving_way and not self._resumed:
            self._resumed = printer.giving_way
            return self._print(strides, is_marked)
        callees = [Callee(crossing, self.python.build) for crossing in printer.crossings]
        source = _declarations(source, self.build.options.exact) + source
        return _Printed(source, printer.failures, callees, printer.marks or (), self._exchanges)

    @staticmethod
    def load_expected(regions: Sequence[CompiledRegion], build: Build) -> None:
        """Compile several regions at once."""
        runtime, functions = _load([region.printed for region in regions], build)
        for region, function in zip(regions, functions):
            layout = region._layout(region.expected)
            region._variants[region.expected] = _Loaded(function, runtime, region.printed, *layout)

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        kinds: tuple[Strides, ...] = ()
        for at, is_written in self._arrays:
            flags = arguments[at].flags
            if not flags.aligned or (is_written and not flags.writeable):
                return self.python.fallback(*arguments)  # type: ignore[no-any-return]
            kinds += ("dense",) if flags.c_contiguous else (_kind_of(arguments[at]),)
        variant = self._variants.get(kinds) or self._variant(kinds)
        if variant is None:
            return self.python.fallback(*arguments)  # type: ignore[no-any-return]
        if (sampler := active_sampler.get()) is None:
            return self._run(variant, arguments, None)
        if (marked := self._marked.get(variant.kinds)) is None:
            marked = self._marked[variant.kinds] = self._loaded(variant.kinds, is_marked=True)
        with sampler.native(marked.printed.marks) as marker:
            return self._run(marked, arguments, marker)

    def _run(self, variant: _Loaded, arguments: Any, marker: Any) -> Sequence[Any]:
        printed, session = variant.printed, None
        if printed.callees or self._streams or self._owners or self._exchanges:
            session = Session(arguments, printed.callees, *variant.runtime)
        try:
            packed = variant.slots.pack(*variant.words(session, *arguments))
        except struct.error:
            return self._start_again(session, self.python.serial, arguments)
        except DoesNotFit:
            return self._start_again(session, self.python.fallback, arguments)
        out = self._buffer()
        if session is None:
            if not (failed := variant.function(packed, out, None, marker)):
                return self._out.read(None, out)
        else:
            try:
                session.lock(self._streams)
                if not (failed := variant.function(packed, out, ctypes.py_object(session), marker)):
                    return session.take(self._out, out, self._owners)
                if printed.failures[failed - 1].gives_way:
                    session.exchange.finish(updates=False)
            except Finished as finished:
                return finished.args[0]  # type: ignore[no-any-return]
            finally:
                session.unlock()
                session.exchange.finish()
        failure = printed.failures[failed - 1]
        if not failure.gives_way:
            raise _error(failure, out)
        for at, value in (self._undo or {}).items():
            filled(arguments[at], value)
        return self.python.serial(*arguments)  # type: ignore[no-any-return]

    @staticmethod
    def _start_again(
        session: Session | None, python: Callable[..., Any], arguments: Any
    ) -> Sequence[Any]:
        if session is not None:
            session.exchange.finish(updates=False)
        return python(*arguments)  # type: ignore[no-any-return]

    def _variant(self, kinds: tuple[Strides, ...]) -> _Loaded | None:
        """None if C cannot take such arrays, or under `lenient` cannot be compiled for them."""
        if kinds not in self._variants:
            known = (
                x for x in list(self._variants.values()) if x and all(map(_serves, x.kinds, kinds))
            )
            try:
                found = None if _UNEVEN in kinds else next(known, None) or self._loaded(kinds)
            except CompilerError:
                if not self.build.lenient:
                    raise
                found = None
            self._variants[kinds] = found
        return self._variants[kinds]

    @untimed()
    def _loaded(self, kinds: tuple[Strides, ...], is_marked: bool = False) -> _Loaded:
        printed = self._print(kinds, is_marked)
        runtime, (function,) = _load([printed], self.build)
        return _Loaded(function, runtime, printed, *self._layout(kinds))

    def _layout(self, kinds: tuple[Strides, ...]) -> tuple[Any, struct.Struct, Callable[..., Any]]:
        """The slots that `FunctionPrinter` reads, and a function that gives what goes in them."""
        words: list[tuple[str, str]] = []
        known = iter(kinds)
        for at, sym in enumerate(self.program.inputs):
            name = f"x{at}"
            if _is_exchanged(sym):
                words.append(
                    (NUMBER * width_of(sym.type), f"*session.exchange.words(types[{at}], {name})")
                )
            elif is_stream(sym.type):
                words.append((ADDRESS * STREAM_WORDS, f"*stream_words({name})"))
            elif is_machine_array(sym):
                free = {"dense": 0, "rows": sym.ndim - 1, "any": sym.ndim}[next(known)]
                dynamic = [axis for axis, n in enumerate(sym.numeric.shape) if n is None]
                words.append((ADDRESS, f"address_of({name})"))
                words += [(NUMBER, f"{name}.shape[{axis}]") for axis in dynamic]
                words += [(NUMBER, f"{name}.strides[{axis}]") for axis in range(free)]
            elif is_machine_type(sym.type):
                text = f"{name}.real, {name}.imag" if sym.numeric.kind == "c" else name
                words.append((SCALAR_CODES[sym.numeric.kind], text))
        names = ", ".join(f"x{at}" for at in range(len(self.program.inputs)))
        source = f"lambda session, {names}: ({''.join(f'{text}, ' for _, text in words)})"
        known_names = {"address_of": address_of, "stream_words": stream_words}
        function = eval(source, known_names | {"types": [x.type for x in self.program.inputs]})
        return kinds, struct.Struct("=" + "".join(code for code, _ in words)), function


class _Loaded(NamedTuple):
    function: Callable[..., int]
    runtime: tuple[Any, Any]
    printed: _Printed
    kinds: tuple[Strides, ...]
    slots: struct.Struct
    words: Callable[..., Any]


_UNEVEN: Any = "uneven"


def is_machine_array(sym: Sym) -> bool:
    return isinstance(sym.type, Array) and is_machine_type(sym.type)


def _is_exchanged(sym: Sym) -> bool:
    """Whether it would cross as words. A tuple of numbers does so only as an argument."""
    is_argument = isinstance(sym.type, TupleType) and sym.op is INPUT and is_machine_type(sym.type)
    return is_argument or is_in_words(sym.type)


def _kind_of(array: NDArray) -> Strides:
    if any(stride % array.itemsize for stride in array.strides):
        return _UNEVEN  # type: ignore[no-any-return]
    return "rows" if array.strides[-1] == array.itemsize else "any"


def _error(failure: Failure, out: Any) -> BaseException:
    given = [failure.arguments[0].format(*out[::2])] if failure.numbers else failure.arguments
    error = failure.error(*given)
    if failure.location is not None:
        error.add_note(f"  {failure.location}    {failure.location.text}")
    return error


def _serves(compiled: Strides, given: Strides) -> bool:
    return compiled == given or (compiled, given) == ("rows", "dense")


def _load(printed: list[_Printed], build: Build) -> tuple[Any, list[Callable[..., int]]]:
    """The runtime and any exchange, and for each source `gk_run` short of its last 4 arguments."""
    check_address()
    plain, with_containers = _header("kernel.h"), _header("kernel.h") + _header("containers.h")
    sources = [(with_containers if x.exchanges else plain) + x.source for x in printed]
    # The runtime only keeps the books, and optimizing it would hold up the very first kernel.
    sources.append('#pragma GCC optimize ("O0")\n' + plain + _header("runtime.h"))
    if any(x.exchanges for x in printed):
        sources.append('#pragma GCC optimize ("O1")\n' + with_containers + _header("exchange.h"))
    libraries = load_libraries(sources, build.flags)
    runtime, *exchange = libraries[len(printed) :]
    threads = ctypes.c_int64(build.options.threads)
    run = functools.partial(runtime.gk_run, _PYTHON_API)
    functions: list[Callable[..., int]]
    functions = [functools.partial(run, x.gk_region, threads) for x in libraries[: len(printed)]]
    return (runtime, exchange[0] if exchange else None), functions
