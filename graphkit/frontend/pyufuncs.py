"""Calls of a ufunc from `np.frompyfunc`, whose Python function may read anything.

Such a call is never worked out once and for all. With known arguments it is one more read from
outside, which each call of the kernel repeats. With run-time numbers, the type of its result is.
"""

from __future__ import annotations

from typing import Any

from graphkit.frontend import callees
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.standins import is_plain
from graphkit.ir import Sym
from graphkit.ops.elementwise import sample


def call(frame: Activation, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outside = frame.context.outside
    name = outside.constant(function)
    if is_plain((args, kwargs)):
        source = f"{name}(*{outside.constant(args)}, **{outside.constant(kwargs)})"
        [value] = python(lambda: [function(*args, **kwargs)])
        return outside.read(source, (source,), value, "result")
    result = callees.call(frame, function, args, kwargs)
    if not kwargs:
        samples = [sample(x.type) if isinstance(x, Sym) else x for x in frame.concrete(args)]
        kind = outside.constant(type(function(*samples)))
        outside.require(f"type({name}(*{outside.constant(samples)})) is {kind}")
    return result
