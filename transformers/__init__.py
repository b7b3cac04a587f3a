"""The standard passes that rewrite programs."""

from graphkit.transformers.common_subexpressions import CommonSubexpressions
from graphkit.transformers.constant_folding import ConstantFolding
from graphkit.transformers.dead_code import DeadCode
from graphkit.transformers.lowering import Lower
from graphkit.transformers.powers import ExpandPowers
from graphkit.transformers.simplify import Simplify

__all__ = [
    "CommonSubexpressions",
    "ConstantFolding",
    "DeadCode",
    "ExpandPowers",
    "Lower",
    "Simplify",
]
