"""Handing a run-time list to NumPy.

The dtype and the rank of the array may depend on the items: an empty list gives `float64`, and a
list of ints and floats gives whichever it has. The result is then of several kinds.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend import prelude
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.decisions import decisions
from graphkit.frontend.dynamic.item_types import Contents, Family
from graphkit.frontend.dynamic.method_table import in_plain_python
from graphkit.frontend.dynamic.packing import Container
from graphkit.frontend.dynamic.sequences import SEQUENCES, call
from graphkit.frontend.iteration import steps_of
from graphkit.frontend.joins import Structure
from graphkit.frontend.splitting import either, split
from graphkit.ir import Array, Scalar, Shape, Sym, UnsupportedError, constant, emit
from graphkit.ir.builder import current_builder
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops import containers as c
from graphkit.ops.arguments.samples import quietly

_JOINERS: dict[Any, Any] = {
    x: x.__name__ for x in (np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack)
}
_SPLITS = np.array_split, np.split, np.vsplit, np.hsplit, np.dsplit
_HINT = "Its items must be numbers, or arrays, tuples or lists of one rank."


def has_lists(tree: Any) -> bool:
    return any(isinstance(leaf, Container) for leaf in leaves(tree))


def call_numpy(
    frame: Activation, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A call of one of NumPy's functions, with each run-time list as an array."""
    if args and isinstance(items := args[0], Container):
        if function in (np.array, np.asarray) and kwargs.keys() <= {"dtype"}:
            return as_array(items, *frame.known(args[1:]), **frame.known(kwargs))
        if function in _JOINERS and kwargs.keys() <= {"axis"}:
            return _joined(frame, _JOINERS[function], items, (*args[1:], *kwargs.values()))
    if _minds_the_list(frame, function, args, kwargs):
        problem = f"np.{function.__name__} cannot take a list that is built at run time"
        raise UnsupportedError(problem, "Pass it arrays, as np.array or np.concatenate gives.")
    items = next(x for x in leaves((args, kwargs)) if isinstance(x, Container))

    def call_with(value: Any) -> Any:
        given, options = map_tree(lambda x: value if x is items else x, (args, kwargs))
        return frame.call(function, *given, **options)

    def call_with_nothing() -> Any:
        with quietly():
            return call_with([])

    def call_with_items() -> Any:
        return call_with(as_array(items, has_items=True))

    if not _may_be_no_indices(items):
        return call_with(as_array(items))
    return either(emit(c.Length(items.sym)) > 0, call_with_items, call_with_nothing)


def _minds_the_list(
    frame: Activation, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bool:
    """Whether a list means something other to a function than the array of its items."""
    if function in (np.block, np.histogramdd):
        return True
    if function is not np.diff and function not in _SPLITS:
        return False
    given = python(lambda: [inspect.signature(function).bind(*args, **kwargs).arguments])[0]
    if not isinstance(next(iter(given.values())), Container):
        return False
    if function is np.diff:  # With no differences to take, it gives back the list.
        return bool(frame.known(given.get("n", 1)) == 0)
    # They cut at the list's length, whatever the axis, and some ask it for its shape.
    cuts = given["indices_or_sections"]
    has_places = isinstance(cuts, list | tuple | Container) or getattr(cuts, "ndim", 0) > 0
    if function is not np.array_split and not has_places:
        return True
    return function in (np.hsplit, np.dsplit) or frame.known(given.get("axis", 0)) != 0


def _may_be_no_indices(items: Container) -> bool:
    """Whether it may be an empty list of integers, which `np.take` takes but not as an array."""
    if items.cls not in SEQUENCES or _is_known_to_have_items(items.sym):
        return False
    if _differ_in_rank(items.family):
        return False
    return items.family.may_be_empty and any(x.kind in "biu" for x in _survey(items.family)[1])


def as_array(items: Container, dtype: Any = None, *, has_items: bool = False) -> Any:
    if items.cls not in SEQUENCES:
        raise UnsupportedError(f"NumPy cannot take {items.what}", "Put list(...) around it.")
    if _differ_in_rank(items.family):
        return _of_any_rank(decisions().frame, items, dtype)
    shape, dtypes, levels = _survey(items.family)
    wanted = None if dtype is None else python(np.dtype, dtype)

    def making(shape: Shape, dtype: Any) -> Callable[[], Sym]:
        return lambda: emit(
            c.ArrayOfItems(items.sym, Array(dtype if wanted is None else wanted, shape))
        )

    def by_dtype(dtype: Any, *others: Any) -> Any:
        if not others or wanted is not None:
            return making(shape, dtype)()
        test = call("makes_dtype", items, np.zeros((), dtype)[()])
        return either(test, making(shape, dtype), lambda: by_dtype(*others))

    def from_level(level: int, first: Sym) -> Any:
        """Go down the first items, for as long as there are some."""
        if level == len(levels):
            return by_dtype(*dtypes)
        short = shape[: level + 1]

        def deeper() -> Any:
            is_last = level + 1 == len(levels)
            return from_level(level + 1, first if is_last else emit(c.GetItem(first, 0)))

        is_alike = short == shape and (wanted is not None or dtypes == [np.float64])
        is_filled = (has_items and not level) or _is_known_to_have_items(first)
        if is_alike or is_filled or not levels[level].may_be_empty:
            return deeper()
        if not dtypes:
            return making(short, np.float64)()
        return either(emit(c.Length(first)) > 0, deeper, making(short, np.float64))

    return from_level(0, items.sym) if dtypes else making(shape, np.float64)()


def _differ_in_rank(family: Family) -> bool:
    """As the means of some lists of rows do, since that of an empty one is a scalar."""
    return len(set(map(len, _shapes_and_dtypes(family.items)[0]))) > 1


def _of_any_rank(frame: Activation, items: Container, dtype: Any) -> Any:
    steps = steps_of(items)

    def stacked(head: Any) -> Any:
        return in_plain_python(prelude.stacked)(frame, steps.count(), head, steps.rest())

    array = either(steps.count() > 0, lambda: split(stacked, steps.at(0)), lambda: ops.zeros(0))
    return array if dtype is None else split(ops.cast, array, dtype)


def _is_known_to_have_items(items: Sym) -> bool:
    """Whether this is under `if items:`, and nothing has been written since."""
    builder = current_builder()
    for test, known in builder.assumed.items():
        match test.op:
            case ops.NotEqual(count, zero) | ops.Greater(count, zero) if constant(zero) == 0:
                is_length = isinstance(count.op, c.Length) and count.op.container is items
                if is_length and (builder.scope, True) in known and builder.is_current(count):
                    return True
    return False


def _survey(family: Family) -> tuple[Shape, list[Any], list[Family]]:
    """The array's shape, the dtypes that it may have, and the lists that lead to its first item."""
    shapes, columns = _shapes_and_dtypes(family.items)
    if len(set(map(len, shapes))) > 1:
        raise UnsupportedError("this list cannot be made an array", _HINT)
    inner = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes))
    options = list(family.items.options.values())
    levels = _survey(options[0])[2] if len(options) == 1 and isinstance(options[0], Family) else []
    return (None, *inner), _possible(columns), [family, *levels]


def _shapes_and_dtypes(contents: Contents) -> tuple[list[Shape], list[set[Any]]]:
    """The shapes of the items, and for each place in them the dtypes that it may have."""
    contents.rely()
    shapes: list[Shape] = []
    columns: list[list[set[Any]]] = []
    for kind, detail in contents.options.items():
        if isinstance(kind, Scalar | Array):
            shapes.append(detail.shape if isinstance(kind, Array) else ())
            columns.append([{kind.dtype}])
        elif isinstance(detail, Family) and detail.cls in SEQUENCES:
            shape, dtypes, _ = _survey(detail)
            shapes.append(shape)
            columns.append([set(dtypes)] * bool(dtypes))
        elif isinstance(kind, Structure) and isinstance(detail, list) and detail:
            inner, found = zip(*map(_shapes_and_dtypes, detail))
            shapes += ((len(detail), *shape) for part in inner for shape in part)
            columns.append([column for part in found for column in part])
        else:
            raise UnsupportedError("this list cannot be made an array", _HINT)
    return shapes, columns[0] if len(columns) == 1 else [
        set().union(*itertools.chain(*columns))
    ] * bool(columns)


def _possible(columns: Sequence[set[Any]]) -> list[Any]:
    """What NumPy may promote to, given at least one dtype from each column."""
    found: set[Any] = {np.dtype(bool)}
    for column in columns:
        subsets = (x for n in range(len(column)) for x in itertools.combinations(column, n + 1))
        own = {functools.reduce(np.promote_types, subset) for subset in subsets}
        found = {np.promote_types(a, b) for a in found for b in own}
    return sorted(found, key=str) if columns else []


def _joined(frame: Activation, name: Any, items: Container, options: tuple[Any, ...]) -> Any:
    shape, dtypes, _ = _survey(items.family)
    if len(dtypes) != 1:
        raise UnsupportedError(f"np.{name} needs a list of arrays of one dtype", _HINT)
    options = frame.known(options)
    samples = [np.zeros([2] * (len(shape) - 1), dtypes[0])] * 2
    found = python(lambda: [getattr(np, name)(samples, *options)])[0]
    return emit(c.JoinItems(name, items.sym, options, Array(found.dtype, (None,) * found.ndim)))


def shuffle(frame: Activation, draw: Any, items: Container) -> None:
    """NumPy shuffles a list with the same draws as an array."""
    order = ops.arange(emit(c.Length(items.sym)))
    frame.call(draw, order)
    call("splice", items, 0, 2**62, call("taken", items, call("tolist", order)))
