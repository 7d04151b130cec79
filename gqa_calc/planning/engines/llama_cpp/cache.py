"""llama.cpp's cache: cells in multiples of 256, for each slot or for all, and float32 recurrent state."""

from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate
from typing import Literal

from gqa_calc.dtypes import CacheType
from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, Indexer, Latent, Part, Recurrent, Rows
from gqa_calc.model import Model
from gqa_calc.sources.config.families import FAMILIES
from gqa_calc.units import ceil_div

Span = int | Literal["full", "state"]  # a number is a window

_LAYOUTS = {name: family.gguf for name, family in FAMILIES.items() if family.gguf}
_KEEPS_WINDOWS = {name for name, gguf in _LAYOUTS.items() if gguf.period is not None} | {"lfm2"}
_IGNORES_WINDOWS = {
    "llama", "ministral", "ministral3", "mistral", "mixtral", "phi3", "phimoe", "qwen2", "qwen2_moe", "qwen3",
    "qwen3_moe", "smollm3", "starcoder2",
}  # fmt: skip
_KEEPS_INDEXERS = {"deepseek_v32", "glm_moe_dsa", "hy_v4", "mistral_large4_text"}
_KEEPS_LATENTS = _KEEPS_INDEXERS | {
    None, "bailing_hybrid", "deepseek_v2", "deepseek_v3", "glm4_moe_lite", "kimi_linear", "mistral4", "youtu",
}  # fmt: skip
_KEEPS_STATES = {name for name, gguf in _LAYOUTS.items() if gguf.mixer} | {None, "bamba", "falcon_mamba"}
_MINIMAX_M3 = "minimax_m3_vl_text"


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
        rules = {part: _rule(part, model, dtype, refuse) for part in model.parts}
        self.layers = range(len(model.layers))
        by_layer: dict[Span, list[int]] = defaultdict(lambda: [0] * len(model.layers))
        for index, layer in enumerate(model.layers):
            for span, size in map(rules.__getitem__, layer):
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
        return sum(
            sums[-1] * self._copies(span, seq, 1) for span, sums in self._sums.items() if span != "full"
        )

    def _copies(self, span: Span, seq: int, slots: int) -> int:
        if span == "state":
            return slots
        if span == "full":
            return self.streams(slots) * padded(seq)
        windows = slots if self.is_unified else 1
        return self.streams(slots) * padded(min(seq, windows * span + self.micro_batch))


def _rule(
    part: Part, model: Model, dtype: CacheType, refuse: Callable[[str], InputError]
) -> tuple[Span, int]:
    """Which tokens a part keeps, and its bytes for each cell or state."""
    family = model.family
    match part:
        case Rows(shared=True):
            return "full", 0
        case Attention(ratio=1, top_k=None):
            if not part.window or family in _IGNORES_WINDOWS:
                return "full", part.row_bytes(dtype)
            if family in _KEEPS_WINDOWS:
                return part.window, part.row_bytes(dtype)
            raise refuse(f"the windows of the family {family}" if family else "windows without a family")
        case Attention(ratio=1, window=None) if family == _MINIMAX_M3:
            return "full", part.row_bytes(dtype)
        case Indexer(ratio=1) if family == _MINIMAX_M3:  # which is given a V that it never uses
            return "full", part.row_bytes(dtype) + dtype.value.head_bytes(model.attention[0].v_dim)
        case Latent(ratio=1, window=None) if family in _KEEPS_LATENTS:  # as wide without RoPE as with it
            return "full", max(each.row_bytes(dtype) for each in model.parts if isinstance(each, Latent))
        case Indexer(ratio=1) if family in _KEEPS_INDEXERS:
            return "full", part.row_bytes(dtype)
        case Recurrent() if family in _KEEPS_STATES:
            return "state", 4 * (part.conv_channels() * max(part.conv_kernel - 1, 0) + part.state_values())
    raise refuse(f"the {part.kind.replace('_', '-')} layers")
