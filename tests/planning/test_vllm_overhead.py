"""Which GPUs pay for which of vLLM's overheads. The sizes are fitted; where they fall is not."""

from dataclasses import replace

import pytest

from gqa_calc import fit, load_model
from gqa_calc.api import plans
from gqa_calc.planning.engines.vllm.overhead import GIB_EACH, MARGIN_GIB, MARGIN_SHARE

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
