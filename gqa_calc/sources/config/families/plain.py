"""Types that have nothing of their own, and so are only names. `type:architecture` adds GGUF's name."""

from gqa_calc.layers import Layer
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.parameters import POSITIONAL, UNGATED, Counting
from gqa_calc.sources.config.values import Config, NotUnderstood

_GATED = """
    axk1 bitnet:bitnet diffllama ernie4_5:ernie4_5 ernie4_5_moe:ernie4_5-moe flex_olmo helium iquestcoder
    minicpm3:minicpm3 olmo:olmo olmo2 olmoe:olmoe param2moe sarvam_mla sarvam_moe
    seed_oss:seed_oss solar_open stablelm:stablelm youtu
"""
_UNGATED = """
    apertus:apertus arcee:arcee codegen gpt_neox:gptneox gpt_neox_japanese gptj jais2:jais2 nanochat
    starcoder2:starcoder2 xglm
"""
_POSITIONAL = "biogpt gpt-sw3 gpt2:gpt2 gpt_neo"
_UNCOUNTED = "chameleon:chameleon ctrl doge git moshi xlm"


def _each(listed: str, weights: Counting | None) -> list[Family]:
    names = [entry.partition(":") for entry in listed.split()]
    return [Family(name, weights=weights, gguf=Gguf(gguf) if gguf else None) for name, _, gguf in names]


def _only_as_gguf(config: Config, family: Family) -> list[Layer]:
    raise NotUnderstood(f"gqa-calc has checked {family.names} only as a GGUF file.")


FAMILIES = [
    *_each(_GATED, Counting()),
    *_each(_UNGATED, UNGATED),
    *_each(_POSITIONAL, POSITIONAL),
    *_each(_UNCOUNTED, None),
    *(
        Family(gguf.names, layout=_only_as_gguf, gguf=gguf, read_from=f"llama.cpp: {gguf.names}.cpp")
        for gguf in (
            *map(Gguf, ["arctic", "codeshell", "jais", "plamo", "refact", "xverse"]),
            Gguf("plamo2", mixer="mamba"),
            Gguf("plamo3", period=8),
        )
    ),
]
