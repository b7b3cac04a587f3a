"""Telling whether one run of a pass was right, and if not, showing it on a small program."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphkit.ir import GraphkitError, Program, Sym, VerificationError, verify
from graphkit.ir.brief import brief_repr
from graphkit.ir.core import Project
from graphkit.ir.program import format_program
from graphkit.passes.base import Excerpt, Pass
from graphkit.passes.check.compare import copy_arguments, difference
from graphkit.passes.check.metered import MeteredRun, StepLimitError
from graphkit.passes.check.reducer import reduce_program
from graphkit.passes.uses import needed


class MiscompileError(GraphkitError, AssertionError):
    """A pass or a kernel changed what a program does. `program` shows it, and is reduced."""

    def __init__(self, message: str, program: Program | None = None, pass_name: str = "") -> None:
        super().__init__(message)
        self.program = program
        self.pass_name = pass_name


class Fault(NamedTuple):
    """What a pass did wrong: the `kind` stays the same while the program is reduced."""

    kind: str
    detail: str
    after: Program | None = None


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
        return Fault(f"raised {type(error.__cause__ or error).__name__}", str(error))

    def compare(self, before: Program, after: Program) -> Fault | None:
        try:
            verify(after)
        except VerificationError as error:
            return Fault("made an invalid program", str(error), after)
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
        return Fault("changed what the program does", problem, after)

    def error(self, before: Program, fault: Fault, *, reduce: bool = True) -> MiscompileError:
        def persists(candidate: Program) -> bool:
            found = self.fault(candidate)
            return found is not None and found.kind == fault.kind

        # A pass that keeps state between runs may not go wrong twice.
        if reduce and persists(before):
            before = reduce_program(before, persists, self.args)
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
