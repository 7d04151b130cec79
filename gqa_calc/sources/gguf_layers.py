"""What each layer keeps, from a GGUF file's keys and the layout that llama.cpp gives its architecture."""

from typing import Literal, NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, Indexer, Latent, Layer, Recurrent
from gqa_calc.model import layer_count
from gqa_calc.sources.config.patterns import at
from gqa_calc.sources.config.values import Config


class Architecture(NamedTuple):
    family: str  # the same model's type in transformers
    period: int | None = None  # every such layer is full and the others slide; 0 where the file lists them
    window: int | None = None  # where the file need not state it
    mixer: Literal["mamba", "mamba2", "delta_net", "kda", "convolution"] | None = None
    predicts: bool = False  # `block_count` includes multi-token prediction layers, which hold nothing


_SAME_NAME = """
    apertus arcee arctic baichuan bailingmoe bitnet bloom chameleon chatglm codeshell dbrx deepseek dots1
    ernie4_5 exaone falcon gemma glm4 gpt2 granite granitemoe internlm2 jais jais2 llama minicpm minicpm3
    mpt nemotron olmo olmoe openelm orion phi3 phimoe plamo qwen qwen2 qwen3 refact seed_oss smollm3
    stablelm starcoder2 xverse
"""
_RENAMED = {
    "command-r": "cohere", "deci": "nemotron-nas", "deepseek2": "deepseek_v3", "deepseek32": "deepseek_v32",
    "ernie4_5-moe": "ernie4_5_moe", "gptneox": "gpt_neox", "hunyuan-dense": "hunyuan_v1_dense",
    "hunyuan-moe": "hunyuan_v1_moe", "minimax-m2": "minimax_m2", "mistral3": "ministral3",
    "mistral4": "mistral4", "phi2": "phi", "qwen2moe": "qwen2_moe", "qwen2vl": "qwen2_vl_text",
    "qwen3moe": "qwen3_moe", "qwen3vl": "qwen3_vl_text", "qwen3vlmoe": "qwen3_vl_moe_text",
    "starcoder": "gpt_bigcode",
}  # fmt: skip
ARCHITECTURES = {
    **{name: Architecture(name) for name in _SAME_NAME.split()},
    **{name: Architecture(family) for name, family in _RENAMED.items()},
    "glm4": Architecture("glm4", predicts=True),
    "glm4moe": Architecture("glm4_moe", predicts=True),
    "glm-dsa": Architecture("glm_moe_dsa", predicts=True),
    "bailingmoe2": Architecture("bailing_moe", predicts=True),
    "afmoe": Architecture("afmoe", 4),
    "cohere2": Architecture("cohere2", 4),
    "exaone4": Architecture("exaone4", 4),
    "gemma2": Architecture("gemma2", 2, 4096),
    "gemma3": Architecture("gemma3_text", 6),
    "gemma3n": Architecture("gemma3n_text", 5),
    "gemma4": Architecture("gemma4_text", 0),
    "gpt-oss": Architecture("gpt_oss", 2),
    "llama4": Architecture("llama4_text", 4, 8192),
    "mimo2": Architecture("mimo_v2_flash", 0, predicts=True),
    "olmo2": Architecture("olmo3", 4),
    "plamo3": Architecture("plamo3", 8),
    "step35": Architecture("step3p5", 0),
    "falcon-h1": Architecture("falcon_h1", mixer="mamba2"),
    "granitehybrid": Architecture("granitemoehybrid", mixer="mamba2"),
    "jamba": Architecture("jamba", mixer="mamba"),
    "kimi-linear": Architecture("kimi_linear", mixer="kda"),
    "lfm2": Architecture("lfm2", mixer="convolution"),
    "lfm2moe": Architecture("lfm2_moe", mixer="convolution"),
    "mamba": Architecture("mamba", mixer="mamba"),
    "mamba2": Architecture("mamba2", mixer="mamba2"),
    "nemotron_h": Architecture("nemotron_h", mixer="mamba2"),
    "nemotron_h_moe": Architecture("nemotron_h", mixer="mamba2"),
    "plamo2": Architecture("plamo2", mixer="mamba"),
    "qwen35": Architecture("qwen3_5_text", mixer="delta_net", predicts=True),
    "qwen35moe": Architecture("qwen3_5_moe_text", mixer="delta_net", predicts=True),
    "qwen3next": Architecture("qwen3_next", mixer="delta_net"),
}


def by_layer(config: Config, key: str, index: int) -> int | None:
    """A key that is one number or one for each layer; None where it is absent."""
    value = config.get(key)
    if isinstance(value, list):
        return at([int(each) for each in value if isinstance(each, int)], index, key)
    return None if value is None else config.optional(key) or 0


def read_layers(config: Config, arch: Architecture) -> tuple[Layer, ...]:
    predicting = config.optional("nextn_predict_layers") or 0
    if predicting and not arch.predicts:
        raise InputError(
            "nextn_predict_layers has not been checked for this architecture; give its config.json."
        )
    count = layer_count(config.count("block_count") - predicting)
    sharing = config.optional("attention.shared_kv_layers") or 0
    own = 20 if arch.family == "gemma3n_text" else count - sharing
    return tuple(_layer(config, arch, index, shared=index >= own) for index in range(count))


def _layer(config: Config, arch: Architecture, index: int, *, shared: bool) -> Layer:
    heads = by_layer(config, "attention.head_count", index) or 0
    kv_heads = by_layer(config, "attention.head_count_kv", index)
    kv_heads = heads if kv_heads is None else kv_heads
    if arch.mixer == "delta_net" and (index + 1) % (config.optional("full_attention_interval") or 4):
        kv_heads = 0
    if not kv_heads:
        is_mlp = arch.family == "nemotron_h" and by_layer(config, "feed_forward_length", index)
        return () if is_mlp else _state(config, arch, heads)
    if config.optional("attention.key_length_mla"):
        rank = config.count("attention.kv_lora_rank")
        rope = config.count("attention.key_length") - rank
        latent = Latent(
            query_heads=heads,
            latent_dim=rank,
            rope_dim=rope,
            top_k=config.optional("attention.indexer.top_k"),
        )
        index_dim = config.optional("attention.indexer.key_length")
        return (latent, Indexer(head_dim=index_dim)) if index_dim else (latent,)
    window = _window(config, arch, index)
    key_dim, value_dim = (
        config.optional(*[f"attention.{side}_length_swa"] * bool(window), f"attention.{side}_length")
        or config.count("embedding_length") // (by_layer(config, "attention.head_count", 0) or heads or 1)
        for side in ("key", "value")
    )
    part = Attention(
        query_heads=heads,
        kv_heads=kv_heads,
        head_dim=key_dim,
        value_dim=None if value_dim == key_dim else value_dim,
        window=window,
        chunked=bool(window) and arch.family == "llama4_text",
        shared=shared,
    )
    return (part, *_state(config, arch, heads)) if arch.family == "falcon_h1" else (part,)


def _window(config: Config, arch: Architecture, index: int) -> int | None:
    stated = by_layer(config, "attention.sliding_window", index)
    window = arch.window if stated is None or (stated and arch.family == "llama4_text") else stated
    if arch.family == "exaone4":
        window = (window or 4096) if config.count("block_count") == 64 else None
    if not window or arch.period is None:
        return window if window and arch.family in ("phi3", "lfm2") else None
    key = "attention.sliding_window_pattern"
    if arch.period == 0:
        return window if at([int(bool(each)) for each in config.entries(key)], index, key) else None
    period = arch.period if isinstance(config.get(key, []), list) else config.optional(key)
    return window if not period or (index + 1) % period else None


def _state(config: Config, arch: Architecture, heads: int) -> Layer:
    if arch.mixer is None:
        return ()
    if arch.mixer == "convolution":
        width, kernel = config.count("embedding_length"), config.count("shortconv.l_cache")
        return (Recurrent(mixer=arch.mixer, inner_dim=width, conv_kernel=kernel),)
    if arch.mixer == "kda":
        state, groups = config.count("kda.head_dim"), heads
        inner = heads * state
    else:
        state, groups = config.count("ssm.state_size"), config.optional("ssm.group_count") or 0
        inner = config.count("ssm.inner_size")
    kernel = config.count("ssm.conv_kernel")
    return (Recurrent(mixer=arch.mixer, inner_dim=inner, state_dim=state, groups=groups, conv_kernel=kernel),)
