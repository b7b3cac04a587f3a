"""Reducing the source of a function for as long as it still fails."""

import ast
import re

from differential.sources import with_signature


def reduce_source(source, fails):
    """Delete statements, unwrap blocks and replace expressions by their parts, greedily."""
    lines = [line[4:] for line in source.splitlines()[1:]]
    tree = ast.parse("\n".join(x for x in lines if not re.match(r"[nm] = \w\.shape", x)))
    tried = {source}

    def still_fails():
        nonlocal source
        candidate = with_signature(ast.unparse(tree).splitlines())
        if candidate in tried:
            return False
        tried.add(candidate)
        if result := fails(candidate):
            source = candidate
        return result

    while True:
        before = source
        _shrink_blocks(tree, still_fails)
        _shrink_expressions(tree, still_fails)
        if source == before:
            return source


def _shrink_blocks(node, still_fails):
    for field in "body", "orelse":
        block = getattr(node, field, [])
        # The first statement of a `while` is what makes it end.
        first = int(isinstance(node, ast.While) and field == "body")
        for at in reversed(range(first, len(block))):
            old = block[at]
            inner = [getattr(old, "body", None), getattr(old, "orelse", None)]
            nothing = [ast.Pass()] if len(block) == 1 and field == "body" else []
            for new in (
                [] if isinstance(old, ast.Pass) and nothing else [nothing, *filter(None, inner)]
            ):
                block[at : at + 1] = new
                if still_fails():
                    break
                block[at : at + len(new)] = [old]
            else:
                _shrink_blocks(old, still_fails)


def _shrink_expressions(node, still_fails):
    for field, value in ast.iter_fields(node):
        if isinstance(node, ast.While) and field == "test":
            continue
        items = value if isinstance(value, list) else [value]
        for at in range(int(isinstance(node, ast.While) and field == "body"), len(items)):

            def put(new):
                items[at] = new
                if items is not value:
                    setattr(node, field, new)

            while isinstance(old := items[at], ast.expr) and field not in (
                "func",
                "targets",
                "target",
            ):
                if not any(put(new) or still_fails() for new in _simpler(old)):
                    put(old)
                    break
            if isinstance(items[at], ast.AST):
                _shrink_expressions(items[at], still_fails)


def _simpler(node):
    if isinstance(node, ast.Constant | ast.Name | ast.Slice | ast.Attribute):
        return
    if isinstance(node, ast.Call):
        yield from node.args
        if isinstance(node.func, ast.Attribute):
            yield node.func.value
    else:
        yield from (x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr))
    if isinstance(node, ast.Tuple) and len(node.elts) > 2:
        for at in range(len(node.elts)):
            yield ast.Tuple(node.elts[:at] + node.elts[at + 1 :], ast.Load())
    yield ast.Constant(1)
