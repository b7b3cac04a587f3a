"""The NumPy functions that a general call may name. The parser allows only these.

Each is declared once, with the rule that gives the shape of its result.
"""

from graphkit.ops.library import (
    algebra,
    creating,
    fourier,
    joining,
    pointwise,
    polynomials,
    selecting,
    summaries,
)
from graphkit.ops.library.declarations import (
    IN_PLACE,
    PURE,
    VALUE_TYPED,
    function_named,
    name_of,
    result_shapes,
)

__all__ = ["IN_PLACE", "PURE", "VALUE_TYPED", "function_named", "name_of", "result_shapes"]

# Imported for their declarations.
_FAMILIES = algebra, creating, fourier, joining, pointwise, polynomials, selecting, summaries
