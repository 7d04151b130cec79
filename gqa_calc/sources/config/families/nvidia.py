"""NVIDIA's Nemotron and Cosmos."""

from gqa_calc.layers import Layer
from gqa_calc.sources.config import parts
from gqa_calc.sources.config.family import LLAMA_KEYS, Family, Gguf
from gqa_calc.sources.config.layout import looped, standard, with_keys
from gqa_calc.sources.config.parameters import UNGATED, Counting, Mlp, dense, sparse
from gqa_calc.sources.config.patterns import FULL, NO_CACHE, RECURRENT, every
from gqa_calc.sources.config.values import Config, NotUnderstood, as_mapping
from gqa_calc.units import ceil_div


def _nemotron_h(config: Config) -> list[str]:
    letters = {"M": RECURRENT, "E": "moe", "*": FULL, "-": NO_CACHE}
    return [letters.get(letter, letter) for letter in str(config.get("hybrid_override_pattern"))]


def _nemotron_h_mlp(config: Config, index: int) -> Mlp:
    """A layer is a mixer or an MLP, and never both."""
    kind = (config.entries("layer_types") or _nemotron_h(config))[index]
    return sparse(config, index) if kind == "moe" else dense(config, index) if kind == NO_CACHE else Mlp()


def _nas(config: Config, family: Family) -> list[Layer]:
    """Each block has its own number of groups, or no attention at all."""
    layers: list[Layer] = []
    for block in config.entries("block_configs")[: config.layers]:
        own = Config(as_mapping("block_configs", block)).section("attention")
        if own.optional("window_length", "num_sink_tokens"):
            raise NotUnderstood(
                "block_configs sets window_length or num_sink_tokens, which gqa-calc has not checked."
            )
        if own.flag("no_op") or own.flag("replace_with_linear"):
            layers.append(())
        else:
            groups = config.heads // own.count("n_heads_in_group")
            layers.append((parts.attention(config.override({"num_key_value_heads": groups})),))
    return layers or standard(config, family)


def _dory(config: Config, family: Family) -> list[Layer]:
    """The middle layers loop. Released configs count attention and the MLP as a layer each."""
    listed = config.entries("layer_types")
    step = 2 if "mlp" in listed else 1
    layers = with_keys(config, family, layer_types=listed[::step], num_hidden_layers=config.layers // step)
    first, last = ((config.optional(key) or 0) // step for key in ("n_input_layers", "n_output_layers"))
    loops = config.count("n_recurrent_loops") if config.get("recurrent_kv_cache_mode") == "per_loop" else 1
    return looped(layers, loops, first, len(layers) - last)


def _nas_mlp(config: Config, index: int) -> Mlp:
    blocks = config.entries("block_configs")
    if index >= len(blocks):
        return dense(config, index)
    own = Config(blocks[index]).section("ffn")
    if own.flag("no_op") or own.flag("replace_with_linear"):
        return Mlp(0 if own.flag("no_op") else config.width // 3)
    units = int(2 * own.share("ffn_mult", 4) * config.width / 3)
    return Mlp(own.optional("intermediate_size") or ceil_div(units, 256) * 256)


FAMILIES = [
    Family("nemotron", weights=UNGATED, gguf=Gguf("nemotron")),
    Family(
        "nemotron_h",
        _nemotron_h,
        state=parts.mamba2,
        counted_by_list=True,
        weights=Counting(2, _nemotron_h_mlp),
        towers={"nemotron_h_omni NemotronH_Nano_VL_V2 NemotronH_Nano_Omni_Reasoning_V3": None},
        gguf=Gguf("nemotron_h nemotron_h_moe", mixer="mamba2"),
        declares={"hybrid_override_pattern": "ME*-"},
    ),
    Family(
        "nemotron-nas",
        layout=_nas,
        weights=Counting(mlp=_nas_mlp),
        gguf=Gguf("deci"),
        declares=LLAMA_KEYS,
        read_from="vLLM: nemotron_nas.py",
    ),
    Family("cosmos3_edge_text", weights=UNGATED, towers={"cosmos3_edge": None}),
    Family("dory", every(4), layout=_dory, weights=None),
]
