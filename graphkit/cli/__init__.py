"""The `graphkit` command: its options, and how its mistakes are reported."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

import graphkit
from graphkit.cli import bench, commands
from graphkit.cli.loading import UsageError
from graphkit.ir import GraphkitError
from graphkit.passes.report.document import visible

__all__ = ["main"]

_ARGUMENTS = (
    "a Python literal, a .npy file, or a type such as 'f64[512,512]' for random data; "
    "write name=ARG for a keyword"
)
_NEGATIVE = re.compile(r"-(\.?\d|inf$|nan$)")


class _CommandLine(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 if it failed, 2 if it was asked for wrongly."""
    # argparse takes -1e-3 for an option, unless a space hides the sign.
    words = [" " * bool(_NEGATIVE.match(x)) + x for x in (sys.argv[1:] if argv is None else argv)]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        top, parsers = _parsers()
        if words and words[0] in parsers:
            options = parsers[words[0]].parse_intermixed_args(words[1:])
        else:
            options = top.parse_args(words)
        options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if "--traceback" in words:
            raise
        print(f"graphkit: {_one_line(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return visible(f"{error.filename}: {error.strerror}").replace("\n", " ")
    # Indented lines hold a source line or a hint. After those come windows on the IR.
    first, *rest = str(error).strip().splitlines() or [""]
    if isinstance(error, graphkit.UnsupportedError):
        place = f"{error.location}: " if error.location else ""
        hint = error.hint.strip().partition("\n")[0]
        first = f"{place}{error.args[0]}" + f". {hint}" * bool(hint)
    elif not isinstance(error, graphkit.ParseError):
        first += "".join(f" ({line.strip().rstrip(':')})" for line in rest[:1] if line.strip())
    if not isinstance(error, GraphkitError):
        first = f"{_users_line(error)}{type(error).__name__}: {first}"
    return visible(" ".join(first.split()))


def _users_line(error: Exception) -> str:
    """The last place in the traceback that is in a file of the user's own."""
    import sysconfig

    package = os.path.dirname(graphkit.__file__)
    libraries = ("<", package, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    return f"{os.path.basename(own[-1].filename)}:{own[-1].lineno}: " if own else ""


def _parsers() -> tuple[_CommandLine, dict[str, _CommandLine]]:
    top = _CommandLine(
        prog="graphkit", description="Compile, inspect and transform NumPy programs."
    )
    top.add_argument("--version", action="version", version=f"graphkit {graphkit.__version__}")
    choices = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], None], *groups: str) -> _CommandLine:
        summary = (run.__doc__ or "").partition("\n")[0]
        parser = choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=run)
        _add_shared(parser, groups)
        return parser

    explain = command("explain", commands.explain, "program", "compiler", "report")
    explain.add_argument("--code", action="store_true", help="show the generated code")

    profile = command("profile", commands.profile, "program", "compiler")
    profile.add_argument("--html", metavar="FILE", help="also write the report as HTML")

    run = command("run", commands.run, "program", "compiler")
    run.add_argument("--check", action="store_true", help="compare with the plain function first")
    run.add_argument("-o", "--output", metavar="FILE", help="save the result as .npy or .npz")

    opt = command("opt", commands.opt, "program", "report")
    opt.add_argument("--report", action="store_true", help="say on stderr what each pass did")
    opt.add_argument("--check", action="store_true", help="run the program after each pass")
    opt.add_argument("-o", "--output", metavar="FILE", help="write a .gk or .onnx file")
    opt.add_argument(
        "--external-data", action="store_true", help="put a model's weights in FILE.data"
    )

    draw = command("draw", commands.draw, "program")
    draw.add_argument("--path", nargs=2, metavar=("FROM", "TO"), help="highlight a data path")
    draw.add_argument("--highlight", metavar="NAME,...", default="", help="highlight symbols")
    draw.add_argument("--flags", metavar="PASS", help="highlight what a FlagPropagation flags")
    draw.add_argument("--between", nargs=2, metavar=("FROM", "TO"), help="draw only that part")
    draw.add_argument("--around", metavar="NAME,...", default="", help="draw only what is near")
    draw.add_argument(
        "--radius", type=_at_least(0), default=3, metavar="N", help="of --around (default: 3)"
    )
    draw.add_argument("-o", "--output", metavar="FILE", help="write .dot, .svg, .png or .pdf")

    timing = command("bench", bench.bench, "program", "compiler")
    timing.add_argument(
        "--repeat", type=_at_least(1), default=5, metavar="N", help="calls of each (default: 5)"
    )
    command("passes", commands.passes)
    return top, dict(choices.choices)


def _add_shared(parser: _CommandLine, groups: Sequence[str]) -> None:
    add = parser.add_argument
    if "program" in groups:
        add("program", metavar="PROGRAM", help="file.py:function, a .gk or .onnx file, or -")
        add("args", nargs="*", default=[], metavar="ARG", help=_ARGUMENTS)
        add(
            *("-p", "--passes"),
            action="append",
            default=[],
            metavar="PASS,...",
            help="passes to run first: names from 'graphkit passes', or file.py:Class",
        )
        add(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="FILE.py",
            help="load a file that declares ops or types",
        )
        add(
            "--dim",
            dest="dims",
            action="append",
            default=[],
            type=_dimension,
            metavar="NAME=N",
            help="fix a named dimension of an ONNX model",
        )
        add("--seed", type=_at_least(0), default=0, metavar="N", help="of random data (default: 0)")
        add("--traceback", action="store_true", help="show an error in full")
    if "compiler" in groups:
        add("--backend", choices=["auto", "numpy", "c"], help="default: auto for a function")
        add("--exact", action="store_true", default=None, help="keep the order of sums")
        add("--threads", type=_at_least(1), metavar="N", help="default: the usable CPUs")
    if "report" in groups:
        add("--diff", action="store_true", help="show what each pass did to the IR")
        add("--full", action="store_true", help="elide nothing")
        add("--html", metavar="FILE", help="also write the report as HTML")


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected NAME=N, such as batch=8, not {text!r}")
    return name, _at_least(0)(size)


def _at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            problem = f"expected a whole number of at least {least}, not {text.strip()!r}"
            raise argparse.ArgumentTypeError(problem)
        return int(text)

    return convert
