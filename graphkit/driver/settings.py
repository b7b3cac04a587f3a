"""From the arguments of `jit` and `compile` to a back end and its passes."""

from __future__ import annotations

import importlib
from dataclasses import dataclass

from graphkit.backends import Backend, NumPyBackend, Options
from graphkit.backends.pool import default_threads
from graphkit.passes import Pass, Pipeline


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
