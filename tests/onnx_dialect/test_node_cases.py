"""A seeded sample of ONNX's node tests. The benchmark runs them all."""

import random
import re

from onnx_dialect.node_cases import compiled, exported, numeric_cases, verdict

from graphkit.backends.c import CBackend

# docs/onnx.md says why each of these is not right.
NEITHER = "bernoulli|image_decoder|scan_sum$|affine_grid_.*_expanded|small_log.*_expanded"
EXPLAINED = {
    compiled: f"{NEITHER}|causal_fp16_expanded|large_count_include_pad_is_1_ceil_mode_is_True",
    exported: f"{NEITHER}|range_.*_expanded|scatter_with",
}
ONCE_WRONG = "pad_negative_pads|gemm_high_rank_transpose|upsample_nearest|ty_float64_axis_1$"


def wrong_among(cases, run):
    verdicts = {case.name: verdict(case, run) for case in cases}
    return {name: found for name, found in verdicts.items() if found[0] != "right"}


def test_a_sample_is_right():
    """It is one test, so that only one process spends the seconds that making the cases takes."""
    cases = numeric_cases()
    assert len(cases) > 1900
    for run, explained in EXPLAINED.items():
        expected_right = [case for case in cases if not re.search(explained, case.name)]
        assert len(expected_right) > 0.92 * len(cases)
        assert wrong_among(random.Random(16).sample(expected_right, 200), run) == {}
    single = [x for x in cases if len(x.model.graph.node) == 1]
    single = [x for x in single if not re.search(EXPLAINED[compiled], x.name)]
    eager = CBackend(min_work=0)
    assert wrong_among(random.Random(16).sample(single, 20), lambda x: compiled(x, eager)) == {}
    chosen = [case for case in single if re.search(ONCE_WRONG, case.name)]
    assert len(chosen) == 4
    assert wrong_among(chosen, compiled) == {}
    spoiled = chosen[0]._replace(outputs=[x + 1 for x in chosen[0].outputs])
    assert verdict(spoiled, compiled)[0] == "wrong"
