"""What each layer asks vLLM for: which tokens it keeps, and the size of its pages."""

from collections.abc import Iterator
from math import lcm
from typing import NamedTuple

from gqa_calc.dtypes import CacheType
from gqa_calc.layers import Attention, Buffer, Indexer, Latent, Layer, Part, Recurrent
from gqa_calc.model import Model
from gqa_calc.planning.engines.sparse_kernels import (
    DEEPSEEK_V4,
    DEEPSEEK_V41,
    GLM_5_3,
    MINIMAX_M3,
    QWEN_3_8,
    V4_ALIGNMENT,
    V4_BLOCK_TOKENS,
    V4_ROW_BYTES,
    WITH_16_BIT_INDEXERS,
    indexer_bytes,
)
from gqa_calc.planning.engines.vllm.releases import Release
from gqa_calc.units import ceil_div

_FLOAT32_STATES = ("nemotron_h", "qwen3_5_text", "qwen3_5_moe_text", QWEN_3_8)
_SPARSE_LATENT_BYTES = {"fp8": 656, "nvfp4": 352}  # for a latent of 512 + 64, with its scales
_V41_BLACKWELL_ROW_BYTES = 528


class NoRule(Exception):
    """A part that these rules do not cover."""


class Span(NamedTuple):
    """Which tokens a layer keeps. Only layers with the same span and block size can share a group."""

    kind: str  # full, sliding, chunked or state
    size: int = 0  # the window; for a state, the most blocks that it takes


class Page(NamedTuple):
    layer: int  # prediction layers follow the model's own
    span: Span
    tokens: int
    size_bytes: int


class Settings(NamedTuple):
    release: Release
    dtype: CacheType
    tp: int
    draft_tokens: int
    is_blackwell: bool


class Pages(NamedTuple):
    pages: list[Page]
    is_packed: bool = False  # a block holds pages of several sizes side by side
    alignment: int = 1  # of a packed block


def pages_of(model: Model, settings: Settings) -> Pages:
    layers = [*model.layers, *model.prediction_layers]
    if model.family == DEEPSEEK_V4:
        pages = [page for index, layer in enumerate(layers) for page in _deepseek_v4(model, index, layer)]
        return Pages(pages, is_packed=True, alignment=V4_ALIGNMENT)
    if model.family == DEEPSEEK_V41:
        return _deepseek_v41(model, settings.is_blackwell)
    kept = [(index, part) for index, layer in enumerate(layers) for part in layer if not _is_shared(part)]
    parts = {part for _, part in kept}
    rows = {part: _row_bytes(model, part, settings) for part in parts if isinstance(part, Attention | Latent)}
    states = {part: _state_bytes(model, part, settings) for part in parts if isinstance(part, Recurrent)}
    if not rows:
        raise NoRule("recurrent layers without attention")
    widest = max(rows.values())
    tokens = _block_tokens(model, settings, widest, max(states.values(), default=0))
    is_packed = model.family in (GLM_5_3, QWEN_3_8)
    state = Span("state", (3 if settings.release.caches_states else 1) + settings.draft_tokens)

    def page(index: int, part: Part) -> Page:
        match part:
            case Attention() | Latent():
                kind = part.span if settings.release.frees_chunks or part.span != "chunked" else "full"
                return Page(
                    index, Span(kind, 0 if kind == "full" else part.window or 0), tokens, tokens * rows[part]
                )
            case Indexer() if part.ratio == 1 or is_packed:
                return Page(index, Span("full"), tokens, tokens // part.ratio * indexer_bytes(model, part))
            case Recurrent():  # it is padded to an attention page
                return Page(index, state, tokens, tokens * widest)
            case Buffer() if is_packed and any(isinstance(other, Recurrent) for other in layers[index]):
                return Page(index, state, 0, tokens * widest)  # a second state, in a group of its own
            case Buffer() if is_packed:  # the indexer's unfinished row
                return Page(index, Span("state", 1), 0, part.bytes)
        raise NoRule(f"the {part.kind.replace('_', '-')} layers")

    pages = [page(index, part) for index, part in kept]
    if model.family != GLM_5_3:
        return Pages(pages, is_packed)
    indexer = next(indexer_bytes(model, part) for part in parts if isinstance(part, Indexer))
    return Pages(pages, is_packed, lcm(widest * (32 if settings.is_blackwell else 1), indexer))


def _is_shared(part: Part) -> bool:
    return getattr(part, "shared", False)


def _block_tokens(model: Model, settings: Settings, row_bytes: int, state_bytes: int) -> int:
    """A block grows until an attention page holds a state."""
    base = 128 if model.family == MINIMAX_M3 else settings.release.block_size
    if not state_bytes:
        return base
    if any(isinstance(part, Latent) for part in model.parts):
        base = 128
    return base * ceil_div(state_bytes, base * row_bytes)


def _row_bytes(model: Model, part: Attention | Latent, settings: Settings) -> int:
    dtype = settings.dtype
    if part.ratio > 1 or (isinstance(part, Latent) and part.window):
        raise NoRule("compressed or sliding latents")
    if isinstance(part, Attention) and part.top_k and model.family not in WITH_16_BIT_INDEXERS:
        raise NoRule("sparse attention")
    if isinstance(part, Latent) and part.top_k and dtype.name in _SPARSE_LATENT_BYTES:
        is_plain = dtype.name == "fp8" and (settings.is_blackwell or not part.rope_dim)
        if not is_plain and (part.latent_dim, part.rope_dim) != (512, 64):
            raise NoRule(f"sparse latents of this size in {dtype.name}")
        if not is_plain:
            return _SPARSE_LATENT_BYTES[dtype.name]
    return part.row_bytes(dtype, settings.tp)


def _state_bytes(model: Model, part: Recurrent, settings: Settings) -> int:
    """The convolution's earlier inputs, with room for the drafted ones, and the recurrent state."""
    if part.groups > 1 and part.groups % settings.tp:
        raise NoRule(f"{part.groups} groups of recurrent heads over {settings.tp} GPUs")
    is_float32 = part.mixer == "kda" or model.family in _FLOAT32_STATES
    inputs = part.conv_kernel - 1 + settings.draft_tokens if part.conv_kernel else 0
    value_bytes = 4 if is_float32 else 2
    return 2 * part.conv_channels(settings.tp) * inputs + value_bytes * part.state_values(settings.tp)


def _deepseek_v4(model: Model, index: int, layer: Layer) -> Iterator[Page]:
    """Rows are always fp8. A compressor keeps its unfinished rows as a short window of float32."""

    def page(span: Span, tokens: int, size: int) -> Page:
        return Page(index, span, tokens, V4_ALIGNMENT * ceil_div(size, V4_ALIGNMENT))

    for part in layer:
        if isinstance(part, Latent) and part.window:
            yield page(Span("sliding", part.window), 64, 64 * V4_ROW_BYTES)
        elif isinstance(part, Latent | Indexer):
            dims = part.latent_dim if isinstance(part, Latent) else part.head_dim
            row = V4_ROW_BYTES if isinstance(part, Latent) else indexer_bytes(model, part)
            yield page(Span("full"), V4_BLOCK_TOKENS, V4_BLOCK_TOKENS // part.ratio * row)
            overlap, tokens = (2, 4) if part.ratio == 4 else (1, 8)
            yield page(Span("sliding", overlap * part.ratio), tokens, tokens * overlap * 2 * 4 * dims)


def _deepseek_v41(model: Model, is_blackwell: bool) -> Pages:
    """As V4, with shorter blocks. A compressor's unfinished rows are a ring of 8, in one page."""
    if is_blackwell:
        block, row, alignment = 128, _V41_BLACKWELL_ROW_BYTES, 512
    else:
        block, row, alignment = 64, V4_ROW_BYTES, V4_ALIGNMENT

    def aligned(size: int) -> int:
        return alignment * ceil_div(size, alignment)

    pages = []
    for index, layer in enumerate(model.layers):
        for part in layer:
            if isinstance(part, Latent) and part.window:
                pages.append(Page(index, Span("sliding", part.window), 32, aligned(32 * row)))
            elif isinstance(part, Latent) and not part.shared:
                pages.append(Page(index, Span("full"), block, aligned(block // part.ratio * row)))
                if part.ratio > 1:  # float32 values and gates
                    pages.append(Page(index, Span("state", 1), 0, 8 * 2 * 4 * part.latent_dim))
            elif isinstance(part, Indexer) and not part.shared:
                pages.append(
                    Page(
                        index, Span("full"), block, aligned(block // part.ratio * indexer_bytes(model, part))
                    )
                )
    return Pages(pages, is_packed=True, alignment=lcm(256, row) if is_blackwell else 1)
