"""An inserted pass always runs."""

import pytest

import graphkit as gk


class Spy(gk.Traversal):
    runs = 0

    def preprocess(self, program):
        self.runs += 1


def decay(x):
    level = 0.0
    for v in x:
        level = 0.5 * level + v
    return level


def names(pipeline):
    for item in pipeline:
        yield item.name
        yield from names(item) if isinstance(item, gk.Pipeline) else ()


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("function", [decay, lambda x: 1])
def test_at_every_anchor(backend, side, function):
    program, standard = gk.stage(function, gk.f64[1000]), gk.standard_pipeline(backend)
    for anchor in dict.fromkeys(names(standard)):
        first, second = Spy(), Spy()
        standard.insert(first, **{side: anchor}).insert(second, after=Spy).run(program)
        assert (first.runs, second.runs) == (1, 1), anchor
