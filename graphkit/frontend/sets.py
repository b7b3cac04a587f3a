"""Set displays, whose order of iteration depends on how Python builds them."""

from __future__ import annotations

import ast
from collections.abc import Set
from typing import Any

from graphkit.frontend.activation import Activation
from graphkit.frontend.source import nested_code
from graphkit.ir.trees import exact_key


def displayed(frame: Activation, node: ast.Set, items: list[Any]) -> Set[Any]:
    """`{a, b, c}`. Python adds the items one by one, unless it has folded them into a constant."""
    added = set(items)
    if any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return added
    codes, key = nested_code(frame.function.value.__code__), exact_key(frozenset(items))
    constants = (x for code in codes for x in code.co_consts if type(x) is frozenset)
    folded = next((x for x in constants if exact_key(x) == key), None)
    if folded is None:
        return added
    parts = (part for function in frame.context.calls for part in ast.walk(function))
    if any(getattr(part, "iter", None) is node for part in parts):
        return folded  # A loop runs over the constant itself.
    return set(folded) if len(items) > 2 else added
