"""Liquid AI's LFM."""

from gqa_calc.layers import Layer, Recurrent
from gqa_calc.sources.config import towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.parameters import Counting, Mlp
from gqa_calc.sources.config.patterns import FULL, RECURRENT, SLIDING, by_index, where
from gqa_calc.sources.config.towers import vision
from gqa_calc.sources.config.values import Config
from gqa_calc.units import ceil_div


def _short_convolution(config: Config) -> Layer:
    return (Recurrent(mixer="convolution", inner_dim=config.width, conv_kernel=config.count("conv_L_cache")),)


def _lfm2_mlp(config: Config, index: int) -> Mlp:
    units = config.count("block_ff_dim", "intermediate_size")
    return Mlp(ceil_div(2 * units // 3, 256) * 256 if config.flag("block_auto_adjust_ff_dim") else units)


_LFM2 = where(lambda c, i: c.get("full_attn_idxs") is None or i in c.counts("full_attn_idxs"), RECURRENT)

FAMILIES = [
    Family(
        "lfm2",
        _LFM2,
        state=_short_convolution,
        weights=Counting(mlp=_lfm2_mlp),
        towers={"lfm2_vl": vision(towers.shuffled_mlp)},
        gguf=Gguf("lfm2", mixer="convolution"),
    ),
    Family("lfm2_moe", _LFM2, state=_short_convolution, gguf=Gguf("lfm2moe", mixer="convolution")),
    Family(
        "lfm3",
        by_index(lambda _, i: FULL if i % 4 == 2 else SLIDING if i and i % 4 == 0 else RECURRENT),
        state=_short_convolution,
        towers={"lfm3_vl": None},
        gguf=Gguf("lfm3", period=0, mixer="convolution"),
    ),
]
