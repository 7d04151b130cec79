import shlex
from dataclasses import replace
from statistics import median

import pytest

from gqa_calc import InputError, fit, load_model
from gqa_calc.layers import Attention
from gqa_calc.planning.engines.sglang import memory
from gqa_calc.planning.hardware import load_hardware
from tests.oracles import fit_overhead
from tests.oracles.accuracy import rows, server_options

MIB, GIB = 2**20, 2**30
LINES = rows("sglang_lines")
TAKING_IMAGES = ("gemma4", "glm-5.3", "minimax-m3", "qwen3.5", "qwen3.8")
WITH_TOWERS = (*TAKING_IMAGES, "gemma3", "llama4")


def ask(row):
    """The engine had 20 GiB left, out of which it took a cache for images."""
    takes_images = row["model"].startswith(TAKING_IMAGES) and "text_only" not in row["options"]
    budget = 20 * GIB - (100 * MIB if takes_images else 0)
    return fit(row["model"], row["gpu"], engine="sglang", kv_budget=budget, **server_options(row))


def name(row):
    return f"{row['model']} {row['gpu']} {row['options']}"


@pytest.mark.parametrize("row", [row for row in LINES if not row["error"]], ids=name)
def test_lines_that_the_real_engine_took(row):
    plan = ask(row)
    words = shlex.split(plan.command)
    fraction = float(words[words.index("--mem-fraction-static") + 1])
    assert plan.command == row["line"]
    assert plan.kv_tokens == pytest.approx(int(row["kv_tokens"]), abs=1)
    has_tower = row["model"].startswith(WITH_TOWERS)  # by whose size SGLang lowers its fraction
    assert fraction == pytest.approx(float(row["fraction"]), abs=0.08 if has_tower else 0.0005)
    assert plan.max_batch <= plan.dp * int(row["max_sequences"])


@pytest.mark.parametrize("row", [row for row in LINES if row["error"]], ids=name)
def test_what_the_real_engine_rejected_is_refused(row):
    with pytest.raises(InputError):
        ask(row)


@pytest.mark.parametrize(
    ("model", "gpu", "options", "logged"),
    [
        ("qwen3-8b", "l4", {"utilization": 0.85}, 24_094),
        ("qwen3-235b-a22b", "h100", {"tp": 4, "weights": "fp8", "utilization": 0.93}, 367_404),
        ("qwen3-30b-a3b", "dgx-spark", {"utilization": 0.7}, 227_243),
        (
            "glm-5.2",
            "mi355x",
            {"dp": 8, "ep": True, "weights": "mxfp4", "kv_dtype": "fp8", "utilization": 0.82},
            2_937_920,
        ),
        ("gemma4-31b", "3090", {"tp": 2, "weights": "22.14GiB", "utilization": 0.85}, 24_248),
    ],
)
def test_public_logs(model, gpu, options, logged):
    assert fit(model, gpu, engine="sglang@0.5", seq=4096, **options).kv_tokens == pytest.approx(
        logged, rel=0.05
    )


def test_the_constants_are_the_fitted_ones():
    fitted = {kind: median(sizes) for kind, sizes in fit_overhead.sglang_start_up().items()}
    assert pytest.approx(fitted, abs=0.01) == memory.START_UP_GIB


def test_the_state_pool_caps_a_hybrid_s_batch():
    row = next(row for row in LINES if row["model"] == "qwen3-next-80b")
    assert ask(row | {"options": "tp=4 seq=100"}).max_batch == int(row["max_sequences"])


def test_before_1_0_the_line_has_that_version_s_flags():
    words = fit("deepseek-v3", "b200", engine="sglang@0.5.9", dp=8, ep=True, eager=True, seq="8k").command
    assert "--tp-size 8 --dp-size 8 --enable-dp-attention --ep-size 8" in words
    assert words.endswith("--disable-cuda-graph")


@pytest.mark.parametrize(
    ("model", "more", "cause"),
    [
        ("deepseek-v4-flash", {"kv_dtype": "bf16"}, "set --kv-dtype to fp8"),
        ("deepseek-v4-flash", {"gpu": "mi300x"}, "only in SGLang 1.0 on NVIDIA"),
        ("qwen3.8-flash-next", {"engine": "sglang@0.5"}, "only in SGLang 1.0 on NVIDIA"),
        ("llama3-8b", {"utilization": 0.995}, "under 1 GiB"),
        ("llama3-8b", {"kv_dtype": "int4"}, "bf16, fp16 or fp8"),
        ("llama3-8b", {"engine": "sglang@0.4"}, "knows SGLang 0.5 to 1.0"),
        ("llama3-8b", {"gpu": "t4"}, "compute capability 8.0"),
        ("llama3-8b", {"gpu": "v100", "engine": "sglang@0.5"}, "compute capability 7.5"),
        ("deepseek-v2-lite", {"gpu": "3090", "kv_dtype": "fp8"}, "compute capability 8.9"),
        ("gemma4-31b", {"text_only": True, "engine": "sglang@0.5"}, "cannot leave out a tower"),
        ("minimax-m2.5", {"tp": 8}, "add --ep"),
        ("llama2-13b", {"tp": 5}, "13,824 units"),
        ("jamba", {}, "the recurrent layers"),
        ("deepseek-v3.2", {"gpu": "a100"}, "compute capability 9.0"),
    ],
)
def test_refusals(model, more, cause):
    with pytest.raises(InputError, match=cause):
        fit(model, **{"gpu": "h100", "engine": "sglang"} | more)


@pytest.mark.parametrize(
    ("model", "gpu", "tp", "factor"),
    [
        ("llama3.1-70b", "mi300x", 2, 0.85),
        ("deepseek-v3", "mi300x", 8, 0.85),  # 16 heads on each GPU
        ("deepseek-v3", "mi355x", 4, 1),
        ("deepseek-v3.2", "mi300x", 8, 1),
        ("olmo3-7b", "mi300x", 1, 1),
        ("qwen3-8b", "r9700", 1, 1),
        ("llama3.1-70b", "h200", 2, 1),
    ],
)
def test_aiter_cuts_the_stated_fraction_past_8192_tokens(model, gpu, tp, factor, cli):
    """As `handle_mem_fraction_static` and `get_default_attn_backend` have it."""
    short, long = (fit(model, gpu, engine="sglang", tp=tp, seq=seq, utilization=0.9) for seq in (8192, 8193))
    static = [plan.weights_bytes + plan.kv_budget_bytes for plan in (short, long)]
    assert static[1] == pytest.approx(factor * static[0])
    assert long.max_batch <= long.concurrency
    assert "--mem-fraction-static 0.9" in long.command
    assert (
        f"{0.9 * factor:.1%} of"
        in cli(f"fit {model} --gpu {gpu} --engine sglang --tp {tp} --seq 9k --utilization 0.9").out
    )


@pytest.mark.parametrize(
    ("gib", "options", "tokens", "graphs_mib"),
    [
        # Each sequence of the largest decode graph takes 2 MiB, and each prefill graph 8.
        (19, {}, 2048, 2 * 8 + 8 * 42),
        (19, {"tp": 4}, 2048, 2 * 8 + 8 * 42),
        (19, {"batched_tokens": 256, "max_sequences": 100}, 2048, 2 * 100 + 8 * 22),
        (20, {"tp": 2}, 4096, 2 * 128 + 8 * 50),
        (20, {"tp": 4}, 4096, 2 * 160 + 8 * 50),
        (20, {"eager": True}, 4096, 0),
        (20, {"dp": 2, "max_sequences": 300}, 4096, (2 + 2 * 3) * 300 + 8 * 42),
        (20, {"dp": 2, "max_sequences": 301}, 4096, (2 + 2 * 4.5) * 301 + 8 * 42),
        (20, {"dp": 2, "batched_tokens": 2048}, 4096, (2 + 2 * 3) * 128 + 8 * 42),
        (59, {}, 4096, 2 * 128 + 8 * 50),
        (60, {}, 8192, 2 * 256 + 8 * 58),
        (159, {"tp": 4}, 8192, 2 * 512 + 8 * 58),
        (160, {}, 16_384, 2 * 512 + 8 * 74),
        (160, {"tp": 4}, 16_384, 2 * 512 + 8 * 74),
    ],
)
def test_the_default_fraction_as_in_handle_mem_fraction_static(gib, options, tokens, graphs_mib):
    plan = fit("qwen3-0.6b", replace(load_hardware("l4"), memory_bytes=gib * GIB), engine="sglang", **options)
    reserve_mib = 512 + 1.5 * tokens + 1024 * plan.gpus / 8 + graphs_mib
    assert f"--mem-fraction-static {round(1 - reserve_mib / 1024 / gib, 3)} " in plan.command + " "


@pytest.mark.parametrize(("model", "images_mib"), [("llama3-8b", 0), ("gemma3-4b", 100)])
def test_the_fraction_is_of_what_is_free_at_the_start(model, images_mib):
    plan = fit(model, "h100", engine="sglang", tp=2, utilization=0.8)
    start_up = memory.START_UP_GIB["NVLink"] * GIB
    static = plan.weights_bytes + plan.kv_budget_bytes + images_mib * 2**20
    assert static == pytest.approx(0.8 * (plan.memory_bytes - start_up))
    assert plan.margin_bytes == pytest.approx(GIB / 2 + 0.15 * start_up)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("qwen3-8b --gpu dgx-spark", "--mem-fraction-static 0.8 "),
        ("qwen3-8b --gpu 3090 --seq 1k --kv-dtype fp8", "--kv-cache-dtype fp8_e4m3"),
        ("deepseek-v2-lite --gpu b200", "batch 1 · bf16"),
        ("llama3-70b --gpu h100 --tp 16", "with --node-rank 1."),
        ("qwen3-8b --gpu h100 --seq 64k", "YaRN takes it past 40,960"),
        ("kimi-linear-48b --gpu b200 --seq 1k", "read that code first"),
        ("llama3-8b --gpu h100 --kv-budget 1GiB --seq 1k", "max_total_num_tokens of about 8,192"),
    ],
)
def test_what_the_screen_says(line, said, cli):
    _, out, err = cli("fit --engine sglang", line)
    assert said in " ".join((out + err).split()) + " "


def test_attention_ranks_share_the_dense_mlps_and_the_head():
    one, two = (fit("llama3-8b", "h100", engine="sglang", dp=dp).weights_bytes for dp in (1, 2))
    assert one - two == 2 * 4096 * (32 * 3 * 14_336 + 128_256) // 2


@pytest.mark.parametrize(
    ("options", "cap"), [({}, 4096), ({"mtp": 1}, 48), ({"mtp": 1, "dp": 8}, 48), ({"max_sequences": 5}, 5)]
)
def test_the_cap_on_running_requests(options, cap):
    plan = fit("glm-4.7-flash", "b200", engine="sglang", seq=1, **options)
    assert (plan.max_batch, plan.max_batch_limit) == (cap, "engine")


@pytest.mark.parametrize(("seq", "in_window"), [(1000, 1000), (30_000, 128 + 8192)])
def test_the_window_pool_has_four_tokens_for_every_five(seq, in_window):
    """gpt-oss-20b has 12 layers of each kind, at 2 KiB a token."""
    plan = fit("gpt-oss-20b", "h100", engine="sglang", seq=seq, kv_budget=12 * 2048 * 180_001)
    assert (plan.kv_tokens, plan.max_batch) == (100_000, min(100_000 // seq, 80_000 // in_window))
    assert plan.concurrency == round(min(100_000 / seq, 80_000 / in_window), 4)
    assert plan.allocated_bytes == round(max(seq, in_window / 0.8) * 1.8 * 12 * 2048)


@pytest.mark.parametrize(("version", "slots_each", "mtp"), [("0.5", 3, 0), ("1.0", 5, 0), ("1.0", 5, 3)])
def test_the_state_pool_as_in_handle_max_mamba_cache(version, slots_each, mtp):
    """Qwen3-Next has 36 delta nets and 12 attention layers, and drafts with one more of those."""
    state, token = 36 * (8192 * 3 * 2 + 32 * 128 * 128 * 4) // 2, (13 if mtp else 12) * 1024
    drafts, budget = mtp + 1 if mtp else 0, 9 * GIB
    slots = int((budget * 0.9 / 1.9 - state * (1 + drafts)) // (state * (1 + drafts / slots_each)))
    running = slots // slots_each
    options = {"engine": f"sglang@{version}", "tp": 2, "mtp": mtp, "kv_budget": budget}
    short, long = (fit("qwen3-next-80b", "h200", seq=seq, **options) for seq in (1, 200_000))
    assert short.max_batch == running
    assert short.kv_tokens == (budget - state * (slots + 1 + drafts * (running + 1))) // token
    assert short.allocated_bytes == round(
        (slots_each + drafts + 1 + drafts) * state * 1.9 / 0.9
    )  # and a spare
    assert long.allocated_bytes == round(200_000 * token * 1.9)


@pytest.mark.parametrize(
    ("model", "token_bytes"),
    [("gemma2-9b", 42 * 8 * 1024 // 8), ("glm-5.2", 78 * (2 * 576 + 128 + 4))],
)
def test_before_1_0_fewer_layers_save_memory(model, token_bytes):
    """Gemma 2 has no window pool, and each layer that reuses an index keeps one too."""
    plan = fit(model, "h200", engine="sglang@0.5", tp=8, seq=8192, weights="1GiB")
    assert plan.allocated_bytes == 8192 * token_bytes


def test_ranks_share_the_default_chunk():
    """8,192 tokens on this GPU, so that giving each of two ranks 4,096 changes nothing."""
    load = {"engine": "sglang", "dp": 2, "ep": True, "seq": 1024}
    usual, stated = (fit("deepseek-v4-flash", "rtx-pro-6000", batched_tokens=n, **load) for n in (None, 4096))
    assert usual.max_batch == stated.max_batch > 0


@pytest.mark.parametrize("mtp", [None, 3])
def test_a_hybrid_fits_just_when_the_budget_covers_what_it_allocates(mtp):
    load = {"engine": "sglang", "tp": 4, "seq": 512, "batch": 2, "mtp": mtp}
    needed = fit("qwen3.8-flash-next", "h200", **load).allocated_bytes
    assert fit("qwen3.8-flash-next", "h200", kv_budget=needed + 16, **load).fits
    assert not fit("qwen3.8-flash-next", "h200", kv_budget=needed - MIB, **load).fits


@pytest.mark.parametrize("engine", ["sglang", "vllm"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda part: replace(part, latent_dim=4096),
        lambda part: replace(part, rope_dim=64),
        lambda part: Attention(query_heads=64, kv_heads=8, head_dim=128),
    ],
)
def test_a_deepseek_v4_with_other_rows_than_its_kernels_read_is_refused(engine, edit):
    model = load_model("deepseek-v4-flash")
    first = (edit(model.layers[0][0]),)
    with pytest.raises(InputError, match="another shape than DeepSeek published"):
        fit(replace(model, layers=(first, *model.layers[1:])), "b200", engine=engine, tp=8, seq=4096)
