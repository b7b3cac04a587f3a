"""Passes and functions that learn facts about programs."""

from graphkit.analyzers.aliasing import Aliasing
from graphkit.analyzers.array_usage import ArrayUsageAnalyzer
from graphkit.analyzers.cost import CostEstimate
from graphkit.analyzers.graphs import call_graph, to_networkx
from graphkit.analyzers.liveness import Liveness
from graphkit.analyzers.loops.access_patterns import Access, AccessPatternAnalyzer, AccessPatterns
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.dependence import Dependence, DependenceAnalyzer, Dependences
from graphkit.analyzers.loops.ranges import Interval, RangeAnalyzer
from graphkit.analyzers.loops.recurrences import Recurrence, RecurrenceAnalyzer
from graphkit.analyzers.memory_plan import MemoryPlan, MemoryPlanner
from graphkit.analyzers.ordering import Ordering, critical_path
from graphkit.analyzers.paths import backward_slice, between, data_path, forward_slice
from graphkit.analyzers.picture import Picture, draw
from graphkit.kit import Uses

__all__ = [
    "Access",
    "AccessPatternAnalyzer",
    "AccessPatterns",
    "Affine",
    "Aliasing",
    "ArrayUsageAnalyzer",
    "CostEstimate",
    "Dependence",
    "DependenceAnalyzer",
    "Dependences",
    "Interval",
    "Liveness",
    "MemoryPlan",
    "MemoryPlanner",
    "Ordering",
    "Picture",
    "RangeAnalyzer",
    "Recurrence",
    "RecurrenceAnalyzer",
    "Uses",
    "backward_slice",
    "between",
    "call_graph",
    "critical_path",
    "data_path",
    "draw",
    "forward_slice",
    "to_networkx",
]
