"""StepFun's Step."""

import re

from gqa_calc.layers import Layer, Part
from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import Family, Gguf, Keys
from gqa_calc.sources.config.layout import with_keys
from gqa_calc.sources.config.modules import Matrix
from gqa_calc.sources.config.parameters import (
    Counting,
    Counts,
    Mlp,
    dense,
    sparse,
    standard_mixer,
    standard_mlp,
)
from gqa_calc.sources.config.patterns import FULL, SLIDING, cycle
from gqa_calc.sources.config.values import Config


def _step_keys(config: Config, name: str, index: int) -> Keys:
    heads = config.optional("num_sliding_attention_heads")
    heads = heads or config.section("attention_other_setting").optional("num_attention_heads")
    return {"num_attention_heads": heads} if heads and name == SLIDING else {}


def _step3(config: Config, family: Family) -> list[Layer]:
    return with_keys(config, family, num_key_value_heads=1)


def _shared_query(config: Config, part: Part) -> Counts:
    """The queries come through one narrow projection."""
    counts, rank = standard_mixer(config, part), config.count("share_q_dim")
    counts[Matrix.QUERY] = counts[Matrix.QUERY] // config.width * rank
    counts[Matrix.LATENT] = config.width * rank
    return counts


def _mlp(config: Config, index: int) -> Mlp:
    """Old configs list the layers with experts as text. By default they are all but the first three."""
    if config.get("mlp_layer_types") or config.get("moe_layer_freq"):
        return standard_mlp(config, index)
    listed = config.get("moe_layers_enum")
    has_experts = index >= 3 if listed is None else str(index) in re.findall(r"\d+", str(listed))
    return sparse(config, index) if has_experts else dense(config, index)


def _tower(outer: Config, text: int) -> int:
    """Two 3 × 3 convolutions each double its width. Text-only exports have none."""
    if not outer.given.get("vision_config") and not outer.given.get("text_config"):
        return 0
    parameters, width = towers.encoder(outer.section("vision_config"))
    return parameters + width * (9 * 10 * width + 4 * text)


FAMILIES = [
    Family(
        "step3_text",
        layout=_step3,
        weights=Counting(mlp=_mlp, mixer=_shared_query),
        towers={"step3_vl": _tower},
        declares={"head_dim": None},
        ignores=("num_attention_groups",),
        read_from="vLLM: step3_text.py",
    ),
    Family(
        "step3p5",
        cycle(FULL),
        indexer=parts.indexer,
        per_layer=_step_keys,
        predictor="sliding",
        weights=Counting(mlp=_mlp, dense_predictor=True),
        towers={"step3p7": _tower},
        gguf=Gguf("step35", period=0),
        declares={"num_local_experts": 288, "aliases": {"num_experts": "n_routed_experts"}},
    ),
]
