"""The manual's op reference is what the declarations give."""

import runpy
from pathlib import Path

import graphkit as gk
from graphkit import ops

SCRIPT = Path(__file__).parents[2] / "docs" / "op_reference.py"


def test_the_page_is_current():
    script = runpy.run_path(str(SCRIPT))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/op_reference.py"


def test_every_op_says_what_it_means():
    classes = [x for x in vars(ops).values() if isinstance(x, type) and issubclass(x, gk.Op)]
    silent = {op for op in classes if not op.__doc__}
    assert silent <= {base for op in classes for base in op.__bases__}
