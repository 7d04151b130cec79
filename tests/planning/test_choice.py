"""Choosing a quantisation, against a mock of the hub."""

import shlex

import pytest

from gqa_calc import fit
from gqa_calc.planning.hardware import Machine, load_hardware, system_memory
from gqa_calc.units import GIB
from tests.ggufs import gguf_blob, llama_tensors
from tests.hub_mock import HubMock

REPO = "unsloth/Qwen3-30B-A3B-GGUF"
TYPES = {
    "BF16": "BF16",
    "Q8_0": "Q8_0",
    "Q6_K": "Q6_K",
    "UD-Q5_K_XL": "Q5_K",
    "Q4_K_M": "Q4_K",
    "Q2_K": "Q2_K",
}
KEYS = {
    "block_count": 48,
    "context_length": 40960,
    "embedding_length": 2048,
    "attention.head_count": 32,
    "attention.head_count_kv": 4,
    "attention.key_length": 128,
    "attention.value_length": 128,
    "expert_count": 128,
    "expert_used_count": 8,
    "expert_feed_forward_length": 768,
    "vocab_size": 151936,
}


@pytest.fixture(scope="module")
def files():
    tensors = llama_tensors(layers=48, width=2048, units=768, kv_width=512, vocab=151936, experts=128)
    return {
        f"Qwen3-30B-A3B-{label}.gguf": gguf_blob(kind, "qwen3moe", KEYS, tensors=tensors)
        for label, kind in TYPES.items()
    }


@pytest.fixture
def hub(files, monkeypatch):
    with HubMock({REPO: files}) as mock:
        mock.use(monkeypatch)
        yield mock


@pytest.fixture
def desktop(monkeypatch):
    machine = Machine((load_hardware("rtx-3060-12gb"),), system_memory(28 * GIB), True, ("Found a 3060.",))
    monkeypatch.setattr("gqa_calc.planning.detection.this_machine", lambda: machine)


def test_a_repository_alone_gives_a_line_for_this_machine(hub, desktop, cli):
    status, out, err = cli("fit", REPO)
    assert status == 0
    assert all(label in out for label in TYPES)
    assert "Recommended: Q4_K_M," in out
    assert f"llama-server -hf {REPO}:Q4_K_M -c 16384 -np 1 -ngl 999 --n-cpu-moe " in out
    assert "Found a 3060." in err
    assert "No --seq: the choice is for 16,384 tokens." in err


@pytest.mark.parametrize(
    ("gpu", "more", "label"),
    [
        ("h100", {}, "Q8_0"),
        ("5090", {}, "Q6_K"),
        ("4090", {"ram": "64GiB"}, "UD-Q5_K_XL"),
        ("4090", {"seq": "40k"}, "Q4_K_M"),
        ("4080", {}, "Q2_K"),
        ("4080", {"ram": "64GiB"}, "Q4_K_M"),
        ("h100", {"weights": "ud-q5_k_xl"}, "UD-Q5_K_XL"),
    ],
)
def test_the_recommendation(gpu, more, label, hub):
    """The files take 56, 30, 23, 19.3, 15.8 and 9.2 GiB, and 16,384 tokens take 1.5."""
    assert shlex.split(fit(REPO, gpu, **more).command)[1:3] == ["-hf", f"{REPO}:{label}"]


def test_json_lists_every_file(hub, files, cli):
    listed = cli("fit", REPO, "--gpu 4090 --json").json["quantizations"]
    assert [each["verdict"] for each in listed] == ["no", "no", "no", "fits", "fits", "fits"]
    for each, blob in zip(listed, files.values(), strict=True):
        assert each["size_bytes"] == pytest.approx(blob.size, rel=1e-4)


def test_when_none_fits_the_host_s_memory_is_offered(hub, cli):
    status, out, _ = cli("fit", REPO, "--gpu 4060")
    assert status == 1
    assert "None fits. This is the smallest, Q2_K." in out
    assert "--ram 16GiB" in out


def test_a_missing_file_is_refused(hub, refusal):
    assert "no Q3_K_M file; give BF16, Q8_0," in refusal("fit", REPO, "--gpu 4090 --weights Q3_K_M")


@pytest.mark.parametrize(
    ("model", "gpu", "engine", "weights"),
    [
        ("llama3.1-8b", "4090", None, "q8_0"),
        ("llama3.1-8b", "4060", "llama.cpp", "q4_k_m"),  # 4.3 GiB on the GPU, and 2 of cache
        ("qwen3-32b", "l40s", "vllm", "fp8"),
        ("llama3.1-8b", "h100", "vllm", None),
    ],
)
def test_auto_takes_the_best_type_that_fits(model, gpu, engine, weights):
    plan = fit(model, gpu, engine=engine, weights="auto", seq="16k")
    assert (plan.fits, plan.weights) == (True, weights)


def test_a_checkpoint_on_a_desktop_that_was_found_is_planned_for_llama_cpp(desktop, cli):
    plan = fit("qwen3-8b")
    assert (plan.engine, plan.weights, plan.seq, plan.fits) == ("llama.cpp", "q8_0", 16384, True)
    assert cli("fit qwen3-8b --json").json["command"] == plan.command
    assert fit("qwen3:8b").engine == "ollama"
    assert fit("qwen3-8b", "h100", weights=iter(["fp8"])).engine is None


def test_smaller_weights_with_a_shorter_context_are_offered_before_the_host(cli):
    *_, both, host = cli("fit llama3.1-70b --gpu 2x3090 --json").json["changes"]
    assert (both["weights"], both["seq"] < 131072, "ram" in host) == ("Q4_K_M", True, True)


def test_auto_is_for_one_load(refusal):
    assert "for fit alone" in refusal("llama3-8b --gpu 4090 --weights auto")


def test_a_smaller_cache_is_pointed_out_where_it_allows_a_larger_type(cli):
    line = "fit qwen3-32b --gpu 4090 --seq 32k --weights auto"
    usual, smaller = (cli(line, more, "--json").json for more in ("", "--kv-dtype q8_0"))
    assert smaller["weights_bytes"] > usual["weights_bytes"]
    assert f"With --kv-dtype q8_0 it would be {smaller['weights'].upper()}." in cli(line).out
    assert "With --kv-dtype" not in cli("fit qwen3-4b --gpu 4090 --weights auto").out


@pytest.mark.parametrize("model", ["deepseek-v4-flash", "gpt-oss-120b"])
def test_experts_that_were_trained_in_4_bits_are_never_given_more(model):
    assert fit(model, "m3-ultra-512gb", seq="32k", weights="auto").weights == "mxfp4_moe"
