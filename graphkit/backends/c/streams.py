"""Drawing from NumPy's random streams in C, with NumPy's own code for the distributions.

A bit generator publishes its functions, and the library behind `Generator` exports those of the
distributions. `RandomState` does not export its own, which `kernel.h` follows step by step.
"""

from __future__ import annotations

import ctypes
import functools
import re
import struct
from typing import Any, NamedTuple

import numpy as np

from graphkit import ops
from graphkit.backends.c.expressions import literal
from graphkit.backends.c.ownership import Foreign
from graphkit.backends.c.writer import Writer
from graphkit.ir import Scalar, Sym, constant, f64, index, type_of
from graphkit.ir.sharing import bit_generator


class _Distribution(NamedTuple):
    """C for a draw, and for parameters that are plainly valid. NumPy is called for any others."""

    draw: str
    valid: str = "1"
    defaults: dict[str, Any] = {}  # noqa: RUF012


def _exported(name: str, *parameters: str, result: str = "f64") -> str:
    types = ", ".join(["gk_bits *", *["f64"] * len(parameters)])
    return f"(({result} (*)({types}))@random_{name})({', '.join(['$bits', *parameters])})"


def _located(name: str, loc: str = "loc", scale: str = "scale") -> _Distribution:
    draw = _exported(name, f"${loc}", f"${scale}")
    return _Distribution(draw, f"!__builtin_signbit(${scale})", {loc: 0.0, scale: 1.0})


def _positive(name: str, *names: str, **defaults: float) -> _Distribution:
    given = [f"${x}" for x in (*names, *defaults)]
    return _Distribution(_exported(name, *given), " && ".join(f"{x} > 0" for x in given), defaults)


def _bounded(is_masked: int) -> _Distribution:
    return _Distribution(
        f"gk_bounded(@random_bounded_uint64_fill, $bits, $low, $high, {is_masked})"
    )


_UNIFORM, _PAIRED = "$bits->next_double($bits->state)", "gk_paired_normal($bits, $spare)"
_BOTH = {
    "random": _Distribution(_UNIFORM),
    "uniform": _Distribution(
        _exported("uniform", "$low", "$high - $low"),
        "$low < $high && $high - $low < __builtin_inf()",
        {"low": 0.0, "high": 1.0},
    ),
    "poisson": _Distribution(
        _exported("poisson", "$lam", result="i64"), "$lam >= 0 && $lam < 1e18", {"lam": 1.0}
    ),
    "triangular": _Distribution(
        _exported("triangular", "$left", "$mode", "$right"),
        "$left <= $mode && $mode <= $right && $left < $right",
    ),
    **{name: _located(name) for name in ("laplace", "gumbel", "logistic")},
}
_OF_GENERATOR = _BOTH | {
    **{f"standard_{x}": _Distribution(_exported(f"standard_{x}")) for x in ("normal", "cauchy")},
    "standard_exponential": _Distribution(_exported("standard_exponential")),
    "normal": _located("normal"),
    "lognormal": _located("lognormal", "mean", "sigma"),
    "exponential": _positive("exponential", scale=1.0),
    "rayleigh": _positive("rayleigh", scale=1.0),
    "gamma": _positive("gamma", "shape", scale=1.0),
    "standard_gamma": _positive("standard_gamma", "shape"),
    "beta": _positive("beta", "a", "b"),
    "chisquare": _positive("chisquare", "df"),
    "standard_t": _positive("standard_t", "df"),
    "pareto": _positive("pareto", "a"),
    "weibull": _positive("weibull", "a"),
    "geometric": _Distribution(_exported("geometric", "$p", result="i64"), "$p > 0 && $p <= 1"),
    "binomial": _Distribution(
        "gk_binomial(@random_binomial, $bits, $n, $p)", "$n >= 0 && $p >= 0 && $p <= 1"
    ),
    "integers": _bounded(0),
}
_STANDARD_EXPONENTIAL = f"-__builtin_log(1.0 - {_UNIFORM})"
_GAMMA = "gk_paired_gamma($bits, $spare, {})"
_OF_RANDOM_STATE = _BOTH | {
    **dict.fromkeys(["rand", "random_sample"], _BOTH["random"]),
    **dict.fromkeys(["randn", "standard_normal"], _Distribution(_PAIRED)),
    "normal": _located("normal")._replace(draw=f"$loc + $scale * {_PAIRED}"),
    "lognormal": _located("lognormal", "mean", "sigma")._replace(
        draw=f"__builtin_exp($mean + $sigma * {_PAIRED})"
    ),
    "standard_exponential": _Distribution(_STANDARD_EXPONENTIAL),
    "exponential": _positive("exponential", scale=1.0)._replace(
        draw=f"$scale * {_STANDARD_EXPONENTIAL}"
    ),
    "standard_gamma": _Distribution(_GAMMA.format("$shape"), "$shape > 0"),
    "gamma": _OF_GENERATOR["gamma"]._replace(draw=f"$scale * {_GAMMA.format('$shape')}"),
    "chisquare": _Distribution(f"2 * {_GAMMA.format('$df / 2')}", "$df / 2 > 0"),
    "beta": _Distribution(
        "gk_paired_beta($bits, $spare, $a, $b)", "$a > 0 && $b > 0 && ($a > 1 || $b > 1)"
    ),
    "binomial": _Distribution(
        "gk_walked_binomial($bits, $n, $p)",
        "$n >= 0 && $p >= 0 && $p <= 1 && ($p <= 0.5 ? $p : 1 - $p) * $n <= 30",
    ),
    "randint": _bounded(1),
}
_EXPORTED = sorted(
    {
        x
        for each in (*_OF_GENERATOR.values(), *_OF_RANDOM_STATE.values())
        for x in re.findall(r"@(\w+)", each.draw)
    }
)
_WHOLE = {"n", "low", "high"}


def can_draw(sym: Sym) -> bool:
    """Whether C has a statement that is one draw."""
    op = sym.op
    if not isinstance(op, ops.Draw) or not op.is_common or not isinstance(sym.type, Scalar):
        return False
    if not all(_library()) or (op.is_legacy and _spare_offset() is None):
        return False
    is_bounded = op.method in ("integers", "randint")
    for name, value in _parameters(op).items():
        type = (
            value.type
            if isinstance(value, Sym)
            else None
            if constant(value) is None
            else type_of(value)
        )
        kinds = "i" if name == "n" or is_bounded else "biuf"
        if not isinstance(type, Scalar) or type.kind not in kinds:
            return False
        if type is index and abs(constant(value) or 0) >= 2**63:
            return False
    return (
        type_of(op.named.get("endpoint", False)) is type_of(False)
        if not isinstance(op.named.get("endpoint"), Sym)
        else False
    )


def _distribution(op: ops.Draw) -> _Distribution:
    return (_OF_RANDOM_STATE if op.is_legacy else _OF_GENERATOR)[op.method]


def _parameters(op: ops.Draw) -> dict[str, Any]:
    given = {name: x for name, x in op.named.items() if name not in ("size", "endpoint")}
    if op.method in ("integers", "randint") and given.get("high") is None:
        given = {"low": 0, "high": given["low"]}
    return _distribution(op).defaults | given


def draw_expression(code: Writer, op: ops.Draw, stream: Foreign) -> tuple[str, str]:
    """C for whether the parameters are valid, and for the draw."""
    distribution, (bits, spare, table) = _distribution(op), stream.words
    texts, is_bounded = (
        {"bits": f"((gk_bits *){bits})", "spare": spare},
        "gk_bounded" in distribution.draw,
    )
    for name, value in _parameters(op).items():
        type = index if name == "n" or is_bounded else f64
        texts[name] = code.temporary(
            type, code.value(value) if isinstance(value, Sym) else literal(value, type)
        )
    valid = distribution.valid
    if is_bounded and op.named.get("endpoint"):
        valid = "$low <= $high"
    elif is_bounded:
        valid, texts["high"] = f"$low < {texts['high']}", f"{texts['high']} - 1"

    def filled(template: str) -> str:
        text = re.sub(r"\$(\w+)", lambda found: texts[found[1]], template)
        return re.sub(r"@(\w+)", lambda x: f"((void **){table})[{_EXPORTED.index(x[1])}]", text)

    return filled(valid), filled(distribution.draw)


@functools.cache
def _library() -> Any:
    """The addresses of `_EXPORTED`. One that this NumPy does not export is null."""
    library = ctypes.CDLL(np.random._generator.__file__)
    found = [getattr(library, name, 0) for name in _EXPORTED]
    return (ctypes.c_void_p * len(found))(*(ctypes.cast(x, ctypes.c_void_p) for x in found))


@functools.cache
def _spare_offset() -> int | None:
    """Where a `RandomState` keeps whether it has a second normal, and then that normal.

    Its `get_state` and `set_state` would tell too, but take longer than many a region.
    """
    probe = np.random.RandomState(0)
    probe.standard_normal()
    spare = struct.pack("i4xd", 1, probe.get_state(legacy=False)["gauss"])
    fields = ctypes.string_at(id(probe), type(probe).__basicsize__)
    at = fields.find(spare[8:]) - 8
    return at if at > 0 and fields[at : at + 4] == spare[:4] else None


def stream_words(stream: Any) -> tuple[int, int, int]:
    """What a `Foreign` has of a stream."""
    is_legacy = isinstance(stream, np.random.RandomState)
    spare = id(stream) + (_spare_offset() or 0) if is_legacy else 0
    bits = bit_generator(stream).ctypes.bit_generator.value
    return bits, spare, ctypes.addressof(_library())
