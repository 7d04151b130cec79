import shlex
from statistics import median

import pytest

from gqa_calc import InputError, fit
from gqa_calc.planning.engines.sglang import memory
from tests.oracles import fit_overhead
from tests.oracles.accuracy import rows, server_options

GIB = 2**30
LINES = rows("sglang_lines")


def ask(row):
    return fit(row["model"], row["gpu"], engine="sglang", kv_budget=20 * GIB, **server_options(row))


def name(row):
    return f"{row['model']} {row['gpu']} {row['options']}"


@pytest.mark.parametrize("row", [row for row in LINES if not row["error"]], ids=name)
def test_lines_that_the_real_engine_took(row):
    plan = ask(row)
    words = shlex.split(plan.command)
    fraction = float(words[words.index("--mem-fraction-static") + 1])
    assert plan.command == row["line"]
    has_tower = row["model"].startswith(("gemma3", "gemma4", "llama4", "minimax-m3", "qwen3.5"))
    # With a tower, SGLang takes its image cache out of the budget, and sets its fraction by the tower's size.
    assert plan.kv_tokens == pytest.approx(int(row["kv_tokens"]), rel=0.011 if has_tower else 0, abs=1)
    is_adjusted = has_tower or row["model"] == "kimi-linear-48b"  # for which it captures no prefill graphs
    assert fraction == pytest.approx(float(row["fraction"]), abs=0.08 if is_adjusted else 0.0005)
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
        ("deepseek-v4-flash", {}, "no rule for how sglang"),
        ("llama3-8b", {"utilization": 0.995}, "under 1 GiB"),
        ("llama3-8b", {"kv_dtype": "int4"}, "bf16, fp16 or fp8"),
        ("llama3-8b", {"engine": "sglang@0.4"}, "knows SGLang 0.5 to 1.0"),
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
def test_aiter_cuts_the_stated_fraction_past_8192_tokens(model, gpu, tp, factor):
    """As `handle_mem_fraction_static` and `get_default_attn_backend` have it."""
    short, long = (fit(model, gpu, engine="sglang", tp=tp, seq=seq, utilization=0.9) for seq in (8192, 8193))
    static = [plan.weights_bytes + plan.kv_budget_bytes for plan in (short, long)]
    assert static[1] == pytest.approx(factor * static[0])
    assert long.max_batch <= long.concurrency
    assert "--mem-fraction-static 0.9" in long.command
