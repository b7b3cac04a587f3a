"""Containers in native regions. Crossing to or from Python copies one, so that must be rare."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from graphkit import Program, Sym, ops
from graphkit.analyzers.naming import on_line
from graphkit.kit import Summary, Uses, overlap, types_within
from graphkit.ops import containers as c
from graphkit.transformers.loops.queries import contents
from graphkit.transformers.native.regions import Inexpressible
from graphkit.transformers.native.storage import is_converted

_EACH_CONTAINER = 30_000


def spans(statements: Sequence[Sym]) -> Iterator[Sequence[Sym]]:
    """The runs of statements over which containers live, and each recursive call beside them."""
    last: dict[Sym, int] = {}
    for at, sym in enumerate(statements):
        last.update((x, at) for x in (sym, *sym.op.uses) if _holds_containers(x))
    start = end = -1
    for at, sym in enumerate(statements):
        if isinstance(sym.op, ops.Define):
            continue
        ends = [last[x] for x in (sym, *sym.op.uses) if x in last] + [at] * _recurses(sym)
        if ends:
            start, end = at if at > end else start, max(end, *ends)
        if (
            at == end
            and at + 1 < len(statements)
            and isinstance(statements[at + 1].op, ops.Project)
        ):
            end += 1
        elif at == end and _is_worth_a_region(statements[start : at + 1]):
            yield statements[start : at + 1]


def _holds_containers(sym: Sym) -> bool:
    return (
        sym.type.mutable
        and is_converted(sym.type)
        and any(isinstance(x, c.Collection) for x in types_within(sym.type))
    )


def _recurses(sym: Sym) -> bool:
    """Whether it is a call that leads to a recursion."""
    callee = sym.op.function.get(Summary) if isinstance(sym.op, ops.Invoke) else None
    return callee is not None and (
        callee.recursive or any(_recurses(x) for x, _ in callee.body.walk())
    )


def _is_worth_a_region(statements: Sequence[Sym]) -> bool:
    """A loop by itself is a site in any case, and with no loop Python's own methods do as well."""
    own = [x for x in statements if not isinstance(x.op, ops.Project | ops.Const)]
    if len(own) == 1 and isinstance(own[0].op, ops.Loop):
        return False
    return any(isinstance(x.op, ops.Loop | ops.Invoke) for sym in own for x in contents(sym))


def require_few_crossings(statements: Sequence[Sym], uses: Uses) -> None:
    """A region that Python runs again and again must not copy the same container each time."""
    owners = [x for x in uses.enclosing(statements[0]) if isinstance(x.op, ops.Loop | ops.Define)]
    if not owners:
        return
    around = owners[-1].op.blocks[0]
    functions = (x.op.function.get(Summary) for x in owners if isinstance(x.op, ops.Define))
    if any(x and x.recursive for x in functions):
        inside = (x for statement in statements for x in contents(statement))
        if any(_recurses(x) or isinstance(x.op, c.ContainerOp) for x in inside):
            raise Inexpressible("a recursion, which runs in C as a whole or not at all")
    for sym in (x for statement in statements for x in statement.op.uses if is_converted(x.type)):
        if (sym.time < around.scope.time or sym in set(around.inputs)) and not isinstance(
            sym.op, c.TextConst
        ):
            raise Inexpressible(
                f"{sym.name or 'a container'}, which would be copied each time that the loop starts"
            )


def crossing_time(statements: Sequence[Sym], results: Sequence[Sym]) -> float:
    """Nanoseconds to start copying what a region takes and gives. Its items come on top."""
    inside = {x for sym in statements for x in contents(sym)}
    given = {x for sym in statements for x in sym.op.uses if x not in inside}
    crossing = (x for x in (*given, *results) if is_converted(x.type))
    parts = (part for x in crossing for part in types_within(x.type))
    return _EACH_CONTAINER * sum(isinstance(x, c.Collection | c.Text | c.Bytes) for x in parts)


def require_order_of_sets(region: Program, is_called_back: Callable[[Sym], object]) -> None:
    """Python's order of a set can be had again by adding its items, unless one has been removed."""
    aliases, statements = region.aliases, [sym for sym, _ in region.walk()]
    shown = [
        x for sym in statements if not sym.op.blocks and is_called_back(sym) for x in sym.op.inputs
    ]
    shown = [x for x in (*shown, *region.inputs, *region.results) if _has_sets(x)]
    for sym in statements:
        if isinstance(sym.op, c.PopItem | c.Clear) and isinstance(sym.op.container.type, c.SetType):
            if overlap(aliases.roots(sym.op.container), aliases.all_roots(shown)):
                raise Inexpressible(on_line("a removal from a set whose order can be seen", sym))


def _has_sets(sym: Sym) -> bool:
    return any(isinstance(x, c.SetType) for x in types_within(sym.type))
