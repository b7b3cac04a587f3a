"""Property tests for passes: random programs, and an assertion that a pass keeps their meaning."""

from graphkit.passes.check.reducer import reduce_program
from graphkit.testing.assertions import assert_preserves
from graphkit.testing.golden import assert_golden
from graphkit.testing.strategies import Case, programs

__all__ = ["Case", "assert_golden", "assert_preserves", "programs", "reduce_program"]
