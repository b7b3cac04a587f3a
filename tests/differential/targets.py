"""The ways of compiling a program, set so that tiny arrays take the paths meant for large ones."""

from typing import NamedTuple

import graphkit as gk
from graphkit.backends import NumPyBackend
from graphkit.transformers.vectorize import Vectorize


class Settings(NamedTuple):
    backend: str
    exact: bool
    tile_size: int
    threads: int

    @classmethod
    def draw(cls, rng, backend, rough):
        exact = rng.random() < (0.85 if rough else 0.3)
        return cls(backend, exact, rng.choice([1, 2, 3, 4, 8, 16]), rng.choice([1, 2, 3]))

    def options(self):
        """For `jit` and `compile`."""
        backend = NumPyBackend(tile_size=self.tile_size, min_parallel_size=0)
        options = {"backend": backend, "exact": self.exact, "threads": self.threads}
        return options | {"pipeline": self._eager(gk.standard_pipeline(**options))}

    def _eager(self, item):
        """The same passes, but with the vectorizer's cost model off."""
        if isinstance(item, gk.Pipeline):
            if not any(isinstance(x, Vectorize) for x in item):
                item = item.insert(Vectorize(), before="LoopInvariantCodeMotion")
            return gk.Pipeline(map(self._eager, item), name=item.name, repeat=item.repeat)
        return Vectorize(self.exact, always=True) if isinstance(item, Vectorize) else item


def optimizations(program, kernel):
    """Which of the optimizations that matter took place."""
    found = {name for step in kernel.report.steps for name, hits in step.hits.items() if hits}
    names = [name for name in ("vectorized", "fused", "outlined") if name in found]
    return names + ["with loops"] * any(isinstance(op, gk.ops.Loop) for _, op in program.walk())


def guilty_pass(program, args, settings):
    tolerances = {"rtol": 0} if settings.exact else {}
    try:
        settings.options()["pipeline"].check(program, *args, **tolerances)
    except gk.MiscompileError as error:
        return str(error).partition("\narguments:")[0]
    return (
        f"Each pass is right when interpreted.\n{gk.compile(program, **settings.options()).source}"
    )
