"""Running one random function plainly, interpreted and compiled, and comparing the three."""

import dataclasses
import functools
import linecache
import math
import random
import re
import signal
import traceback
from collections import Counter
from typing import NamedTuple

import numpy as np
from differential.freedoms import Audit, could_raise
from differential.inputs import draw_sizes, make_arguments
from differential.shrinking import reduce_source
from differential.sources import random_function
from differential.targets import Settings, guilty_pass, optimizations

import graphkit as gk
from graphkit.frontend.outside import Policy
from graphkit.frontend.staging import stage_call
from graphkit.ir.trees import leaves
from graphkit.passes.compare import difference, observe
from graphkit.passes.metered import StepLimitError

FILE = "<random function>"


class Call(NamedTuple):
    sizes: tuple
    seed: int
    layouts: bool = True


class Failure(NamedTuple):
    """`kind` says where it went wrong, and stays the same while the case is reduced."""

    kind: str
    detail: str
    call: Call


class EverySizeDynamic(Policy):
    def shape(self, path, shape):
        return (None,) * len(shape)


@dataclasses.dataclass(frozen=True)
class Trial:
    """A function, the calls to make, and how to compile it."""

    source: str
    profile: object
    calls: tuple
    settings: Settings
    dynamic: bool
    through_jit: bool = False
    """Call it as a user does, so that `jit` chooses what is static and what may overlap."""

    @classmethod
    def draw(cls, seed, backend):
        rng = random.Random(f"trial {seed}")
        source, profile = random_function(seed)
        dynamic, sizes = rng.random() < 0.5, draw_sizes(rng, source)
        calls = [
            Call(draw_sizes(rng, source) if dynamic else sizes, 3 * seed + k)
            for k in range(2 + dynamic)
        ]
        settings = Settings.draw(rng, backend, profile.rough)
        if settings.tile_size and max(math.prod(call.sizes) for call in calls) > 500:
            settings = settings._replace(tile_size=settings.tile_size * 29)
        return cls(source, profile, tuple(calls), settings, dynamic, rng.random() < 0.05)

    @functools.cached_property
    def function(self):
        namespace = {"np": np, "math": math}
        exec(compile(self.source, FILE, "exec"), namespace)
        return namespace["f"]

    def arguments(self, call):
        code = self.function.__code__
        return make_arguments(self.profile, code.co_varnames[: code.co_argcount], *call)

    def stage(self, args):
        linecache.cache[FILE] = (0, None, self.source.splitlines(keepends=True), FILE)
        policy = EverySizeDynamic() if self.dynamic else Policy()
        return stage_call(self.function, args, {}, policy).program

    def _jitted(self):
        return gk.jit(self.function, **self.settings.options())

    def run(self, tally=None):
        """The first failure, or None. What else happens is counted in `tally`."""
        tally = Counter() if tally is None else tally
        call = self.calls[0]
        try:
            program = self.stage(self.arguments(call))
            gk.verify(program)
            kernel = gk.compile(program, **self.settings.options())
            tally.update(optimizations(program, kernel))
            kernel = _Remembering(self._jitted() if self.through_jit else kernel)
            for call in self.calls:
                if failure := self._compare(program, kernel, call, tally):
                    return failure
            if kernel.overwrote_a_result():
                return Failure("a later call changed an earlier result", "", call)
        except gk.UnsupportedError as error:
            tally[f"refused: {re.sub(r'[a-z]+[0-9]+|[0-9]+', '_', error.args[0])[:70]}"] += 1
        except Exception as error:
            cause = error.__cause__ or error
            place = traceback.extract_tb(cause.__traceback__)[-1]
            kind = f"compiling raised {type(cause).__name__} in {place.name}"
            return Failure(kind, "".join(traceback.format_exception(cause, limit=-5)), call)
        return None

    def _compare(self, program, kernel, call, tally):
        args = self.arguments(call)
        if (expected := _observe_briefly(self.function, args)) is None:
            return None  # Its ints grow without end.
        if (actual := _observe_briefly(kernel, args)) is None:
            return Failure("the kernel does not end", "", call)
        if isinstance(actual.error, gk.GuardError):
            return None
        tally["calls"] += 1
        tally["calls that raise"] += expected.error is not None
        # The interpreter is slow, so it gets one small call, and those that need explaining.
        agree = not self._strict_difference(expected, actual, self.settings.exact)
        if (
            agree
            and call is min(self.calls)
            and not self.through_jit
            and math.prod(call.sizes) <= 36
        ):
            tally["calls interpreted"] += 1
            interpreted = observe(functools.partial(gk.interpret, program), args)
            agree = not self._strict_difference(expected, interpreted, True)
        if agree:
            return None
        audit = Audit(self.stage(args) if self.through_jit else program, args)
        if isinstance(audit.outcome.error, StepLimitError):
            return None
        if problem := self._strict_difference(expected, audit.outcome, True):
            if not (reason := _staging_freedom(audit, expected)):
                return Failure(f"interpreter: {_gist(problem)}", problem, call)
            tally[f"free: {reason}"] += 1
        expected = audit.outcome
        if problem := self._strict_difference(expected, actual, self.settings.exact):
            if not (reason := self._kernel_freedom(audit, args, expected, actual)):
                return Failure(f"{self.settings.backend}: {_gist(problem)}", problem, call)
            tally[f"free: {reason}"] += 1
        return None

    def _strict_difference(self, expected, actual, signed_zeros):
        """Everything must match to the bit, but for `z` and `Z`."""
        names = enumerate(self.function.__code__.co_varnames)
        rounded = [f"argument {at}" for at, name in names if name in ("z", "Z")]

        def rest(outcome):
            kept = {key: x for key, x in outcome.arguments.items() if key not in rounded}
            return dataclasses.replace(outcome, arguments=kept)

        signed_zeros = signed_zeros and not re.search(r"min|max|clip|[<>]=? s\d", self.source)
        problem = difference(rest(expected), rest(actual), rtol=0, signed_zeros=signed_zeros)
        return problem or (difference(expected, actual) if rounded else None)

    def _kernel_freedom(self, audit, args, expected, actual):
        if audit.wild_casts:
            return "a cast out of range"
        if audit.long_integers and isinstance(actual.error, OverflowError):
            return "an int beyond 64 bits"
        if expected.error is not None and audit.error_is_unused:
            return "an error in an unused computation"
        if expected.error is not None and actual.error is not None:
            return (
                "one of several errors" if could_raise(audit.program, args, actual.error) else None
            )
        varies = "**" in self.source or "c16" in self.profile.dtypes.values()
        if audit.rounds and (varies or not self.settings.exact):
            if difference(expected, actual) is None:
                return "rounding"
            exact = dataclasses.replace(self, settings=self.settings._replace(exact=True))
            if not self.settings.exact and exact.run() is None:
                return "rounding, enlarged by later steps"
        return None

    def reduced(self, failure):
        """A smaller trial that fails in the same way."""
        best = self

        def attempt(**changes):
            nonlocal best
            trial = dataclasses.replace(best, **changes)
            found = trial._is_sensible() and trial.run()
            best = trial if found and found.kind == failure.kind else best
            return best is trial

        attempt(through_jit=False)
        if attempt(calls=(failure.call,)):
            attempt(calls=(failure.call._replace(layouts=False),))
            for sizes in (3, 2), (4, 3), (5, 4):
                if attempt(calls=(best.calls[0]._replace(sizes=sizes),)):
                    break
        reduce_source(best.source, lambda source: attempt(source=source))
        attempt(dynamic=False)
        return best

    def _is_sensible(self):
        """Reduction must not slip from a real mistake to a misspelt name or a wrong operand."""
        try:
            outcome = _observe_briefly(self.function, self.arguments(self.calls[0]))
        except SyntaxError:
            return False
        error = outcome and outcome.error
        return not isinstance(error, TypeError | AttributeError) and type(error) is not NameError

    def describe(self):
        failure = self.run()
        if failure is None:
            return f"it failed only once:\n{self.source}"
        args = self.arguments(failure.call)
        lines = [self.source.rstrip()]
        for name, value in zip(self.function.__code__.co_varnames, args):
            layout = getattr(value, "ndim", 0) and not value.flags.c_contiguous
            note = f"  # strides {value.strides}" if layout else ""
            lines.append(f"{name} = {' '.join(repr(value).split())[:300]}{note}")
        if self.profile.overlap:
            lines.append(f"# {' and '.join(self.profile.overlap)} overlap if both are passed")
        lines += [
            f"# {self.settings}, dynamic={self.dynamic}, jit={self.through_jit}",
            failure.detail,
        ]
        if failure.kind.startswith(self.settings.backend):
            lines.append(guilty_pass(self.stage(args), args, self.settings))
        return "\n".join(lines)


class _Remembering:
    """Keeps each array that a kernel returns, and what it held then."""

    def __init__(self, kernel):
        self.kernel, self.returned = kernel, []

    def __call__(self, *args):
        result = self.kernel(*args)
        self.returned += [(x, x.tobytes()) for x in leaves(result) if isinstance(x, np.ndarray)]
        return result

    def overwrote_a_result(self):
        return any(array.tobytes() != contents for array, contents in self.returned)


class _OutOfTime(BaseException):
    pass


def _observe_briefly(function, args):
    """The outcome, or None if it takes seconds of processor time."""

    def interrupt(*_):
        raise _OutOfTime

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 3)
    try:
        return observe(function, args)
    except _OutOfTime:
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _staging_freedom(audit, expected):
    actual = audit.outcome
    if isinstance(actual.error, gk.UnsupportedError):
        return "a type that depends on a value"
    # Promotion changes types, and so rounding and wrapping, but only arithmetic can fail anew.
    errors = [x.error for x in (expected, actual) if x.error is not None]
    numeric = not errors or any(isinstance(x, ArithmeticError | ValueError) for x in errors)
    return "a promoted variable" if numeric and audit.promotes else None


def _gist(problem):
    return re.sub(r"\(.*?\)+|[\[\]]", "", problem) if problem.startswith("it r") else "wrong result"
