"""The formula beside the cache that transformers really fills."""

import warnings
from typing import NamedTuple

import transformers

from gqa_calc.api import cache_size
from gqa_calc.checkpoints import folders
from gqa_calc.checkpoints.measure import build, measure
from gqa_calc.checkpoints.text import quiet
from gqa_calc.errors import InputError
from gqa_calc.options import one_count, one_length, option
from gqa_calc.sources import Source, load_model
from gqa_calc.sources.config import text_keys
from gqa_calc.units import Count

DEFAULT_SEQ = 16_384


class Verification(NamedTuple):
    """Ours beside what was measured, at 2 bytes a value. Where gqa-calc refuses the config, ours are None."""

    model: str
    model_class: str
    transformers: str
    seq: int
    batch: int
    matches: bool | None
    kv_bytes: int | None
    state_bytes: int | None
    cross_attention_bytes: int | None
    measured_kv_bytes: int
    measured_state_bytes: int
    measured_cross_attention_bytes: int
    held_bytes: int  # all that transformers' own cache holds
    parameters: int


def verify(
    source: Source, seq: Count | None = None, *, batch: Count = 1, source_seq: Count | None = None
) -> Verification:
    """Build the real model without weights and fill its cache. `seq` is at most 16,384 unless given."""
    _, values = folders.find(source)
    try:
        model = load_model(source)
    except InputError:
        model = None
    longest = model.max_seq if model else text_keys(values).optional("max_position_embeddings", "n_positions")
    with option("seq"):
        seq = min(longest or DEFAULT_SEQ, DEFAULT_SEQ) if seq is None else one_length(seq)
    with option("batch"):
        batch = one_count(batch, 9_999)
    with option("source-seq"):
        source_tokens = None if source_seq is None else one_length(source_seq)
    quiet()
    try:
        with warnings.catch_warnings(action="ignore"):
            network = build(values)
            real = measure(network, seq, batch, source_tokens)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except Exception as error:  # transformers refuses a config, or a length, in many ways
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{source}: transformers cannot run this at {seq:,} tokens: {reason}") from None
    ours: tuple[int | None, ...] = (None,) * 3
    if model:
        row = cache_size(model.with_source_seq(source_tokens) if source_tokens else model, seq, batch=batch)
        ours = (row.kv_bytes, row.state_bytes, row.cross_attention_bytes)
    name = model.name if model else str(source)
    about = (name, type(network).__name__, transformers.__version__, seq, batch)
    return Verification._make((*about, ours == real[:3] if model else None, *ours, *real))
