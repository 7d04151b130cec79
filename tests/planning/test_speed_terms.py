"""A decode step term by term, with made-up constants and arithmetic on the published shapes."""

from dataclasses import replace
from math import log2

import pytest

from gqa_calc.api import plans
from gqa_calc.planning.hardware import load_hardware
from gqa_calc.planning.kernels import SERVER
from gqa_calc.planning.speed import Speed

BANDWIDTH, ARITHMETIC, LINK, NETWORK = 4800e9, 989e12, 450e9, 50e9  # an H200's
KERNELS = SERVER._replace(
    **{"bandwidth": 0.8, "arithmetic": 0.5, "expert_arithmetic": 0.25, "link": 0.6, "unpack_ps": 0.1},
    **{"layer_us": 10, "expert_layer_us": 20, "all_reduce_us": 5, "sequence_us": 7, "dispatch_copies": 3},
    **{"routing_skew": 0.9, "batch_slowdown": 0.02},
)
# Mixtral 8x7B has 32 layers and a width of 4,096, and a token takes 2 of its 8 experts.
ATTENTION, EXPERTS, HEAD = 32 * 4096 * (2 * 4096 + 2 * 1024), 32 * 8 * 3 * 4096 * 14_336, 32_000 * 4096


@pytest.mark.parametrize(
    ("tp", "dp", "weights", "bits", "gain"),
    [
        (1, 1, "bf16", 16, 1),
        (2, 1, "fp8", 8, 2),
        (1, 1, "int8", 8, 1),  # which is unpacked first
        (1, 2, "bf16", 16, 1),
        (2, 4, "bf16", 16, 1),  # a whole node
        (4, 4, "bf16", 16, 1),
    ],
)
def test_a_step_without_its_cache(tp, dp, weights, bits, gain):
    gpu, vector = replace(load_hardware("h200"), memory_bytes=2**50), 2 * 4096
    answer = plans("mixtral-8x7b", gpu=gpu, groups="native", tp=tp, dp=dp, weights=weights).only_answer()
    step = Speed(answer.engine, answer.replica, KERNELS).at(1)
    for batch in (1, 100):  # in each rank
        seconds, cache_share = step(batch)
        touched = 1 - (6 / 8) ** ((batch * dp) ** 0.9)
        read = ATTENTION / tp + touched * EXPERTS / (tp * dp)
        reading = (read * bits / 8 + 2 * HEAD / tp) / (0.8 * BANDWIDTH)
        unpacking = read * 0.1e-12 if weights == "int8" else 0
        multiplying = 2 * ((ATTENTION / 0.5 + EXPERTS * 2 / 8 / 0.25) / gain + HEAD / 0.5) / tp / ARITHMETIC
        all_reduces = 2 * 2 * vector * (tp - 1) / tp / (0.6 * LINK)
        to_experts = 2 * vector * min(dp - 1, 2) / (0.6 * (LINK if tp * dp <= 8 else NETWORK))
        moving = 32 * (all_reduces + to_experts + 3 * 2 * vector / BANDWIDTH)
        launching = 32 * (10 + 20 + 5 * log2(tp * dp)) * 1e-6
        expected = (
            launching
            + (reading + unpacking) * (1 + 0.02 * log2(batch))
            + batch * (multiplying + moving + 7e-6)
        )
        assert seconds * (1 - cache_share) == pytest.approx(expected, rel=1e-3)
