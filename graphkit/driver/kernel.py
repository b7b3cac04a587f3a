"""Compiling a program: choosing a back end, running its passes, and calling the result."""

from __future__ import annotations

import functools
import importlib
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from graphkit.backends import Backend, NumPyBackend, Options
from graphkit.backends.pool import default_threads
from graphkit.driver.explain import Explanation
from graphkit.ir import Program
from graphkit.ir.calling import Signature
from graphkit.ir.forks import in_forked_child
from graphkit.passes import Pass, Pipeline


class _CompileLock:
    """Passes keep their state on themselves, and several kernels may share one."""

    def __init__(self) -> None:
        self.lock = threading.RLock()


compiling = _CompileLock()
in_forked_child(compiling.__init__)  # type: ignore[misc]


@dataclass(frozen=True)
class Settings:
    """The arguments that `jit` and `compile` share."""

    passes: tuple[Pass, ...] = ()
    pipeline: Pipeline | None = None
    backend: str | Backend = "numpy"
    exact: bool = False
    threads: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.backend, Backend) and self.backend not in ("numpy", "c"):
            raise ValueError(f'backend must be "numpy", "c" or a Backend, not {self.backend!r}')
        if self.threads is not None and (type(self.threads) is not int or self.threads < 1):
            raise ValueError(f"threads must be a positive int or None, not {self.threads!r}")
        if self.backend == "c":  # Load it with the user's imports, and not in the first call.
            importlib.import_module("graphkit.backends.c")
        Pipeline([*self.passes, *([] if self.pipeline is None else [self.pipeline])])

    def resolve(self) -> tuple[Backend, Options]:
        options = Options(self.exact, self.threads or default_threads())
        if self.backend == "c":
            from graphkit.backends.c import CBackend

            return CBackend(), options
        return self.backend if isinstance(self.backend, Backend) else NumPyBackend(), options


def standard_pipeline(
    backend: str | Backend = "numpy", *, exact: bool = False, threads: int | None = None
) -> Pipeline:
    """The passes that `jit` runs. Change a copy with `insert`, and give it back as `pipeline=`."""
    chosen, options = Settings(backend=backend, exact=exact, threads=threads).resolve()
    return chosen.pipeline(options)


class Kernel:
    """A compiled program. Call it with a value for each input."""

    def __init__(self, program: Program, settings: Settings) -> None:
        if not isinstance(program, Program):
            raise TypeError(
                f"compile takes a Program, not {type(program).__name__}; use gk.jit for a function"
            )
        self._settings = settings
        backend, options = settings.resolve()
        standard = backend.pipeline(options) if settings.pipeline is None else settings.pipeline
        with compiling.lock:
            self.report = Pipeline([*settings.passes, standard]).report(program)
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.report.original, self._settings)

    def __repr__(self) -> str:
        return f"<Kernel {self.program.name}>"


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
