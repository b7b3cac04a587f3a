"""Mixed precision: elementwise work in float32, with sums and products kept in float64.

With `retypes`, the pass only says what each op does. The base class infers the users again, changes
the types that loops carry, and casts where branches meet.
"""

import numpy as np

import graphkit as gk
from graphkit import ops
from graphkit.transformers import Simplify


class MixedPrecision(gk.Transformer):
    retypes = changes_behaviour = True

    def transform(self, sym, op):
        if not isinstance(sym.type, gk.Array | gk.Scalar) or sym.dtype != np.float64:
            return None
        if isinstance(op, ops.Sum | ops.Prod | ops.Mean):
            return gk.emit(op.replace(dtype=np.dtype(np.float64)))
        # Scalars stay wide, and so do the totals that loops keep in them.
        if isinstance(op, ops.Ufunc | ops.Where) and sym.ndim:
            self.hits["narrowed"] += 1
            return gk.emit(op.map_inputs(narrow))
        return None

    def transform_block(self, block, inputs):
        results = self.inline(block, *inputs)
        if block is not self.program.body:
            return results
        return [gk.convert(new, old.type) for new, old in zip(results, block.results)]


def narrow(x):
    return ops.cast(x, gk.f32) if x.dtype == np.float64 else x


def energy(x, steps):
    for _ in range(steps):
        x = x * 0.999 + 0.001
    return (x * x).sum(axis=0)


x = np.full((200_000, 2), 0.1)
program = gk.Pipeline([MixedPrecision(), Simplify()], verify=True).run(gk.stage(energy, x, 3))
print(program)

dtypes = {type(op): sym.dtype for sym, op in program.walk() if isinstance(op, ops.Mul | ops.Sum)}
assert dtypes == {ops.Mul: np.float32, ops.Sum: np.float64}

exact, mixed, single = energy(x, 3), gk.compile(program)(x, 3), energy(np.float32(x), 3)
assert mixed.dtype == np.float64
assert np.allclose(mixed, exact, rtol=1e-6)
assert not np.allclose(single, exact, rtol=1e-5)  # What the wide sum is for.
