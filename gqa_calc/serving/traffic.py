"""A workload worked out for one model: its mix of lengths, its load, and the longest request accepted."""

from dataclasses import replace
from typing import NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.model import Model
from gqa_calc.serving.mix import LONGEST_QUANTILE, Mix
from gqa_calc.serving.workload import DEFAULT_HEADROOM, DEFAULT_SPREAD, Workload
from gqa_calc.units import MAX_COUNT, ceil_div, plural

SEQ_STEP = 256  # a default --seq is rounded up to this


class Traffic(NamedTuple):
    mix: Mix
    seq: int
    rate: float | None  # or
    users: int | None
    headroom: float  # above the rate, at which the targets must still hold
    notes: list[str]  # what was assumed

    @property
    def peak(self) -> float:
        """The load to size for: requests a second, or users."""
        return self.users or (self.rate or 0) * (1 + self.headroom)


def traffic_of(workload: Workload, model: Model, max_seq: int | None) -> Traffic:
    """`max_seq` is the engine's, which may stretch the model's own."""
    rate, headroom = workload.rate, DEFAULT_HEADROOM
    notes: list[str] = []
    if workload.trace:
        mix, rate, headroom, notes = _from_trace(workload)
    else:
        assert workload.input and workload.output  # noqa: PT018
        _check_prefix(workload.prefix, workload.input)
        spread = DEFAULT_SPREAD if workload.spread is None else workload.spread
        mix = Mix.lognormal(workload.input, workload.output, spread, workload.prefix)
        if workload.spread is None:
            notes.append(f"No --spread: lengths are lognormal, with a deviation of {spread:g} × their mean.")
    if workload.headroom is not None:
        headroom = workload.headroom
    seq = _longest_accepted(workload, model, mix, max_seq or MAX_COUNT)
    if not workload.seq:
        share = "the longest" if workload.trace or not mix.spread else f"{LONGEST_QUANTILE:.1%} of them"
        why = f"which holds {share}" if seq >= mix.longest else "the model's maximum"
        notes.append(f"No --seq: requests of up to {seq:,} tokens are accepted, {why}.")
    if not workload.trace and (refused := mix.share_over(seq)) >= 0.005:
        notes.append(
            f"At this spread, {refused:.0%} of requests pass {seq:,} tokens and would be cut or refused."
        )
    return Traffic(mix, seq, rate, workload.users, 0 if workload.users else headroom, notes)


def _check_prefix(prefix: int, mean_input: float) -> None:
    if prefix >= mean_input:
        raise InputError(
            f"--prefix {prefix:,} must be below the mean input, {mean_input:,.0f} tokens, which includes it."
        )


def _from_trace(workload: Workload) -> tuple[Mix, float | None, float, list[str]]:
    """Its mix, its rate and headroom, and notes."""
    from gqa_calc.serving.trace import read_trace

    assert workload.trace
    is_timed = not (workload.rate or workload.users)
    mix, requests, too_long, rates = read_trace(workload.trace, longest=workload.seq, timed=is_timed)
    if is_timed and not rates:
        raise InputError(
            f"{workload.trace} has no column of times, such as timestamp; give --rate or --users."
        )
    notes = [f"The trace has {plural(requests, 'request')}; the longest has {mix.longest:,} tokens."]
    if too_long:
        notes.append(f"Left out {plural(too_long, 'request')} longer than --seq, which the engine refuses.")
    if workload.prefix:
        if mix.prefix or mix.reuse:
            raise InputError("The trace's block hashes give its prefixes; leave out --prefix.")
        _check_prefix(workload.prefix, mix.input)
        mix = replace(mix, prefix=workload.prefix)
    if not rates:
        return mix, workload.rate, DEFAULT_HEADROOM, notes
    bursts = rates.busiest_minute / rates.mean - 1
    notes.append(f"Its busiest minute is {bursts:.0%} above its mean rate.")
    return mix, rates.mean, max(bursts, DEFAULT_HEADROOM), notes


def _longest_accepted(workload: Workload, model: Model, mix: Mix, most: int) -> int:
    mean = round(mix.input + mix.output)
    past = f"past the maximum of {model.name}, {most:,}"
    if workload.seq:
        if workload.seq > most:
            raise InputError(f"--seq {workload.seq:,} is {past}; lower it.")
        if workload.seq < mean:
            raise InputError(
                f"--seq is the longest request accepted, and {workload.seq:,} is below the mean of {mean:,}"
                " tokens in and out; raise it, or leave it out."
            )
        return workload.seq
    if workload.trace and mix.longest > most:
        raise InputError(
            f"The trace's longest request, {mix.longest:,} tokens, is {past}; give --seq {most} to leave out"
            " those that are too long."
        )
    if mean > most:
        raise InputError(f"A mean request of {mean:,} tokens is {past}; lower --input or --output.")
    needed = mix.longest if workload.trace else mean
    if model.max_seq and needed <= model.max_seq:  # an assumed tail is no reason to stretch the context
        most = model.max_seq
    return min(ceil_div(mix.longest, SEQ_STEP) * SEQ_STEP, most)
