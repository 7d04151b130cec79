"""Early models, with their own keys for the heads or the layers."""

from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, Layer
from gqa_calc.sources.config.family import LLAMA_KEYS, Family, Gguf
from gqa_calc.sources.config.layout import standard, with_keys
from gqa_calc.sources.config.parameters import POSITIONAL, UNGATED, Counting, Mlp, sparse
from gqa_calc.sources.config.values import Config, as_mapping, at


def _gpt_bigcode(config: Config, family: Family) -> list[Layer]:
    return with_keys(config, family, num_key_value_heads=1 if config.flag("multi_query") else None)


def _falcon(config: Config, family: Family) -> list[Layer]:
    grouped = config.optional("num_kv_heads") or config.heads
    if config.flag("new_decoder_architecture"):
        return with_keys(config, family, num_key_value_heads=grouped)
    return _gpt_bigcode(config, family)


def _mpt(config: Config, family: Family) -> list[Layer]:
    own = config.section("attn_config")
    kind, window = own.get("attn_type", "multihead_attention"), own.get("sliding_window_size", -1)
    if kind != "multihead_attention" or window != -1:
        raise InputError(
            "attn_config asks for attention that only MPT's remote code has; write the model as YAML."
        )
    return standard(config, family)


def _dbrx(config: Config, family: Family) -> list[Layer]:
    return with_keys(
        config, family, num_key_value_heads=config.section("attn_config").optional("kv_n_heads") or 1
    )


def _jetmoe(config: Config, family: Family) -> list[Layer]:
    heads = config.count("num_key_value_heads") * config.count("num_experts_per_tok")
    return with_keys(config, family, num_attention_heads=heads)


def _dbrx_mlp(config: Config, index: int) -> Mlp:
    return sparse(config.override(as_mapping("ffn_config", config.get("ffn_config"))), index)


def _openelm(config: Config, family: Family) -> list[Layer]:
    """Its heads grow in number from layer to layer."""
    queries, groups = config.counts("num_query_heads"), config.counts("num_kv_heads")
    return [
        (
            Attention(
                query_heads=at(queries, index, "num_query_heads"),
                kv_heads=at(groups, index, "num_kv_heads"),
                head_dim=config.count("head_dim"),
            ),
        )
        for index in range(config.layers)
    ]


def _openelm_mlp(config: Config, index: int) -> Mlp:
    factors, step = config.entries("ffn_multipliers"), config.count("ffn_dim_divisor")
    if index >= len(factors) or not config.flag("ffn_with_glu"):
        raise InputError("the config does not give a gated MLP's width for each layer.")
    units = Config({"ffn_multipliers": factors[index]}).share("ffn_multipliers", 4) * config.width
    return Mlp(max(1, round(units / step)) * step)


_OLD_WIDTH = {"aliases": {"n_embed": "hidden_size"}}
_OPENELM_SPELLINGS = {
    "num_transformer_layers": "num_hidden_layers",
    "model_dim": "hidden_size",
    "share_input_output_layers": "tie_word_embeddings",
}

FAMILIES = [
    Family("bloom", weights=UNGATED, gguf=Gguf("bloom"), declares=_OLD_WIDTH),
    Family("dbrx", layout=_dbrx, weights=Counting(mlp=_dbrx_mlp), gguf=Gguf("dbrx")),
    Family("falcon", layout=_falcon, weights=UNGATED, gguf=Gguf("falcon"), declares=_OLD_WIDTH),
    Family("gpt_bigcode", layout=_gpt_bigcode, weights=POSITIONAL, gguf=Gguf("starcoder")),
    Family("jetmoe", layout=_jetmoe, weights=None),
    Family("mpt", layout=_mpt, weights=UNGATED, gguf=Gguf("mpt")),
    Family(
        "openelm",
        layout=_openelm,
        weights=Counting(mlp=_openelm_mlp),
        gguf=Gguf("openelm"),
        declares={"aliases": _OPENELM_SPELLINGS},
        read_from="llama.cpp: openelm.cpp",
    ),
    Family("persimmon", weights=UNGATED, towers={"fuyu": None}),
    Family("baichuan", gguf=Gguf("baichuan"), read_from="llama.cpp: baichuan.cpp"),
    Family("orion", gguf=Gguf("orion"), declares=LLAMA_KEYS, read_from="vLLM: orion.py"),
]
