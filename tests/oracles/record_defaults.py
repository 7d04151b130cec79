"""Write gqa_calc/sources/config/defaults.json from transformers' config classes (`make defaults`).

For each known model type it keeps the defaults of the keys that the reader names or that may shape a cache.
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import transformers

from gqa_calc.sources import config as reader
from gqa_calc.sources.config.families import FAMILIES, MULTIMODAL
from gqa_calc.sources.config.refusals import shapes_cache

FOLDER = Path(reader.__file__).parent
NAMED = {word for path in FOLDER.rglob("*.py") for word in re.findall(r'"(\w+)"', path.read_text())}
NAMED -= {"dtype", "model_type", "text_config", "vision_config", "audio_config", "attn_config", "ffn_config"}
NAMED -= {"architectures", "auto_map", "rope_scaling", "rope_parameters", "quantization_config"}
WRAPPER_KEYS = ("tie_word_embeddings", "scale_factor", "alignment_intermediate_size")
SIZES = (
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "vocab_size",
    "intermediate_size",
)


def matters(key):
    return key in NAMED or shapes_cache(key)


def reads_head_dim(config_class):
    """Many models honour a head_dim that their config class does not declare."""
    folder = Path(inspect.getfile(config_class)).parent
    code = "".join(path.read_text() for path in folder.glob("modeling_*.py"))
    return re.search(r'self\.head_dim = (getattr\(config, "head_dim"|config\.head_dim)', code)


def declared(config_class):
    aliases = {
        alias: key for alias, key in config_class.attribute_map.items() if matters(alias) or matters(key)
    }
    values = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(config_class)
        if matters(field.name) or field.name in aliases.values()
    }
    if config_class.is_encoder_decoder is False:
        values.pop("is_encoder_decoder")
    return values | ({"aliases": aliases} if aliases else {})


def language_model(name):
    config_class = transformers.CONFIG_MAPPING[name]
    values = declared(config_class)
    if "head_dim" not in {*values, *values.get("aliases", {})} and reads_head_dim(config_class):
        values["head_dim"] = None
    return values


def wrapper(name):
    config = transformers.AutoConfig.for_model(name)
    spec = config.sub_configs_defaults.get("text_config")
    values = {"text_type": config.get_text_config().model_type}
    if spec and spec.config_class is not transformers.AutoConfig:
        values["text_type_is_fixed"] = True
    if spec:  # some lay their own defaults under a given text config
        given = {"model_type": values["text_type"]}
        plain, own = (
            type(config.text_config)().to_dict(),
            type(config)(text_config=given).text_config.to_dict(),
        )
        if laid := {key: value for key, value in own.items() if key in SIZES and plain.get(key) != value}:
            stated = {key: own[key] for key in SIZES if key in (spec.init_kwargs or {})}
            values["text_defaults"] = laid | stated
    for key in ("vision_config", "audio_config") if MULTIMODAL[name].tower else ():
        if tower := getattr(config, key, None):
            values[key] = {key: value for key, value in declared(type(tower)).items() if value is not None}
    return values | {key: value for key, value in declared(type(config)).items() if key in WRAPPER_KEYS}


def table():
    readers = dict.fromkeys(FAMILIES, language_model) | dict.fromkeys(MULTIMODAL, wrapper)
    return {name: readers[name](name) for name in sorted(readers) if name in transformers.CONFIG_MAPPING}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in table().items()]
    (FOLDER / "defaults.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
