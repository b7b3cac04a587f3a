"""Fusion of whole-array statements into groups that run tile by tile."""
