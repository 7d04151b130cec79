"""What `fit` offers for a load that does not fit."""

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
    found = offered(cli, "qwen3-14b --gpu 4090 --engine llama.cpp --seq 40k --kv-dtype q8_0 --batch 3")
    assert {"weights": "Q6_K"} in found
    assert not [each for each in found if {"weights", "seq"} <= set(each)]
