"""Ai2's OLMo and Molmo."""

from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import LLAMA_KEYS, Family, Gguf
from gqa_calc.sources.config.parameters import Counting, Mlp
from gqa_calc.sources.config.patterns import RECURRENT, every, where
from gqa_calc.sources.config.values import Config


def _halved(config: Config, index: int) -> Mlp:
    return Mlp(config.count("intermediate_size") // 2)


def _molmo_tower(outer: Config, text: int) -> int:
    """23 layers of CLIP ViT-L, which the config does not describe, then pooling and a gated projector."""
    units = outer.count("intermediate_size") // 2
    return towers.blocks(23, 1024, 4096) + 7 * 1024**2 + units * (2 * 1024 + text)


FAMILIES = [
    Family("olmo3", every(4), gguf=Gguf("olmo2", period=4)),
    Family(
        "olmo_hybrid",
        where(lambda c, i: i % 4 == 3 or i == c.layers - 1 < 3, RECURRENT),
        state=parts.delta_net,
    ),
    Family(
        "molmo",
        weights=Counting(mlp=_halved),
        towers={"molmo": _molmo_tower},
        declares=LLAMA_KEYS,
        read_from="vLLM: molmo.py",
    ),
    Family("molmo2_text", towers={"molmo2": None}),
    Family("molmo3_text", towers={"molmo3": None}),
]
