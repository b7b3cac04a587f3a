"""Summing up what each function does, to a fixpoint over the call graph."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Mapping

from graphkit.ir.aliases import Aliases, Footprint, Roots
from graphkit.ir.blocks import Block
from graphkit.ir.subprograms import Invoke, Summary, callees_of
from graphkit.ir.symbol import Sym


def summarise(
    main: Block, overlaps: Iterable[tuple[Sym, Sym]], bodies: Mapping[Sym, Block]
) -> None:
    """Give each function its `Summary`."""
    for function, body in bodies.items():
        function.set(Summary(body, recursive=function in reachable(body, bodies)))
    while sum(_update(function, _with_effects(function)) for function in bodies):
        pass
    while sum(_note_overlaps(body, _shared_inputs(x)) for x, body in bodies.items()) + (
        _note_overlaps(main, overlaps)
    ):
        pass


def reachable(start: Block, bodies: Mapping[Sym, Block]) -> list[Sym]:
    """The functions that a block calls, directly or not."""
    found = dict.fromkeys(pending := callees_of(start))
    while pending:
        body = bodies.get(pending.pop())
        new = [x for x in callees_of(body) if x not in found] if body else []
        found.update(dict.fromkeys(new))
        pending += new
    return list(found)


def _summary(function: Sym) -> Summary:
    known = function.get(Summary)
    assert known is not None
    return known


def _update(function: Sym, new: Summary) -> bool:
    changed = new != _summary(function)
    function.set(new)
    return changed


def _with_effects(function: Sym) -> Summary:
    body = _summary(function).body
    aliases = Aliases.of(body, ())

    def positions(roots: Roots) -> frozenset[int]:
        return frozenset(at for at, x in enumerate(body.inputs) if x in roots)

    reads, writes, observable = Footprint.union(map(aliases.footprint, body.symbols))
    held = ((at, positions(aliases.roots(x))) for at, x in enumerate(body.inputs))
    return dataclasses.replace(
        _summary(function),
        reads=positions(reads),
        writes=positions(writes),
        aliases=positions(aliases.all_roots(body.results)),
        stores=frozenset((item, at) for at, items in held for item in items if item != at),
        observable=observable,
    )


def _shared_inputs(function: Sym) -> list[tuple[Sym, Sym]]:
    known = _summary(function)
    return [(known.body.inputs[a], known.body.inputs[b]) for a, b in known.overlaps]


def _note_overlaps(caller: Block, overlaps: Iterable[tuple[Sym, Sym]]) -> bool:
    """Tell the callees which of their arguments may share memory. True if that is news."""
    aliases, changed = Aliases.of(caller, overlaps), False
    for _, op in caller.walk():
        if isinstance(op, Invoke) and (known := op.function.get(Summary)) is not None:
            pairs = itertools.combinations(enumerate(op.args), 2)
            shared = {(a, b) for (a, x), (b, y) in pairs if aliases.may_alias(x, y)}
            wider = dataclasses.replace(known, overlaps=known.overlaps | shared)
            changed |= _update(op.function, wider)
    return changed
