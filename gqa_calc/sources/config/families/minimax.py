"""MiniMax's models."""

from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.patterns import FULL, INDEXED, RECURRENT, cycle
from gqa_calc.sources.config.towers import vision
from gqa_calc.sources.config.values import Config


def _lightning_or_full(config: Config) -> list[str]:
    listed = config.counts("attn_type_list")
    return [FULL if full else RECURRENT for full in listed] or cycle(FULL, RECURRENT)(config)


def _sparse_or_full(config: Config) -> list[str]:
    listed = config.section("sparse_attention_config").counts("sparse_attention_freq")
    return [INDEXED if sparse else FULL for sparse in listed] or [FULL] * config.layers


FAMILIES = [
    Family("minimax", _lightning_or_full, state=parts.lightning),
    Family("minimax_text_01 minimax_m1", _lightning_or_full, state=parts.lightning, runs_as="minimax"),
    Family("minimax_m2", gguf=Gguf("minimax-m2")),
    Family(
        "minimax_m3_vl_text",
        _sparse_or_full,
        indexer=parts.indexer,
        towers={"minimax_m3_vl": vision(towers.mlp)},
        gguf=Gguf("minimax-m3"),
    ),
    Family(
        "minimax_m3 minimax_m3_text", _sparse_or_full, indexer=parts.indexer, runs_as="minimax_m3_vl_text"
    ),
]
