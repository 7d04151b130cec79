"""Xiaomi's MiMo."""

from dataclasses import replace

from gqa_calc.layers import Layer
from gqa_calc.sources.config.family import Family, Gguf, Keys
from gqa_calc.sources.config.layout import sliding_keys, standard, with_keys
from gqa_calc.sources.config.parameters import Counting
from gqa_calc.sources.config.patterns import FULL, SLIDING, sliding_after, where
from gqa_calc.sources.config.values import Config


def _pattern(config: Config) -> list[str]:
    if listed := config.counts("hybrid_layer_pattern"):
        return [SLIDING if sliding else FULL for sliding in listed]
    return where(lambda _, i: i == 0 or i % 6 == 5)(config)


def _layout(config: Config, family: Family) -> list[Layer]:
    """`sliding_window_size` counts the earlier tokens, and leaves out the current one."""
    earlier = config.optional("sliding_window_size")
    return with_keys(config, family, sliding_window=earlier + 1) if earlier else standard(config, family)


def _keys(config: Config, name: str, index: int) -> Keys:
    doubled = {"num_key_value_heads": 2 * config.count("num_key_value_heads")} if name == SLIDING else {}
    return doubled | sliding_keys(config, name, index)


_V2 = Family(
    "mimo_v2_flash",
    _pattern,
    per_layer=_keys,
    layout=_layout,
    predictor="sliding",
    weights=Counting(dense_predictor=True),
    ignores=("attention_chunk_size",),
)

FAMILIES = [
    Family("mimo", sliding_after, runs_as="qwen2"),
    replace(_V2, gguf=Gguf("mimo2", period=0)),
    replace(_V2, names="mimo_v2", runs_as="mimo_v2_flash"),
]
