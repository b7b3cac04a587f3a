"""The back end that runs loops and fused array statements as C, inside a NumPy kernel."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

from graphkit import ops
from graphkit.backends.c.abilities import InC
from graphkit.backends.c.compiler import compiler_command
from graphkit.backends.c.launch import Build, CompiledRegion, Python, is_machine_array
from graphkit.backends.c.ownership import Strides
from graphkit.backends.c.reruns import blank_value
from graphkit.backends.interface import Executable, Options
from graphkit.backends.numpy import NumPyBackend
from graphkit.backends.numpy.expressions import Code, expression
from graphkit.backends.sampler import untimed
from graphkit.ir import Effects, Op, Operands, Program, Sym, Type, emit, extract, operands
from graphkit.ir.calling import written_inputs
from graphkit.ops.arguments.slicing import is_whole
from graphkit.passes import Pipeline, Transformer
from graphkit.transformers.native.rechecks import Recheck, is_unproved
from graphkit.transformers.native.regions import Fallback, Native
from graphkit.transformers.schedule.chooser import Schedule
from graphkit.transformers.vectorize.strategy import Lanes


@dataclasses.dataclass(frozen=True)
class CBackend(NumPyBackend):
    """Runs in C what C gets exactly right and does faster, and the rest as `NumPyBackend` does.

    Array statements go to C from `min_work`, in elements times statements. `flags` are added to
    the compiler's. A `min_parallel_size` of 0 puts even the smallest loops on threads.
    """

    min_work: float = 2**15
    flags: tuple[str, ...] = ()
    optional: ClassVar[bool] = False

    def pipeline(self, options: Options) -> Pipeline:
        return super().pipeline(options).insert(Recheck(), before=Schedule)

    def _schedule(self, options: Options) -> Schedule:
        lanes = Lanes(options.exact, advice="")
        native = InC(options.exact, self.min_work, eager=not self.optional)
        return Schedule([*self.strategies, native, lanes])

    def build(self, program: Program, options: Options) -> Executable:
        if not self.optional:
            compiler_command()  # A missing compiler should not show only for some programs.
        if any(is_unproved(sym) for sym, _ in program.walk()):  # It came by another pipeline.
            program = Pipeline([Recheck(), Schedule([InC(options.exact, 0)])]).run(program)
        build = Build(options, not self.min_parallel_size, tuple(self.flags), self.optional)
        linker = _CallCompiled(build, NumPyBackend(self.tile_size, self.min_parallel_size))
        built = super().build(linker.run(program), options)
        if linker.regions:
            CompiledRegion.load_expected(list(linker.regions.values()), build)
        # As comments, so that the source is still Python.
        listings = (
            f"\n\n# {name}, in C:\n#\n"
            + "\n".join(f"# {x}".rstrip() for x in region.printed.source.splitlines())
            for name, region in linker.regions.items()
        )
        return dataclasses.replace(built, source=built.source + "".join(listings))


class AutoBackend(CBackend):
    """For `backend="auto"`: C only where it pays. `Kernel` sees to a compiler that fails."""

    optional = True


class WithoutCompiler(NumPyBackend):
    """What `backend="auto"` is when there is no compiler that works."""

    def _schedule(self, options: Options) -> Schedule:
        return Schedule([Lanes(options.exact, advice="with a C compiler it would run in C")])


class RegionCall(Op):
    """A call of an outlined region, which writes the operands at the positions in `written`."""

    label: str
    function: Callable[..., Any]
    values: Operands = operands()
    written: tuple[int, ...]
    type: Type
    aliased: tuple[int, ...]

    def infer(self) -> Type:
        return self.type

    def effects(self) -> Effects:
        arrays = tuple(sym for sym in self.values if sym.type.mutable)
        written = tuple(self.values[at] for at in self.written)
        return Effects(arrays, written, tuple(self.values[at] for at in self.aliased))

    def evaluate(self, values: tuple[Any, ...]) -> Any:
        return self.function(*values)


@expression.register
def _print_call(op: RegionCall, sym: Sym, code: Code, out: str | None) -> str:
    return f"{code.names.bind(op.function, op.label)}({', '.join(map(code.use, op.values))})"


class _CallCompiled(Transformer):
    """Replace each outlined block by a call of its compiled form."""

    def __init__(self, build: Build, numpy: NumPyBackend) -> None:
        self.build, self.numpy = build, numpy
        self.regions: dict[str, CompiledRegion] = {}

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, Native | Fallback):
            return None
        region, given = extract(
            op.body.symbols, op.body.results, self.program.name, within=self.program
        )
        numpy, options = self.numpy, self.build.options
        label = "fallback"
        function = _lazily(lambda: numpy.build(numpy.pipeline(options).run(region), options))
        if isinstance(op, Native):
            label = f"native{len(self.regions) + 1}"
            strides = tuple(_expected_strides(x) for x in given if is_machine_array(x))
            values = (blank_value(x, op.body, self.program) for x in given)
            blank = {at: value for at, value in enumerate(values) if value is not None}
            serial = _lazily(lambda: numpy.build(region, options))
            python = Python(function, serial, lambda x: _lazily(lambda: numpy.build(x, options)))
            function = CompiledRegion(region, strides, self.build, python, blank)
            self.regions[label] = function
        written = tuple(map(region.inputs.index, written_inputs(region)))
        aliases = region.aliases
        returned = aliases.all_roots(region.results)
        aliased = tuple(at for at, x in enumerate(region.inputs) if aliases.roots(x) & returned)
        arguments = [self[x] for x in given]
        return emit(RegionCall(label, function, arguments, written, sym.type, aliased))


def _lazily(build: Callable[[], Executable]) -> Callable[..., Any]:
    built = functools.cache(untimed()(build))
    return lambda *arguments: built().function(*arguments)


def _expected_strides(array: Sym) -> Strides:
    """A guess, so that a region can be compiled before it is called."""
    op = array.op
    if isinstance(op, ops.Transpose):
        return "any"
    if not isinstance(op, ops.Subscript) or not array.ndim:
        return "dense"
    entries = [entry for entry in op.index if entry is not None]
    if not entries or not isinstance(entries[-1], slice) or entries[-1].step is not None:
        return "any"
    return "dense" if array.ndim == 1 or all(map(is_whole, entries[1:])) else "rows"
