"""vLLM's overhead and its margin: the fitted sizes, and which GPUs pay for which."""

from dataclasses import replace

import pytest

from gqa_calc import fit, load_model
from gqa_calc.api import plans
from gqa_calc.planning.engines.vllm.overhead import GIB_EACH, IMAGE_KIB, MARGIN_GIB, MARGIN_SHARE
from gqa_calc.planning.hardware import load_hardware
from tests.oracles import fit_overhead

GIB = 2**30


def replica(model, gpu="h200", **options):
    return plans(model, gpu=gpu, groups="native", engine="vllm", seq=64, **options).only_answer().replica


@pytest.mark.parametrize(("gpu", "unsure_gib"), [("h200", GIB_EACH.link_buffers), ("l40s", 0), ("mi300x", 0)])
def test_only_nvlink_has_buffers_and_they_widen_the_margin(gpu, unsure_gib):
    (stage,) = replica("llama3-8b", gpu, tp=2).stages
    assert stage.margin_bytes / GIB == pytest.approx(MARGIN_GIB + MARGIN_SHARE * unsure_gib)


def test_only_the_first_stage_profiles_images():
    whole, text = (replica("gemma3-4b", pp=2, eager=True, text_only=each).stages for each in (False, True))
    assert whole[0].overhead_bytes > text[0].overhead_bytes
    assert whole[1].overhead_bytes == text[1].overhead_bytes


def test_an_indexer_needs_a_workspace():
    dense, sparse = (replica(model, tp=8).stages[0] for model in ("deepseek-v3", "deepseek-v3.2"))
    assert (sparse.overhead_bytes - dense.overhead_bytes) / GIB == pytest.approx(GIB_EACH.sparse_workspace)


def test_the_rotary_table_has_a_16_bit_row_for_each_position():
    short, long = (replica(replace(load_model("llama3-8b"), max_seq=n)).stages[0] for n in (1000, 2000))
    assert long.overhead_bytes - short.overhead_bytes == 1000 * 128 * 2


def test_a_hybrid_s_cap_is_the_fewest_blocks_of_any_stage():
    """The stages have 21, 22 and 21 layers, and so 5, 6 and 6 of a state group's pages of 832 tokens."""
    options = {"pp": 3, "kv_budget": 10 * GIB}
    assert replica("qwen3.5-27b", **options).max_sequences == 10 * GIB // (6 * 832 * 4096)
    assert replica("qwen3.5-27b", eager=True, **options).max_sequences == 1024  # which needs no graphs


def test_the_space_for_a_mix_of_requests_leaves_out_the_null_block():
    (space,) = replica("llama3-8b", kv_budget=GIB).spaces()
    assert space.capacity_bytes == GIB - 64 * 131_072


def test_as_many_gpus_as_experts_can_each_take_one():
    assert fit("mixtral-8x7b", "h100", engine="vllm", tp=8, ep=True).fits


def test_the_constants_are_the_fitted_ones():
    fitted = fit_overhead.fit_all()
    assert pytest.approx(fitted.gib_each, abs=0.01) == GIB_EACH
    assert (fitted.image_kib, *fitted.margin) == (IMAGE_KIB, MARGIN_GIB, MARGIN_SHARE)


@pytest.mark.parametrize(
    ("model", "gpu", "options", "logged_gib"),
    [
        ("llama3.1-8b", "a100", {"engine": "vllm@0.24", "utilization": 0.85}, 51.24),
        ("llama3.1-8b", "rtx-a6000", {"engine": "vllm@0.32", "eager": True, "utilization": 0.9}, 27.22),
        ("qwen3-32b", "h200", {"engine": "vllm@0.34", "utilization": 0.9}, 60.5),
        ("qwen3-30b-a3b", "a100", {"engine": "vllm@0.34", "utilization": 0.9}, 12.66),
        ("deepseek-v3", "b300", {"engine": "vllm@0.19", "utilization": 0.92, "dp": 8, "ep": True}, 133.02),
    ],
)
def test_public_logs_from_other_gpus(model, gpu, options, logged_gib):
    plan = fit(model, gpu, seq=4096, **options)
    assert plan.kv_budget_bytes / GIB == pytest.approx(logged_gib, abs=0.6)
    assert plan.kv_budget_bytes - plan.margin_bytes < logged_gib * GIB


def test_quantized_weights_add_1_percent_to_the_margin_unless_their_size_is_given():
    plain, fp8 = (fit("qwen3-8b", "h100", engine="vllm", weights=each) for each in ("bf16", "fp8"))
    assert fp8.margin_bytes - plain.margin_bytes == pytest.approx(fp8.weights_bytes / 100, abs=1)
    counted, given = (fit("gpt-oss-20b", "h100", engine="vllm", weights=each) for each in (None, "13GiB"))
    assert counted.margin_bytes - given.margin_bytes == pytest.approx(counted.weights_bytes / 100, abs=1)


@pytest.mark.parametrize(
    ("options", "reserved_gib"),
    [
        ({}, 0.5 + 1),
        ({"tp": 2}, 0.5 + 1.3 + 1),
        ({"max_sequences": 4096}, 0.5 + 0.75 * 14 * 4096 * 50_257 / GIB),  # the sampler's peak
        ({"batched_tokens": 2**17}, 0.5 + 0.75 * 2 * 2**17 * (3 * 3072 + 768) / GIB),  # the MLP's
        ({"utilization": 0.9}, 8),
    ],
)
def test_the_extensible_cache_leaves_room_for_cuda_nccl_and_most_of_the_peak(options, reserved_gib):
    plan = fit("gpt2", replace(load_hardware("h100"), memory_bytes=80 * GIB), engine="vllm", **options)
    assert plan.reserved_bytes == pytest.approx(reserved_gib * GIB, abs=2)
