"""What became of each source line.

Statements keep their source lines through the passes, so a line's fate is read from the statements
that it has in the last program, against those that it had in the first. So it tells what runs,
whatever a pass may have claimed, and it holds for users' passes too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from graphkit import ops
from graphkit.analyzers.timing import is_bulk
from graphkit.ir import Block, Location, Op, Program, Sym
from graphkit.ops.strips import AnyStrips, Attempt
from graphkit.passes import Report, Step
from graphkit.transformers import DeadCode
from graphkit.transformers.schedule.chooser import Schedule
from graphkit.transformers.vectorize.strategy import Lanes

_BOOKKEEPING = (ops.Const, ops.Project, ops.MakeTuple, ops.Undefined, ops.Dim, ops.ShapeCast)


class Placed(NamedTuple):
    sym: Sym
    loops: tuple[Sym, ...]
    region: str
    """The sealed op that holds it, by kind and number, such as "fused 1"."""

    @property
    def is_loop(self) -> bool:
        return any(map(self.sym.op.repeats, self.sym.op.blocks))


class Fates:
    """`lines` has the tags of each line that has code, and `removed_by` the pass that took it.

    `regions` has the sealed ops by tag, and `guarded` the lines that also keep a slow form.
    """

    def __init__(self, report: Report) -> None:
        self._source = {sym.location for sym, _ in report.original.walk()}
        self.regions: dict[str, Sym] = {}
        self.lines: dict[Location, list[str]] = {}
        self.removed_by: dict[Location, str] = {}
        first, last = self._by_line(report.original), self._by_line(report.program, self.regions)
        vectorized = {x for step in report.steps for x in self._vectorized(step)}
        loops = {line for line, placed in last.items() if any(x.is_loop for x in placed)}
        for line, placed in last.items():
            self.lines[line] = _tags(first.get(line, []), placed, line in vectorized, loops)
        missing = first.keys() - last.keys()
        self.lines |= {line: ["vectorized"] for line in missing & vectorized}
        missing -= vectorized
        for step in reversed(report.steps):
            gone = missing & self._by_line(step.before).keys() if missing else set()
            live = _live_lines(step) if gone else set()
            missing -= gone
            for line in gone:
                self.lines[line] = _absence(first[line], last, line in live)
                if self.lines[line] in (["removed"], ["no loop"]):
                    self.removed_by[line] = step.name
        guards = (sym.location for sym, op in report.program.walk() if _keeps_a_slow_form(op))
        self.guarded = {line for line in guards if line in self.lines}

    def _vectorized(self, step: Step) -> Iterator[Location]:
        """The lines of the loop nests that a step replaced by statements on whole arrays."""
        if not isinstance(step.source, Schedule) or not step.hits.get(Lanes.name):
            return
        sealed: dict[str, Sym] = {}
        kept = {x.sym.id for placed in self._by_line(step.after, sealed).values() for x in placed}
        outlined = {sym.location for sym in sealed.values()}
        for line, placed in self._by_line(step.before).items():
            for nest in ([*x.loops, *[x.sym] * x.is_loop] for x in placed):
                if any(x.id not in kept for x in nest) and outlined.isdisjoint(
                    x.location for x in nest
                ):
                    yield line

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
                elif isinstance(op, ops.Versioned | Attempt):
                    blocks = blocks[:1]
                elif isinstance(op, AnyStrips):  # No loop of the user's is left in it.
                    yield from visit(op.body, loops, region)
                    continue
                elif not isinstance(op, _BOOKKEEPING):
                    yield Placed(sym, loops, region)
                for body in blocks:
                    yield from visit(body, loops + (sym,) * op.repeats(body), inner)

        lines = defaultdict(list)
        for placed in visit(program.body, (), ""):
            if placed.sym.location is not None and placed.sym.location in self._source:
                lines[placed.sym.location].append(placed)
        return dict(lines)


def _keeps_a_slow_form(op: Op) -> bool:
    """Array statements that are left as they are for small sizes are no such thing."""
    return isinstance(op, ops.Versioned) and any(x.blocks for _, x in op.otherwise)


def _tags(
    before: list[Placed], after: list[Placed], is_vectorized: bool, loops: set[Location]
) -> list[str]:
    """The tags of a line, from its statements at first and at last. `loops` are those left."""
    if any(x.is_loop and not x.region for x in after):
        return ["serial"]
    if any(x.is_loop for x in before) and not any(x.is_loop for x in after):
        return ["vectorized" if is_vectorized else "no loop"]
    if regions := list(dict.fromkeys(x.region for x in after if x.region)):
        return regions if is_vectorized or not _is_also_slow(after) else [*regions, "serial"]
    if is_vectorized:
        return ["vectorized"]
    if loops & (_loops_around(before) - _loops_around(after)):
        return ["hoisted"]
    if _is_on_arrays(after):
        return ["array"]
    return ["serial" if _loops_around(after) else "scalar"]


def _is_also_slow(statements: list[Placed]) -> bool:
    """A helper may be inlined into a region, and into a slow loop as well."""
    outside = (x for x in statements if x.loops and not x.region)
    return any(isinstance(x.sym.op, ops.Load | ops.Store) for x in outside)


def _is_on_arrays(statements: list[Placed]) -> bool:
    symbols = [x.sym for x in statements]
    return any(map(is_bulk, symbols)) or all(isinstance(sym.op, ops.View) for sym in symbols)


def _loops_around(statements: list[Placed]) -> set[Location | None]:
    return {loop.location for x in statements for loop in x.loops}


def _live_lines(step: Step) -> set[Location | None]:
    """The lines whose values were needed before a step, but for branches that it did away with."""
    kept = {sym.id for sym, _ in step.after.walk()}

    def visit(block: Block) -> Iterator[Location | None]:
        for sym, op in block:
            yield sym.location
            if sym.id in kept or not op.exclusive:
                for inner in op.blocks:
                    yield from visit(inner)

    return set(visit(DeadCode().run(step.before).body))


def _absence(before: list[Placed], last: dict[Location, list[Placed]], is_live: bool) -> list[str]:
    """The tags of a line with no statements left. A loop may have left its body behind."""
    bodies = [block for x in before if x.is_loop for block in x.sym.op.blocks]
    lines = {sym.location for block in bodies for sym, _ in block.walk() if sym.location}
    left = [x for line in lines for x in last.get(line, ())]
    if not left:
        return ["merged" if is_live else "removed"]
    return sorted({x.region for x in left if x.region and x.loops}) or ["no loop"]
