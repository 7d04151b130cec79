"""A model file's `checkpoint` key: the weights by layer and role, and the shape that they were counted for.

It is written as `key=value` words, so that it is short, and a search and replace on the keys above misses it.
"""

from collections.abc import Mapping
from itertools import groupby
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from gqa_calc.errors import InputError, either, quoted
from gqa_calc.layers import Layer
from gqa_calc.model import MAX_LAYERS, Model, layer_count
from gqa_calc.sources.part_yaml import part_from, part_keys
from gqa_calc.units import parse_count
from gqa_calc.weights import Role, Size, Sizes, Weights

MODEL_SHAPE = ("max_seq", "hidden_size", "vocab_size")
WEIGHTS_SHAPE = ("experts", "active_experts", "mlp_width", "expert_width", "tied_embeddings")
_MAX_DIGITS = 18

Lines = Annotated[list[str], Field(max_length=MAX_LAYERS)]


class CheckpointKeys(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    at: str | None = None  # the source that holds it
    quantization: str | None = None
    shape: str = ""
    outside: str = ""
    blocks: Lines  # a layer's weights, then its parts, with semicolons between
    order: str  # the block of each layer: `0*3 1*58`
    predictors: Lines = []  # the prediction layers' weights


def checkpoint_from(keys: CheckpointKeys) -> Model:
    blocks = [_block(line) for line in keys.blocks]
    listed: list[tuple[Sizes, Layer]] = []
    for run in keys.order.split():
        number, _, times = run.partition("*")
        if (index := _number(number)) >= len(blocks):
            raise InputError(f"order names block {index}, which blocks lacks.")
        listed += [blocks[index]] * layer_count(_number(times or "1"))
        layer_count(len(listed))
    shape: dict[str, Any] = {key: parse_count(value) for key, value in _words(keys.shape).items()}
    if unknown := set(shape).difference(MODEL_SHAPE, WEIGHTS_SHAPE, ["passes"]):
        raise InputError(f"{quoted(min(unknown))} is not a key of shape.")
    facts = {key: shape.pop(key) for key in MODEL_SHAPE if key in shape}
    weights = Weights(
        layers=tuple(sizes for sizes, _ in listed),
        outside=_sizes(keys.outside),
        prediction_layers=tuple(map(_sizes, keys.predictors)),
        tied_embeddings=bool(shape.pop("tied_embeddings", False)),
        quantization=keys.quantization,
        **shape,
    )
    if not weights.parameters > weights.of(Role.TOWER).parameters or not weights.stored_bytes:
        raise InputError("it counts no weights; show the model again, or remove the key.")
    return Model(
        name="", layers=tuple(layer for _, layer in listed), weights=weights, source=keys.at, **facts
    )


def checkpoint_keys(model: Model, weights: Weights) -> dict[str, Any]:
    shape = {key: getattr(model, key) for key in MODEL_SHAPE}
    shape |= {key: getattr(weights, key) for key in WEIGHTS_SHAPE}
    shape["passes"] = weights.passes if weights.passes > 1 else None
    lines = [
        "; ".join([_sizes_line(sizes), *(_line(part_keys(part)) for part in layer)])
        for sizes, layer in zip(weights.layers, model.layers, strict=True)
    ]
    numbers = {line: number for number, line in enumerate(dict.fromkeys(lines))}
    runs = [(numbers[line], len(list(run))) for line, run in groupby(lines)]
    keys = {
        "at": model.source,
        "quantization": weights.quantization,
        "shape": _line({key: int(value) for key, value in shape.items() if value}),
        "outside": _sizes_line(weights.outside),
        "blocks": list(numbers),
        "order": " ".join(f"{number}*{times}" if times > 1 else str(number) for number, times in runs),
        "predictors": [_sizes_line(sizes) for sizes in weights.prediction_layers],
    }
    return {key: value for key, value in keys.items() if value}


def _line(keys: Mapping[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items())


def _words(line: str) -> dict[str, str]:
    return {key: value for key, _, value in (word.partition("=") for word in line.split())}


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS):
        raise InputError(f"{quoted(text)} is not a whole number; show the model again, or remove the key.")
    return int(text)


def _sizes_line(sizes: Sizes) -> str:
    """Each role's parameters, and after a slash its bytes where they are not 2 a parameter."""
    words: dict[str, object] = {}
    for role in filter(sizes.__contains__, Role):
        parameters, stored = sizes[role]
        words[role.value] = parameters if stored == 2 * parameters else f"{parameters}/{stored}"
    return _line(words)


def _sizes(line: str) -> Sizes:
    sizes = {}
    for name, text in _words(line).items():
        if name not in list(Role):
            raise InputError(f"{quoted(name)} is not a role; the roles are {either(Role)}.")
        parameters, _, stored = text.partition("/")
        sizes[Role(name)] = Size(_number(parameters), _number(stored) if stored else 2 * _number(parameters))
    return sizes


def _block(line: str) -> tuple[Sizes, Layer]:
    sizes, *parts = line.split(";")
    return _sizes(sizes), tuple(part_from(_words(part)) for part in parts)
