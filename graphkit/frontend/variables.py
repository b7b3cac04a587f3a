"""Which Python variables are still needed at each join, so that only those are carried."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Sequence

Names = frozenset[str]
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
_LEAVES = (ast.Name, ast.Constant)


def _walk(nodes: Iterable[ast.AST], one_scope: bool = True) -> list[ast.AST]:
    """The nodes at any depth. `one_scope` leaves out inner functions and comprehensions' targets.

    `ast.walk` is slow enough to matter to the first call of a kernel.
    """
    found = list(nodes)
    for node in found:
        if isinstance(node, _LEAVES) or (one_scope and isinstance(node, _SCOPES)):
            continue
        for field in node._fields:  # Not `vars`: IPython's tracebacks give shared nodes a parent.
            child = getattr(node, field, None)
            if type(child) is list:
                found += [item for item in child if isinstance(item, ast.AST)]
            elif isinstance(child, ast.AST) and child._fields:
                hidden = one_scope and field == "target" and isinstance(node, ast.comprehension)
                found += () if hidden else (child,)
    return found


def assigned(nodes: Iterable[ast.AST]) -> Names:
    names = set()
    for node in _walk(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def _read(*nodes: ast.AST) -> Names:
    return frozenset(
        part.id
        for part in _walk(nodes, one_scope=False)
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store)
    )


def _bound(target: ast.AST) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return frozenset().union(*map(_bound, target.elts))
    return frozenset([target.id] if isinstance(target, ast.Name) else [])


class LiveVariables:
    """`after[statement]`: the variables that may be read after it, wherever control goes next.

    For a loop, `around[loop]` holds those that may be read after one of its iterations, and for a
    `with`, those that its body reads from before. `always` may be read at any time.
    """

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.nonlocals = _declared_nonlocal(_walk(body))
        self.locals = assigned(body) - self.nonlocals
        self.shared = _declared_nonlocal(_walk(body, one_scope=False)) - self.nonlocals
        """The variables that an inner function may assign to."""
        self.after: dict[ast.stmt, Names] = {}
        self.around: dict[ast.stmt, Names] = {}
        self._exposed: dict[ast.stmt, Names] = {}
        # An inner function or a generator may read its variables at any later time.
        lazy = [node for node in _walk(body) if isinstance(node, (*_SCOPES, ast.GeneratorExp))]
        self.always = frozenset().union(*map(_free, lazy))
        self._block(body, frozenset(), frozenset(), record=True)

    def _block(self, body: Sequence[ast.stmt], live: Names, exits: Names, record: bool) -> Names:
        """The variables live before `body`. `exits` is what `break` and `continue` need."""
        for statement in reversed(body):
            if record:
                self.after[statement] = live | exits | self.always
            live = self._statement(statement, live, exits, record)
        return live

    def _statement(self, node: ast.stmt, live: Names, exits: Names, record: bool) -> Names:
        match node:
            case ast.If(test, body, orelse):
                branches = (self._block(part, live, exits, record) for part in (body, orelse))
                return _read(test).union(*branches)
            case ast.For() | ast.While():
                return self._loop(node, live, exits, record)
            case ast.With():
                return self._with(node, live, exits, record)
            case ast.Break() | ast.Continue():
                return exits
            case ast.Return() | ast.Raise():
                return _read(node)
            case ast.Assign(targets):
                return live.difference(*map(_bound, targets)) | _read(node)
            case ast.AnnAssign(target, _, value) if value is not None:
                return (live - _bound(target)) | _read(node)
            case ast.FunctionDef(name):
                return (live - {name}) | _read(node)
            case ast.AugAssign(target):
                return live | _read(node) | _bound(target)
        return live | _read(node)

    def _with(self, node: ast.With, live: Names, exits: Names, record: bool) -> Names:
        """The block of a controller may repeat, and one that does has a target."""
        targets = frozenset().union(*(_bound(x.optional_vars or x) for x in node.items))
        if node not in self.around:
            self.around[node] = self._block(node.body, frozenset(), frozenset(), False) - targets
        at_end = live | self.around[node] if targets else live
        return _read(*node.items) | (self._block(node.body, at_end, exits, record) - targets)

    def _loop(self, node: ast.For | ast.While, live: Names, exits: Names, record: bool) -> Names:
        if node not in self._exposed:
            inside = self._block(node.body, frozenset(), frozenset(), record=False)
            if isinstance(node, ast.For):
                self._exposed[node] = inside - _bound(node.target) | _read(node.target)
            else:
                self._exposed[node] = inside | _read(node.test)
        head = live | self._exposed[node] | self._block(node.orelse, live, exits, record)
        if record:
            self.around[node] = head | exits | self.always
            self._block(node.body, head, head | exits, record)
        return head | _read(node.iter) if isinstance(node, ast.For) else head


def _declared_nonlocal(nodes: Iterable[ast.AST]) -> Names:
    return frozenset(x for node in nodes if isinstance(node, ast.Nonlocal) for x in node.names)


def _free(node: ast.AST) -> Names:
    own = [part.arg for part in ast.walk(node) if isinstance(part, ast.arg)]
    targets = [part.target for part in getattr(node, "generators", ())]
    nested = sum(isinstance(part, _SCOPES + _COMPREHENSIONS) for part in ast.walk(node)) > 1
    return _read(node) if nested else _read(node).difference(own, *map(_bound, targets))


@functools.lru_cache(1024)
def liveness_of(function: ast.FunctionDef | ast.Lambda) -> tuple[list[ast.stmt], LiveVariables]:
    """A function's statements, and their liveness."""
    body = function.body
    if isinstance(body, ast.expr):
        body = [ast.copy_location(ast.Return(body), body)]
    return body, LiveVariables(body)
