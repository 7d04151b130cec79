"""Sampling until the times settle.

Other work can only add time, so a step's fastest runs are the ones that it left alone. That is not enough
where it never lets up: long steps are then always hit, and short ones seldom. So each round also tests
whether the threads had their cores.
"""

import time
from collections.abc import Callable, Collection, Hashable, Mapping
from random import Random
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
Sampler = Callable[[], list[float]]  # runs a short burst of steps, and returns the seconds of each

WITNESSES = 3  # rounds whose fastest steps must agree, and rounds that must be calm
AGREEMENT = 1.1
CALM_SHARE = 0.8  # of a burst's time that its steps needed
LEAST_ROUNDS, LEAST_SECONDS, MOST_SECONDS = 5, 2.0, 15.0


class Series(NamedTuple):
    """One step's times, a burst for each round."""

    bursts: list[list[float]]

    @property
    def steps(self) -> list[float]:
        return [seconds for burst in self.bursts for seconds in burst]

    @property
    def _fastest(self) -> list[float]:
        return sorted(map(min, self.bursts))[:WITNESSES]

    @property
    def seconds(self) -> float:
        """The fastest step of the second fastest round, so that one fluke does not count."""
        return self._fastest[:2][-1]

    @property
    def is_settled(self) -> bool:
        fastest = self._fastest
        return len(fastest) == WITNESSES and fastest[-1] <= AGREEMENT * fastest[0]


class Rounds(NamedTuple, Generic[Key]):
    series: dict[Key, Series]
    shares: list[float]  # of the cores, in each round

    def doubt(self, keys: Collection[Key]) -> str | None:
        """Why these series cannot be relied on, if so."""
        if sum(share >= CALM_SHARE for share in self.shares) < WITNESSES:
            lost = 1 - sum(self.shares) / len(self.shares)
            return f"other work held up the probe's threads for {lost:.0%} of the time"
        if not all(self.series[key].is_settled for key in keys):
            return f"after {len(self.shares)} rounds, the fastest still differed by over {AGREEMENT - 1:.0%}"
        return None


def sample(
    samplers: Mapping[Key, Sampler],
    watched: Collection[Key],
    core_share: Callable[[], float],
    advance: Callable[[float], object],
    clock: Callable[[], float] = time.perf_counter,
) -> Rounds[Key]:
    """Rounds in shuffled order, until the `watched` series settle or the time is up."""
    rounds = Rounds({key: Series([]) for key in samplers}, [])
    began, order = clock(), Random(0)
    while True:
        for index, key in enumerate(order.sample(list(samplers), len(samplers))):
            rounds.series[key].bursts.append(samplers[key]())
            done, elapsed = len(rounds.shares) + (index + 1) / len(samplers), clock() - began
            expected = min(done / LEAST_ROUNDS, elapsed / LEAST_SECONDS, 1)
            advance(0.9 * expected + 0.1 * min(expected, elapsed / MOST_SECONDS))
        rounds.shares.append(core_share())
        if expected == 1 and (elapsed >= MOST_SECONDS or not rounds.doubt(watched)):
            return rounds
