"""The Hypothesis strategy of programs, and its options."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from graphkit.ir import Program, Scalar
from graphkit.testing.choices import Choices, SeededChoices
from graphkit.testing.dialect import Dialect
from graphkit.testing.families import FAMILIES
from graphkit.testing.generator import Generator
from graphkit.testing.inputs import draw_arguments
from graphkit.testing.with_calls import AddCalls

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# Common dtypes come several times, so that operands often agree. The first is the simplest.
_DTYPES = "f8 f8 f8 f8 f8 f8 f8 f8 f8 i8 i8 i8 f4 f4 f4 i4 ? u1 c16 i1 f2 i2 u2 u4 u8 c8"
_INPUT_FEATURES = ("dynamic_shapes", "layouts", "overlap", "special_values")
_TRIALS = 150  # The programs in which an op must find a place.
FEATURES = (*FAMILIES, *_INPUT_FEATURES)


@dataclass(frozen=True, repr=False, eq=False)
class Case:
    """A program, and arguments on which it runs without an error."""

    program: Program
    args: tuple[Any, ...]

    def __repr__(self) -> str:
        values = (f"{sym.name} = {arg!r}" for sym, arg in zip(self.program.inputs, self.args))
        return "\n".join(["", str(self.program), *values])


def programs(
    *,
    only: Collection[str] | None = None,
    without: Collection[str] = (),
    dtypes: Iterable[Any] | None = None,
    ops: Iterable[Callable[..., Any]] = (),
    max_steps: int = 16,
    max_depth: int = 3,
    calls: bool = False,
) -> SearchStrategy[Case]:
    """A Hypothesis strategy of valid programs with arguments.

    `only` and `without` choose among the features, and `dtypes` limits those of arguments, new
    arrays and casts. `ops` adds op classes, whose fields are drawn from their declarations, or
    functions that emit ops; one that never finds a place gets a warning. A step is a few
    statements, and blocks nest at most `max_depth` deep. With `calls`, there are functions too.
    """
    try:
        from hypothesis import strategies
    except ImportError as error:
        raise ImportError("programs() needs Hypothesis: install graphkit-ir[testing]") from error

    features = _features(FEATURES if only is None else only) - _features(without)
    chosen = _DTYPES.split() if dtypes is None else dtypes
    allowed = [Scalar(x.dtype if isinstance(x, Scalar) else np.dtype(x)).dtype for x in chosen]
    steps = [step for name, family in FAMILIES.items() if name in features for step in family]
    dialect = Dialect(list(ops))
    if added := dialect.steps:
        steps += added * (1 + len(steps) // (3 * len(added)))
    if not allowed or not steps or max_steps < 1:
        raise ValueError("programs() needs at least one dtype, one family of ops and one step")

    def case(choices: Choices) -> Case:
        args, types = draw_arguments(choices)
        generator = Generator(choices, steps, max_steps, max_depth, dialect)
        program = generator.program(args, types)
        return Case(AddCalls(choices).run(program) if calls else program, args)

    for seed in range(_TRIALS):
        if dialect.unplaced:
            case(SeededChoices(seed, allowed, features))
    for maker, reason in dialect.unplaced.items():
        name = getattr(maker, "__name__", repr(maker))
        warnings.warn(f"programs() could never place {name}: {reason}", stacklevel=2)

    @strategies.composite
    def cases(draw: strategies.DrawFn) -> Case:
        return case(Choices(draw, allowed, features))

    return cases()


def _features(names: Collection[str]) -> frozenset[str]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in FEATURES:
            raise ValueError(f"there is no feature {name!r}; choose from {', '.join(FEATURES)}")
    return frozenset(names)
