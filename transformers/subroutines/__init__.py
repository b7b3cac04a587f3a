"""Passes on functions and their calls."""
