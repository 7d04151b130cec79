"""Tencent's Hunyuan."""

from gqa_calc.sources.config import parts
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.layout import shared_indexers
from gqa_calc.sources.config.parameters import GATED_ATTENTION, Counting, with_mlp_beside
from gqa_calc.sources.config.patterns import INDEXED, cycle

_CLA = ("cla_share_factor",)  # it is stated even where use_cla is false

FAMILIES = [
    Family(
        "hunyuan_v1_dense",
        gguf=Gguf("hunyuan-dense"),
        ignores=_CLA,
    ),
    Family("hunyuan_vl_text", towers={"hunyuan_vl": None}, gguf=Gguf("hunyuan_vl"), ignores=_CLA),
    Family("hunyuan_v1_moe", weights=Counting(mlp=with_mlp_beside), gguf=Gguf("hunyuan-moe"), ignores=_CLA),
    Family("hy_v3", gguf=Gguf("hy_v3")),
    Family(
        "hy_v4 hy_v4_vl_text",
        cycle(INDEXED),
        indexer=parts.indexer,
        layout=shared_indexers,
        weights=GATED_ATTENTION,
        towers={"hy_v4_vl": None},
        gguf=Gguf("hy_v4"),
        declares={"index_topk_freq": 4},
    ),
]
