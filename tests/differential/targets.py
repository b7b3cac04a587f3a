"""The ways of compiling a program, set so that tiny arrays take the paths meant for large ones."""

import random
from typing import NamedTuple

from differential.transformer_orders import random_order

import graphkit as gk
from graphkit.backends import NumPyBackend
from graphkit.backends.c import CBackend
from graphkit.transformers.vectorize.strategy import Vectorize


class Settings(NamedTuple):
    backend: str
    """One of "numpy", "c", or "orders" for the NumPy back end after random passes."""
    exact: bool
    tile_size: int | None
    threads: int
    variant: int
    strip_size: int = 3

    @classmethod
    def draw(cls, rng, backend, mostly_exact):
        exact = rng.random() < (0.85 if mostly_exact else 0.3)
        return cls(
            backend,
            exact,
            rng.choice([1, 2, 3, 4, 8, 16, 64, None]),
            rng.choice([1, 2, 3]),
            rng.randrange(10**6),
            rng.choice([1, 2, 2, 3, 3, 4, 5, 7, 16, 10**6]),
        )

    def coarser(self):
        """For arrays that are not tiny."""
        tile_size = self.tile_size and self.tile_size * 29
        return self._replace(tile_size=tile_size, strip_size=self.strip_size * 31)

    def defaults(self):
        """The options of a user who forces nothing."""
        backend = "c" if self.backend == "c" else "numpy"
        return {"backend": backend, "exact": self.exact, "threads": self.threads}

    def options(self):
        """For `jit` and `compile`."""
        sizes = {"tile_size": self.tile_size, "min_parallel_size": 0}
        backend = NumPyBackend(**sizes)
        if self.backend == "c":
            backend = CBackend(**sizes, min_work=0, flags=("-O0",) if self.variant % 4 else ())
        options = {"backend": backend, "exact": self.exact, "threads": self.threads}
        if self.backend == "orders":
            return options | {"pipeline": random_order(random.Random(self.variant), self.exact)}
        return options | {"pipeline": self._eager(gk.standard_pipeline(**options))}

    def _eager(self, item):
        """The same passes, but with the vectorizer's cost model off, and short strips."""
        if isinstance(item, gk.Pipeline):
            return gk.Pipeline(map(self._eager, item), name=item.name, repeat=item.repeat)
        if isinstance(item, Vectorize):
            return Vectorize(self.exact, always=True, strip_size=self.strip_size)
        return item


def optimizations(program, kernel):
    """Which of the optimizations that matter took place."""
    found = {name for step in kernel.report.steps for name, hits in step.hits.items() if hits}
    names = [name for name in ("vectorized", "fused", "outlined") if name in found]
    return names + ["with loops"] * any(isinstance(op, gk.ops.Loop) for _, op in program.walk())


def guilty_pass(program, args, settings):
    tolerances = {"rtol": 0} if settings.exact else {}
    try:
        settings.options()["pipeline"].check(program, *args, reduce=False, **tolerances)
    except gk.MiscompileError as error:
        return str(error).partition("\n")[0]
    return "Each pass is right when interpreted."
