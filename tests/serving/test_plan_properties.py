"""Random traffic: the best plan holds when it is asked again, in other ways."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gqa_calc import fit, load_model, plan

MODELS = {name: load_model(name) for name in ("llama3.1-8b", "gemma3-27b", "qwen3-30b-a3b", "qwen3.5-27b")}


@st.composite
def cases(draw):
    """A workload, and the best plan for it, which meets its targets."""
    case = {
        "model": MODELS[draw(st.sampled_from(list(MODELS)))],
        "gpu": draw(st.sampled_from(["h100", "b200", "mi300x"])),
        "engine": draw(st.sampled_from(["vllm", "sglang"])),
        "rate": draw(st.integers(1, 3000)) / 10,
        "input": draw(st.integers(50, 8000)),
        "output": draw(st.integers(20, 2000)),
        "spread": draw(st.sampled_from([0, 0.5, 1])),
        "ttft": draw(st.sampled_from([None, "500ms", "5s"])),
        "tpot": draw(st.sampled_from([None, "20ms", "80ms"])),
    }
    best, *_ = plan(**case)
    assume(best.meets)
    return case, best


def layout_of(row):
    return {name: getattr(row, name) for name in ("tp", "dp", "ep", "pp", "replicas")}


@settings(max_examples=15)
@given(cases())
def test_its_layout_fits_with_the_same_launch_line(drawn):
    case, best = drawn
    sized = fit(case["model"], case["gpu"], engine=case["engine"], seq=best.seq, **layout_of(best))
    assert (sized.fits, sized.command) == (True, best.command)


@settings(max_examples=15)
@given(cases())
def test_it_takes_the_rate_that_its_headroom_promises_and_no_more(drawn):
    case, best = drawn
    most = case["rate"] * (1 + best.headroom)
    fixed = case | layout_of(best) | {"headroom": "0%"}
    assert plan(**fixed | {"rate": 0.99 * most})[0].meets
    assert not plan(**fixed | {"rate": 1.02 * most})[0].meets


@settings(max_examples=15)
@given(cases())
def test_less_traffic_or_no_target_never_takes_more_gpus(drawn):
    case, best = drawn
    for easier in ({"rate": 0.7 * case["rate"]}, {"ttft": None}, {"tpot": None}):
        other, *_ = plan(**case | easier)
        assert other.meets
        assert other.gpus <= best.gpus, easier


def test_tpot_is_within_its_range_at_the_edge_of_overload():
    for percent in range(40, 60):
        (row,) = plan(
            "gpt-oss-120b", "l4", rate=percent / 100, input=15064, output=127, tp=1, pp=4, replicas=3
        )
        assert row.tpot_seconds_low <= row.tpot_seconds <= row.tpot_seconds_high
