"""Moving stretches of a random program into functions, some of which call themselves first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import ops
from graphkit.ir import Sym, as_sym
from graphkit.ops.outlining import function
from graphkit.passes import Transformer
from graphkit.passes.uses import Uses
from graphkit.testing.choices import Choices

_LONGEST = 6


class AddCalls(Transformer):
    def __init__(self, choices: Choices) -> None:
        self.choices = choices

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        left = list(symbols)
        while left:
            length = 1 + self.choices.below(_LONGEST)
            stretch, left = left[:length], left[length:]
            if self.choices.one_in(3):
                self._call(stretch, depth=self.choices.below(3))
            else:
                super().transform_statements(stretch)

    def _call(self, stretch: Sequence[Sym], depth: int) -> None:
        """What the statements use becomes parameters when the program is linked."""
        results, _ = self.analysis(Uses).leaving(stretch, lambda sym: False)
        as_they_are = super().transform_statements

        def statements() -> list[Sym]:
            as_they_are(stretch)
            return [self[sym] for sym in results]

        @function
        def descend(levels: Any) -> Any:
            return ops.cond(levels < 1, statements, lambda: descend(levels - 1))

        values = descend(as_sym(depth)) if depth else function(statements)()
        for old, new in zip(results, values):
            self.substitute(old, new)
