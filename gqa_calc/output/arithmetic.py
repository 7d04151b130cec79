"""The sum behind a cache size, with a line for each kind of layer."""

from collections import Counter

from gqa_calc.cache import Footprint
from gqa_calc.dtypes import CacheType
from gqa_calc.layers import Attention, CrossAttention, Heads, Indexer, Latent, Part, Recurrent, Rows
from gqa_calc.model import Model
from gqa_calc.units import format_bytes, plural

_MIXERS = {
    "mamba": "Mamba",
    "mamba2": "Mamba 2",
    "delta_net": "gated delta net",
    "kda": "delta attention",
    "linear_attention": "linear attention",
    "convolution": "convolution",
}


def arithmetic(model: Model, dtype: CacheType, seq: int, batch: int) -> list[str]:
    first = next(iter(model.parts))
    if len(model.parts) == 1 and type(first) is Attention and not first.window and all(model.layers):
        twice, *shape, size = _shape(first, dtype, "KV head")
        layers, tokens = plural(len(model.layers), "layer"), plural(seq, "token")
        total = batch * Footprint(model.parts, dtype).kv_bytes(seq)
        return [f"{_product([twice, layers, *shape, tokens, f'{batch:,}', size])} = {total:,} B"]

    counts: Counter[tuple[str, str]] = Counter()
    sizes: Counter[tuple[str, str]] = Counter()
    for part, count in model.parts.items():
        line = _describe(part, dtype, seq)
        counts[line] += count
        sizes[line] += Footprint({part: count * batch}, dtype).total_bytes(seq)
    lines = []
    for (noun, factors), count in counts.items():
        product = _product([plural(count, noun), factors, f"{batch:,}" if batch > 1 else ""])
        held = f"{product} = {format_bytes(sizes[noun, factors])}"
        lines.append(held if factors else f"{plural(count, noun)}: they read an earlier layer's cache")
    if uncached := model.layers.count(()):
        lines.append(f"{plural(uncached, 'other layer')}: no cache")
    return lines


def _product(factors: list[str]) -> str:
    return " × ".join(filter(None, factors))


def _is_simple(dtype: CacheType) -> bool:
    return dtype.key == dtype.value and dtype.key.block_values == 1 and not dtype.key.head_scale_bytes


def _shape(part: Heads, dtype: CacheType, noun: str) -> list[str]:
    """The factors of one token's bytes: the 2 for K and V, the heads, their size, and a value's bytes."""
    heads, size = plural(part.kv_heads, noun), f"{dtype.key.block_bytes} B"
    if not _is_simple(dtype):
        key, value = dtype.key.head_bytes(part.head_dim), dtype.value.head_bytes(part.v_dim)
        return ["", heads, f"({key} + {value}) B", ""]
    if part.v_dim != part.head_dim:
        return ["", heads, f"({part.head_dim} + {part.v_dim}) dims", size]
    return ["2", heads, f"{part.head_dim} dims", size]


def _describe(part: Part, dtype: CacheType, seq: int) -> tuple[str, str]:
    """What to call a part, and the factors of its bytes for one sequence."""
    if not isinstance(part, Rows):
        noun = f"{_MIXERS[part.mixer]} layer" if isinstance(part, Recurrent) else "buffer"
        return noun, f"{format_bytes(part.state_bytes())} of state"
    if part.shared:
        return "sharing layer", ""
    rows = plural(part.rows(seq), "token") if part.ratio == 1 else f"({seq:,} ÷ {part.ratio}) rows"
    if isinstance(part, Heads):
        span = "cross" if isinstance(part, CrossAttention) else part.span
        *shape, size = _shape(part, dtype, "head")
        return f"{span} layer", _product([*shape, rows, size])
    if isinstance(part, Latent):
        noun = "sliding latent layer" if part.window else "latent layer"
        if part.ratio > 1:
            noun = "compressed stream"
        dims = f"({part.latent_dim} + {part.rope_dim})" if part.rope_dim else f"{part.latent_dim}"
    else:
        assert isinstance(part, Indexer)
        noun, dims = "indexer", f"{part.head_dim}"
    simple = [f"{dims} dims", rows, f"{dtype.key.block_bytes} B"]
    return noun, _product(simple if _is_simple(dtype) else [f"{part.row_bytes(dtype)} B", rows])
