"""The model YAML format, read and written. docs/models.md describes it."""

from collections.abc import Callable
from dataclasses import fields, replace
from math import isclose
from typing import Annotated, Any

import yaml
from pydantic import Field

from gqa_calc.dtypes import parse_cache_type
from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.layers import Attention, Indexer, Latent, Layer, Recurrent
from gqa_calc.model import MAX_LAYERS, Model, layer_count
from gqa_calc.sources import presets
from gqa_calc.sources.checkpoint_yaml import (
    MODEL_SHAPE,
    WEIGHTS_SHAPE,
    CheckpointKeys,
    checkpoint_from,
    checkpoint_keys,
)
from gqa_calc.sources.edits import TOTALS, edited, has_shape_of
from gqa_calc.sources.files import read_yaml, reading
from gqa_calc.sources.part_yaml import part_from, part_keys, stated
from gqa_calc.sources.schema import Count, CountOrZero, Document, Size, SmallCount, parsed_by
from gqa_calc.sources.totals import Totals
from gqa_calc.units import parse_parameters

Lookup = Callable[[str], Model | None]
Parameters = Annotated[int, parsed_by(parse_parameters)]
PartKeys = Annotated[dict[str, str], Field(max_length=16)]
Parts = Annotated[list[PartKeys], Field(max_length=8)]
_FLAT_KEYS = ("query_heads", "kv_heads", "head_dim", "value_dim", "window")
_FACTS = (*MODEL_SHAPE, "kv_dtype", "remote_code", "rope_scaling")
_COUNT_ERROR = 0.005  # how far two counts of one checkpoint's parameters may differ
_ABOUT_CHECKPOINT = "# The weights as they were counted. Edit the keys above, and these are scaled to them.\n"


class ModelFile(Document):
    name: str | None = None
    source: str | None = None
    family: str | None = None
    layers: SmallCount
    query_heads: SmallCount | None = None
    kv_heads: SmallCount | None = None
    head_dim: SmallCount | None = None
    value_dim: SmallCount | None = None
    window: Count | None = None
    pattern: Annotated[list[str], Field(min_length=1, max_length=MAX_LAYERS)] | None = None
    kinds: dict[str, Parts] | None = None
    prediction_layers: Annotated[list[Parts], Field(max_length=16)] | None = None
    max_seq: Count | None = None
    hidden_size: Count | None = None
    vocab_size: Count | None = None
    parameters: Parameters | None = None
    active_parameters: Parameters | None = None
    encoder_parameters: Parameters | None = None
    experts: CountOrZero | None = None
    active_experts: CountOrZero | None = None
    tied_embeddings: bool | None = None
    stored_bytes: Size | None = None
    stored_expert_bytes: Size | None = None
    estimated: bool | None = None
    mlp_width: Count | None = None
    expert_width: Count | None = None
    kv_dtype: str | None = None
    remote_code: bool | None = None
    rope_scaling: str | None = None
    checkpoint: CheckpointKeys | None = None

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


def model_from(values: dict[str, Any], name: str, lookup: Lookup | None = None) -> Model:
    """`lookup` reads the checkpoint at a `source`, to tell whether a file of totals has been edited."""
    file = ModelFile.check(values)
    with reading("kv_dtype"):
        file.kv_dtype = file.kv_dtype and parse_cache_type(file.kv_dtype).name
    with reading("prediction_layers"):
        predictors = tuple(tuple(map(part_from, parts)) for parts in file.prediction_layers or ())
    model = Model(
        name=file.name or name,
        layers=_mixed_layers(file) if file.kinds or file.pattern else _plain_layers(file),
        prediction_layers=predictors,
        **file.given("source", "family", *_FACTS),
    )
    keys = file.given(*(field.name for field in fields(Totals)))
    if (
        file.stored_bytes is not None
        and 16 * file.stored_bytes < (file.parameters or 0)
        and not file.checkpoint
    ):
        raise InputError("stored_bytes is too few for the parameters; B is bytes there, so write GB or GiB.")
    if file.checkpoint:
        with reading("checkpoint"):
            original = checkpoint_from(file.checkpoint)
        return _with_checkpoint(model, original, keys)
    if keys and not file.parameters:
        raise InputError(f"{next(iter(keys))} needs the key parameters beside it; add it.")
    return _with_totals(model, _original(file, lookup), keys)


def _with_checkpoint(model: Model, original: Model, keys: dict[str, Any]) -> Model:
    assert original.weights
    weights = replace(original.weights, estimated=keys.get("estimated", False))
    shown = {"stored_bytes": weights.stored_bytes, **stated(Totals.of(weights))}
    keys = {"experts": 0, "tied_embeddings": False, **keys}  # removing these lines is an edit
    if has_shape_of(model, original, keys) and all(
        keys[key] == shown.get(key) for key in TOTALS if key in keys
    ):
        return replace(model, weights=weights)
    return edited(model, replace(original, weights=weights), keys, shown)


def _with_totals(model: Model, original: Model | None, keys: dict[str, Any]) -> Model:
    """Totals that are still the original's, under a shape that is not, were left as they were shown."""
    if original is None or has_shape_of(model, original, keys):
        return replace(model, weights=Totals(**keys).spread(model) if keys else None)
    if not keys:
        return edited(model, original, {}, {})
    if not original.weights:  # the totals may have been shown from its tensors, and there is no telling
        raise InputError(
            "the layers are not those of the checkpoint that source names; remove source, and state the"
            " parameters of this model."
        )
    counted = stated(Totals.of(original.weights))
    is_shown = {key: isclose(keys.get(key, 0), counted.get(key, 0), rel_tol=_COUNT_ERROR) for key in TOTALS}
    shown = counted | {
        key: keys[key] for key in TOTALS if key in keys and (is_shown[key] or is_shown["parameters"])
    }
    return edited(model, original, {"tied_embeddings": False, **keys}, shown)


def _original(file: ModelFile, lookup: Lookup | None) -> Model | None:
    """The model that a file without `checkpoint` may have been shown from."""
    preset = presets.with_source(file.source) if file.source else None
    if not preset and file.parameters and file.family:
        preset = presets.with_line(f"parameters: {file.parameters}")
    if preset:
        return model_from(read_yaml(preset), preset.stem)
    return lookup(file.source) if lookup and file.source else None


def _plain_layers(file: ModelFile) -> tuple[Layer, ...]:
    if missing := [key for key in _FLAT_KEYS[:3] if not file.given(key)]:
        raise InputError(f"the key {missing[0]} is missing; add it.")
    return ((Attention(**file.given(*_FLAT_KEYS)),),) * layer_count(file.layers)


def _mixed_layers(file: ModelFile) -> tuple[Layer, ...]:
    if flat := file.given(*_FLAT_KEYS):
        raise InputError(f"{next(iter(flat))} cannot stand beside kinds; move it into a kind.")
    if not file.kinds or not (file.pattern or len(file.kinds) == 1):
        raise InputError("pattern and kinds go together: pattern names a kind for each layer. Add the other.")
    pattern = file.pattern or list(file.kinds)
    for name in pattern:
        if name not in file.kinds:
            raise InputError(
                f"pattern names {quoted(name)}, which kinds lacks.{did_you_mean(name, file.kinds)}"
            )
    if unused := set(file.kinds).difference(pattern):
        raise InputError(f"no layer is of the kind {quoted(min(unused))}; add it to pattern, or remove it.")
    if len(pattern) > file.layers:
        raise InputError(f"pattern has {len(pattern)} entries for {file.layers} layers; change one of them.")
    kinds = {}
    for name, parts in file.kinds.items():
        with reading(f"kinds.{name}"):
            kinds[name] = tuple(map(part_from, parts))
    return tuple(kinds[pattern[index % len(pattern)]] for index in range(layer_count(file.layers)))


def _label(layer: Layer) -> str:
    words = []
    for part in layer:
        match part:
            case Attention() | Latent() if part.ratio == 1:
                span = "latent" if isinstance(part, Latent) and not part.window else part.span
                words += ["shared", span] if part.shared else [span]
            case Recurrent():
                words.append(part.mixer)
            case Latent() | Indexer():
                words.append("indexed" if isinstance(part, Indexer) else "compressed")
    return "_".join(words) or ("recurrent" if layer else "uncached")


def _layer_keys(model: Model) -> dict[str, Any]:
    distinct = list(dict.fromkeys(model.layers))
    first = distinct[0][0] if len(distinct) == 1 and len(distinct[0]) == 1 else None
    if type(first) is Attention and set(stated(first)) <= set(_FLAT_KEYS):
        return stated(first)
    names: dict[Layer, str] = {}
    for layer in distinct:
        taken = _label(layer) in names.values()
        names[layer] = f"{_label(layer)}_{len(names) + 1}" if taken else _label(layer)
    listed = [names[layer] for layer in model.layers]
    period = next(size for size in range(1, len(listed) + 1) if listed[size:] == listed[: len(listed) - size])
    kinds = {name: list(map(part_keys, layer)) for layer, name in names.items()}
    return {"pattern": listed[:period], "kinds": kinds}


def _dump(key: str, value: object) -> str:
    flow = None if key in ("pattern", "kinds", "prediction_layers") else False
    width = 1000 if key == "checkpoint" else 100
    return yaml.safe_dump(
        {key: value}, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=width
    )


def to_yaml(model: Model) -> str:
    """YAML that `model_from` turns back into the same model."""
    keys: dict[str, Any] = {"name": model.name, "source": model.source, "family": model.family}
    keys |= {"layers": len(model.layers), **_layer_keys(model)}
    keys["prediction_layers"] = [list(map(part_keys, layer)) for layer in model.prediction_layers]
    keys |= {key: getattr(model, key) for key in _FACTS}
    if weights := model.weights:
        totals = stated(Totals.of(weights)) | {key: getattr(weights, key) for key in WEIGHTS_SHAPE}
        keys |= {key: f"{value} B" if key.endswith("bytes") else value for key, value in totals.items()}
    text = "".join(_dump(key, value) for key, value in keys.items() if value)
    return (
        text + _ABOUT_CHECKPOINT + _dump("checkpoint", checkpoint_keys(model, weights)) if weights else text
    )
