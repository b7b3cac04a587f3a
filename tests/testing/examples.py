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


def cases_on_demand():
    """The default cases, and then up to 2,000 more.

    A seed does not fix them, since Hypothesis also draws on the constants in the source. So a
    mistake that shows about twice in 500 cases may not show in the first 500.
    """
    yield from default_cases()
    for chosen_seed in range(1, 5):
        yield from draw(programs(), 500, chosen_seed)
