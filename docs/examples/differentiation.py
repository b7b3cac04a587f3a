"""Reverse-mode differentiation of array expressions, checked against finite differences.

The forward statements are copied as they are. Then they are read backward, and each hands the
adjoint of its result on to its operands.
"""

import numpy as np

import graphkit as gk
from graphkit import ops
from graphkit.transformers import Simplify


class Gradient(gk.Transformer):
    """Turn a program with one scalar result into one that returns its gradient for each input."""

    changes_behaviour = True

    def transform_block(self, block, inputs):
        if block is not self.program.body or any(op.has_writes for _, op in block):
            raise gk.UnsupportedError("Gradient takes expressions: no loops, branches or writes")
        (result,) = self.inline(block, *inputs)
        adjoints = {result: gk.as_sym(np.float64(1))}
        for old, _ in reversed(block):
            sym = self[old]
            if sym in adjoints:
                for x, part in zip(sym.op.inputs, pull_back(sym, adjoints[sym])):
                    part = unbroadcast(part, x.shape)
                    adjoints[x] = adjoints[x] + part if x in adjoints else part
        return [ops.copy(adjoints[x]) if x in adjoints else np.zeros_like(x) for x in inputs]


def pull_back(y, dy):
    """The adjoint of each operand of `y`. `Simplify` drops those that lead to no input."""
    match y.op:
        case ops.Const() | ops.ArrayConst():
            return []
        case ops.Add():
            return [dy, dy]
        case ops.Sub():
            return [dy, -dy]
        case ops.Mul(a, b):
            return [dy * b, dy * a]
        case ops.Div(_, b):
            return [dy / b, -dy * y / b]
        case ops.Pow(x, gk.Sym(ops.Const(n))):
            return [dy * n * x ** (n - 1)]
        case ops.Neg():
            return [-dy]
        case ops.Exp():
            return [dy * y]
        case ops.Log(x):
            return [dy / x]
        case ops.Tanh():
            return [dy * (1 - y * y)]
        case ops.MatMul(a, b) if a.ndim == b.ndim == 2:
            return [dy @ b.T, a.T @ dy]
        case ops.Sum(x, axes, keepdims):
            return [np.broadcast_to(dy if keepdims else np.expand_dims(dy, axes), x.shape)]
    raise gk.UnsupportedError(f"{type(y.op).__name__} has no derivative", location=y.location)


def unbroadcast(value, shape):
    """Sum over the axes along which an operand of this static shape was broadcast."""
    if value.ndim > len(shape):
        value = value.sum(axis=tuple(range(value.ndim - len(shape))))
    stretched = tuple(axis for axis, size in enumerate(shape) if size != value.shape[axis])
    return value.sum(axis=stretched, keepdims=True) if stretched else value


def loss(weights, bias, data):
    hidden = np.tanh(data @ weights + bias)
    scores = np.exp(hidden)
    shares = scores / scores.sum(axis=1, keepdims=True)
    return -np.log(shares).sum() + 0.1 * (weights**2).sum()


random = np.random.default_rng(0)
arguments = [random.normal(size=shape) for shape in [(3, 4), (4,), (5, 3)]]
program = gk.Pipeline([Gradient(), Simplify()], verify=True).run(gk.trace(loss, *arguments))
gradients = gk.compile(program)(*arguments)

for argument, gradient in zip(arguments, gradients, strict=True):
    for position in np.ndindex(argument.shape):
        values = []
        for step in 1e-6, -2e-6, 1e-6:
            argument[position] += step
            values.append(loss(*arguments))
        assert np.isclose(gradient[position], (values[0] - values[1]) / 2e-6, atol=1e-6)
print(f"{len(program.body)} statements give gradients that agree with finite differences")
