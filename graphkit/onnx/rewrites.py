"""Passes on models, to use and to copy."""

from __future__ import annotations

import abc
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import graphkit as gk
from graphkit import Program, Rule, Sym, rule
from graphkit.kit import Uses
from graphkit.onnx.schemas import Opset, opset
from graphkit.onnx.tensors import value_of
from graphkit.transformers import DeadCode


class OpsetRewriter(gk.Rewriter, abc.ABC):
    """A rewriter whose rules are written with the ops of the model that it runs on."""

    @abc.abstractmethod
    def rules_for(self, op: Opset) -> Iterable[Rule]: ...

    def preprocess(self, program: Program) -> None:
        self.rules = tuple(self.rules_for(opset(program)))


class CancelTransposes(OpsetRewriter):
    """Merge a transpose of a transpose, and drop one that moves no axis."""

    def rules_for(self, op: Opset) -> Iterable[Rule]:
        def merged(x: Sym, first: Any, second: Any) -> Any:
            backward = range(x.ndim)[::-1]
            return op.Transpose(x, tuple((first or backward)[k] for k in second or backward))

        yield rule(
            lambda x, first, second: op.Transpose(op.Transpose(x, first), second),
            merged,
            name="merge",
        )
        yield rule(
            lambda x, perm: op.Transpose(x, perm),
            lambda x, perm: x if perm == tuple(range(x.ndim)) else None,
            name="drop",
        )


class FuseGelu(OpsetRewriter):
    """Recognise x * (1 + erf(x / √2)) / 2 as Gelu, in each order that exporters multiply in."""

    def rules_for(self, op: Opset) -> Iterable[Rule]:
        if op.version < 9:  # There is no Erf.
            return

        def gate(x: Any, root2: Any) -> Any:
            return op.Add(op.Erf(op.Div(x, root2)), 1)

        for pattern in (
            lambda x, root2: op.Mul(op.Mul(x, gate(x, root2)), 0.5),
            lambda x, root2: op.Mul(op.Mul(x, 0.5), gate(x, root2)),
            lambda x, root2: op.Mul(op.Mul(gate(x, root2), 0.5), x),
        ):
            yield rule(
                pattern,
                lambda x: opset(max(op.version, 20)).Gelu(x),
                constants={"root2": gk.Scalar},
                when=lambda root2: math.isclose(root2, root2.dtype.type(2**0.5), rel_tol=1e-6),
                name="gelu",
            )


class FuseLayerNorm(OpsetRewriter):
    """Recognise (x - mean) / sqrt(variance + eps) * scale + bias as LayerNormalization."""

    def rules_for(self, op: Opset) -> Iterable[Rule]:
        def spelled_out(x: Any, axes: Any, eps: Any, scale: Any, bias: Any) -> Any:
            centred = op.Sub(x, op.ReduceMean(x, axes=axes))
            variance = op.ReduceMean(op.Pow(centred, 2), axes=axes)
            return op.Add(op.Mul(op.Div(centred, op.Sqrt(op.Add(variance, eps))), scale), bias)

        def fits(x: Sym, axes: Any, scale: Sym, bias: Sym) -> bool:
            """The axes are the last ones, and the scale and the bias are just as large."""
            if not isinstance(axes, tuple) or not axes:
                return False
            last = range(x.ndim - len(axes), x.ndim)
            shape = x.numeric.shape[last.start :]
            is_alike = None not in shape and scale.numeric.shape == bias.numeric.shape == shape
            return is_alike and sorted(axis % x.ndim for axis in axes) == list(last)

        def fused(x: Sym, axes: Any, eps: Any, scale: Sym, bias: Sym) -> Any:
            layer_norm = opset(max(op.version, 17)).LayerNormalization
            return layer_norm(x, scale, bias, axis=-len(axes), epsilon=float(eps))

        # LayerNormalization works in single precision, which would cost a double its digits.
        types = {"x": gk.ArrayOf(gk.AnyOf(gk.f16, gk.f32))}
        constants = {"eps": gk.Scalar}
        yield rule(spelled_out, fused, when=fits, types=types, constants=constants, name="norm")


class MergeQKV(OpsetRewriter):
    """Multiply once by three constant matrices side by side, and split the result."""

    def rules_for(self, op: Opset) -> Iterable[Rule]:
        def one_product(x: Sym, q: Any, k: Any, v: Any) -> Any:
            product = gk.emit(op.MatMul(x, np.concatenate([q, k, v], axis=1)))
            widths = q.shape[1], k.shape[1], v.shape[1]
            return gk.unpack(gk.emit(op.Split(product, split=widths, axis=x.ndim - 1, outputs=3)))

        yield rule(
            lambda x, q, k, v: (op.MatMul(x, q), op.MatMul(x, k), op.MatMul(x, v)),
            one_product,
            constants={name: gk.ArrayOf(rank=2) for name in "qkv"},
            name="qkv",
        )


class FoldBatchNorm(gk.Transformer):
    """Scale the weights and the bias of a convolution, in place of normalising its result."""

    def preprocess(self, program: Program) -> None:
        self.op = opset(program)

    def transform(self, sym: Sym, op: gk.Op) -> Any:
        match op:
            case self.op.BatchNormalization(Sym(self.op.Conv() as conv), outputs=1) if (
                not getattr(op, "training_mode", 0)
                and self.analysis(Uses).counts[sym.op.inputs[0]] == 1
            ):
                return self.folded(conv, op)
        return None

    def folded(self, conv: Any, norm: Any) -> Any:
        values: list[Any] = [value_of(x) for x in (*norm.inputs[1:], *conv.inputs[1:])]
        if any(x is None for x in values) or values[0].ndim != 1:
            return None
        scale, shift, mean, variance, weights, *bias = (x.astype(np.float64) for x in values)
        if not np.all(variance + norm.epsilon > 0):
            return None
        factor = scale / np.sqrt(variance + norm.epsilon)
        self.hits["folded"] += 1
        return conv.replace(
            W=(weights.T * factor).T.astype(conv.W.dtype, order="C"),
            B=((sum(bias) - mean) * factor + shift).astype(conv.W.dtype),
        )

    def postprocess(self, program: Program) -> Program:
        return DeadCode().run(program)
