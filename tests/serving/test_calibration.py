import json
import shlex
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError, plan
from gqa_calc.serving.benchmark import read_run

DEPLOYMENT = {"gpu": "h200", "weights": "fp8", "tp": 2, "replicas": 1, "input": 1000, "output": 500}
# The keys of `vllm bench serve --save-result`
RESULT = {
    "request_rate": "inf", "max_concurrency": 32, "completed": 320, "failed": 0, "mean_ttft_ms": 500,
    "mean_tpot_ms": 30, "total_input_tokens": 320_000, "total_output_tokens": 160_000,
}  # fmt: skip


def planned(result, write, **options):
    (row,) = plan("llama3.3-70b", calibrate=write("run.json", result), **DEPLOYMENT | options)
    return row


@pytest.mark.parametrize(
    ("changed", "load"),
    [
        ({}, {"users": 32, "spread": 0}),
        ({"max_concurrency": None, "request_rate": 2.0, "spread": "0.52"}, {"rate": 2, "spread": 0.52}),
        ({"prefix": "800", "spread": "0.3"}, {"users": 32, "spread": 0.3, "prefix": 800}),
        ({"request_rate": float("inf"), "random_range_ratio": 1.0}, {"users": 32, "spread": 0}),  # SGLang's
    ],
)
def test_the_measured_load_gives_the_measured_figures(changed, load, write):
    row = planned(RESULT | changed, write, **load)
    assert (row.tpot_seconds, row.ttft_seconds) == pytest.approx((0.030, 0.5), rel=0.005)
    assert row.calibrated


def test_other_loads_move_with_it_and_the_range_narrows(write):
    before = [plan("llama3.3-70b", users=users, spread=0, **DEPLOYMENT)[0] for users in (32, 64)]
    after = planned(RESULT, write, users=64, spread=0)
    assert after.tpot_seconds / before[1].tpot_seconds == pytest.approx(
        0.030 / before[0].tpot_seconds, rel=0.01
    )
    assert after.tpot_seconds_high / after.tpot_seconds < before[1].tpot_seconds_high / before[1].tpot_seconds


def test_a_run_that_queued_shows_a_smaller_cache(write):
    """Its 600 users spent as long waiting as running, so 300 ran at once."""
    queued = RESULT | {"max_concurrency": 600, "completed": 6000, "mean_tpot_ms": 80, "mean_ttft_ms": 50_000}
    queued |= {"total_input_tokens": 6_000_000, "total_output_tokens": 3_000_000, "spread": 1}
    row = planned(queued, write, users=600)
    assert (row.miss, row.batch) == ("cache", pytest.approx(600 * 40 / 90, rel=0.05))


def test_a_run_that_did_not_queue_shows_a_larger_cache(write):
    full = RESULT | {"max_concurrency": 320, "mean_tpot_ms": 60, "mean_ttft_ms": 200, "spread": 1}
    assert plan("llama3.3-70b", users=320, kv_budget="50GiB", **DEPLOYMENT)[0].batch < 250
    row = planned(full, write, users=320, kv_budget="50GiB")
    assert (row.batch, row.tpot_seconds) == pytest.approx((320, 0.060), rel=0.01)


def test_the_last_of_several_runs_counts(write):
    text = f"{json.dumps(RESULT)}\n{json.dumps(RESULT | {'mean_tpot_ms': 44})}\n"
    assert read_run(write("runs.jsonl", text)).tpot == 0.044


@pytest.mark.parametrize(
    ("result", "options", "cause"),
    [
        (RESULT, {"tp": None}, "give its --tp"),
        (RESULT, {"gpu": "h100,h200"}, "one value each"),
        (RESULT | {"mean_tpot_ms": 900}, {}, "5 times away"),
        (RESULT | {"mean_tpot_ms": None}, {}, "no mean_tpot_ms"),
        (RESULT | {"completed": 0}, {}, "no finished run"),
        (RESULT | {"failed": 100}, {}, "failed"),
        (RESULT | {"max_concurrency": None, "request_rate": 2, "mean_ttft_ms": 60_000}, {}, "overloaded"),
        ("Mean TPOT (ms): 30", {}, "not a benchmark's result"),
    ],
)
def test_refusals(result, options, cause, write):
    with pytest.raises(InputError, match=cause):
        planned(result, write, users=8, **options)


_KEYS = st.sampled_from([*RESULT, "prefix", "spread", "random_range_ratio"])


@given(
    st.dictionaries(
        _KEYS, st.none() | st.floats() | st.integers() | st.text(max_size=4) | st.just([]), max_size=2
    )
)
def test_any_result_is_used_or_refused(write, changed):
    with suppress(InputError):
        assert planned(RESULT | changed, write, users=8).tpot_seconds > 0


def flags(command):
    words = shlex.split(command)
    return dict(pairwise(words))


def test_vllm_s_benchmark_sends_one_replica_s_traffic():
    (row,) = plan("llama3.3-70b", **DEPLOYMENT | {"replicas": 4, "rate": 10, "prefix": 600, "seq": 2048})
    given = flags(row.benchmark_command)
    lengths = [int(given[f"--random-{name}-len"]) for name in ("prefix", "input", "output")]
    assert (lengths, given["--request-rate"]) == ([600, 400, 500], "2.5")
    assert 2000 < 600 + 900 * (1 + float(given["--random-range-ratio"])) <= 2048


def test_sglang_s_benchmark_takes_the_longest_lengths():
    (row,) = plan("llama3.3-70b", engine="sglang", users=16, spread=0.3, **DEPLOYMENT)
    given = flags(row.benchmark_command)
    mean = int(given["--random-input-len"]) * (1 + float(given["--random-range-ratio"])) / 2
    assert (mean, given["--max-concurrency"]) == (pytest.approx(1000, abs=2), "16")
