"""Running a function through C, and comparing it with the function itself."""

import graphkit as gk
from graphkit.backends.c import CBackend
from graphkit.passes.check.compare import difference, observe

EVERYTHING = CBackend(min_work=0)
THREADED = CBackend(min_work=0, min_parallel_size=0)


def dynamic(function, *args, backend=EVERYTHING, **options):
    """A kernel for arrays of any size."""
    types = [gk.type_of(arg) for arg in args]
    types = [t.element[(None,) * len(t.shape)] if isinstance(t, gk.Array) else t for t in types]
    return gk.compile(gk.stage(function, *types), backend=backend, **options)


def assert_same(function, compiled, *args, **tolerances):
    expected = observe(function, args)
    assert difference(expected, observe(compiled, args), **tolerances) is None, args
    return expected


def regions(kernel):
    return sum(step.hits.get("outlined", 0) for step in kernel.report.steps)
