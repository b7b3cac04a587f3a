"""Every standard transformer over `programs()`: alone, and in random orders. For a long run:

PYTHONPATH=.:tests python -m differential.transformer_orders SEED COUNT
"""

import inspect
import random
import sys

from testing.examples import draw

import graphkit as gk
from graphkit import transformers
from graphkit.testing import assert_preserves, programs


def _is_ready_made(cls):
    if not isinstance(cls, type) or not issubclass(cls, gk.Pass) or cls.changes_behaviour:
        return False
    parameters = inspect.signature(cls).parameters.values()
    return all(p.default is not p.empty or p.kind is p.VAR_POSITIONAL for p in parameters)


STANDARD = [
    cls for name in transformers.__all__ if _is_ready_made(cls := getattr(transformers, name))
]


def random_order(rng):
    return gk.Pipeline([cls() for cls in rng.choices(STANDARD, k=rng.randint(2, 6))])


def main(seed, count):
    rng, seen = random.Random(seed), set()
    for case in draw(programs(), count, seed):
        for subject in rng.choice(STANDARD)(), random_order(rng):
            try:
                assert_preserves(subject, case.program, *case.args)
            except gk.MiscompileError as error:
                if error.program not in seen:
                    seen.add(error.program)
                    print(f"---- {error}\n", flush=True)
    print(f"{count} programs, {len(seen)} failures")
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
