"""The speed model against published measurements, and against bounds worked out from models' shapes."""

from dataclasses import replace

import numpy as np
import pytest

from gqa_calc import fit
from gqa_calc.api import plans
from gqa_calc.planning.hardware import load_hardware
from gqa_calc.planning.kernels import COMPILED, LLAMA_CPP, SERVER
from gqa_calc.planning.speed import HIGH, LOW, Speed
from tests.oracles.fit_speed import decode_errors, error, kernel_errors, rows

BANDWIDTH, ARITHMETIC = 4800e9, 989e12  # an H200's


def speed(model, gpu="h200", **options):
    roomy = replace(load_hardware(gpu), memory_bytes=2**50)
    answer = plans(model, **{"gpu": roomy, "groups": "native", "engine": "vllm", **options}).only_answer()
    return Speed(answer.engine, answer.replica)


def row_seconds(model, short, long, batch=64, **options):
    """What each further token of context adds to a step, for each sequence."""
    steps = [speed(model, **options).at(seq)(batch)[0] for seq in (short, long)]
    return (steps[1] - steps[0]) / (long - short) / batch


@pytest.mark.parametrize(("engine", "kernels"), [("", COMPILED), ("llama.cpp", LLAMA_CPP)])
def test_against_published_decode_speeds(engine, kernels):
    errors = decode_errors(
        [row for row in rows("planning/decode_speeds.csv") if row["engine"] == engine], kernels
    )
    assert error(errors) < 0.06
    assert np.mean((np.log(LOW) < errors) & (errors < np.log(HIGH))) > 0.85


def test_against_measured_attention_kernels():
    assert error(kernel_errors(rows("planning/attention_kernels.csv"), [11.8, *SERVER.attention])) < 0.19


def test_grouped_attention_is_bound_by_reading_the_cache():
    read = 80 * 2 * 8 * 128 * 2 / BANDWIDTH
    assert read < row_seconds("llama3.3-70b", 4096, 8192) < read / 0.8


def test_an_fp8_cache_gains_little_on_hopper_and_more_on_blackwell():
    """Measured kernels reach 0.51 to 0.64 of an H200's bandwidth in fp8."""
    read = 80 * 2 * 8 * 128
    assert 0.45 < read / BANDWIDTH / row_seconds("llama3.3-70b", 4096, 8192, kv_dtype="fp8") < 0.65
    assert read / 7700e9 / row_seconds("llama3.3-70b", 4096, 8192, gpu="b200", kv_dtype="fp8") > 0.65


def test_a_latent_is_bound_by_arithmetic_until_its_heads_are_split():
    """FlashMLA's README gives 580 to 660 TFLOP/s on Hopper where it is bound by arithmetic."""
    flops, read = 61 * 2 * 128 * (576 + 512), 61 * 576 * 2
    assert 550e12 < flops / row_seconds("deepseek-v3", 4096, 8192) < 750e12
    assert 0.8 < read / BANDWIDTH / row_seconds("deepseek-v3", 4096, 8192, tp=8) < 1


def test_sparse_attention_reads_only_the_indexer_past_top_k():
    indexer, latent = 61 * 128 * 2 / BANDWIDTH, 61 * 576 * 2 / BANDWIDTH
    assert indexer / 2 < row_seconds("deepseek-v3.2", 4096, 65536, tp=8) < indexer / 0.8
    assert row_seconds("deepseek-v3.2", 1024, 2048, tp=8) > latent


def test_a_prompt_attends_to_a_latent_unabsorbed():
    """DeepSeek-V3's heads then have 192 values in a key and 128 in a value."""
    prefill = speed("deepseek-v3", tp=8).prefill_seconds
    flops = 4096 * 61 * 2 * 128 * (192 + 128) / 8
    assert 0.6 < flops / ARITHMETIC / (prefill(1, 8192) - prefill(1, 4096)) < 0.8


def test_a_state_is_read_and_written():
    step, state = speed("qwen3-next-80b").at(1), 36 * 32 * 128 * 128 * 4
    seconds, cache_share = step(64)
    assert 0.8 < 64 * 2 * state / BANDWIDTH / (seconds * cache_share) < 1


def test_a_window_stops_the_growth():
    assert row_seconds("mistral-7b", 4096, 32768) == 0


def test_low_precision_arithmetic_needs_the_hardware():
    def prefill(gpu, weights):
        return speed("llama3.3-70b", gpu, weights=weights).prefill_seconds(1000, 0)

    assert 1 < prefill("h200", "bf16") / (1000 * 2 * 68.5e9 / ARITHMETIC) < 1 / 0.6
    assert prefill("h200", "fp8") == pytest.approx(prefill("h200", "bf16") / 2, rel=0.02)
    assert prefill("b200", "nvfp4") == pytest.approx(prefill("b200", "bf16") / 4, rel=0.02)
    assert prefill("a100", "fp8") == pytest.approx(prefill("a100", "bf16"), rel=0.001)
    assert prefill("h200", "int4") == pytest.approx(prefill("h200", "bf16"), rel=0.001)


def test_stages_share_a_batch_but_do_not_speed_one_sequence():
    one, four = (speed("llama3.3-70b", pp=pp).at(8192) for pp in (1, 4))
    assert four(1)[0] == pytest.approx(one(1)[0], rel=0.001)
    assert one(64)[0] < four(256)[0] < 1.1 * one(64)[0]


def test_llama_cpp_s_stages_take_turns():
    one, two = (speed("llama3.3-70b", engine="llama.cpp", pp=pp).at(4096)(8)[0] for pp in (1, 2))
    assert two == pytest.approx(one, rel=0.001)


def test_a_batch_touches_more_experts():
    experts = speed("qwen3-30b-a3b").expert_seconds
    assert experts(1) / experts(10_000) == pytest.approx(8 / 128)
    assert 0.8 < 48 * 128 * 3 * 2048 * 768 * 2 / BANDWIDTH / experts(10_000) < 1


def test_attention_ranks_each_read_their_own_caches():
    """Each of eight ranks has 16 sequences, where each GPU of tp 8 has the latents of all 128."""
    options = {"seq": 16384, "batch": 128, "engine": "vllm", "kv_budget": "200GiB"}
    roomy = replace(load_hardware("h200"), memory_bytes=2**50)
    ranks = fit("deepseek-v3", roomy, dp=8, ep=True, **options)
    sliced = fit("deepseek-v3", roomy, tp=8, **options)
    cache = [each.decode_cache_share * each.decode_seconds_per_token for each in (ranks, sliced)]
    assert cache[1] > 128 * 16384 * 61 * 576 * 2 / BANDWIDTH > 3 * cache[0]
