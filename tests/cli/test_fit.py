import pytest

TOO_MUCH = "fit llama3.1-70b --gpu h100 --tp 4 --seq 32k --batch 24 --engine vllm"
NEW_MODEL = "--layers 28 --heads 24 --head-dim 128 --hidden-size 3072 --seq 32k"


def test_a_no_is_status_1_with_the_whole_answer(cli):
    status, out, _ = cli(TOO_MUCH)
    assert status == 1
    assert all(text in out for text in ("Does not fit", "Largest batch", "--kv-dtype fp8", "more GPUs"))
    assert max(map(len, out.splitlines())) <= 80


def test_each_offered_change_fits(cli):
    changes = cli(TOO_MUCH, "--json").json["changes"]
    assert len(changes) >= 4
    for change in changes:
        asked = {"tp": 4, "seq": "32k", "batch": 24} | change
        options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in asked.items())
        assert cli("fit llama3.1-70b --gpu h100 --engine vllm", options).status == 0


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("qwen3-0.6b --gpu l40s --engine vllm --seq 64 --batch 300", "--max-sequences 300"),
        ("llama3-70b --gpu 4090 --kv-budget 5GiB", "the weights and --kv-budget are"),
        ("llama3.1-405b --gpu h100 --seq 8k --tp auto", "2 a replica, with 8 GPUs each"),
        (
            "llama3.3-70b --gpu h100 --tp auto --seq 4k --batch 8 --engine vllm",
            "At another --pp  2, as pp 2, at",
        ),
        ("llama3.1-8b --gpu h100 --seq 15,552 --weights fp8", "15,552 tokens · batch 1 · bf16 · fp8 weights"),
        (f"{NEW_MODEL} --groups 8 --gpu 4090 --weights 6GiB", "6.00 GiB  as given"),
        ("deepseek-v2-lite --gpu h100 --groups 4", "--groups changes nothing"),
        ("llama3-8b --gpu h100 --engine llama.cpp --kv-dtype q8_0/q4_0", "GGML_CUDA_FA_QUANTS=all"),
        ("gpt2 --gpu m1-8gb --batch 8", "from bandwidth alone"),
    ],
)
def test_what_a_plan_rests_on_is_said(line, said, cli):
    assert said in "".join(cli("fit", line)[1:])


def test_a_list_of_weight_types_on_a_sweep(cli):
    rows = cli("llama3-70b --gpu h100 --groups native --weights bf16,fp8 --weights 1,000GB --json").json
    expected = [("bf16", False), ("fp8", True), ("931.32 GiB", False)]
    assert [(row["weights"], row["fits"]) for row in rows] == expected


def test_a_list_of_gpus_on_a_sweep(cli):
    rows = cli("llama3-8b --gpu h100,4090 --groups native --batch 16 --json").json
    assert [(row["gpu"], row["fits"]) for row in rows] == [("h100-sxm", True), ("rtx-4090", False)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gpt2 --gpu h1000", "Did you mean h100"),
        ("gpt2 --gpu h100 --seq 1,2", "use sweep for lists"),
        ("gpt2 --gpu h100 --engine vlm", "Did you mean vllm"),
        ("gpt2 --gpu h100 --utilization 90", "such as 0.9 or 90%"),
        ("gpt2 --gpu h100 --weights 40", "a size with a unit"),
        ("gpt2 --gpu h100 --weights q4km", "Did you mean q4_k_m"),
        ("gpt2 --gpu h100 --pp 13", "more stages than the 12 layers"),
        ("gpt2 --gpu h100 --batched-tokens 8", "add --engine"),
        ("gpt2 --gpu h100 --tp auto --kv-budget 1GiB", "belongs to one layout"),
        ("gpt2 --gpu h100 --weights 70B", "70 bytes, not parameters"),
        ("gpt2 --gpu m1-8gb --engine vllm", "try --engine llama.cpp"),
        ("gpt2 --gpu h100 --tp 1,auto", "either auto or numbers"),
        ("--layers 2 --heads 2 --head-dim 8 --seq 1 --gpu h100", "--weights 16GiB"),
    ],
)
def test_refusals(line, cause, refusal):
    assert cause in refusal("fit", line)


def test_a_no_is_said_beside_an_export(cli):
    result = cli("fit llama3.1-70b --gpu h100 --csv plan.csv")
    assert result.status == 1
    assert "Does not fit on 1 × h100-sxm" in result.err


def test_a_size_alone_is_answered_with_the_gpus_that_have_it(cli):
    assert "rtx-3060-12gb" in cli("fit gpt2 --gpu 12gb").err


def test_a_single_length_may_have_a_thousands_separator(cli):
    assert "1,500 tokens a step" in cli("fit gpt2 --gpu l4 --engine vllm --batched-tokens 1,500").out
