"""Ops that reach outside the program: text, printing, random numbers and opaque functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import (
    ArrayOf,
    Op,
    Operand,
    OptionalOperand,
    Sym,
    TupleType,
    Type,
    UnsupportedError,
    VerificationError,
    emit,
    mixed,
    operand,
    unit,
    unpack,
)
from graphkit.ir.implementations import F
from graphkit.ir.symbol import active_builder
from graphkit.ir.trees import leaves
from graphkit.ir.types import GeneratorType, Text
from graphkit.ops.arguments.signatures import Arguments, checked
from graphkit.ops.calls import Invocation, as_arguments, invoke

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda x: x, "s": str, "r": repr, "a": ascii}
_DRAWS = """
    beta binomial chisquare choice dirichlet exponential f gamma geometric gumbel hypergeometric
    integers laplace logistic lognormal logseries multinomial multivariate_hypergeometric
    multivariate_normal negative_binomial noncentral_chisquare noncentral_f normal pareto
    permutation permuted poisson power random rayleigh shuffle standard_cauchy standard_exponential
    standard_gamma standard_normal standard_t triangular uniform vonmises wald weibull zipf
"""
# The positional parameters of the draws that write to an array, or that need special samples.
_PARAMETERS = {
    "choice": "a size replace p axis shuffle",
    "integers": "low high size dtype endpoint",
    "multinomial": "n pvals size",
    "random": "size dtype out",
    "shuffle": "x axis",
    "standard_exponential": "size dtype method out",
    "standard_gamma": "shape size dtype out",
    "standard_normal": "size dtype out",
}


def primitive(function: F) -> F:
    """Mark a function that emits ops: staging calls it on symbols and does not read its source."""
    function.is_graphkit_primitive = True  # type: ignore[attr-defined]
    return function


class Format(Op):
    """An f-string. Each part is a string, or a value, a conversion letter and a format spec.

    The conversion "%" stands for `spec % value`.
    """

    parts: tuple[Any, ...] = mixed()
    result = Text()

    def evaluate(self, parts: tuple[Any, ...]) -> str:
        return "".join(part if isinstance(part, str) else _field(*part) for part in parts)


def _field(value: Any, conversion: str, spec: str) -> str:
    return spec % value if conversion == "%" else format(_CONVERSIONS[conversion](value), spec)


class Print(Op):
    """`print`, to standard output."""

    values: tuple[Any, ...] = mixed()
    sep: str | None = " "
    end: str | None = "\n"
    flush: bool = False
    result = unit
    observable = True

    def evaluate(self, values: tuple[Any, ...]) -> None:
        print(*values, sep=self.sep, end=self.end, flush=self.flush)


class MakeGenerator(Op):
    """`np.random.default_rng`."""

    seed: OptionalOperand = operand(default=None)
    result = GeneratorType()
    observable = True  # Without a seed, each one is different.

    def evaluate(self, seed: Any) -> Any:
        return np.random.default_rng(seed)


def make_generator(seed: Any = None) -> Sym:
    """Emit `np.random.default_rng(seed)`."""
    if isinstance(seed, Sym) and isinstance(seed.type, GeneratorType):
        return seed
    return emit(MakeGenerator(seed))


def is_draw(method: str) -> bool:
    """Whether a method of a `np.random.Generator` can be compiled."""
    return method in _DRAWS.split()


class Draw(Invocation):
    """A method of a `np.random.Generator`. `shuffled` is the array of `shuffle`, or `out`."""

    generator: Operand = operand(GeneratorType(), writes=True)
    method: str
    args: tuple[Any, ...] = mixed()
    kwargs: dict[str, Any] = mixed()
    type: Type
    shuffled: OptionalOperand = operand(ArrayOf(), default=None, writes=True)

    def verify(self) -> None:
        super().verify()
        if not is_draw(self.method):
            raise VerificationError(f"a Generator's {self.method} cannot be compiled")

    def evaluate(self, generator: Any, args: Any, kwargs: Any, shuffled: Any) -> Any:
        if shuffled is not None and self.method == "shuffle":
            args = (shuffled, *args)
        elif shuffled is not None:
            kwargs = kwargs | {"out": shuffled}
        return self.checked(self.method, getattr(generator, self.method)(*args, **kwargs))


def draw(generator: Sym, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Emit a call of a method of a `np.random.Generator`."""
    names = tuple(_PARAMETERS.get(method, "").split())
    arguments = checked(method, Arguments(names, *as_arguments((args, kwargs))))
    if method == "shuffle":
        if not isinstance(array := arguments.named().get("x"), Sym):
            raise UnsupportedError("only an array can be shuffled", "Use np.array of the items.")
        options = {name: x for name, x in arguments.kwargs.items() if name != "x"}
        emit(Draw(generator, method, arguments.args[1:], options, unit, array))
        return None
    out = arguments.named().get("out")
    _, args, kwargs = arguments.without("out")
    if out is not None:
        emit(Draw(generator, method, args, kwargs, unit, out))
        return out

    def on_samples(*values: Any, **options: Any) -> Any:
        values, options = values[len(names) :], dict(zip(names, values)) | options
        for name in "p", "pvals":
            if np.ndim(weights := options.get(name, 0)):
                options[name] = np.full(np.shape(weights), 1 / np.size(weights))
        if method == "choice":  # A sample may have too few items.
            options["replace"] = True
        if method == "integers":  # Samples need not be in order.
            bounds = [options[name] for name in ("low", "high") if options.get(name) is not None]
            high = np.ones(np.broadcast_shapes(*map(np.shape, bounds)), int)
            options |= {"low": 0, "high": high}
        return getattr(np.random.default_rng(0), method)(*values, **options)

    make = functools.partial(Draw, generator, method, args, kwargs)
    return invoke(method, on_samples, args, kwargs, make)


class Opaque(Invocation):
    """Any Python function. It may write to its arguments, and runs in program order."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = mixed(writes=True, aliased=True)
    kwargs: dict[str, Any] = mixed(writes=True, aliased=True)
    type: Type
    observable = True

    def verify(self) -> None:
        """Any arguments will do: all of them count as written."""

    def evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = getattr(self.function, "__name__", "the function")
        before = [*map(id, leaves((args, kwargs)))]
        result = self.function(*args, **kwargs)
        if before != [*map(id, leaves((args, kwargs)))]:  # It changed a copy, to no effect.
            raise UnsupportedError(
                f"{name} changed a list or dict that a kernel passed to it",
                "Pass an array, or let the function find the list by itself.",
            )
        return self.checked(name, result)


class OpaqueFunction:
    """What `opaque` returns."""

    is_graphkit_primitive = True

    def __init__(self, function: Callable[..., Any], result: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.result = function, result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_builder.get() is None:
            return self.function(*args, **kwargs)
        result = self.result
        if callable(result):
            result = result(*(arg.type if isinstance(arg, Sym) else arg for arg in args))
        if isinstance(result, tuple):
            return unpack(emit(Opaque(self.function, args, kwargs, TupleType(result))))
        sym = emit(Opaque(self.function, args, kwargs, unit if result is None else result))
        return None if result is None else sym


def opaque(function: Any = None, result: Any = None) -> Any:
    """Let a kernel call a Python function that cannot be compiled.

    `result` is the type that it returns: a type, a tuple of types, None for nothing, or a function
    of the arguments' types. Use it as `opaque(f, gk.f64)` or as `@opaque(result=gk.f64)`.
    """
    if function is None or isinstance(function, Type | tuple):
        return lambda decorated: OpaqueFunction(decorated, result or function)
    return OpaqueFunction(function, result)
