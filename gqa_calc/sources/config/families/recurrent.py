"""Mamba, RWKV and xLSTM, and the hybrids of makers that have no module of their own."""

from dataclasses import replace

from gqa_calc.layers import Buffer, Layer
from gqa_calc.sources.config import parts
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.layout import looped, sliding_keys, standard, with_keys
from gqa_calc.sources.config.parameters import Counting, no_mlp
from gqa_calc.sources.config.patterns import (
    FULL,
    HYBRID,
    HYBRID_SLIDING,
    RECURRENT,
    SLIDING,
    attention_period,
    by_index,
    cycle,
    every,
)
from gqa_calc.sources.config.values import Config
from gqa_calc.units import ceil_div


def _mamba(config: Config, family: Family) -> list[Layer]:
    """A stated `intermediate_size` wins over `expand`. In hybrids that key is the MLP's."""
    return with_keys(config, family, mamba_d_ssm=config.optional("intermediate_size"))


def _xlstm(config: Config, family: Family) -> list[Layer]:
    return with_keys(config, family, num_hidden_layers=config.optional("num_blocks") or config.layers)


def _zamba(config: Config, family: Family) -> list[Layer]:
    """Attention reads the embedding beside the hidden state, so its heads are twice as wide."""
    return with_keys(config, family, head_dim=config.optional("head_dim") or 2 * config.width // config.heads)


def _rwkv_state(config: Config) -> Layer:
    """Two 16-bit token shifts and three float32 sums."""
    return (Buffer(bytes=config.width * (2 * 2 + 3 * 4)),)


def _xlstm_state(config: Config) -> Layer:
    """For each head a 16-bit matrix memory, its normaliser and a running maximum."""
    heads = config.count("num_heads")
    factors = (config.share("qk_dim_factor", 0.5), config.share("v_dim_factor", 1))
    keys, values = (ceil_div(int(config.width * factor), 64) * 64 // heads for factor in factors)
    return (Buffer(bytes=2 * heads * (keys * values + keys + 1)),)


def _zaya_convolutions(config: Config) -> Layer:
    """A 16-bit window over Q and K, and the half of V that is delayed by a token."""
    dim = config.count("head_dim")
    window = 2 * dim * (config.count("cca_time0") + config.count("cca_time1") - 2)
    return (Buffer(bytes=window * config.heads), parts.per_kv_head(config, window + dim))


def _inkling_convolutions(config: Config) -> Layer:
    """Float32 windows over K and V, and over the outputs of attention and the MLP."""
    pair = 2 * 4 * config.count("conv_kernel_size")
    return (Buffer(bytes=pair * config.width), parts.per_kv_head(config, pair * config.count("head_dim")))


def _zamba2_pattern(config: Config) -> list[str]:
    return [HYBRID if i in (*range(6, 43, 6), 47, 51) else RECURRENT for i in range(54)]


def _inkling_pattern(config: Config) -> list[str]:
    if config.get("local_layer_ids") is None:
        return every(6, rest=HYBRID_SLIDING, nth=HYBRID)(config)
    local = set(config.counts("local_layer_ids"))
    return by_index(lambda _, i: HYBRID_SLIDING if i in local else HYBRID)(config)


def _zamba_pattern(config: Config) -> list[str]:
    rest = [HYBRID if name == FULL else name for name in attention_period(config)]
    return [RECURRENT, RECURRENT, HYBRID, *rest][: config.layers]


def _inkling_loop(config: Config, family: Family) -> list[Layer]:
    own = config.section("loop_config")
    start = own.optional("core_start") or config.count("loop_layer_index_start")
    end = own.optional("core_end") or config.count("loop_layer_index_end")
    return looped(
        standard(config, family), own.optional("num_passes") or config.count("loop_num_passes"), start, end
    )


_MIXERS_ONLY = Counting(mlp=no_mlp)
_INKLING = Family("", _inkling_pattern, state=_inkling_convolutions, per_layer=sliding_keys, weights=None)

FAMILIES = [
    Family(
        "mamba falcon_mamba",
        cycle(RECURRENT),
        state=parts.mamba,
        layout=_mamba,
        weights=_MIXERS_ONLY,
        gguf=Gguf("mamba", mixer="mamba"),
    ),
    Family(
        "mamba2",
        cycle(RECURRENT),
        state=parts.mamba2,
        weights=_MIXERS_ONLY,
        gguf=Gguf("mamba2", mixer="mamba2"),
    ),
    Family("rwkv", cycle(RECURRENT), state=_rwkv_state, weights=None),
    Family("xlstm", cycle(RECURRENT), state=_xlstm_state, layout=_xlstm, weights=None, ignores=("head_dim",)),
    # AI21 and TII
    Family("jamba", attention_period, state=parts.mamba, gguf=Gguf("jamba", mixer="mamba")),
    Family("falcon_h1", cycle(HYBRID), state=parts.mamba2, gguf=Gguf("falcon-h1", mixer="mamba2")),
    # Zyphra
    Family("zamba", _zamba_pattern, state=parts.mamba, layout=_zamba, weights=None),
    Family(
        "zamba2",
        _zamba2_pattern,
        state=parts.mamba2,
        layout=_zamba,
        weights=None,
        ignores=("kv_channels", "hybrid_layer_ids"),
    ),
    Family("zaya", cycle(HYBRID), state=_zaya_convolutions, weights=None),
    # Others
    replace(_INKLING, names="inkling_text inkling2_text", towers={"inkling_mm_model inkling2": None}),
    replace(_INKLING, names="inkling2_loop_text", layout=_inkling_loop, towers={"inkling2_loop": None}),
    Family("lara_mini", cycle(RECURRENT, SLIDING, RECURRENT, FULL, SLIDING), state=parts.delta_net),
]
