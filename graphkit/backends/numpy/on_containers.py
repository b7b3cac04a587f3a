"""The Python for ops on containers, as a person would write it."""

from __future__ import annotations

import keyword
import operator

from graphkit import ops
from graphkit.backends.numpy.expressions import Code, Compound, Statement, atom, expression, tree
from graphkit.ir import Op, Scalar, Sym, constant
from graphkit.ops import containers as c
from graphkit.ops.containers.container_types import class_of, parts_of_type


def _as_declared(op: Op, sym: Sym, code: Code) -> str:
    return expression.dispatch(object)(op, sym, code, None)


def _method(code: Code, owner: Sym, name: str, *args: Sym) -> str:
    return f"{atom(code, owner)}.{name}({', '.join(map(code.use, args))})"


def _is_plain_dict(container: Sym) -> bool:
    return isinstance(container.type, c.DictType) and container.type.kind == "dict"


def _is_spelled(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def as_get(op: ops.If, code: Code) -> str | None:
    """`table.get(key, default)`, for a branch that does just that. It hashes the key once."""
    test, (found,), (default,) = op.condition.op, op.then.results, op.otherwise.results
    if not (isinstance(test, c.Contains) and isinstance(test.container.type, c.DictType)):
        return None
    is_item = isinstance(found.op, c.GetItem) and found.op.inputs == test.inputs
    others = {*op.then.symbols, *op.otherwise.symbols} - {found}
    if not is_item or not all(isinstance(x.op, ops.Const) for x in others):
        return None
    return (
        f"{code.variable(test.container)}.get({code.variable(test.at)}, {code.variable(default)})"
    )


@expression.register
def _make(op: c.MakeCollection, sym: Sym, code: Code, out: str | None) -> str:
    if isinstance(op.type, c.ListType):
        return tree(code, list(op.items))
    if _is_plain_dict(sym):
        pairs = zip(op.items[::2], op.items[1::2])
        return f"{{{', '.join(f'{code.use(key)}: {code.use(value)}' for key, value in pairs)}}}"
    return (
        "set()" if sym.type.__class__ is c.SetType and not op.items else _as_declared(op, sym, code)
    )


@expression.register
def _length(op: c.Length, sym: Sym, code: Code, out: str | None) -> str:
    return f"len({code.use(op.container)})"


@expression.register
def _get(op: c.GetItem, sym: Sym, code: Code, out: str | None) -> str:
    return f"{atom(code, op.container)}[{code.use(op.at)}]"


@expression.register
def _set(op: c.SetItem, sym: Sym, code: Code, out: str | None) -> str:
    return Statement(f"{atom(code, op.container)}[{code.use(op.at)}] = {code.use(op.value)}")


@expression.register
def _append(op: c.Append, sym: Sym, code: Code, out: str | None) -> str:
    return _method(code, op.container, op.method, op.item)


@expression.register
def _insert(op: c.InsertItem, sym: Sym, code: Code, out: str | None) -> str:
    return _method(code, op.container, "insert", op.at, op.item)


@expression.register
def _pop(op: c.PopItem, sym: Sym, code: Code, out: str | None) -> str:
    kind, at = op.container.type, constant(op.at)
    if isinstance(kind, c.ListType | c.DequeType) and at == -1:
        return _method(code, op.container, "pop")
    if isinstance(kind, c.DequeType):
        return _method(code, op.container, "popleft") if at == 0 else _as_declared(op, sym, code)
    return _method(code, op.container, "remove" if isinstance(kind, c.SetType) else "pop", op.at)


@expression.register
def _contains(op: c.Contains, sym: Sym, code: Code, out: str | None) -> str:
    return Compound(f"{atom(code, op.at)} in {atom(code, op.container)}")


@expression.register
def _get_field(op: c.GetField, sym: Sym, code: Code, out: str | None) -> str:
    is_spelled = _is_spelled(op.name)
    return f"{atom(code, op.record)}.{op.name}" if is_spelled else _as_declared(op, sym, code)


@expression.register
def _set_field(op: c.SetField, sym: Sym, code: Code, out: str | None) -> str:
    if not _is_spelled(op.name) or class_of(op.record.type).__setattr__ is not object.__setattr__:
        return _as_declared(op, sym, code)
    return Statement(f"{atom(code, op.record)}.{op.name} = {code.use(op.value)}")


@expression.register
def _none(op: c.MakeNone, sym: Sym, code: Code, out: str | None) -> str:
    return "None"


@expression.register
def _retyped(op: c.Widen | c.Narrow, sym: Sym, code: Code, out: str | None) -> str:
    is_named = isinstance(op, c.Widen) and isinstance(op.type, c.NamedTupleType)
    return _as_declared(op, sym, code) if is_named else code.use(op.value)


@expression.register
def _is(op: c.Is, sym: Sym, code: Code, out: str | None) -> str:
    if isinstance(op.option, c.Nothing):
        return Compound(f"{atom(code, op.value)} is None")
    cls = class_of(op.option)
    is_alone = sum(class_of(x) is cls for x in parts_of_type(op.value.type)) == 1
    if not is_alone or (isinstance(op.option, Scalar) and not op.option.weak):
        return _as_declared(op, sym, code)
    return Compound(f"type({code.use(op.value)}) is {code.names.literal(cls)}")


@expression.register
def _promote(op: c.Promote, sym: Sym, code: Code, out: str | None) -> str:
    cls = code.names.literal(op.to.python)
    if op.to.weak:
        return f"{cls}({code.use(op.value)})"
    value = code.variable(op.value)  # NumPy is slow to make a scalar, even of one like it.
    return Compound(f"{value} if type({value}) is {cls} else {cls}({value})")


@expression.register
def _text(op: c.TextConst, sym: Sym, code: Code, out: str | None) -> str:
    return code.names.literal(op.value) if len(op.value) < 80 else code.names.bind(op.value, "text")


@expression.register
def _substring(op: c.Substring, sym: Sym, code: Code, out: str | None) -> str:
    return f"{atom(code, op.text)}[{code.use(op.start)}:{code.use(op.stop)}]"


@expression.register
def _compare(op: c.CompareTexts, sym: Sym, code: Code, out: str | None) -> str:
    return Compound(f"{atom(code, op.a)} {op.relation} {atom(code, op.b)}")


@expression.register
def _ord(op: c.CodePoint, sym: Sym, code: Code, out: str | None) -> str:
    return f"ord({code.use(op.text)})"


@expression.register
def _routine(op: c.Routine, sym: Sym, code: Code, out: str | None) -> str:
    if isinstance(op.python, str):
        return _method(code, op.args[0], op.python, *op.args[1:])
    if op.python is operator.contains:
        whole, part = (atom(code, x) for x in op.args)
        return Compound(f"{part} in {whole}")
    args = [*map(code.use, op.args)]
    if op.function.startswith("bisect") and args[2:] == ["0", f"len({args[0]})"]:
        del args[2:]
    return f"{code.names.bind(op.python, op.function)}({', '.join(args)})"
