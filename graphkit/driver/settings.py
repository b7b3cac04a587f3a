"""From the arguments of `jit` and `compile` to a back end and its passes."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from graphkit.backends import Backend, NumPyBackend, Options
from graphkit.backends.pool import default_threads
from graphkit.passes import Pass, Pipeline

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    """The arguments that `jit` and `compile` share."""

    passes: tuple[Pass, ...] = ()
    pipeline: Pipeline | None = None
    backend: str | Backend = "numpy"
    exact: bool = False
    threads: int | None = None
    fallback: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.backend, Backend) and self.backend not in ("auto", "numpy", "c"):
            choices = '"auto", "numpy", "c" or a Backend'
            raise ValueError(f"backend must be {choices}, not {self.backend!r}")
        if self.threads is not None and (type(self.threads) is not int or self.threads < 1):
            raise ValueError(f"threads must be a positive int or None, not {self.threads!r}")
        if self.backend in ("auto", "c"):  # Load it with the imports, and not in the first call.
            importlib.import_module("graphkit.backends.c")
        Pipeline([*self.passes, *([] if self.pipeline is None else [self.pipeline])])

    def attempt(self, use: Callable[[Backend, Options], T]) -> tuple[T, str | None]:
        """What `use` makes of the back end, and under "auto" any reason why that is not C."""
        options = Options(self.exact, self.threads or default_threads())
        if self.backend not in ("auto", "c"):
            chosen = self.backend if isinstance(self.backend, Backend) else NumPyBackend()
            return use(chosen, options), None
        from graphkit.backends.c import backend, compiler

        if self.backend == "c":
            return use(backend.CBackend(), options), None
        try:
            compiler.compiler_command()
            return use(backend.AutoBackend(), options), None
        except compiler.CompilerError as error:
            lack = error.summary
        return use(backend.WithoutCompiler(), options), lack


def standard_pipeline(
    backend: str | Backend = "numpy", *, exact: bool = False, threads: int | None = None
) -> Pipeline:
    """The passes that a back end runs. Change a copy with `insert`, and pass it as `pipeline=`."""
    settings = Settings(backend=backend, exact=exact, threads=threads)
    return settings.attempt(lambda chosen, options: chosen.pipeline(options))[0]
