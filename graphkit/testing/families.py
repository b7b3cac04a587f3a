"""The steps by family, each as often as it should be drawn."""

from __future__ import annotations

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
from graphkit.testing.generator import Step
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
