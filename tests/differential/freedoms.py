"""Whether a difference from the plain function is one that the manual allows.

A freedom has to explain the very difference that was seen. Each sets aside only the elements, or
the exception, that it can account for, and whatever is left over is a failure.
"""

import dataclasses
import functools
import re

import numpy as np
from differential import variations
from differential.outcomes import (
    changed,
    coarsest_epsilon,
    equal_scalars,
    forgiving,
    last_digits_differ,
    strict_difference,
)
from differential.timing import within
from differential.witness import Witness

import graphkit as gk
from graphkit.passes.check.miscompile import certainly_needed

SECONDS_FOR_A_VARIATION = 3


class Judgement:
    """How `actual` differs from `expected`, the outcome of the plain function on `args`.

    `problem` is what no freedom explains, or None, and `freedoms` names those that were needed.
    `stage()` gives the program. Without it, the outcome is the interpreter's, which has none of
    the freedoms of an optimized kernel. `run_exactly()` gives the outcome of a kernel with
    `exact=True`, and is left out if `actual` is one.
    """

    def __init__(self, source, args, expected, actual, stage=None, run_exactly=None):
        self.source, self.args, self.expected, self.actual = source, args, expected, actual
        self.stage, self.run_exactly = stage, run_exactly
        self.freedoms = []
        self.problem = strict_difference(expected, actual)
        if self.problem and (expected.error or actual.error):
            self._explain_errors()
        if self.problem and not (self.expected.error or actual.error):
            with np.errstate(all="ignore"):
                self._explain_values()

    @functools.cached_property
    def program(self):
        return self.stage()

    def _vary(self, variation, choice):
        return within(SECONDS_FOR_A_VARIATION, variation, self.program, self.args, choice)

    # ---- Exceptions ----

    def _explain_errors(self):
        error = self.actual.error
        if isinstance(error, gk.UnsupportedError | OverflowError | ValueError):
            witness = Witness(self.source, self.args)
            if isinstance(error, OverflowError) and witness.long_integers:
                return self._excuse("an OverflowError for an int beyond 64 bits")
            if isinstance(error, gk.UnsupportedError) and witness.type_depends_on_value:
                return self._excuse("a power whose type depends on a value")
            if isinstance(error, ValueError) and witness.scatters_to_read_only:
                return self._excuse("np.add.at on a read-only array")
        if self.expected.error and error and "read-only" in str(self.expected.error):
            if type(Witness(self.source, self._writeable_arguments()).error) is type(error):
                return self._excuse("one of several errors")
        if self.stage is None:
            return None
        if self.expected.error and error and self._could_raise(error):
            return self._excuse("one of several errors")
        if self.expected.error and not error:
            return self._drop_unused_errors()
        return self._explain_error_by_variation()

    def _writeable_arguments(self):
        return [x.copy() if isinstance(x, np.ndarray) else x for x in self.args]

    def _excuse(self, freedom):
        self.freedoms.append(freedom)
        self.problem = None

    def _could_raise(self, error):
        for choice in variations.PastErrors.choices:
            if run := self._vary(variations.PastErrors, choice):
                if any(type(other) is type(error) for _, other in run.errors):
                    return True
                if run.long_integers and isinstance(error, OverflowError):
                    return True
        return False

    def _drop_unused_errors(self):
        """If what failed changes nothing, expect what the rest of the program gives."""
        runs = [self._vary(variations.PastErrors, x) for x in variations.PastErrors.choices]
        if not all(run and run.errors and run.outcome.error is None for run in runs):
            return
        first, second = runs
        failed = {sym for sym, _ in first.errors}
        if failed & certainly_needed(self.program):
            return
        if not strict_difference(first.outcome, second.outcome):
            self.expected = first.outcome
            self.freedoms.append("an error in an unused computation")
            self.problem = strict_difference(self.expected, self.actual)

    def _explain_error_by_variation(self):
        for freedom, variation in self._variations():
            for run in self._runs(variation):
                if type(run.outcome.error) is type(self.actual.error):
                    return self._excuse(freedom)
        return None

    # ---- Values ----

    def _explain_values(self):
        self._forgive("the type of a returned scalar", equal_scalars)
        if self.stage is None or not self.problem:
            return
        self._forgive("the last digits of a function", self._is_rounded_function)
        if self._may_be_reordered():
            self._forgive("the last digits of a sum or product", self._is_rounded)
        for freedom, variation in self._variations():
            for run in self._runs(variation) if self.problem else ():
                self._forgive_what_changes(freedom, variation, run.outcome)
                if not self.problem:
                    return

    def _variations(self):
        yield "what depends on a cast out of range", variations.WildCasts
        yield "what depends on the sign of a zero extremum", variations.ZerosOfExtrema
        yield "the last digits of a power or complex product", variations.LastDigits
        if self._may_be_reordered():
            yield "what depends on the sign of a zero sum", variations.ZerosOfSums
            yield "what magnifies the last digits of a sum", variations.Reordered

    def _may_be_reordered(self):
        """Rounding in the wrong type looks like another order, but `exact` does not cure it."""
        return self.problem and self.run_exactly and self._is_right_when_exact

    @functools.cached_property
    def _is_right_when_exact(self):
        exact = self.run_exactly()
        return not Judgement(self.source, self.args, self.expected, exact, self.stage).problem

    def _runs(self, variation):
        for choice in variation.choices:
            run = self._vary(variation, choice)
            if not (run and run.applies):
                return
            yield run

    def _forgive(self, freedom, select):
        if not self.problem:
            return
        before, self.actual = self.actual, forgiving(self.expected, self.actual, select)
        if strict_difference(before, self.actual):
            self.freedoms += [freedom] * (freedom not in self.freedoms)
            self.problem = strict_difference(self.expected, self.actual)

    def _forgive_what_changes(self, freedom, variation, varied):
        if varied.error is not None:
            return
        others = varied.values()
        is_noise = issubclass(variation, variations.LastDigits)

        def depends(label, wanted, found):
            moved = changed(wanted, others[label])
            if is_noise and np.shape(wanted) == np.shape(others[label]):
                return moved & _is_within_reach(wanted, others[label], found)
            return moved

        self._forgive(freedom, depends)
        if self.problem and varied.printed != self.expected.printed != self.actual.printed:
            self.actual = dataclasses.replace(self.actual, printed=self.expected.printed)
            self.freedoms.append(freedom)
            self.problem = strict_difference(self.expected, self.actual)

    def _is_rounded(self, _, wanted, found):
        return last_digits_differ(wanted, found, coarsest_epsilon(self.expected, self.source))

    def _is_rounded_function(self, label, wanted, found):
        """Such values are stored in `z` and `Z`, and nowhere else."""
        names = re.match(r"def f\((.*)\)", self.source)[1].split(", ")
        rounded = [f"argument {at}" for at, name in enumerate(names) if name in ("z", "Z")]
        return label in rounded and self._is_rounded(label, wanted, found)


def _is_within_reach(wanted, varied, found):
    """Whether noise moved a value about as far as the kernel did, or further."""
    wanted, varied, found = (np.asarray(x, complex) for x in (wanted, varied, found))
    return ~np.isfinite(varied - wanted) | (abs(found - wanted) <= 100 * abs(varied - wanted))
