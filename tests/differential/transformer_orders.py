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
from graphkit.transformers import loops


def _passes(module):
    found = (getattr(module, name) for name in module.__all__)
    return [x for x in found if isinstance(x, type) and issubclass(x, gk.Pass)]


STANDARD = _passes(transformers) + _passes(loops)
# So that small programs are transformed too.
EAGER = {"always": True, "min_size": 0, "size": 2, "strip_size": 3}


def eager(cls, exact=False):
    parameters = inspect.signature(cls).parameters
    return cls(**{name: x for name, x in (EAGER | {"exact": exact}).items() if name in parameters})


def random_order(rng, exact=False):
    allowed = [cls for cls in STANDARD if not (exact and cls is transformers.ExpandPowers)]
    first = [cls for cls in (transformers.Simplify, loops.LowerToLoops) if rng.random() < 0.4]
    return gk.Pipeline(
        eager(cls, exact) for cls in first + rng.choices(allowed, k=rng.randint(2, 6))
    )


def main(seed, count):
    rng, seen = random.Random(seed), set()
    for case in draw(programs(), count, seed):
        for subject in eager(rng.choice(STANDARD)), random_order(rng):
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
