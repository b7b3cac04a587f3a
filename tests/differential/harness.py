"""Running one random function plainly, interpreted and compiled, and comparing the three."""

import dataclasses
import functools
import linecache
import math
import os
import random
import re
import time
import traceback
from collections import Counter
from typing import NamedTuple

import numpy as np
from differential import budgets
from differential.freedoms import Judgement
from differential.inputs import draw_growing_sizes, draw_sizes, make_arguments
from differential.sources import random_function
from differential.targets import Settings, optimizations
from differential.timing import fatal_after, within
from differential.workers import DiedError
from differential.writes import extra_write

import graphkit as gk
from graphkit.frontend.policy import Policy
from graphkit.frontend.staging import stage_call
from graphkit.ir.trees import leaves
from graphkit.passes.check.compare import observe

FILE = "<random function>"
PLAIN_SECONDS = 0.5
KERNEL_SECONDS = 2
KERNEL_SLOWDOWN = 300
"""Tiny tiles are slow, so a kernel also gets this many times what the plain function took."""
MOST_INTERPRETED = 36
"""The interpreter is slow, so it gets one call with at most this n * m, and those that fail."""


class Call(NamedTuple):
    sizes: tuple
    seed: int
    layouts: bool = True


class Failure(NamedTuple):
    """`kind` says where it went wrong, and stays the same while the case is reduced."""

    kind: str
    detail: str
    call: Call | None


class EverySizeDynamic(Policy):
    def shape(self, path, shape):
        return (None,) * len(shape)


@functools.lru_cache(1)
def _define(source):
    linecache.cache[FILE] = (0, None, source.splitlines(keepends=True), FILE)
    namespace = {"np": np, "math": math}
    exec(compile(source, FILE, "exec"), namespace)
    return namespace["f"]


@dataclasses.dataclass(frozen=True)
class Trial:
    """A function, the calls to make, and how to compile it."""

    source: str
    profile: object
    theme: str
    calls: tuple
    settings: Settings
    dynamic: bool
    through_jit: bool = False
    """Call it as a user does, so that `jit` chooses what is static and what may overlap."""
    budgets: tuple = ()
    """Which of "memory" and "work" to measure at a large size."""

    @classmethod
    def draw(cls, seed, backend, theme=None, budgets=()):
        rng = random.Random(f"trial {seed}")
        source, profile, theme = random_function(seed, theme)
        dynamic, through_jit = rng.random() < 0.5, rng.random() < 0.08
        if through_jit and dynamic:
            sizes = draw_growing_sizes(rng, source)
        elif dynamic:
            sizes = [draw_sizes(rng, source) for _ in range(3)]
        else:
            sizes = [draw_sizes(rng, source)] * 2
        calls = tuple(Call(size, 4 * seed + k) for k, size in enumerate(sizes))
        # A wrong type may change only the last digits, which need no excuse from an exact kernel.
        settings = Settings.draw(rng, backend, profile.rough or theme == "mixed_types")
        if max(map(math.prod, sizes)) > 500:
            settings = settings.coarser()
        if rng.random() > (0.25 if theme == "sparse" else 0.02):
            budgets = ()
        return cls(source, profile, theme, calls, settings, dynamic, through_jit, budgets)

    @property
    def function(self):
        return _define(self.source)

    def arguments(self, call):
        code = self.function.__code__
        return make_arguments(self.profile, code.co_varnames[: code.co_argcount], *call)

    def stage(self, args):
        return self._staged(args).program

    def _staged(self, args):
        policy = EverySizeDynamic() if self.dynamic and not self.through_jit else Policy()
        return stage_call(self.function, args, {}, policy)

    def run_in(self, worker):
        """What happened, counted, and the first failure or None."""
        try:
            return worker.call(self._counted_run)
        except DiedError as error:
            return Counter(), Failure(str(error), "", None)

    def _counted_run(self):
        tally, start = Counter(), _processor_seconds()
        failure = self._run(tally)
        tally["seconds"] = _processor_seconds() - start
        return tally, failure

    def _run(self, tally):
        staged, remembering = None, _Remembering()
        jitted = self.through_jit and gk.jit(self.function, **self.settings.options())
        for call in self.calls:
            args = self.arguments(call)
            try:
                if jitted:
                    kernel = jitted.kernel(*args)
                elif staged is None or staged.guards is not None:  # It may be for other values.
                    staged = self._staged(args)
                    kernel = gk.compile(staged.program, **self.settings.options())
                if call is self.calls[0]:
                    gk.verify(kernel.report.original)
                    tally.update(optimizations(kernel.report.original, kernel))
            except Exception as error:
                return self._not_compiled(error, call, tally)
            run = functools.partial(remembering.call, jitted or kernel)
            if failure := self._compare(kernel, run, call, args, tally):
                return failure
        if remembering.overwrote_a_result():
            return Failure("a later call changed an earlier result", "", call)
        return self._measure(tally) if self.budgets else None

    def _not_compiled(self, error, call, tally):
        plain = within(PLAIN_SECONDS, observe, self.function, self.arguments(call))
        if isinstance(error, gk.UnsupportedError):
            reason = re.sub(r"np\.[\w.]+|(?<=result of )\w+|[a-z]*[0-9]+", "_", error.args[0])
            kind = f"refused: {reason.partition(': ')[0][:50]}"
            # A form of a NumPy call may be refused. All else that Python can run must compile.
            if self.theme not in ("keywords", "library_lists") and plain and not plain.error:
                return Failure(kind, str(error), call)
            tally[kind] += 1
            return None
        if plain and plain.error and isinstance(error, type(plain.error)):
            tally["raise when compiling, as when called"] += 1
            return None
        cause = error.__cause__ or error
        place = traceback.extract_tb(cause.__traceback__)[-1]
        kind = f"compiling raised {type(cause).__name__} in {place.name}"
        return Failure(kind, "".join(traceback.format_exception(cause, limit=-3)), call)

    def _compare(self, kernel, run, call, args, tally):
        start = time.process_time()
        if (expected := within(PLAIN_SECONDS, observe, self.function, args)) is None:
            tally["too slow in Python"] += 1
            return None
        with fatal_after(KERNEL_SECONDS + KERNEL_SLOWDOWN * (time.process_time() - start)):
            actual = observe(run, args)
        is_its_own = self.through_jit or call is self.calls[0]
        if isinstance(actual.error, gk.GuardError) and not is_its_own:
            tally["with arguments that need another kernel"] += 1
            return None
        tally["calls"] += 1
        tally["calls that raise"] += expected.error is not None

        def run_exactly():
            options = self.settings._replace(exact=True).options()
            return observe(gk.compile(stage(), **options), args)

        def stage():
            return self.stage(args) if self.through_jit else kernel.report.original

        judge = functools.partial(Judgement, self.source, args, expected)
        judgement = judge(actual, stage, None if self.settings.exact else run_exactly)
        tally.update(f"free: {freedom}" for freedom in judgement.freedoms)
        is_small = call is min(self.calls) and math.prod(call.sizes) <= MOST_INTERPRETED
        if judgement.problem or (is_small and not self.through_jit):
            tally["calls interpreted"] += 1
            interpret = functools.partial(gk.interpret, stage())
            interpreted = within(KERNEL_SECONDS, observe, interpret, args)
            if problem := interpreted and judge(interpreted).problem:
                return Failure(f"interpreter: {_gist(problem)}", problem, call)
        if problem := judgement.problem:
            return Failure(f"{self.settings.backend}: {_gist(problem)}", problem, call)
        if is_small and not self.through_jit and expected.error is None:
            tally["calls whose writes were logged"] += 1
            if problem := extra_write(stage(), kernel.program, args):
                return Failure("it writes more than Python", problem, call)
        return None

    def _measure(self, tally):
        """Compile as a user would, with the real cost models and sizes of tile."""
        if not re.search(r"^ +(for|while) ", self.source, re.M):
            return None

        def arguments(size):
            return self.arguments(Call((size, size), self.calls[0].seed, layouts=False))

        kernel = gk.jit(self.function, **self.settings.defaults())
        try:
            for size in (5, 6) if self.dynamic else ():
                kernel.kernel(*arguments(size))
            size, smaller = budgets.sizes(self.source, self.stage, arguments)
            args = arguments(size)
            kernel.kernel(*args)
        except Exception as error:
            return self._not_compiled(error, self.calls[0], tally)
        tally["measured at a large size"] += 1
        for budget in self.budgets:
            if problem := budgets.CHECKS[budget](self.function, kernel, args, arguments(smaller)):
                return Failure(f"too much {budget}", f"at n = m = {size} {problem}", self.calls[0])
        return None


class _Remembering:
    """Keeps each array that a kernel returns, and what it held then."""

    def __init__(self):
        self.returned = []

    def call(self, kernel, *args):
        result = kernel(*args)
        self.returned += [(x, x.tobytes()) for x in leaves(result) if isinstance(x, np.ndarray)]
        return result

    def overwrote_a_result(self):
        return any(array.tobytes() != contents for array, contents in self.returned)


def _processor_seconds():
    """The C compiler's are included."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _gist(problem):
    if problem.startswith("it r"):
        return ", but should have ".join(re.findall(r"raised \w+|returned", problem))
    return "wrong type" if " has type " in problem else "wrong result"
