"""Random numbers: the methods of a `np.random.Generator`, and of the older `RandomState`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from graphkit.ir import (
    AnyOf,
    Array,
    ArrayOf,
    Op,
    Operand,
    OptionalOperand,
    Sym,
    Type,
    UnsupportedError,
    VerificationError,
    emit,
    mixed,
    operand,
    unit,
)
from graphkit.ir.op import Form
from graphkit.ir.types import GeneratorType, RandomStateType
from graphkit.ops.arguments.signatures import Arguments, checked
from graphkit.ops.calls import Invocation
from graphkit.ops.creation import array
from graphkit.ops.dispatch.general_calls import as_arguments, invoke
from graphkit.ops.library import sizes
from graphkit.ops.library.forms import picking, sampling

# The distributions whose parameters broadcast against each other, with those in order.
_DISTRIBUTIONS = {
    "": "random random_sample standard_cauchy standard_exponential standard_normal tomaxint",
    "a": "pareto power weibull zipf",
    "a b": "beta",
    "df": "chisquare standard_t",
    "df nonc": "noncentral_chisquare",
    "dfnum dfden": "f",
    "dfnum dfden nonc": "noncentral_f",
    "lam": "poisson",
    "left mode right": "triangular",
    "loc scale": "gumbel laplace logistic normal",
    "low high": "integers randint random_integers uniform",
    "mean scale": "wald",
    "mean sigma": "lognormal",
    "mu kappa": "vonmises",
    "n p": "binomial negative_binomial",
    "ngood nbad nsample": "hypergeometric",
    "p": "geometric logseries",
    "scale": "exponential rayleigh",
    "shape": "standard_gamma",
    "shape scale": "gamma",
}
PARAMETERS = {
    method: tuple(names.split())
    for names, methods in _DISTRIBUTIONS.items()
    for method in methods.split()
} | {"rand": (), "randn": ()}
# What may follow `size`, by position.
_OPTIONS = {
    "integers": "dtype endpoint",
    "randint": "dtype",
    "random": "dtype out",
    "standard_exponential": "dtype method out",
    "standard_gamma": "dtype out",
    "standard_normal": "dtype out",
}
_OTHERS = {
    "choice": "a size replace p axis shuffle",
    "dirichlet": "alpha size",
    "multinomial": "n pvals size",
    "multivariate_hypergeometric": "colors nsample size",
    "multivariate_normal": "mean cov size",
    "permutation": "x axis",
    "permuted": "x",
    "seed": "seed",
    "shuffle": "x axis",
}
# The draws that native loops make themselves, from a `RandomState` and from a `Generator`.
_OF_BOTH = """beta binomial chisquare exponential gamma gumbel laplace logistic lognormal normal
poisson rand randint randn random random_sample standard_exponential standard_gamma standard_normal
triangular uniform"""
_OF_GENERATORS = "geometric integers pareto rayleigh standard_cauchy standard_t weibull"
_COMMON_LEGACY = set(_OF_BOTH.split())
_COMMON = _COMMON_LEGACY | set(_OF_GENERATORS.split())


def example_stream(type: Type) -> Any:
    return np.random.default_rng(0) if type is GeneratorType() else np.random.RandomState(0)


def is_draw(type: Type, method: str) -> bool:
    """Whether a method of a stream of this type can be compiled."""
    kind = np.random.Generator if type is GeneratorType() else np.random.RandomState
    return (method in PARAMETERS or method in _OTHERS) and hasattr(kind, method)


class MakeGenerator(Op):
    """`np.random.default_rng`, or with `legacy`, `np.random.RandomState`."""

    seed: OptionalOperand = operand(default=None)
    legacy: bool = False
    observable = True  # Without a seed, each one is different.

    def infer(self) -> Type:
        return RandomStateType() if self.legacy else GeneratorType()

    def evaluate(self, seed: Any) -> Any:
        return (np.random.RandomState if self.legacy else np.random.default_rng)(seed)


def make_generator(seed: Any = None) -> Sym:
    """Emit `np.random.default_rng(seed)`."""
    if isinstance(seed, Sym) and isinstance(seed.type, GeneratorType):
        return seed
    return emit(MakeGenerator(array(seed) if isinstance(seed, list | tuple) else seed))


def make_random_state(seed: Any = None) -> Sym:
    """Emit `np.random.RandomState(seed)`."""
    return emit(MakeGenerator(array(seed) if isinstance(seed, list | tuple) else seed, True))


class Draw(Invocation):
    """A method of a `Generator` or `RandomState`. `shuffled` is `shuffle`'s array, or `out`."""

    generator: Operand = operand(AnyOf(GeneratorType(), RandomStateType()), writes=True)
    method: str
    args: tuple[Any, ...] = mixed()
    kwargs: dict[str, Any] = mixed()
    type: Type
    shuffled: OptionalOperand = operand(ArrayOf(), default=None, writes=True)

    @property
    def is_legacy(self) -> bool:
        return self.generator.type is RandomStateType()

    @property
    def is_common(self) -> bool:
        """Whether it is of a distribution that a back end can draw from, one value at a time."""
        if self.method not in (_COMMON_LEGACY if self.is_legacy else _COMMON):
            return False
        is_usual = self.named.keys() <= {*PARAMETERS[self.method], "size", "endpoint"}
        return is_usual and self.shuffled is None

    @property
    def named(self) -> dict[str, Any]:
        """The arguments by their names."""
        if self.method in ("rand", "randn"):
            return {"size": self.args or None}
        return Arguments(_names(self.method), self.args, self.kwargs).named()

    def verify(self) -> None:
        super().verify()
        if not is_draw(self.generator.type, self.method):
            raise VerificationError(f"a generator's {self.method} cannot be compiled")

    def evaluate(self, generator: Any, args: Any, kwargs: Any, shuffled: Any) -> Any:
        if shuffled is not None and self.method == "shuffle":
            args = (shuffled, *args)
        elif shuffled is not None:
            kwargs = kwargs | {"out": shuffled}
        return self.checked(self.method, getattr(generator, self.method)(*args, **kwargs))

    def _form(self, kind: str) -> Form | None:
        if kind != "loop":
            return None
        options = self.named
        if self.method in ("choice", "permutation", "shuffle"):
            shuffled = [] if self.shuffled is None else [self.shuffled]
            args = self.generator, self.is_legacy, *shuffled
            return Form.if_it_takes(getattr(picking, self.method), args, options)
        if not self.is_common or not isinstance(self.type, Array):
            return None
        size = options.pop("size", None)
        return Form(sampling.filled, (self.generator, self.method, size, self.type), options)

    def shaped(self) -> Draw:
        """With the static sizes that `size` and the parameters give."""
        if not isinstance(self.type, Array):
            return self
        try:
            found = _shape(self.method, self.named)
        except (sizes.Undecided, TypeError, LookupError):
            return self
        static = tuple(n if sizes.is_static(n) and n >= 0 else None for n in found)
        fits = len(static) == len(self.type.shape)
        return self.replace(type=Array(self.type.dtype, static)) if fits else self


def _names(method: str) -> tuple[str, ...]:
    if method in _OTHERS or method in ("rand", "randn"):
        return tuple(_OTHERS.get(method, "").split())
    return (*PARAMETERS[method], "size", *_OPTIONS.get(method, "").split())


def _shape(method: str, named: dict[str, Any]) -> sizes.Sizes:
    """What a draw's shape is if nothing is stacked in its arguments, which the rank would show."""
    asked = () if named.get("size") is None else sizes.sizes(named["size"])
    first = _names(method)[0] if method in _OTHERS else ""
    if method in ("permutation", "permuted"):
        return sizes.shape(named[first]) or (sizes.size(named[first]),)
    if method in ("dirichlet", "multivariate_normal", "multivariate_hypergeometric"):
        return asked + sizes.shape(named[first])
    if method == "multinomial":
        return asked + sizes.shape(named["pvals"])[-1:]
    given = (named.get(name) for name in PARAMETERS.get(method, ()))
    return asked or sizes.broadcast(*(sizes.shape(x) for x in given if x is not None))


def draw(generator: Sym, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Emit a call of a method of a `np.random.Generator` or a `np.random.RandomState`."""
    if not is_draw(generator.type, method):
        raise VerificationError(f"a generator's {method} cannot be compiled")
    names = _names(method)
    arguments = checked(method, Arguments(names, *as_arguments((args, kwargs))))
    if method == "shuffle":
        if not isinstance(shuffled := arguments.named().get("x"), Sym):
            raise UnsupportedError("only an array can be shuffled", "Use np.array of the items.")
        options = {name: x for name, x in arguments.kwargs.items() if name != "x"}
        emit(Draw(generator, method, arguments.args[1:], options, unit, shuffled))
        return None
    out = arguments.named().get("out")
    _, args, kwargs = arguments.without("out")
    if out is not None:
        emit(Draw(generator, method, args, kwargs, unit, out))
        return out
    on_samples = functools.partial(_on_samples, generator.type, method)
    return invoke(
        method,
        on_samples,
        args,
        kwargs,
        lambda type: Draw(generator, method, args, kwargs, type).shaped(),
    )


def _on_samples(stream: Type, method: str, /, *values: Any, **options: Any) -> Any:
    """A draw with the same type, on samples that need not be valid parameters."""
    names = _names(method)
    values, options = values[len(names) :], dict(zip(names, values)) | options
    for name in ("p", "pvals") if method in _OTHERS else ():
        if np.ndim(weights := options.get(name, 0)):
            options[name] = np.full(np.shape(weights), 1 / np.size(weights))
    if method == "choice":  # A sample may have too few items.
        options["replace"] = True
    if names[:2] == ("low", "high"):  # Samples need not be in order.
        bounds = [options[name] for name in ("low", "high") if options.get(name) is not None]
        high = np.ones(np.broadcast_shapes(*map(np.shape, bounds)), int)
        options |= {"low": 0, "high": high if high.ndim else 1}
    if method == "permutation":  # It takes no keyword.
        values = (options.pop("x"), *values) if "x" in options else values
    return getattr(example_stream(stream), method)(*values, **options)
