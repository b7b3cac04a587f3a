"""The steps by family, each as often as it should be drawn, and steps for a user's own ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit.ir import Op, Sym, as_sym, emit
from graphkit.ir.fields import REQUIRED
from graphkit.ir.hints import signature_of
from graphkit.testing.block_steps import branch, for_loop, loop_nest, while_loop
from graphkit.testing.drawing import (
    assign,
    binary,
    call,
    cast,
    check,
    copy,
    create,
    gather,
    inexact,
    neutral,
    other_elementwise,
    product,
    python_scalar,
    reduction,
    repeat,
    scatter,
    select,
    store,
    unary,
    update,
    view,
)
from graphkit.testing.generator import Generator, Step
from graphkit.testing.operands import load

# The first step of the first family is what shrinking leaves.
FAMILIES: dict[str, tuple[Step, ...]] = {
    "elementwise": (
        *[binary] * 4,
        *[neutral] * 3,
        unary,
        unary,
        select,
        select,
        other_elementwise,
        *[repeat] * 3,
    ),
    "casts": (cast, cast),
    "inexact": (inexact,),
    "scalars": (python_scalar,),
    "reductions": (reduction, reduction),
    "products": (product,),
    "calls": (call,),
    "creation": (copy, create, create),
    "views": (view, view, view),
    "indexing": (load, load, gather),
    "writes": (store, store, update, update, assign, assign, scatter),
    "checks": (check,),
    "loops": (for_loop, for_loop, for_loop, loop_nest, loop_nest, while_loop),
    "branches": (branch, branch),
}


def user_step(maker: Callable[..., Any]) -> Step:
    """A step that calls an op class, or a function of symbols, on values in scope."""
    is_op = isinstance(maker, type) and issubclass(maker, Op)
    required = [p for p in signature_of(maker).parameters.values() if p.default is p.empty]
    for field in maker.fields if is_op else ():  # type: ignore[attr-defined]
        if field.default is REQUIRED and field.kind != "operand":
            raise TypeError(
                f"programs() cannot choose {maker.__name__}.{field.name}; "
                f"pass a function of the operands that emits {maker.__name__}"
            )

    def step(g: Generator) -> Any:
        def apply() -> Sym:
            made = maker(*(g.pick() for _ in required))
            return emit(made) if isinstance(made, Op) else as_sym(() if made is None else made)

        # Nothing says whether it rounds: the generator takes back the first form if it does.
        if g.choices.one_in(2):
            return g.rounded(apply)
        return apply()

    return step
