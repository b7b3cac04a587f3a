"""The general call, for NumPy functions that have no op of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from graphkit.ir import (
    Array,
    ArrayOf,
    GraphkitError,
    Op,
    Operand,
    Sym,
    TupleType,
    Type,
    UnsupportedError,
    VerificationError,
    dim,
    mixed,
    operand,
    type_of,
    unit,
)
from graphkit.ir.core import Sized, SizedItems
from graphkit.ir.op import Effects, Form, Work
from graphkit.ops.library import declarations
from graphkit.ops.library.sizes import Formula, is_static


class Invocation(Op):
    """The family of ops that call a Python function, and check that it gives the `type`."""

    def verify(self) -> None:
        args, kwargs = self.args, self.kwargs  # type: ignore[attr-defined]
        if not isinstance(args, tuple) or not isinstance(kwargs, dict) or "out" in kwargs:
            raise VerificationError("args must be a tuple, and kwargs a dict without `out`")

    def checked(self, name: str, result: Any) -> Any:
        expected: Type = self.type  # type: ignore[attr-defined]
        if expected is unit:
            return ()
        result = as_tuples(result)
        if not expected.accepts(result):
            raise UnsupportedError(
                f"{name} gave {_described(result)}, but the kernel was compiled for {expected}",
                "A result's dtype and rank must not depend on the values of the arguments. "
                + declarations.VALUE_TYPED.get(name.removeprefix("np."), ""),
            )
        return result

    def infer(self) -> Type:
        return self.type  # type: ignore[attr-defined,no-any-return]


def as_tuples(result: Any) -> Any:
    return tuple(map(as_tuples, result)) if isinstance(result, list | tuple) else result


def _described(value: Any) -> str:
    try:
        return str(type_of(value))
    except TypeError:
        return type(value).__name__


class Call(Invocation, Sized, SizedItems):
    """A pure function, by its name in the table. Unless declared fresh, it may give a view."""

    function: str
    args: tuple[Any, ...] = mixed(aliased=True)
    kwargs: dict[str, Any] = mixed(aliased=True)
    type: Type

    @property
    def title(self) -> str:
        """What messages call the function."""
        return declarations.title_of(self.function)

    def verify(self) -> None:
        if not declarations.is_pure(self.function):
            raise VerificationError(f"{self.function} is not in the table of pure functions")
        super().verify()

    def _declared_effects(self) -> Effects:
        effects, is_fresh = super()._declared_effects(), declarations.FRESH.get(self.function)
        try:
            shares = is_fresh is None or not is_fresh(*self.args, **self.kwargs)
        except TypeError:  # NumPy will refuse the call.
            shares = True
        return effects if shares else effects._replace(aliases=())

    def evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function: Any = declarations.function_named(self.function)
        result = self.checked(self.title, function(*args, **kwargs))
        # C takes a rule's word for how long an array is. `checked` has seen to static sizes.
        if self.function in declarations.ADDED and _has_dynamic_sizes(self.type):
            shapes = declarations.result_shapes(self.function, args, kwargs)
            if shapes != getattr(result, "shape", None):
                said = with_shapes(self.type, shapes)
                if not said.accepts(result):
                    problem = f"gave {_described(result)}, but its shape rule says {said}"
                    raise GraphkitError(f"{self.title} {problem}")
        return result

    def estimate_work(self, size: Callable[..., Any]) -> Work | None:
        work = declarations.WORK.get(self.function)
        return work and work(size, *self.args, **self.kwargs)

    def _form(self, kind: str) -> Form | None:
        if (form := declarations.FORMS.get((self.function, kind))) is None:
            return None
        return Form.if_it_takes(form, self.args, self.kwargs, kind == "lane")

    def size_of(self, axis: int) -> int | Sym | None:
        return self.size_of_item((), axis)

    def size_of_item(self, path: tuple[int, ...], axis: int) -> int | Sym | None:
        shapes, type = self._shapes(), self.type
        for position in path:
            assert isinstance(type, TupleType)
            shapes, type = _item_shapes(shapes, type)[position], type.items[position]
        if not _fits(shapes, type):
            return None
        size = shapes[axis]
        if isinstance(size, Formula):
            return size.stage() if size.is_known else None
        return int(size)

    def _tied_axis(self, axis: int) -> tuple[Sym, int] | None:
        """The axis of an argument that the shape rule gives for this one of the result."""
        shapes = self._shapes()
        size = shapes[axis] if _fits(shapes, self.type) else None
        return size.operands if isinstance(size, Formula) and size.function is dim else None

    def shaped(self) -> Self:
        """With the static sizes that the function's shape rule gives, and no others."""
        return Op.replace(self, type=with_shapes(self.type, self._shapes()))

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        return changed if "type" in changes else self._followed_by(changed)

    def map_inputs(self, function: Callable[[Sym], Any]) -> Self:
        changed = super().map_inputs(function)
        pairs = zip(self.inputs, changed.inputs)
        same = all(not isinstance(new, Sym) or new.type is old.type for old, new in pairs)
        return changed if same else self._followed_by(changed)

    def _followed_by(self, changed: Self) -> Self:
        """Sizes that came from the rule follow other arguments. Those that someone chose stay."""
        return changed.shaped() if self.shaped().type is self.type else changed

    def _shapes(self) -> Any:
        return declarations.result_shapes(self.function, self.args, self.kwargs)


def _has_dynamic_sizes(type: Type) -> bool:
    if isinstance(type, TupleType):
        return any(map(_has_dynamic_sizes, type.items))
    return isinstance(type, Array) and None in type.shape


def _item_shapes(shapes: Any, type: TupleType) -> list[Any]:
    """What a rule says of each of several results. One shape is that of them all."""
    if not isinstance(shapes, list):
        return [shapes] * len(type.items)
    return shapes if len(shapes) == len(type.items) else [None] * len(type.items)


def _fits(shape: Any, type: Type) -> bool:
    """Whether a rule's shape is for such an array. A negative size is for NumPy to refuse."""
    if not isinstance(shape, tuple) or not isinstance(type, Array):
        return False
    return len(shape) == len(type.shape) and all(n >= 0 for n in shape if is_static(n))


def with_shapes(type: Type, shapes: Any) -> Type:
    if isinstance(type, TupleType):
        return TupleType(tuple(map(with_shapes, type.items, _item_shapes(shapes, type))))
    if not isinstance(type, Array):
        return type
    if not _fits(shapes, type):
        return Array(type.dtype, (None,) * len(type.shape))
    return Array(type.dtype, tuple(int(n) if is_static(n) else None for n in shapes))


class CheckedCall(Call):
    """A call whose type depends on values. It runs even if only that type was used."""

    observable = True
    idempotent = True


class CallInto(Invocation):
    """A NumPy function that writes to the keyword arguments in `written`, such as `out`."""

    function: str
    args: tuple[Any, ...] = mixed(aliased=True)
    kwargs: dict[str, Any] = mixed(aliased=True)
    written: dict[str, Any] = mixed(writes=True, aliased=True)
    type: Type

    def verify(self) -> None:
        if not declarations.is_pure(self.function):
            raise VerificationError(f"{self.function} is not in the table of pure functions")
        super().verify()

    def evaluate(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], written: dict[str, Any]
    ) -> Any:
        function: Any = declarations.function_named(self.function)
        return self.checked(
            declarations.title_of(self.function), function(*args, **kwargs, **written)
        )


class CallInPlace(Op):
    """A NumPy function that writes to its first argument, such as `np.fill_diagonal`."""

    function: str
    array: Operand = operand(ArrayOf(), writes=True)
    args: tuple[Any, ...] = mixed()
    kwargs: dict[str, Any] = mixed()
    result = unit

    def verify(self) -> None:
        if self.function not in declarations.IN_PLACE:
            raise VerificationError(f"np.{self.function} is not in the table of functions")

    def evaluate(self, array: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        function: Any = declarations.function_named(self.function)
        function(array, *args, **kwargs)
