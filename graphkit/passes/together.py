"""Applying the rules that have several roots, once.

All the matches are found in the old program, and the roots of each are gathered. Its replacement is
then emitted in their place. If one declines, or adds a write that another match may not expect,
the pass starts over with fewer matches.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from graphkit.ir import Array, Block, PassError, Program, Sym, emit, unit
from graphkit.ir.aliases import ANYWHERE
from graphkit.ir.core import Copy
from graphkit.ir.trees import map_tree
from graphkit.ir.types import refines
from graphkit.passes.gathering import Gathering
from graphkit.passes.matching import Match
from graphkit.passes.patterns import Rule
from graphkit.passes.several_roots import RootFinder
from graphkit.passes.transformer import Transformer, as_replacement


class _StartOverError(Exception):
    """A match has been barred, or is to be applied alone."""


class ReplaceTogether(Transformer):
    """`matched` has the ids of the statements that may have lost their users."""

    def __init__(self, rules: Sequence[Rule], name: str, retypes: bool) -> None:
        self.rules, self.name, self.retypes = rules, name, retypes  # type: ignore[misc]
        self.matched: set[int] = set()
        self._barred: defaultdict[Rule, set[tuple[int, ...]]] = defaultdict(set)
        self._only: Rule | None = None
        """The rule of which to apply the first match and no other, since it writes."""

    def process(self, program: Program) -> Program:
        while self._plan():
            self.hits, self.matched = Counter(), set()
            try:
                rewritten = super().process(program)
                self._check_writes(rewritten)
            except _StartOverError:
                continue
            return rewritten
        self.hits = Counter()
        return program

    def _plan(self) -> bool:
        self._gatherings: dict[Block, Gathering] = {}
        self._matches: dict[Sym, tuple[Rule, Match]] = {}
        self._relied_on: list[tuple[Sym, int]] = []
        for rule in self.rules if self._only is None else [self._only]:
            matcher, most = rule.pattern.matcher, None if self._only is None else 1
            finder = RootFinder(matcher, self._gatherings, self._barred[rule], most)
            self._matches |= {match.root: (rule, match) for match in finder.run(self.program)}
        return bool(self._matches)

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        if block not in self._gatherings:
            return self.inline(block, *inputs)
        for pair in zip(block.inputs, inputs):
            self.substitute(*pair)
        for group in self._gatherings[block].order:
            if len(group) == 1:
                self.transform_statements(group)
            else:
                self._apply(*self._matches[group[0]])
        return [self[sym] for sym in block.results]

    def _apply(self, rule: Rule, old: Match) -> None:
        builder, roots = self._builder, old.roots
        self.current, builder.location = old.root, old.root.location
        match = Match(map_tree(lambda x: self[x] if isinstance(x, Sym) else x, dict(old)))
        match.root, match.roots, match.inner = old.root, roots, old.inner
        start, count = builder.now(), len(self.emitted)
        try:
            values = rule.replace(match)
        except Exception as error:
            raise PassError(f"rule {rule.name}: {type(error).__name__}: {error}") from error
        if values is None:
            raise self._bar(rule, roots)
        results = _results(rule, roots, values, self.retypes)
        if any(map(self._detaches, roots, results)):
            raise self._bar(rule, roots)
        if self._adds_writes(roots, self.emitted[count:], start):
            if len(self._matches) > 1:
                self._only = rule
                raise _StartOverError
            self._relied_on = [(self._new[x], start) for x in old.inner if x in self._new]
        for root, result in zip(roots, results):
            is_spoiled = self._would_show(root, result, list(zip(roots, results)), start)
            self._take_over(root, emit(Copy(result)) if is_spoiled else result)
        self.hits[rule.name] += 1
        self.matched.update(self._new.get(x, x).id for root in roots for x in root.op.inputs)

    def _adds_writes(self, roots: Sequence[Sym], emitted: Sequence[Sym], start: int) -> bool:
        """Whether new statements write to memory that was there, and that the roots did not."""
        aliases = self._builder.history.aliases
        targets = (x for root in roots for x in root.op.effects().writes)
        before = aliases.all_roots(self._new[x] for x in targets if x in self._new)
        written = {x for sym in emitted for x in aliases.footprint(sym).writes} - before
        return any(x is ANYWHERE or x.time < start for x in written)

    def _bar(self, rule: Rule, roots: Sequence[Sym]) -> _StartOverError:
        self._barred[rule].add(tuple(root.id for root in roots))
        self._only = None
        return _StartOverError()

    def _check_writes(self, rewritten: Program) -> None:
        """In a loop, a replacement's write comes before the next iteration's match."""
        if not all(rewritten.history.is_current(sym, now) for sym, now in self._relied_on):
            ((rule, match),) = self._matches.values()
            raise self._bar(rule, match.roots)

    def _is_written(self, old: Sym) -> bool:
        return self.program.history.written(self.program.aliases.roots(old))

    def _detaches(self, root: Sym, new: Sym) -> bool:
        """Whether `new` would part a view from memory that is written, which no copy can mend."""
        bases = [self._new.get(x) for x in root.op.effects().aliases]
        may_alias = self._builder.history.aliases.may_alias
        is_attached = any(base is None or may_alias(base, new) for base in bases)
        return bool(bases) and not is_attached and self._is_written(root)

    def _would_show(self, root: Sym, new: Sym, pairs: list[tuple[Sym, Sym]], start: int) -> bool:
        """Whether anyone could tell that `new` shares memory, where `root` was a new array."""
        if not isinstance(new.type, Array) or root.op.effects().aliases:
            return False
        aliases = self._builder.history.aliases
        others = [old for old, x in pairs if old is not root and aliases.may_alias(x, new)]
        existing = [x for x in aliases.roots(new) if x is ANYWHERE or x.time < start]
        origins = [self.origin(x) for x in existing]
        if any(x is None or self._is_written(x) for x in (*others, *origins)):
            return True
        is_exposed = self._is_written(root) or root in self.program.escaping
        return is_exposed and bool(others or existing)


def _results(rule: Rule, roots: Sequence[Sym], values: Any, retypes: bool) -> list[Sym]:
    if not isinstance(values, tuple | list) or len(values) != len(roots):
        raise PassError(f"rule {rule.name} must give a tuple of {len(roots)} values, one a root")
    results = [as_replacement(() if x is None else x, root.type) for root, x in zip(roots, values)]
    for root, result in zip(roots, results):
        require_type(rule, root, result, retypes)
    return results


def require_type(rule: Rule, old: Sym, new: Sym, retypes: bool) -> None:
    if not (retypes or old.type is unit or refines(new.type, old.type)):
        raise PassError(
            f"rule {rule.name} replaces a value of type {old.type} by one of type {new.type}; "
            "cast it, or narrow the rule with `when`"
        )
