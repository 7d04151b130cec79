"""DeepSeek V4's pools in SGLang: fp8 rows in padded pages, and float32 rings of rows not yet compressed."""

from gqa_calc.layers import Indexer, Latent
from gqa_calc.model import Model
from gqa_calc.planning.engines.sglang.pools import Sizes
from gqa_calc.planning.engines.sparse_kernels import (
    V4_ALIGNMENT,
    V4_BLOCK_TOKENS,
    V4_ROW_BYTES,
    indexer_bytes,
)
from gqa_calc.units import ceil_div

MAX_SEQUENCES = 256  # over all ranks
_EVICTION_TOKENS = 128  # between two trimmings of a window
_FINE_RATIO = 4


def _token_bytes(ratio: int) -> float:
    page_bytes = ceil_div(V4_BLOCK_TOKENS // ratio * V4_ROW_BYTES, V4_ALIGNMENT) * V4_ALIGNMENT
    return page_bytes / V4_BLOCK_TOKENS


def sizes(model: Model, layers: range, *, sequences: int, batched_tokens: int, draft_tokens: int) -> Sizes:
    """A fine compressor has a ring for each page of the window pool, and a coarse one for each sequence."""
    full = window = fixed = 0.0
    span, depth = 0, 2 if draft_tokens else 1  # drafting doubles the rings
    for part in (
        part for index in layers for part in model.layers[index] if isinstance(part, Latent | Indexer)
    ):
        dims = part.latent_dim if isinstance(part, Latent) else part.head_dim
        ring_row_bytes = 2 * 4 * dims  # values and gates
        if part.window:
            window, span = window + _token_bytes(1), part.window
            continue
        full += (
            _token_bytes(part.ratio) if isinstance(part, Latent) else indexer_bytes(model, part) / part.ratio
        )
        if part.ratio == _FINE_RATIO:  # whose rows overlap, so its rings are twice as long and as wide
            window += depth * 2 * part.ratio * 2 * ring_row_bytes / V4_BLOCK_TOKENS
        else:
            fixed += (depth * (sequences + 2) + 1) * part.ratio * ring_row_bytes
    with_drafter = 1 + 1 / len(layers) if draft_tokens else 1
    return Sizes(
        full_bytes=full * with_drafter,
        window_bytes=window * with_drafter,
        window_tokens=span + _EVICTION_TOKENS * (1 + draft_tokens) + 2 * V4_BLOCK_TOKENS,
        page_tokens=V4_BLOCK_TOKENS,
        window_ratio=0.1,
        prefill_tokens=2 * batched_tokens,
        fixed_bytes=round(fixed),
    )
