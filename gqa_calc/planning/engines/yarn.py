"""Context past a config's maximum, for the families whose makers document YaRN for it."""

from typing import Any, NamedTuple

from gqa_calc.model import Model
from gqa_calc.units import ceil_div

MAX_FACTOR = 4


class Rope(NamedTuple):
    trained_tokens: int
    settings: dict[str, Any]  # an override replaces all of these, so it restates them
    is_nested: bool = False  # in a multimodal config's text_config


_QWEN = Rope(32_768, {"rope_theta": 1_000_000})
_NEXT = Rope(262_144, {"rope_theta": 10_000_000, "partial_rotary_factor": 0.25})
_MULTIMODAL = Rope(262_144, _NEXT.settings | {"mrope_interleaved": True, "mrope_section": [11, 11, 10]}, True)
_FAMILIES = {
    **dict.fromkeys(("qwen2", "qwen3", "qwen3_moe"), _QWEN),
    "qwen3_next": _NEXT,
    **dict.fromkeys(("qwen3_5_text", "qwen3_5_moe_text"), _MULTIMODAL),
}


def _rope(model: Model) -> Rope | None:
    """None also for a checkpoint that is already scaled, or was trained at another length."""
    rope = _FAMILIES.get(model.family or "")
    if not rope or model.rope_scaling or not model.max_seq:
        return None
    return rope if rope.trained_tokens <= model.max_seq < MAX_FACTOR * rope.trained_tokens else None


def longest(model: Model) -> int | None:
    rope = _rope(model)
    return MAX_FACTOR * rope.trained_tokens if rope else model.max_seq


def overrides(model: Model, seq: int, key: str) -> dict[str, Any] | None:
    """The config's changes for the least whole factor that reaches `seq`; None if it needs none."""
    rope = _rope(model)
    if not rope or seq <= (model.max_seq or seq):
        return None
    factor = ceil_div(seq, rope.trained_tokens)
    scaling = {
        "rope_type": "yarn",
        "factor": float(factor),
        "original_max_position_embeddings": rope.trained_tokens,
    }
    if key == "rope_parameters":
        scaling |= rope.settings
    changed = {key: scaling, "max_position_embeddings": factor * rope.trained_tokens}
    return {"text_config": changed} if rope.is_nested else changed
