"""A short seeded run of the differential test, and a check that it can catch a mistake."""

import dataclasses

import pytest
from differential.fuzz import explain, run_seeds, summary
from differential.harness import Trial
from differential.targets import Settings

import graphkit as gk


@pytest.mark.parametrize(
    ("backend", "seeds", "wanted"),
    [("numpy", range(80), ["vectorized", "fused"]), ("c", range(15), ["outlined"])],
)
def test_random_functions_give_what_python_gives(backend, seeds, wanted):
    tally, failures = run_seeds(seeds, backend)
    assert not failures, "\n".join(explain(seed, backend, x) for seed, x in failures.items())
    assert all(tally[name] > len(seeds) / 3 for name in wanted), summary(tally)


class MaximumBecomesMinimum(gk.Transformer):
    def transform(self, sym, op):
        return gk.emit(gk.ops.Minimum(*op.inputs)) if isinstance(op, gk.ops.Maximum) else None


class Sabotaged(Settings):
    def options(self):
        return {"pipeline": gk.Pipeline([MaximumBecomesMinimum()])}


@pytest.mark.filterwarnings("ignore")
def test_a_miscompile_is_found_reduced_and_blamed():
    for seed in range(200):
        trial = Trial.draw(seed, "numpy")
        trial = dataclasses.replace(trial, settings=Sabotaged(*trial.settings))
        if "np.maximum" in trial.source and (failure := trial.run()):
            reduced = trial.reduced(failure)
            assert len(reduced.source) < min(len(trial.source), 150)
            assert "MaximumBecomesMinimum changed" in reduced.describe()
            return
    pytest.fail("no function showed the mistake")
