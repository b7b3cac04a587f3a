"""The families of ops that work on each element alone, and broadcast as NumPy does."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from graphkit.ir import (
    Array,
    Op,
    Operand,
    Operands,
    OptionalOperand,
    Scalar,
    Shape,
    Sym,
    Type,
    VerificationError,
    Work,
    constant,
    dim,
    emit,
    implements,
    index,
    operand,
    operands,
    type_of,
)
from graphkit.ir.constraints import NUMERIC
from graphkit.ir.copying import lowering
from graphkit.ir.core import Sized, filled

UFUNC_OPS: dict[np.ufunc, type[Ufunc]] = {}


def broadcast(shapes: Iterable[Shape], error: type[Exception] = ValueError) -> Shape:
    """The shape that these broadcast to. A dynamic size against a static one must fit it."""
    shapes = list(shapes)
    result: list[int | None] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        static = sizes - {None}
        if len(static) > 1:
            listed = " ".join(map(str, shapes))
            raise VerificationError.of(error(f"shapes {listed} cannot be broadcast together"))
        result.append((static or sizes or {1}).pop())
    return tuple(result)


def sample(type: Type) -> Any:
    """A small value with the dtype and rank of `type`, from which NumPy can work out a dtype."""
    if isinstance(type, Array):
        return np.ones((1,) * len(type.shape), type.dtype)
    if isinstance(type, Scalar):
        return type.python(1)
    raise VerificationError.of(TypeError(f"expected a number or an array, not {type}"))


def sampled_type(op: Op) -> Type:
    """The type of what `op.evaluate` gives for samples of the operands."""
    try:
        with np.errstate(all="ignore"):
            return type_of(op.evaluate(*op.arguments(lambda sym: sample(sym.type))))
    except (TypeError, ValueError) as error:
        raise VerificationError.of(error) from None


class Elementwise(Sized):
    """Each element of the result depends only on the same element of each broadcast operand.

    A subclass needs only operands and `evaluate` or `lower`, which also give its result type.
    """

    def infer(self) -> Type | None:
        for sym in (x for x in self.inputs if not isinstance(x.type, Scalar | Array)):
            problem = f"operands must be numbers or arrays, not {sym.type}"
            if type(sym.type).__module__.startswith("graphkit."):
                raise VerificationError.of(TypeError(problem))
            raise VerificationError(f"{problem}; gk.methods gives a type its operators")
        shape = broadcast(sym.numeric.shape for sym in self.inputs)
        if hasattr(self, "evaluate"):
            result = sampled_type(self)
        elif (lowered := lowering(self)) is not None:
            result = lowered.results[0].type
        else:
            return None
        return Array(result.dtype, shape) if isinstance(result, Array) else result

    def _sized_by(self, axis: int) -> set[tuple[Sym, int]]:
        """The operand dimensions, other than static ones of 1, that meet at a result axis."""
        axis -= max(sym.ndim for sym in self.inputs)
        return {
            (sym, sym.ndim + axis)
            for sym in self.inputs
            if sym.ndim >= -axis and sym.numeric.shape[axis] != 1
        }

    def size_of(self, axis: int) -> int | Sym | None:
        sources = self._sized_by(axis)
        return dim(*sources.pop()) if len(sources) == 1 else None

    def may_misalign(self) -> bool:
        """Whether the operands may turn out not to broadcast."""
        return any(
            len(sources) > 1 and any(sym.numeric.shape[at] is None for sym, at in sources)
            for sources in map(self._sized_by, range(max(sym.ndim for sym in self.inputs)))
        )


def is_weak(sym: Sym) -> bool:
    return isinstance(sym.type, Scalar) and sym.type.weak


def may_overflow(op: Op) -> bool:
    """Whether a Python int among the operands may not fit the integer dtype of the others."""
    strong = [sym.dtype for sym in op.inputs if not is_weak(sym)]
    if not strong or any(sym.numeric.kind in "fc" for sym in op.inputs):
        return False
    dtype = np.result_type(*strong, 0)
    if dtype.kind == "f":
        return False
    limits = np.iinfo(dtype)
    values = [constant(sym) for sym in op.inputs if sym.type is index]
    # A dynamic index beyond 64 bits may raise OverflowError wherever it is used.
    return any(
        dtype != np.int64 if n is None else not limits.min <= n <= limits.max for n in values
    )


def _with_out(operator: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *values, out=None: operator(*values) if out is None else ufunc(*values, out=out)


_FUNCTIONS = re.compile(
    r"(arc)?(sin|cos|tan)[h2]?|(exp|log)(2|10|1p|m1|addexp2?)?|.*power|cbrt|hypot"
)


def _ufunc_work(ufunc: np.ufunc, count: Any) -> Work:
    is_cheap = ufunc is getattr(np, ufunc.__name__, None) and not _FUNCTIONS.fullmatch(
        ufunc.__name__
    )
    return Work(count, "arithmetic" if is_cheap else "function")


class Ufunc(Elementwise):
    """A NumPy ufunc. One with a Python `operator` means that operator, also on Python scalars."""

    ufunc: ClassVar[np.ufunc]
    operator: ClassVar[Callable[..., Any] | None] = None
    symbol: ClassVar[str] = ""
    accepts_out = True

    def __init_subclass__(
        cls,
        ufunc: np.ufunc | None = None,
        operator: Callable[..., Any] | None = None,
        symbol: str = "",
        commutative: bool = False,
    ) -> None:
        if ufunc is not None and "evaluate" not in vars(cls):
            cls.evaluate = staticmethod(_with_out(operator, ufunc) if operator else ufunc)
        super().__init_subclass__()  # It asks whether `evaluate` overrides another op's.
        if ufunc is None:
            return
        cls.ufunc, cls.operator, cls.symbol, cls.commutative = ufunc, operator, symbol, commutative
        cls.__doc__ = cls.__doc__ or f"`np.{ufunc.__name__}`" + (
            f", or `{symbol}`." if symbol else "."
        )
        UFUNC_OPS.setdefault(ufunc, cls)
        if operator is not None:
            implements(operator)(lambda *values: emit(cls(*values)))

    def may_fail(self) -> bool:
        return may_overflow(self) or self.may_misalign()

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        return _ufunc_work(self.ufunc, size()) if hasattr(self, "ufunc") else Work(size())


class Unary(Ufunc):
    x: Operand = operand()


class Binary(Ufunc):
    a: Operand = operand()
    b: Operand = operand()


class ApplyUfunc(Elementwise):
    """Any other ufunc with one result, such as `scipy.special.erf`."""

    ufunc: np.ufunc
    values: Operands = operands()
    accepts_out = True

    def verify(self) -> None:
        ufunc = self.ufunc
        if ufunc.nout != 1 or ufunc.signature is not None or len(self.values) != ufunc.nin:
            raise VerificationError(f"it takes an elementwise ufunc and its {ufunc.nin} operands")

    def evaluate(self, values: tuple[Any, ...], out: Any = None) -> Any:
        return self.ufunc(*values, out=out)

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        return _ufunc_work(self.ufunc, size())


class Where(Elementwise):
    """`np.where`: `a` where the condition holds, and `b` elsewhere."""

    condition: Operand = operand()
    a: Operand = operand()
    b: Operand = operand()

    accepts_out = True

    def evaluate(self, condition: Any, a: Any, b: Any, out: Any = None) -> Any:
        if out is None:
            return np.where(condition, a, b)
        wraps = out.dtype.kind in "iu" and out.dtype != np.int64 and int in (type(a), type(b))
        if wraps or out.size < 4096 or out.itemsize > 8 or np.result_type(condition).kind != "b":
            return filled(out, np.where(condition, a, b))
        # Selecting bits has no branch to mispredict, and is about three times as fast.
        bits = np.dtype(f"i{out.itemsize}")
        a, b, chosen = (np.asarray(x, out.dtype).view(bits) for x in (a, b, out))
        np.bitwise_xor(a, b, out=chosen)
        np.multiply(chosen, condition, out=chosen)
        np.bitwise_xor(chosen, b, out=chosen)
        return out

    def may_fail(self) -> bool:
        return may_overflow(self) or self.may_misalign()


class Clip(Elementwise):
    """`np.clip`."""

    x: Operand = operand()
    low: OptionalOperand = operand(default=None)
    high: OptionalOperand = operand(default=None)

    accepts_out = True
    evaluate = staticmethod(np.clip)

    def may_fail(self) -> bool:
        return may_overflow(self) or self.may_misalign()


class Variadic(Elementwise):
    """One binary operator applied from left to right over any number of operands."""

    values: Operands = operands(NUMERIC)
    combine: ClassVar[Callable[[Any, Any], Any]]

    def verify(self) -> None:
        if len(self.values) < 2:
            raise VerificationError("it needs at least two operands")

    def lower(self) -> Any:
        return functools.reduce(type(self).combine, self.values)

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        return Work((len(self.values) - 1) * size())


class AddN(Variadic):
    """The sum of the operands."""

    combine = operator.add


class MulN(Variadic):
    """The product of the operands."""

    combine = operator.mul


@implements(np.where)
def where(condition: Any, a: Any, b: Any) -> Sym:
    return emit(Where(condition, a, b))


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Sym:
    return emit(Clip(a, min if a_min is None else a_min, max if a_max is None else a_max))


@implements(np.clip)
def _clip(a: Any, *bounds: Any, **named: Any) -> Any:
    by_position = len(bounds) + len(named.keys() & {"a_min", "a_max"})
    if named.keys() - ({"a_min", "a_max"} if by_position else {"min", "max"}):
        return NotImplemented
    return clip(a, *bounds, **named)
