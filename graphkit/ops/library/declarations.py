"""The table of library functions, and how a call is put to a function's shape rule."""

from __future__ import annotations

import cmath
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from graphkit.ir import GraphkitError, Work, registry
from graphkit.ir.symbol import active_builder
from graphkit.ops.arguments.signatures import bind
from graphkit.ops.library import in_scipy
from graphkit.ops.library.sizes import Shapes, Undecided

Rule = TypeVar("Rule", bound=Callable[..., Shapes] | None)

PURE: dict[str, Callable[..., Shapes] | None] = {}
"""With their shape rules. They write to no argument unless they are asked to, as by `out=`. They
call nothing that they are given, and touch no file."""

IN_PLACE = frozenset(("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")) | {
    "ndarray.fill",
    "ndarray.partition",
    "ndarray.sort",
}
"""They write to their first argument, and return nothing."""

VALUE_TYPED: dict[str, str] = {}
"""The dtype or rank of their result depends on their arguments' values. Each has advice."""

# Parameters that change no shape, unless a rule names them. Any other leaves the sizes unknown.
_NEUTRAL = {"dtype", "casting", "order", "subok", "copy", "device", "like", "signature"}
_NEUTRAL |= {"kind", "stable", "method", "interpolation", "mode", "norm", "optimize", "bitorder"}
_NEUTRAL |= {"where", "initial", "weights", "ddof", "correction", "overwrite_input", "out"}
_NEUTRAL |= {"descending", "check_finite", "workers"}
_OUTSIDE_NUMPY = "math.", "cmath.", "scipy."


FORMS: dict[tuple[str, str], Callable[..., Any]] = {}
"""The loop form and the lane form of each function that has them, by its name and their kind."""

FRESH: dict[str, Callable[..., bool]] = {}
"""For some functions, whether a call's result is certain to share no memory with its arguments."""

WORK: dict[str, Callable[..., Work | None]] = {}
"""For some functions, what a call takes."""

ADDED: dict[str, Callable[..., Any]] = {}
"""The functions that users have declared."""


def declare(
    function: Callable[..., Any] | str,
    *,
    value_typed: str = "",
    fresh: bool | Callable[..., bool] = False,
    loop_form: Callable[..., Any] | None = None,
    lane_form: Callable[..., Any] | None = None,
    work: Callable[..., Work | None] | None = None,
) -> Callable[[Rule], Rule]:
    """Declare a pure function, or several by their names under `np`, with the decorated shape rule.

    The rule's positional-only parameters take the function's first arguments, and the others go by
    the function's names. It returns a shape, or for several results a list of them or one for all.
    The forms are called as the function is, a lane form with the number of leading axes first.
    `value_typed` is the advice for a function whose result's type depends on values. `fresh` says,
    or tells from the arguments, that the result is never a view of one of them. `work` is
    the `estimate_work` of a call: it gets `size`, and then the arguments.
    """

    def register(rule: Rule) -> Rule:
        for name in function.split() if isinstance(function, str) else [_added(function)]:
            PURE[name] = rule
            if value_typed:
                VALUE_TYPED[name] = value_typed
            if fresh:
                FRESH[name] = fresh if callable(fresh) else _always
            if work:
                WORK[name] = work
            for kind, form in ("loop", loop_form), ("lane", lane_form):
                if form is not None:
                    FORMS[name, kind] = form
                    vars(form)["graphkit_form"] = kind
        return rule

    return register


def _always(*args: Any, **kwargs: Any) -> bool:
    return True


def _added(function: Callable[..., Any]) -> str:
    """A name for a user's function. Programs may hold the one of an earlier definition."""
    if (
        not callable(function)
        or not hasattr(function, "__qualname__")
        or isinstance(function, np.ufunc)
    ):
        raise TypeError(f"expected a function that is not a ufunc, not {function!r}")
    if (known := name_of(function)) in PURE and known not in ADDED:
        raise ValueError(f"{title_of(known)} is declared already")
    stem = registry.qualified(function)
    names = itertools.chain([stem], (f"{stem}#{n}" for n in itertools.count(2)))
    name = known if known in ADDED else next(x for x in names if x not in PURE)
    ADDED[name] = function
    return name


def title_of(name: str) -> str:
    """What messages call a function."""
    if name in ADDED:
        return ADDED[name].__name__
    return name if name.startswith(_OUTSIDE_NUMPY) else f"np.{name}"


def declare_unshaped(names: str, **options: Any) -> None:
    """Declare pure functions whose results have no sizes, or sizes that depend on values."""
    declare(names, **options)(None)


def is_pure(name: str) -> bool:
    return name in PURE or in_scipy.function_named(name) is not None


def function_named(name: str) -> Callable[..., Any] | None:
    """The function for a name in the tables, or None if this NumPy lacks it."""
    if name in ADDED:
        return ADDED[name]
    if name.startswith("scipy."):
        return in_scipy.function_named(name)
    return _in_numpy(name) if name in PURE or name in IN_PLACE else None


@functools.cache
def _in_numpy(name: str) -> Callable[..., Any] | None:
    first, *rest = name.split(".")
    found: Any = {"math": math, "cmath": cmath}.get(first) or getattr(np, first, None)
    for part in rest:
        found = getattr(found, part, None)
    return found  # type: ignore[no-any-return]


@functools.cache
def _names_by_last_part() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in sorted((*PURE, *IN_PLACE), key=lambda name: (name.count("."), name)):
        if not name.startswith("scipy."):
            found.setdefault(name.rpartition(".")[2], []).append(name)
    return found


def name_of(function: Any) -> str | None:
    """The name under which the tables hold `function`, if they do."""
    short = getattr(function, "__name__", "")
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        names = [f"{owner.__name__}.{short}"]
    else:
        names = _names_by_last_part().get(str(short), [])
    known = (name for name in (*names, *ADDED) if function_named(name) == function)
    return next(known, None) or in_scipy.name_of(function)


def result_shapes(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shapes | None:
    """What the function's rule says of a call, or None if it cannot tell."""
    rule, function = PURE.get(name), function_named(name)
    if rule is None or function is None:
        return None
    code = rule.__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    outer = active_builder.set(None)  # So that a rule which looks at a symbol's value raises.
    try:
        arguments = bind(function, args, kwargs)
        names, named = arguments.names, arguments.named()
        first = [named.pop(key) for key in names[: code.co_posonlyargcount]]
        rest = {key: x for key, x in named.items() if key in own or key not in _NEUTRAL}
        return rule(*first, *arguments.args[len(names) :], **rest)
    except (Undecided, GraphkitError, TypeError, ValueError, LookupError, ArithmeticError):
        return None  # A form that the rule does not know, or a call that NumPy will refuse.
    finally:
        active_builder.reset(outer)
