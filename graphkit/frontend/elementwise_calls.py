"""Functions from `np.vectorize`, which are staged as the loops that they stand for."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.frontend import prelude
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.standins import Direct, External, Partial
from graphkit.ir import Sym, UnsupportedError
from graphkit.ir.errors import VerificationError
from graphkit.ops.library.forms.support import NoForm, common_shape, stretched


def vectorize(frame: Activation, pyfunc: Any, otypes: Any = None, **options: Any) -> Partial:
    """`np.vectorize(pyfunc, otypes)`. Calling the first element again or not gives the same."""
    unusual = [x for x in options if x not in ("doc", "cache") and options[x]]
    kinds = python(np.vectorize, abs, otypes).otypes
    if unusual or (kinds is not None and len(kinds) != 1):
        problem = f"np.vectorize with {unusual[0] if unusual else 'several results'}"
        raise UnsupportedError(f"{problem} cannot be compiled", "Write it as a loop.")
    dtype = None if kinds is None else np.dtype(kinds[0])
    looping = frame.context.outside.fixed(prelude.vectorized)
    return Partial(looping, (pyfunc, dtype, Direct(_spread)), {})


def of_vectorize(frame: Activation, function: External) -> Partial:
    """The same for one that was made outside."""
    names = "pyfunc", "otypes", "excluded", "signature"
    read = frame.context.outside.attribute
    return vectorize(frame, **{x: read(function, x, getattr(function.value, x)) for x in names})


def _spread(arrays: list[Sym], shape: Any = None, at: Any = None) -> Any:
    """The shape that the arrays broadcast to, or given that, their elements at a place in it."""
    if shape is None:
        try:
            return common_shape(*(x.shape for x in arrays))
        except NoForm:
            raise VerificationError.of(ValueError("operands could not be broadcast")) from None
    own = [(x, len(shape) - x.ndim) for x in arrays]
    return [x[tuple(map(stretched, at[skip:], x.shape, shape[skip:]))] for x, skip in own]
