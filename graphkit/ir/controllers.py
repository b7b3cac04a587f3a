"""Writing the block of an op under `with`, or as a decorated function."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.builder import as_sym, current_builder, emit
from graphkit.ir.errors import VerificationError
from graphkit.ir.hints import signature_of
from graphkit.ir.inference import declared_inputs
from graphkit.ir.op import Op
from graphkit.ir.symbol import Sym
from graphkit.ir.tracing import trace_block
from graphkit.ir.types import Type

InputTypes = Callable[..., Sequence[Type]]


def controller(kind: type[Op], inputs: InputTypes | None = None) -> Callable[..., Controller]:
    """A function of an op's fields but its first block, which is then written as Python.

        with foreach(n, par=4) as i:            @reduce(n, 0.0, combine=operator.add)
            b[i] = a[i]                         def total(i):
                                                    return a[i]

    Any other block is given as a function. The types of a block's inputs are those that the op
    declares; for the first block, `inputs` may give them instead, from any of the fields by name.
    """
    is_op = isinstance(kind, type) and issubclass(kind, Op)
    if not is_op or not any(field.kind == "block" for field in kind.fields):
        raise TypeError(f"controller takes the class of an op that has a block, not {kind!r}")
    body = next(field.name for field in kind.fields if field.kind == "block")
    whole = inspect.signature(kind)
    signature = whole.replace(parameters=[x for x in whole.parameters.values() if x.name != body])

    @functools.wraps(controller, assigned=["__module__"], updated=[])  # Staging calls it as it is.
    def begin(*args: Any, **kwargs: Any) -> Controller:
        try:
            given = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{kind.__name__}: {error}") from None
        given.apply_defaults()
        return Controller(kind, body, given.arguments, inputs)

    begin.__signature__, begin.__doc__ = signature, kind.__doc__  # type: ignore[attr-defined]
    return begin


class Controller:
    """An op that waits for its first block. It is a context manager and a decorator."""

    def __init__(
        self, kind: type[Op], body: str, fields: dict[str, Any], inputs: InputTypes | None
    ) -> None:
        self._kind, self._body, self._inputs = kind, body, inputs
        self._fields = {
            field.name: field.map(as_sym, fields[field.name])
            for field in kind.fields
            if field.name != body
        }

    def __call__(self, function: Callable[..., Any]) -> Sym:
        """Emit the op with the block that `function` gives, and return its symbol."""
        sym = self._emit(trace_block(function, *self._input_types()))
        name = getattr(function, "__name__", "")
        sym.name = name if name.isidentifier() and name != "_" else ""
        return sym

    def __enter__(self) -> Any:
        builder, types = current_builder(), self._input_types()
        builder.open_block()
        names = itertools.chain(_targets(sys._getframe(1)), itertools.repeat(""))
        self._given = inputs = tuple(map(builder.input, types, names))
        return inputs[0] if len(inputs) == 1 else inputs or None

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        block = current_builder().close_block(self._given)
        if kind is None:
            self._emit(block)

    def _input_types(self) -> Sequence[Type]:
        if self._inputs is None:
            return self._declared(self._body, self._fields)
        names = signature_of(self._inputs).parameters
        return self._inputs(**{name: self._fields[name] for name in names})

    def _declared(self, name: str, fields: dict[str, Any]) -> Sequence[Type]:
        types = declared_inputs(self._kind, name, fields)
        if types is None:
            raise VerificationError(
                f"{self._kind.__name__} does not say what {name} takes; "
                "declare gk.block(inputs=...), or give inputs= to gk.controller"
            )
        return types

    def _emit(self, body: Block) -> Sym:
        fields: dict[str, Any] = {**self._fields, self._body: body}
        for name in (field.name for field in self._kind.fields if field.kind == "block"):
            if callable(fields[name]):
                fields[name] = trace_block(fields[name], *self._declared(name, fields))
        return emit(self._kind(**fields))


def _targets(frame: FrameType) -> list[str]:
    """The variables after the `as` of the `with` statement that a frame is entering."""
    later = (x for x in dis.get_instructions(frame.f_code) if x.offset > frame.f_lasti)
    steps = itertools.takewhile(lambda x: x.opname.startswith(("STORE_", "UNPACK_")), later)
    stores = (x.argval for x in steps if x.opname.startswith("STORE_"))
    # One instruction may store two variables.
    return [name for x in stores for name in (x if isinstance(x, tuple) else [x])]
