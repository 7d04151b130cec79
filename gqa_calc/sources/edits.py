"""The weights of a shown model that has been edited: each role follows the sizes that it depends on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gqa_calc.errors import InputError
from gqa_calc.layers import Layer
from gqa_calc.model import Model
from gqa_calc.sources.checkpoint_yaml import WEIGHTS_SHAPE
from gqa_calc.sources.totals import Totals
from gqa_calc.weights import Role, Size, Sizes, Weights, projections, total

TOTALS = ("parameters", "active_parameters", "encoder_parameters", "stored_bytes", "stored_expert_bytes")
_MIXER_ROLES = (Role.ATTENTION, Role.KV, Role.REPLICATED)


def has_shape_of(model: Model, original: Model, keys: Mapping[str, Any]) -> bool:
    """Whether the original checkpoint would serve as this model. A size that is not stated is not changed."""
    sizes = [(model.hidden_size, original.hidden_size), (model.vocab_size, original.vocab_size)]
    if original.weights:
        sizes += [(keys[key], getattr(original.weights, key)) for key in WEIGHTS_SHAPE if key in keys]
    is_longer = original.max_seq and (model.max_seq or 0) > original.max_seq
    return model.layers == original.layers and not is_longer and all(new in (None, old) for new, old in sizes)


def edited(model: Model, original: Model, keys: Mapping[str, Any], shown: Mapping[str, Any]) -> Model:
    """`keys` are the file's keys about weights, and `shown` the totals that stood in it before any edit."""
    if model.source == original.source:
        model = replace(model, source=None)
    if not original.weights or not keys:
        return model
    restated = {key: keys[key] for key in TOTALS if key in keys and keys[key] != shown.get(key)}
    if bool(keys.get("experts", original.weights.experts)) != bool(original.weights.experts):
        if "parameters" not in restated:
            raise InputError(
                "experts were added or removed, so the weights are unknown; state parameters anew."
            )
        new_keys = {key: value for key, value in keys.items() if key in restated or key not in TOTALS}
        return replace(model, weights=Totals(**new_keys).spread(model))

    weights = _reshaped(model, original, original.weights, keys)
    stored_shown = shown.get("stored_bytes") or 2 * shown["parameters"]
    if (bytes_factor := stored_shown / original.weights.stored_bytes) != 1:
        weights = weights.map(lambda _, size: Size(size.parameters, round(size.stored_bytes * bytes_factor)))
    if "parameters" in restated:
        factor = restated.pop("parameters") / weights.parameters
        weights = weights.map(lambda _, size: size.times(factor))
    if restated:
        weights = replace(Totals.of(weights), **restated).spread(model)
    if weights.layers != original.weights.layers or weights.outside != original.weights.outside:
        weights = replace(weights, estimated=True)
    count = f"{weights.parameters / 1e9:,.2f}B parameters"
    note = f"The file has been edited since it was shown, and is taken for a new model of {count}."
    return replace(model, weights=weights, notes=(note,))


def _ratio(new: int | None, old: int | None) -> float:
    return new / old if new and old else 1


def _reshaped(model: Model, original: Model, old: Weights, keys: Mapping[str, Any]) -> Weights:
    new = replace(old, **{key: keys[key] for key in WEIGHTS_SHAPE if key in keys})
    if new.active_experts > new.experts:
        raise InputError("active_experts is above experts; change one of them.")
    old_width = original.hidden_size or model.hidden_size or 1
    width = model.hidden_size or old_width
    wider = _ratio(width, old_width)
    mlp = wider * _ratio(new.mlp_width, old.mlp_width)
    expert = wider * _ratio(new.expert_width, old.expert_width)
    has_dense_layers = any(Role.MLP in sizes and Role.EXPERTS not in sizes for sizes in old.layers)
    mixers = total(old.layers, *_MIXER_ROLES)

    def resized(sizes: Sizes, was: Layer, now: Layer) -> Sizes:
        before, after = projections(was, old_width), projections(now, width)
        factors = {role: after[role] / before[role] for role in before if before[role]}
        factors[Role.EXPERTS] = expert * _ratio(new.experts, old.experts)
        factors[Role.MLP] = expert if Role.EXPERTS in sizes and has_dense_layers else mlp
        changed = {role: size.times(factors.get(role, wider)) for role, size in sizes.items()}
        if _kinds(was) != _kinds(now):  # a kind of layer that the checkpoint lacks
            changed = {role: size for role, size in changed.items() if role not in (Role.ATTENTION, Role.KV)}
            bytes_each = _ratio(mixers.stored_bytes, mixers.parameters)
            changed |= {role: Size(count, round(count * bytes_each)) for role, count in after.items()}
        return changed

    like = _counterparts(model, original, old)
    predictors = zip(old.prediction_layers, model.prediction_layers, strict=False)
    tables = wider * _ratio(model.vocab_size, original.vocab_size)
    outside = {
        role: size.times(tables) if role in (Role.EMBEDDING, Role.HEAD) else size
        for role, size in old.outside.items()
    }
    if new.tied_embeddings:
        outside.pop(Role.HEAD, None)
    elif old.tied_embeddings and Role.EMBEDDING in outside:
        table = outside[Role.EMBEDDING]
        outside[Role.HEAD] = table.times(_ratio(width * (model.vocab_size or 0), table.parameters))
    return replace(
        new,
        layers=tuple(
            resized(old.layers[index], original.layers[index], layer)
            for index, layer in zip(like, model.layers, strict=True)
        ),
        outside=outside,
        prediction_layers=tuple(resized(sizes, layer, layer) for sizes, layer in predictors),
    )


def _kinds(layer: Layer) -> tuple[tuple[object, ...], ...]:
    return tuple((part.kind, getattr(part, "mixer", None), getattr(part, "shared", None)) for part in layer)


def _counterparts(model: Model, original: Model, weights: Weights) -> list[int]:
    """For each layer, the checkpoint's layer that it is most like. Added layers go on as its last ones do."""
    count = len(original.layers)
    roles = [sizes.keys() for sizes in weights.layers][count // 2 :]
    period = next(size for size in range(1, len(roles) + 1) if roles[size:] == roles[:-size])
    kinds = [_kinds(layer) for layer in original.layers]
    last_of_kind = {kind: index for index, kind in enumerate(kinds)}
    found = []
    for index, layer in enumerate(model.layers):
        usual = index if index < count else count - period + (index - count) % period
        found.append(usual if kinds[usual] == _kinds(layer) else last_of_kind.get(_kinds(layer), usual))
    return found
