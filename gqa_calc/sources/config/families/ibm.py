"""IBM's Granite and Bamba."""

from gqa_calc.sources.config import parts
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.parameters import Counting, Mlp, standard_mlp
from gqa_calc.sources.config.patterns import FULL, RECURRENT, SLIDING, cycle, where
from gqa_calc.sources.config.values import Config


def _hybrid_mlp(config: Config, index: int) -> Mlp:
    """The dense models have only the shared MLP."""
    mlp = standard_mlp(config, index)
    return mlp if mlp.experts else Mlp(config.count("shared_intermediate_size"))


FAMILIES = [
    Family(
        "granite granite_docling_text",
        towers={"granite_docling granite_speech granite_speech_plus": None},
        gguf=Gguf("granite"),
    ),
    Family("granitemoe granitemoeshared", gguf=Gguf("granitemoe")),
    Family(
        "granite_swa granitemoe_swa",
        cycle(FULL, SLIDING, SLIDING, SLIDING),
        gguf=Gguf("granite_swa", period=0),
    ),
    Family(
        "granitemoehybrid",
        cycle(RECURRENT),
        state=parts.mamba2,
        weights=Counting(mlp=_hybrid_mlp),
        gguf=Gguf("granitehybrid", mixer="mamba2"),
    ),
    Family("bamba", where(lambda c, i: i in c.counts("attn_layer_indices"), RECURRENT), state=parts.mamba2),
]
