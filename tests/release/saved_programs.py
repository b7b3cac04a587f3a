"""The programs in `version1/`, and how they were saved. With the first release installed:

python tests/release/saved_programs.py
"""

import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import numpy as np

import graphkit as gk

HERE = Path(__file__).parent
PIPELINES = ("staged", "numpy", "exact", "c")
PUBLIC = ["", ".ops", ".analyzers", ".transformers", ".transformers.loops", ".backends"]
PUBLIC += [".backends.c", ".testing"]


def normalised(a, x):
    centred = a - a.mean(axis=1, keepdims=True)
    return centred / np.sqrt((centred * centred).sum(axis=1, keepdims=True) + x[0])


def library_calls(a, x):
    joined = np.concatenate([np.roll(x, 1), np.sort(a[0])])
    counts, edges = np.histogram(joined, 4)
    return np.pad(joined, 2)[1:] * 2.0, counts + edges[1:]


def product(a, x):
    out = np.zeros(a.shape[0])
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += a[i, j] * x[j]
    return out


def recurrence(a, x):
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = x[j] * a[i, j] + 0.5 * a[i, j - 1]


def first_large(a, x):
    for i in range(x.shape[0]):
        if x[i] > 0.99:
            return i
    return -1


def halvings(a, x):
    out = np.zeros(x.shape[0], np.int64)
    for i in range(x.shape[0]):
        value = x[i] * 100
        while value > 1:
            value /= 2
            out[i] += 1
    return out


def binned(a, x):
    counts = np.zeros(8)
    for i in range(x.shape[0]):
        if x[i] > 0.25:
            counts[int(x[i] * 8)] += a[0, i]
    return counts


def swapped(a, x):
    old, new = x.copy(), x.copy()
    for _ in range(a.shape[0]):
        for i in range(1, x.shape[0] - 1):
            new[i] = 0.5 * (old[i - 1] + old[i + 1])
        old, new = new, old
    return old.sum()


FUNCTIONS = [normalised, library_calls, product, recurrence, first_large, halvings, binned, swapped]


def arguments():
    draw = np.random.default_rng(0)
    return draw.random((30, 400)), draw.random(400)


def save_programs():
    for at, function in enumerate(FUNCTIONS):
        types = (gk.f64[30, 400], gk.f64[400]) if at % 2 else (gk.f64[None, None], gk.f64[None])
        staged = gk.stage(function, *types)
        options = {"numpy": {}, "exact": {"exact": True}, "c": {"backend": "c"}}
        for name in PIPELINES:
            program = staged if name == "staged" else gk.compile(staged, **options[name]).program
            gk.save(program, HERE / "version1" / f"{function.__name__}.{name}.gk")


def parameters(value):
    """As in a `def`, with `=` for a default. None if it cannot be called or does not say."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    stars = {
        "VAR_POSITIONAL": "*",
        "VAR_KEYWORD": "**",
        "KEYWORD_ONLY": ":",
        "POSITIONAL_ONLY": "/",
    }
    return " ".join(
        stars.get(x.kind.name, "") + x.name + "=" * (x.default is not x.empty) for x in found
    )


def interface(manual):
    """The parameters of each public name, of its members, and of what the manual imports."""
    names = [
        (f"graphkit{x}", name) for x in PUBLIC for name in import_module(f"graphkit{x}").__all__
    ]
    for module, imported in re.findall(r"^from (graphkit\S*) import ([\w, ]+)$", manual, re.M):
        names += [(module, name) for name in imported.split(", ")]
    found = {}
    for module, name in names:
        value = getattr(import_module(module), name)
        is_own = getattr(value, "__module__", "").startswith("graphkit")
        found[f"{module}:{name}"] = parameters(value) if is_own else None
        for member in vars(value) if is_own and isinstance(value, type) else ():
            if not member.startswith("_") and not hasattr(gk.Op if is_op(value) else 0, member):
                own = getattr(value, member)
                found[f"{module}:{name}.{member}"] = (
                    parameters(own) if inspect.isroutine(own) else None
                )
    return found


def is_op(cls):
    return issubclass(cls, gk.Op) and cls is not gk.Op


def save_interface():
    root = Path(gk.__file__).parents[1]
    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("docs/examples/*.py")]
    found = interface("\n".join(page.read_text("utf-8") for page in pages))
    classes = " ".join(sorted(gk.ir.registry.names()))
    text = json.dumps({"names": found, "classes": classes}, indent=0, sort_keys=True)
    (HERE / "version1" / "interface.json").write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    save_programs()
    save_interface()
