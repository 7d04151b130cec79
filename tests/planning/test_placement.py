"""One GPU's share of the weights and the cache, from arithmetic on the published shapes."""

import pytest

from gqa_calc import CacheSize, fit
from gqa_calc.api import plans
from gqa_calc.planning import record

GIB = 2**30
# Llama 3 8B: 32 layers, width 4,096, 8 KV heads of 128, an MLP of 14,336 and 128,256 tokens
TABLE, KV_HEAD = 2 * 128_256 * 4096, 2 * 2 * 4096 * 128
LAYER = 2 * 4096 * (2 * 4096 + 3 * 14_336) + 8 * KV_HEAD


def weights(model="llama3-8b", **options):
    return fit(model, "h200", seq=64, **options).weights_bytes


def stages(model, **options):
    answer = plans(model, gpu="h200", groups="native", seq=64, **options).only_answer()
    return [stage.weights_bytes for stage in answer.replica.stages]


def near(size):
    return pytest.approx(size, rel=1e-3)


def test_a_fit_is_its_parts_in_order():
    parts = (CacheSize, record.Where, record.Limits, record.Fewest, record.Memory)
    names = [name for part in parts for name in part._fields]
    assert record.Fit._fields == (*names, "allocated_bytes", *record.Speed._fields, "command")


def test_past_g_each_gpu_has_a_whole_kv_head():
    assert weights(tp=8) == near((32 * LAYER + 2 * TABLE) / 8)
    assert weights(tp=32) == near((32 * (LAYER - 8 * KV_HEAD) + 2 * TABLE) / 32 + 32 * KV_HEAD)


def test_g_changes_the_k_and_v_weights():
    assert weights(groups=32) - weights() == 32 * 24 * KV_HEAD
    assert weights(groups=1, weights="fp8") - weights(weights="fp8") == -32 * 7 * KV_HEAD // 2
    assert fit("llama3-8b", "h200", groups=32).weights_basis == "estimate"


def test_the_last_stage_copies_a_tied_head():
    table, layer = 2 * 128_256 * 2048, 2 * 2048 * (2 * 2048 + 2 * 512 + 3 * 8192)  # Llama 3.2 1B
    assert stages("llama3.2-1b", pp=3) == near([table + 5 * layer, 6 * layer, table + 5 * layer])
    assert stages("llama3.2-1b", pp=2, tp=2) == near([(table + 8 * layer) / 2] * 2)
    assert weights("llama3.2-1b") == near(table + 16 * layer)


@pytest.mark.parametrize(
    ("options", "gib"),
    [({"pp": 8}, 85.77), ({"tp": 8}, 79.29), ({"dp": 8, "ep": True}, 93.92)],
)
def test_deepseek_v3_s_fullest_gpu_as_vllm_builds_it(options, gib):
    assert weights("deepseek-v3", **options) / GIB == pytest.approx(gib, abs=0.05)


def test_experts_that_do_not_divide_leave_one_gpu_with_more():
    expert = 2 * 3 * 2048 * 768 * 48  # Qwen3 30B-A3B has 128
    assert weights("qwen3-30b-a3b", dp=3, ep=True) - weights("qwen3-30b-a3b", dp=3) == near(expert / 3)


def test_four_bit_mixtures_quantize_their_experts_alone():
    experts = 128 * 3 * 2048 * 768 * 48
    assert weights("qwen3-30b-a3b") - weights("qwen3-30b-a3b", weights="nvfp4") == near(
        experts * (2 - 4.5 / 8)
    )
    assert weights(weights="nvfp4") == near(2 * TABLE + 32 * LAYER * 4.5 / 16)


@pytest.mark.parametrize(
    ("kind", "bits"),
    [
        ("fp32", 32),
        ("fp16", 16),
        ("fp8", 8),
        ("int8", 8),
        ("mxfp4", 4 + 8 / 32),
        ("int4", 4 + (16 + 4) / 128),
    ],
)
def test_a_weight_type_counts_its_scales_and_spares_the_tables(kind, bits):
    assert weights(weights=kind) == near((32 * LAYER * bits + 2 * TABLE * max(bits, 16)) / 16)


def test_a_tower_is_on_the_first_stage_and_prediction_layers_on_the_last():
    whole, text = (stages("qwen3.5-27b", pp=2, text_only=each) for each in (False, True))
    drafting = stages("qwen3.5-27b", pp=2, mtp=1)
    assert (whole[0] > text[0], whole[1] == text[1]) == (True, True)
    assert (drafting[0] == whole[0], drafting[1] > whole[1]) == (True, True)


@pytest.mark.parametrize(
    ("size", "experts"),
    [(12e9, 10.166e9), (13.9e9, 10.166e9), (11e9, 11e9 * 0.914), (14.2e9, 14.2e9 * 0.914)],
)
def test_a_given_size_keeps_quantized_experts_while_the_rest_can_take_the_difference(size, experts):
    """gpt-oss-20b has 19.1B of its 20.9B parameters in its experts, at 4.25 bits. Two ranks halve those."""
    assert weights("gpt-oss-20b", weights=int(size), dp=2) == near(size - experts / 2)


@pytest.mark.parametrize("model", ["llama3-8b", "gpt-oss-20b", "gemma3-27b"])
def test_a_given_size_is_the_size(model):
    assert weights(model, weights=12_345_678_901) == 12_345_678_901


@pytest.mark.parametrize(
    ("options", "sequences", "pp"),
    [
        ({}, 7, 1),
        ({"replicas": 2}, 4, 1),
        ({"dp": 3}, 3, 1),
        ({"pp": 2}, 7, 2),
        ({"pp": 4, "replicas": 4}, 2, 4),
    ],
)
def test_the_busiest_gpu_s_cache(options, sequences, pp):
    plan = fit("llama3-8b", "h100", seq="8k", batch=7, tp=2, **options)
    assert plan.bytes_per_gpu == plan.allocated_bytes == sequences * GIB // 2 // pp


@pytest.mark.parametrize("options", [{}, {"replicas": 3}, {"dp": 2}])
def test_the_rate_at_the_largest_batch_is_that_batch_s(options):
    plan = fit("llama3-8b", "h100", seq="8k", **options)
    full = fit("llama3-8b", "h100", seq="8k", batch=plan.max_batch, **options)
    assert plan.max_batch_tokens_per_s == pytest.approx(full.decode_tokens_per_s, rel=1e-5)
    assert full.decode_tokens_per_s == pytest.approx(full.batch * full.decode_tokens_per_s_per_user, rel=1e-5)


def test_data_parallel_attention_keeps_one_copy_of_each_latent():
    plan = fit("deepseek-v3", "h200", seq="100k", batch=32, tp="auto", engine="vllm", kv_dtype="fp8")
    assert (plan.gpus, plan.tp, plan.dp, plan.ep, plan.fits) == (8, 2, 4, True, True)
    assert plan.allocated_bytes == 32 // 4 * 61 * 576 * 102_400


def test_auto_skips_what_the_engine_rejects():
    plan = fit("minimax-m2.5", "l40s", seq="8k", tp="auto", engine="vllm@0.19")
    assert (plan.tp, plan.ep) == (8, True)  # 1,536 units do not make 8 slices of whole blocks


def test_auto_knows_a_node_s_size():
    plan = fit("llama3.1-405b", "gb200", seq="8k", tp="auto", engine="vllm")
    assert "--tensor-parallel-size 8 --nnodes 2" in plan.command


def test_a_given_set_of_gpus_is_used_whole_and_not_passed(refusal):
    assert fit("llama3-8b", "2x3090", engine="vllm").tp == 2
    assert fit("llama3-8b", "3x3090", engine="vllm").pp == 3
    assert [fit("llama3-8b", "4x3090", **{name: 2}).gpus for name in ("tp", "dp", "pp", "replicas")] == [
        2
    ] * 4
    assert "--nnodes" not in fit("llama3-8b", "16x3090", engine="vllm").command
    assert fit("llama3-8b", "3090+4080").memory_bytes == fit("llama3-8b", "4080").memory_bytes
    assert not fit("llama3-70b", "2x3090", engine="vllm", tp="auto").fits
    assert "has 2" in refusal("fit llama3-8b --gpu 2x3090 --tp 4")
