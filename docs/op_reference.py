"""Write op-reference.md from the ops' declarations: `python docs/op_reference.py`."""

import inspect
import re
import sys
from collections import defaultdict
from pathlib import Path

import graphkit as gk
from graphkit import ops
from graphkit.ir.fields import REQUIRED, Field

PAGE = Path(__file__).with_name("op-reference.md")
INTRODUCTION = """\
# Op reference

Each op that `graphkit.ops` and `graphkit.ops.containers` export, as declared.
`python docs/op_reference.py` writes this page.

Fields are in the order that the constructor, `match` and the [text format](ir.md#text) use. `%x` is
an operand, `%x...` any number of operands, `%x?` an optional one, `{x}` a block, and `~x` a mix of
static values and operands. Any other field is a static parameter. After a colon comes the
[constraint](declaring-ops.md#constraints) on an operand, or the type of a parameter.

An op has the fields of its family unless its own are listed. It reads its array operands and gives
a new result, unless the last column says more.
"""
MARKS = {"operand": "%{}", "variadic": "%{}...", "optional": "%{}?", "mixed": "~{}", "param": "{}"}


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def shown(value: object) -> str:
    return value.__name__ if isinstance(value, type) else repr(value)


def describe(op: type[gk.Op], field: Field) -> str:
    if field.kind == "block":
        return f"`{{{field.name}}}`"
    text = MARKS[field.kind].format(field.name)
    if field.kind == "param":  # As it is written, which is the same in every version of Python.
        written = (inspect.get_annotations(cls).get(field.name) for cls in op.__mro__)
        text += f": {next(filter(None, written))}"
    elif field.constraint is not None:
        text += f": {shown(field.constraint)}"
    if field.default is not REQUIRED and field.kind != "optional":
        text += f" = {shown(field.default)}"
    return f"`{text}`"


def notes(op: type[gk.Op]) -> list[str]:
    found = [] if op.result is None else [f"gives `{op.result!r}`"]
    for verb, flag in ("writes", "writes"), ("may alias", "aliased"):
        if names := [f"`{field.name}`" for field in op.fields if getattr(field, flag)]:
            found.append(f"{verb} {', '.join(names)}")
    found += [f"requires that {relation.relation}" for relation in op.relations]
    found += [trait for trait in ("observable", "commutative") if getattr(op, trait)]
    return found + ["has a lowering"] * (op.lower is not gk.Op.lower)


def row(op: type[gk.Op], public: list[type[gk.Op]]) -> str:
    family = next((base for base in op.__mro__[1:] if base in public), None)
    inherits = family is not None and family.fields == op.fields
    cells = [
        f"`{op.__name__}`",
        f"`{family.__name__}`" if family else "",
        "" if inherits else ", ".join(describe(op, field) for field in op.fields),
        op.__doc__ or "",
        "; ".join(notes(op)),
    ]
    return f"| {' | '.join(map(cell, cells))} |"


def summary(thing: object) -> str:
    return (thing.__doc__ or "").partition("\n\n")[0]


def page() -> str:
    things = [getattr(x, name) for x in (ops, ops.containers) for name in sorted(x.__all__)]
    public = [x for x in things if isinstance(x, type) and issubclass(x, gk.Op)]
    modules = defaultdict(list)
    for op in public:
        title = op.__module__.replace("containers.", "containers: ").rpartition(".")[2]
        modules[title, op.__module__].append(op)
    lines = [INTRODUCTION]
    for (name, module), members in sorted(modules.items()):
        lines += [f"## {name.replace('_', ' ').capitalize()}\n", summary(sys.modules[module]), ""]
        lines += ["| Op | Family | Fields | Meaning | Notes |", "|---|---|---|---|---|"]
        lines += [*(row(op, public) for op in members), ""]
        functions = [x for x in things if inspect.isfunction(x) and home(x) == module]
        if functions:
            lines += [f"Emitted by {', '.join(map(call, functions))}.", ""]
    return "\n".join(lines)


def home(function: object) -> str:
    """The module of the ops that a function emits."""
    return (ops.Call if function is ops.call else function).__module__


def call(function: object) -> str:
    signature = inspect.signature(function)
    empty = inspect.Parameter.empty
    parameters = [
        parameter.replace(annotation=empty) for parameter in signature.parameters.values()
    ]
    bare = str(signature.replace(parameters=parameters, return_annotation=empty))
    bare = re.sub(r"<function .*? at 0x\w+>", "...", bare.replace(repr(float), "float"))
    return f"`ops.{function.__name__}{bare}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
