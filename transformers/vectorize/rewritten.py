"""Vectorizing a loop that has first been rewritten, as a program of its own."""

from __future__ import annotations

import functools

from graphkit import Pass, Program, Refusal, analyze, inline, ops, trace_block
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.analyzers.timing import NUMPY
from graphkit.transformers.schedule.offers import Candidate, Site, Version
from graphkit.transformers.simplify.sweep import Simplify
from graphkit.transformers.vectorize.compressing import ExpandSelections, selections_in
from graphkit.transformers.vectorize.nest import Nest, unsupported
from graphkit.transformers.vectorize.remarks import stays_serial

_SHARE = 0.25  # Of the time as written. The vectorizer prices the rewritten loop for itself.


def vectorized(site: Site, rewritten: Program, vectorize: Pass, how: str) -> Version:
    """`rewritten` does what the site's extracted program does."""
    program = vectorize.run(rewritten)
    (loop,), (_, given) = site.statements, site.extract()
    serial = stays_serial(loop)
    for remark in (x.message for x in vectorize.remarks if x.message.startswith(serial)):
        raise Refusal(remark.removeprefix(serial))
    if not vectorize.hits:
        raise Refusal("on whole arrays it would be no faster")
    fast = trace_block(lambda: inline(program, *(site.transformer[x] for x in given)))
    return Version(fast, remarks=[(f"{loop_name(loop)} is vectorized, {how}", loop)])


def rewritten_by(site: Site, rewrite: Pass, vectorize: Pass, how: str) -> Candidate:
    """For a loop that lanes may take after `rewrite`, which only runs if they are chosen."""

    def version() -> Version:
        return vectorized(site, Simplify().run(rewrite.run(site.extract()[0])), vectorize, how)

    statements = sum(1 for _ in site.statements[0].op.blocks[0].walk())
    return Candidate(site.time(NUMPY) * _SHARE + statements * NUMPY.call, version)


def at_full_length(site: Site, vectorize: Pass) -> Candidate:
    """For a loop with selections. It raises `Refusal` unless none of them is then left."""
    program = Simplify().run(ExpandSelections().run(Simplify().run(site.extract()[0])))
    for sym, op in program.body:
        is_loop = isinstance(op, ops.For)
        if is_loop and (
            left := selections_in(Nest(sym, program, functools.partial(analyze, program)))
        ):
            raise unsupported(left[0])
    how = "with its selections at full length"
    emit = functools.partial(vectorized, site, program, vectorize, how)
    return Candidate(site.time(NUMPY) * _SHARE, emit)
