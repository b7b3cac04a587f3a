"""Random Python functions, each on one theme."""

import contextlib
import dataclasses
import itertools
import random
import re

from differential.containers import ContainerWriter
from differential.expressions import ExpressionWriter, Variable
from differential.extremes import ExtremeWriter
from differential.idioms import IdiomWriter
from differential.inputs import PARAMETERS, Profile
from differential.keywords import KeywordWriter
from differential.library import LibraryWriter
from differential.memory_order import MemoryOrderWriter
from differential.mixed_types import MixedTypeWriter
from differential.sparse import SparseWriter
from differential.statements import StatementWriter

# The method that writes a function's statements, and its share of the functions.
THEMES = {
    "general": 42,
    "mixed_types": 16,
    "long_integers": 10,
    "special_powers": 4,
    "special_products": 1,
    "keywords": 16,
    "memory_order": 3,
    "reused_buffer": 1,
    "sparse": 7,
    "containers": 6,
    "library_lists": 8,
    "rewritten_loops": 4,
}


def random_function(seed, theme=None):
    """The source of a function `f`, the profile of its arguments, and its theme."""
    rng = random.Random(seed)
    [drawn] = rng.choices(list(THEMES), THEMES.values())
    theme = theme or drawn
    profile = Profile.draw(rng)
    # Compiling takes most of the time, and many small functions find more than a few long ones.
    longest = rng.choice([200, 250, 300, 300, 350, 400, 400, 500, 900])
    longest *= 2 if theme in ("containers", "rewritten_loops") else 1
    while len(source := with_signature(FunctionWriter(rng, profile).body(theme))) > longest:
        pass
    if "where=" in source:  # With overlap and a cast, NumPy itself changes what `where` leaves out.
        profile = dataclasses.replace(profile, overlap=None)
    return source, profile, theme


def with_signature(lines):
    """A function with this body, which takes the parameters that it mentions."""
    words = set(re.findall(r"(?<![\w.'])\w+", "\n".join(lines)))
    names = [name for name in PARAMETERS if name in words]
    prologue = []
    for size in "nm":
        holders = [name for name in names if size in PARAMETERS[name][1]]
        if size in names and holders and len(names) % 4:  # Now and then a size is passed in.
            names.remove(size)
            axis = PARAMETERS[holders[0]][1].index(size)
            prologue.append(f"{size} = {holders[0]}.shape[{axis}]")
    return f"def f({', '.join(names)}):\n" + "".join(f"    {x}\n" for x in (*prologue, *lines))


class FunctionWriter(
    ExpressionWriter,
    StatementWriter,
    IdiomWriter,
    MixedTypeWriter,
    ExtremeWriter,
    KeywordWriter,
    MemoryOrderWriter,
    SparseWriter,
    ContainerWriter,
    LibraryWriter,
):
    def __init__(self, rng, profile):
        super().__init__(rng, profile)
        self.lines, self.indent = [], 0
        self.numbers = itertools.count()
        self.loops = 0
        self.returns_early = False

    def body(self, theme):
        getattr(self, theme)()
        made = [x.name for x in self.variables if x.name not in PARAMETERS]
        if theme == "general":  # What is not returned may be dead, or live in a buffer.
            made = [name for name in made if self.chance(0.85)]
        if self.returns_early:
            self.line(f"return float({self.scalar('f', 1)})")
        elif made:
            self.line(f"return {', '.join(made)}")
        return self.lines

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    def fresh(self, stem):
        return f"{stem}{next(self.numbers)}"

    def define(self, stem, value, kind, dimensions=(), writable=True):
        name = self.fresh(stem)
        self.line(f"{name} = {value}")
        self.variables.append(Variable(name, kind, dimensions, writable))
        return name

    @contextlib.contextmanager
    def block(self, header, counter=None, loop=False):
        self.line(header + ":")
        outer = self.variables, self.counters, self.loops
        self.variables = [*self.variables]
        self.counters = [*self.counters, counter] if counter else self.counters
        self.indent += 1
        self.loops += loop
        yield
        self.indent -= 1
        self.variables, self.counters, self.loops = outer
