"""The function that checks a call against one compiled kernel, and makes it if it fits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit.backends import NumPyBackend, Options
from graphkit.driver.kernel import Kernel
from graphkit.frontend.staging import Staged
from graphkit.ir import Array, PassError
from graphkit.ir.calling import Overlaps, refuse_overlap
from graphkit.ir.sharing import may_overlap

MISS: Any = object()
Entry = Callable[..., Any]


def entry_for(staged: Staged, kernel: Kernel) -> Entry:
    """`entry(args, kwargs)` gives the values of the kernel's inputs, or MISS.

    On other arguments a test may raise anything, as when an attribute is gone, and that is a miss.
    On those that were staged it is a fault, which `entry(args, kwargs, ())` lets through.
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
    source = "\n    ".join(
        ["def entry(args, kwargs, misses=Exception):", *lines, f"return ({values})"]
    )
    namespace = {"MISS": MISS, "may_overlap": may_overlap, "refuse_overlap": refuse_overlap}
    exec(
        compile(source, f"<graphkit entry of {program.name}>", "exec"),
        namespace | outside.constants,
        namespace,
    )
    return namespace["entry"]  # type: ignore[no-any-return]


def _overlap_tests(staged: Staged, kernel: Kernel, variables: dict[int, str]) -> list[str]:
    program = staged.program
    matters = Overlaps(program, kernel.program)
    arrays = [sym for sym in program.inputs if isinstance(sym.type, Array)] if matters.pairs else []
    lines = [f"owns_{variables[x.id]} = {variables[x.id]}.flags.owndata" for x in arrays]
    declared = {frozenset(pair) for pair in program.overlaps}
    for pair in matters.pairs:
        a, b = (variables[sym.id] for sym in pair)
        test = f"may_overlap({a}, {b})"
        if all(isinstance(sym.type, Array) for sym in pair):
            test = f"({a} is {b} if owns_{a} and owns_{b} else {test})"
        lines.append(f"if {'not ' * (frozenset(pair) in declared)}{test}: return MISS")
    for sym in matters.written:
        name = variables[sym.id]
        lines.append(f"if not {name}.flags.forc: refuse_overlap({name}, {sym.name!r})")
    return lines
