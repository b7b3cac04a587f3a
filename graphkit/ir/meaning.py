"""The rule for subclasses: one that overrides `evaluate` or `lower` of an op is another op.

Passes know an op by `isinstance` and `match`, which a metaclass would slow down for every op. So
the class gets other bases when it is made: each op that it no longer is makes way for a *likeness*,
a plain class with the same members. Fields, types and `super()` work as they did.

    class CappedAdd(Add):      ->      class CappedAdd(LikeAdd, LikeBinary, ..., Op):
        def evaluate(...)                  def evaluate(...)
                                           commutative = False
"""

from __future__ import annotations

import dis
import functools
import inspect
from dataclasses import replace
from types import CellType, FunctionType
from typing import Any

# What an op promises about its own meaning, and so cannot promise for another.
_CLAIMS = (
    *("lower", "simplify", "may_fail", "commutative", "idempotent", "accepts_out", "c_expression"),
    *("flows", "controls", "always_runs", "exclusive", "variadic_flows", "sealed"),
)


def set_apart(cls: type[Any], root: type[Any]) -> None:
    """Part a new subclass of `root`, which is `Op`, from the ops whose meaning it overrides."""
    if cls.__module__.startswith("graphkit."):  # Passes know these: a `Dot` is a `MatMul`.
        return
    former = [base for base in cls.__bases__ if _overrides(cls, base, root)]
    if not former:
        return
    ancestors = cls.__mro__[1:-1]
    kept = {root, *(x for base in cls.__bases__ if base not in former for x in base.__mro__)}
    trusted = [cls, *(x for x in ancestors if x in kept)]
    for name in _CLAIMS:
        setattr(cls, name, next((vars(x)[name] for x in trusted if name in vars(x)), None))
    cls._lowers_first = not any("evaluate" in vars(x) for x in trusted)
    cls.__bases__ = tuple(
        _likeness(x) if x not in kept and issubclass(x, root) else x for x in ancestors
    )


def _overrides(cls: type, base: type[Any], root: type[Any]) -> bool:
    """Whether `base` is an op with a meaning, and `cls` has another."""
    if not issubclass(base, root) or base._leaves_meaning_to(cls):
        return False
    own, inherited = (
        [inspect.getattr_static(x, name, None) for name in ("evaluate", "lower")]
        for x in (cls, base)
    )
    has_meaning = any(x not in (None, root.lower) and not _is_abstract(x) for x in inherited)
    return has_meaning and own != inherited


def _is_abstract(method: Any) -> bool:
    """Whether a family wrote it only for its members to override."""
    if getattr(method, "__isabstractmethod__", False):
        return True
    if not isinstance(method, FunctionType):
        return False
    returns = any(step.opname.startswith("RETURN") for step in dis.get_instructions(method))
    return not returns and "NotImplementedError" in method.__code__.co_names


@functools.cache  # Two bases with a common ancestor must agree on where it comes.
def _likeness(original: type[Any]) -> type:
    """A class with the members of an op class, which is not an op class itself."""
    likeness: Any = type(f"Like{original.__name__}", (), {"_is_likeness": True})
    for name, member in vars(original).items():
        if name not in ("__dict__", "__weakref__", "__module__"):
            setattr(likeness, name, _moved(member, likeness))
    # Another meaning may read what the original only wrote or viewed, as `a[i] += x` does.
    likeness.fields = tuple(replace(field, reads=True, repeats=True) for field in original.fields)
    return likeness  # type: ignore[no-any-return]


def is_likeness(cls: type) -> bool:
    return "_is_likeness" in vars(cls)


def _moved(member: Any, owner: type) -> Any:
    """`member` as if it were written in the body of `owner`, which is where `super()` starts."""
    if isinstance(member, classmethod):
        return classmethod(_moved(member.__func__, owner))
    if isinstance(member, property):
        return member.getter(_moved(member.fget, owner))
    if not isinstance(member, FunctionType) or member.__closure__ is None:
        return member

    def moved_cell(name: str, cell: CellType) -> CellType:
        if name == "__class__":
            return CellType(owner)
        if hasattr(member, "__wrapped__") and cell.cell_contents is member.__wrapped__:
            return CellType(_moved(member.__wrapped__, owner))
        return cell

    closure = tuple(map(moved_cell, member.__code__.co_freevars, member.__closure__))
    moved = FunctionType(member.__code__, member.__globals__, None, member.__defaults__, closure)
    moved.__kwdefaults__ = member.__kwdefaults__
    vars(moved).update(vars(member))
    return moved
