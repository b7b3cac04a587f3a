"""What the first release promised: its public names and parameters, and the files that it saved."""

import functools
import json
import subprocess
import sys
from importlib import import_module

import pytest
from release.saved_programs import FUNCTIONS, HERE, PIPELINES, arguments, parameters

import graphkit as gk
from graphkit.ir import registry
from graphkit.passes.check.compare import difference, observe

RELEASED = json.loads((HERE / "version1" / "interface.json").read_text("utf-8"))


def takes_the_same_calls(old, new):
    """Whether parameters keep their places, names and defaults, and new ones are optional."""
    old, new = old.split(), new.split()
    by_position = [x for x in old if x[0] not in ":*"]
    for before, after in zip(by_position, new + [""] * len(by_position)):
        same_name = before[0] == "/" or before.rstrip("=") == after.rstrip("=")
        if after[:1] in ":*" or not same_name or before.count("=") > after.count("="):
            return False
    rest = {x.lstrip(":") for x in new[len(by_position) :]}
    named = {x.lstrip(":") for x in old if x[0] == ":"}
    return (
        all(x in rest or x + "=" in rest for x in named)
        and {x.count("*") for x in old} - {0} <= {x.count("*") for x in new}
        and all(x in named or x[-1] == "=" or x[0] == "*" for x in rest)
    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a b= :c=", "a b= d= :c= :e=", True),
        ("/a *rest", "/b *others", True),
        ("a b", "b a", False),
        ("a b=", "a b", False),
        ("a", "a b", False),
        ("a :c=", "a", False),
        ("a *rest", "a", False),
    ],
)
def test_the_comparison_of_parameters(old, new, expected):
    assert takes_the_same_calls(old, new) == expected


def test_names_and_parameters_are_kept():
    changed = {}
    for key, old in RELEASED["names"].items():
        module, path = key.split(":")
        try:
            value = functools.reduce(getattr, path.split("."), import_module(module))
        except AttributeError:
            changed[key] = "missing"
            continue
        new = parameters(value)
        if old is not None and (new is None or not takes_the_same_calls(old, new)):
            changed[key] = old, new
    assert changed == {}


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_saved_file_loads_whole_and_runs(function, pipeline):
    path = HERE / "version1" / f"{function.__name__}.{pipeline}.gk"
    program = gk.load(path)
    assert f"graphkit 1\n{program}\n" == path.read_text("utf-8")
    expected = observe(function, arguments())
    for backend in "numpy", "c":
        found = observe(gk.compile(program, backend=backend), arguments())
        assert difference(expected, found, rtol=1e-9) is None


def test_a_file_of_the_c_pipeline_loads_with_nothing_imported():
    script = "import sys, graphkit as gk; [gk.load(path) for path in sys.argv[1:]]"
    paths = sorted(HERE.glob("version1/*.c.gk"))
    assert "Native(" in paths[0].read_text("utf-8")
    subprocess.run([sys.executable, "-c", script, *paths], check=True, cwd=HERE.parents[1])


def test_no_later_class_takes_a_name_from_a_users_saved_class(monkeypatch):
    import_module("graphkit.backends.c")
    own = {
        name: {key: cls for key, cls in classes.items() if key.startswith("graphkit.")}
        for name, classes in registry._CLASSES.items()
    }
    monkeypatch.setattr(registry, "_CLASSES", own)  # Without the ops of other tests.
    later = sorted({name for name in own if own[name]} - set(RELEASED["classes"].split()))
    assert "Extent" in later
    for name in later:
        (ours,) = registry.candidates(name)
        theirs = type(name, (gk.Op,), {"result": gk.index, "__module__": "dialect"})
        program = gk.parse(f"program f() {{\n  %x = {name}() : index\n  return %x\n}}")
        assert type(program.results[0].op) is theirs
        assert registry.candidates(registry.name_of(ours)) == [ours]


EDITS = [
    ("recurrence", r"Sub\(%j, %\w+\)", "Mul(%j, %t5)"),
    ("recurrence", r"Const\(400\)", "Const(4000000000)"),
    ("product", r"Get\((%\w+), \((%\w+), %\w+\)\)", r"Get(\1, (\2, 4000000000))"),
    ("swapped", r"Const\(399\)", "Const(4000000000)"),
]


@pytest.mark.parametrize(("name", "pattern", "replacement"), EDITS)
@pytest.mark.parametrize("pipeline", ["None", "gk.Pipeline([])"])
def test_an_edited_native_block_raises(name, pattern, replacement, pipeline):
    script = f"""
import re, sys
sys.path.insert(0, {str(HERE)!r})
import graphkit as gk, saved_programs

head, native = open({str(HERE / "version1" / f"{name}.c.gk")!r}).read().split("Native(", 1)
edited = re.sub({pattern!r}, {replacement!r}, native)
assert edited != native
kernel = gk.compile(gk.parse(head + "Native(" + edited), backend="c", pipeline={pipeline})
assert "in C:" in kernel.source
kernel(*saved_programs.arguments())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=HERE.parents[1]
    )
    assert done.returncode == 1 and "IndexError" in done.stderr, done.stderr
