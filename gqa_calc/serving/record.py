"""A plan, as CSV, JSON and Python give it. docs/traffic.md describes each field."""

from typing import NamedTuple


class Plan(NamedTuple):
    model: str
    groups: int | None
    native: bool
    kind: str
    kv_dtype: str
    weights: str | None
    engine: str
    gpu: str
    gpus: int
    tp: int
    dp: int
    ep: bool
    pp: int
    replicas: int
    seq: int
    input: float
    output: float
    rate: float | None
    users: int | None
    calibrated: bool
    meets: bool
    miss: str | None
    verdict: str
    # The rest is None where the layout does not start.
    limit: str | None = None
    headroom: float | None = None
    ttft_seconds: float | None = None
    ttft_seconds_low: float | None = None
    ttft_seconds_high: float | None = None
    tpot_seconds: float | None = None
    tpot_seconds_low: float | None = None
    tpot_seconds_high: float | None = None
    user_tokens_per_s: float | None = None
    user_tokens_per_s_low: float | None = None
    user_tokens_per_s_high: float | None = None
    output_tokens_per_s: float | None = None
    output_tokens_per_s_low: float | None = None
    output_tokens_per_s_high: float | None = None
    gpus_low: int | None = None
    gpus_high: int | None = None
    cost_per_hour: float | None = None
    cost_per_hour_low: float | None = None
    cost_per_hour_high: float | None = None
    cost_per_million_tokens: float | None = None
    cost_per_million_tokens_low: float | None = None
    cost_per_million_tokens_high: float | None = None
    full_load_tokens_per_s_per_gpu: float | None = None
    full_load_cost_per_million_tokens: float | None = None
    batch: float | None = None
    prefill_share: float | None = None
    cached_input_share: float | None = None
    cache_use: float | None = None
    cache_use_peak: float | None = None
    command: str | None = None
    benchmark_command: str | None = None
