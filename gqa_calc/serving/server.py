"""One server and its traffic: the pace that it keeps at a given batch, and the room that it has.

A running request's token takes a decode step, plus its share of the stalls for other requests' prefills.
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
_PEAK_DEVIATIONS = NormalDist().inv_cdf(PEAK_QUANTILE)


class Scheduling(NamedTuple):
    """Fitted by tests/oracles/fit_speed.py."""

    front_end_seconds: float = 0.0319  # HTTP, tokenizing and the scheduler, before the first token
    first_wave_share: float = 0.0969  # of the other users, ahead in the queue because all started at once
    wave_chunks: float = 4.06  # batches of prefill ahead of a user in lockstep, under chunked prefill
    launch_seconds: float = 1.77e-3  # for each layer of a prefill that runs alone, without CUDA graphs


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

    time: float = 1  # of every forward pass
    first_token: float = 1  # beyond that
    cache: float = 1  # the requests that it holds


class Pace(NamedTuple):
    step: float
    stall: float  # what one prompt adds to every running request
    arrivals: float  # of other requests, each second
    prompt: float  # the part of the stall that is the prompt's own work
    fixed: float  # the rest of a pass that has prompts
    fullness: float  # of such a pass, as a share of the batched tokens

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
        return replace(self, correction=self.correction._replace(time=self.correction.time * factor))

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

    def step_seconds(self, batch: float) -> float:
        return self._decode(batch) * self.correction.time

    def _prefill(self, fresh: float, variance: float = 0) -> float:
        """Attention grows with the square of a prompt, so a mean token sits in a longer one than the mean."""
        context = self.mix.input - self.fresh_tokens + (fresh + variance / fresh) / 2
        return self.speed.prefill_seconds(fresh, context) * self.correction.time

    @cached_property
    def _prompt_seconds(self) -> float:
        return self._prefill(self.fresh_tokens, self.mix.input_variance)

    @cached_property
    def prompt_variance(self) -> float:
        """Of a prompt's seconds, over their mean squared. It comes of long prompts, slower by the token."""
        fresh = self.fresh_tokens
        growth = 1 + self.mix.input_variance / fresh**2
        long = max(min(fresh * growth**2.25, self.mix.longest), fresh * growth)  # by a lognormal's moments
        slower = self._prefill(long) / long / (self._prompt_seconds / fresh)
        return max(float(growth * slower**2 - 1), 0)

    def _pass_seconds(self, batch: float, step: float) -> tuple[float, float]:
        """A forward pass that has a prompt, without the prompt's own work; and the least that it takes."""
        scale = self.correction.time
        if self.mixes_prefill:
            experts = self.speed.expert_seconds(batch + self.fresh_tokens) - self.speed.expert_seconds(batch)
            return step + experts * scale, 0
        launches = self.speed.layers * self.scheduling.launch_seconds
        return self.speed.bare_pass_seconds(self.fresh_tokens) * scale, launches * scale

    def pace(self, batch: float, wave: float = 0) -> Pace:
        """Prompts that arrive during one pass share the next, which shortens the stalls that they cause."""
        step = self.step_seconds(batch)
        bare, least = self._pass_seconds(batch, step)
        useful = step if self.mixes_prefill else 0
        lanes = self.speed.stages * self.ranks
        most = self.batched_tokens * self.ranks / self.fresh_tokens
        merged, prompt = min(1 + wave, most), self._prompt_seconds
        for _ in range(5):  # each of these depends on the others, and they settle quickly
            seconds = max(bare + merged * prompt, least)
            own, fixed = prompt, seconds - merged * prompt
            stall = (seconds - useful) / merged
            arrivals = (batch - 1) / (self.mix.output * step + (batch - 1) * stall)
            waiting = arrivals * seconds or 1e-9
            merged = min(waiting / -expm1(-waiting) + wave, most)  # a Poisson count, given that it is not 0
            if lanes > 1 and arrivals:  # ranks and stages stall together, for as long as any has a prompt
                busy = min(arrivals * self._prompt_seconds / lanes, 1)
                prompt = self._prompt_seconds * (1 - (1 - busy) ** lanes) / (busy * lanes)
        return Pace(step, stall, arrivals, own, fixed, merged / most)

    def own_prefill_seconds(self, batch: float, pace: Pace) -> float:
        """From the start of a prompt's first pass to the end of its last."""
        bare, least = self._pass_seconds(batch, pace.step)
        chunks = self.fresh_tokens / self.batched_tokens
        passes = max(chunks + min(chunks * self.prompt_variance, 1) / 2, 1)  # the last may be half empty
        return max(passes * bare + self._prompt_seconds / min(passes, self.speed.stages), passes * least)

    def first_token_seconds(self, in_engine: float) -> float:
        return (self.scheduling.front_end_seconds + in_engine) * self.correction.first_token

    def request_share(self, in_step: float = 0) -> float:
        """Of a rank's cache. Requests in step are all at their longest together."""
        share = self.cache.request + in_step * max(self.cache.finished - self.cache.request, 0)
        return share / self.correction.cache

    def slots(self, in_step: float = 0) -> float:
        """The most requests that the cache and the engine's cap let run at once."""
        held = self.ranks * (1 - self.cache.prefix) / self.request_share(in_step)
        return max(min(held, self.max_sequences), 1)

    def bound(self, slots: float) -> str:
        return "cap" if slots == self.max_sequences else "cache"

    @cached_property
    def fed_batch(self) -> float:
        """The batch at which every pass is full of prompts, so that chunked prefill can feed no larger."""
        tokens = self.batched_tokens * self.ranks * self.speed.stages
        fed = tokens * self.mix.output / (self.fresh_tokens + self.mix.output)
        return 1 + fed if self.mixes_prefill else inf

    @cached_property
    def max_batch(self) -> float:
        return min(self.slots(), self.fed_batch)

    @cached_property
    def max_rate(self) -> float:
        """Requests a second at saturation."""
        pace = self.pace(self.max_batch)
        if self.max_batch == self.fed_batch:
            return pace.arrivals
        return self.max_batch / (self.mix.output * pace.step + self.max_batch * pace.stall)

    def cache_mean(self, running: float) -> float:
        return min(self.cache.prefix + min(running, self.slots()) / self.ranks * self.request_share(), 1)

    def cache_peak(self, running: float, count_variance: float = 0, in_step: float = 0) -> float:
        """From the mean and the variance of the number of requests. The sum is skewed, as a gamma is."""
        share = self.request_share(in_step)
        share_variance = (1 - in_step) * self.cache.request_variance

        def peak(count: float, count_variance: float) -> float:
            count = max(count / self.ranks, 1e-9)
            variance = count * share_variance + count_variance / self.ranks * share**2
            skew = (_PEAK_DEVIATIONS**2 - 1) / 3 * variance / (max(count, 1) * share)
            return count * share + _PEAK_DEVIATIONS * sqrt(variance) + skew

        if running <= 1 and not count_variance:  # one request always fits
            return min(self.cache.prefix + peak(running, 0), 1)
        return self.cache.prefix + min(peak(running, count_variance), peak(self.max_sequences, 0))
