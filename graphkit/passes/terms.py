"""The symbols that a pattern's function is called on, and the trees of ops that it makes of them.

A term has no type, so `a + b` on terms is the standard `Add`. It also remembers how it was written.
Where the program has values of a type with `methods`, the same call is traced on symbols of the
types that are there, and what that emits is one more *reading* of the term.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from graphkit.ir import GraphkitError, Op, PassError, Sym, Type, mixed
from graphkit.ir.builder import Builder
from graphkit.ir.implementations import MEMBERS, has_members, is_member
from graphkit.ir.op import INPUT
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops import ApplyUfunc, Const, MatMul
from graphkit.ops.elementwise import UFUNC_OPS

_NEARBY = 3  # How far up from a statement the types of a call's arguments are sought.


class Written(NamedTuple):
    """A call of an operator, a method or a NumPy function, with terms among its arguments."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Reading(NamedTuple):
    """The tree that a call emits if some terms have these types."""

    op: Op
    types: tuple[tuple[Any, Type], ...] = ()


class _Member(Op):
    """Stands in a tree for a call that has no standard op."""

    label: str
    args: tuple[Any, ...] = mixed()

    def __repr__(self) -> str:
        return f"{self.label}({', '.join(map(repr, self.args))})"


class Term(Sym):
    """A variable, if it has a name, or else an op on other terms."""

    __slots__ = ("_readings", "written")

    def __init__(self, op: Op, name: str = "", written: Written | None = None) -> None:
        self.op, self.name, self.written = op, name, written
        self._readings: dict[Any, Reading | None] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._attribute(name)

    def _attribute(self, name: str) -> Any:
        members = [x[name] for x in MEMBERS.values() if name in x]
        if any(isinstance(member, property) for member in members):
            return _of_member(name, operator.attrgetter(name), self)
        if not members:
            _untyped()
        return functools.partial(_of_member, name, functools.partial(_call_method, name), self)

    def __getitem__(self, index: Any) -> Sym:
        if not is_member("__getitem__"):
            _untyped()
        return _of_member("getitem", operator.getitem, self, index)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Sym:
        if method != "__call__" or kwargs:
            _untyped()
        kind: Any = MatMul if ufunc.__name__ == "matmul" else UFUNC_OPS.get(ufunc)
        op = ApplyUfunc(ufunc, args) if kind is None else kind(*args)
        return Term(op, written=Written(ufunc, args, {}))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        try:
            standard = super().__array_function__(function, types, args, kwargs)
        except PassError:
            if not any(map(is_member, (function, function.__name__, "__array_function__"))):
                raise
            return _of_member(function.__name__, function, *args, **kwargs)
        if type(standard) is not Term or standard.name:
            return standard
        return Term(standard.op, written=Written(function, args, kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        return Term, (self.op, self.name, self.written)

    def __repr__(self) -> str:
        return self.name or repr(self.op)

    def readings(self, op: Op, allows: Callable[[Any, Type], bool]) -> Iterator[Reading]:
        """What it may mean for the types around `op`. `allows` says which a term may have."""
        if self.written is None:
            return
        terms, nearby = [*filter(_is_term, leaves(self.written[1:]))], _types_near(op)
        has_no_other = isinstance(self.op, _Member)
        if not has_no_other and not any(map(has_members, nearby)):
            return
        for types in itertools.product(*([x for x in nearby if allows(t, x)] for t in terms)):
            if has_no_other or any(map(has_members, types)):
                if types not in self._readings:
                    self._readings[types] = _traced(self.written, tuple(zip(terms, types)))
                if (reading := self._readings[types]) is not None:
                    yield reading


def _untyped() -> NoReturn:
    raise PassError(
        "a pattern's variables have no type or shape, which this expression needs; "
        "write the op itself, with variables for its parameters, as in ops.Sum(x, axes)"
    )


def _of_member(label: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Term:
    return Term(_Member(label, (*args, *kwargs.values())), written=Written(function, args, kwargs))


def _call_method(name: str, owner: Sym, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def _add_operators(kind: Any, function: Callable[..., Any]) -> None:
    def make(*operands: Any) -> Term:
        return Term(kind(*operands), written=Written(function, operands, {}))

    name = function.__name__.strip("_")
    setattr(Term, f"__{name}__", make)
    if hasattr(Sym, f"__r{name}__"):
        setattr(Term, f"__r{name}__", lambda right, left: make(left, right))


_add_operators(MatMul, operator.matmul)
for _kind in UFUNC_OPS.values():
    if _kind.operator is not None:
        _add_operators(_kind, _kind.operator)


def _is_term(value: Any) -> bool:
    return isinstance(value, Term | Op)


def _types_near(op: Op) -> list[Type]:
    level, found = list(op.inputs), []
    for _ in range(_NEARBY):
        found += [sym.type for sym in level]
        level = list(dict.fromkeys(x for sym in level for x in sym.op.inputs))
    return list(dict.fromkeys(found))


def _traced(written: Written, types: tuple[tuple[Any, Type], ...]) -> Reading | None:
    """Make the call on symbols of these types, and give what it emits as a tree on the terms."""
    with Builder(tracing=True) as builder:
        given = {builder.input(type): term for term, type in types}
        builder.declare_inputs(list(given), ())
        symbols = iter(given)
        args, kwargs = map_tree(lambda x: next(symbols) if _is_term(x) else x, written[1:])
        try:
            result = written.function(*args, **kwargs)
        except (GraphkitError, TypeError, AttributeError):
            return None  # These types do not have it.
    trees: dict[Sym, Any] = dict(given)
    for sym in builder.symbols:
        if sym.op.blocks:
            return None
        is_number = isinstance(sym.op, Const)
        trees[sym] = sym.op.value if is_number else Term(sym.op.map_inputs(trees.__getitem__))  # type: ignore[attr-defined]
    tree = op_of(trees.get(result)) if type(result) is Sym and result not in given else None
    return None if tree is None else Reading(tree, types)


def sketch(expression: Callable[..., Any], variables: tuple[str, ...]) -> Any:
    """What a pattern's function gives for its variables."""
    with Builder() as builder:
        builder.sketch = Term
        return expression(*(Term(INPUT, name) for name in variables))


def op_of(term: Any) -> Op | None:
    if type(term) is Term:
        return None if term.name else term.op
    return term if isinstance(term, Op) else None


def has_standard_op(tree: Op) -> bool:
    """Whether the root and its operands each have an op that they mean with no `methods`."""
    return not any(isinstance(op_of(x), _Member) for x in (tree, *tree.inputs))


def variables_in(term: Any) -> set[str]:
    if (op := op_of(term)) is None:
        return {term.name} if type(term) is Term else set()
    parts = leaves([getattr(op, field.name) for field in op.fields])
    return set().union(*map(variables_in, parts))
