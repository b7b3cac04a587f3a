"""Compiling a program: running its passes, and calling or explaining the result."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

from graphkit.backends import Backend, Options
from graphkit.driver.profiles import Profile, measure
from graphkit.driver.settings import Settings
from graphkit.ir import Program
from graphkit.ir.calling import Signature
from graphkit.passes import Pass, Pipeline
from graphkit.passes.report.document import Document
from graphkit.transformers.subroutines.recursion import RemoveCalls

if TYPE_CHECKING:
    from rich.console import RenderableType


class Kernel:
    """A compiled program. Call it with a value for each input."""

    def __init__(self, program: Program, settings: Settings) -> None:
        if not isinstance(program, Program):
            raise TypeError(
                f"compile takes a Program, not {type(program).__name__}; use gk.jit for a function"
            )
        self._settings = settings
        _, self._lack = settings.attempt(functools.partial(self._compile, program))

    def _compile(self, program: Program, backend: Backend, options: Options) -> None:
        settings = self._settings
        standard = backend.pipeline(options) if settings.pipeline is None else settings.pipeline
        removal = [RemoveCalls()] if program.functions and not backend.takes_functions else []
        self.report = Pipeline([*settings.passes, *removal, standard]).report(program)
        """What each pass did. Its `original` is the program as it was given."""
        self.program = self.report.program
        """The program after the last pass."""
        start = time.perf_counter()
        built = backend.build(self.program, options)
        self.build_seconds = time.perf_counter() - start
        self.function, self.source, self.memory = built.function, built.source, built.memory

    @functools.cached_property
    def _signature(self) -> Signature:
        return Signature(self.program, self.report.original)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*self._signature.bind(args, kwargs))

    def explain(self, *args: Any, diff: bool = False, code: bool = False) -> Explanation:
        """A report to print with rich. Any arguments are only checked against the inputs."""
        if args:
            self._signature.bind(args, {})
        return Explanation(self, diff=diff, code=code)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Run it once, and give a report with the time of each source line."""
        return measure(self.report, self.function, self._signature.bind(args, kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.report.original, self._settings)

    def __repr__(self) -> str:
        return f"<Kernel {self.program.name}>"


@dataclass(frozen=True, repr=False)
class Explanation(Document):
    """What became of each source line, and what each pass did. Print it, or `save` it."""

    kernel: Kernel
    _: KW_ONLY
    diff: bool = False
    code: bool = False
    full: bool = False

    @property
    def title(self) -> str:
        return self.kernel.report.original.name

    def showing(self, *, diff: bool = False, code: bool = False, full: bool = False) -> Explanation:
        """The same with each pass's `diff`, with the generated `code`, or with nothing elided."""
        return replace(self, diff=diff or self.diff, code=code or self.code, full=full or self.full)

    def __rich__(self) -> RenderableType:
        from graphkit.driver.listing import Built, render

        kernel = self.kernel
        source = kernel.source if self.code else None
        built = Built(kernel.build_seconds, kernel.memory, source, kernel._lack)
        return render(kernel.report, built, diff=self.diff, full=self.full)


def compile(
    program: Program,
    *,
    passes: Iterable[Pass] = (),
    pipeline: Pipeline | None = None,
    backend: str | Backend = "numpy",
    exact: bool = False,
    threads: int | None = None,
) -> Kernel:
    """Optimize a program and make it runnable. The options are those of `jit`."""
    return Kernel(program, Settings(tuple(passes), pipeline, backend, exact, threads))
