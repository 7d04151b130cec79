"""What each layer keeps, from a GGUF file's keys and the layout that llama.cpp gives its architecture."""

from dataclasses import replace
from typing import Literal, NamedTuple

from gqa_calc.layers import Attention, Indexer, Latent, Layer, Recurrent
from gqa_calc.model import layer_count
from gqa_calc.sources.config import from_config
from gqa_calc.sources.config.patterns import at
from gqa_calc.sources.config.values import Config
from gqa_calc.sources.gguf_as_config import AS_CONFIG


class Architecture(NamedTuple):
    family: str  # the same model's type in transformers
    period: int | None = None  # every such layer is full and the others slide; 0 where the file lists them
    window: int | None = None  # where the file need not state it
    mixer: Literal["mamba", "mamba2", "delta_net", "kda", "convolution"] | None = None
    full_first: bool = False  # a period starts with its full layer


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
    "hy_v3": Architecture("hy_v3"),
    "hy_v4": Architecture("hy_v4"),
    "hunyuan_vl": Architecture("hunyuan_vl_text"),
    "paddleocr": Architecture("paddleocr_vl_text"),
    "minimax-m3": Architecture("minimax_m3_vl_text"),
    "mistral-large4": Architecture("mistral_large4_text"),
    "deepseek4": Architecture("deepseek_v4"),
    "cohere2moe": Architecture("cohere2_moe", 4, full_first=True),
    "laguna": Architecture("laguna", 4, full_first=True),
    "muse-glimmer": Architecture("muse_glimmer_text", 4),
    "muse-spark": Architecture("muse_spark_text", 0),
    "exaone-moe": Architecture("exaone_moe", 4),
    "granite_swa": Architecture("granite_swa", 0),
    "mellum": Architecture("mellum", 4),
    "flint": Architecture("flint", 0),
    "beam": Architecture("beam", 0),
    "kolibri1": Architecture("kolibri1", 0),
    "lfm3": Architecture("lfm3", 0, mixer="convolution"),
    "glm5-next": Architecture("glm5_next_text", mixer="kda"),
    "kimi-k3": Architecture("kimi_linear", mixer="kda"),
    "bailingmoe3": Architecture("bailing_hybrid", mixer="kda"),
    "qwen4exp": Architecture("qwen4_exp_text", mixer="delta_net"),
    "glm4moe": Architecture("glm4_moe"),
    "glm-dsa": Architecture("glm_moe_dsa"),
    "bailingmoe2": Architecture("bailing_moe"),
    "afmoe": Architecture("afmoe", 4),
    "cohere2": Architecture("cohere2", 4),
    "exaone4": Architecture("exaone4", 4),
    "gemma2": Architecture("gemma2", 2, 4096),
    "gemma3": Architecture("gemma3_text", 6),
    "gemma3n": Architecture("gemma3n_text", 5),
    "gemma4": Architecture("gemma4_text", 0),
    "gpt-oss": Architecture("gpt_oss", 2),
    "llama4": Architecture("llama4_text", 4, 8192),
    "mimo2": Architecture("mimo_v2_flash", 0),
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
    "qwen35": Architecture("qwen3_5_text", mixer="delta_net"),
    "qwen35moe": Architecture("qwen3_5_moe_text", mixer="delta_net"),
    "qwen3next": Architecture("qwen3_next", mixer="delta_net"),
}


def by_layer(config: Config, key: str, index: int) -> int | None:
    """A key that is one number or one for each layer; None where it is absent."""
    value = config.get(key)
    if isinstance(value, list):
        return at([int(each) for each in value if isinstance(each, int)], index, key)
    if isinstance(value, bool):
        return int(value)
    return None if value is None else config.optional(key) or 0


def read_layers(config: Config, arch: Architecture) -> tuple[Layer, ...]:
    """Without the prediction layers, which `block_count` includes."""
    count = layer_count(config.count("block_count") - (config.optional("nextn_predict_layers") or 0))
    sharing = config.optional("attention.shared_kv_layers") or 0
    own = 20 if arch.family == "gemma3n_text" else count - sharing
    layers = tuple(_layer(config, arch, index, shared=index >= own) for index in range(count))
    if translate := AS_CONFIG.get(arch.family):
        values = {"model_type": arch.family, "num_hidden_layers": count, **translate(config, layers)}
        return from_config(values, arch.family).layers
    return layers


def _layer(config: Config, arch: Architecture, index: int, *, shared: bool) -> Layer:
    heads = by_layer(config, "attention.head_count", index) or 0
    kv_heads = by_layer(config, "attention.head_count_kv", index)
    kv_heads = heads if kv_heads is None else kv_heads
    if not kv_heads or (arch.mixer == "delta_net" and _is_delta_net(config, index)):
        is_mlp = arch.family == "nemotron_h" and by_layer(config, "feed_forward_length", index)
        return () if is_mlp else _state(config, arch, heads)
    shared = shared or by_layer(config, "attention.kv_source_map", index) not in (None, index)
    index_dim = config.optional("attention.indexer.key_length")
    indexer = (Indexer(head_dim=index_dim),) if index_dim and _has_indexer(config, arch, index) else ()
    if config.optional("attention.key_length_mla"):
        rank = config.count("attention.kv_lora_rank")
        is_rotated = by_layer(config, "attention.rope_pattern", index) != 0
        latent = Latent(
            query_heads=heads,
            latent_dim=rank,
            rope_dim=config.count("attention.key_length") - rank if is_rotated else 0,
            top_k=config.optional("attention.indexer.top_k"),
            shared=shared,
        )
        return (latent, *indexer)
    part = replace(_attention(config, arch, index, heads, kv_heads), shared=shared)
    if indexer:  # it picks blocks of tokens
        block = config.optional("attention.indexer.block_size") or 1
        return (replace(part, top_k=config.count("attention.indexer.top_k") * block), *indexer)
    return (part, *_state(config, arch, heads)) if arch.family == "falcon_h1" else (part,)


def _attention(config: Config, arch: Architecture, index: int, heads: int, kv_heads: int) -> Attention:
    window = _window(config, arch, index)

    def length(side: str) -> int:
        sliding = config.optional(f"attention.{side}_length_swa") if window else None
        stated = sliding or config.optional(f"attention.{side}_length")
        return stated or config.count("embedding_length") // (
            by_layer(config, "attention.head_count", 0) or heads or 1
        )

    return Attention(
        query_heads=heads,
        kv_heads=kv_heads,
        head_dim=length("key"),
        value_dim=None if length("value") == length("key") else length("value"),
        window=window,
        chunked=bool(window) and arch.family == "llama4_text",
    )


def _is_delta_net(config: Config, index: int) -> bool:
    listed = by_layer(config, "attention.recurrent_layers", index)
    return bool((index + 1) % (config.optional("full_attention_interval") or 4) if listed is None else listed)


def _has_indexer(config: Config, arch: Architecture, index: int) -> bool:
    """A layer without one reuses an earlier layer's choice of tokens, or reads them all."""
    if (listed := by_layer(config, "attention.indexer.types", index)) is not None:
        return bool(listed)
    if arch.family == "minimax_m3_vl_text":
        return index >= (config.optional("leading_dense_block_count") or 0)
    is_glm_5_2 = arch.family == "glm_moe_dsa" and (config.optional("context_length") or 0) >= 2**20
    return not is_glm_5_2 or index < 2 or index % 4 == 2


def _window(config: Config, arch: Architecture, index: int) -> int | None:
    stated = by_layer(config, "attention.sliding_window", index)
    window = arch.window if stated is None or (stated and arch.family == "llama4_text") else stated
    if arch.family == "exaone4":
        window = (window or 4096) if config.count("block_count") == 64 else None
    if not window or arch.period is None:
        return window if window and arch.family in ("phi3", "lfm2") else None
    key = "attention.sliding_window_pattern"
    if arch.period == 0 or isinstance(config.get(key), list):
        return window if at(config.entries(key), index, key) else None
    period = arch.period if config.get(key) is None else config.optional(key)
    place = index if arch.full_first else index + 1
    return window if not period or place % period else None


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
