"""A transformers config.json as a Model, read without transformers."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gqa_calc.errors import InputError, quoted
from gqa_calc.layers import Layer, Rows
from gqa_calc.model import Model, layer_count
from gqa_calc.sources.config import parameters, refusals
from gqa_calc.sources.config.counted import count_weights
from gqa_calc.sources.config.families import FAMILIES, MULTIMODAL
from gqa_calc.sources.config.family import Family
from gqa_calc.sources.config.quantization import kv_dtype, scheme_of
from gqa_calc.sources.config.values import Config, NoSizes, NotUnderstood, as_mapping, defaults
from gqa_calc.weights import Weights

__all__ = ["NoSizes", "experts_of", "from_config", "text_keys", "thinker"]

MAX_PREDICTION_LAYERS = 16
_NESTED = ("text_config", "llm_config", "language_config")
_MAX_SEQ_KEYS = (
    "max_target_positions", "max_position_embeddings", "n_positions", "seq_length", "max_seq_len",
    "model_max_length", "max_sequence_length", "max_context_length",
)  # fmt: skip
_PREDICTION_KEYS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers")
WEIGHT_SIZES = {"vocab_size", *parameters.MLP_WIDTH, *parameters.EXPERTS}
_NOTED_DEFAULTS = re.compile(
    r"heads?$|head_dim|_layers$|^(hidden|intermediate|vocab)_size$|lora_rank|window$"
)
_PLAIN_KEYS = {
    "num_hidden_layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("num_attention_heads", "n_head", "n_heads", "num_heads"),
    "hidden_size": ("hidden_size", "n_embd", "n_embed", "d_model", "dim"),
    "num_key_value_heads": ("num_key_value_heads", "num_kv_heads", "n_kv_heads", "multi_query_group_num"),
    "head_dim": ("head_dim", "d_kv", "kv_channels", "attention_head_dim"),
}


def from_config(values: Mapping[str, Any], name: str, *, assume_plain: bool = False) -> Model:
    """Read a config exactly, or refuse it. `assume_plain` reads what would be refused as plain GQA."""
    refusals.refuse_companions(values)
    try:
        return _read(_with_type(thinker(values)), name)
    except InputError as error:
        if assume_plain and not isinstance(error, NoSizes):
            return _read_as_plain(values, name)
        if isinstance(error, NotUnderstood):
            raise InputError(f"{error} {_ways_on(values)}") from None
        raise


def text_keys(values: Mapping[str, Any]) -> Config:
    """The language model's keys as written, whatever its type."""
    values = thinker(values)
    return Config(next((as_mapping(key, values[key]) for key in _NESTED if values.get(key)), values))


def thinker(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Of a model that also speaks, the part that writes text."""
    return as_mapping("thinker_config", values["thinker_config"]) if values.get("thinker_config") else values


def experts_of(config: Config) -> dict[str, int]:
    return {
        "experts": config.of_layer(0, *parameters.EXPERTS) or 0,
        "active_experts": config.of_layer(0, *parameters.ACTIVE_EXPERTS) or 0,
    }


def _with_type(values: Mapping[str, Any]) -> Mapping[str, Any]:
    if values.get("model_type", "transformer") != "transformer":
        return values
    for family in FAMILIES.values():
        if recognised := family.recognises(values):
            return recognised
    raise NotUnderstood("there is no model_type, and ordinary keys can hide a layout.")


def _read(values: Mapping[str, Any], name: str) -> Model:
    outer_type = str(values["model_type"])
    outer = Config(values, defaults().get(outer_type))
    text_type, text = _language_model(outer) if outer_type in MULTIMODAL else (outer_type, values)
    if text_type not in FAMILIES:
        raise NotUnderstood(
            f"model_type {quoted(text_type)} is not one that gqa-calc has checked, and ordinary keys can hide"
            " a layout."
        )
    text_type = FAMILIES[text_type].variant(text) or text_type
    family = FAMILIES[text_type]
    laid = outer.declared.get("text_defaults", {})  # some wrappers lay their own sizes under a text config
    config = Config(text, family.declared(text_type) | laid)
    # transformers saves a nested config without the values that are its class's defaults.
    may_omit = text is not values and outer_type in defaults()

    layers = _layers(config, family, may_omit)
    refusals.refuse_unread_keys(config, family, text_type, layers)
    model = Model(
        name=name,
        layers=layers,
        max_seq=config.optional(*_MAX_SEQ_KEYS),
        family=family.runs_as or text_type,
        hidden_size=config.optional("hidden_size"),
        vocab_size=config.optional("vocab_size", "padded_vocab_size"),
        prediction_layers=_prediction_layers(config, family, layers),
        kv_dtype=kv_dtype(scheme_of(config, outer)),
        remote_code=bool(values.get("auto_map")) and _has_own_code(outer_type),
        rope_scaling=_rope_scaling(text),
    )
    with suppress(InputError):  # the cache is still exact, and `fit` asks for --weights
        weights = _weights(model, family, config, outer)
        if may_omit or WEIGHT_SIZES.isdisjoint(config.defaulted):
            model = replace(model, weights=weights)
    return replace(model, notes=_notes(config, text_type, is_nested=may_omit))


def _language_model(outer: Config) -> tuple[str, Mapping[str, Any]]:
    """The type and the keys of a multimodal model's language model. Older files keep its keys at the top."""
    key = next((key for key in _NESTED if outer.given.get(key)), None)
    if not key and "num_hidden_layers" not in outer.given:
        raise NoSizes("text_config is missing; use the model's own, whole config.json.")
    text = as_mapping(key, outer.given[key]) if key else outer.given
    named = text.get("model_type") if key and not outer.declared.get("text_type_is_fixed") else None
    usual = outer.declared.get("text_type") or MULTIMODAL[outer.given["model_type"]].text_type
    return str(named or usual), text


def _layers(config: Config, family: Family, may_omit: bool) -> tuple[Layer, ...]:
    try:
        layers = tuple(family.layout(config, family))
        config.optional("hidden_size")
    finally:  # a default that does not suit the stated sizes is better named as missing
        if not may_omit:
            refusals.refuse_without_sizes(config)
    layer_count(len(layers))
    return layers


def _prediction_layers(config: Config, family: Family, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """Each is like the model's fullest layer of that attention. A class's default count is no evidence."""
    count = Config(config.given, family.declares).optional(*_PREDICTION_KEYS) or 0
    if count > MAX_PREDICTION_LAYERS:
        raise InputError(
            f"the config has {count:,} prediction layers; at most {MAX_PREDICTION_LAYERS} are read."
        )
    like = [
        layer
        for layer in reversed(layers)
        if layer and isinstance(layer[0], Rows) and layer[0].span == family.predictor and not layer[0].shared
    ]
    if not like:
        return ()
    return (like[0][:1] if family.predictor == "sliding" else max(like, key=len),) * count


def _weights(model: Model, family: Family, config: Config, outer: Config) -> Weights | None:
    if multimodal := MULTIMODAL.get(outer.given["model_type"]):
        tower = multimodal.tower(outer, config.width) if multimodal.tower else None
    else:
        tower = None if outer.given.get("vision_config") or outer.given.get("audio_config") else 0
    is_stated = outer.defaulted.keys().isdisjoint(["vision_config", "audio_config"])
    if family.weights is None or tower is None or not is_stated:
        return None
    return count_weights(
        family.weights,
        config,
        outer,
        layers=model.layers,
        prediction_layers=model.prediction_layers,
        tower=tower,
    )


def _has_own_code(model_type: str) -> bool:
    """Many configs still point at code that transformers has since taken over."""
    text_type = MULTIMODAL[model_type].text_type if model_type in MULTIMODAL else model_type
    return model_type not in defaults() or FAMILIES[text_type].own_tokenizer


def _rope_scaling(text: Mapping[str, Any]) -> str | None:
    rope = text.get("rope_scaling") or text.get("rope_parameters")
    rope = rope.get("full_attention", rope) if isinstance(rope, dict) else None
    kind = rope.get("rope_type", rope.get("type")) if isinstance(rope, dict) else None
    return kind if isinstance(kind, str) and kind not in ("", "default", "mrope", "proportional") else None


def _notes(config: Config, text_type: str, *, is_nested: bool) -> tuple[str, ...]:
    notes = []
    taken = [
        f"{key} {value}"
        for key, value in config.defaulted.items()
        if value
        and type(value) is int
        and _NOTED_DEFAULTS.search(key)
        and (is_nested or key not in WEIGHT_SIZES)
    ]
    if taken:
        which = "text config" if is_nested else "config"
        notes.append(f"The {which} leaves these to {text_type}'s defaults: {', '.join(taken)}.")
    is_stray = "sliding_window" not in config.asked and "use_sliding_window" not in config.given
    if is_stray and config.given.get("sliding_window"):
        notes.append(f"The config's sliding_window is ignored: {text_type}'s attention has no window.")
    return tuple(notes)


def _ways_on(values: Mapping[str, Any]) -> str:
    """`verify` builds only transformers' types, and a config with code of its own is rarely one."""
    kind = thinker(values).get("model_type")
    is_known = str(kind) in FAMILIES or str(kind) in MULTIMODAL
    can_verify = str(kind) in defaults() if is_known else bool(kind) and not values.get("auto_map")
    try:
        _read_as_plain(values, "")
        may_be_plain = not refusals.sign_of_a_layout(text_keys(values).given)
    except InputError:
        may_be_plain = False
    return refusals.ways_on(can_verify=can_verify, may_be_plain=may_be_plain)


def _read_as_plain(values: Mapping[str, Any], name: str) -> Model:
    config = text_keys(values)
    heads = config.count(*_PLAIN_KEYS["num_attention_heads"])
    dim = config.optional(*_PLAIN_KEYS["head_dim"]) or config.count(*_PLAIN_KEYS["hidden_size"]) // heads
    plain = Model.plain(
        layers=config.count(*_PLAIN_KEYS["num_hidden_layers"]),
        query_heads=heads,
        kv_heads=config.optional(*_PLAIN_KEYS["num_key_value_heads"])
        or (1 if config.flag("multi_query") else heads),
        head_dim=dim,
    )
    sign = refusals.sign_of_a_layout(config.given)
    doubt = f"though {quoted(sign)} says otherwise" if sign else "which has not been checked"
    return Model(
        name=name,
        layers=plain.layers,
        max_seq=config.optional(*_MAX_SEQ_KEYS),
        hidden_size=config.optional(*_PLAIN_KEYS["hidden_size"]),
        vocab_size=config.optional("vocab_size"),
        remote_code=bool(values.get("auto_map")),
        notes=(f"Assumed plain: every layer is taken for full attention, {doubt}.",),
    )
