"""Ant Group's Ling and Ring."""

from gqa_calc.layers import Layer, Part, Recurrent
from gqa_calc.sources.config import parts
from gqa_calc.sources.config.family import LLAMA_KEYS, Family, Gguf, Keys
from gqa_calc.sources.config.modules import Matrix
from gqa_calc.sources.config.parameters import Counting, Counts, standard_mixer
from gqa_calc.sources.config.patterns import RECURRENT, every
from gqa_calc.sources.config.values import Config


def _lightning(config: Config) -> Layer:
    dim = config.count("head_dim")
    return (Recurrent(mixer="linear_attention", inner_dim=config.heads * dim, state_dim=dim),)


def _full_rank_gates(config: Config, part: Part) -> Counts:
    counts = standard_mixer(config, part)
    counts[Matrix.MIXER_IN] += 2 * counts[Matrix.MIXER_OUT]
    return counts


def _is_ling_2_5(keys: Keys) -> str | None:
    return "bailing_moe_v2_5" if "V2_5" in str(keys.get("architectures")) else None


_GROUPS = every(6, "layer_group_size", rest=RECURRENT)

FAMILIES = [
    Family(
        "bailing_moe",
        gguf=Gguf("bailingmoe bailingmoe2"),
        declares=LLAMA_KEYS | {"head_dim": None},
        read_from="vLLM: bailing_moe.py",
    ),
    Family(
        "bailing_moe_v2_5",
        _GROUPS,
        state=_lightning,
        declares={"kv_lora_rank": None, "layer_group_size": 1},
        ignores=("num_kv_heads_for_linear_attn",),
        read_from="vLLM: bailing_moe_linear.py",
    ),
    Family(
        "bailing_hybrid",
        _GROUPS,
        state=parts.kda,
        weights=Counting(mixer=_full_rank_gates),
        ignores=("num_kv_heads_for_linear_attn",),
        variant=_is_ling_2_5,
        gguf=Gguf("bailingmoe3", mixer="kda"),
    ),
]
