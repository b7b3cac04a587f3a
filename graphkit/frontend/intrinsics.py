"""How each of Python's built-in and standard functions is staged, when an argument is unknown."""

from __future__ import annotations

import cmath
import dataclasses
import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend import iteration, iterators, operators, prelude, strings
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.agreement import extremum
from graphkit.frontend.attributes import bound, example_of, get_attribute, special_method
from graphkit.frontend.branches import negation, truth
from graphkit.frontend.dynamic.method_table import METHODS
from graphkit.frontend.items import get_item
from graphkit.frontend.iteration import Filtered, Flat, Nested, Steps, items_of, steps_of
from graphkit.frontend.joins import text_type, type_in
from graphkit.frontend.standins import (
    Aggregate,
    Direct,
    External,
    Intrinsic,
    Partial,
    StandIn,
    has_symbols,
)
from graphkit.ir import (
    Array,
    Scalar,
    Sym,
    UnsupportedError,
    VerificationError,
    dim,
    emit,
    index,
    pybool,
    pycomplex,
    pyfloat,
)
from graphkit.ops.containers import Routine
from graphkit.ops.scalars import COMPLEX_MATH_TYPES, MATH_TYPES, ComplexMathCall, MakeComplex

# Each takes the frame, and then the arguments of the call.
STAGED: dict[Any, Callable[..., Any]] = {}


def stages(*keys: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        STAGED.update(dict.fromkeys(keys, function))
        return function

    return register


def in_python(function: Any, frame: Activation, /, *args: Any, **kwargs: Any) -> Any:
    """Stage a function of the prelude."""
    return frame.call(frame.context.outside.fixed(function), *args, **kwargs)


for _builtin, _written in prelude.DEFINITIONS.items():
    STAGED[_builtin] = functools.partial(in_python, _written)


# ---- Numbers ----


def convert(to: Scalar, frame: Activation, value: Any) -> Sym:
    """`to(value)`, as in `int(x)` or `np.float32(x)`."""
    if text_type(value) and to in (index, pyfloat):
        return emit(Routine(f"parse_{to.python.__name__}", [value]))
    if value is None or (isinstance(value, Aggregate) and to.weak):
        return python(to.python, None)  # type: ignore[no-any-return]
    if isinstance(value, Aggregate):
        return frame.call(np.array, value, to.dtype)  # type: ignore[no-any-return]
    if isinstance(value, list | tuple):
        return python(to.python, [1]) if to.weak else ops.array(value, to.dtype)
    return ops.cast(value if value.ndim and not to.weak else ops.as_scalar(value), to)


STAGED[int] = functools.partial(convert, index)
STAGED[float] = functools.partial(convert, pyfloat)


@stages(bool, operator.truth)
def _bool(frame: Activation, value: Any) -> Any:
    test = truth(value)
    return ops.cast(test, pybool) if isinstance(test, Sym) else test


@stages(complex)
def _complex(frame: Activation, real: Any, imag: Any = None) -> Sym:
    if imag is None:
        return convert(pycomplex, frame, real)
    return emit(MakeComplex(ops.as_scalar(real), ops.as_scalar(imag)))


@stages(round)
def _round(frame: Activation, number: Any, ndigits: Any = None) -> Sym:
    if isinstance(number, Sym) and not isinstance(number.type, Scalar):
        python(round, example_of(number))  # Arrays raise.
    return emit(ops.Round(number, frame.known(ndigits)))


@stages(pow)
def _pow(frame: Activation, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.binary(frame, "pow", base, exp)
    return emit(ops.scalars.ModularPower(base, exp, mod))


def _math(op: Any, name: str, frame: Activation, *args: Any) -> Sym:
    return emit(op(name, [ops.as_scalar(arg) for arg in args]))


for _name in MATH_TYPES:
    STAGED.setdefault(getattr(math, _name), functools.partial(_math, ops.MathCall, _name))
for _name in COMPLEX_MATH_TYPES:
    STAGED[getattr(cmath, _name)] = functools.partial(_math, ComplexMathCall, _name)


@stages(math.fsum)
def _fsum(frame: Activation, items: Any) -> Any:
    if isinstance(items, Sym):
        return ops.call(math.fsum, items)
    return in_python(prelude.exact_total, frame, items)


def _operator(name: str, frame: Activation, *operands: Any) -> Any:
    return (operators.unary if len(operands) == 1 else operators.binary)(frame, name, *operands)


for _name in [*operators.NAMES.values(), "abs"]:
    STAGED[getattr(operator, f"__{_name}__")] = functools.partial(_operator, _name)
STAGED[abs] = STAGED[operator.abs]
STAGED[operator.getitem] = get_item
stages(operator.not_)(lambda frame, x: negation(x))
stages(operator.index)(lambda frame, x: iteration.as_index(x))


def _extremum(
    staged: Any, better: Any, frame: Activation, *args: Any, key: Any = None, **rest: Any
) -> Any:
    def pick(a: Any, b: Any) -> Any:
        found = (
            extremum(staged, better, a, b, frame.context.joining) if has_symbols((a, b)) else None
        )
        return in_python(prelude.better_of, frame, better, a, b) if found is None else found

    if len(args) > 1 and key is None:
        return functools.reduce(pick, args)
    steps = steps_of(args[0] if len(args) == 1 else args)
    if rest or not steps.flat:
        steps = dataclasses.replace(steps)
        return in_python(prelude.best_of_any, frame, better, key, steps, tuple(rest.values()))
    count, problem = steps.count(), "the sequence for min() or max() is empty"
    if isinstance(count, Sym):
        emit(ops.Check(count > 0, problem, ValueError))
    elif not count:
        raise VerificationError.of(ValueError(problem))
    if key is None:
        return in_python(
            prelude.fold, frame, min if better is operator.lt else max, steps.at(0), steps.rest()
        )
    return in_python(prelude.best, frame, better, key, steps.at(0), steps.rest())


STAGED[min] = functools.partial(_extremum, ops.scalar_min, operator.lt)
STAGED[max] = functools.partial(_extremum, ops.scalar_max, operator.gt)


# ---- Iterables and containers ----


@stages(len)
def _len(frame: Activation, value: Any) -> Any:
    if isinstance(value, Sym) and isinstance(value.type, Array) and value.ndim:
        return dim(value, 0)
    if isinstance(value, Flat):
        return value.array.size
    if isinstance(value, Steps) and value.made is None:
        return iteration.flat_steps(value).count()
    if text_type(value):
        value = iteration.as_sequence(value)
    method = special_method(frame, value, "__len__")
    return python(len, value) if method is None else frame.call(method)


@stages(np.ndindex)
def _ndindex(frame: Activation, *shape: Any) -> Steps:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return iteration.product([iteration.range_of(size) for size in sizes])


@stages(np.ndenumerate)
def _ndenumerate(frame: Activation, array: Sym) -> Steps:
    ranges = [iteration.range_of(size) for size in array.shape]
    return iteration.product(ranges, lambda index: (index, array[index]))


@stages(map)
def _map(frame: Activation, function: Any, *iterables: Any) -> Steps:
    return iterators.zipped(*iterables).mapped(lambda items: frame.call(function, *items))


@stages(filter)
def _filter(frame: Activation, function: Any, iterable: Any) -> Steps:
    def keep(item: Any) -> Filtered:
        return Filtered(
            truth(item if function is None else frame.call(function, item)), lambda: item
        )

    return steps_of(iterable).mapped(keep, flat=False)


@stages(functools.reduce)
def _reduce(frame: Activation, function: Any, items: Any, *initial: Any) -> Any:
    if initial:
        return in_python(prelude.fold, frame, function, *initial, items)
    steps = iteration.flat_steps(items)
    emit(ops.Check(steps.count() > 0, "reduce() of empty iterable", TypeError))
    return in_python(prelude.fold, frame, function, python(steps.at, 0), steps.rest())


stages(range)(lambda frame, *bounds: iteration.range_of(*bounds))
stages(zip)(lambda frame, *iterables, strict=False: iterators.zipped(*iterables, strict=strict))
stages(enumerate)(lambda frame, iterable, start=0: iterators.enumerated(iterable, start))
stages(itertools.combinations)(lambda frame, items, r: iterators.combinations(items, int(r)))
stages(itertools.chain)(lambda frame, *parts: steps_of(parts).mapped(Nested, flat=False))
stages(tuple)(lambda frame, items=(): tuple(items_of(items)))
stages(slice)(lambda frame, *bounds: slice(*bounds))
stages(functools.partial)(lambda frame, function, *args, **kwargs: Partial(function, args, kwargs))


# ---- Asking about values ----

stages(isinstance)(lambda frame, value, kind: python(isinstance, example_of(value), kind))
stages(type)(lambda frame, value: type(example_of(value)))
stages(np.finfo)(lambda frame, x: python(np.finfo, example_of(x)))
stages(np.iinfo)(lambda frame, x: python(np.iinfo, example_of(x)))


@stages(callable)
def _callable(frame: Activation, value: Any) -> bool:
    if isinstance(value, StandIn) and not isinstance(value, External | Aggregate):
        return isinstance(value, Partial | Direct | Intrinsic) or callable(value)
    return callable(example_of(value))


@stages(getattr)
def _getattr(frame: Activation, owner: Any, name: str, *default: Any) -> Any:
    if default and not _hasattr(frame, owner, name):
        return default[0]
    return get_attribute(frame, owner, name)


@stages(hasattr)
def _hasattr(frame: Activation, owner: Any, name: str) -> bool:
    outside, example = frame.context.outside, example_of(owner)
    if isinstance(owner, Aggregate):
        return name in getattr(owner, "names", ()) or _has_of_its_class(example, name)
    if name in frame.context.write_backs.attributes_of(example):
        return True
    if type_in(owner) is not None or type(owner) in (tuple, list, dict):
        return hasattr(example, name)
    holder = outside.holder_of(owner, name)
    present = hasattr(holder.value, name)
    outside.require(f"hasattr({holder.variable}, {name!r}) is {present}")
    return present


def _has_of_its_class(example: Any, name: str) -> bool:
    member = inspect.getattr_static(type(example), name, None)
    return hasattr(type(example), name) and not inspect.ismemberdescriptor(member)


@dataclasses.dataclass(frozen=True, eq=False)
class Super(StandIn):
    """What `super()` gives."""

    owner: Any
    bases: tuple[type, ...]
    what = "super()"

    def attribute(self, frame: Activation, name: str) -> Any:
        cls = next(c for c in self.bases if name in vars(c))
        if name == "__init__":
            return Partial(Intrinsic(METHODS[object, name]), (self.owner, cls), {})
        return bound(frame, self.owner, cls, name)


@stages(super)
def _super(frame: Activation, *args: Any) -> Super:
    code = frame.function.value.__code__
    cls, owner = args or (frame.lookup("__class__"), frame.lookup(code.co_varnames[0]))
    order = type(example_of(owner)).__mro__
    return Super(owner, order[order.index(cls) + 1 :])


# ---- Text ----


@stages(print)
def _print(frame: Activation, *values: Any, **options: Any) -> None:
    if "file" in options:
        raise UnsupportedError("print can be compiled only for standard output", "Use gk.opaque.")
    values = tuple(str(x) if type(x) is set else x for x in values)  # A set has no text form.
    emit(ops.Print(frame.concrete(values), **frame.known(options)))


stages(str)(lambda frame, value: strings.formatted(frame, value, "s"))
stages(repr)(lambda frame, value: strings.formatted(frame, value, "r"))
stages(format)(lambda frame, value, spec="": strings.formatted(frame, value, "", spec))
