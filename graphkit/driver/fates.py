"""What became of each source line.

Statements keep their source lines through the passes, so a line's fate is read from the statements
that it has in the last program, against those that it had in the first. It takes no help from the
passes, and so holds for users' passes too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from graphkit import ops
from graphkit.ir import Block, Location, Program, Sym
from graphkit.passes import Report

_BOOKKEEPING = (ops.Const, ops.Project, ops.MakeTuple, ops.Undefined, ops.Dim, ops.ShapeCast)


class Placed(NamedTuple):
    sym: Sym
    loops: tuple[Sym, ...]
    region: str
    """The sealed op that holds it, by kind and number, such as "fused 1"."""

    @property
    def is_bulk(self) -> bool:
        """Whether it goes over the elements of an array."""
        op = self.sym.op
        if op.blocks or isinstance(op, ops.Load | ops.Store | ops.View):
            return False
        return any(x.type.mutable for x in (self.sym, *op.inputs))


class Fates:
    """`lines` has the tags of each line that has code, and `removed_by` the pass that took it."""

    def __init__(self, report: Report) -> None:
        self._branches = {x.location for x, op in report.original.walk() if isinstance(op, ops.If)}
        self.regions: dict[str, Sym] = {}
        self.lines: dict[Location, list[str]] = {}
        self.removed_by: dict[Location, str] = {}
        first, last = self._by_line(report.original), self._by_line(report.program, self.regions)
        for line, placed in last.items():
            self.lines[line] = _tags(first.get(line, []), placed)
        missing = first.keys() - last.keys()
        for step in reversed(report.steps):
            taken = missing & self._by_line(step.before).keys() if missing else set()
            missing -= taken
            # What a pass took as it rewrote the loop around it went into that loop's new code.
            rewritten = {remark.location for remark in step.remarks}
            for line in taken:
                around = [x.location for x in first[line][0].loops if x.location in rewritten]
                around += [line] * (line in rewritten)
                if around and any(x.is_bulk for p in self._by_line(step.after).values() for x in p):
                    self.lines[line] = ["vectorized"]
                else:
                    self.lines[line], self.removed_by[line] = ["removed"], step.name

    def _by_line(
        self, program: Program, regions: dict[str, Sym] | None = None
    ) -> dict[Location, list[Placed]]:
        numbers = Counter[str]()

        def visit(block: Block, loops: tuple[Sym, ...], region: str) -> Iterator[Placed]:
            for sym, op in block:
                inner, blocks = region, op.blocks
                if op.sealed and not region:
                    numbers[kind := type(op).__name__.lower()] += 1
                    inner = f"{kind} {numbers[kind]}"
                    if regions is not None:
                        regions[inner] = sym
                elif isinstance(op, ops.If) and sym.location not in self._branches:
                    blocks = blocks[:1]  # A pass's guard: the other way is seldom taken.
                elif not isinstance(op, _BOOKKEEPING):
                    yield Placed(sym, loops, region)
                for body in blocks:
                    yield from visit(body, loops + (sym,) * op.repeats(body), inner)

        lines = defaultdict(list)
        for placed in visit(program.body, (), ""):
            if placed.sym.location is not None:
                lines[placed.sym.location].append(placed)
        return dict(lines)


def _tags(before: list[Placed], after: list[Placed]) -> list[str]:
    def depth(statements: list[Placed]) -> int:
        return max((len(x.loops) + _is_loop(x) for x in statements), default=0)

    regions = list(dict.fromkeys(x.region for x in after if x.region))
    outside = [x for x in after if not x.region]
    bulk = any(x.is_bulk for x in after)
    if any(map(_is_loop, outside)):
        return ["serial", *regions]
    if regions and any(map(_is_loop, after)):
        return regions
    was_scalar = depth(before) and not any(x.is_bulk for x in before)
    if bulk and (any(map(_is_loop, before)) or was_scalar):
        return ["vectorized", *regions]
    if regions:
        return regions
    if any(map(_is_loop, before)):
        return ["no loop"]
    if depth(after) < depth(before):
        return ["array" if bulk else "scalar", "hoisted"]
    if bulk or all(isinstance(x.sym.op, ops.View) for x in after):
        return ["array"]
    return ["serial" if depth(after) else "scalar"]


def _is_loop(placed: Placed) -> bool:
    return any(map(placed.sym.op.repeats, placed.sym.op.blocks))
