"""One server under load: how many requests run at once, how long they wait, and how full the cache gets.

A running request's token takes a decode step, plus its share of the stalls for other requests' prefills.
Everything follows from the batch that a request finds itself in. docs/speed.md derives it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import expm1, inf, sqrt
from statistics import NormalDist
from typing import NamedTuple, Self

from gqa_calc.planning.speed import Speed
from gqa_calc.serving.mix import Mix

PEAK_QUANTILE = 0.99  # the cache is sized for this share of the time
OUT_OF_STEP_SPREAD = 0.5  # from this spread of lengths, users that start together soon drift apart
LOCKSTEP_SPREAD = 0.05  # and well below this one, they never do
PREEMPTED_IN_STEP = 2 / 3  # requests in step outgrow the cache together; preemption parts them a little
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
    max_sequences: int  # over all ranks
    batched_tokens: int
    mixes_prefill: bool  # prompts join the decode step's forward pass, and do not take one of their own
    correction: Correction = Correction()  # noqa: RUF009
    scheduling: Scheduling = SCHEDULING

    def slowed(self, factor: float) -> Self:
        """The same server, if all its work took this many times as long."""
        decode, prefill, *others = self.correction
        return replace(self, correction=Correction(decode * factor, prefill * factor, *others))

    @cached_property
    def ranks(self) -> int:
        """Of data-parallel attention, each with a cache of its own."""
        return self.speed.ranks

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
        """Over the mean squared, from the slope of a prefill's time at a prompt two deviations longer."""
        variance = self.mix.input_variance
        longer = self._prefill(self.fresh_tokens + 2 * sqrt(variance), variance)
        return ((longer / self._prompt_seconds - 1) / 2) ** 2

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
        lanes = self.speed.stages * self.ranks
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

    def _own_prefill_seconds(self, batch: float, pace: _Pace) -> float:
        bare, least = self._pass_seconds(batch, pace.step)
        passes = self.fresh_tokens / self.batched_tokens
        passes = max(passes + min(passes * self._prompt_variance, 1) / 2, 1)  # the last is half empty
        return max(passes * bare + self._prompt_seconds / min(passes, self.speed.stages), passes * least)

    def _first_token(self, seconds: float) -> float:
        return (self.scheduling.front_end_seconds + seconds) * self.correction.first_token

    def _request_share(self, in_step: float = 0) -> float:
        """Of a rank's cache. Requests in step are all at their longest together."""
        share = self.cache.request + in_step * max(self.cache.finished - self.cache.request, 0)
        return share / self.correction.cache

    def slots(self, in_step: float = 0) -> float:
        """The most requests that the cache and the engine's cap let run at once."""
        held = self.ranks * (1 - self.cache.prefix) / self._request_share(in_step)
        return max(min(held, self.max_sequences), 1)

    @cached_property
    def fed_batch(self) -> float:
        """The batch at which every pass is full of prompts, so that chunked prefill can feed no larger."""
        tokens = self.batched_tokens * self.ranks * self.speed.stages
        fed = tokens * self.mix.output / (self.fresh_tokens + self.mix.output)
        return 1 + fed if self.mixes_prefill else inf

    def _cache_peak(self, running: float, count_variance: float, in_step: float = 0) -> float:
        """From the mean and the variance of the number of requests. The sum is skewed, as a gamma is."""
        share, deviations = self._request_share(in_step), _NORMAL.inv_cdf(PEAK_QUANTILE)
        share_variance = (1 - in_step) * self.cache.request_variance

        def peak(count: float, count_variance: float) -> float:
            mean = count / self.ranks * share
            variance = (count * share_variance + count_variance * share**2) / self.ranks
            skew = (deviations**2 - 1) / 3 * variance / mean
            return mean + deviations * sqrt(variance) + skew

        return self.cache.prefix + min(peak(running, count_variance), peak(self.max_sequences, 0))

    def _cache_mean(self, running: float) -> float:
        return self.cache.prefix + min(running, self.slots()) / self.ranks * self._request_share()

    @cached_property
    def _in_step(self) -> float:
        return max(1 - self.mix.spread / OUT_OF_STEP_SPREAD, 0)

    @cached_property
    def slots_for_users(self) -> float:
        return self.slots(self._in_step * PREEMPTED_IN_STEP)

    def _users_ahead(self, others: float) -> float:
        """Of users out of step: those whose answers ended in the same pass, and prompts left over."""
        overflows = min(self.fresh_tokens / self.batched_tokens, 1)

        def ahead(decoding: float) -> float:
            queue = _queue(decoding / self.fed_batch, self._prompt_variance)
            return decoding / self.mix.output + overflows * queue

        most = min(others, self.fed_batch - 1)
        return others - largest(lambda decoding: decoding + ahead(decoding) <= others, most)

    def with_users(self, users: float) -> Service:
        """A closed loop, as a benchmark runs it: all users start at once, and each asks again at once."""
        in_step, slots = self._in_step, self.slots_for_users
        lockstep = max(1 - self.mix.spread / LOCKSTEP_SPREAD, 0)
        batch = min(users, slots)
        chunks = self.scheduling.wave_chunks * self.batched_tokens / self.fresh_tokens
        wave = in_step * self.scheduling.first_wave_share * (batch - 1)
        wave = min(wave + lockstep * (chunks if self.mixes_prefill else batch), (batch - 1) / 2)
        pace = self._pace(min(batch, self.fed_batch), wave)
        ahead = max(wave, self._users_ahead(batch - 1))
        tpot = pace.step + (batch - 1 - ahead) * pace.stall / self.mix.output
        under_way = min(batch - 1, 1) * (pace.step if lockstep else tpot)
        queue = (
            ahead * pace.stall + max(batch - self.fed_batch, 0) * pace.step * self.mix.output / self.fed_batch
        )
        ttft = self._first_token(under_way + queue + self._own_prefill_seconds(batch, pace))
        rate = batch / (ttft + tpot * (self.mix.output - 1))
        return Service(
            batch=batch,
            rate=rate,
            ttft=ttft + (users - batch) / rate,
            tpot=tpot,
            prefill_share=pace.prefill_share,
            cache_mean=self._cache_mean(min(batch, self.fed_batch)),
            cache_peak=self._cache_peak(min(users, self.fed_batch), 0, in_step),
            is_full=slots < min(users, self.fed_batch),
        )

    @cached_property
    def max_batch(self) -> float:
        return min(self.slots(), self.fed_batch)

    @cached_property
    def max_rate(self) -> float:
        """Requests a second at saturation."""
        pace = self._pace(self.max_batch)
        if self.max_batch == self.fed_batch:
            return pace.arrivals
        return self.max_batch / (self.mix.output * pace.step + self.max_batch * pace.stall)

    def at_rate(self, rate: float) -> Service:
        """Requests that arrive at random, as a Poisson process."""
        others = largest(lambda others: self._pace(1 + others).arrivals <= rate, self.max_batch - 1)
        pace = self._pace(1 + others)
        if rate >= self.max_rate:
            tpot, mean = pace.step / (1 - pace.prefill_share), self._cache_mean(self.max_batch)
            peak, is_full = self._cache_peak(self.max_batch, 0), self.max_batch < self.fed_batch
            return Service(self.max_batch, self.max_rate, inf, tpot, pace.prefill_share, mean, peak, is_full)
        return self._below_saturation(rate, 1 + others, pace)

    def among(self, others: float) -> Service:
        """At the rate at which a request decodes beside this many others."""
        pace = self._pace(1 + others)
        if pace.arrivals >= self.max_rate:
            return self.at_rate(pace.arrivals)
        return self._below_saturation(pace.arrivals, 1 + others, pace)

    def _below_saturation(self, rate: float, batch: float, pace: _Pace) -> Service:
        busy, output = pace.prefill_share, self.mix.output
        # The queue of prompts is also served more slowly by the decode step that rides in each full pass.
        feeding = busy + (1 - busy) * (batch - 1) / self.fed_batch
        queue = _queue(feeding, self._prompt_variance) * feeding / rate
        has_room = max(1 - pace.merged * self.fresh_tokens / (self.batched_tokens * self.ranks), 0)
        sharing = has_room * busy * queue  # prompts that came later, and share the pass
        own = self._own_prefill_seconds(batch, pace)
        under_way = min(batch - 1, 1) * pace.step / 2 * (1 + 2 * has_room * busy) / (1 - has_room * busy)
        ttft = self._first_token(under_way + queue + sharing + own)

        # Prompts that queued together start together, so a request has more company than the mean batch.
        clump = (1 + busy**2 * self._prompt_variance) / (1 - busy) ** 2 - 1
        company = min(clump * self.mix.overlap, batch - 1)
        step = self._decode(min(batch + company, self.max_batch)) * self.correction.decode
        # The prompts that came while a request waited stall its first tokens, which tells on short answers.
        backlog = busy / (1 - busy) * max(queue - sharing + pace.stall, 0)
        slowest = pace.step + (self.fed_batch - 1) * pace.stall / output
        steady = min(step / (1 - busy), slowest)

        def with_backlog(seconds: float) -> float:
            return steady + seconds / (1 + seconds / max(slowest - steady, 1e-12))

        tpot = with_backlog(backlog * (1 + self.mix.spread**2) / output)
        running = rate * (with_backlog(backlog / output) * output + own * (1 + self._prompt_variance))
        # A fuller batch is slower, and so fills further.
        slowing = (self._decode(batch * 1.1) / self._decode(batch) - 1) * 10
        overlap = self.mix.overlap + busy * (1 - self.mix.overlap)  # stalls hold a clump together
        variance = running * (1 + min(clump, self.fed_batch / 8) * overlap) / (1 - slowing)
        wait = self._slot_wait(rate, running, variance)
        peak = self._cache_peak(running, variance)
        return Service(batch, rate, ttft + wait, tpot, busy, self._cache_mean(running), peak, wait > ttft)

    def _slot_wait(self, rate: float, running: float, variance: float) -> float:
        """Erlang's delay formula, in Halfin and Whitt's normal approximation."""
        slots, share = self.slots(), self._request_share()
        if slots < self.max_sequences:  # the cache holds fewer long requests
            variance += running * self.cache.request_variance / share**2
        count = NormalDist(running, sqrt(variance))
        beyond = count.pdf(slots) / (1 - rate / self.max_rate)
        waits = beyond / (count.cdf(slots + 0.5) + beyond) if beyond else float(running > slots)
        return waits * (1 + self.mix.spread**2) / 2 / (self.max_rate - rate)


def _queue(busy: float, variance: float) -> float:
    """Pollaczek and Khinchine's mean wait, in services, for a server that is busy this share of the time."""
    return busy * (1 + variance) / (2 * (1 - busy))


def largest(holds: Callable[[float], bool], most: float) -> float:
    """The largest number from 0 to `most` of which something holds, to about a part in 5,000."""
    if holds(most):
        return most
    low, high = most * 1e-9, most
    for _ in range(17):
        middle = sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
