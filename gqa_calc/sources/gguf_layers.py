"""What each layer keeps, from a GGUF file's keys and the layout that llama.cpp gives its architecture."""

from dataclasses import replace
from typing import NamedTuple

from gqa_calc.layers import Attention, Indexer, Latent, Layer, Recurrent
from gqa_calc.model import layer_count
from gqa_calc.sources.config import from_config
from gqa_calc.sources.config.family import Gguf
from gqa_calc.sources.config.layout import looped
from gqa_calc.sources.config.values import Config, at
from gqa_calc.sources.gguf_as_config import AS_CONFIG


class Architecture(NamedTuple):
    family: str = ""  # the same model's type in transformers
    layout: Gguf = Gguf("")


def _by_layer(config: Config, key: str, index: int) -> int | None:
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
    return tuple(looped(list(layers), config.optional("num_loops") or 1))


def _layer(config: Config, arch: Architecture, index: int, *, shared: bool) -> Layer:
    heads = _by_layer(config, "attention.head_count", index) or 0
    kv_heads = _by_layer(config, "attention.head_count_kv", index)
    kv_heads = heads if kv_heads is None else kv_heads
    if not kv_heads or (arch.layout.mixer == "delta_net" and _is_delta_net(config, index)):
        is_mlp = arch.family == "nemotron_h" and _by_layer(config, "feed_forward_length", index)
        return () if is_mlp else _state(config, arch, heads)
    shared = shared or _by_layer(config, "attention.kv_source_map", index) not in (None, index)
    index_dim = config.optional("attention.indexer.key_length")
    indexer = (Indexer(head_dim=index_dim),) if index_dim and _has_indexer(config, arch, index) else ()
    if config.optional("attention.key_length_mla"):
        rank = config.count("attention.kv_lora_rank")
        is_rotated = _by_layer(config, "attention.rope_pattern", index) != 0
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
            _by_layer(config, "attention.head_count", 0) or heads or 1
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
    listed = _by_layer(config, "attention.recurrent_layers", index)
    return bool((index + 1) % (config.optional("full_attention_interval") or 4) if listed is None else listed)


def _has_indexer(config: Config, arch: Architecture, index: int) -> bool:
    """A layer without one reuses an earlier layer's choice of tokens, or reads them all."""
    if (listed := _by_layer(config, "attention.indexer.types", index)) is not None:
        return bool(listed)
    if arch.family == "minimax_m3_vl_text":
        return index >= (config.optional("leading_dense_block_count") or 0)
    is_glm_5_2 = arch.family == "glm_moe_dsa" and (config.optional("context_length") or 0) >= 2**20
    return not is_glm_5_2 or index < 2 or index % 4 == 2


def _window(config: Config, arch: Architecture, index: int) -> int | None:
    stated = _by_layer(config, "attention.sliding_window", index)
    window = arch.layout.window if stated is None or (stated and arch.family == "llama4_text") else stated
    if arch.family == "exaone4":
        window = (window or 4096) if config.count("block_count") == 64 else None
    if not window or arch.layout.period is None:
        return window if window and arch.family in ("phi3", "lfm2") else None
    key = "attention.sliding_window_pattern"
    if arch.layout.period == 0 or isinstance(config.get(key), list):
        return window if at(config.entries(key), index, key) else None
    period = arch.layout.period if config.get(key) is None else config.optional(key)
    place = index if arch.layout.full_first else index + 1
    return window if not period or place % period else None


def _state(config: Config, arch: Architecture, heads: int) -> Layer:
    if arch.layout.mixer is None:
        return ()
    if arch.layout.mixer == "convolution":
        width, kernel = config.count("embedding_length"), config.count("shortconv.l_cache")
        return (Recurrent(mixer=arch.layout.mixer, inner_dim=width, conv_kernel=kernel),)
    if arch.layout.mixer == "kda":
        state, groups = config.count("kda.head_dim"), heads
        inner = heads * state
    else:
        state, groups = config.count("ssm.state_size"), config.optional("ssm.group_count") or 0
        inner = config.count("ssm.inner_size")
    kernel = config.count("ssm.conv_kernel")
    return (
        Recurrent(
            mixer=arch.layout.mixer, inner_dim=inner, state_dim=state, groups=groups, conv_kernel=kernel
        ),
    )
