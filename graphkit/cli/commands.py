"""The commands, but for `bench`. The first line of each docstring is its help."""

from __future__ import annotations

import contextlib
import inspect
import io
import itertools
import sys
from argparse import Namespace
from collections.abc import Set
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from graphkit.analyzers import between, data_path, picture, to_networkx
from graphkit.cli.loading import (
    UsageError,
    built_in_passes,
    is_model,
    load_pass,
    onnx_dialect,
    suggestion,
)
from graphkit.cli.subject import Subject
from graphkit.driver.kernel import Explanation
from graphkit.ir import GraphkitError, Program, Sym
from graphkit.ir.calling import written_inputs
from graphkit.ir.program import format_program
from graphkit.ir.trees import leaves
from graphkit.ops import ArrayConst
from graphkit.passes import Pipeline, Report
from graphkit.passes.report.document import Document, plain_text
from graphkit.text import save
from graphkit.text.parser import VERSION

if TYPE_CHECKING:
    from rich.console import RenderableType

_MOST_WEIGHTS = 100_000  # Their text would be megabytes.


def show(renderable: RenderableType, stream: TextIO) -> None:
    """In colour on a terminal, and elsewhere as plain text with no padding."""
    from rich.console import Console

    console = Console(file=stream)
    if console.is_terminal:
        console.print(renderable)
    else:
        print(plain_text(renderable, console.width, console.encoding), file=stream)


def _emit(text: str) -> None:
    """Write a file's worth of text, which is UTF-8 whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(text)


def _export(document: Document, path: str | None) -> None:
    if path is not None:
        Path(path).write_text(document.html(), encoding="utf-8")


def explain(options: Namespace) -> None:
    """Say what becomes of each source line, and why."""
    kernel = Subject(options).kernel()
    explanation = Explanation(kernel, diff=options.diff, code=options.code, full=options.full)
    _export(explanation, options.html)
    show(explanation, sys.stdout)


def profile(options: Namespace) -> None:
    """Run a program, and show the time and the fate of each source line."""
    subject = Subject(options)
    args, kwargs = subject.call
    measured = subject.compiled.profile(*args, **kwargs)
    _export(measured, options.html)
    show(measured, sys.stdout)


def run(options: Namespace) -> None:
    """Compile a program, call it, and print what it returns and writes."""
    if options.output is not None and not options.output.endswith((".npy", ".npz")):
        raise UsageError(f"{options.output} must end in .npy or .npz")
    subject = Subject(options)
    (args, kwargs), program = subject.call, subject.kernel().report.original
    if options.check:
        subject.check()
    result = subject.compiled(*args, **kwargs)
    # The arrays among the arguments are inputs, in order, and hidden inputs are not.
    inputs = [x for x in program.inputs if x.type.mutable and x not in program.hidden]
    mutable = np.ndarray, np.random.Generator, np.random.RandomState
    given = [x for x in leaves(subject.inputs()) if isinstance(x, mutable)]
    arrays = {sym: x for sym, x in zip(inputs, given) if isinstance(x, np.ndarray)}
    written = {sym.name: arrays[sym] for sym in written_inputs(program) if sym in arrays}
    if options.output is not None:
        return _save(options.output, result, written)
    if result is not None:
        print(result)
    for name, array in written.items():
        print(f"{name} = {np.array2string(array, prefix=f'{name} = ')}")


def _save(path: str, result: Any, written: dict[str, Any]) -> None:
    values = [
        x for x in leaves(result) if isinstance(x, int | float | complex | np.generic | np.ndarray)
    ]
    returned: dict[str, Any] = {
        f"result{n if len(values) > 1 else ''}": x for n, x in enumerate(values)
    }
    single = list((returned or written).values())
    if path.endswith(".npz"):
        # `savez` takes names as keywords, and `file` is one of its own.
        np.savez(path, **returned, **{f"argument_{name}": x for name, x in written.items()})
    elif len(single) == 1:
        np.save(path, single[0], allow_pickle=False)
    else:
        raise UsageError(f"a .npy file holds one array, but there are {len(single)}; use .npz")


def _transformed(subject: Subject, check: bool = False) -> Report:
    pipeline = Pipeline(subject.passes, verify=True)
    with contextlib.redirect_stdout(sys.stderr):  # A pass may print, and stdout is for the program.
        if check:
            pipeline.check(subject.program, *subject.inputs())
        return pipeline.report(subject.program)


def opt(options: Namespace) -> None:
    """Run passes on a program, and print it as text."""
    to_model = is_model(options.output or "")
    if options.external_data and not to_model:
        raise UsageError("--external-data needs -o FILE.onnx")
    report = _transformed(Subject(options), options.check)
    report = report.showing(diff=options.diff, full=options.full)
    _export(report, options.html)
    has_findings = any(step.result is not None for step in report.steps)
    if options.report or options.diff or has_findings:
        show(report, sys.stderr)
    if to_model:
        onnx_dialect().export(report.program, options.output, external_data=options.external_data)
    elif options.output not in (None, "-"):
        save(report.program, options.output)
    elif is_model(options.program) and _count_of_weights(report.program) > _MOST_WEIGHTS:
        print("graphkit: the weights are cut short; -o FILE.onnx keeps them", file=sys.stderr)
        _emit(f"{format_program(report.program, brief=True)}\n")
    else:
        _emit(f"graphkit {VERSION}\n{report.program}\n")


def _count_of_weights(program: Program) -> int:
    return sum(op.value.size for _, op in program.walk() if isinstance(op, ArrayConst))


def draw(options: Namespace) -> None:
    """Draw a program's graph, as DOT text or as a picture."""
    flags = None if options.flags is None else load_pass(options.flags)
    program = _transformed(Subject(options)).program
    marked = _symbols(program, options.highlight)
    if options.path:
        ends = [_symbol(program, name) for name in options.path]
        path = data_path(program, *ends) or data_path(program, *ends, control=True)
        if path is None:
            raise GraphkitError(f"{ends[0]} does not affect {ends[1]}")
        marked += path
    if flags is not None:
        with contextlib.redirect_stdout(sys.stderr):
            flagged = flags.run(program)
        if not isinstance(flagged, Set | list):
            raise UsageError(f"{options.flags} does not return a set of symbols")
        marked += flagged
    drawn = picture.draw(program, marked, part=_part(program, options))
    if options.output in (None, "-"):
        _emit(drawn.dot)
    else:
        drawn.save(options.output)


def _part(program: Program, options: Namespace) -> list[Sym] | None:
    """What is to be drawn, unless that is everything."""
    part: list[Sym] = []
    if options.between:
        ends = [_symbol(program, name) for name in options.between]
        part += between(program, *ends, control=True)
        if not part:
            raise GraphkitError(f"{ends[0]} does not affect {ends[1]}")
    if centres := _symbols(program, options.around):
        import networkx as nx  # It is slow to import.

        graph = to_networkx(program)
        for edges, centre in itertools.product((graph, graph.reverse(copy=False)), centres):
            part += nx.single_source_shortest_path_length(edges, centre, options.radius)
    return part or None


def _symbols(program: Program, names: str) -> list[Sym]:
    return [_symbol(program, name) for name in names.split(",") if name.strip()]


def _symbol(program: Program, name: str) -> Sym:
    name = name.strip().removeprefix("%")
    if name in program:
        return program[name]
    if name == "return" and program.results:
        return program.results[0]
    hint = suggestion(name, (sym.name for sym in program.body.defined()))
    raise UsageError(f"there is no symbol %{name}" + (hint or "; 'graphkit opt' shows the names"))


def passes(options: Namespace) -> None:
    """List the passes that -p accepts."""
    from rich.table import Column, Table

    from graphkit.passes.report.rendering import plain, section, spaced

    groups = built_in_passes()
    width = max(len(name) for group in groups.values() for name in group)
    sections = []
    for kind, group in groups.items():
        table = Table.grid(Column(min_width=width, no_wrap=True), Column(), padding=(0, 2))
        for name, value in sorted(group.items()):
            sentence = " ".join((inspect.getdoc(value) or "").split()).partition(". ")[0]
            table.add_row(plain(name, "cyan"), plain(sentence.rstrip(".") + "."))
        sections.append(section(kind, table))
    show(spaced(sections), sys.stdout)
