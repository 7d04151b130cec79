"""One measured run of a deployment corrects its predictions for other loads."""

from collections.abc import Callable
from dataclasses import replace
from math import isfinite, log

from gqa_calc.errors import InputError
from gqa_calc.serving.benchmark import Run
from gqa_calc.serving.mix import Mix
from gqa_calc.serving.queueing import Service, at_rate, largest, slots_for_users, with_users
from gqa_calc.serving.server import Correction, Server

MAX_FACTOR = 5  # a run further than this from the estimate is of something else
QUEUED_FACTOR = 3  # a first token this many times later than predicted waited for room in the cache


def correction_from(run: Run, server_for: Callable[[Mix], Server], servers: int, spread: float) -> Correction:
    """The run's load is shared by `servers`. If its file has no spread, it had the traffic's or none."""
    spreads = [spread, 0] if run.spread is None else [run.spread]
    mixes = [Mix.lognormal(run.input, run.output, each, run.prefix) for each in dict.fromkeys(spreads)]
    found = [_correction(run, server_for(mix), servers) for mix in mixes]
    correction = min(found, key=lambda each: abs(log(each.first_token * each.cache)))
    if not 1 / MAX_FACTOR < correction.time < MAX_FACTOR:
        raise InputError(
            f"--calibrate: the run's TPOT is over {MAX_FACTOR} times away from the estimate; give the model,"
            " --gpu, --weights and layout that it was measured on."
        )
    if run.rate and correction.first_token > MAX_FACTOR:
        raise InputError(
            "--calibrate: the run's first tokens came so late that it was overloaded; measure a lower rate."
        )
    return correction


def _correction(run: Run, server: Server, servers: int) -> Correction:
    users = max((run.users or 0) / servers, 1)

    def predicted(server: Server) -> Service:
        return at_rate(server, run.rate / servers) if run.rate else with_users(server, users)

    def matching_tpot(server: Server) -> Server:
        return server.slowed(
            largest(lambda by: predicted(server.slowed(by)).tpot <= run.tpot, 2 * MAX_FACTOR)
        )

    # The run says for itself whether the cache was full.
    roomy = replace(server, correction=Correction(cache=MAX_FACTOR))
    matched = matching_tpot(roomy)
    unqueued, answering = predicted(matched).ttft, run.tpot * run.output
    first_token = run.ttft / unqueued if isfinite(unqueued) else 1
    if not run.users:
        return matched.correction._replace(first_token=first_token, cache=1)
    running = users * min((answering + unqueued) / (answering + run.ttft), 1)
    held = min(running, server.max_sequences) / slots_for_users(server)  # over the estimate
    has_queued = run.ttft > max(QUEUED_FACTOR * unqueued, unqueued + answering / 10)
    if has_queued and held > 1 / MAX_FACTOR:
        return matching_tpot(replace(server, correction=Correction(cache=held))).correction
    return matched.correction._replace(first_token=first_token, cache=max(held, 1))
