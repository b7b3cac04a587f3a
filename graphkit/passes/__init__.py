"""The base classes of passes, patterns, pipelines and their reports."""

from graphkit.passes.base import Pass, Remark, analyze
from graphkit.passes.pipeline import Pipeline
from graphkit.passes.report import Report, Step
from graphkit.passes.transformer import Transformer
from graphkit.passes.traversal import DELETE, SKIP, ReverseTraversal, Traversal

__all__ = [
    "DELETE",
    "SKIP",
    "Pass",
    "Pipeline",
    "Remark",
    "Report",
    "ReverseTraversal",
    "Step",
    "Transformer",
    "Traversal",
    "analyze",
]
