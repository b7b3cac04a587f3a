"""Finding the matches of a pattern that has several expressions.

Each expression is matched by itself, at each statement. A match is then complete at its last root,
where it is joined with earlier ones of the same block that agree on the variables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from graphkit.ir import Block, Op, Program, Sym
from graphkit.ir.trees import leaves
from graphkit.passes.gathering import Gathering
from graphkit.passes.matching import Match, Matcher, identity
from graphkit.passes.traversal import Traversal
from graphkit.passes.uses import Uses


class _Part(NamedTuple):
    """A match of one expression."""

    root: Sym
    bound: dict[str, Any]
    inner: list[Sym]


class RootFinder(Traversal):
    """Gives the matches whose roots can stand together, and gathers them in `gatherings`.

    It passes over those whose roots' ids are `barred`, and stops at the `most`.
    """

    def __init__(
        self,
        matcher: Matcher,
        gatherings: dict[Block, Gathering],
        barred: Container[tuple[int, ...]] = (),
        most: int | None = None,
    ) -> None:
        self.matcher, self.gatherings, self.barred, self.most = matcher, gatherings, barred, most
        self.matches: list[Match] = []
        self._taken: set[Sym] = set()
        # By block and expression, and by those with a variable and what it stands for.
        self._parts: defaultdict[tuple[Any, ...], list[_Part]] = defaultdict(list)

    def postprocess(self, program: Program) -> list[Match]:
        return self.matches

    def visit(self, sym: Sym, op: Op) -> None:
        if len(self.matches) == self.most:
            return
        found = [
            (at, _Part(sym, *solution))
            for at, term in reversed([*enumerate(self.matcher.terms)])
            for solution in self.matcher.solutions(term, op)
        ]
        for at, part in found:
            if any(map(self._take, self._completed({at: part}, part.bound))):
                return
        for at, part in found:
            for key in [(), *((name, identity(x)) for name, x in part.bound.items())]:
                self._parts[sym.scope, at, *key].append(part)

    def _completed(self, parts: dict[int, _Part], bound: dict[str, Any]) -> Iterator[list[_Part]]:
        """Add an earlier part for each expression that has none, the nearest first."""
        missing = [at for at in range(len(self.matcher.terms)) if at not in parts]
        if not missing:
            yield [parts[at] for at in sorted(parts)]
            return
        at, roots = missing[-1], {part.root for part in parts.values()}
        place = next(iter(roots)).scope, at
        narrower = (self._parts.get((*place, name, identity(x))) for name, x in bound.items())
        for part in reversed(min([self._parts[place], *filter(None, narrower)], key=len)):
            agrees = all(identity(x) == identity(bound.get(k, x)) for k, x in part.bound.items())
            if agrees and part.root not in roots and part.root not in self._taken:
                yield from self._completed(parts | {at: part}, part.bound | bound)

    def _take(self, parts: list[_Part]) -> bool:
        roots = tuple(part.root for part in parts)
        if tuple(root.id for root in roots) in self.barred:
            return False
        bound = {name: x for part in parts for name, x in part.bound.items()}
        inner, uses = [x for part in parts for x in part.inner], self.analysis(Uses)
        match = self.matcher.accepted(bound, roots, inner, [x.op for x in roots], uses.counts)
        if match is None:
            return False
        block = uses.block(roots[0])
        if block not in self.gatherings:
            self.gatherings[block] = Gathering(self.program, block)
        operands = [x for x in leaves([*match.values()]) if isinstance(x, Sym)]
        if not self.gatherings[block].gather(roots, match.inner, operands):
            return False
        self._taken.update(roots)
        self.matches.append(match)
        return True
