"""What `fit` offers for a load that does not fit."""

import pytest

from gqa_calc import fit


def offered(cli, line):
    return cli("fit", line, "--json").json["changes"]


def test_where_only_more_gpus_would_do_smaller_weights_come_with_a_useful_context(cli):
    # In fp8 these weights leave room for under 2,000 tokens a sequence.
    more_gpus, both = offered(cli, "llama3.3-70b --gpu h100 --engine vllm --batch 8")
    assert (more_gpus, both["weights"]) == ({"tp": 8}, "int4")
    assert both["seq"] > 4096
    assert fit("llama3.3-70b", "h100", engine="vllm", batch=8, **both).fits


def test_a_context_of_a_few_tokens_is_not_offered_for_a_long_one(cli):
    line = "llama3.1-8b --gpu h100 --batch 1000 --seq"
    longest = fit("llama3.1-8b", "h100", batch=1000).max_seq
    assert 256 < longest < 1024
    assert {"seq": longest} in offered(cli, f"{line} 1k")
    assert {"seq": longest} not in offered(cli, f"{line} 32k")


def test_the_context_is_not_cut_where_smaller_weights_are_enough(cli):
    found = offered(
        cli, "qwen3-14b --gpu 4090 --weights bf16 --engine llama.cpp --seq 40k --kv-dtype q8_0 --batch 3"
    )
    assert {"weights": "Q6_K"} in found
    assert not [each for each in found if {"weights", "seq"} <= set(each)]


def test_stages_are_offered_where_they_fit_the_gpus_at_hand(cli):
    # Tensor parallelism copies a latent cache to every GPU, and stages divide it.
    staged, *_ = offered(cli, "deepseek-v3 --gpu 8xh200 --seq 32k --batch 64 --engine vllm")
    plan = fit("deepseek-v3", "8xh200", seq="32k", batch=64, engine="vllm", **staged)
    assert (plan.fits, plan.pp > 1, plan.gpus <= 8) == (True, True, True)


def test_a_set_s_idle_gpus_are_named_and_offered(cli):
    line = "llama3.1-70b --gpu 4x3090 --seq 8k --engine vllm --tp 2 --weights int4 --batch 16"
    assert "Does not fit on 2 GPUs of 4xrtx-3090" in cli("fit", line).out
    assert [each["tp"] for each in offered(cli, line)] == [4]


def test_a_mac_is_not_offered_more_gpus(cli):
    assert offered(cli, "llama3.1-405b --gpu m3-ultra-512gb --seq 8k") == [{"weights": "Q8_0"}]


@pytest.mark.parametrize(
    ("line", "ram"),
    [
        ("--gpu rtx-3060-12gb", "32GiB"),
        ("--gpu rtx-3060-12gb --ram 32GiB", None),
        ("--gpu m3-pro-36gb", None),
    ],
)
def test_a_desktop_is_first_offered_what_auto_recommends(cli, line, ram):
    line = f"qwen3-30b-a3b --seq 32k {line}"
    first, *others = offered(cli, line)
    auto = cli("fit", line, "--weights auto --json", f"--ram {ram}" if ram else "").json
    assert (first["weights"].lower(), first.get("ram")) == (auto["weights"], ram)
    assert not [each for each in others if set(each) == {"weights"}]


@pytest.mark.parametrize(
    ("line", "change"),
    [
        ("qwen3-32b --gpu 4090 --weights int4 --seq 2k", {"eager": True}),
        ("llama3.3-70b --gpu h100 --tp 2 --seq 20k", {"batched_tokens": 2048, "max_sequences": 256}),
        ("gemma3-12b --gpu 5090 --seq 8k", {"text_only": True}),
    ],
)
def test_vllm_s_overhead_is_cut_where_that_is_enough(cli, line, change):
    assert change in cli("fit", line, "--engine vllm --json").json["changes"]
