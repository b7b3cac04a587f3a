"""Sequences of passes."""

from __future__ import annotations

import copy
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from graphkit.ir import GraphkitError, PassError, Program, VerificationError, verify
from graphkit.ir.calling import Signature
from graphkit.ir.locks import lock_of
from graphkit.passes.base import Excerpt, Pass, Step
from graphkit.passes.check.miscompile import Trial, blame
from graphkit.passes.report.record import Report


class Composite(Pass):
    """A pass that runs pipelines on excerpts. `insert`, `check` and reports see into it."""

    excerpts: list[Excerpt]
    """What it ran, in its last run."""

    def parts(self) -> Sequence[Pipeline]:
        return ()

    def with_part(self, old: Pipeline, new: Pipeline) -> Pass:
        """A copy with another pipeline in the place of one of its `parts`."""
        raise NotImplementedError

    def anchors(self) -> Sequence[str | type]:
        """The passes whose work it does, by name or class, which `insert` takes it for."""
        return ()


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
        self.passes = tuple(map(_require_pass, passes))
        if max_rounds < 1:
            raise ValueError(f"max_rounds must be at least 1, not {max_rounds}")
        self.name = name
        self.repeat, self.verify, self.max_rounds = repeat, verify, max_rounds

    def __iter__(self) -> Iterator[Pass]:
        return iter(self.passes)

    def __repr__(self) -> str:
        names = (repr(item) if isinstance(item, Pipeline) else item.name for item in self.passes)
        return f"{self.name}[{', '.join(names)}]"

    def insert(
        self, new: Pass, *, before: str | type | None = None, after: str | type | None = None
    ) -> Pipeline:
        """A copy with `new` next to the first pass of that name or class, or else at the end."""
        _require_pass(new)
        if before is not None and after is not None:
            raise TypeError("insert takes before= or after=, not both")
        anchor = after if before is None else before
        if anchor is None:
            return self._spliced(len(self.passes), new)
        for position, item in enumerate(self.passes):
            if _is(item, anchor):
                return self._spliced(position, *((item, new) if before is None else (new, item)))
            for part in _parts(item):
                if part._holds(anchor):
                    changed = part.insert(new, before=before, after=after)
                    inner = (
                        item.with_part(part, changed) if isinstance(item, Composite) else changed
                    )
                    return self._spliced(position, inner)
        raise PassError(f"there is no pass {getattr(anchor, '__name__', anchor)} in {self!r}")

    def _spliced(self, position: int, *items: Pass) -> Pipeline:
        changed = copy.copy(self)
        changed.passes = (*self.passes[:position], *items, *self.passes[position + 1 :])
        return changed

    def _holds(self, anchor: str | type) -> bool:
        return any(
            _is(item, anchor) or any(part._holds(anchor) for part in _parts(item))
            for item in self.passes
        )

    def steps(self, program: Program, verify: bool = False) -> Iterator[Step]:
        """Run the passes one at a time, those of inner pipelines too."""
        return self._steps(self._require_program(program), _step, verify)

    def _steps(
        self, program: Program, take: Callable[[Pass, Program], Step], verify: bool
    ) -> Iterator[Step]:
        verify = verify or self.verify
        for remaining in reversed(range(self.max_rounds)):
            start, changing = program, []
            for item in self.passes:
                if isinstance(item, Pipeline):
                    steps: Iterable[Step] = item._steps(program, take, verify)
                else:
                    steps = [_verified(take(item, program)) if verify else take(item, program)]
                for step in steps:
                    yield step
                    if self.repeat and not remaining and step.after != program:
                        changing.append(step.name)
                    program = step.after
            if not self.repeat or program == start:
                return
        raise PassError(
            f"{self.name} did not settle in {self.max_rounds} rounds; "
            f"still changing the program: {', '.join(changing)}"
        )

    def report(self, program: Program) -> Report:
        """Run the passes, and keep what each one did."""
        return Report(program, tuple(self.steps(program)))

    def run(self, program: Program) -> Program:
        remarks, hits = [], Counter[str]()
        for step in self.steps(program):
            remarks += list(step.remarks)
            hits.update(step.hits)
            program = step.after
        self.remarks, self.hits = remarks, hits
        return program

    def check(
        self,
        program: Program,
        *args: Any,
        rtol: float | None = None,
        atol: float | None = None,
        signed_zeros: bool = False,
        reduce: bool = True,
    ) -> Program:
        """Like `run`, but verify each pass's program and compare what it does on `args`.

        The first pass to fail gets a `MiscompileError`, with a reduced program. One that
        `changes_behaviour` is only verified, as is any that `args` no longer fit.
        """
        verify(self._require_program(program))
        Signature(program).bind(args, {})
        tolerances = {"rtol": rtol, "atol": atol, "signed_zeros": signed_zeros}

        def checked(item: Pass, before: Program) -> Step:
            compared = not item.changes_behaviour and _fits(before, args)
            trial = Trial(item, args if compared else None, tolerances)
            try:
                step = _step(item, before)
            except GraphkitError as error:
                raise trial.error(before, trial.crash(error), reduce=reduce) from error
            if fault := trial.compare(before, step.after):
                for excerpt in step.excerpts if compared else ():
                    blame(excerpt, before, args, tolerances, reduce)
                raise trial.error(before, fault, reduce=reduce)
            return step

        for step in self._steps(program, checked, verify=False):
            program = step.after
        return program

    def _require_program(self, program: Program) -> Program:
        if not isinstance(program, Program):
            raise TypeError(
                f"{self.name} runs on a Program, not {type(program).__name__}; "
                "make one with gk.stage or gk.trace"
            )
        return program


def _require_pass(item: Pass) -> Pass:
    if not isinstance(item, Pass):
        hint = f"; write {item.__name__}()" if isinstance(item, type) else ""
        raise TypeError(f"expected an instance of a pass, not {item!r}{hint}")
    return item


def _parts(item: Pass) -> Sequence[Pipeline]:
    if isinstance(item, Composite):
        return item.parts()
    return [item] if isinstance(item, Pipeline) else []


def _is(item: Pass, anchor: str | type) -> bool:
    if isinstance(item, Composite) and anchor in item.anchors():
        return True
    return item.name == anchor if isinstance(anchor, str) else isinstance(item, anchor)


def _fits(program: Program, args: tuple[Any, ...]) -> bool:
    try:
        Signature(program).bind(args, {})
    except (TypeError, GraphkitError):
        return False
    return True


def _step(item: Pass, program: Program) -> Step:
    with lock_of(item):  # Another thread's run would take the place of this one's remarks.
        start = time.perf_counter()
        result = item.run(program)
        seconds = time.perf_counter() - start
        remarks, hits = tuple(getattr(item, "remarks", ())), dict(getattr(item, "hits", {}))
        excerpts = tuple(item.excerpts) if isinstance(item, Composite) else ()
    after, finding = (result, None) if isinstance(result, Program) else (program, result)
    return Step(item, seconds, program, after, finding, remarks, hits, excerpts)


def _verified(step: Step) -> Step:
    for excerpt in step.excerpts:
        for inner in excerpt.steps:
            _verified(inner)
    try:
        verify(step.after)
    except VerificationError as error:
        error.add_context(f"after pass {step.name}")
        raise
    return step
