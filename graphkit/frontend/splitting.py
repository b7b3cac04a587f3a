"""Staging a use of mixed values once for each kind that they may have. This is always right."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import DeadEndError, StagingRound
from graphkit.frontend.decisions import decisions
from graphkit.frontend.joins import NONE, UNUSED, Joining, MismatchError, fill_from, take, unify
from graphkit.frontend.mixed import Mixed, TagsNeededError
from graphkit.ir import Block, Metadata, Sym, UnsupportedError, bool_, emit, pybool, unpack
from graphkit.ir.builder import current_builder, emit_failure
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.dispatch.general_calls import NoSampleError
from graphkit.ops.logic import implied_tests

_JOINING = Joining(copied=lambda container: None, tagged=True, loose=True)


_MAX_WAYS = 1024
_HINT = "Give each one type, as with int() or float()."


class _Split(Metadata):
    """Marks the results of a split."""


def split(action: Callable[..., Any], *args: Any) -> Any:
    """`action(*args)`, in branches where no value in `args` is mixed. The result may be mixed."""
    found = list({id(leaf): leaf for leaf in leaves(args) if isinstance(leaf, Mixed)}.values())
    if not found:
        return action(*args)
    if math.prod(len(value.kinds) for value in found) > _MAX_WAYS:
        problem = f"{len(found)} values whose types differ between paths are too many for one call"
        raise UnsupportedError(problem, _HINT)
    mixed = found[0]

    certain = [kind for kind, tag in mixed.tags.items() if decided(tag) is True]
    possible = [kind for kind in mixed.kinds if decided(mixed.tags.get(kind)) is not False]

    def among(kind: Any, *others: Any) -> Any:
        def this() -> Any:
            value = mixed.value_as(kind)
            return split(action, *map_tree(lambda leaf: value if leaf is mixed else leaf, args))

        if not others:
            return this()
        return either(mixed.tag(kind), this, functools.partial(among, *others))

    # NumPy's kinds come first: their tags are set where a loop adds a term, which takes one `or`.
    return among(*reversed(certain or possible or [*mixed.kinds]))


def assume(test: Sym, holds: bool) -> None:
    """Note how a test has come out, for as long as the current block is open."""
    builder = current_builder()
    for sym, truth in implied_tests(test, holds):
        builder.assumed.setdefault(sym, []).append((builder.scope, truth))


def decided(tag: Any) -> Any:
    """A tag's value, if a branch around this code has tested it."""
    known = current_builder().assumed.get(tag, ()) if isinstance(tag, Sym) else ()
    return next((truth for scope, truth in known if scope.builder is not None), tag)


def narrowed(value: Any) -> Any:
    """What may be None, without that kind where a branch has found that it is not."""
    if not (isinstance(value, Mixed) and NONE in value.tags):
        return value
    others = [kind for kind in value.tags if kind is not NONE]
    if len(others) > 1:
        return split(lambda one: one, value) if decided(value.tags[NONE]) is False else value
    is_other = decided(value.tags[NONE]) is False or decided(value.tags[others[0]]) is True
    return value.value_as(others[0]) if is_other else value


def allow_any_kinds(test: Sym) -> None:
    """Let the sides of a branch on this test give values that differ as those of a split may."""
    test.set(_Split())


def has_split(block: Block) -> bool:
    return any(sym.get(_Split) for sym, _ in block.walk())


def follows_from_a_split(test: Sym) -> bool:
    """Whether a condition does, as `n > 0 and isinstance(total, int)` would."""
    tests, seen = [test], {test}
    for sym in tests:
        made = sym.op.source.op if isinstance(sym.op, ops.Project) else sym.op
        sources = {*made.inputs, *(result for block in made.blocks for result in block.results)}
        tests += [x for x in sources - seen if x.type in (pybool, bool_)]
        seen |= sources
    return any(sym.get(_Split) for sym in tests)


def either(tag: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if tag else otherwise()`, whose values may be of any two kinds."""
    if isinstance(tag, bool):
        return then() if tag else otherwise()
    refused: list[NoSampleError] = []
    builder, sides = current_builder(), (_side(then, refused), _side(otherwise, refused))
    try:
        form = unify(sides[0][1], sides[1][1], _JOINING)
    except MismatchError as mismatch:
        raise UnsupportedError(
            f"a value's type differs between paths, which makes this {mismatch}",
            _HINT,
        ) from None
    if isinstance(form, Mixed) and not decisions().tagged:
        raise TagsNeededError
    blocks = [builder.extend(block, functools.partial(take, form, end)) for block, end in sides]
    results = unpack(emit(ops.If(tag, *blocks)))
    for result in results:
        result.set(_Split())
    if form is UNUSED:
        raise refused[0] if refused else DeadEndError
    return fill_from(form, iter(results))


def _side(action: Callable[[], Any], refused: list[NoSampleError]) -> tuple[Block, Any]:
    """The block that stages `action`, and its value, which is unused if it is certain to fail."""
    value = UNUSED

    def build() -> tuple[tuple[()], None]:
        nonlocal value
        try:
            with StagingRound():
                value = action()
        except NoSampleError as error:  # As for the one axis of an array of no rows.
            emit_failure(UnsupportedError(error.args[0]))
            refused.append(error)
        return (), None

    return current_builder().block(build, unknown_writes=False), value
