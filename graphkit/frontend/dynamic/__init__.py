"""Staging the lists, dicts, sets, objects and strings that are known only at run time."""
