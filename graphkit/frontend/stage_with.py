"""Staging `with`: the block of a user's controller, or `np.errstate`, which kernels ignore."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np

from graphkit.frontend.activation import FLAGS, Activation, StagingRound, handles
from graphkit.frontend.joins import UNBOUND
from graphkit.frontend.stage_statements import assign, run
from graphkit.frontend.variables import assigned
from graphkit.ir import UnsupportedError
from graphkit.ir.controllers import Controller
from graphkit.ir.trees import leaves


@handles(ast.With)
def _with(frame: Activation, node: ast.With, items: Sequence[ast.withitem] | None = None) -> None:
    items = node.items if items is None else items
    if not items:
        return run(frame, node.body)
    call, target = items[0].context_expr, items[0].optional_vars
    if isinstance(call, ast.Call) and frame.stage(call.func) is np.errstate and target is None:
        return _with(frame, node, items[1:])
    manager = _controller(frame, call)
    before = dict(frame.variables)
    with manager as inputs:
        for sym in () if inputs is None else leaves(inputs):
            sym.name = ""  # The name is the user's to give, and not that of the variable here.
        with StagingRound():
            if target is not None:
                assign(frame, target, inputs)
            _with(frame, node, items[1:])
        frame.at(node)
        _leave(frame, node, before)
    return None


def _controller(frame: Activation, expression: ast.expr) -> Controller:
    refusal = UnsupportedError(
        "`with` can be compiled only for np.errstate and a gk.controller",
        "Do this outside the kernel, and pass in what it gives.",
    )
    try:
        manager = frame.stage(expression)
    except UnsupportedError as error:
        raise refusal from error
    if not isinstance(manager, Controller):
        raise refusal
    return manager


def _leave(frame: Activation, node: ast.With, before: dict[str, object]) -> None:
    """Nothing says how often the block runs, so no variable can take a value out of it."""
    after, liveness = frame.variables, frame.liveness
    if any(after.get(flag) is not before[flag] for flag in FLAGS):
        problem = "`break`, `continue` and `return` cannot leave the block of a controller"
        raise UnsupportedError(problem, "Put the rest of the block under an `if`.")
    changed = [x for x in sorted(assigned([node])) if after.get(x) is not before.get(x)]
    needed = (liveness.after[node] - liveness.always) | liveness.around[node]
    for name in (x for x in changed if x in needed):
        raise UnsupportedError(
            f"{name} is assigned in the block of a controller, and is needed after it",
            "Keep it in memory, or return it from a block that is written as a decorated function.",
        )
    frame.variables = before | dict.fromkeys(changed, UNBOUND)
