"""Fusion of whole-array statements into groups that run tile by tile."""

from graphkit.transformers.fusion.fuse import Fuse

__all__ = ["Fuse"]
