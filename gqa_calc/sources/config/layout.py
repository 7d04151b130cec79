"""The generic reader: a type for each layer, then that layer's parts. Families adjust it with the rest."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gqa_calc.errors import InputError, quoted
from gqa_calc.layers import Attention, Buffer, Indexer, Latent, Layer
from gqa_calc.model import layer_count
from gqa_calc.sources.config import parts, patterns
from gqa_calc.sources.config.patterns import (
    CHUNKED,
    FULL,
    HYBRID,
    HYBRID_SLIDING,
    INDEXED,
    RECURRENT,
    SLIDING,
)
from gqa_calc.sources.config.values import Config, NotUnderstood, as_count, as_mapping, at

if TYPE_CHECKING:
    from gqa_calc.sources.config.family import Family


def layer_types(config: Config, family: "Family") -> list[str]:
    """The config's own list, or else its type's pattern. Entries past the last layer are for MTP."""
    listed = config.entries("layer_types") or family.pattern(config)
    count = layer_count(len(listed)) if family.counted_by_list else config.layers
    if len(listed) < count:
        raise InputError(
            f"the layer pattern covers {len(listed)} layers of {count}; it needs one entry each."
        )
    return [str(name) for name in listed[:count]]


def standard(config: Config, family: "Family") -> list[Layer]:
    changes = as_mapping("per_layer_config", config.get("per_layer_config", {}))
    by_layer = {
        as_count("per_layer_config", i): as_mapping("per_layer_config", c) for i, c in changes.items()
    }
    layers = []
    for index, name in enumerate(layer_types(config, family)):
        name = patterns.SYNONYMS.get(name, name)
        own = by_layer.get(index, {})
        layers.append(_layer(config.override({**family.per_layer(config, name, index), **own}), family, name))
        if unread := [key for key in own if key not in config.asked and not config.declares(key)]:
            raise NotUnderstood(
                f"per_layer_config sets {quoted(unread[0])}, which gqa-calc does not understand."
            )
    return layers


def _layer(config: Config, family: "Family", name: str) -> Layer:
    if name == FULL:
        return (parts.attention(config),)
    if name == SLIDING and (window := patterns.window(config)):
        return (parts.attention(config, window),)
    if name == SLIDING and config.declares("sliding_window"):
        raise InputError(
            "layer_types has sliding layers, but sliding_window is unset or switched off; set it."
        )
    if name == CHUNKED and config.declares("attention_chunk_size"):
        return (parts.attention(config, config.count("attention_chunk_size"), chunked=True),)
    if name == INDEXED and family.indexer:
        return (replace(parts.attention(config), top_k=parts.sparse_top_k(config)), *family.indexer(config))
    if name == RECURRENT and family.state:
        return family.state(config)
    if name in (HYBRID, HYBRID_SLIDING) and family.state:
        return _layer(config, family, FULL if name == HYBRID else SLIDING) + family.state(config)
    if name == patterns.NO_CACHE and family.counted_by_list:
        return ()
    raise NotUnderstood(f"gqa-calc does not understand the layer type {quoted(name)} in this model type.")


def with_keys(config: Config, family: "Family", **values: Any) -> list[Layer]:
    return standard(config.declaring(**values), family)


def sparse_where_full(config: Config, family: "Family") -> Config:
    """Some configs call their sparse layers full."""
    names = [INDEXED if name == FULL else name for name in layer_types(config, family)]
    return config.override({"layer_types": names})


def sliding_keys(config: Config, name: str, index: int) -> dict[str, Any]:
    """Sliding layers read `swa_head_dim` for `head_dim`, and so on."""
    keys = [key for key in (*config.declared, *config.given) if key.startswith("swa_")]
    found = {key.removeprefix("swa_"): config.get(key) for key in keys}
    return found if name in (SLIDING, HYBRID_SLIDING) else {}


def looped(layers: list[Layer], passes: int, start: int = 0, end: int | None = None) -> list[Layer]:
    """Layers that run several times have a cache for each pass."""
    end = len(layers) if end is None else end
    layer_count(len(layers) + len(layers[start:end]) * (passes - 1))
    return layers[:end] + layers[start:end] * (passes - 1) + layers[end:]


def shared(layer: Layer) -> Layer:
    return tuple(replace(p, shared=True) if isinstance(p, Attention | Latent) else p for p in layer)


def sourced(config: Config, family: "Family") -> list[Layer]:
    """`kv_source_layers` names the layer whose cache each layer reads."""
    sources, layers = config.counts("kv_source_layers"), standard(config, family)
    own = [not sources or at(sources, i, "kv_source_layers") == i for i in range(len(layers))]
    return [layer if is_own else shared(layer) for layer, is_own in zip(layers, own, strict=True)]


def shared_indexers(config: Config, family: "Family") -> list[Layer]:
    """Some layers reuse an earlier layer's choice of tokens, and so keep no indexer."""
    period = config.optional("index_topk_freq") or 1
    skipped = as_count("index_skip_topk_offset", config.get("index_skip_topk_offset", 2))
    listed = config.get("indexer_types") or config.get("index_topk_pattern")
    layers = sourced(config, family)
    if listed and (not isinstance(listed, str | list) or len(listed) < len(layers)):
        raise InputError("indexer_types or index_topk_pattern needs an entry for each layer.")
    for index, layer in enumerate(layers):
        choice = listed[index] if listed else "shared" if max(index - skipped + 1, 0) % period else "full"
        if choice not in ("full", "shared", "F", "S"):
            raise NotUnderstood(f"gqa-calc does not understand the indexer type {quoted(choice)}.")
        if choice in ("shared", "S"):
            layers[index] = tuple(part for part in layer if not isinstance(part, Indexer | Buffer))
    return layers
