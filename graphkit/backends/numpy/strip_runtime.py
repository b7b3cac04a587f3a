"""Running the independent strips of a vectorized loop on threads."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from graphkit.backends.numpy.expressions import expression, tree
from graphkit.backends.pool import run_parallel
from graphkit.ir import Sym
from graphkit.ops.control import Body
from graphkit.ops.strips import ParallelStrips


@functools.cache
def keep_heap() -> None:
    """Have glibc keep what one strip frees for the next, which is otherwise several times slower.

    It gives memory back to the system once twice the largest block ever freed is unused.
    """
    np.empty(1 << 24, np.uint8)


@expression.register
def _print(op: ParallelStrips, sym: Sym, code: Any, out: str | None) -> str:
    run = functools.partial(_run, op, min(code.settings.threads, op.AT_ONCE))
    arguments = [tree(code, x) for x in op.arguments(lambda x: x)]
    return f"{code.names.bind(run, 'on_threads')}({', '.join(arguments)})"


def _run(op: ParallelStrips, threads: int, count: int, longest: int, inits: Any, body: Body) -> Any:
    if threads == 1 or count <= longest:
        return op.evaluate(count, longest, inits, body)
    strips = list(op.strips(count, longest))
    waiting = list(range(len(strips)))[::-1]
    results: list[Any] = [None] * len(strips)

    def work(_: int) -> None:
        while True:
            try:
                number = waiting.pop()
            except IndexError:
                return
            try:
                results[number] = body(*strips[number])
            except Exception as error:
                results[number] = error
                waiting.clear()
            except BaseException:  # Ctrl-C.
                waiting.clear()
                raise

    run_parallel(work, min(threads, len(strips)))
    for result in results:  # Strips start in order, so all before a failed one have run.
        if isinstance(result, Exception):
            raise result
        inits = op.combined(inits, result)
    return inits
