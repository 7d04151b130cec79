"""A server under a closed loop of users, or under random arrivals: its latencies and how full it runs.

All is in closed form. docs/speed.md gives the reasoning, and its distance from a simulation.
"""

from collections.abc import Callable
from math import inf, sqrt
from statistics import NormalDist
from typing import NamedTuple

from gqa_calc.serving.server import Pace, Server

OUT_OF_STEP_SPREAD = 0.5  # from this spread of lengths, users that start together soon drift apart
LOCKSTEP_SPREAD = 0.05  # and well below this one, they never do
PREEMPTED_IN_STEP = 2 / 3  # requests in step outgrow the cache together; preemption parts them a little


class Service(NamedTuple):
    """Means, in seconds and for each second."""

    batch: float
    rate: float  # of finished requests
    ttft: float  # infinite where the queue grows without end
    tpot: float
    prefill_share: float  # of the time
    cache_mean: float  # the share of the cache that running requests take
    cache_peak: float  # above 1, requests wait or are preempted
    waits_for: str | None  # the cache or the cap, where requests queue for one


def largest(holds: Callable[[float], bool], most: float) -> float:
    """The largest number from nearly 0 to `most` of which something holds, to about a part in 5,000."""
    if holds(most):
        return most
    low, high = most * 1e-9, most
    for _ in range(17):
        middle = sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _queue(busy: float, variance: float) -> float:
    """Pollaczek and Khinchine's mean wait, in services, for a server that is busy this share of the time."""
    return busy * (1 + variance) / (2 * (1 - busy))


# A closed loop


def _in_step(server: Server, limit: float) -> float:
    """From 1 for fixed lengths, to 0 at this spread."""
    return max(1 - server.mix.spread / limit, 0)


def slots_for_users(server: Server) -> float:
    return server.slots(_in_step(server, OUT_OF_STEP_SPREAD) * PREEMPTED_IN_STEP)


def with_users(server: Server, users: float) -> Service:
    """As a benchmark runs them: all start at once, and each asks again as soon as it is answered."""
    output, slots, fed = server.mix.output, slots_for_users(server), server.fed_batch
    batch = min(users, slots)
    wave = _wave(server, batch - 1)
    pace = server.pace(min(batch, fed), wave)
    ahead = max(wave, _out_of_step_ahead(server, batch - 1))
    tpot = pace.step + (batch - 1 - ahead) * pace.stall / output

    under_way = min(batch - 1, 1) * (pace.step if _in_step(server, LOCKSTEP_SPREAD) else tpot)
    queue = ahead * pace.stall + max(batch - fed, 0) / fed * output * pace.step
    ttft = server.first_token_seconds(under_way + queue + server.own_prefill_seconds(batch, pace))
    rate = batch / (ttft + tpot * (output - 1))
    return Service(
        batch=min(batch, fed),
        rate=rate,
        ttft=ttft + (users - batch) / rate,
        tpot=tpot,
        prefill_share=pace.prefill_share,
        cache_mean=server.cache_mean(min(batch, fed)),
        cache_peak=server.cache_peak(min(users, fed), in_step=_in_step(server, OUT_OF_STEP_SPREAD)),
        waits_for=server.bound(slots) if slots < min(users, fed) else None,
    )


def _wave(server: Server, others: float) -> float:
    """The users ahead of one in the queue because they started with it. At most, it is in their middle."""
    first = _in_step(server, OUT_OF_STEP_SPREAD) * server.scheduling.first_wave_share * others
    lasting = others
    if server.mixes_prefill:  # the first of a wave begin to decode while the last still wait
        lasting = server.scheduling.wave_chunks * server.batched_tokens / server.fresh_tokens
    return min(first + _in_step(server, LOCKSTEP_SPREAD) * lasting, others / 2)


def _out_of_step_ahead(server: Server, others: float) -> float:
    """The users whose answers ended in the same pass, and those whose prompts are left over from it."""
    overflows = min(server.fresh_tokens / server.batched_tokens, 1)

    def ahead(decoding: float) -> float:
        left_over = _queue(decoding / server.fed_batch, server.prompt_variance)
        return decoding / server.mix.output + overflows * left_over

    most = min(others, server.fed_batch - 1)
    return others - largest(lambda decoding: decoding + ahead(decoding) <= others, most)


# Random arrivals


def at_rate(server: Server, rate: float) -> Service:
    """Requests arrive as a Poisson process."""
    if rate >= server.max_rate:
        return _overloaded(server)
    batch = 1 + largest(lambda others: server.pace(1 + others).arrivals <= rate, server.max_batch - 1)
    return _steady(server, rate, batch, server.pace(batch))


def _overloaded(server: Server) -> Service:
    batch = server.max_batch
    pace = server.pace(batch)
    return Service(
        batch=batch,
        rate=server.max_rate,
        ttft=inf,
        tpot=pace.step / (1 - pace.prefill_share),
        prefill_share=pace.prefill_share,
        cache_mean=server.cache_mean(batch),
        cache_peak=server.cache_peak(batch),
        waits_for=server.bound(batch) if batch < server.fed_batch else None,
    )


def among(server: Server, others: float) -> Service:
    """At the rate at which a request decodes beside this many others. It needs no search."""
    pace = server.pace(1 + others)
    if pace.arrivals >= server.max_rate:
        return _overloaded(server)
    return _steady(server, pace.arrivals, 1 + others, pace)


def _steady(server: Server, rate: float, batch: float, pace: Pace) -> Service:
    busy, mix = pace.prefill_share, server.mix

    # Prompts queue behind each other's work, and behind the rest of each pass that they fill.
    working = pace.arrivals * pace.prompt
    riding = (1 - busy) * (batch - 1) / server.fed_batch  # the decode steps in those passes
    feeding = working + (busy - working) * pace.fullness + riding
    queue = _queue(feeding, server.prompt_variance) * feeding / rate
    # Where a pass has room, later prompts join it, and a request waits for their work as well.
    joining = working * (1 - pace.fullness)
    current = min(batch - 1, 1) * pace.step + busy * max(pace.fixed - pace.step, 0) * (1 - pace.fullness)
    under_way = current / 2 * (1 + 2 * joining) / (1 - joining)
    own = server.own_prefill_seconds(batch, pace)
    ttft = server.first_token_seconds(under_way + queue * (1 + joining) + own)

    # Prompts that queued together start together: `clump` is the others in a request's busy period.
    clump = (1 + busy**2 * server.prompt_variance) / (1 - busy) ** 2 - 1
    company = min(clump * mix.overlap, batch - 1)
    slowest = pace.step + (server.fed_batch - 1) * pace.stall / mix.output  # with every pass full
    usual = min(server.step_seconds(min(batch + company, server.max_batch)) / (1 - busy), slowest)
    # Those that came while it waited stall its first tokens, which tells most on a short answer.
    backlog = busy / (1 - busy) * (queue * (1 - joining) + pace.stall)

    def token_seconds(output: float) -> float:
        extra = backlog / output
        return usual + extra / (1 + extra / max(slowest - usual, 1e-12))

    tpot = token_seconds(mix.output / (1 + mix.spread**2))  # a mean over requests takes the harmonic mean
    running = rate * (token_seconds(mix.output) * mix.output + own * (1 + server.prompt_variance))
    variance = running * _dispersion(server, batch, busy, clump)
    wait = _slot_wait(server, rate, running, variance)
    return Service(
        batch=batch,
        rate=rate,
        ttft=ttft + wait,
        tpot=tpot,
        prefill_share=busy,
        cache_mean=server.cache_mean(running),
        cache_peak=server.cache_peak(running, variance),
        waits_for=server.bound(server.slots()) if wait > ttft else None,
    )


def _dispersion(server: Server, batch: float, busy: float, clump: float) -> float:
    """The variance of the number of running requests over its mean, which for a Poisson count is 1."""
    overlap = server.mix.overlap + busy * (1 - server.mix.overlap)  # stalls hold a clump together
    clump = min(clump, server.fed_batch / 8)  # but a long one takes so many passes that its first have left
    # A fuller batch is slower, and so fills further.
    slowing = 10 * (server.step_seconds(1.1 * batch) / server.step_seconds(batch) - 1)
    return (1 + clump * overlap) / max(1 - slowing, 1e-6)


def _slot_wait(server: Server, rate: float, running: float, variance: float) -> float:
    """Erlang's delay formula, in Halfin and Whitt's normal approximation."""
    slots = server.slots()
    if server.bound(slots) == "cache":  # which holds fewer requests when they are long
        variance += running * server.cache.request_variance / server.request_share() ** 2
    count = NormalDist(running, sqrt(variance))
    beyond = count.pdf(slots) / (1 - rate / server.max_rate)
    waiting = beyond / (count.cdf(slots + 0.5) + beyond) if beyond else float(running > slots)
    return waiting * (1 + server.mix.spread**2) / 2 / (server.max_rate - rate)
