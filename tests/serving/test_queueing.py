"""The closed forms against a simulation, where both are given the same cost of a forward pass."""

from itertools import islice
from math import inf
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc.serving.mix import Mix
from gqa_calc.serving.queueing import at_rate, with_users
from gqa_calc.serving.server import SCHEDULING, Cache, Server
from tests.serving.simulation import Costs, Engine, lognormal_lengths, simulate

COSTS = Costs(fixed=0.012, token=55e-6, decode_context=2e-8, prefill_context=2e-9)  # about a 70B on two GPUs


class Linear:
    """Stands in for Speed, with the simulation's costs."""

    layers = stages = ranks = 1

    def decoding(self, lengths):
        mean = sum(share * length for share, length in lengths)
        return lambda batch: COSTS.fixed + batch * (COSTS.token + mean * COSTS.decode_context)

    def prefill_seconds(self, tokens, context):
        return tokens * (COSTS.token + context * COSTS.prefill_context)

    def expert_seconds(self, tokens):
        return 0

    def bare_pass_seconds(self, tokens):
        return COSTS.fixed


def both(input, output, spread, cache_tokens=400_000, **settings):
    """The server in closed form, and a function that simulates it."""
    engine = Engine(COSTS, cache_tokens, **settings)
    mix, prefix = Mix.lognormal(input, output, spread, engine.prefix), engine.prefix
    tokens = (prefix, mix.resident - prefix, mix.resident_variance / cache_tokens, input + output - prefix)
    server = Server(
        speed=Linear(),
        mix=mix,
        cache=Cache(*(each / cache_tokens for each in tokens), tokens=cache_tokens),
        max_sequences=engine.max_sequences,
        batched_tokens=engine.batched_tokens,
        mixes_prefill=engine.mixes_prefill,
        scheduling=SCHEDULING._replace(front_end_seconds=0, launch_seconds=0),
    )
    return server, lambda **load: simulate(engine, lognormal_lengths(input, output, spread, prefix), **load)


CASES = {
    "chat": {"input": 1000, "output": 100, "spread": 1},
    "shared prefix": {"input": 2000, "output": 60, "spread": 1, "prefix": 1500},
    "fixed lengths in chunks": {"input": 2000, "output": 100, "spread": 0, "batched_tokens": 2048},
    "prefill first": {"input": 1000, "output": 100, "spread": 1, "mixes_prefill": False},
    "low cap": {"input": 500, "output": 50, "spread": 0.5, "max_sequences": 8},
}


@pytest.mark.parametrize("load", [0.4, 0.85])
@pytest.mark.parametrize("case", CASES)
def test_rates_to_15_percent_below_saturation(case, load):
    server, simulated = both(**CASES[case])
    rate = load * server.max_rate
    predicted, measured = at_rate(server, rate), simulated(rate=rate, requests=6000)
    assert predicted.ttft == pytest.approx(measured.ttft, rel=0.15)
    assert predicted.tpot == pytest.approx(measured.tpot, rel=0.15)
    assert predicted.cache_mean == pytest.approx(measured.cache_mean, rel=0.15)
    assert 0.85 < predicted.cache_peak / measured.cache_peak < 1.35  # it errs to the safe side


@pytest.mark.parametrize(
    ("users", "case"),
    [
        (32, CASES["chat"]),
        (32, CASES["shared prefix"]),
        (32, CASES["prefill first"]),
        (24, CASES["low cap"]),
        (16, {"input": 8000, "output": 50, "spread": 0.5, "batched_tokens": 2048}),
        (100, {"input": 300, "output": 100, "spread": 1, "cache_tokens": 25_000}),
    ],
)
def test_closed_loops(users, case):
    server, simulated = both(**case)
    predicted, measured = with_users(server, users), simulated(users=users, requests=2000)
    for name in ("ttft", "tpot", "rate", "cache_mean"):
        assert getattr(predicted, name) == pytest.approx(getattr(measured, name), rel=0.15), name


def test_preemption_is_rare_where_the_peak_fits_and_common_where_only_the_mean_does():
    server, simulated = both(300, 150, 1, cache_tokens=30_000)
    fitting, overflowing = 0.72 * server.max_rate, 0.93 * server.max_rate
    assert 0.9 < at_rate(server, fitting).cache_peak < 1
    assert simulated(rate=fitting, requests=4000).preempted_share < 0.01
    assert at_rate(server, overflowing).cache_mean < 1 < at_rate(server, overflowing).cache_peak
    assert simulated(rate=overflowing, requests=4000).preempted_share > 0.05


def test_prompts_of_several_passes_with_short_answers_err_to_the_safe_side():
    server, simulated = both(8000, 50, 1, batched_tokens=2048)
    rate = 0.7 * server.max_rate
    predicted, measured = at_rate(server, rate), simulated(rate=rate, requests=10_000)
    assert predicted.ttft == pytest.approx(measured.ttft, rel=0.15)
    assert 1 < predicted.tpot / measured.tpot < 1.55


def test_saturation_is_where_the_simulated_queue_grows():
    server, simulated = both(**CASES["low cap"])
    measured = simulated(rate=1.3 * server.max_rate, requests=2000)
    assert measured.rate == pytest.approx(server.max_rate, rel=0.05)
    assert at_rate(server, 1.3 * server.max_rate).ttft == inf


def test_a_running_request_is_longer_than_the_mean_one():
    drawn = list(islice(lognormal_lengths(2000, 500, 1, prefix=1500), 50_000))
    resident = fmean([input + output / 2 for input, output in drawn], [output for _, output in drawn])
    mix = Mix.lognormal(2000, 500, 1, prefix=1500)
    assert mix.resident == pytest.approx(resident, rel=0.02) == 2000 + 500
    assert sum(share * length for share, length in mix.slices) == pytest.approx(mix.resident, abs=1)
    assert mix.share_over(3500) == pytest.approx(fmean(sum(each) > 3500 for each in drawn), rel=0.15)
    assert 0.0002 < fmean(input + output > mix.longest for input, output in drawn) < 0.002


@given(st.integers(1, 50_000), st.integers(1, 20_000), st.floats(0, 4), st.floats(0.01, 0.9), st.booleans())
def test_more_load_is_never_faster(input, output, spread, load, mixes):
    server, _ = both(input, output, spread, cache_tokens=2_000_000, mixes_prefill=mixes)
    lighter, heavier = (at_rate(server, share * server.max_rate) for share in (load, load + 0.09))
    assert 0 < lighter.tpot <= 1.001 * heavier.tpot
    assert 0 < lighter.ttft <= 1.02 * heavier.ttft
    assert 0 < lighter.cache_peak <= 1.001 * heavier.cache_peak
