"""The back end that runs loops and fused array statements as C, inside a NumPy kernel."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from graphkit import ops
from graphkit.backends.base import Backend, Executable, Options
from graphkit.backends.c.calling import Build, CompiledRegion
from graphkit.backends.c.compiler import compiler_command
from graphkit.backends.c.functions import Strides
from graphkit.backends.c.outline import Outline
from graphkit.backends.c.rechecks import Recheck, is_unproved
from graphkit.backends.c.regions import Native, Outlined, isolate
from graphkit.backends.c.reruns import blank_value
from graphkit.backends.c.swaps import NumberSwappedArrays
from graphkit.backends.numpy import NumPyBackend
from graphkit.backends.numpy.expressions import Context, expression
from graphkit.ir import Block, Effects, Op, Operands, Program, Sym, Type, emit, operands
from graphkit.ir.calling import written_inputs
from graphkit.ops.indexing import is_whole
from graphkit.passes import Pass, Pipeline, Transformer
from graphkit.transformers import Vectorize


@dataclasses.dataclass(frozen=True)
class CBackend(NumPyBackend):
    """Runs in C what C gets exactly right and does faster, and the rest as `NumPyBackend` does.

    Array statements go to C from `min_work`, in elements times statements. `flags` are added to
    the compiler's. A `min_parallel_size` of 0 puts even the smallest loops on threads.
    """

    min_work: float = 2**15
    flags: tuple[str, ...] = ()

    def pipeline(self, options: Options) -> Pipeline:
        shared = Backend.pipeline(self, options).passes
        rest = _Remainder(super().pipeline(options).passes[len(shared) :], name="numpy")
        for step in rest.passes:
            if isinstance(step, Vectorize):
                step.suggests_c = False
        return Pipeline([*shared, *self._outlining(options), rest], name="standard")

    def _outlining(self, options: Options) -> list[Pass]:
        outline = Outline(exact=options.exact, min_work=self.min_work)
        return [Recheck(), NumberSwappedArrays(), outline]

    def build(self, program: Program, options: Options) -> Executable:
        compiler_command()  # A missing compiler should not show only for some programs.
        if any(is_unproved(sym) for sym, _ in program.walk()):  # It came by another pipeline.
            program = Pipeline(self._outlining(options)).run(program)
        build = Build(options.threads, options.exact, not self.min_parallel_size, tuple(self.flags))
        linker = _Link(build, NumPyBackend(self.tile_size, self.min_parallel_size), options)
        built = super().build(linker.run(program), options)
        if linker.regions:
            CompiledRegion.load_expected(list(linker.regions.values()), build)
        # As comments, so that the source is still Python.
        listings = (
            f"\n\n# {name}, in C:\n#\n"
            + "\n".join(f"# {x}".rstrip() for x in region.source.splitlines())
            for name, region in linker.regions.items()
        )
        return dataclasses.replace(built, source=built.source + "".join(listings))


class _Remainder(Pipeline):
    """NumPy's passes, which are skipped when C has taken everything that they could improve."""

    def _steps(self, program: Program, *arguments: Any) -> Any:
        return super()._steps(program, *arguments) if _has_work(program.body) else iter(())

    def _spliced(self, position: int, *items: Pass) -> Pipeline:
        """An inserted pass must run, and may make work for the others."""
        return Pipeline(super()._spliced(position, *items), name=self.name)


def _has_work(block: Block) -> bool:
    return any(
        isinstance(op, ops.Loop) or any(map(_has_work, op.blocks)) or bool(op.effects().reads)
        for _, op in block
        if not op.sealed
    )


class RegionCall(Op):
    """A call of an outlined region, which writes the operands at the positions in `written`."""

    label: str
    function: Callable[..., Any]
    values: Operands = operands()
    written: tuple[int, ...]
    type: Type

    def infer(self) -> Type:
        return self.type

    def effects(self) -> Effects:
        arrays = tuple(sym for sym in self.values if sym.type.mutable)
        written = tuple(self.values[at] for at in self.written)
        return Effects(arrays, written, arrays if self.type.mutable else ())

    def evaluate(self, values: tuple[Any, ...]) -> Any:
        return self.function(*values)


@expression.register
def _print_call(op: RegionCall, sym: Sym, code: Context, out: str | None) -> str:
    return f"{code.names.bind(op.function, op.label)}({', '.join(map(code.use, op.values))})"


class _Link(Transformer):
    """Replace each outlined block by a call of its compiled form."""

    def __init__(self, build: Build, numpy: NumPyBackend, options: Options) -> None:
        self.build, self.numpy, self.options = build, numpy, options
        self.regions: dict[str, CompiledRegion] = {}

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, Outlined):
            return None
        region, given = isolate(op.body.symbols, op.body.results, self.program)
        numpy, options = self.numpy, self.options
        label = "fallback"
        function = _lazily(lambda: numpy.build(numpy.pipeline(options).run(region), options))
        if isinstance(op, Native):
            label = f"native{len(self.regions) + 1}"
            strides = tuple(_expected_strides(x) for x in given if x.type.mutable)
            values = (blank_value(x, op.body, self.program) for x in given)
            blank = {at: value for at, value in enumerate(values) if value is not None}
            serial = _lazily(lambda: numpy.build(region, options))
            function = CompiledRegion(region, strides, self.build, function, serial, blank)
            self.regions[label] = function
        written = tuple(map(region.inputs.index, written_inputs(region)))
        return emit(RegionCall(label, function, [self[x] for x in given], written, sym.type))


def _lazily(build: Callable[[], Executable]) -> Callable[..., Any]:
    built = functools.cache(build)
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
