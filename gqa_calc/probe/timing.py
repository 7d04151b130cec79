"""A probe's row: what was measured, and what the machine's ceilings predict."""

from typing import NamedTuple

import numpy as np

from gqa_calc.probe.bench import READ, Measured
from gqa_calc.probe.case import Case
from gqa_calc.probe.device import Device

_OVERLAP = 3  # reading and arithmetic combine as this norm: the longer one, and 26% more where they are equal


class Timing(NamedTuple):
    """One layer's decode step. docs/probe.md describes each field."""

    model: str
    groups: int | None
    native: bool
    query_heads: int
    head_dim: int
    seq: int
    cached_tokens: int
    batch: int
    kv_dtype: str
    kernel: str
    device: str
    device_name: str
    device_memory_bytes: int
    threads: int | None
    kv_bytes: int
    ideal_speedup: float | None
    skipped: str | None = None
    backend: str | None = None
    samples: int | None = None
    median_seconds: float | None = None
    q25_seconds: float | None = None
    q75_seconds: float | None = None
    bytes_per_s: float | None = None
    speedup: float | None = None
    predicted_seconds: float | None = None
    bound: str | None = None
    read_bytes_per_s: float | None = None
    flops_per_s: float | None = None
    value_dim: int | None = None
    type_error: float | None = None
    seconds: float | None = None
    speedup_over_first: float | None = None
    unsettled: str | None = None


def filled(row: Timing, case: Case, first: Case, measured: Measured, device: Device) -> Timing:
    """With its times, and with all that follows from them where they have settled."""
    rounds, operands = measured.rounds, device.query_format(case)
    series = rounds.series[case]
    low, median, high = map(float, np.quantile(series.steps, (0.25, 0.5, 0.75)))
    row = row._replace(
        backend=measured.backends[case],
        samples=len(series.steps),
        seconds=series.seconds,
        median_seconds=median,
        q25_seconds=low,
        q75_seconds=high,
    )
    if doubt := rounds.doubt([READ, operands]):
        return row._replace(unsettled=doubt)
    bytes_per_s = measured.read_bytes / rounds.series[READ].seconds
    flops_per_s = measured.flops[operands] / rounds.series[operands].seconds
    row = row._replace(read_bytes_per_s=bytes_per_s, flops_per_s=flops_per_s)
    if doubt := rounds.doubt([each for each in (case, case.as_mha, first) if each in rounds.series]):
        return row._replace(unsettled=doubt)

    def speedup(over: Case) -> float | None:
        baseline = measured.seconds(over)
        return baseline and baseline / series.seconds

    calling = measured.seconds(case.as_bare_call) or 0
    reading = (case.kv_bytes + 2 * case.repeated_bytes) / bytes_per_s
    warm = None if case.kernel == "torch" else measured.seconds(case.as_warm)
    computing = case.flops / flops_per_s if warm is None else max(0, warm - calling)
    return row._replace(
        bytes_per_s=case.kv_bytes / series.seconds,
        speedup=None if case.latent else speedup(case.as_mha),
        speedup_over_first=speedup(first),
        predicted_seconds=calling + (reading**_OVERLAP + computing**_OVERLAP) ** (1 / _OVERLAP),
        bound=max((reading, "memory"), (computing, "arithmetic"), (calling, "call"))[1],
    )
