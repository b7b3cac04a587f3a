"""Vectorize a loop around others that rebind small arrays, by giving each lane a buffer.

for i in range(n):            ->    for i in range(n):          # Lanes take this loop.
    p = start[i]                        p = start[i].copy()
    for t in range(steps):              for t in range(steps):
        p = p + f(p)                        p[...] = p + f(p)
"""

from __future__ import annotations

from typing import Any

from graphkit import Array, Pass, Program, Sym, ops
from graphkit.kit import Aliases
from graphkit.transformers.loops.rebinding import CarryInBuffers
from graphkit.transformers.schedule.offers import Candidate, Site
from graphkit.transformers.vectorize.rewritten import rewritten_by


def rebinds_inside(site: Site) -> bool:
    """Whether inner loops rebind arrays, each of which is as good as a copy of it."""
    (loop,) = site.statements
    if type(loop.op) is not ops.For or loop.op.keep_going is not None or loop.type.mutable:
        return False
    inner = [x for x, op in loop.op.body.walk() if isinstance(op, ops.Loop) and x.type.mutable]
    aliases = site.transformer.program.aliases
    return bool(inner) and all(_carries_values(x, loop, aliases) for x in inner)


def _carries_values(inner: Sym, outer: Sym, aliases: Aliases) -> bool:
    """Whether its arrays keep their shapes, and nothing writes them while they are in use."""
    op: Any = inner.op
    rebound = [at for at, x in enumerate(op.carried) if x.type.mutable]
    if not all(
        isinstance(op.carried[at].type, Array) and op.carried[at].type.size for at in rebound
    ):
        return False
    last = op.body.results if op.always_runs() else op.carried
    return not any(
        aliases.may_alias(written, arrays[at])
        for loop, arrays in ((inner, op.carried), (outer, last))
        for _, statement in loop.op.blocks[0].walk()
        for written in statement.effects().writes
        for at in rebound
    )


def with_buffers(site: Site, vectorize: Pass) -> Candidate:
    return rewritten_by(site, _BufferRebound(), vectorize, "with a buffer for what it rebinds")


class _BufferRebound(CarryInBuffers):
    def plan(self, program: Program) -> dict[Sym, list[int]]:
        return {
            loop: [at for at, x in enumerate(op.carried) if x.type.mutable]
            for loop, op in program.walk()
            if isinstance(op, ops.Loop) and loop.type.mutable
        }

    def buffer(self, loop: Sym, op: ops.For | ops.While, at: int) -> Sym:
        return ops.copy(op.inits[at])

    def refill(self, results: dict[Sym, Sym]) -> None:
        # What is not computed anew may show a buffer that is filled first, as in `a, b = b, a`.
        is_new = ops.Ufunc | ops.MatMul
        values = [x if isinstance(x.op, is_new) else ops.copy(x) for x in results.values()]
        for buffer, value in zip(results, values):
            ops.assign(buffer, value)
