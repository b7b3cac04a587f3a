"""Sequences of passes."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from graphkit.ir import PassError, Program, VerificationError, verify
from graphkit.passes.base import Pass
from graphkit.passes.report import Report, Step


class Pipeline(Pass):
    """Runs passes, or other pipelines, in order.

    With `repeat`, it starts over until the program stops changing. With `verify`, it checks the
    program after each pass.
    """

    def __init__(
        self,
        passes: Iterable[Pass],
        *,
        name: str = "",
        repeat: bool = False,
        verify: bool = False,
        max_rounds: int = 50,
    ) -> None:
        self.passes = tuple(passes)
        for item in self.passes:
            if not isinstance(item, Pass):
                hint = f"; write {item.__name__}()" if isinstance(item, type) else ""
                raise TypeError(f"a pipeline holds instances of passes, not {item!r}{hint}")
        self.name = name
        self.repeat, self.verify, self.max_rounds = repeat, verify, max_rounds

    def __iter__(self) -> Iterator[Pass]:
        return iter(self.passes)

    def insert(
        self, new: Pass, *, before: str | type | None = None, after: str | type | None = None
    ) -> Pipeline:
        """A copy with `new` next to the first pass of that name or class, or else at the end."""
        anchor = before or after
        passes = list(self.passes)
        for position, item in enumerate(passes):
            if anchor is not None and _is(item, anchor):
                passes.insert(position + (before is None), new)
                break
            if anchor is not None and isinstance(item, Pipeline) and item._holds(anchor):
                passes[position] = item.insert(new, before=before, after=after)
                break
        else:
            if anchor is not None:
                names = ", ".join(item.name for item in passes)
                raise PassError(f"{anchor} is not among the passes: {names}")
            passes.append(new)
        return Pipeline(
            passes,
            name=self.name,
            repeat=self.repeat,
            verify=self.verify,
            max_rounds=self.max_rounds,
        )

    def _holds(self, anchor: str | type) -> bool:
        return any(
            _is(item, anchor) or (isinstance(item, Pipeline) and item._holds(anchor))
            for item in self.passes
        )

    def steps(self, program: Program, verify: bool = False) -> Iterator[Step]:
        """Run the passes one at a time, those of inner pipelines too."""
        verify = verify or self.verify
        for _ in range(self.max_rounds):
            start, changed = program, []
            for item in self.passes:
                for step in _steps(item, program, verify):
                    yield step
                    if self.repeat and step.after != program:
                        changed.append(step.name)
                    program = step.after
            if not self.repeat or program == start:
                return
        raise PassError(
            f"{self.name} did not settle in {self.max_rounds} rounds; "
            f"still changing the program: {', '.join(changed)}"
        )

    def report(self, program: Program) -> Report:
        """Run the passes, and keep what each one did."""
        return Report(program, tuple(self.steps(program)))

    def run(self, program: Program) -> Program:
        self.remarks = []
        for step in self.steps(program):
            self.remarks += step.remarks
            program = step.after
        return program


def _is(item: Pass, anchor: str | type) -> bool:
    return item.name == anchor if isinstance(anchor, str) else isinstance(item, anchor)


def _steps(item: Pass, program: Program, check: bool) -> Iterable[Step]:
    return (
        item.steps(program, check) if isinstance(item, Pipeline) else [_step(item, program, check)]
    )


def _step(item: Pass, program: Program, check: bool) -> Step:
    start = time.perf_counter()
    result = item.run(program)
    seconds = time.perf_counter() - start
    after, finding = (result, None) if isinstance(result, Program) else (program, result)
    if check:
        try:
            verify(after)
        except VerificationError as error:
            error.add_context(f"after pass {item.name}")
            raise
    remarks, hits = tuple(getattr(item, "remarks", ())), dict(getattr(item, "hits", {}))
    return Step(item, seconds, program, after, finding, remarks, hits)
