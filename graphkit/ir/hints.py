"""Reading signatures and annotations that may name what is not defined.

Python 3.14 evaluates an annotation when it is first read, so it may name a class that comes later
or that only type checkers import.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.STRING)

    def annotations_of(cls: type) -> dict[str, Any]:
        """The annotations in one class statement, as text if they cannot be evaluated yet."""
        try:
            return get_annotations(cls)
        except (NameError, AttributeError):
            return get_annotations(cls, format=Format.STRING)

else:

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function)

    def annotations_of(cls: type) -> dict[str, Any]:
        return inspect.get_annotations(cls)
