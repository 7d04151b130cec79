"""A server simulated one forward pass at a time, to check the closed-form queueing against.

It follows vLLM's scheduler (decodes first, prompts in chunks, preemption by recomputing the newest request)
or SGLang's (prompts first, in passes of their own). It shares no code with gqa_calc: a pass costs a fixed
time, a time for each token, and a time for each token of context that a token attends to.
"""

import math
import random
from collections import deque
from dataclasses import dataclass
from statistics import fmean, quantiles
from typing import NamedTuple


class Costs(NamedTuple):
    fixed: float
    token: float
    decode_context: float
    prefill_context: float


class Engine(NamedTuple):
    costs: Costs
    cache_tokens: int
    max_sequences: int = 1024
    batched_tokens: int = 8192
    mixes_prefill: bool = True
    prefix: int = 0  # in the cache from the start, and shared


class Measured(NamedTuple):
    ttft: float
    tpot: float
    rate: float
    cache_mean: float
    cache_peak: float
    preempted_share: float


@dataclass
class Request:
    arrival: float
    input: int
    output: int
    computed: int = 0
    written: int = 0
    first_token: float = 0
    last_token: float = 0
    preempted: bool = False

    @property
    def needed(self):
        return self.input + self.written - self.computed


def lognormal_lengths(input, output, spread, prefix=0, seed=0):
    draw, sigma = random.Random(seed), math.sqrt(math.log(1 + spread**2))
    while True:
        own, answer = (
            mean * draw.lognormvariate(-(sigma**2) / 2, sigma) for mean in (input - prefix, output)
        )
        yield prefix + max(round(own), 1), max(round(answer), 2)


class Simulation:
    def __init__(self, engine, lengths):
        self.engine, self.lengths = engine, lengths
        self.now, self.used = 0.0, engine.prefix
        self.waiting, self.running = deque(), []

    def arrive(self, time):
        self.waiting.append(Request(time, *next(self.lengths), computed=self.engine.prefix))

    def release(self, request):
        self.running.remove(request)
        self.used -= request.input + request.written - self.engine.prefix

    def preempt(self):
        request = self.running[-1]
        self.release(request)
        request.computed, request.preempted = self.engine.prefix, True
        self.waiting.appendleft(request)

    def schedule(self):
        """The requests of the next pass, each with its tokens."""
        engine = self.engine
        while self.used + len(self.running) > engine.cache_tokens:
            self.preempt()
        decodes = [(request, 1) for request in self.running if request.needed == 1 and request.written]
        prompts = deque(request for request in self.running if request.needed > 1 or not request.written)
        chunks, room = [], engine.batched_tokens - (len(decodes) if engine.mixes_prefill else 0)
        while room > 0 and (prompts or self.can_admit()):
            request = prompts.popleft() if prompts else self.admit()
            chunks.append((request, min(request.needed, room)))
            room -= request.needed
        return chunks if chunks and not engine.mixes_prefill else decodes + chunks

    def can_admit(self):
        if not self.waiting or len(self.running) >= self.engine.max_sequences:
            return False
        return self.used + len(self.running) + self.waiting[0].needed < self.engine.cache_tokens

    def admit(self):
        request = self.waiting.popleft()
        self.running.append(request)
        self.used += request.needed
        return request

    def forward(self):
        """Run one pass, and return the requests that it finished."""
        batch, costs, finished = self.schedule(), self.engine.costs, []
        self.now += costs.fixed
        for request, tokens in batch:
            each = costs.decode_context if tokens == 1 else costs.prefill_context
            self.now += tokens * (costs.token + each * (request.computed + tokens / 2))
        for request, tokens in batch:
            request.computed += tokens
            if not request.needed:
                request.written += 1
                self.used += 1
                request.first_token = request.first_token or self.now
                if request.written == request.output:
                    request.last_token = self.now
                    finished.append(request)
                    self.release(request)
        return finished


def simulate(engine, lengths, *, requests, rate=None, users=0, seed=0):
    """Under Poisson arrivals or a closed loop. The first tenth of the requests is a warm-up."""
    server, draw = Simulation(engine, lengths), random.Random(seed + 1)
    done, finished, fullness, sampled = [], [], [], 0.0
    next_arrival = 0 if rate else math.inf
    for _ in range(users):
        server.arrive(0)
    while len(done) < requests:
        if rate and not (server.running or server.waiting):
            server.now = max(server.now, next_arrival)
        while next_arrival <= server.now:
            server.arrive(next_arrival)
            next_arrival += draw.expovariate(rate)
        started, asking = server.now, len(finished) if users else 0
        finished = server.forward() if server.running or server.waiting else []
        done += finished
        for _ in range(asking):  # a user's next request just misses the pass that follows the last one
            server.arrive(started)
        while sampled < server.now:
            fullness.append(server.used / engine.cache_tokens)
            sampled += 0.05
    done, fullness = done[requests // 10 :], fullness[len(fullness) // 10 :]
    return Measured(
        ttft=fmean(request.first_token - request.arrival for request in done),
        tpot=fmean((request.last_token - request.first_token) / (request.output - 1) for request in done),
        rate=len(done) / (done[-1].last_token - done[0].last_token),
        cache_mean=fmean(fullness),
        cache_peak=quantiles(fullness, n=100)[-1],
        preempted_share=fmean(request.preempted for request in done),
    )
