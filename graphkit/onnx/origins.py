"""What a program remembers of its model, as metadata that outlasts passes.

A program has no metadata of its own, so its first input holds what is about the whole model. If it
has no input, its results do.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

import onnx

import graphkit as gk
from graphkit.onnx.tensors import Dims

M = TypeVar("M", bound=gk.Metadata)


@dataclass(frozen=True)
class Interface(gk.Metadata):
    """The opset, and each input and output with its dimensions. A `.gk` file keeps this."""

    opset: int
    inputs: tuple[tuple[str, Dims | None], ...]
    outputs: tuple[tuple[str, Dims | None], ...]
    survives = printed = True


@dataclass(frozen=True)
class Header(gk.Metadata):
    """The model without its nodes and weights."""

    model: onnx.ModelProto
    survives = True


@dataclass(frozen=True)
class Label(gk.Metadata):
    """The name and the description of the node that a statement stands for."""

    node: onnx.NodeProto
    survives = True


def holders(program: gk.Program) -> tuple[gk.Sym, ...]:
    return program.inputs[:1] or program.results


def recalled(program: gk.Program, kind: type[M]) -> M | None:
    return next(filter(None, (sym.get(kind) for sym in (*program.inputs, *program.results))), None)


def without(message: Any, *fields: str) -> Any:
    """A copy of part of a message. The part itself would keep the memory of the whole alive."""
    kept = {field.name: value for field, value in message.ListFields() if field.name not in fields}
    return type(message)(**kept)
