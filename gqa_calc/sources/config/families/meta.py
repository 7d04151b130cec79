"""Meta's Llama, OPT and Muse, and the multimodal types that others built on Llama."""

from gqa_calc.layers import Layer
from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.layout import standard
from gqa_calc.sources.config.modules import Matrix, Module
from gqa_calc.sources.config.parameters import GATED_ATTENTION, Counting, standard_mixer, with_mlp_beside
from gqa_calc.sources.config.patterns import CHUNKED, has_rope, where
from gqa_calc.sources.config.towers import vision, whisper
from gqa_calc.sources.config.values import Config


def _mllama(config: Config, family: Family) -> list[Layer]:
    """The cross-attention layers hold an image's keys and values, and nothing for text."""
    unset = config.get("cross_attention_layers") is None
    crossing = range(3, 39, 5) if unset else set(config.counts("cross_attention_layers"))
    return [() if index in crossing else layer for index, layer in enumerate(standard(config, family))]


def _crossing_layers(config: Config) -> dict[Module, int]:
    """Cross-attention is of the size of the attention that it replaces."""
    counts = standard_mixer(config, parts.attention(config))
    crossing = config.counts("cross_attention_layers") or range(3, 39, 5)
    return {
        Module(matrix, i): count for i in crossing if i < config.layers for matrix, count in counts.items()
    }


def _mllama_tower(outer: Config, text: int) -> int:
    """It has global layers too, and positions for each tile of each aspect ratio."""
    own = outer.section("vision_config")
    parameters, width = towers.encoder(own)
    later = towers.blocks(own.count("num_global_layers"), width, own.count("intermediate_size"))
    positions = (own.count("image_size") // own.count("patch_size")) ** 2 * own.count("max_num_tiles")
    ratios = len(own.entries("supported_aspect_ratios")) or 8
    return parameters + later + width * positions * (ratios + 1) + towers.merger(width, text)


def _opt_tables(config: Config) -> dict[Module, int]:
    """It may project to and from narrower embeddings."""
    narrow = config.optional("word_embed_proj_dim") or config.width
    rows = config.count("max_position_embeddings") + (0 if narrow == config.width else 2 * narrow)
    return {Module(Matrix.EMBEDDING): rows * config.width}


def _shuffled_linear(outer: Config, text: int) -> int:
    parameters, width = towers.encoder(outer.section("vision_config"))
    return parameters + width * (outer.optional("scale_factor") or 2) ** 2 * text


_MUSE = where(lambda c, i: (c.layers - 1 - i) % 4 == 0)

FAMILIES = [
    Family(
        "llama",
        gguf=Gguf("llama"),
        towers={
            "llava llava_next llava_next_video llava_onevision vipllava": vision(towers.mlp),
            "idefics3 smolvlm": _shuffled_linear,
            "voxtral": whisper(towers.shuffled_mlp),
            "deepseek_vl": vision(towers.mlp),
            "deepseek_vl_hybrid glmasr janus perception_lm video_llava": None,
        },
    ),
    Family(
        "mllama_text_model",
        layout=_mllama,
        weights=Counting(extra=_crossing_layers),
        towers={"mllama": _mllama_tower},
    ),
    Family(
        "llama4_text",
        where(lambda c, i: not (has_rope(c, i) and c.optional("attention_chunk_size")), CHUNKED),
        weights=Counting(mlp=with_mlp_beside),
        towers={"llama4": vision(towers.merger)},
        gguf=Gguf("llama4", period=4, window=8192),
    ),
    Family(
        "muse_glimmer_text",
        _MUSE,
        gguf=Gguf("muse-glimmer", period=4),
        weights=GATED_ATTENTION,
        towers={"muse_glimmer": vision(towers.merger)},
    ),
    Family(
        "muse_spark_text", _MUSE, gguf=Gguf("muse-spark", period=0), weights=None, towers={"muse_spark": None}
    ),
    Family("opt", weights=Counting(2, extra=_opt_tables)),
]
