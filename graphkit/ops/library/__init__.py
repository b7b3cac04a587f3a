"""The functions that a general call may name. The parser allows only these.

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
from graphkit.ops.library.declarations import declare
from graphkit.ops.library.sizes import shape, size

__all__ = ["declare", "shape", "size"]

# Imported for their declarations.
_FAMILIES = algebra, creating, fourier, joining, pointwise, polynomials, selecting, summaries
