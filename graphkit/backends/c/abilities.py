"""What this back end, with this compiler, can take of what could be native."""

from __future__ import annotations

from typing import Any

from graphkit import ops
from graphkit.analyzers.naming import on_line, statement_name
from graphkit.backends.c.compiler import has_vector_math
from graphkit.backends.c.expressions import UNNAMED, expression, is_special
from graphkit.backends.c.functions import FunctionPrinter
from graphkit.backends.c.streams import can_draw
from graphkit.backends.c.templates import TRANSCENDENTALS
from graphkit.ir import Array, Program, Scalar, Sym
from graphkit.ops.containers import ContainerOp
from graphkit.transformers.native.obstacles import is_structure, may_take
from graphkit.transformers.native.regions import Inexpressible
from graphkit.transformers.native.strategy import NativeLoops

_SHORT_ARRAY = 64


class _Discard:
    deferred: str | None = None

    def require(self, condition: str, error: type[BaseException], *arguments: Any) -> None:
        pass

    def temporary(self, type: Scalar, value: str) -> str:
        return value


class InC(NativeLoops):
    """The native strategy, for C."""

    def obstacle(self, sym: Sym) -> str | None:
        op = sym.op
        if can_draw(sym):
            return None
        if (reason := super().obstacle(sym)) or is_structure(op) or isinstance(op, ContainerOp):
            return reason
        on_arrays = any(isinstance(x.type, Array) for x in (sym, *op.inputs))
        if on_arrays and not isinstance(op, ops.Elementwise):
            return None
        try:
            expression(op, sym.numeric.element, ["0"] * len(op.inputs), _Discard())
        except Inexpressible as error:
            return statement_name(sym) if error.what == UNNAMED else on_line(error.what, sym)
        if is_special(op) and self.exact:
            return statement_name(sym)
        name = getattr(getattr(op, "ufunc", None), "__name__", None)
        if name in TRANSCENDENTALS and sym.numeric.kind == "f" and may_take(sym, _SHORT_ARRAY):
            if self.exact or not has_vector_math():
                return on_line(f"np.{name} of an array", sym)
        return None

    def require_printable(self, program: Program) -> None:
        FunctionPrinter(program).source()
