"""Cases from `programs()`, drawn once for all the tests that want many."""

import functools

from hypothesis import HealthCheck, Phase, given, seed, settings

from graphkit.testing import programs


def draw(strategy, count, chosen_seed=0):
    drawn = []

    @seed(chosen_seed)
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(strategy)
    def collect(case):
        drawn.append(case)

    collect()
    return drawn


@functools.cache
def default_cases():
    return draw(programs(), 500)
