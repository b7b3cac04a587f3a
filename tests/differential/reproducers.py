"""Making a trial that fails as small as it can be, and describing it."""

import contextlib
import dataclasses
import math
import time

from differential.harness import KERNEL_SECONDS, PLAIN_SECONDS
from differential.shrinking import reduce_source
from differential.targets import guilty_pass
from differential.timing import within
from differential.workers import DiedError, Worker

from graphkit.passes.check.compare import observe


def reproducer(trial, failure, seconds=math.inf):
    """A smaller function that fails in the same way, with its arguments, as text."""
    with Worker() as worker:
        reduction = _Reduction(trial, failure, worker, time.monotonic() + seconds)
        with contextlib.suppress(TimeoutError):
            reduction.run()
        trial, failure = reduction.trial, reduction.failure
        lines = [*_describe(trial, failure), failure.kind, failure.detail]
        if failure.kind.startswith(trial.settings.backend):
            with contextlib.suppress(DiedError):
                lines.append(worker.call(_blame, trial, failure.call))
    return "\n".join(filter(None, lines))


class _Reduction:
    def __init__(self, trial, failure, worker, deadline):
        self.trial, self.failure, self.worker, self.deadline = trial, failure, worker, deadline

    def run(self):
        self.attempt(budgets=())
        self.attempt(through_jit=False)
        suspects = [self.failure.call] if self.failure.call else self.trial.calls
        if any(self.attempt(calls=(call,)) for call in suspects):
            self.attempt(calls=(self.trial.calls[0]._replace(layouts=False),))
            for sizes in (3, 2), (4, 3), (5, 4):
                if self.attempt(calls=(self.trial.calls[0]._replace(sizes=sizes),)):
                    break
        reduce_source(self.trial.source, lambda source: self.attempt(source=source))
        self.attempt(dynamic=False)

    def attempt(self, **changes):
        """Keep the changes if the trial still fails in the same way, and say whether it does."""
        if time.monotonic() > self.deadline:
            raise TimeoutError
        trial = dataclasses.replace(self.trial, **changes)
        if trial == self.trial:
            return True
        try:
            if not self.worker.call(_is_sensible, trial):
                return False
        except DiedError:  # The plain function hung in C, as a huge power does.
            return False
        _, failure = trial.run_in(self.worker)
        if failure is None or failure.kind != self.failure.kind:
            return False
        self.trial, self.failure = trial, failure
        return True


def _is_sensible(trial):
    """Reduction must not slip from a real mistake to a misspelt name or an endless loop."""
    try:
        outcome = within(PLAIN_SECONDS, observe, trial.function, trial.arguments(trial.calls[0]))
    except SyntaxError:
        return False
    return outcome is not None and not isinstance(outcome.error, AttributeError | NameError)


def _describe(trial, failure):
    yield trial.source.rstrip()
    args = trial.arguments(failure.call or trial.calls[-1])
    for name, value in zip(trial.function.__code__.co_varnames, args):
        line = f"{name} = {' '.join(repr(value).split())[:300]}"
        if getattr(value, "ndim", 0) and not (value.flags.c_contiguous and value.flags.writeable):
            line += f"  # strides {value.strides}, writeable={value.flags.writeable}"
        yield line
    overlap = trial.profile.overlap
    if overlap and set(overlap) <= set(trial.function.__code__.co_varnames):
        yield f"# {' and '.join(overlap)} overlap"
    if len(trial.calls) > 1:
        yield f"# called with (n, m) = {', '.join(str(call.sizes) for call in trial.calls)}"
    yield f"# {trial.settings}, dynamic={trial.dynamic}, jit={trial.through_jit}"


def _blame(trial, call):
    args = trial.arguments(call)
    return within(KERNEL_SECONDS, guilty_pass, trial.stage(args), args, trial.settings)
