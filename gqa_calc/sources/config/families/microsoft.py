"""Microsoft's Phi."""

from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.parameters import UNGATED

FAMILIES = [
    Family("phi", weights=UNGATED, gguf=Gguf("phi2")),
    Family("phi3", gguf=Gguf("phi3")),
    Family("phimoe", gguf=Gguf("phimoe")),
    Family("phi4_multimodal", weights=None),
    Family("phi3_v phi4mm", weights=None, runs_as="phi3"),
]
