"""The model YAML format, read and written. docs/models.md describes it."""

from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field, TypeAdapter, ValidationError

from gqa_calc.errors import InputError, did_you_mean, either, quoted
from gqa_calc.layers import KINDS, Attention, Indexer, Latent, Layer, Part, Recurrent
from gqa_calc.model import MAX_LAYERS, Model, layer_count
from gqa_calc.sources.files import read_yaml, reading
from gqa_calc.sources.schema import Count, CountOrZero, Document, Size, complaint, parsed_by
from gqa_calc.sources.totals import Totals
from gqa_calc.units import parse_count, parse_parameters

Parameters = Annotated[int, parsed_by(parse_parameters)]
PartKeys = Annotated[dict[str, str], Field(max_length=16)]
_FLAT_KEYS = ("query_heads", "kv_heads", "head_dim", "value_dim", "window")
_FACTS = ("max_seq", "hidden_size", "vocab_size")


class ModelFile(Document):
    name: str | None = None
    source: str | None = None
    family: str | None = None
    layers: Count
    query_heads: Count | None = None
    kv_heads: Count | None = None
    head_dim: Count | None = None
    value_dim: Count | None = None
    window: Count | None = None
    pattern: Annotated[list[str], Field(min_length=1, max_length=MAX_LAYERS)] | None = None
    kinds: dict[str, Annotated[list[PartKeys], Field(max_length=8)]] | None = None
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

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


def read_model(path: Path) -> Model:
    with reading(path):
        file = ModelFile.check(read_yaml(path))
        weights = file.given(*(field.name for field in fields(Totals)))
        if weights and not file.parameters:
            raise InputError(f"{next(iter(weights))} needs the key parameters beside it; add it.")
        if file.stored_bytes is not None and 16 * file.stored_bytes < (file.parameters or 0):
            raise InputError(
                "stored_bytes is too few for the parameters; B is bytes there, so write GB or GiB."
            )
        model = Model(
            name=file.name or path.stem,
            layers=_mixed_layers(file) if file.kinds or file.pattern else _plain_layers(file),
            **file.given("source", "family", *_FACTS),
        )
        return replace(model, weights=Totals(**weights).spread(model)) if weights else model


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
            kinds[name] = tuple(map(_part, parts))
    return tuple(kinds[pattern[index % len(pattern)]] for index in range(layer_count(file.layers)))


_adapters: dict[type[Part], TypeAdapter[Part]] = {}


def _part(keys: dict[str, str]) -> Part:
    if (kind := KINDS.get(keys.get("kind", ""))) is None:
        raise InputError(f"each entry needs a kind: {either(KINDS)}.")
    types = {field.name: field.type for field in fields(kind)}
    values: dict[str, object] = {}
    for key, text in keys.items():
        with reading(key):
            if key != "kind":
                values[key] = parse_count(text, least=0) if types.get(key) in (int, int | None) else text
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    try:
        return _adapters[kind].validate_python(values, extra="forbid")
    except ValidationError as error:
        raise complaint(error, types) from None


def _stated(record: Part | Totals) -> dict[str, Any]:
    """The fields that are not at their defaults, the required ones first."""
    ordered = sorted(fields(record), key=lambda field: field.default is not MISSING)
    return {field.name: value for field in ordered if (value := getattr(record, field.name)) != field.default}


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
    if type(first) is Attention and set(_stated(first)) <= set(_FLAT_KEYS):
        return _stated(first)
    names: dict[Layer, str] = {}
    for layer in distinct:
        taken = _label(layer) in names.values()
        names[layer] = f"{_label(layer)}_{len(names) + 1}" if taken else _label(layer)
    listed = [names[layer] for layer in model.layers]
    period = next(size for size in range(1, len(listed) + 1) if listed[size:] == listed[: len(listed) - size])
    kinds = {name: [{"kind": part.kind, **_stated(part)} for part in layer] for layer, name in names.items()}
    return {"pattern": listed[:period], "kinds": kinds}


def to_yaml(model: Model) -> str:
    """YAML that `read_model` turns back into the same model."""
    keys = {"name": model.name, "source": model.source, "family": model.family, "layers": len(model.layers)}
    keys |= _layer_keys(model) | {key: getattr(model, key) for key in _FACTS}
    if model.weights:
        keys |= {
            key: f"{value} B" if key.endswith("bytes") else value
            for key, value in _stated(Totals.of(model.weights)).items()
        }
    return "".join(
        yaml.safe_dump({key: value}, default_flow_style=None if key in ("pattern", "kinds") else False,
                       sort_keys=False, allow_unicode=True, width=100)
        for key, value in keys.items()
        if value is not None
    )  # fmt: skip
