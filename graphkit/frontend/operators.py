"""Python's operators, on any mix of known values and symbols."""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend import strings
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.agreement import operate, same_arithmetic
from graphkit.frontend.attributes import special_method
from graphkit.frontend.branches import branch, negation, truth
from graphkit.frontend.decisions import remedied_by
from graphkit.frontend.dynamic.method_table import METHODS
from graphkit.frontend.dynamic.packing import Container
from graphkit.frontend.iteration import (
    Steps,
    as_sequence,
    is_long,
    items_of,
    require_short,
    steps_of,
)
from graphkit.frontend.joins import NONE, as_text, text_type, type_in
from graphkit.frontend.mixed import Mixed, all_of, any_of, has_mixed, with_integers_promoted
from graphkit.frontend.specialising import NeedsValueError
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Aggregate, Direct, External, StandIn, has_symbols
from graphkit.ir import (
    Array,
    Scalar,
    Sym,
    UnsupportedError,
    constant,
    emit,
    index,
    pybool,
    pyfloat,
    symbol,
)
from graphkit.ir.implementations import IMPLEMENTATIONS, has_members
from graphkit.ir.op import INPUT
from graphkit.ir.trees import leaves
from graphkit.ops.containers import Identical
from graphkit.ops.elementwise import is_weak, sample

NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}
_MAX_REPEATED = 100_000
_ORDERINGS = ("lt", "le", "gt", "ge")


def unary(frame: Activation, name: str, value: Any) -> Any:
    if isinstance(value, Mixed):
        again = functools.partial(unary, frame, name)
        return operate(getattr(operator, name), same_arithmetic, again, value)
    method = special_method(frame, value, f"__{name}__")
    return python(getattr(operator, name), value) if method is None else frame.call(method)


def binary(frame: Activation, name: str, a: Any, b: Any, in_place: bool = False) -> Any:
    """`a + b` for the name "add", and so on."""
    if any(isinstance(x, Sym) and has_members(x.type) for x in (a, b)):
        return frame.call(Direct(symbol.operate), "i" * in_place + name, a, b)
    if isinstance(a, Mixed) or isinstance(b, Mixed):
        return _on_mixed(frame, name, a, b, in_place)
    if type_in(a) is None or type_in(b) is None or text_type(a) or text_type(b):
        return _on_objects(frame, name, a, b, in_place)
    if not isinstance(a, Sym) and not isinstance(b, Sym):
        return python(getattr(operator, f"__{name}__"), a, b)
    in_place = in_place and isinstance(type_in(a), Array)
    function = getattr(operator, f"__{'i' * in_place}{name}__")
    return IMPLEMENTATIONS[function](_base_for(a, b) if name == "pow" else a, b)


def _on_mixed(frame: Activation, name: str, a: Any, b: Any, in_place: bool) -> Any:
    again = functools.partial(binary, frame, name, in_place=in_place)
    if name == "mul" and any(isinstance(x, list) for x in (a, b)):
        return split(again, *with_integers_promoted((a, b)))
    if name == "mul" and any(isinstance(x, tuple | str) for x in (a, b)):
        return again(*(frame.known(x) if isinstance(x, Mixed) else x for x in (a, b)))
    return operate(getattr(operator, f"__{name}__"), same_arithmetic, again, a, b)


def _base_for(base: Any, exponent: Any) -> Any:
    """A Python int to a negative power is a float."""
    if type_in(base) in (index, pybool) and type_in(exponent) is index:
        try:
            negative = bool(exponent < 0)
        except NeedsValueError:  # If this guess is wrong, the int is promoted or the kernel raises.
            negative = _is_negated(exponent)
        if negative:
            return ops.cast(base, pyfloat)
    return base


def _is_negated(exponent: Sym) -> bool:
    """Whether it is written with a minus in front, as `-i`, `-i - 1` and `-2 * i` are."""
    while isinstance(exponent.op, ops.Sub | ops.Mul):
        exponent = exponent.op.a
    return isinstance(exponent.op, ops.Neg) or (constant(exponent) or 0) < 0


def _on_objects(frame: Activation, name: str, a: Any, b: Any, in_place: bool) -> Any:
    """An operator of which one operand at least is not a number or an array."""
    if in_place and type(a) in (list, dict, set) and isinstance(b, Aggregate):
        frame.context.decisions.postpone(*frame.context.sites(a))
    candidates = [(a, f"__i{name}__", b)] * in_place + [(a, f"__{name}__", b)]
    if not isinstance(a, Sym) or isinstance(b, Aggregate):
        candidates.append((b, f"__{symbol.COMPARISONS.get(name, f'r{name}')}__", a))
    for owner, method, other in candidates:
        if (found := special_method(frame, owner, method)) is not None:
            return frame.call(found, other)
    if type(a) in (set, dict) and isinstance(b, Container):
        return binary(frame, name, frame.context.at_run_time(a, "operand"), b)
    if name == "mul" and (repetition := _repetition(frame, a, b)) is not None:
        return repetition
    if name == "mod" and isinstance(a, str):
        return strings.formatted(frame, b, "%", a)
    if name == "add" and strings.is_text(a) and strings.is_text(b):
        return strings.joined([a, b])
    if isinstance(a, Sym) or isinstance(b, Sym):
        return _with_symbol(frame, name, a, b, in_place)
    if name in ("eq", "ne", *_ORDERINGS) and _are_sequences(a, b) and has_symbols((a, b)):
        return _lexicographic(frame, name, a, b)
    if name in ("eq", "ne") and not isinstance(a, Steps) and not isinstance(b, Steps):
        a, b = (_compared(frame, x) for x in (a, b))
    if name == "mul":
        _limit_repetition(a, b)
    if in_place and isinstance(a, list | dict | set):
        frame.context.require_own(a)
        with remedied_by(frame.context.sites(a)):
            b = items_of(b) if isinstance(b, Steps) else b
        return python(getattr(operator, f"__i{name}__"), a, b)
    return frame.context.own(python(getattr(operator, f"__{name}__"), a, b))


def _repetition(frame: Activation, a: Any, b: Any) -> Any:
    """`[x] * n` as a run-time list, or None."""
    items, count = (a, b) if isinstance(a, list) else (b, a)
    counted = type_in(count)
    if not (isinstance(items, list) and isinstance(counted, Scalar) and counted.kind in "iu"):
        return None
    decided = frame.context.decisions
    if is_long(count, len(items)):
        decided.postpone(decided.site())
    return METHODS[list, "__mul__"](frame, items, count) if decided.is_late() else None


def _limit_repetition(a: Any, b: Any) -> None:
    for items, count in (a, b), (b, a):
        if isinstance(items, list | tuple | str) and isinstance(count, int | np.integer):
            require_short(len(items) * int(count), _MAX_REPEATED)


def _compared(frame: Activation, value: Any) -> Any:
    """An operand of `==`. An outside object may be compared only by which one it is."""
    for leaf in leaves(value):
        bases = type(leaf.value).__mro__[:-1] if isinstance(leaf, External) else ()
        if any("__eq__" in vars(base) for base in bases):
            raise UnsupportedError(f"{leaf.what} cannot be compared", "Compare its attributes.")
    return frame.concrete(value)


def _with_symbol(frame: Activation, name: str, a: Any, b: Any, in_place: bool) -> Any:
    sym, other = (a, b) if isinstance(a, Sym) else (b, a)

    def again(sym: Any, other: Any) -> Any:
        pair = (sym, other) if isinstance(a, Sym) else (other, sym)
        return binary(frame, name, *pair, in_place=in_place)

    if isinstance(sym.type, Scalar | Array) and not isinstance(other, Sym | StandIn):
        if isinstance(other, int):  # A member of an IntEnum.
            weak = is_weak(sym) or np.result_type(np.int8, other) == np.int8  # As in NumPy 2.0.
            return again(sym, int(other) if weak else np.int64(other))
        scalar = isinstance(sym.type, Scalar)
        if scalar and name == "mul" and isinstance(other, list | tuple | str):
            return again(frame.known(sym), other)
        if isinstance(other, list | tuple | range) and not is_weak(sym):
            return again(sym, frame.call(np.array, other) if has_mixed(other) else ops.array(other))
        # For None or a string, neither the answer of `==` nor an error depends on the numbers.
        pair = [sample(x.type) if x is sym else x for x in (a, b)]
        answer = python(lambda: [getattr(operator, f"__{name}__")(*pair)])[0]
        if name in ("eq", "ne") and (
            other is None or isinstance(other, str | type) or is_weak(sym)
        ):
            return np.full_like(sym, name == "ne", bool) if sym.ndim else answer
    raise UnsupportedError("an operator cannot be compiled for this object", "Use arrays.")


def _are_sequences(a: Any, b: Any) -> bool:
    return any(isinstance(a, kind) and isinstance(b, kind) for kind in (tuple, list))


def _lexicographic(frame: Activation, name: str, a: Any, b: Any) -> Any:
    if name not in _ORDERINGS:
        tests = (_same(frame, x, y) for x, y in zip(a, b))
        equal = len(a) == len(b) and all_of(tests)
        return equal if name == "eq" else negation(equal)
    if not a or not b:
        return binary(frame, name, len(a), len(b))
    return branch(
        frame,
        _same(frame, a[0], b[0]),
        lambda: _lexicographic(frame, name, a[1:], b[1:]),
        lambda: binary(frame, name, a[0], b[0]),
    )


def _same(frame: Activation, a: Any, b: Any) -> Any:
    """How containers compare their items."""
    if isinstance(type_in(a), Array) and frame.context.outside.identical(a, b):
        return True
    return a is b or truth(binary(frame, "eq", a, b))


def compare(frame: Activation, op: ast.cmpop, a: Any, b: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        result = _identical(frame, a, b)
    elif isinstance(op, ast.In | ast.NotIn):
        result = _contains(frame, b, a)
    else:
        return binary(frame, NAMES[type(op)], a, b)
    return negation(result) if isinstance(op, ast.IsNot | ast.NotIn) else result


def _identical(frame: Activation, a: Any, b: Any) -> Any:
    for mixed, other in (a, b), (b, a):
        if isinstance(mixed, Mixed) and other is None and mixed.promoted is None:
            return NONE in mixed.kinds and mixed.tag(NONE)
        if isinstance(mixed, Mixed) and (other is not None or mixed.promoted is None):
            return split(functools.partial(_identical, frame), a, b)
    if a is None or b is None or (a is b and isinstance(a, Sym)):
        return a is b
    if isinstance(a, Aggregate) or isinstance(b, Aggregate):
        return same_object(frame, a, b)
    if isinstance(a, Sym) and isinstance(b, Sym):
        raise UnsupportedError("`is` cannot be compiled for two variables", "Pass a flag instead.")
    for sym, other in (a, b), (b, a):
        if isinstance(sym, Sym) and isinstance(other, bool):
            return sym.type is pybool and (sym if other else negation(sym))
    is_chosen = any(_is_chosen(frame, x) for x in (a, b)) or _differ_by_path(frame, a, b)
    if type(a) is type(b) and a is not b and is_chosen:
        problem = f"`is` cannot be compiled for a {type(a).__name__} that is chosen at run time"
        frame.context.decisions.require_late(
            frame.context.sites(a, b), problem, "Keep a flag that says which it is."
        )
    return frame.context.outside.identical(a, b)


def same_object(frame: Activation, a: Any, b: Any, holds: bool = True) -> Any:
    """`a is b`, where one at least is a run-time container or an object that the function made."""
    if isinstance(a, Container) and isinstance(b, Container):
        same: Any = a.cls is b.cls and emit(Identical(a.sym, b.sym))
    else:
        copies = [x for x in (a, b) if isinstance(x, Aggregate) and x.parts() is not None]
        if copies and getattr(a, "cls", None) is getattr(b, "cls", None) and a is not b:
            copies[0].symbol()
        same = a is b
    return same if holds else negation(same)


def _is_chosen(frame: Activation, value: Any) -> bool:
    """Whether it is the copy that stands for one of several lists or dicts after a branch."""
    context = frame.context
    is_known = id(value) in context.containers or context.outside.origin(value) is not None
    return isinstance(value, list | dict) and not is_known


def _differ_by_path(frame: Activation, a: Any, b: Any) -> bool:
    """Whether two tuples differ only in items that a branch or a loop gave, and so may be one."""

    def is_joined(item: Any) -> bool:
        if not isinstance(item, Sym):
            return isinstance(item, Mixed)
        if isinstance(item.op, ops.Project):
            return bool(item.op.source.op.blocks)
        return item.op is INPUT and item not in frame.context.outside.inputs

    if not isinstance(a, tuple) or not isinstance(b, tuple) or len(leaves(a)) != len(leaves(b)):
        return False
    pairs = [(x, y) for x, y in zip(leaves(a), leaves(b)) if x is not y]
    return bool(pairs) and all(is_joined(x) or is_joined(y) for x, y in pairs)


def _contains(frame: Activation, container: Any, item: Any) -> Any:
    if text_type(container):
        container = as_sequence(container)
        container = as_text(container) if has_symbols(item) else container
    if (method := special_method(frame, container, "__contains__")) is not None:
        return truth(frame.call(method, item))
    if isinstance(container, range | Steps):
        item = with_integers_promoted(item)
    if isinstance(container, Mixed) or (
        isinstance(container, range | Steps) and isinstance(item, Mixed)
    ):
        return split(functools.partial(_contains, frame), container, item)
    if isinstance(container, Aggregate):
        return frame.call(any, steps_of(container).mapped(lambda x: _same(frame, item, x)))
    if isinstance(container, Sym) and not has_members(container.type):
        return ops.cast(np.any(binary(frame, "eq", container, item)), pybool)
    if isinstance(container, range | Steps) and type_in(item) is not None:
        steps = steps_of(container)
        if steps.is_range:
            offset = item - steps.start
            position = offset // steps.step
            tests = [offset % steps.step == 0, position >= 0, position < steps.count()]
            return all_of(map(truth, tests))
        container = items_of(dataclasses.replace(steps))
    items = list(container) if isinstance(container, dict | Sym) else container
    if has_symbols((item, items)):
        return any_of(_same(frame, item, x) for x in items_of(items))
    return python(operator.contains, _compared(frame, items), _compared(frame, item))
