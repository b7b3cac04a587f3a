"""Telling whether one run of a pass was right, and if not, showing it on a small program."""

from __future__ import annotations

import functools
import textwrap
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphkit.ir import GraphkitError, Program, Sym, VerificationError, constant, verify
from graphkit.ir.brief import brief_repr
from graphkit.ir.core import Project
from graphkit.ir.program import format_program
from graphkit.passes.base import Excerpt, Pass
from graphkit.passes.check.compare import Outcome, copy_arguments, difference
from graphkit.passes.check.metered import MeteredRun, StepLimitError
from graphkit.passes.check.reducer import reduce_around
from graphkit.passes.uses import needed


class MiscompileError(GraphkitError, AssertionError):
    """A pass or a kernel changed what a program does. `program` shows it, and is reduced."""

    def __init__(self, message: str, program: Program | None = None, pass_name: str = "") -> None:
        super().__init__(message)
        self.program = program
        self.pass_name = pass_name


class Fault(NamedTuple):
    """What a pass did wrong. Reducing the program keeps the `kind`, `symptom` and first culprit."""

    kind: str
    detail: str
    after: Program | None = None
    symptom: object = None
    culprits: tuple[type, ...] = ()
    """The ops that give another value after the pass, though their operands are as they were."""
    suspect: Sym | None = None
    """The first statement of the body that gives another value."""

    def continues(self, first: Fault) -> bool:
        is_alike = (self.kind, self.symptom) == (first.kind, first.symptom)
        return is_alike and all(x in self.culprits for x in first.culprits[:1])


@dataclass(frozen=True)
class Trial:
    """A pass, and the arguments on which it must keep behaviour. With None, it need only verify."""

    subject: Pass
    args: Sequence[Any] | None
    tolerances: Mapping[str, Any] = field(default_factory=dict)

    def fault(self, before: Program) -> Fault | None:
        try:
            after = self.subject.run(before)
        except GraphkitError as error:
            return self.crash(error)
        return self.compare(before, after) if isinstance(after, Program) else None

    def crash(self, error: GraphkitError) -> Fault:
        cause = error.__cause__ or error
        return Fault(f"raised {type(cause).__name__}", str(error), None, _raised_at(cause))

    def compare(self, before: Program, after: Program) -> Fault | None:
        try:
            verify(after)
        except VerificationError as error:
            return Fault("made an invalid program", str(error), after, _raised_at(error))
        if self.args is None or after is before:
            return None
        expected = MeteredRun(before, self.args)
        try:
            actual = MeteredRun(after, self.args, limit=10_000 + 100 * expected.work)
        except (TypeError, GraphkitError) as error:
            return Fault("changed the program's inputs", str(error), after)
        problem = difference(expected.outcome, actual.outcome, promotion=False, **self.tolerances)
        if problem is None or _may_fail_otherwise(before, expected, actual):
            return None
        symptom = _symptom(expected.outcome, actual.outcome, self.tolerances)
        blamed = _blamed(before, expected, actual)
        return Fault("changed what the program does", problem, after, symptom, *blamed)

    def error(self, before: Program, fault: Fault, *, reduce: bool = True) -> MiscompileError:
        def persists(candidate: Program) -> bool:
            found = self.fault(candidate)
            return found is not None and found.continues(fault)

        # A pass that keeps state between runs may not go wrong twice.
        if reduce and persists(before):
            before = reduce_around(fault.suspect, before, persists, self.args)
            fault = self.fault(before) or fault
        name = self.subject.name
        sections = {
            f"before {name}": format_program(before, brief=True),
            f"after {name}": fault.after and format_program(fault.after, brief=True),
            "arguments": "\n".join(map(brief_repr, self.args or ())),
        }
        lines = [f"{name} {fault.kind}: {fault.detail}"]
        lines += [
            f"{title}:\n{textwrap.indent(str(x), '  ')}" for title, x in sections.items() if x
        ]
        return MiscompileError("\n\n".join(lines), before, name)


def _raised_at(error: BaseException) -> object:
    return [(x.filename, x.lineno) for x in traceback.extract_tb(error.__traceback__)[-1:]]


def _symptom(expected: Outcome, actual: Outcome, tolerances: Mapping[str, Any]) -> object:
    """What differs first, whichever symbols and values it is about."""
    if expected.error is not None or actual.error is not None:
        return type(expected.error), type(actual.error)
    values = (Outcome(x.result, x.arguments) for x in (expected, actual))
    if difference(*values, promotion=False, **tolerances) is not None:
        return "values"
    return "sharing" if expected.sharing != actual.sharing else "output"


def _blamed(
    before: Program, expected: MeteredRun, actual: MeteredRun
) -> tuple[tuple[type, ...], Sym | None]:
    """A fault's culprits and its suspect, from what is in both runs and is never written."""
    new = {sym.id: value for sym, value in actual.values.items()}

    @functools.cache
    def agrees(sym: Sym) -> bool | None:
        if sym not in expected.values or before.history.written(before.aliases.roots(sym)):
            return None
        if sym.id not in new:
            return constant(sym) is not None or None
        outcomes = (Outcome(x) for x in (expected.values[sym], new[sym.id]))
        return difference(*outcomes, promotion=False) is None

    found = (
        type(op)
        for sym, op in before.walk()
        if not op.blocks and agrees(sym) is False and all(map(agrees, op.inputs))
    )
    differing = (sym for sym in before.body.symbols if agrees(sym) is False)
    return tuple(dict.fromkeys(found)), next(differing, None)


def blame(
    excerpt: Excerpt, whole: Program, args: Sequence[Any], tolerances: Any, reduce: bool
) -> None:
    """Raise for the first of an excerpt's steps that goes wrong on the values that reach it."""
    watch = _Watch(whole, args, excerpt)
    for step in excerpt.steps:
        trial = Trial(step.source, watch.seen, tolerances)
        if not step.source.changes_behaviour and (fault := trial.compare(step.before, step.after)):
            raise trial.error(step.before, fault, reduce=reduce)


class _Watch(MeteredRun):
    """A run that has `seen` a copy of an excerpt's inputs when it first got there, if it did."""

    def __init__(self, program: Program, args: Sequence[Any], excerpt: Excerpt) -> None:
        self.excerpt = excerpt
        self.seen: Sequence[Any] | None = None
        super().__init__(program, args)

    def evaluate(self, sym: Sym) -> Any:
        given = self.excerpt.given
        if self.seen is None and sym is self.excerpt.first and all(x in self.values for x in given):
            self.seen = copy_arguments([self.values[x] for x in given])
        return super().evaluate(sym)


def _may_fail_otherwise(before: Program, expected: MeteredRun, actual: MeteredRun) -> bool:
    """An unused statement may go with its error, and of several errors any may be raised."""
    if expected.failed is None or isinstance(
        actual.outcome.error, VerificationError | StepLimitError
    ):
        return False
    if actual.outcome.error is not None and actual.failed is not None:
        others = (sym for sym, op in before.walk() if sym is not expected.failed and op.may_fail())
        if any(sym.id == actual.failed.id for sym in others):
            return True
    return expected.failed not in certainly_needed(before)


def certainly_needed(program: Program) -> set[Sym]:
    """What results, observable ops and writes to arguments are computed from, memory aside."""
    visible = program.aliases.all_roots(program.inputs)
    pending = list(program.results)
    for sym, op in program.walk():
        footprint = program.aliases.footprint(sym)
        if footprint.observable or (footprint.writes and footprint.writes <= visible):
            pending += op.controls() if op.blocks else [sym]
    return needed(pending, _certainly_needs)


def _certainly_needs(sym: Sym) -> list[Sym]:
    """Passes may see past what controls a block, and an array that gives only its shape."""
    op = sym.op
    touched = {x for part in op.effects() for x in part}
    found = [x for x in op.inputs if not op.blocks and (x in touched or not x.type.mutable)]
    if isinstance(op, Project):
        flows = [f for f in op.source.op.flows() or () if f.output == op.position]
        found += [x for flow in flows for x in flow.sources(op.source.op)]
    return found
