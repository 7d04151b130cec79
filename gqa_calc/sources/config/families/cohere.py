"""Cohere's Command and Aya."""

from gqa_calc.sources.config import towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.patterns import FULL, cycle, every
from gqa_calc.sources.config.values import Config


def _cohere2_moe(config: Config) -> list[str]:
    dense = config.optional("first_k_dense_replace") or 0
    prefix = every(1, "prefix_dense_sliding_window_pattern")(config)[:dense]
    return (prefix + every(4, "sliding_window_pattern")(config))[: config.layers]


def _tower(outer: Config, text: int) -> int:
    """A gated projector over 2 × 2 patches."""
    parameters, width = towers.encoder(outer.section("vision_config"))
    units = outer.optional("alignment_intermediate_size") or text
    return parameters + units * (4 * width + text // 2)


FAMILIES = [
    Family("cohere", gguf=Gguf("command-r")),
    Family(
        "cohere2",
        every(4, "sliding_window_pattern"),
        towers={"aya_vision cohere2_vision": _tower},
        gguf=Gguf("cohere2", period=4),
    ),
    Family("cohere2_moe", _cohere2_moe, gguf=Gguf("cohere2moe", period=4, full_first=True)),
    Family("cohere_compass_text", cycle(FULL), towers={"cohere_compass": None}),
]
