import csv
import io
from math import ceil

import pytest

from gqa_calc import InputError, fit, plan
from gqa_calc.serving.server import Server
from tests.oracles.fit_speed import calibrated_errors, error, run_errors, serving_runs

CHAT = {"weights": "fp8", "rate": 20, "input": "2k", "output": 500, "prefix": 1500, "seq": "32k"}
TARGETS = {"ttft": "1s", "tpot": "33ms"}
PRICES = {"h100": 2.5, "h200": 3.2, "b200": 5.5}
LINE = "plan llama3.3-70b --weights fp8 --rate 20 --input 2k --output 500"


def chat(gpu="h100,h200,b200", **options):
    return plan("llama3.3-70b", gpu, **CHAT | TARGETS | options)


def test_against_published_runs():
    runs = serving_runs()
    tpot, ttft, throughput = run_errors(runs)
    assert error(tpot) < 0.10
    assert error(tpot, 0.9) < 0.35
    assert error(ttft) < 0.25
    assert error(throughput) < 0.11
    assert error(calibrated_errors(runs)[0]) < 0.06


def test_the_cheapest_comes_first_or_else_the_fewest_gpus():
    priced = chat(price=PRICES)
    assert [row.cost_per_hour for row in priced] == sorted(row.cost_per_hour for row in priced)
    best = priced[0]
    assert best.cost_per_hour == pytest.approx(best.gpus * PRICES[best.gpu.removesuffix("-sxm")])
    assert best.output_tokens_per_s == 20 * 500
    assert best.cost_per_million_tokens == pytest.approx(best.cost_per_hour / 36, rel=1e-5)
    assert chat(price=PRICES | {"b200": 50})[0].gpu != "b200"
    assert chat()[0].gpus == min(row.gpus for row in priced)


@pytest.mark.parametrize(
    "load", [{}, {"rate": None, "users": 700}, {"input": "16k", "tpot": None, "ttft": None}]
)
def test_a_plan_holds_with_its_layout_fixed_and_not_with_a_replica_fewer(load):
    for row in filter(lambda row: row.meets, chat("h100,b200", **load)):
        layout = {"tp": row.tp, "dp": row.dp, "pp": row.pp, "ep": row.ep}
        (again,) = chat(row.gpu, replicas=row.replicas, **layout | load)
        assert (again.meets, again.tpot_seconds, again.command) == (True, row.tpot_seconds, row.command)
        assert row.cache_use < row.cache_use_peak <= 1
        assert row.users or row.headroom >= 0.2
        assert fit("llama3.3-70b", row.gpu, engine="vllm", weights="fp8", seq=row.seq, **layout).fits
        if row.replicas > 1:
            assert not chat(row.gpu, replicas=row.replicas - 1, **layout | load)[0].meets


def test_every_estimate_is_within_its_range():
    row = chat(price=PRICES)[0]._asdict()
    for name in (field.removesuffix("_low") for field in row if field.endswith("_low")):
        assert row[f"{name}_low"] <= row[name] <= row[f"{name}_high"]
    assert row["tpot_seconds"] * 1.14 < 0.033


def test_the_cache_holds_the_resident_lengths_and_a_prefix_once():
    fixed = {"tp": 4, "replicas": 1, "rate": None, "users": 100, "kv_budget": "20GiB", "engine": "vllm@0.19"}
    tokens = 20 * 2**30 / (80 * 2 * 2 * 128 * 2)  # two KV heads on each GPU
    resident = 2048 + 500 * (1 + 1**2) / 2 + 8  # and half a block
    assert chat("h200", prefix=0, **fixed)[0].cache_use == pytest.approx(100 * resident / tokens, rel=0.005)
    (shared,) = chat("h200", **fixed)
    assert shared.cache_use == pytest.approx((1500 + 100 * (resident - 1500)) / tokens, rel=0.01)
    assert shared.cached_input_share == pytest.approx(1500 / 2048)
    assert chat("h200", seq="128k", **fixed)[0].cache_use == shared.cache_use


def test_a_larger_g_and_cache_type_cost_more():
    rows = chat("h200", groups="64,8", kv_dtype="bf16,fp8", tp=4, price=3, prefix=0)
    cost = {(row.groups, row.kv_dtype): row.full_load_cost_per_million_tokens for row in rows}
    assert cost[64, "bf16"] > cost[64, "fp8"] > cost[8, "bf16"] >= cost[8, "fp8"]
    assert {row.groups for row in rows if row.command} == {8}


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"tp": 4}, "bandwidth"),
        ({"tp": 4, "max_sequences": 8}, "cap"),
        ({"tp": 2, "tpot": None, "output": "4k"}, "cache"),
        ({"tp": 4, "tpot": None, "input": "8k", "output": 20}, "prefill"),
    ],
)
def test_what_limits_it(options, limit):
    assert chat("h100", **options)[0].limit == limit


def test_a_fixed_layout_is_answered_though_it_is_overloaded():
    (row,) = chat("h100", tp=2, replicas=1, rate=100)
    assert (row.meets, row.miss, row.ttft_seconds) == (False, "overload", None)
    assert 0 < row.output_tokens_per_s < 100 * 500


def test_a_dense_model_s_ranks_act_as_replicas():
    (ranks,), (replicas,) = chat("h200", tp=2, dp=3, replicas=1), chat("h200", tp=2, replicas=3)
    assert (ranks.gpus, ranks.tpot_seconds) == (6, pytest.approx(replicas.tpot_seconds, rel=0.001))


def test_a_model_past_a_node_and_a_given_machine():
    load = {"users": 64, "input": 1000, "output": 500}
    best = plan("deepseek-v3", "h100", **load)[0]
    assert (best.meets, best.gpus) == (True, 16)
    assert max(row.gpus for row in plan("llama3.1-8b", "2x4090", **load | {"users": 5000})) == 2


def test_a_trace_gives_the_rate_and_its_bursts(write):
    times = [*range(0, 120, 2), *(120 + n / 2 for n in range(120))]
    path = write("trace.csv", "time_s,input,output\n" + "".join(f"{time},4000,400\n" for time in times))
    (row,) = plan("llama3.3-70b", "h200", weights="fp8", tp=1, trace=path, tpot="40ms")
    assert (row.rate, row.input, row.seq) == (pytest.approx(1, rel=0.01), 4000, ceil(4400 / 256) * 256)
    assert row.headroom >= 1


def test_the_example_takes_few_steps(monkeypatch):
    calls, pace = [], Server.pace
    monkeypatch.setattr(Server, "pace", lambda *arguments: calls.append(1) or pace(*arguments))
    chat(price=PRICES)
    assert 0 < len(calls) < 2500


def test_the_screen(cli):
    status, out, err = cli(LINE, "--gpu h200,rtx-pro-6000-workstation --tpot 50ms --price 3 --groups 64,8,1")
    lines = out.splitlines()
    assert (status, lines[2].split(":")[0]) == (0, "Cheapest at the published g")
    assert max(len(line) for line in lines if not line.startswith("vllm ")) <= 80
    for shown in (
        "MHA",
        "MQA",
        "rtx-pro-6000-workstation",
        "TTFT",
        "million",
        "vllm serve",
        "vllm bench serve",
    ):
        assert shown in out
    assert "No --spread" in err


def test_engines_are_compared(cli):
    out = cli(LINE, "--gpu h200 --tpot 50ms --engine vllm,sglang").out
    runners_up = out.partition("Runners-up")[2].partition("Start")[0]
    assert all(name in runners_up for name in ("vllm@", "sglang@"))
    assert "--engine" in out


def test_a_tail_past_the_longest_request_is_told(cli):
    assert "of requests pass 4,096 tokens" in cli(LINE, "--gpu h200 --seq 4k").err


def test_several_models_give_their_rows_in_turn(cli):
    result = cli(LINE, "llama3.1-8b --gpu h200 --tp 1 --tpot 15ms --json")
    assert [(row["model"], row["meets"]) for row in result.json] == [
        ("Llama 3.3 70B", False),
        ("Llama 3.1 8B", True),
    ]
    assert (result.status, "Falls short" in result.err) == (1, True)


def test_a_target_near_an_idle_server_s_is_pointed_out(cli):
    assert "With --tpot 30ms, this layout takes" in " ".join(
        cli(LINE, "--gpu h200 --tp 4 --tpot 15ms").out.split()
    )


def test_the_hint_to_calibrate_fixes_all_that_was_compared(cli):
    out = cli(LINE, "--gpu h200 --tp 2 --kv-dtype bf16,fp8 --weights bf16").out
    hint = " ".join(out.partition("Check one")[2].split())
    assert "--weights fp8 --kv-dtype fp8 --calibrate" in hint


def test_nothing_meets_the_targets(cli):
    status, out, _ = cli(LINE, "--gpu h100,b200 --tpot 3ms")
    assert status == 1
    assert "Nothing meets the targets. Closest is" in out
    assert "× b200 under vllm" in out.splitlines()[2]
    status, out, _ = cli(LINE, "--gpu 4090 --tp 1")
    assert (status, "vllm serve" in out, "memory" in out) == (1, False, True)


def test_csv_json_and_python_agree(cli):
    rows = plan("llama3.3-70b", "h200", weights="fp8", rate="1200/min", input=2048, output=500, tpot=0.05)
    assert cli(LINE, "--gpu h200 --tpot 50ms --json").json == [row._asdict() for row in rows]
    table = csv.DictReader(io.StringIO(cli(LINE, "--gpu h200 --tpot 50ms --csv -").out))
    assert [float(row["tpot_seconds"]) for row in table] == [row.tpot_seconds for row in rows]


def test_the_plot_marks_the_target_and_the_choice(cli, tmp_path):
    assert cli(LINE, "--gpu h200 --tpot 50ms --price 3 --plot plan.svg").status == 0
    drawn = (tmp_path / "plan.svg").read_text(encoding="utf-8")
    assert all(
        text in drawn for text in ("TPOT target, 50 ms", "the choice", "h200 tp2", "cost for a million")
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "Name the GPUs"),
        ("--gpu h100 --users 4", "either --rate or --users"),
        ("--gpu h100 --tpot 33", "with a unit"),
        ("--gpu h100 --prefix 2k", "below the mean input"),
        ("--gpu h100 --seq 2k", "longest request accepted"),
        ("--gpu h100 --seq 1M", "past the maximum"),
        ("--gpu h100 --headroom 20", "such as 20%"),
        ("--gpu h100 --spread nan", "from 0 to 4"),
        ("--gpu h100 --price 2,5", "decimal point"),
        ("--gpu h100,h200 --price h100=2", "h200 has no price"),
        ("--gpu h100 --price h100=2,h100-sxm=3", "two prices"),
        ("--gpu h100 --engine vllm,llama.cpp", "gqa-calc fit"),
        ("--gpu h100 --trace none.csv", "leave out --input"),
        ("--gpu h100 --tp 3", "does not divide"),
    ],
)
def test_refusals(options, cause, refusal):
    assert cause in refusal(LINE, options)


def test_python_refuses_what_the_command_has_no_option_for():
    with pytest.raises(InputError, match="--batch"):
        chat(batch=4)
    with pytest.raises(TypeError, match="rte"):
        chat(rte=4)
