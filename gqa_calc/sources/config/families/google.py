"""Google's Gemma."""

from gqa_calc.errors import InputError
from gqa_calc.layers import Buffer, Layer
from gqa_calc.sources.config import towers
from gqa_calc.sources.config.family import Family, Gguf, Keys
from gqa_calc.sources.config.layout import layer_types, shared, standard
from gqa_calc.sources.config.modules import Matrix, Module
from gqa_calc.sources.config.parameters import Counting, Mlp, with_mlp_beside
from gqa_calc.sources.config.patterns import FULL, RECURRENT, SLIDING, cycle, every
from gqa_calc.sources.config.towers import vision
from gqa_calc.sources.config.values import Config


def _gemma(config: Config, family: Family) -> list[Layer]:
    """The last `num_kv_shared_layers` layers read the cache of earlier ones."""
    if config.get("use_bidirectional_attention") in (True, "all"):
        raise InputError("use_bidirectional_attention makes this an embedding model, which keeps no cache.")
    layers = standard(config, family)
    own = len(layers) - (config.optional("num_kv_shared_layers") or 0)
    return [layer if index < own else shared(layer) for index, layer in enumerate(layers)]


def _gemma4_keys(config: Config, name: str, index: int) -> Keys:
    dim, heads = config.optional("global_head_dim") or 512, config.optional("num_global_key_value_heads")
    if name != FULL or config.get("per_layer_config") is not None:
        return {}
    return {"head_dim": dim} | (
        {"num_key_value_heads": heads} if heads and config.flag("attention_k_eq_v") else {}
    )


def _gemma4(config: Config, family: Family) -> list[Layer]:
    """The last layer is always global, whatever the list says."""
    return _gemma(config.override({"layer_types": [*layer_types(config, family)[:-1], FULL]}), family)


def _recurrent_gemma(config: Config) -> list[str]:
    names = {"recurrent": RECURRENT, "attention": SLIDING}
    return cycle(*(names.get(str(name), str(name)) for name in config.entries("block_types") or [""]))(config)


def _rg_lru(config: Config) -> Layer:
    """Griffin's recurrent unit: the convolution's earlier inputs in 16 bits, and a float32 state."""
    width = config.optional("lru_width") or config.width
    return (Buffer(bytes=width * (2 * (config.count("conv1d_width") - 1) + 4)),)


def _gemma4_mlp(config: Config, index: int) -> Mlp:
    """The layers that store no cache may have an MLP twice as wide."""
    mlp = with_mlp_beside(config, index)
    shares_cache = index >= config.layers - (config.optional("num_kv_shared_layers") or 0)
    return mlp._replace(width=2 * mlp.width) if shares_cache and config.flag("use_double_wide_mlp") else mlp


def _per_layer_inputs(config: Config) -> dict[Module, int]:
    """A table with a vector for each token in each layer, and what mixes it in. 3n adds AltUp and LAuReL."""
    dim, width = config.optional("hidden_size_per_layer_input") or 0, config.width
    in_layer = width * (3 * dim + 2 * (config.optional("laurel_rank") or 0))
    return {
        Module(Matrix.EMBEDDING): config.count("vocab_size_per_layer_input") * config.layers * dim,
        Module(Matrix.ROUTER): 2 * ((config.optional("altup_num_inputs") or 1) - 1) * width**2,
        **{Module(Matrix.LATENT, index): in_layer for index in range(config.layers)},
    }


def _conformer(outer: Config, text: int) -> int:
    """Each block has two MLPs, attention with relative positions, and a gated convolution."""
    if not outer.given.get("audio_config"):
        return 0
    own = outer.section("audio_config")
    width, depth = own.count("hidden_size"), own.count("conf_num_hidden_layers", "num_hidden_layers")
    return width * (depth * 24 * width + 2 * text)


def _gemma4_positions(outer: Config, text: int) -> int:
    own = outer.section("vision_config")
    return 2 * own.count("position_embedding_size") * own.count("hidden_size") + _conformer(outer, text)


def _gemma3n_towers(outer: Config, text: int) -> int:
    """The config only names its vision tower, which is timm's MobileNetV5 of 300M parameters."""
    if outer.section("vision_config").get("architecture") != "mobilenetv5_300m_enc":
        raise InputError("the vision tower is not one that gqa-calc can count.")
    return 300_000_000 + _conformer(outer, text)


def _patch_embedder(outer: Config, text: int) -> int:
    """The unified models have no encoder."""
    own = outer.section("vision_config")
    width, patch = own.count("mm_embed_dim"), own.count("patch_size") * own.count("pooling_kernel_size")
    return width * (3 * patch**2 + 2 * own.count("mm_posemb_size") + text)


FAMILIES = [
    Family("gemma", gguf=Gguf("gemma"), towers={"paligemma": vision(towers.linear)}),
    Family("gemma2 vaultgemma", every(2), gguf=Gguf("gemma2", period=2, window=4096)),
    Family(
        "gemma3_text",
        every(6, "sliding_window_pattern"),
        layout=_gemma,
        towers={"gemma3": vision(towers.linear)},
        gguf=Gguf("gemma3", period=6),
    ),
    Family(
        "gemma3n_text",
        every(5),
        layout=_gemma,
        weights=Counting(extra=_per_layer_inputs),
        towers={"gemma3n": _gemma3n_towers},
        gguf=Gguf("gemma3n", period=5),
    ),
    Family(
        "gemma4_text gemma4_unified_text",
        every(6),
        per_layer=_gemma4_keys,
        layout=_gemma4,
        weights=Counting(mlp=_gemma4_mlp, extra=_per_layer_inputs),
        towers={
            "gemma4": vision(towers.linear, 3, beside=_gemma4_positions),
            "gemma4_unified": _patch_embedder,
        },
        gguf=Gguf("gemma4", period=0),
        declares={"vocab_size_per_layer_input": 262_144},
    ),
    Family("recurrent_gemma", _recurrent_gemma, state=_rg_lru, weights=None),
]
