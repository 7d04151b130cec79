"""The weights that a plan loads: as stored or as the user asks, at any g, and one GPU's share of them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from gqa_calc.dtypes import canonical_dtype
from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.layers import Heads, Layer
from gqa_calc.model import Model
from gqa_calc.options import listed, words
from gqa_calc.planning.placement import Layout
from gqa_calc.sources.gguf_types import GGUF_TYPES, gguf_type, quantized
from gqa_calc.sources.totals import Totals
from gqa_calc.units import MIB, ceil_div, format_bytes, parse_size
from gqa_calc.weights import Role, Size, Sizes, Weights

# Bits a weight, scales included. GGUF's types have rules of their own.
WEIGHT_BITS = {
    "fp32": 32,
    "bf16": 16,
    "fp16": 16,
    "fp8": 8,
    "int8": 8,
    "nvfp4": 4.5,
    "mxfp4": 4.25,
    "int4": 4.16,  # AWQ or GPTQ, in groups of 128
}
_NEVER_QUANTIZED = (Role.EMBEDDING, Role.HEAD, Role.TOWER)
_EXPERTS_ALONE = ("nvfp4", "mxfp4")  # as mixtures of experts are published in these types


def parse_weights(asked: Any) -> list[str | int | None]:
    """Types by name and sizes in bytes. Types make a list as `bf16,fp8` does; a size keeps its commas."""
    found: list[str | int | None] = []
    for each in listed(asked):
        if isinstance(each, str) and not each.strip()[:1].isdigit():
            found += map(_type, words(each))
        else:
            found.append(None if each is None else _size(each))
    return list(dict.fromkeys(found))


def _type(text: str) -> str:
    if (name := canonical_dtype(text)) in WEIGHT_BITS:
        return name
    if gguf := gguf_type(text):
        return gguf
    hint = did_you_mean(text, [*WEIGHT_BITS, *GGUF_TYPES])
    raise InputError(
        f"{quoted(text)} is not a size (40GiB) or a weight type.{hint} See `gqa-calc list dtypes`."
    )


def _size(asked: str | int) -> int:
    if (size := parse_size(asked)) < MIB:
        raise InputError(
            f"{quoted(asked)} is {size:,} bytes, not parameters; give a size such as 140GB, or a type."
        )
    return size


def weights_label(asked: str | int | None) -> str | None:
    return format_bytes(asked) if isinstance(asked, int) else asked


def _stored_at(weights: Weights, bytes_each: Callable[[Role], float]) -> Weights:
    return weights.map(lambda role, size: Size(size.parameters, round(size.parameters * bytes_each(role))))


def as_type(model: Model, name: str) -> Weights | None:
    """The weights as a checkpoint of this type stores them."""
    weights = model.weights
    if weights is None or name == weights.quantization:
        return weights
    if name in GGUF_TYPES:
        return quantized(model, name)
    bits = WEIGHT_BITS[name]

    def bytes_each(role: Role) -> float:
        is_spared = name in _EXPERTS_ALONE and weights.experts and role != Role.EXPERTS
        return max(bits, 16) / 8 if is_spared or role in _NEVER_QUANTIZED else bits / 8

    return replace(_stored_at(weights, bytes_each), quantization=name if bits < 16 else None, estimated=True)


def as_size(model: Model, size: int) -> Weights:
    """All that is loaded takes this size. Experts that are quantized alone keep theirs, if they can."""
    if model.weights is None:
        return Totals(parameters=size // 2, stored_bytes=size).spread(model)
    parameters = model.weights.with_prediction_layers().parameters
    experts, expert_bytes = model.weights.with_prediction_layers(Role.EXPERTS)
    expert_each = other_each = size / parameters
    if 0 < experts < parameters:
        left_each = (size - expert_bytes) / (parameters - experts)
        if expert_bytes / experts <= left_each <= 2.1:
            expert_each, other_each = expert_bytes / experts, left_each
    scaled = _stored_at(model.weights, lambda role: expert_each if role == Role.EXPERTS else other_each)
    rounding = size - scaled.with_prediction_layers().stored_bytes
    role, last = max(scaled.layers[-1].items(), key=lambda item: item[1], default=(Role.MLP, Size(0, 0)))
    evened = {**scaled.layers[-1], role: Size(last.parameters, last.stored_bytes + rounding)}
    return replace(scaled, layers=(*scaled.layers[:-1], evened))


def in_16_bits(weights: Weights) -> Weights:
    """A float32 checkpoint, as engines load it."""
    if weights.stored_bytes < 3.9 * weights.parameters:
        return weights
    return _stored_at(weights, lambda role: 2)


def _kv_heads(layer: Layer) -> int | None:
    return next((part.kv_heads for part in layer if isinstance(part, Heads)), None)


def regrouped(weights: Weights, published: Model, model: Model) -> Weights:
    """The K and V projections follow the number of KV heads."""

    def follow(held: Iterable[Sizes], old: Iterable[Layer], new: Iterable[Layer]) -> tuple[Sizes, ...]:
        changed = []
        for sizes, before, after in zip(held, map(_kv_heads, old), map(_kv_heads, new), strict=False):
            if before and after and Role.KV in sizes:
                sizes = {**sizes, Role.KV: Size(*(each * after // before for each in sizes[Role.KV]))}
            changed.append(sizes)
        return tuple(changed)

    return replace(
        weights,
        layers=follow(weights.layers, published.layers, model.layers),
        prediction_layers=follow(
            weights.prediction_layers, published.prediction_layers, model.prediction_layers
        ),
        estimated=True,
    )


def on_gpu(model: Model, layers: range, layout: Layout) -> Counter[Role] | None:
    """One GPU's bytes by role, in the stage that has these layers."""
    if (weights := model.weights) is None:
        return None
    is_first, is_last = layers.start == 0, layers.stop == len(model.layers)
    own = [(weights.layers[index], model.layers[index]) for index in layers]
    if is_last:
        own += zip(weights.prediction_layers, model.prediction_layers, strict=False)

    ranks = layout.tp * layout.dp  # which share one copy of the experts
    shares = {Role.REPLICATED: 1.0, Role.EXPERTS: 1 / ranks}
    if layout.ep and weights.experts:
        shares[Role.EXPERTS] = ceil_div(weights.experts, ranks) / weights.experts
    held: dict[Role, float] = dict.fromkeys(Role, 0)
    for sizes, layer in own:
        shares[Role.KV] = 1 / min(layout.tp, _kv_heads(layer) or layout.tp)  # past g, a head is copied
        for role, size in sizes.items():
            held[role] += size.stored_bytes * shares.get(role, 1 / layout.tp)

    for role, size in weights.outside.items():
        if is_first if role in (Role.EMBEDDING, Role.TOWER) else is_last:
            held[role] += size.stored_bytes / (1 if role == Role.REPLICATED else layout.tp)
    if weights.tied_embeddings and is_last and not is_first:  # the last stage needs its own copy
        held[Role.HEAD] += head_bytes(model) / layout.tp
    return Counter({role: round(size) for role, size in held.items() if size})


def head_bytes(model: Model) -> int:
    """The output head's, whether or not it is tied to the embedding."""
    outside = model.weights.outside if model.weights else {}
    if Role.HEAD in outside or Role.EMBEDDING not in outside:
        return outside.get(Role.HEAD, Size(0, 0)).stored_bytes
    tables = outside[Role.EMBEDDING]  # which may hold more than the tokens' table
    parameters = min((model.vocab_size or 0) * (model.hidden_size or 0), tables.parameters)
    return tables.stored_bytes * parameters // (tables.parameters or 1)
