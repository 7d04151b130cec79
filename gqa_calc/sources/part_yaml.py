"""One part of a layer, from a model file's keys and back."""

from dataclasses import MISSING, fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gqa_calc.errors import InputError, either
from gqa_calc.layers import KINDS, Part
from gqa_calc.sources.files import reading
from gqa_calc.sources.schema import complaint, heads_or_layers
from gqa_calc.units import parse_count

_adapters: dict[type[Part], TypeAdapter[Part]] = {}


def part_from(keys: dict[str, str]) -> Part:
    if (kind := KINDS.get(keys.get("kind", ""))) is None:
        raise InputError(f"each entry needs a kind: {either(KINDS)}.")
    types = {field.name: field.type for field in fields(kind)}
    values: dict[str, Any] = {key: text for key, text in keys.items() if key != "kind"}
    for key, text in values.items():
        if types.get(key) in (int, int | None):
            with reading(key):
                is_small = key.endswith(("heads", "head_dim", "value_dim"))
                values[key] = heads_or_layers(text) if is_small else parse_count(text, least=0)
    is_complete = {field.name for field in fields(kind) if field.default is MISSING} <= values.keys()
    if is_complete and all(type(value) is int for value in values.values()):  # nothing is left to check
        return kind(**values)
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    try:
        return _adapters[kind].validate_python(values, extra="forbid")
    except ValidationError as error:
        raise complaint(error, types) from None


def stated(record: Any) -> dict[str, Any]:
    """A dataclass's fields that are not at their defaults, the required ones first."""
    ordered = sorted(fields(record), key=lambda field: field.default is not MISSING)
    return {field.name: value for field in ordered if (value := getattr(record, field.name)) != field.default}


def part_keys(part: Part) -> dict[str, Any]:
    return {"kind": part.kind, **stated(part)}
