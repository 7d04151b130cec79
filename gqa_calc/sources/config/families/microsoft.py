"""Microsoft's Phi."""

from gqa_calc.sources.config import towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.parameters import UNGATED
from gqa_calc.sources.config.values import Config


def _clip(outer: Config, text: int) -> int:
    """The config only names its tower, which is CLIP ViT-L."""
    return towers.blocks(24, 1024, 4096) + towers.shuffled_mlp(1024, text)


FAMILIES = [
    Family("phi", weights=UNGATED, gguf=Gguf("phi2")),
    Family("phi3", gguf=Gguf("phi3")),
    Family("phimoe", gguf=Gguf("phimoe")),
    Family("phi4_multimodal", weights=None),
    Family("phi3_v", towers={"phi3_v": _clip}, runs_as="phi3"),
    Family("phi4mm", weights=None, runs_as="phi3"),
]
