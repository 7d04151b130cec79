"""llama.cpp's cache: cells in multiples of 256, for each slot or for all, and float32 recurrent state."""

from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate
from typing import Literal, NamedTuple

from gqa_calc.dtypes import CacheType
from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, Buffer, Indexer, Latent, Layer, Part, Recurrent, Rows
from gqa_calc.model import Model
from gqa_calc.planning.engines.sparse_kernels import DEEPSEEK_V4, DEEPSEEK_V41, GLM_5_3, MINIMAX_M3, QWEN_3_8
from gqa_calc.sources.config.families import FAMILIES
from gqa_calc.units import ceil_div


class Span(NamedTuple):
    kind: Literal["full", "window", "state"]
    tokens: int = 0  # in the window
    ratio: int = 1  # the tokens in each cell


FULL, STATE = Span("full"), Span("state")

_LAYOUTS = {name: family.gguf for name, family in FAMILIES.items() if family.gguf}
_KEEPS_WINDOWS = {name for name, gguf in _LAYOUTS.items() if gguf.period is not None} | {"lfm2"}
_IGNORES_WINDOWS = {
    "llama", "ministral", "ministral3", "mistral", "mixtral", "phi3", "phimoe", "qwen2", "qwen2_moe", "qwen3",
    "qwen3_moe", "smollm3", "starcoder2",
}  # fmt: skip
_KEEPS_INDEXERS = {"deepseek_v32", "glm_moe_dsa", "hy_v4", "mistral_large4_text"}
_KEEPS_LATENTS = _KEEPS_INDEXERS | {
    None, "bailing_hybrid", "deepseek_v2", "deepseek_v3", "glm4_moe_lite", "glm5_next_text", "kimi_linear",
    "mistral4", "youtu",
}  # fmt: skip
_KEEPS_STATES = {name for name, gguf in _LAYOUTS.items() if gguf.mixer} | {None, "bamba", "falcon_mamba"}
# An indexer that pools its keys keeps these vectors for every token: the key, the pooled key, and GLM's gate.
_POOLING_VECTORS = {GLM_5_3: 3, QWEN_3_8: 2}


def padded(cells: int) -> int:
    return ceil_div(cells, 256) * 256


class Cache:
    """The bytes that any run of layers allocates at start-up."""

    def __init__(
        self,
        model: Model,
        dtype: CacheType,
        *,
        micro_batch: int,
        is_unified: bool,
        refuse: Callable[[str], InputError],
    ) -> None:
        self.micro_batch, self.is_unified = micro_batch, is_unified
        if is_unified and model.family == DEEPSEEK_V4:
            raise InputError(f"llama.cpp gives each slot of {model.name} its own cache; leave out --unified.")
        if model.family == DEEPSEEK_V41:
            raise InputError(
                f"gqa-calc has no rule for {model.name}'s shared streams in llama.cpp; try --engine vllm."
            )
        rules = {
            layer: [_rule(part, layer, model, dtype, refuse) for part in layer] for layer in set(model.layers)
        }
        self.layers = range(len(model.layers))
        by_layer: dict[Span, list[int]] = defaultdict(lambda: [0] * len(model.layers))
        for index, layer in enumerate(model.layers):
            for span, size in rules[layer]:
                by_layer[span][index] += size
        self._sums = {span: list(accumulate(sizes, initial=0)) for span, sizes in by_layer.items()}

    def streams(self, slots: int) -> int:
        return 1 if self.is_unified else slots

    def allocated_bytes(self, layers: range, seq: int, slots: int) -> int:
        return sum(
            (sums[layers.stop] - sums[layers.start]) * self._copies(span, seq, slots)
            for span, sums in self._sums.items()
        )

    def checkpoint_bytes(self, seq: int) -> int:
        """The server's copy of what one slot cannot roll back: its windows and its state."""
        kept = {span: sums[-1] for span, sums in self._sums.items() if span.kind != "full"}
        return sum(size * self._copies(span, seq, 1) for span, size in kept.items())

    def _copies(self, span: Span, seq: int, slots: int) -> int:
        if span == STATE:
            return slots
        if span.kind == "full":
            return self.streams(slots) * padded(ceil_div(seq, span.ratio))
        windows = slots if self.is_unified else 1
        return self.streams(slots) * padded(min(seq, windows * span.tokens + self.micro_batch))


def _rule(
    part: Part, layer: Layer, model: Model, dtype: CacheType, refuse: Callable[[str], InputError]
) -> tuple[Span, int]:
    """Which tokens a part keeps, and its bytes for each cell or state."""
    family = model.family
    match part:
        case Rows(shared=True):
            return FULL, 0
        case Attention(ratio=1, top_k=None):
            if not part.window or family in _IGNORES_WINDOWS:
                return FULL, part.row_bytes(dtype)
            if family in _KEEPS_WINDOWS:
                return Span("window", part.window), part.row_bytes(dtype)
            raise refuse(f"the windows of the family {family}" if family else "windows without a family")
        case Attention(ratio=1, window=None) if family in (MINIMAX_M3, *_POOLING_VECTORS):
            return FULL, part.row_bytes(dtype)
        case Indexer(ratio=1) if family == MINIMAX_M3:  # which is given a V that it never uses
            return FULL, part.row_bytes(dtype) + dtype.value.head_bytes(model.attention[0].v_dim)
        case Latent(ratio=1, window=None) if family in _KEEPS_LATENTS:  # as wide without RoPE as with it
            return FULL, max(each.row_bytes(dtype) for each in model.parts if isinstance(each, Latent))
        case Indexer(ratio=1) if family in _KEEPS_INDEXERS:
            return FULL, part.row_bytes(dtype)
        case Indexer() if family in _POOLING_VECTORS:
            return FULL, dtype.key.head_bytes(_POOLING_VECTORS[family] * part.head_dim)
        case Buffer() if family in _POOLING_VECTORS and any(isinstance(each, Indexer) for each in layer):
            return STATE, 0  # the pool that is being filled is among those vectors
        case Buffer() if family in (DEEPSEEK_V4, *_POOLING_VECTORS):  # in float32, for transformers' 16 bits
            return STATE, 2 * part.bytes
        case Latent() | Indexer() if family == DEEPSEEK_V4:
            span = Span("window", part.window) if part.window else Span("full", ratio=part.ratio)
            return span, part.row_bytes(dtype)
        case Recurrent() if family in _KEEPS_STATES:
            return STATE, 4 * (part.conv_channels() * max(part.conv_kernel - 1, 0) + part.state_values())
    raise refuse(f"the {part.kind.replace('_', '-')} layers")
