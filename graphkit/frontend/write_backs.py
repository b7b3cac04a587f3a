"""Assignments to what the caller has: attributes, closure variables, and items at known keys.

They are places while the function runs, and the program stores them before it returns, raises, or
calls code that could look.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphkit import ops
from graphkit.frontend.decisions import RestartError
from graphkit.frontend.environment import Outside
from graphkit.frontend.joins import UNBOUND, Maybe, is_number
from graphkit.frontend.places import Places
from graphkit.frontend.standins import External
from graphkit.ir import Sym, UnsupportedError, emit
from graphkit.ir.symbol import Scope
from graphkit.ops.outside import StoreOutside


@dataclass
class _Target:
    owner: External
    sym: Sym
    values: Any
    """The staged form of a list or a dict, or a dict of an object's attributes."""
    is_object: bool
    first: dict[Any, Any] = field(default_factory=dict)
    """What each key that is assigned to held on entry."""


class WriteBacks:
    def __init__(self, outside: Outside, places: Places, root: Scope) -> None:
        self._outside, self._places, self._root = outside, places, root
        self._targets: dict[int, _Target] = {}

    def __bool__(self) -> bool:
        return bool(self._targets)

    def attributes_of(self, value: Any) -> dict[str, Any]:
        """Those of an object from outside that the function assigns to."""
        target = self._targets.get(id(value))
        return target.values if target is not None and target.is_object else {}

    def assign(self, owner: External, name: str, old: Any, value: Any) -> None:
        """`owner.name = value`. If this is the first time, the attribute now holds `old`."""
        target = self._target(owner, {}, is_object=True)
        if name not in target.first and old is not UNBOUND:
            target.values[name] = old
        self._assign(target, name, old, value)

    def assign_item(self, owner: External, staged: Any, key: Any, value: Any) -> None:
        self._assign(self._target(owner, staged, is_object=False), key, staged[key], value)

    def _target(self, owner: External, values: Any, is_object: bool) -> _Target:
        if self._outside.policy is None:
            problem = f"only jit can assign to {owner.what} from outside the function"
            raise UnsupportedError(problem, "Return the value, or write into an array.")
        if id(owner.value) not in self._targets:
            sym = self._outside.object_input(owner)
            self._targets[id(owner.value)] = _Target(owner, sym, values, is_object)
        return self._targets[id(owner.value)]

    def _assign(self, target: _Target, key: Any, old: Any, value: Any) -> None:
        # A number that the function changes will be another one in the next call.
        if key not in target.first and is_number(old) and self._outside.vary(old):
            raise RestartError
        target.first.setdefault(key, old)
        self._places.assign(target.values, key, value, self._root)

    def flush(self, concrete: Callable[[Any], Any]) -> None:
        for target in self._targets.values():
            for key, first in target.first.items():
                is_there = not target.is_object or key in target.values
                if is_there and (value := target.values[key]) is not first:
                    self._store(target, key, value, concrete)

    def _store(self, target: _Target, key: Any, value: Any, concrete: Callable[[Any], Any]) -> None:
        if isinstance(value, Maybe):
            ops.cond(value.bound, lambda: self._store(target, key, value.value, concrete))
        else:
            emit(StoreOutside(target.sym, key, concrete(value), target.is_object))

    def require_same_sharing(self) -> None:
        """Whatever else was read must be an object that is assigned to, or not, as it is now."""
        for target in self._targets.values():
            shared = self._outside.require_sharing(target.owner)
            if shared and not target.is_object:
                problem = f"a {type(target.values).__name__} that is passed twice cannot be changed"
                raise UnsupportedError(problem, "Pass it once.")
