"""Configs that cannot be answered, and what to tell their owners."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gqa_calc.errors import InputError, either, quoted
from gqa_calc.layers import Indexer, Latent, Layer
from gqa_calc.sources.config.family import Family
from gqa_calc.sources.config.values import Config, NoSizes, NotUnderstood

# A key like these changes the cache in some model. One that the reader did not ask for is refused.
_SHAPES_CACHE = re.compile(
    r"(^|_)(kv|cla|mla|swa|ssm|dsa|loops?)(_|$)|key_value|head_dim|window|layer_types?$|layer_pattern|compress"
    r"|^(mamba|linear|index|indexer)_|multi_query|attention_chunk|cross_attention|attn_layer|block_configs"
    r"|(sparse|linear|local)_(attention|attn)|_attention_interval|hybrid_|(query|attention)_groups|layers_block"
    r"|(attention|attn|mixer)_(types?|mode|kind|pattern)(_list)?$|cache_(size|len|budget|shar)|sink_tokens"
    r"|layer_group_size|dense_attention"
)
# Unless it is about something that no cache holds,
_HARMLESS = re.compile(
    r"bias|norm|dropout|_eps|dtype|quant|theta|mtp|mlp_|kernels|_dt_|chunk_size_|^(dspark|engram)_|llm_compressor"
    r"|^(max_window_layers|use_sliding_window|_?sliding_window(_size|_pattern)?|compression_config)$"
    r"|^((q|qk)_head_dim|mamba_chunk_size)$"
)
# or is a detail of the arithmetic, which a key about sharing or shrinking the cache is not.
_ARITHMETIC = re.compile(r"rope|clip|init|scal|gate|sinks?$|multiplier")
_RESIZES = re.compile(r"compress|shar|reuse|heads|_dim|window|loop")

_FULL_ATTENTION = {
    "full", "full_attention", "attention", "global", "softmax", "standard", "default", "causal", "mha", "gqa",
    "multihead", "multihead_attention", "eager", "sdpa", "flash", "flash_attention", "flash_attention_2",
}  # fmt: skip
_RESTATED = {
    "(head_dim|kv_channels)$": "head_dim",
    "(kv_heads|_groups)$": "kv_heads",
    "window(_size|_length)?$": "window",
}
_PLAIN = re.compile(
    r"^(num_key_value_heads|n(um)?_kv_heads|(attention_)?head_dim|d_kv|kv_channels|multi_query.*)$"
)
SIZES = re.compile(
    r"^(num_(hidden_|decoder_)?layers|n_layers?|decoder_layers|hidden_size|n_embd|d_model|emb_dim"
    r"|(num_|decoder_)(attention_|key_value_)?heads|n_heads?|attention_heads|hybrid_override_pattern)$"
)
_DRAFTER = re.compile(r"Eagle(?!2|3_VL)|DFlash|DSpark|DraftModel|Medusa|MTP|Speculator|Assistant(Model|For)")
_DRAFTER_KEYS = ("draft_vocab_size", "dflash_config", "eagle_config", "speculators_model_type")


def shapes_cache(key: str) -> bool:
    if not _SHAPES_CACHE.search(key) or _HARMLESS.search(key):
        return False
    return not _ARITHMETIC.search(key) or bool(_RESIZES.search(key))


def _asks_for_nothing(key: str, value: Any) -> bool:
    """Whether the value is off, a factor of 1, or a name for full attention."""
    if isinstance(value, list):
        return all(each == 1 if key == "attn_type_list" else str(each) in _FULL_ATTENTION for each in value)
    is_factor = re.search(r"(ratio|factor|scale|multiplier|loops|group_size)$", key)
    return not value or (bool(is_factor) and value == 1) or str(value).lower() in _FULL_ATTENTION


def refuse_companions(values: Mapping[str, Any]) -> None:
    """Files that are served beside a model, and are none."""
    if "peft_type" in values:
        base = values.get("base_model_name_or_path")
        model = f"its base model, {quoted(base)}" if base else "its base model"
        raise InputError(
            f"this is a LoRA or another PEFT adapter, which leaves the cache as it is; give {model}."
        )
    kind = str(values.get("model_type"))
    if (
        _DRAFTER.search(str(values.get("architectures")))
        or re.search(r"^(eagle3?|medusa|mlp_speculator|dflash)$|_(assistant|mtp|dspark)$", kind)
        or any(values.get(key) for key in _DRAFTER_KEYS)
    ):
        raise InputError(
            "this is a drafter for speculative decoding (EAGLE, DFlash or the like), which cannot be served"
            " alone; give the model that it drafts for."
        )


def refuse_without_sizes(config: Config) -> None:
    """A class's defaults are one published model's sizes, and say nothing of this one."""
    if missing := [key for key in config.defaulted if SIZES.search(key)]:
        raise NoSizes(
            f"the config does not state {either(missing)}, so the model's size is unknown; give the original"
            " model's whole config.json, or its GGUF file."
        )


def refuse_unread_keys(config: Config, family: Family, name: str, layers: tuple[Layer, ...]) -> None:
    with suppress(InputError):  # the pattern's keys are understood, even where `layer_types` overrules them
        trial = Config(config.given, config.declared)
        trial.asked = config.asked
        family.pattern(trial)
    parts = {part for layer in layers for part in layer}
    # Of the keys about a mechanism that this type has, its code reads those that it declares, and no others.
    topics = {
        r"^(mamba|ssm|linear)_": family.state,
        r"^index(er)?_": family.indexer or any(isinstance(part, Indexer) for part in parts),
        r"mla|^(qk_\w+_|v_)?head_dim$|^num_key_value_heads$": any(isinstance(part, Latent) for part in parts),
    }
    for key, value in config.given.items():
        if not shapes_cache(key) or _asks_for_nothing(key, value):
            continue
        is_read = key in config.asked or key in family.ignores or config.declares(key)
        is_on_topic = any(has and re.search(topic, key) for topic, has in topics.items())
        restates = any(
            re.search(words, key) and getattr(part, field, None) == value
            for words, field in _RESTATED.items()
            for part in parts
        )
        crosses = key == "add_cross_attention" and not config.flag("is_encoder_decoder")
        if crosses or not (is_read or is_on_topic or restates):
            raise NotUnderstood(
                f"the key {quoted(key)} may shape the cache, and gqa-calc does not understand it in a"
                f" {name} model."
            )


def sign_of_a_layout(text: Mapping[str, Any]) -> str | None:
    """A key which shows that not every layer is plain, full attention."""
    if text.get("sliding_window") and text.get("use_sliding_window") is not False:
        return "sliding_window"
    for key, value in text.items():
        is_plain = _PLAIN.search(key) and not isinstance(value, list)
        if shapes_cache(key) and not is_plain and not _asks_for_nothing(key, value):
            return key
    return None


def ways_on(*, can_verify: bool, may_be_plain: bool) -> str:
    ways = ["write its layers as YAML (`gqa-calc show` prints examples)"]
    if may_be_plain:
        ways.insert(0, "pass --assume-plain for the plain formula")
    if can_verify:
        ways.insert(0, "measure the real model with `gqa-calc verify`")
    return f"You can {either(ways)}."
