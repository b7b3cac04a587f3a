"""Printing a whole program: a function for each fused kernel, and one for the program."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.analyzers.memory_plan import MemoryPlan, plan_block
from graphkit.analyzers.timing import additions
from graphkit.backends.numpy.arena import Arena
from graphkit.backends.numpy.branching import BranchingPrinter
from graphkit.backends.numpy.expressions import Compound, print_op, reduction, tree
from graphkit.backends.numpy.names import Names
from graphkit.backends.numpy.statements import BlockPrinter
from graphkit.backends.numpy.tiles import Output, Temporary, Tiling, Tuning
from graphkit.ir import Array, Op, Program, Sym, UnsupportedError
from graphkit.ops.fused import Axes, Fused, SumOfProducts, crossed_axes
from graphkit.passes.uses import needed

# NumPy 2.4 writes wrong values from these to some strided outputs, which a tile can be.
_CONTIGUOUS_OUT = (ops.IsNan, ops.IsInf, ops.IsFinite, ops.Signbit, ops.Neg)
_TINY_BYTES = 1024


def print_program(
    program: Program, plan: MemoryPlan, settings: Tuning
) -> tuple[str, str, dict[str, Any]]:
    """The source, the name of its main function, and the globals that it needs."""
    names = Names()
    for sym in program.inputs:  # They have the first claim on their names.
        names.declare(sym, sym.name)
    name = names.fresh(program.name, is_global=True)
    buffers, placements = _name_buffers(names, plan, lambda sym: sym.numeric.shape, _is_not_tiny)
    printer = _ProgramPrinter(names, program, buffers, plan, settings)
    if placements:
        arena = names.bind(Arena(plan.peak_bytes, list(placements)), "arena")
        taken = names.fresh("buffers")
        fits = " and ".join(f"{names[sym]}.flags.c_contiguous" for sym in plan.assumed)
        printer.line(
            f"{taken} = {arena}.take()" + (f" if {fits} else {arena}.unused" if fits else "")
        )
        printer.line(f"{', '.join(placements.values())}, = {taken}")
    printer.statements(program.body)
    if not printer.pending:
        printer.location = None
    if placements:
        printer.line(f"{arena}.give({taken})")
    printer.line(f"return {tree(printer, program.pack(program.results))}")
    header = f"def {name}({', '.join(names[sym] for sym in program.inputs)}):"
    return (
        "\n\n\n".join([*printer.kernels, "\n".join([header, *printer.lines])]) + "\n",
        name,
        names.namespace,
    )


def _is_not_tiny(array: Sym) -> bool:
    """NumPy makes a tiny array, from a cache of its own, sooner than it checks an `out=`."""
    return math.prod(n or 1 for n in array.numeric.shape) * array.dtype.itemsize > _TINY_BYTES


def _name_buffers(
    names: Names, plan: MemoryPlan, shape_of: Any, wants: Callable[[Sym], bool] = lambda sym: True
) -> tuple[dict[Sym, str], Any]:
    """The name of each tenant's buffer, and of each distinct offset, dtype and shape."""
    buffers: dict[Sym, str] = {}
    placements: dict[Any, str] = {}
    for buffer in plan.buffers:
        for tenant in (x for x in buffer.tenants if wants(x.sym)):
            key = (buffer.offset, tenant.sym.dtype, shape_of(tenant.sym))
            if key not in placements:
                placements[key] = names.fresh("buffer")
            buffers[tenant.sym] = placements[key]
    return buffers, placements


class _ProgramPrinter(BranchingPrinter):
    def __init__(
        self,
        names: Names,
        program: Program,
        buffers: dict[Sym, str],
        plan: MemoryPlan,
        settings: Tuning,
    ) -> None:
        super().__init__(names, program, buffers, plan.direct)
        self.program, self.settings, self.overwrites = program, settings, plan.overwrites
        self.constants = plan.constants
        self.kernels: list[str] = []

    def statement(self, sym: Sym, op: Op) -> None:
        if not hasattr(op, "evaluate"):
            raise UnsupportedError(
                f"{type(op).__name__} has no evaluate(), and was not lowered",
                "Define evaluate or lower, and keep Lower in the pipeline.",
                sym.location,
            )
        tileable = type(op) is Fused and all(isinstance(x.op, ops.Const) for x in op.body.captured)
        if isinstance(op, Fused) and tileable and (axes := op.domain_axes()) is not None:
            self._fused(sym, op, axes)
        elif isinstance(op, ops.ArrayConst) and sym in self.constants:
            self.known[sym] = self.names.bind(op.value, "constant")
        else:
            super().statement(sym, op)

    def _fused(self, sym: Sym, op: Fused, axes: dict[Sym, Axes]) -> None:
        kernel = _KernelPrinter(self.names.for_function(), self.program, op, axes, self.settings)
        self.kernels.append(kernel.source)
        call = f"{kernel.tiled}({', '.join(map(self.variable, op.values))}"
        places = [self._place(result) for result in op.body.results]
        if any(places):
            call += f", out=[{', '.join(place or 'None' for place in places)}]"
        call += ")"
        outputs = self._outputs(sym, len(op.body.results))
        self.line(f"{', '.join(outputs)}, = {call}" if outputs else call)
        self._hold(sym, outputs)

    def _place(self, result: Sym) -> str | None:
        operand = self.overwrites.get(result)
        return self.buffers.get(result) if operand is None else self.variable(operand)


def _is_mean(op: Op) -> bool:
    return isinstance(op, ops.Mean) or (isinstance(op, SumOfProducts) and op.averaged)


class _KernelPrinter(BlockPrinter):
    """Prints the function for one tile, which also serves for the whole arrays."""

    def __init__(
        self, names: Names, program: Program, op: Fused, axes: dict[Sym, Axes], settings: Tuning
    ) -> None:
        body = op.body
        for sym, value in zip(body.inputs, op.values):
            names.declare(sym, value.name)
        self.results = set(body.results)
        self.partial = {x for x in body.symbols if crossed_axes(x.op, axes) - set(op.pinned)}

        def size_of(sym: Sym) -> int | None:
            # Offsets are scaled by the number of elements in a tile when it runs.
            wanted = isinstance(sym.type, Array) and sym.ndim and sym not in self.partial
            return sym.dtype.itemsize * 64 if wanted else None

        plan = plan_block(body, program.aliases, size_of)
        buffers, placements = _name_buffers(names, plan, axes.__getitem__)
        written = [names.fresh("out") for x in body.results if x not in self.partial]
        buffers.update(zip((x for x in body.results if x not in self.partial), written))
        super().__init__(names, program, buffers, plan.direct)
        self.name = names.fresh("kernel", is_global=True)
        self.tiled, self.flag = (
            names.fresh(f"tiled_{self.name}", is_global=True),
            names.fresh("tile"),
        )
        self.statements(body)
        self.location = None
        self.line(f"return {tree(self, body.results)}")

        rank = 1 + max((axis for own in op.axes for axis in own if axis is not None), default=0)
        arrays = (x for x in body.defined() if isinstance(x.type, Array))
        itemsize = max((x.dtype.itemsize for x in arrays), default=8)
        tiling = Tiling(
            max(rank, 1 + max(op.pinned, default=0)),
            op.axes,
            op.pinned,
            tuple(self._output(result, op, axes) for result in body.results),
            tuple(Temporary(offset // 64, dtype, own) for offset, dtype, own in placements),
            plan.peak_bytes // 64,
            sum(map(additions, body.symbols)),
            settings.scaled(itemsize),
        )
        parameters = [names[x] for x in body.inputs] + [f"{self.flag}=False"]
        parameters += [f"{name}=None" for name in (*written, *placements.values())]
        self.source = "\n".join(
            [
                f"def {self.name}({', '.join(parameters)}):",
                *self.lines,
                f"\n\n{self.tiled} = {names.bind(tiling, 'tiling')}.of({self.name})",
            ]
        )

    def _output(self, result: Sym, op: Fused, axes: dict[Sym, Axes]) -> Output:
        used = needed([result])
        sources = tuple(k for k, sym in enumerate(op.body.inputs) if sym in used)
        if result not in self.partial:
            return Output(result.dtype, axes[result], sources)
        if _is_mean(result.op):
            return Output(
                result.dtype, axes[result], sources, np.add, tuple(crossed_axes(result.op, axes))
            )
        assert isinstance(result.op, ops.Reduction)
        return Output(result.dtype, axes[result], sources, result.op.ufunc)

    def expression(self, sym: Sym, out: str | None) -> str:
        op = sym.op
        if out and (
            not op.accepts_out or (sym in self.results and isinstance(op, _CONTIGUOUS_OUT))
        ):
            return f"runtime.into({out}, {print_op(sym, self, None)})"
        if not isinstance(op, ops.Reduction):
            return print_op(sym, self, out)
        operands = ", ".join([self.variable(x) for x in op.inputs])
        rest = f"{op.axes}, {op.keepdims}" + (f", {out}" if out else "")
        floats = op.array.dtype == sym.dtype and sym.dtype in (np.float32, np.float64)
        if isinstance(op, SumOfProducts):
            function = "mean" if op.averaged and sym not in self.partial else "sum"
            fast = f"runtime.{function}_of_products({operands}, {rest})"
        elif isinstance(op, ops.Mean) and sym in self.partial:
            fast = reduction(np.add, op, sym.dtype, self, None)
        elif floats and op.ufunc is not None and op.array.ndim > 1:
            fast = f"runtime.reduce_rows({self.names.literal(op.ufunc)}, {operands}, {rest})"
        else:
            return print_op(sym, self, out)
        return Compound(f"{fast} if {self.flag} else {print_op(sym, self, None)}")
