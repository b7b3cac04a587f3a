"""NumPy's signatures: what each argument is called, and which calls NumPy or an op would take."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphkit.ir import Array, Scalar, Sym, VerificationError
from graphkit.ir.symbol import active_builder
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.arguments.samples import quietly
from graphkit.ops.elementwise import sample

# The positional parameters of functions that are written in C, which NumPy 2.0 does not reveal.
_IN_C = {
    "arange": "start stop step dtype",
    "array": "object dtype",
    "asanyarray": "a dtype order",
    "asarray": "a dtype order",
    "ascontiguousarray": "a dtype",
    "asfortranarray": "a dtype",
    "bincount": "x weights minlength",
    "concatenate": "arrays axis out",
    "copyto": "dst src casting where",
    "dot": "a b out",
    "empty": "shape dtype order",
    "empty_like": "prototype dtype order subok shape",
    "inner": "a b",
    "lexsort": "keys axis",
    "packbits": "a axis bitorder",
    "putmask": "a mask values",
    "ravel_multi_index": "multi_index dims mode order",
    "result_type": "",
    "unpackbits": "a axis count bitorder",
    "unravel_index": "indices shape order",
    "vdot": "a b",
    "where": "condition x y",
    "zeros": "shape dtype order",
}
_METHODS = {
    "accumulate": "array axis dtype out",
    "all": "self axis dtype out keepdims",
    "any": "self axis dtype out keepdims",
    "astype": "self dtype order casting subok copy",
    "at": "a indices b",
    "copy": "self order",
    "flatten": "self order",
    "outer": "A B",
    "reduce": "array axis dtype out keepdims initial where",
    "reduceat": "array indices axis dtype out",
}
_SIZES = {"shape", "start", "stop", "step"}


@functools.cache
def positional_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """The parameters that can be given by position. A method's other ones may be left out."""
    if isinstance(function, np.ufunc):
        return tuple(f"x{position + 1}" for position in range(function.nin))
    name = function.__name__
    if type(function).__name__ == "fortran":  # Its docstring opens with `x,info = f(a,b,[c,d])`.
        call = str(function.__doc__).partition("\n")[0]
        return tuple(re.findall(r"\w+", call.partition("(")[2]))
    of_ufunc = isinstance(getattr(function, "__self__", None), np.ufunc)
    if of_ufunc or hasattr(function, "__objclass__"):
        return tuple(_METHODS.get(name, "self").split())
    if name in _IN_C and function is getattr(np, name):
        return tuple(_IN_C[name].split())
    parameters = inspect.signature(function).parameters.values()
    return tuple(each.name for each in parameters if each.kind < each.VAR_POSITIONAL)


class Arguments(NamedTuple):
    """The arguments of a call as they were written, and the names of its positional parameters."""

    names: tuple[str, ...]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def named(self) -> dict[str, Any]:
        return dict(zip(self.names, self.args)) | self.kwargs

    def map(self, change: Callable[[str, Any], Any]) -> Arguments:
        """With `change(name, value)` for each. The name of an item of `*args` is empty."""
        args = tuple(map(change, self.names + ("",) * len(self.args), self.args))
        kwargs = {name: change(name, value) for name, value in self.kwargs.items()}
        return Arguments(self.names, args, kwargs)

    def without(self, name: str) -> Arguments:
        """Without one argument. The positional ones that follow it become keywords."""
        args, kwargs = self.args, self.kwargs
        if name in self.names[: len(args)]:
            at = self.names.index(name)
            args, kwargs = args[:at], dict(zip(self.names[at:], args[at:])) | kwargs
        return Arguments(self.names, args, {key: x for key, x in kwargs.items() if key != name})


def bind(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """Name the arguments of a call of NumPy. A ufunc's positional outputs become `out=`."""
    names = positional_names(function)
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        outputs = args[function.nin :]
        if "out" in kwargs or len(outputs) > function.nout:
            raise rejection(f"{function.__name__}() got too many outputs")
        padded = outputs + (None,) * (function.nout - len(outputs))
        return Arguments(names, args[: function.nin], kwargs | {"out": padded})
    return checked(function.__name__, Arguments(names, args, kwargs))


def checked(function: str, arguments: Arguments) -> Arguments:
    """Refuse a call from which `without` would silently take the mistake."""
    names, args, kwargs = arguments
    for name in kwargs.keys() & names[: len(args)]:
        raise rejection(f"{function}() got multiple values for argument {name!r}")
    if "out" in names and len(args) > len(names):
        raise rejection(f"{function}() takes at most {len(names)} positional arguments")
    return arguments


def rejection(message: str) -> VerificationError:
    return VerificationError.of(TypeError(message))


def is_numeric(tree: Any) -> bool:
    """Whether each symbol in `tree` is a number or an array, and so has a sample."""
    builder = active_builder.get()
    if builder is not None and builder.sketch is not None:  # A pattern's variables have no types.
        return False
    return all(isinstance(x.type, Scalar | Array) for x in leaves(tree) if isinstance(x, Sym))


def rehearse(function: Callable[..., Any], arguments: Arguments) -> None:
    """Make the call on arrays of one element, and pass on a `TypeError`.

    So the NumPy that is installed says which keywords, kinds of argument and casts it takes. Any
    other exception may be due to the samples.
    """
    _, args, kwargs = arguments.map(_small)
    try:
        with quietly():
            function(*args, **kwargs)
    except TypeError as error:
        raise VerificationError.of(error) from None
    except Exception:
        return


def _small(name: str, argument: Any) -> Any:
    def small(leaf: Any) -> Any:
        if isinstance(leaf, Sym):
            return sample(leaf.type)
        if isinstance(leaf, np.ndarray):
            return np.ones((1,) * leaf.ndim, leaf.dtype)
        if name in _SIZES and (type(leaf) in (int, float) or isinstance(leaf, np.number)):
            return type(leaf)(1)
        return leaf

    return map_tree(small, argument)


def _are_integers(value: Any) -> bool:
    return all(
        leaf is None
        or isinstance(leaf, int | np.integer)
        or (isinstance(leaf, Sym) and not leaf.ndim and leaf.numeric.kind in "iu")
        for leaf in leaves(value)
    )


def _is_flag(value: Any) -> bool:
    return isinstance(value, int | np.integer | np.bool_ | Sym)


def _one_of(*options: Any) -> Callable[[Any], bool]:
    return lambda value: any(type(value) is type(x) and value == x for x in options)


# What ops understand of each parameter. They see to the others themselves.
_FORMS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("axis", "axes", "axis1", "axis2", "source", "destination"), _are_integers),
    "casting": _one_of("no", "equiv", "safe", "same_kind", "unsafe"),
    "copy": _one_of(True, False, None),
    "keepdims": _is_flag,
    "order": _one_of("C", "F", "A", "K"),
}


def has_usual_forms(arguments: Arguments) -> bool:
    """Whether an op can read the arguments. NumPy takes far more, as `order="f"` or `copy=0`."""
    return all(_FORMS[name](value) for name, value in arguments.named().items() if name in _FORMS)
