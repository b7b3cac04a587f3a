"""What every pass has: a name, hooks around its run, analyses, remarks, and error reports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from graphkit.ir import GraphkitError, Location, PassError, Program, Sym
from graphkit.ir.collector import collector_paused
from graphkit.ir.locks import lock_of
from graphkit.ir.program import window
from graphkit.ir.symbol import viewpoint

_LONG = 2000


class Refusal(GraphkitError):
    """Why something cannot be done to a piece of code, in its author's terms, for a remark."""

    def add_context(self, text: str) -> None:
        """It reads the same wherever it is raised."""


class Remark(NamedTuple):
    """Something that a pass has to say, usually about one statement."""

    pass_name: str
    message: str
    location: Location | None = None
    sym_id: int | None = None


@dataclass(frozen=True)
class Step:
    """One run of one pass. `result` is what an analyzer returned."""

    source: Pass
    seconds: float
    before: Program
    after: Program
    result: Any
    remarks: tuple[Remark, ...]
    hits: dict[str, int]
    excerpts: tuple[Excerpt, ...] = ()

    @property
    def name(self) -> str:
        return self.source.name


class Excerpt(NamedTuple):
    """The `steps` that a pass ran on the statements from `first`, cut out as a program.

    Its inputs stand for the symbols `given`.
    """

    first: Sym
    given: Sequence[Sym]
    steps: Sequence[Step]


class Pass:
    """The base of all passes. A subclass needs no `__init__`, and need not call this class's."""

    changes_behaviour: ClassVar[bool] = False
    """Set it on a pass that changes results on purpose, so that `Pipeline.check` lets it be."""

    program: Program
    """The program that the pass is running on."""
    current: Sym | None
    """The statement that is being visited."""
    remarks: list[Remark]
    hits: Counter[str]
    """How often each rule or rewrite applied, for reports."""

    _RUN_STATE: ClassVar[tuple[str, ...]] = ("program", "current", "remarks", "hits")

    @property
    def name(self) -> str:
        return self.__dict__.get("name") or type(self).__name__

    @name.setter
    def name(self, name: str) -> None:
        self.__dict__["name"] = name

    def preprocess(self, program: Program) -> Any:
        """Set up for a run. A transformer may return another program to transform instead."""

    def process(self, program: Program) -> Any:
        """The run itself, which the base classes define."""
        return program

    def postprocess(self, program: Program) -> Any:
        """Finish a run. What it returns, if not None, is the result of `run`."""

    def run(self, program: Program) -> Any:
        if not isinstance(program, Program):
            raise TypeError(
                f"{self.name} runs on a Program, not {type(program).__name__}; "
                "make one with gk.stage or gk.trace"
            )
        with lock_of(self):  # The state of a run is on the pass, which threads may share.
            return self.__run(program)

    def __run(self, program: Program) -> Any:
        self.program, self.current = program, None
        self.remarks, self.hits = [], Counter()
        token = viewpoint.set(self)
        try:
            with collector_paused(len(program.body) > _LONG):
                prepared = self.preprocess(program)
                if isinstance(prepared, Program):
                    self.program = prepared
                result = self.process(self.program)
                self.current = None
                final = self.postprocess(result if isinstance(result, Program) else self.program)
                return result if final is None else final
        except GraphkitError as error:
            error.add_context(self._context())
            raise
        except Exception as error:
            raise PassError(f"{type(error).__name__}: {error}\n{self._context()}") from error
        finally:
            viewpoint.reset(token)

    def _context(self) -> str:
        if self.current is None:
            return f"in pass {self.name}"
        return f"in pass {self.name}, at {self.current}:\n{window(self.program, self.current)}"

    def is_current(self, sym: Sym) -> bool:
        """Whether `sym` still holds what its op would compute at the current statement."""
        here = self.current
        if here is None:
            return True
        # The operands of an op with blocks are read before the blocks run.
        now = min(block.scope.time for block in here.op.blocks) if here.op.blocks else here.time
        return self.program.history.is_current(sym, now)

    def analysis(self, analyzer: Pass | Callable[..., Any]) -> Any:
        """What a pass, its class, or a function of a program finds in this one, computed once."""
        return analyze(self.program, analyzer)

    def remark(self, message: str, sym: Sym | None = None) -> None:
        """Say something in the report about `sym`, by default the current statement."""
        about = self.current if sym is None else sym
        place = (None, None) if about is None else (about.location, about.id)
        self.remarks.append(Remark(self.name, message, *place))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in self._RUN_STATE}


def analyze(program: Program, analyzer: Pass | Callable[..., Any]) -> Any:
    """The result of a pass, its class or a function on `program`, which keeps it for later."""
    if analyzer not in program.analyses:
        is_class = isinstance(analyzer, type) and issubclass(analyzer, Pass)
        made: Any = analyzer
        made = made() if is_class else made
        program.analyses[analyzer] = made.run(program) if isinstance(made, Pass) else made(program)
    return program.analyses[analyzer]
