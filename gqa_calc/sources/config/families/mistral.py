"""Mistral's models, from transformers' configs or from Mistral's own params.json."""

from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import Family, Gguf, Keys
from gqa_calc.sources.config.layout import shared_indexers
from gqa_calc.sources.config.patterns import FULL, INDEXED, SLIDING, cycle, has_rope
from gqa_calc.sources.config.towers import vision
from gqa_calc.sources.config.values import Config, NotUnderstood, as_mapping

_PARAMS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "n_kv_heads": "num_key_value_heads",
    "hidden_dim": "intermediate_size",
    "tied_embeddings": "tie_word_embeddings",
    "max_seq_len": "max_position_embeddings",
    "num_experts": "num_local_experts",
    "num_shared_experts": "n_shared_experts",
    "expert_hidden_dim": "moe_intermediate_size",
    "route_every_n": "moe_layer_interval",
    "vision_encoder": "vision_config",
    "multimodal": "audio_config",
}


def _from_params(params: Keys) -> Keys | None:
    """params.json in transformers' terms, as vLLM's configs/mistral.py reads it."""
    if not {"dim", "n_layers", "n_heads"} <= params.keys():
        return None
    moe = as_mapping("moe", params.get("moe") or {})
    unset = ("sliding_window", "max_position_embeddings", "q_lora_rank", "tie_word_embeddings")
    keys = dict.fromkeys(unset) | {"num_key_value_heads": params["n_heads"], "first_k_dense_replace": 0}
    keys |= {_PARAMS.get(key, key): value for key, value in {**params, **moe}.items() if value != -1}
    keys["model_type"] = "deepseek_v3" if keys.get("kv_lora_rank") else "mixtral" if moe else "mistral"
    if keys.get("yarn"):
        keys["rope_scaling"] = {"rope_type": "yarn"}
    if Config(keys).section("quantization").get("qformat_weight") == "fp8_e4m3":
        keys["quantization"] = {"quant_method": "fp8"}
    if isinstance(windows := keys["sliding_window"], list) and windows:  # it repeats; null is a full layer
        listed = Config({"sliding_window": [size or 0 for size in windows]})
        sizes = set(listed.counts("sliding_window")) - {0}
        if len(sizes) > 1:
            raise NotUnderstood("sliding_window lists several sizes.")
        names = cycle(*(SLIDING if size else FULL for size in windows))(Config(keys))
        keys |= {"sliding_window": max(sizes, default=None), "layer_types": names}
    if keys.get("vision_config"):
        return {**keys, "model_type": "mistral3", "text_config": keys}
    return keys


def _rope_by_layer(config: Config, name: str, index: int) -> Keys:
    return {} if has_rope(config, index) else {"qk_rope_head_dim": 0}


_PIXTRAL = vision(towers.mlp, 3)

FAMILIES = [
    Family(
        "mistral",
        towers={"mistral3": _PIXTRAL, "idefics2": None},
        variant=lambda keys: "ministral" if keys.get("layer_types") else None,  # as transformers reads it
        recognises=_from_params,
    ),
    Family("ministral3 ministral mixtral", gguf=Gguf("mistral3")),
    Family("mistral4", gguf=Gguf("mistral4")),
    Family(
        "mistral_large4_text",
        cycle(INDEXED),
        indexer=parts.indexer,
        per_layer=_rope_by_layer,
        layout=shared_indexers,
        towers={"mistral_large4": _PIXTRAL},
        gguf=Gguf("mistral-large4"),
    ),
]
