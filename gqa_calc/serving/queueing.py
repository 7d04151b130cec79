"""One server under load: how many requests run at once, how long they wait, and how full the cache gets.

A running request's token takes a decode step, plus its share of the stalls for other requests' prefills.
Everything follows from the batch that a request finds itself in. docs/speed.md derives it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import expm1, inf, sqrt
from statistics import NormalDist
from typing import NamedTuple

from gqa_calc.planning.speed import Speed
from gqa_calc.serving.mix import Mix

PEAK_QUANTILE = 0.99  # the cache is sized for this share of the time
OUT_OF_STEP_SPREAD = 0.5  # from this spread of lengths, users that start together soon drift apart
LOCKSTEP_SPREAD = 0.05  # and well below this one, they never do
_NORMAL = NormalDist()


class Scheduling(NamedTuple):
    """Fitted by tests/oracles/fit_speed.py."""

    front_end_seconds: float = 0.032  # HTTP, tokenizing and the scheduler, before the first token
    first_wave_share: float = 0.097  # of the other users, ahead in the queue because all started at once
    wave_chunks: float = 3.8  # batches of prefill ahead of a user in lockstep, under chunked prefill
    launch_seconds: float = 1.8e-3  # for each layer of a prefill that runs alone, without CUDA graphs


SCHEDULING = Scheduling()


class Cache(NamedTuple):
    """One attention rank's cache, in shares of it."""

    prefix: float  # stored once
    request: float  # the mean of a running request
    request_variance: float
    finished: float  # a mean request at its last token
    tokens: float  # that it can keep for reuse; 0 without prefix caching


class Correction(NamedTuple):
    """Measured over predicted, from --calibrate."""

    decode: float = 1
    prefill: float = 1
    first_token: float = 1
    cache: float = 1


class Service(NamedTuple):
    """Means, in seconds and for each second."""

    batch: float
    rate: float  # of finished requests
    ttft: float  # infinite where the queue grows without end
    tpot: float
    prefill_share: float  # of the time
    cache_mean: float  # the share of the cache that running requests take
    cache_peak: float  # above 1, requests wait or are preempted
    is_full: bool  # the cache or the cap keeps requests waiting


class _Pace(NamedTuple):
    step: float
    stall: float  # what one prompt adds to every running request
    arrivals: float  # of other requests, each second
    merged: float  # prompts in one forward pass

    @property
    def prefill_share(self) -> float:
        return self.arrivals * self.stall


@dataclass(frozen=True, kw_only=True)
class Server:
    speed: Speed
    mix: Mix
    cache: Cache
    ranks: int  # of data-parallel attention, each with a cache of its own
    max_sequences: int  # over all ranks
    batched_tokens: int
    mixes_prefill: bool  # prompts join the decode step's forward pass, and do not take one of their own
    correction: Correction = Correction()  # noqa: RUF009
    scheduling: Scheduling = SCHEDULING

    @cached_property
    def fresh_tokens(self) -> float:
        """Of a mean prompt, those that the prefix cache does not hold."""
        return self.mix.input - (self.mix.cached(self.cache.tokens) if self.cache.tokens else 0)

    @cached_property
    def _decode(self) -> Callable[[float], float]:
        return self.speed.decoding(self.mix.slices)

    def _prefill(self, fresh: float, variance: float = 0) -> float:
        """Attention grows with the square of a prompt, so a mean token sits in a longer one than the mean."""
        context = self.mix.input - self.fresh_tokens + (fresh + variance / fresh) / 2
        return self.speed.prefill_seconds(fresh, context) * self.correction.prefill

    @cached_property
    def _prompt_seconds(self) -> float:
        return self._prefill(self.fresh_tokens, self.mix.input_variance)

    @cached_property
    def _prompt_variance(self) -> float:
        """Over the mean squared, from the slope of a prefill's time at a prompt that is a deviation longer."""
        longer = self._prefill(self.fresh_tokens + sqrt(self.mix.input_variance), self.mix.input_variance)
        return (longer / self._prompt_seconds - 1) ** 2

    def _pass_seconds(self, batch: float, step: float) -> tuple[float, float]:
        """A forward pass that has a prompt, without the prompt's own work; and the least that it takes."""
        scale = self.correction.decode
        if self.mixes_prefill:
            experts = self.speed.expert_seconds(batch + self.fresh_tokens) - self.speed.expert_seconds(batch)
            return step + experts * scale, 0
        launches = self.speed.layers * self.scheduling.launch_seconds
        return self.speed.bare_pass_seconds(self.fresh_tokens) * scale, launches * self.correction.prefill

    def _pace(self, batch: float, wave: float = 0) -> _Pace:
        """Prompts that arrive during one pass share the next, which shortens the stalls that they cause."""
        step = self._decode(batch) * self.correction.decode
        bare, least = self._pass_seconds(batch, step)
        useful = step if self.mixes_prefill else 0
        lanes = self.speed.lanes
        most = self.batched_tokens * self.ranks / self.fresh_tokens
        merged, prompt = min(1 + wave, most), self._prompt_seconds
        for _ in range(5):
            seconds = max(bare + merged * prompt, least)
            stall = (seconds - useful) / merged
            arrivals = (batch - 1) / (self.mix.output * step + (batch - 1) * stall)
            waiting = arrivals * seconds or 1e-9
            merged = min(waiting / -expm1(-waiting) + wave, most)
            if lanes > 1 and arrivals:  # ranks and stages stall together, for as long as any has a prompt
                busy = min(arrivals * self._prompt_seconds / lanes, 1)
                prompt = self._prompt_seconds * (1 - (1 - busy) ** lanes) / (busy * lanes)
        return _Pace(step, stall, arrivals, merged)

    def _prompts_ahead(self, batch: float, pace: _Pace) -> float:
        """Pollaczek and Khinchine's queue, in stalls. Prompts in one pass also wait for those behind them."""
        busy = pace.prefill_share
        queue = busy * (1 + self._prompt_variance) / (2 * (1 - busy))
        has_room = max(1 - pace.merged * self.fresh_tokens / (self.batched_tokens * self.ranks), 0)
        return min(queue * (1 + has_room * busy / (1 + busy)), (batch - 1) / 2)

    def _first_token_seconds(self, batch: float, pace: _Pace, ahead: float) -> float:
        bare, least = self._pass_seconds(batch, pace.step)
        passes = max(self.fresh_tokens / self.batched_tokens, 1)
        own = max(passes * bare + self._prompt_seconds / min(passes, self.speed.stages), passes * least)
        under_way = pace.step * min(batch - 1, 1)
        seconds = self.scheduling.front_end_seconds + under_way + ahead * pace.stall + own
        return seconds * self.correction.first_token

    def _request_share(self, in_step: float = 0) -> float:
        """Of a rank's cache. Requests in step are all at their longest together."""
        share = self.cache.request + in_step * 2 / 3 * max(self.cache.finished - self.cache.request, 0)
        return share / self.correction.cache

    def slots(self, in_step: float = 0) -> float:
        """The most requests that run at once."""
        held = self.ranks * (1 - self.cache.prefix) / self._request_share(in_step)
        return max(min(held, self.max_sequences), 1)

    def _cache_use(self, running: float, variance: float, share: float) -> tuple[float, float]:
        """The mean and the peak, from the mean and the variance of the number of requests."""
        running, variance = min(running, self.max_sequences) / self.ranks, variance / self.ranks
        mean = self.cache.prefix + running * self._request_share()
        lengths = running * self.cache.request_variance
        deviations = _NORMAL.inv_cdf(PEAK_QUANTILE)
        free = running * share + deviations * sqrt(lengths + variance * share**2)
        most = self.max_sequences / self.ranks
        capped = most * share + deviations * sqrt(most * self.cache.request_variance)
        return min(mean, 1), self.cache.prefix + min(free, capped)

    def with_users(self, users: float) -> Service:
        """A closed loop, as a benchmark runs it: all users start at once, and each asks again at once."""
        in_step = max(1 - self.mix.spread / OUT_OF_STEP_SPREAD, 0)
        lockstep = max(1 - self.mix.spread / LOCKSTEP_SPREAD, 0)
        batch = min(users, self.slots(in_step))
        chunks = self.scheduling.wave_chunks * self.batched_tokens / self.fresh_tokens
        wave = in_step * self.scheduling.first_wave_share * (batch - 1)
        wave = min(wave + lockstep * (chunks if self.mixes_prefill else batch), (batch - 1) / 2)
        pace = self._pace(batch, wave)
        ahead = max(wave, self._prompts_ahead(batch, pace))
        ttft = self._first_token_seconds(batch, pace, ahead)
        tpot = pace.step + (batch - 1 - ahead) * pace.stall / self.mix.output
        rate = batch / (ttft + tpot * (self.mix.output - 1))
        share = self._request_share(1.5 * lockstep or in_step)
        mean, peak = self._cache_use(users, 0, share)
        if lockstep == 1:  # no length is left to chance
            peak = self.cache.prefix + min(users, self.max_sequences) / self.ranks * share
        waiting = (users - batch) / rate
        return Service(batch, rate, ttft + waiting, tpot, pace.prefill_share, mean, peak, users > batch)

    @cached_property
    def max_rate(self) -> float:
        """Requests a second with every slot taken."""
        pace = self._pace(self.slots())
        return self.slots() / (self.mix.output * pace.step + self.slots() * pace.stall)

    def at_rate(self, rate: float) -> Service:
        """Requests that arrive at random (Poisson)."""
        others = largest(lambda others: self._pace(1 + others).arrivals <= rate, self.slots() - 1)
        return self.at_batch(1 + others, rate)

    def at_batch(self, batch: float, rate: float | None = None) -> Service:
        """Under the rate of random arrivals at which a request runs beside `batch` - 1 others."""
        pace = self._pace(batch)
        rate = pace.arrivals if rate is None else rate
        tpot = pace.step / (1 - pace.prefill_share)
        ttft = self._first_token_seconds(batch, pace, self._prompts_ahead(inf, pace))
        running = rate * (tpot * self.mix.output + self._prompt_seconds)
        # A fuller batch is slower, and so fills further: the count varies more than a Poisson's.
        slowing = (self._decode(batch * 1.1) / self._decode(batch) - 1) * 10
        variance = running / ((1 - slowing) * (1 - pace.prefill_share))
        mean, peak = self._cache_use(running, variance, self._request_share())
        if rate >= self.max_rate:
            return Service(batch, self.max_rate, inf, tpot, pace.prefill_share, mean, peak, True)
        wait = self._slot_wait(rate, running, variance)
        return Service(batch, rate, ttft + wait, tpot, pace.prefill_share, mean, peak, wait > ttft)

    def _slot_wait(self, rate: float, running: float, variance: float) -> float:
        """Erlang's delay formula, in Halfin and Whitt's normal approximation."""
        if not running:
            return 0
        slots, share = self.slots(), self._request_share()
        if slots < self.max_sequences:  # the cache holds fewer long requests
            variance += running * self.cache.request_variance / share**2
        count = NormalDist(running, sqrt(variance))
        beyond = count.pdf(slots) / (1 - rate / self.max_rate)
        waits = beyond / (count.cdf(slots + 0.5) + beyond) if beyond else float(running > slots)
        return waits * (1 + self.mix.spread**2) / 2 / (self.max_rate - rate)


def largest(holds: Callable[[float], bool], most: float) -> float:
    """The largest number from 0 to `most` of which something holds, to about a part in 10,000."""
    if holds(most):
        return most
    low, high = most * 1e-9, most
    for _ in range(18):
        middle = sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
