"""Applying rules until none applies.

A replacement is drafted and taken back, and its statements go through the rules in turn
before they are emitted, so one sweep is nearly always enough. The next sweep deletes the matched
statements that have lost their users, which may let a `single_use` rule apply.

A sweep knows only the writes that were there before it. One that adds writes is checked against its
own result, and is done again without the matches and the sharing that those writes spoil.
"""

from __future__ import annotations

import functools
from collections import Counter, deque
from collections.abc import Container, Hashable, Iterable
from typing import Any, NamedTuple

from graphkit.ir import Array, Op, PassError, Program, Sym
from graphkit.ir.copying import copy_statements
from graphkit.passes.patterns import Rule, RuleSet
from graphkit.passes.together import ReplaceTogether, require_type
from graphkit.passes.transformer import Transformer, as_replacement
from graphkit.passes.uses import Uses

_MAX_SWEEPS = 100
_SPARE_STEPS = 1000


class _Draft(NamedTuple):
    """What a rule would put in a statement's place."""

    rule: Rule
    statements: list[Sym]
    result: Sym


class _Trust:
    """What a sweep has taken to be unwritten, with the time, and where an earlier try was wrong."""

    def __init__(self) -> None:
        self.adds_writes = False
        self.matches: list[tuple[Hashable, Sym, int]] = []
        self.shares: list[tuple[Sym, Sym, int]] = []
        self.barred: set[Hashable] = set()
        self.copied: set[Sym] = set()

    def note(self, hit: Hashable, seen: Iterable[Sym], time: int, made: Iterable[Sym]) -> None:
        self.matches += [(hit, sym, time) for sym in seen]
        for sym in made:
            inside = (op for block in sym.op.blocks for _, op in block.walk())
            self.adds_writes |= any(op.has_writes for op in (sym.op, *inside))

    def holds_in(self, program: Program) -> bool:
        """Whether all of it is so in the sweep's result. What is not is ruled out for next time."""
        if not self.adds_writes:
            return True
        history, roots = program.history, program.aliases.roots
        stale = {hit for hit, sym, now in self.matches if not history.is_current(sym, now)}
        spoiled = {old for old, new, now in self.shares if history.written(roots(new), after=now)}
        self.barred |= stale
        self.copied |= spoiled
        self.adds_writes, self.matches, self.shares = False, [], []
        return not stale and not spoiled


class Rewriter(Transformer):
    """Applies rules to a fixpoint: statements in order, and for each the first rule that fits.

    In each round, the rules with several roots go first. Give it the rules, or set `rules` in a
    subclass. `hits` counts them by name.
    """

    rules: Iterable[Rule] = ()

    _RUN_STATE = (
        *Transformer._RUN_STATE,
        *("_index", "_matched", "_unused", "_uses", "_counts", "_trust", "_started"),
    )

    def __init__(self, rules: Iterable[Rule] | None = None, *, name: str = "") -> None:
        self.rules = RuleSet(self.rules if rules is None else rules).rules
        self.name = name

    def process(self, program: Program) -> Program:
        self._matched: set[Sym] = set()
        for _ in range(_MAX_SWEEPS):
            start, before = program, Counter(self.hits)
            self.program = program = self._with_several_roots(program)
            self._counts = Uses(program).counts
            program = self.sweep(program, self._orphans())
            # The base class puts back a copy that is needed, so a hit may change nothing.
            if self.hits == before or _is_unchanged(program, start):
                return program
        raise _cycle(self.hits - before)

    def _with_several_roots(self, program: Program) -> Program:
        rules = _indexed(tuple(self.rules)).several
        if not rules:
            return program
        step = ReplaceTogether(rules, self.name, self.retypes)
        program = step.run(program)
        self.hits += step.hits
        self.remarks += step.remarks
        ids = {sym.id for sym in self._matched} | step.matched
        self._matched = {sym for sym, _ in program.walk() if sym.id in ids}
        return program

    def sweep(self, program: Program, unused: Container[Sym] = ()) -> Program:
        """Go over the program once, leaving out the `unused`."""
        self._index, self._unused = _indexed(tuple(self.rules)), unused
        hits, self._trust, self._started = self.hits, _Trust(), 0
        while True:
            self.hits, self._matched = Counter(hits), set()
            self._uses: dict[Sym, int] = {}
            rewritten = super().process(program)
            if self._trust.holds_in(rewritten):
                return rewritten

    def _orphans(self) -> set[Sym]:
        """The statements that only the last sweep's matches used. It takes their uses away."""
        unused = set()
        for sym, op in reversed(list(self.program.walk())) if self._matched else ():
            orphaned = sym in self._matched and not self._counts[sym] and not op.blocks
            if orphaned and self.program.aliases.footprint(sym).pure:
                unused.add(sym)
                self._counts.subtract(op.inputs)
                self._matched.update(op.inputs)
        return unused

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        if self._unused:
            symbols = [sym for sym in symbols if sym not in self._unused]
        super().transform_statements(symbols)

    def transform(self, sym: Sym, op: Op) -> Any:
        result = self.rewritten(sym, op)
        if result is None:
            result = self.mirror(sym, op)
            self._uses[result] = self._counts[sym]
        elif result.time > self._started:
            result.inherit(sym)
        return result

    def rewritten(self, sym: Sym, op: Op) -> Sym | None:
        """Emit what the rules make of `op`, which stands for `sym`, or return None if none fits."""
        if not (rules := self._index.candidates(op)):
            return None
        self._started = self._builder.now()
        if (draft := self._draft(sym, op, rules)) is None:
            return None
        result = self._settle(sym, draft) if draft.statements else draft.result
        self._uses.pop(result, None)  # It has gained users, which the next sweep will count.
        return result

    def can_share(self, old: Sym, existing: Sym) -> bool:
        if old in self._trust.copied or not super().can_share(old, existing):
            return False
        history = self._builder.history
        # A rule that works in place has taken the memory over.
        if not history.written(history.aliases.roots(existing), after=self._started):
            self._trust.shares.append((old, existing, self._builder.now()))
        return True

    def _draft(self, sym: Sym, op: Op, rules: Iterable[Rule]) -> _Draft | None:
        """The replacement of the first rule that applies."""
        emitted = self._builder.symbols
        for rule in rules:
            if (hit := (self.current, rule)) in self._trust.barred:
                continue
            count, time = len(emitted), self._builder.now()
            try:
                match = rule.pattern.match(sym, op, self._uses)
                value = None if match is None else rule.replace(match)
                result = None if value is None else as_replacement(value, sym.type)
            except Exception as error:
                raise PassError(f"rule {rule.name}: {type(error).__name__}: {error}") from error
            statements = emitted[count:]
            del emitted[count:]
            if match is None or result is None or self._detaches(sym, op, result):
                continue
            require_type(rule, sym, self._builder.require_visible(result), self.retypes)
            self.hits[rule.name] += 1
            self._matched.update(op.inputs)
            if match.inner or statements:
                self._trust.note(hit, match.inner, time, statements)
            return _Draft(rule, statements, result)
        return None

    def _detaches(self, sym: Sym, op: Op, new: Sym) -> bool:
        """Whether `new` would part a view from memory that is written, which no copy can mend."""
        bases = op.effects().aliases if isinstance(sym.type, Array) and not op.blocks else ()
        if not bases or sym not in self.program:
            return False
        aliases = self._builder.history.aliases
        if any(aliases.may_alias(base, new) for base in bases):
            return False
        return self.program.history.written(self.program.aliases.roots(sym), after=sym.time)

    def _settle(self, sym: Sym, draft: _Draft) -> Sym:
        """Emit a draft, rewriting its statements too. A stack stands in for recursion."""
        new: dict[Sym, Sym] = {}
        stack = [(sym, draft.result, iter(draft.statements))]
        recent = deque([draft.rule.name], _SPARE_STEPS // 2)
        steps = _SPARE_STEPS + 4 * self.analysis(_length)
        while stack:
            replaced, result, statements = stack[-1]
            for statement in statements:
                op = statement.op.map_inputs(lambda x: new.get(x, x))
                if (found := self._draft(statement, op, self._index.candidates(op))) is not None:
                    break
                copy_statements([statement], new)
                self._matched.add(new[statement])
            else:
                new[replaced] = new.get(result, result)
                stack.pop()
                continue
            recent.append(found.rule.name)
            stack.append((statement, found.result, iter(found.statements)))
            if (steps := steps - 1) < 0:
                raise _cycle(recent)
        return new[sym]


def _is_unchanged(program: Program, start: Program) -> bool:
    """Comparing two programs reads all their constants, so first compare what is cheap."""
    outlines = [[(type(op), sym.type) for sym, op in x.walk()] for x in (program, start)]
    return outlines[0] == outlines[1] and program == start


def _length(program: Program) -> int:
    return len(program.body.defined())


@functools.lru_cache(16)
def _indexed(rules: tuple[Rule, ...]) -> RuleSet:
    return RuleSet(rules)


def _cycle(names: Iterable[str]) -> PassError:
    return PassError(f"these rules never stop applying: {', '.join(sorted(set(names)))}")
