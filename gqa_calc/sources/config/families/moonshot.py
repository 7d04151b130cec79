"""Moonshot's Kimi."""

from gqa_calc.layers import Part
from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.modules import Matrix
from gqa_calc.sources.config.parameters import Counting, Counts, gated_mixer, standard_mixer
from gqa_calc.sources.config.patterns import RECURRENT, where
from gqa_calc.sources.config.towers import vision
from gqa_calc.sources.config.values import Config


def _kimi_linear(config: Config) -> list[str]:
    if recurrent := set(config.section("linear_attn_config").counts("kda_layers")):  # counted from 1
        return where(lambda _, i: i + 1 not in recurrent, RECURRENT)(config)
    return where(lambda _, i: i and i % 4 == 0, RECURRENT)(config)


def _mixer(config: Config, part: Part) -> Counts:
    """K3 gates its latent attention, and has one of KDA's gates at full rank."""
    counts = (gated_mixer if config.flag("mla_use_output_gate") else standard_mixer)(config, part)
    if config.section("linear_attn_config").flag("use_full_rank_gate"):
        counts[Matrix.MIXER_IN] += counts[Matrix.MIXER_OUT]
    return counts


FAMILIES = [
    Family(
        "kimi_k2",
        towers={"kimi_k25 kimi_vl": vision(towers.merger)},
        own_tokenizer=True,
        runs_as="deepseek_v3",
    ),
    Family(
        "kimi_linear",
        _kimi_linear,
        state=parts.kda,
        weights=Counting(mixer=_mixer),
        towers={"kimi_k3": vision(towers.merger)},
        gguf=Gguf("kimi-linear kimi-k3", mixer="kda"),
        own_tokenizer=True,
    ),
]
