"""Z.ai's GLM."""

from gqa_calc.layers import Buffer, Indexer, Layer
from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.layout import shared_indexers, sparse_where_full, with_keys
from gqa_calc.sources.config.parameters import Counting, Mlp
from gqa_calc.sources.config.patterns import INDEXED, RECURRENT, cycle, every
from gqa_calc.sources.config.values import Config


def _chatglm(config: Config, family: Family) -> list[Layer]:
    groups = config.count("multi_query_group_num") if config.flag("multi_query_attention") else None
    return with_keys(config, family, num_key_value_heads=groups)


def _pooled_indexer(config: Config) -> Layer:
    """Pooled keys; the pool being filled waits in 16 bits with its gates."""
    dim, ratio = config.count("index_head_dim"), config.count("index_kpool")
    return (Indexer(head_dim=dim, ratio=ratio), Buffer(bytes=2 * ratio * 2 * dim))


def _chatglm_mlp(config: Config, index: int) -> Mlp:
    """The first ChatGLM has another key and another MLP, and is not counted."""
    return Mlp(config.count("ffn_hidden_size"))


def _tower(outer: Config, text: int) -> int:
    """Its blocks' MLPs are as wide as its output, and `intermediate_size` is the merger's."""
    own = outer.section("vision_config")
    out = own.count("out_hidden_size")
    parameters, width = towers.encoder(own.override({"intermediate_size": out}), 3)
    return parameters + out * (4 * width + out + 3 * own.count("intermediate_size"))


def _later_tower(outer: Config, text: int) -> int:
    own = outer.section("vision_config")
    out = own.count("out_hidden_size")
    parameters, width = towers.encoder(own, 3)
    return parameters + out * (
        4 * width + out + 3 * (own.optional("projection_intermediate_size") or 3 * out)
    )


FAMILIES = [
    Family(
        "chatglm",
        layout=_chatglm,
        weights=Counting(mlp=_chatglm_mlp),
        gguf=Gguf("chatglm"),
        declares={
            "kv_channels": None,
            "aliases": {"num_hidden_layers": "num_layers", "head_dim": "kv_channels"},
        },
        read_from="vLLM: chatglm.py",
    ),
    Family("glm4 glm glm4v_text", towers={"glm4v glm46v glmga": _tower}, gguf=Gguf("glm4")),
    Family("glm_ocr_text", towers={"glm_ocr": _later_tower}),
    Family(
        "glm4_moe glm4_moe_lite glm4v_moe_text",
        towers={"glm4v_moe": _tower},
        gguf=Gguf("glm4moe"),
    ),
    Family(
        "glm_moe_dsa",
        cycle(INDEXED),
        indexer=parts.indexer,
        layout=shared_indexers,
        gguf=Gguf("glm-dsa"),
    ),
    Family(
        "glm5_next_text",
        every(4, rest=RECURRENT),
        state=parts.kda,
        indexer=_pooled_indexer,
        layout=lambda config, family: shared_indexers(sparse_where_full(config, family), family),
        towers={"glm5_next": _later_tower},
        gguf=Gguf("glm5-next", mixer="kda"),
    ),
]
