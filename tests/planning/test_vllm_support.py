"""What changes with vLLM's version and with the GPU, on both sides of each boundary."""

import shlex
from dataclasses import replace

import pytest

from gqa_calc import InputError, fit, load_model
from gqa_calc.api import plans
from gqa_calc.planning.hardware import load_hardware

GIB = 2**30


def plan_at(version, model="gpt2", gpu="h200", **options):
    return fit(model, gpu, engine=f"vllm@{version}", **{"seq": 1024} | options)


def windowed(write, full, sliding):
    part = "kind: attention, query_heads: 8, kv_heads: 1, head_dim: 64"
    kinds = f"kinds:\n  a: [{{{part}}}]\n  b: [{{{part}, window: 1025}}]\n"
    pattern = ["a"] * full + ["b"] * sliding
    return write("m.yaml", f"layers: {full + sliding}\npattern: {pattern}\n{kinds}parameters: 1M\n")


@pytest.mark.parametrize(
    ("version", "sliding", "groups", "members"),
    [("0.11", 12, 3, 10), ("0.12", 12, 2, 12), ("0.17", 14, 3, 10), ("0.18", 14, 2, 14), ("0.18", 15, 3, 10)],
)
def test_when_groups_take_the_larger_kind_s_size(version, sliding, groups, members, write):
    blocks = GIB // (members * 16 * 256)
    plan = fit(windowed(write, 10, sliding), "h100", engine=f"vllm@{version}", seq=64, kv_budget=GIB)
    assert plan.kv_tokens == blocks // groups * 16


@pytest.mark.parametrize(("version", "in_flight"), [("0.25", 8192), ("0.26", 2 * 8192)])
def test_a_window_holds_the_tokens_in_flight(version, in_flight, write):
    plan = fit(windowed(write, 1, 1), "h100", engine=f"vllm@{version}", seq="64k", kv_budget=GIB)
    needed = 65536 // 16 + (1024 + in_flight) // 16 + 1
    assert plan.concurrency == round(GIB // (16 * 256) / needed, 4)


@pytest.mark.parametrize(("version", "share"), [("0.19", 0.1), ("0.20", 0.08), ("0.33", 0.08)])
def test_the_default_utilization(version, share):
    plan = fit("gpt2", "h100", engine=f"vllm@{version}")
    assert plan.reserved_bytes == pytest.approx(share * plan.memory_bytes)


@pytest.mark.parametrize(
    ("version", "tokens"), [("0.10.0", 2 * 8192), ("0.10.1", 2**17), ("0.11", 2**17), ("0.12.0", 2 * 8192)]
)
def test_some_versions_keep_all_of_a_chunked_layer(version, tokens):
    """The others keep a chunk and the tokens in flight."""
    plan = plan_at(version, "llama4-scout", tp=4, seq=2**17)
    assert plan.allocated_bytes == (12 * 2**17 + 36 * tokens) * 2 * 2 * 128 * 2


@pytest.mark.parametrize(
    ("version", "options", "flag", "is_there"),
    [
        ("0.10.1", {"kv_budget": "9GiB"}, "--kv-cache-memory-bytes", False),
        ("0.10.2", {"kv_budget": "9GiB"}, "--kv-cache-memory-bytes", True),
        ("0.36", {"kv_budget": "9GiB", "utilization": 1}, "--gpu-memory-utilization", False),
        ("0.16", {"text_only": True}, "--limit-mm-per-prompt", True),
        ("0.17", {"text_only": True}, "--language-model-only", True),
        ("0.16", {"text_only": True}, '{"image": 0, "video": 0, "audio": 0}', True),
        ("0.35", {"weights": "fp8"}, "fp8", True),
        ("0.36", {"kv_budget": "9GiB", "utilization": 0.5}, "--gpu-memory-utilization", True),
    ],
)
def test_a_line_has_only_the_flags_of_its_version(version, options, flag, is_there):
    plan = fit("gemma3-4b", "h100", engine=f"vllm@{version}", seq="8k", **options)
    assert (flag in shlex.split(plan.command)) == is_there


@pytest.mark.parametrize(
    ("version", "memory", "limits"),
    [
        ("0.36", 70 * GIB - 1, "2,048 tokens a step, 256"),
        ("0.36", 70 * GIB, "8,192 tokens a step, 1,024"),
        ("0.28", 160 * GIB - 1, "8,192 tokens a step, 1,024"),
        ("0.28", 160 * GIB, "16,384 tokens a step, 1,024"),
        ("0.27", 160 * GIB, "8,192 tokens a step, 1,024"),
    ],
)
def test_the_defaults_step_up_as_in_get_batch_defaults(version, memory, limits, cli, write):
    gpu = write("gpu.yaml", f"memory: {memory} B\nbandwidth: 1 TB/s\n")
    assert limits in cli(f"fit gpt2 --engine vllm@{version} --gpu", gpu).out


@pytest.mark.parametrize(("version", "key"), [("0.11.0", "rope_scaling"), ("0.11.1", "rope_parameters")])
def test_the_key_that_takes_yarn(version, key):
    command = plan_at(version, "qwen3-8b", seq="64k").command
    assert f"""--hf-overrides '{{"{key}": """ in command
    assert ("rope_theta" in command) == (key == "rope_parameters")


@pytest.mark.parametrize(("version", "tokens"), [("0.9.1", 16), ("0.33", 16), ("0.34", 64)])
def test_the_block_size(version, tokens):
    assert plan_at(version, seq=1).allocated_bytes == tokens * 12 * 2 * 768 * 2


@pytest.mark.parametrize(
    ("version", "tokens"), [("0.20.0", 1024 // 2 * 16), ("0.20.1", 1024 * 64 // (4 + 5))]
)
def test_the_logged_tokens_of_a_hybrid(version, tokens, write):
    assert plan_at(version, windowed(write, 1, 1), seq=64, kv_budget=1024 * 16 * 256).kv_tokens == tokens


@pytest.mark.parametrize(("version", "blocks"), [("0.27", 1), ("0.28", 3)])
def test_a_prefix_cached_state_takes_more_blocks_in_its_prefill(version, blocks):
    """Qwen3.5 27B has three groups of states, and one of 16 attention layers with blocks of 784 tokens."""
    plan = plan_at(version, "qwen3.5-27b", seq=784, batch=5)
    assert plan.allocated_bytes == (4 * (1 + 3) + (1 + 3 * blocks)) * 16 * 784 * 4096


@pytest.mark.parametrize(
    ("engine", "model", "caches"),
    [
        *[
            ("vllm@0.27", "gpt2", True),
            ("vllm@0.27", "qwen3.5-27b", False),
            ("vllm@0.28", "qwen3.5-27b", True),
        ],
        *[("sglang", "qwen3.5-27b", True), ("none", "gpt2", False)],
    ],
)
def test_where_prefixes_are_cached(engine, model, caches):
    assert (
        plans(model, gpu="h200", groups="native", engine=engine).only_answer().engine.caches_prefixes
        == caches
    )


@pytest.mark.parametrize(("less", "more"), [("0.18", "0.17"), ("0.25", "0.26"), ("0.33", "0.34")])
def test_the_sampler_the_graphs_and_the_warm_up_move_the_overhead(less, more):
    assert plan_at(less).overhead_bytes + GIB // 10 < plan_at(more).overhead_bytes


@pytest.mark.parametrize(
    ("family", "runs", "refuses"),
    [
        *[("glm4_moe", "0.10.0", "0.9"), ("gpt_oss", "0.10.1", "0.10.0"), ("qwen3_next", "0.10.2", "0.10.1")],
        *[(family, "0.11.0", "0.10") for family in ("deepseek_v32", "olmo3")],
        *[(family, "0.11.1", "0.11.0") for family in ("kimi_linear", "minimax_m2")],
        *[(family, "0.17.0", "0.16") for family in ("qwen3_5_text", "qwen3_5_moe_text")],
        *[("glm_moe_dsa", "0.16.0", "0.15"), ("gemma4_text", "0.19.0", "0.18")],
        # From the registry's _PREVIOUSLY_SUPPORTED_MODELS
        *[("phi3small", "0.9.2", "0.10.0"), ("phi4flash", "0.10.2", "0.11.0"), ("bamba", "0.23", "0.24.0")],
        *[("persimmon", "0.25", "0.26.0"), ("ouro", "0.26", "0.27.0"), ("mpt", "0.28", "0.29.0")],
        ("dbrx", "0.34", "0.35.0"),
    ],
)
def test_the_versions_that_run_a_family(family, runs, refuses):
    model = replace(load_model("gpt2"), family=family)
    assert plan_at(runs, model).fits
    with pytest.raises(InputError, match=f"{family} models"):
        plan_at(refuses, model)


@pytest.mark.parametrize(
    ("model", "options", "runs", "refuses"),
    [
        ("gpt2", {}, "0.9.1", "0.9.0"),
        ("gpt2", {}, "0.36.9", "0.37.0"),
        ("gpt2", {"kv_dtype": "int8"}, "0.34.0", "0.33"),
        ("llama3-70b", {"tp": 16}, "0.11.1", "0.11.0"),
        ("deepseek-v3", {"tp": 8, "mtp": 1}, "0.11.0", "0.10"),
        ("deepseek-v4-flash", {"tp": 4}, "0.20.0", "0.19"),
    ],
)
def test_the_versions_that_have_a_feature(model, options, runs, refuses):
    assert plan_at(runs, model, **options).fits
    with pytest.raises(InputError):
        plan_at(refuses, model, **options)


@pytest.mark.parametrize(
    ("version", "model", "dtype", "runs", "refuses"),
    [
        ("0.19", "gpt2", "bf16", 7.0, 6.1),
        ("0.20", "gpt2", "bf16", 7.5, 7.0),
        ("0.36", "gemma2-2b", "bf16", 8.0, 7.5),
        ("0.36", "gpt-oss-20b", "bf16", 8.0, 7.5),
        ("0.36", "gpt2", "fp8", 8.0, 7.5),
        ("0.36", "gpt2", "fp8_per_token_head", 8.9, 8.6),
        ("0.36", "gpt-oss-20b", "fp8", 8.9, 8.6),
        ("0.36", "gpt2", "nvfp4", 10.3, 12.0),
        ("0.36", "deepseek-v2-lite", "fp8", 8.9, 8.6),
        ("0.36", "deepseek-v3.2", "bf16", 9.0, 8.9),
        ("0.36", "deepseek-v3.2", "bf16", 10.0, 12.0),
    ],
)
def test_the_gpus_that_have_the_kernels(version, model, dtype, runs, refuses):
    def plan(capability):
        gpu = replace(load_hardware("h200"), memory_bytes=2**40, compute_capability=capability)
        return plan_at(version, model, gpu, kv_dtype=dtype)

    assert plan(runs).fits
    with pytest.raises(InputError):
        plan(refuses)


@pytest.mark.parametrize(
    ("version", "gpu", "dtype"), [("0.34", "b200", "fp8"), ("0.33", "b200", "bf16"), ("0.34", "h200", "bf16")]
)
def test_glm_prefers_an_fp8_cache_on_blackwell(version, gpu, dtype):
    assert plan_at(version, "glm-5.2", gpu, tp=16).kv_dtype == dtype
