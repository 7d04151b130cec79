import json
from dataclasses import replace
from statistics import median

import pytest

from gqa_calc import InputError, fit, load_model
from tests.oracles.accuracy import rows, server_options, vllm_errors, vllm_plan

GIB = 2**30
LINES = rows("vllm_lines")


def ask(row):
    return fit(row["model"], row["gpu"], engine="vllm", kv_budget=20 * GIB, **server_options(row))


def name(row):
    return f"{row['model']} {row['gpu']} {row['options']}"


@pytest.mark.parametrize("row", [row for row in LINES if not row["error"]], ids=name)
def test_lines_that_the_real_engine_took(row):
    plan = ask(row)
    assert plan.command == row["line"]
    assert (plan.kv_tokens, plan.concurrency) == (int(row["kv_tokens"]), float(row["concurrency"]))
    if (
        "weights=" not in row["options"] and "mtp" not in row["options"]
    ):  # those load after the model is built
        # Some kernels pad MXFP4 experts only as they load them, which a dry run does not reach.
        most = 1.2 if row["model"].startswith("gpt-oss") else 1.04
        assert 0.98 < plan.weights_bytes / int(row["weights_bytes"]) < most
    if row["largest_batch"]:
        assert plan.max_batch <= int(row["largest_batch"]) <= 1.1 * plan.max_batch + 1


@pytest.mark.parametrize("row", [row for row in LINES if row["error"]], ids=name)
def test_what_the_real_engine_rejected_is_refused(row):
    with pytest.raises(InputError):
        ask(row)


@pytest.mark.parametrize("gpu", ["h100", "b200", "a100", "dgx-spark"])
def test_the_defaults_that_the_real_engine_chose(gpu, cli):
    row = next(row for row in LINES if row["gpu"] == gpu and not row["error"] and "num-" not in row["line"])
    said = f"{int(row['batched_tokens']):,} tokens a step, {int(row['max_sequences']):,} sequences"
    assert said in cli("fit gpt2 --engine vllm --gpu", gpu).out


# With several stages, the logged budget need not be the tightest one's.
@pytest.mark.parametrize(
    "row", [r for r in rows("vllm_logs") if r["pp"] == "1"], ids=lambda row: row["model"]
)
def test_logged_tokens_given_the_logged_budget(row):
    budgets = (round((float(row["kv_budget_gib"]) + rounding) * GIB) for rounding in (-0.005, 0.005))
    low, high = (vllm_plan(row, kv_budget=budget).kv_tokens for budget in budgets)
    assert low <= int(row["kv_tokens"]) <= high


def test_logged_tokens_and_budgets_from_the_preset_alone():
    tokens, budgets = vllm_errors()
    assert median(tokens) <= 0.003
    assert max(budgets) < 1.5


@pytest.mark.parametrize(("tp", "logged_gib"), [(1, 13.64), (2, 7.01)])
def test_mxfp4_experts_are_padded_as_logged(tp, logged_gib):
    plan = fit("gpt-oss-20b", "h100", engine="vllm@0.19", tp=tp)
    assert plan.weights_bytes / GIB == pytest.approx(logged_gib, abs=0.06)


@pytest.mark.parametrize(
    ("options", "units"), [({"tp": 4}, 256), ({"dp": 4}, 256), ({"tp": 4, "ep": True}, 192)]
)
def test_blackwell_pads_each_gpu_s_units_to_128(options, units):
    """Qwen3 30B-A3B's experts have 768, so that a quarter is 192. Whole ones need no padding."""
    hopper, blackwell = (fit("qwen3-30b-a3b", gpu, engine="vllm", **options) for gpu in ("h200", "b200"))
    padding = 48 * 128 * 3 * 2048 * (units - 192) * 2
    assert blackwell.weights_bytes - hopper.weights_bytes == pytest.approx(padding, abs=1)


def test_latent_attention_keeps_a_16_bit_copy_of_its_up_projections():
    stored, held = (fit("deepseek-v3", "h200", tp=8, engine=each).weights_bytes for each in ("none", "vllm"))
    assert held - stored == 61 * 512 * 128 * (128 + 128) * 2 // 8


def test_a_promise_keeps_the_margin():
    def plan(batch, **more):
        return fit("llama3.1-8b", "h100", engine="vllm", seq="1k", batch=batch, **more)

    one = plan(1)
    each, central = 2**27, one.kv_budget_bytes // 2**27
    assert 0.8 * GIB < one.margin_bytes < 1.25 * GIB
    assert 0 <= one.kv_budget_bytes - one.margin_bytes - one.max_batch * each < 2 * each
    batches = (one.max_batch, one.max_batch + 1, central + 1, central + 12)
    assert [plan(batch).verdict for batch in batches] == ["fits", "tight", "tight", "no"]
    assert plan(central).command is None
    assert plan(1, overhead="3GiB").margin_bytes == plan(1, kv_budget="3GiB").margin_bytes == 0


@pytest.mark.parametrize(
    ("version", "line"), [("0.33", "Available KV cache memory"), ("0.34", "Extended KV cache to")]
)
def test_too_close_to_call_says_what_settles_it(version, line, cli):
    start = f"fit llama3.1-8b --gpu h100 --seq 1k --engine vllm@{version}"
    status, out, _ = cli(start, f"--batch {cli(start, '--json').json['max_batch'] + 1}")
    assert (status, "Too close to call" in out, line in " ".join(out.split())) == (1, True, True)


def test_one_block_is_never_handed_out():
    block = 64 * 131_072
    plans = [
        fit("llama3-8b", "h100", engine="vllm", seq=640, kv_budget=blocks * block) for blocks in (10, 11)
    ]
    assert [plan.fits for plan in plans] == [False, True]


def test_the_vocabulary_is_padded_to_64_before_it_is_divided():
    assert fit("gpt2", "h100", engine="vllm", tp=3).fits  # 50,257 tokens


def test_the_cap_on_sequences_binds():
    plan = fit("qwen3-0.6b", "l40s", engine="vllm", seq=64, batch=300)
    assert (plan.fits, plan.max_batch, plan.max_batch_limit, plan.min_gpus) == (False, 256, "engine", 2)
    assert (plan.max_seq, plan.max_seq_limit) == (0, "engine")
    raised = fit("qwen3-0.6b", "l40s", engine="vllm", seq=64, batch=300, max_sequences=300)
    assert raised.command.endswith("--max-num-seqs 300")
    assert raised.max_seq_limit == "memory"


def test_a_hybrid_is_planned_for_the_cap_that_it_prints():
    plan = fit("qwen3.5-27b", "h100", engine="vllm", seq="128k")
    cap = int(plan.command.rpartition("--max-num-seqs ")[2])
    assert 100 < cap <= (plan.kv_budget_bytes - plan.margin_bytes) // (16 * 832 * 4096)
    assert fit("qwen3.5-27b", "h100", engine="vllm", seq="128k", max_sequences=cap) == plan


@pytest.mark.parametrize(
    ("model", "weights", "start", "quantizes"),
    [
        ("qwen3-8b", "fp8", "Qwen/Qwen3-8B", True),
        ("qwen3-8b", "int4", "MODEL", False),
        ("qwen3-8b", "9GiB", "MODEL", False),
        ("minimax-m2.5", "fp8", "MiniMaxAI/MiniMax-M2.5", False),
        ("gpt-oss-20b", None, "openai/gpt-oss-20b", False),
        ("gpt-oss-20b", "mxfp4", "openai/gpt-oss-20b", False),
        ("gpt-oss-20b", "bf16", "MODEL", False),
        ("gpt-oss-20b", "fp8", "MODEL", False),
    ],
)
def test_the_command_names_the_checkpoint_only_if_it_gives_these_weights(model, weights, start, quantizes):
    words = fit(model, "b300", engine="vllm", seq="8k", weights=weights).command.split()
    assert (words[2], "--quantization" in words) == (start, quantizes)


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("my models/a", "'my models/a' --max-model-len 64"),
        ("https://huggingface.co/a/b/tree/v2", "a/b --max-model-len 64 --revision v2"),
        *[(each, "MODEL --max-model-len 64") for each in ("a.json", "-a", "https://example.com/a", None)],
    ],
)
def test_the_command_names_a_folder_or_a_repository(source, start):
    plan = fit(replace(load_model("gpt2"), source=source), "h100", engine="vllm", seq=64)
    assert plan.command == f"vllm serve {start}"


@pytest.mark.parametrize(("tp", "ranks"), [(16, "1 and"), (32, "1 to 3 and")])
def test_the_other_nodes_are_told_their_ranks(tp, ranks, cli):
    _, out, err = cli(f"fit llama3-70b --gpu h100 --engine vllm --tp {tp}")
    assert f"--node-rank {ranks} --headless" in " ".join((out + err).split())


def test_shared_memory_is_left_room_for_the_system():
    assert "--gpu-memory-utilization 0.8" in fit("qwen3-8b", "dgx-spark", engine="vllm").command


@pytest.mark.parametrize(
    ("line", "note", "is_said"),
    [
        ("deepseek-v4-flash --gpu b200", "an fp8 cache", True),
        ("gpt2 --gpu b200 --kv-dtype fp8", "No --kv-dtype", False),
        ("gpt2 --gpu b200", "No --kv-dtype", False),
        ("gpt2 --gpu b200", "vocabulary", False),
        ("gpt2 --gpu b200", "no vendor", False),
        ("gpt2 --gpu gpu.yaml", "taken for an NVIDIA GPU", True),
        ("qwen3.8-flash-next --gpu b200 --tp 2", "n-gram tables in 95.37 GiB", True),
    ],
)
def test_assumptions(line, note, is_said, cli, write):
    write("gpu.yaml", "memory: 80 GiB\nbandwidth: 1 TB/s\n")
    assert (note in cli("fit --engine vllm", line).err) == is_said


def test_yarn_is_for_the_families_that_document_it():
    qwen, llama = (fit(model, "h200", engine="vllm", seq="64k") for model in ("qwen3-8b", "llama3-8b"))
    assert (qwen.fits, qwen.max_seq, '"factor": 2.0' in qwen.command) == (True, 4 * 32_768, True)
    assert (llama.fits, llama.max_batch_limit) == (False, "model")
    assert "yarn" not in fit("qwen3-8b", "h200", engine="vllm", seq=40_960).command


@pytest.mark.parametrize(
    ("change", "longest"),
    [
        ({"max_seq": 32_768}, 131_072),
        ({"max_seq": 8192}, 8192),
        ({"max_seq": 262_144}, 262_144),
        ({"rope_scaling": "yarn"}, 40_960),
    ],
)
def test_yarn_is_only_for_a_checkpoint_at_its_trained_length(change, longest):
    assert fit(replace(load_model("qwen3-8b"), **change), "h200", engine="vllm", seq=64).max_seq == longest


def test_prediction_layers_and_towers_are_loaded_as_asked():
    plain, drafting = (fit("deepseek-v3", "h200", engine="vllm", tp=8, seq=64, mtp=n) for n in (0, 3))
    assert drafting.weights_bytes - plain.weights_bytes == pytest.approx(
        11.5e9 / 8 + 2 * 2 * 7168**2, rel=0.02
    )
    assert drafting.allocated_bytes == 62 * 64 * 576 * 2
    whole, text = (fit("gemma3-27b", "h100", engine="vllm", seq=64, text_only=each) for each in (False, True))
    assert whole.weights_bytes - text.weights_bytes == pytest.approx(2 * 423e6, rel=0.02)


def test_a_float32_checkpoint_loads_in_16_bits_at_any_g(cli, write):
    shape = "layers: 2\nquery_heads: 8\nkv_heads: 8\nhead_dim: 64\nhidden_size: 512\nmax_seq: 64\n"
    model = load_model(write("m.yaml", shape + "parameters: 1B\nstored_bytes: 4 GB\n"))
    assert fit(model, "h100").weights_bytes == 4 * 10**9
    assert fit(model, "h100", engine="vllm").weights_bytes == 2 * 10**9
    assert fit(model, "h100", engine="vllm", groups=1).weights_bytes == 2 * (10**9 - 2 * 2 * 512 * 7 * 64)


@pytest.mark.parametrize(
    ("model", "more", "cause"),
    [
        ("llama3-8b", {"kv_dtype": "q8_0"}, "no q8_0 cache"),
        ("llama3-8b", {"kv_dtype": "int4", "engine": "vllm@0.12"}, "no int4 cache"),
        ("llama3-8b", {"weights": "Q4_K_M"}, "not planned with q4_k_m weights"),
        ("llama3-8b", {"max_sequences": 9000}, "raise --batched-tokens"),
        ("llama3-8b", {"engine": "vllm@0.6"}, "knows vLLM 0.9.1 to"),
        ("llama3-8b", {"engine": "vllm@9.0"}, "knows vLLM 0.9.1 to"),
        ("qwen3:14b", {}, "does not load GGUF files"),
        ("llama3-8b", {"mtp": 1}, "no prediction layers"),
        ("llama3-8b", {"ep": True}, "no experts"),
        ("llama3-8b", {"unified": True}, "--unified is not planned for vLLM"),
        ("llama3-8b", {"engine": "vllm@0.19", "utilization": 1}, "CUDA itself takes some"),
        ("llama3-8b", {"gpu": "v100"}, "compute capability 7.5"),
        ("llama3-70b", {"tp": 16, "engine": "vllm@0.11.0"}, "--nnodes.* from 0.11.1"),
        ("gemma2-2b", {"gpu": "t4"}, "in 16 bits"),
        ("gpt-oss-20b", {"engine": "vllm@0.9.2"}, "from 0.10.1"),
        ("minimax-m2.5", {"tp": 8, "engine": "vllm@0.19"}, "add --ep"),
        ("minimax-m2.5", {"dp": 8, "engine": "vllm@0.35"}, "add --ep"),
        ("llama3-8b", {"gpu": "3090+r9700"}, "mix GPUs|several makers"),
        ("llama3-8b", {"gpu": "3090+t4", "kv_dtype": "fp8"}, "compute capability 8.0"),
        ("llama2-13b", {"tp": 5}, "13,824 units"),
        ("mixtral-8x7b", {"dp": 3}, "14,336 units .* add --ep"),
        ("falcon-7b", {"tp": 71}, "vocabulary"),
        ("mixtral-8x7b", {"tp": 8, "dp": 2, "ep": True}, "has 8 experts"),
        ("nemotron3-nano-30b", {"tp": 16}, "8 groups of recurrent heads"),
        ("llama3-8b", {"weights": "fp32"}, "not planned with fp32"),
        ("qwen3.5-27b", {"max_sequences": 1000}, "lower it to that"),
    ],
)
def test_refusals(model, more, cause):
    with pytest.raises(InputError, match=cause):
        fit(model, **{"gpu": "h100", "engine": "vllm"} | more)


@pytest.fixture
def deepseek_v41(tmp_path):
    """DeepSeek-V4.1-Flash's attention."""
    config = {"num_hidden_layers": 40, "hidden_size": 5120, "num_attention_heads": 64, "head_dim": 512}
    config |= {"index_head_dim": 128, "index_topk": 512, "sliding_window": 128}
    config |= {"model_type": "deepseek_v41_text", "max_position_embeddings": 2**20}
    config |= {"compress_ratios": [0] * 2 + [2] * 18 + [1] * 20}
    config |= {
        "kv_source_layer_ids": [2, 8, 14, 20],
        "index_source_layer_ids": [2, 8, 14, 20, 24, 28, 32, 36],
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    return tmp_path


@pytest.mark.parametrize(
    ("gpu", "seq", "tokens"),
    [
        ("h200", 8192, 780_355),
        ("h200", 200_000, 5_445_752),
        ("b200", 8192, 732_775),
        ("b200", 200_000, 3_442_570),
    ],
)
def test_deepseek_v41_holds_what_the_real_engine_planned(deepseek_v41, gpu, seq, tokens):
    assert fit(deepseek_v41, gpu, engine="vllm", tp=8, seq=seq, kv_budget=20 * GIB).kv_tokens == tokens


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"kv_dtype": "bf16"}, "set --kv-dtype to fp8"),
        ({"pp": 2}, "leave out --pp"),
        ({"gpu": "rtx-pro-6000"}, "on Hopper and data-center Blackwell"),
        ({"engine": "vllm@0.30"}, "only in vLLM 0.36"),
    ],
)
def test_deepseek_v41_is_refused_where_its_blocks_are_unknown(deepseek_v41, more, cause):
    with pytest.raises(InputError, match=cause):
        fit(deepseek_v41, **{"gpu": "h200", "engine": "vllm", "tp": 8, "kv_budget": 20 * GIB} | more)
