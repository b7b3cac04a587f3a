"""The function that checks a call against one compiled kernel, and makes it if it fits."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from graphkit.backends import NumPyBackend, Options
from graphkit.driver.kernel import Kernel
from graphkit.frontend.staging import Staged
from graphkit.ir import Array, PassError
from graphkit.ir.calling import Overlaps, refuse_overlap
from graphkit.ir.sharing import may_overlap
from graphkit.ops.containers import Collection

MISS: Any = object()
Entry = Callable[..., Any]


class Entries(NamedTuple):
    values: Entry
    """`values(args, kwargs)` gives the values of the kernel's inputs, or MISS.

    On other arguments a test may raise anything, as when an attribute is gone, and that is a miss.
    On those that were staged it is a fault, which `values(args, kwargs, ())` lets through.
    """
    call: Entry
    """Takes the user's own arguments, and runs the kernel if they fit."""


def entries_for(
    staged: Staged, kernel: Kernel, count: int, otherwise: Entry, switch: Any
) -> Entries:
    """For calls with `count` positional arguments.

    `call` hands over to `otherwise(args, kwargs)` on a miss, or unless `switch.enabled`.
    """
    outside, program = staged.outside, staged.program
    variables = {sym.id: variable for sym, variable in outside.inputs.items()}
    added = [sym.name for sym in kernel.program.inputs if sym.id not in variables]
    if added:
        raise PassError(f"jit has no value for the input {added[0]}, which a pass added")
    tests = list(outside.lines)
    if staged.guards is not None:
        guards = NumPyBackend().build(staged.guards, Options()).function
        tests.append(f"{outside.constant(guards)}({', '.join(outside.inputs.values())})")
    lines = ["try:", *(f"    {line}" for line in tests), "except misses: return MISS"]
    lines += _overlap_tests(staged, kernel, variables)
    values = "".join(f"{variables[sym.id]}, " for sym in kernel.program.inputs)
    finding = ["def entry(args, kwargs, misses=Exception):", *lines, f"return ({values})"]
    source = "\n".join("\n    ".join(x) for x in (finding, _calling(lines, values, count)))
    namespace = {"MISS": MISS, "may_overlap": may_overlap, "refuse_overlap": refuse_overlap}
    namespace |= {"run": kernel.function, "otherwise": otherwise, "switch": switch}
    functions: dict[str, Any] = {}
    code = compile(source, f"<graphkit entry of {program.name}>", "exec")
    exec(code, namespace | outside.constants | {"misses": Exception}, functions)
    return Entries(functions["entry"], functions["call"])


def _calling(tests: list[str], values: str, count: int) -> list[str]:
    """The same tests on named parameters, since a small call would feel each tuple and frame."""
    names = [f"x{at}" for at in range(count)]
    fits = f"{names[-1]} is not MISS and not args" if names else "not args"
    body = []
    for line in tests:
        line = re.sub(r"^( *if not \()len\(args\) == \d+", rf"\1{fits} and switch.enabled", line)
        line = re.sub(r"^( *v\d+ = )args\[(\d+)\]", r"\1x\2", line)
        body.append(f"    {re.sub('return MISS$', 'break', line)}")
    given = f"(*[x for x in ({''.join(f'{x}, ' for x in names)}) if x is not MISS], *args)"
    parameters = "".join(f"{x}=MISS, " for x in names) + "/, " * bool(names)
    return [
        f"def call({parameters}*args, **kwargs):",
        "while True:",
        *body,
        f"    return run({values})",
        f"return otherwise({given}, kwargs)",
    ]


def _overlap_tests(staged: Staged, kernel: Kernel, variables: dict[int, str]) -> list[str]:
    program = staged.program
    matters = Overlaps(program, kernel.program)
    arrays = [sym for sym in program.inputs if isinstance(sym.type, Array)] if matters.pairs else []
    lines = [f"owns_{variables[x.id]} = {variables[x.id]}.flags.owndata" for x in arrays]
    declared = {frozenset(pair) for pair in program.overlaps}
    for pair in matters.pairs:
        if any(isinstance(sym.type, Collection) for sym in pair):
            continue  # Staging has guarded on which are the same, and allows for what they hold.
        a, b = (variables[sym.id] for sym in pair)
        test = f"may_overlap({a}, {b})"
        if all(isinstance(sym.type, Array) for sym in pair):
            test = f"({a} is {b} if owns_{a} and owns_{b} else {test})"
        lines.append(f"if {'not ' * (frozenset(pair) in declared)}{test}: return MISS")
    for sym in matters.written:
        name = variables[sym.id]
        lines.append(f"if not {name}.flags.forc: refuse_overlap({name}, {sym.name!r})")
    return lines
