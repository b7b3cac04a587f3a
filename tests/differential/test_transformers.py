"""The standard transformers keep the meaning of random programs."""

import random

import pytest
from differential.transformer_orders import STANDARD, eager, random_order
from testing.examples import default_cases

from graphkit.testing import assert_preserves


@pytest.mark.parametrize("cls", STANDARD, ids=lambda cls: cls.__name__)
def test_alone(cls):
    for case in random.Random(cls.__name__).sample(default_cases(), 15):
        assert_preserves(eager(cls), case.program, *case.args)


def test_in_random_orders():
    rng = random.Random(0)
    for case in rng.sample(default_cases(), 40):
        assert_preserves(random_order(rng), case.program, *case.args)
