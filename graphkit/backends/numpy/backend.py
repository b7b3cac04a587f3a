"""The passes of the NumPy back end, and turning its source into a function."""

from __future__ import annotations

import contextvars
import functools
import itertools
import linecache
import re
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphkit.analyzers.memory_plan import MemoryPlanner
from graphkit.backends.interface import Backend, Executable, Options
from graphkit.backends.numpy.functions import print_program
from graphkit.backends.numpy.names import TRACEBACK_ONLY, comment
from graphkit.backends.numpy.strip_runtime import keep_heap
from graphkit.backends.numpy.tiles import Tuning
from graphkit.backends.sampler import SOURCE_LINES
from graphkit.ir import Program, Scalar, TupleType, Type, UnsupportedError
from graphkit.ops.strips import AnyStrips
from graphkit.passes import Pipeline, analyze
from graphkit.transformers import CopyElision, LoopInvariantCodeMotion, Simplify
from graphkit.transformers.loops.carrying import CarryColumns
from graphkit.transformers.loops.exits import SinkExits
from graphkit.transformers.schedule.chooser import Schedule
from graphkit.transformers.schedule.offers import Strategy
from graphkit.transformers.subroutines.inlining import InlineIntoLoops
from graphkit.transformers.tiling.masks import SelectMasked
from graphkit.transformers.tiling.rolls import SpellOutRolls
from graphkit.transformers.tiling.strategy import Fuse
from graphkit.transformers.vectorize.strategy import Lanes, Vectorize

_serial = itertools.count(1)


@dataclass(frozen=True)
class NumPyBackend(Backend):
    """`tile_size` is in elements; None picks one for the size of the elements.

    Work is shared among threads from `min_parallel_size`, in additions or their equal. The
    scheduler weighs `strategies` of your own beside the back end's.
    """

    tile_size: int | None = None
    min_parallel_size: int = 600_000
    strategies: Sequence[Strategy] = field(default=(), kw_only=True)

    takes_functions = True

    def __post_init__(self) -> None:
        if self.tile_size is not None and self.tile_size < 1:
            raise ValueError(f"tile_size must be at least 1, not {self.tile_size}")

    def settings(self, options: Options) -> Tuning:
        return Tuning.choose(self.tile_size, self.min_parallel_size, options.threads)

    def pipeline(self, options: Options) -> Pipeline:
        tuning = self.settings(options)
        return Pipeline(
            [
                InlineIntoLoops(),
                *super().pipeline(options),
                SelectMasked(tuning.min_size),
                self._schedule(options),
                Simplify(),
                CarryColumns(),
                LoopInvariantCodeMotion(guard=True),
                SinkExits(),
                Simplify(),
                CopyElision(),
                SpellOutRolls(),
                Fuse(options.exact, tuning.min_size if tuning.fixed else None),
            ],
            name="standard",
        )

    def _schedule(self, options: Options) -> Schedule:
        if not self.strategies:
            return Vectorize(options.exact)
        return Schedule([*self.strategies, Lanes(options.exact)])

    def build(self, program: Program, options: Options) -> Executable:
        if any(isinstance(op, AnyStrips) for _, op in program.walk()):
            keep_heap()
        plan = analyze(program, MemoryPlanner)
        source, name, namespace = print_program(program, plan, self.settings(options))
        function = load(source.replace(TRACEBACK_ONLY, "  # "), namespace, name)
        comments = (line.partition(TRACEBACK_ONLY)[2] for line in source.split("\n"))
        places = {comment(x): x for sym, _ in program.walk() if (x := sym.location)}
        namespace[SOURCE_LINES] = {n: places[x] for n, x in enumerate(comments, 1) if x in places}
        source = re.sub(f"{TRACEBACK_ONLY}.*", "", source)
        is_python = all(map(_is_pythons, (x.type for x in program.body.defined())))
        if not is_python:
            function = _without_warnings(function, len(program.inputs))
        return Executable(function, source, plan)


def _is_pythons(type: Type) -> bool:
    if isinstance(type, TupleType):
        return all(map(_is_pythons, type.items))
    return isinstance(type, Scalar) and type.weak


_QUIET = """
def quiet({arguments}):
    token = enter(ignoring)
    try:
        return function({arguments})
    finally:
        leave(token)
"""


def _without_warnings(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Tiles and speculation would add warnings that the plain function does not give.

    This is `np.errstate(all="ignore")` with the state made once, which is ten times as fast. Each
    argument has a name, since a small call would feel `*args`.
    """
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    ((variable, ignoring),) = context.items()
    namespace: dict[str, Any] = {"function": function, "ignoring": ignoring}
    namespace |= {"enter": variable.set, "leave": variable.reset}
    exec(_QUIET.format(arguments=", ".join(f"x{at}" for at in range(count))), namespace)
    return functools.wraps(function)(namespace.pop("quiet"))


def load(source: str, namespace: dict[str, Any], name: str) -> Any:
    """Run generated source and return one of its functions. Tracebacks can show the source."""
    file = f"<graphkit {name} {next(_serial)}>"
    try:
        exec(compile(source, file, "exec"), namespace)
    except SyntaxError as error:
        if "too many" not in error.msg:
            raise
        raise UnsupportedError("loops are nested more than 20 deep", "Flatten some.") from None
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    weakref.finalize(namespace[name], linecache.cache.pop, file, None).atexit = False
    return namespace[name]
