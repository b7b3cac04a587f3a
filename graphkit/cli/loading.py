"""Finding what the command line names: Python files, programs and passes."""

from __future__ import annotations

import ast
import codecs
import contextlib
import difflib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from graphkit import analyzers, transformers
from graphkit.driver import standard_pipeline
from graphkit.ir import GraphkitError, Program
from graphkit.ir.hints import signature_of
from graphkit.passes import Pass, Pipeline, analyze
from graphkit.text import load, parse
from graphkit.transformers import loops, vectorize

_PASS = re.compile(r"(?P<name>.*?[\w-])\s*(?P<arguments>\([^:]*\))?", re.DOTALL)


class UsageError(GraphkitError):
    """The command was asked for wrongly."""


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 1)
    return f"; did you mean {close[0]}?" if close else ""


def import_file(name: str) -> ModuleType:
    """Run a Python file as a module, once. Like a script, it can import the files beside it."""
    path = Path(name).resolve()
    if not path.is_file():
        raise UsageError(f"{name}: there is no such file")
    module_name = path.stem.replace(".", "_")
    while module_name in sys.modules or module_name in sys.stdlib_module_names:
        if getattr(sys.modules.get(module_name), "__file__", None) == str(path):
            return sys.modules[module_name]
        module_name += "_"
    loader = SourceFileLoader(module_name, str(path))
    spec = importlib.util.spec_from_file_location(module_name, path, loader=loader)
    if spec is None or not _is_python(name):
        raise UsageError(f"{name} is not a .py file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Last, so that a `random.py` there breaks no library.
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may be a pipe.
            loader.exec_module(module)
    except SystemExit:
        hint = 'put its script part under `if __name__ == "__main__":`'
        raise UsageError(f"{name} exits when it is imported; {hint}") from None
    return module


def _is_python(name: str) -> bool:
    return name.lower().endswith(".py")


def _attribute(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    found: Any = import_file(file)
    for part in name.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{file} has no {name!r}{suggestion(part, dir(found))}")
        found = getattr(found, part)
    return found


def is_model(name: str) -> bool:
    return name.lower().endswith(".onnx")


def onnx_dialect() -> ModuleType:
    if importlib.util.find_spec("onnx") is None:
        raise GraphkitError("ONNX models need the onnx package, which graphkit's onnx extra brings")
    return importlib.import_module("graphkit.onnx")


def load_program(name: str, dims: Mapping[str, int]) -> Program | Callable[..., Any]:
    if is_model(name):
        model: Program = onnx_dialect().load(name, dims=dims)
        return model
    if dims:
        raise UsageError(f"--dim is for ONNX models, and {name} is not one")
    if name == "-":
        data = sys.stdin.buffer.read()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            return parse(data.decode("utf-16" if is_wide else "utf-8-sig"))
        except UnicodeDecodeError as error:
            raise UsageError(f"standard input is not UTF-8 text: {error.reason}") from None
    if _is_python(name):
        raise UsageError(f"say which function to take, as in {name}:function")
    if not _is_python(name.rpartition(":")[0]):
        return load(name)
    found = _attribute(name)
    if not isinstance(found, Program) and (not callable(found) or isinstance(found, type)):
        raise UsageError(f"{name} is not a function or a Program")
    return found


class _Analysis(Pass):
    """An analysis that is a function of a program, as a step of a pipeline."""

    def __init__(self, analyzer: Callable[[Program], Any]) -> None:
        self.name, self.analyzer = analyzer.__name__, analyzer

    def process(self, program: Program) -> Any:
        return analyze(program, self.analyzer)


def built_in_passes(for_models: bool = True) -> dict[str, dict[str, Any]]:
    """By kind and then by name, all that `-p` accepts. Those `for_models` are slow to import."""
    modules: dict[str, tuple[ModuleType, ...]] = {
        "Transformers": (transformers, vectorize),
        "Loop-level transformers": (loops,),
        "Analyzers": (analyzers,),
    }
    if for_models and importlib.util.find_spec("onnx") is not None:
        modules["Transformers of ONNX models"] = (onnx_dialect(),)
    found = {
        kind: {
            name: value
            for module in group
            for name in module.__all__
            if _is_pass(value := getattr(module, name)) or _is_analysis(value)
            if not inspect.isabstract(value)
        }
        for kind, group in modules.items()
    }
    return {"Pipelines": {"standard": standard_pipeline}, **found}


def _is_pass(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Pass)


def _is_analysis(value: Any) -> bool:
    if not isinstance(value, type) or "__rich__" not in vars(value):
        return False
    parameters = signature_of(value).parameters.values()
    return [x.name for x in parameters if x.default is x.empty] == ["program"]


def load_passes(lists: Iterable[str]) -> Pipeline:
    return Pipeline([load_pass(item) for text in lists for item in _split(text)])


def _split(text: str) -> Iterator[str]:
    """At the commas that are not between parentheses."""
    depth = start = 0
    for at, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            yield text[start:at]
            start = at + 1
    yield text[start:]


def load_pass(text: str) -> Pass:
    """`Name`, `file.py:Name`, or either with literal arguments, as in `Unroll(limit=4)`."""
    match = _PASS.fullmatch(text.strip())
    if match is None:
        raise UsageError(f"expected a pass such as DeadCode or 'Unroll(limit=4)', not {text!r}")
    name = match["name"]
    found = _attribute(name) if ":" in name else _built_in(name)
    if isinstance(found, Pass) or _is_analysis(found):
        if match["arguments"]:
            raise UsageError(f"{name} takes no arguments")
        return found if isinstance(found, Pass) else _Analysis(found)
    args, kwargs = _literal_arguments(name, match["arguments"] or "()")
    try:
        made = found(*args, **kwargs) if callable(found) else found
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot make the pass {text.strip()}: {error}") from error
    if not isinstance(made, Pass):
        raise UsageError(f"{name} is not a pass")
    return made


def _built_in(name: str) -> Any:
    for groups in map(built_in_passes, (False, True)):
        known = {key: value for group in groups.values() for key, value in group.items()}
        for key, value in known.items():
            if key.lower() == re.sub("[-_]", "", name).lower():
                return value
    hint = suggestion(name, known) or "; 'graphkit passes' lists them, and yours is file.py:Class"
    raise UsageError(f"there is no pass {name!r}{hint}")


def _literal_arguments(name: str, text: str) -> tuple[list[Any], dict[str, Any]]:
    with contextlib.suppress(SyntaxError, ValueError, TypeError):
        call = ast.parse(f"f{text}", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            named = {str(x.arg): ast.literal_eval(x.value) for x in call.keywords}
            return [*map(ast.literal_eval, call.args)], named
    raise UsageError(f"the arguments of {name} must be Python literals, not {text}")
