"""The model types that have been checked, in a module for each maker. docs/models.md says how to add one."""

from typing import NamedTuple

from gqa_calc.sources.config.families import (
    allenai,
    ant,
    cohere,
    deepseek,
    early,
    encoders,
    google,
    ibm,
    liquid,
    meituan,
    meta,
    microsoft,
    minimax,
    mistral,
    moonshot,
    nvidia,
    openbmb,
    others,
    plain,
    qwen,
    recurrent,
    stepfun,
    tencent,
    xiaomi,
    zai,
)  # fmt: skip
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.towers import Tower

_MAKERS = (
    allenai, ant, cohere, deepseek, early, encoders, google, ibm, liquid, meituan, meta, microsoft, minimax,
    mistral, moonshot, nvidia, openbmb, others, plain, qwen, recurrent, stepfun, tencent, xiaomi, zai,
)  # fmt: skip
ENTRIES: list[Family] = [family for maker in _MAKERS for family in maker.FAMILIES]


class Multimodal(NamedTuple):
    """A type whose cache, for text, is that of the language model in it."""

    text_type: str  # where the config names none
    tower: Tower | None


FAMILIES = {name: family for family in ENTRIES for name in family.names.split()}
MULTIMODAL = {
    name: Multimodal(family.names.split()[0], tower)
    for family in ENTRIES
    for names, tower in family.towers.items()
    for name in names.split()
}


def gguf_architecture(name: str) -> tuple[str, Gguf] | None:
    """The model type of a GGUF file's architecture, and what llama.cpp fixes about its layout."""
    for family in ENTRIES:
        if family.gguf and name in family.gguf.names.split():
            return family.runs_as or family.names.split()[0], family.gguf
    return None
