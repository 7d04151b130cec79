"""Families whose compressed caches have one home, the config's reader: their GGUF keys as config keys."""

from collections.abc import Callable
from typing import Any

from gqa_calc.layers import Layer, Recurrent
from gqa_calc.sources.config.values import Config

Keys = dict[str, Any]
_SIZES = {"hidden_size": "embedding_length", "num_attention_heads": "attention.head_count"}
_INDEXER = {"index_head_dim": "attention.indexer.key_length", "index_topk": "attention.indexer.top_k"}


def _renamed(config: Config, **names: str) -> Keys:
    return {ours: config.count(theirs) for ours, theirs in (_SIZES | names).items()}


def _layer_types(layers: tuple[Layer, ...]) -> list[str]:
    return ["linear_attention" if isinstance(layer[0], Recurrent) else "full_attention" for layer in layers]


def _deepseek_v4(config: Config, layers: tuple[Layer, ...]) -> Keys:
    keys = _renamed(
        config, head_dim="attention.key_length", sliding_window="attention.sliding_window", **_INDEXER
    )
    return keys | {"compress_ratios": config.counts("attention.compress_ratios")[: len(layers)]}


def _deepseek_v41(config: Config, layers: tuple[Layer, ...]) -> Keys:
    return _deepseek_v4(config, layers) | {
        "kv_source_layer_ids": config.counts("attention.kv_source_layers"),
        "index_source_layer_ids": config.counts("attention.indexer.source_layers"),
    }


def _glm5_next(config: Config, layers: tuple[Layer, ...]) -> Keys:
    keys = _renamed(
        config,
        kv_lora_rank="attention.kv_lora_rank",
        index_kpool="attention.indexer.kpool",
        num_key_value_heads="attention.head_count",
        linear_num_heads="attention.head_count",
        linear_head_dim="kda.head_dim",
        linear_conv_kernel_dim="ssm.conv_kernel",
        **_INDEXER,
    )
    is_shared = [len(layer) == 1 and not isinstance(layer[0], Recurrent) for layer in layers]
    return keys | {
        "qk_rope_head_dim": config.count("attention.key_length") - keys["kv_lora_rank"],
        "layer_types": _layer_types(layers),
        "indexer_types": ["shared" if each else "full" for each in is_shared],
    }


def _qwen4(config: Config, layers: tuple[Layer, ...]) -> Keys:
    keys = _renamed(
        config,
        num_key_value_heads="attention.head_count_kv",
        head_dim="attention.key_length",
        linear_conv_kernel_dim="ssm.conv_kernel",
        linear_key_head_dim="ssm.state_size",
        linear_num_key_heads="ssm.group_count",
        linear_num_value_heads="ssm.time_step_rank",
        indexer_head_dim="attention.indexer.key_length",
        indexer_budget="attention.indexer.top_k",
        hc_count="hyper_connection.count",
    )
    if with_ngrams := config.counts("ple.layers"):
        keys |= _renamed(config, ngram_size="ple.ngram_size", ple_conv_kernel_size="ple.conv_kernel")
    return keys | {
        "linear_value_head_dim": config.count("ssm.inner_size") // keys["linear_num_value_heads"],
        "indexer_kv_heads": 1,
        "indexer_compress_ratio": max(config.counts("attention.compress_ratios"), default=0),
        "layer_types": _layer_types(layers),
        "ple_layer_ids": [index + 1 for index in with_ngrams],
    }


# Each takes the file's keys, and its layers as they would be without compression.
AS_CONFIG: dict[str, Callable[[Config, tuple[Layer, ...]], Keys]] = {
    "deepseek_v4": _deepseek_v4,
    "deepseek_v41_text": _deepseek_v41,
    "glm5_next_text": _glm5_next,
    "qwen4_exp_text": _qwen4,
}
