"""The statistic and the stopping rule, on made-up times."""

from random import Random

import pytest

from gqa_calc.probe import settling


def sample(steps, core_share=lambda: 1.0):
    """`steps` gives each name's next time. The clock runs only as they do."""
    now, shown = [0.0], []

    def sampler(step):
        def burst():
            seconds = [step() for _ in range(5)]
            now[0] += sum(seconds)
            return seconds

        return burst

    samplers = {name: sampler(step) for name, step in steps.items()}
    rounds = settling.sample(samplers, list(steps), core_share, shown.append, lambda: now[0])
    assert shown == sorted(shown)
    assert shown[-1] <= 1
    return rounds, now[0]


def test_a_calm_machine_settles_as_soon_as_it_may():
    rounds, elapsed = sample({"mha": lambda: 0.04, "gqa": lambda: 0.01})
    assert rounds.doubt(["mha", "gqa"]) is None
    assert elapsed == pytest.approx(settling.LEAST_SECONDS, abs=0.3)


@pytest.mark.parametrize("seed", range(10))
def test_interference_that_hits_most_steps_does_not_move_the_speedup(seed):
    random = Random(seed)

    def step(calm):
        return lambda: (
            calm * random.uniform(1, 1.03) + (random.uniform(0.003, 0.03) if random.random() < 0.8 else 0)
        )

    rounds, _ = sample({"mha": step(0.0046), "gqa": step(0.001)})
    assert rounds.doubt(["mha", "gqa"]) is None
    assert rounds.series["mha"].seconds / rounds.series["gqa"].seconds == pytest.approx(4.6, rel=0.03)


def test_sampling_goes_on_until_a_busy_spell_ends():
    shares = iter([0.5] * 20 + [1.0] * 99)
    rounds, _ = sample({"mha": lambda: 0.04}, lambda: next(shares))
    assert (len(rounds.shares), rounds.doubt(["mha"])) == (23, None)


def test_steady_times_on_cores_that_stay_busy_are_not_believed():
    rounds, elapsed = sample({"mha": lambda: 0.008, "gqa": lambda: 0.004}, lambda: 0.55)
    assert "45% of the time" in rounds.doubt(["mha", "gqa"])
    assert elapsed == pytest.approx(settling.MOST_SECONDS, abs=0.1)


def test_times_that_never_agree_are_doubted_alone():
    times = (0.001 * 1.05**step for step in range(10**4))
    rounds, _ = sample({"mha": lambda: next(times), "gqa": lambda: 0.001})
    assert "still differed" in rounds.doubt(["mha", "gqa"])
    assert rounds.doubt(["gqa"]) is None


def test_one_fluke_is_not_the_time():
    assert settling.Series([[1.0, 0.1], [1.02], [1.01, 3.0]]).seconds == 1.01
