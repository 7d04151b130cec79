"""The record that `fit`, and a sweep with `--gpu`, answer with, and the parts that it is made of."""

from typing import NamedTuple

from gqa_calc.grid import CacheSize


class Where(NamedTuple):
    gpu: str
    engine: str | None
    weights: str | None
    dp: int
    ep: bool
    pp: int
    replicas: int
    gpus: int


class Limits(NamedTuple):
    fits: bool
    verdict: str
    max_batch: int
    max_batch_limit: str
    max_seq: int | None
    max_seq_limit: str | None


class Fewest(NamedTuple):
    min_gpus: int | None = None
    min_gpus_tp: int | None = None
    min_gpus_dp: int | None = None
    min_gpus_ep: bool | None = None
    min_gpus_pp: int | None = None
    min_gpus_replicas: int | None = None


class Memory(NamedTuple):
    kv_tokens: int
    concurrency: float
    memory_bytes: int
    weights_bytes: int | None
    weights_basis: str | None
    overhead_bytes: int
    reserved_bytes: int
    margin_bytes: int
    kv_budget_bytes: int


class Speed(NamedTuple):
    decode_seconds_per_token: float | None = None
    decode_tokens_per_s: float | None = None
    decode_tokens_per_s_low: float | None = None
    decode_tokens_per_s_high: float | None = None
    decode_tokens_per_s_per_user: float | None = None
    decode_cache_share: float | None = None
    max_batch_tokens_per_s: float | None = None


class Fit(NamedTuple):
    """A sweep's row, then the plan for it. docs/commands.md describes each field."""

    model: str
    groups: int | None
    native: bool
    kind: str
    seq: int
    batch: int
    kv_dtype: str
    tp: int
    bytes_per_token: int
    kv_bytes: int
    state_bytes: int
    cross_attention_bytes: int
    total_bytes: int
    bytes_per_gpu: int
    reduction: float | None
    kv_projection_parameters: int | None

    gpu: str
    engine: str | None
    weights: str | None
    dp: int
    ep: bool
    pp: int
    replicas: int
    gpus: int

    fits: bool
    verdict: str
    max_batch: int
    max_batch_limit: str
    max_seq: int | None
    max_seq_limit: str | None

    min_gpus: int | None
    min_gpus_tp: int | None
    min_gpus_dp: int | None
    min_gpus_ep: bool | None
    min_gpus_pp: int | None
    min_gpus_replicas: int | None

    kv_tokens: int
    concurrency: float
    memory_bytes: int
    weights_bytes: int | None
    weights_basis: str | None
    overhead_bytes: int
    reserved_bytes: int
    margin_bytes: int
    kv_budget_bytes: int
    allocated_bytes: int

    decode_seconds_per_token: float | None
    decode_tokens_per_s: float | None
    decode_tokens_per_s_low: float | None
    decode_tokens_per_s_high: float | None
    decode_tokens_per_s_per_user: float | None
    decode_cache_share: float | None
    max_batch_tokens_per_s: float | None

    command: str | None


def flatten(
    size: CacheSize,
    where: Where,
    limits: Limits,
    fewest: Fewest,
    memory: Memory,
    allocated_bytes: int,
    speed: Speed,
    command: str | None,
) -> Fit:
    """A test holds Fit's fields to those of its parts, in this order."""
    return tuple.__new__(Fit, (*size, *where, *limits, *fewest, *memory, allocated_bytes, *speed, command))
