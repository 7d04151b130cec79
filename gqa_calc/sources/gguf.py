"""A GGUF file as a Model, and the other quantisations beside it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from gqa_calc.errors import InputError, quoted
from gqa_calc.layers import Layer, Rows
from gqa_calc.model import Model
from gqa_calc.sources import gguf_files
from gqa_calc.sources.config.families import gguf_architecture
from gqa_calc.sources.config.values import Config
from gqa_calc.sources.files import reading
from gqa_calc.sources.ggml import FILE_TYPES, TENSOR_TYPES
from gqa_calc.sources.gguf_header import read_header
from gqa_calc.sources.gguf_layers import Architecture, read_layers
from gqa_calc.sources.gguf_types import resized
from gqa_calc.sources.location import Location
from gqa_calc.weights import Piece, Role, Size, Weights

_IN_LAYER = {  # the first that matches
    Role.EXPERTS: r"_(ch)?exps|ffn_(gate|up|down)\.\d",
    Role.REPLICATED: r"norm|ffn_gate_inp|exp_probs|indexer|compressor|attn_(q_a|kv_a_mqa|kv)\.|hc_",
    Role.KV: r"attn_[kv]\.",
    Role.MLP: r"ffn_",
}
_OUTSIDE = {
    Role.TOWER: r"^(v|a|mm)\.",  # Ollama keeps some towers in the model's own file
    Role.HEAD: r"^output\.",
    Role.EMBEDDING: r"embd",
}


def read_gguf(location: Location, file: str, *, assume_plain: bool = False) -> Model:
    """With the tower that llama.cpp or Ollama would load beside it."""
    return _with_projector(_read(location, file, assume_plain), location, file)


def read_quantizations(location: Location, file: str, *, assume_plain: bool = False) -> list[Model]:
    """Every whole quantisation of the model in this file, the largest first. Only its header is read."""
    files, read = location.files, _read(location, file, assume_plain)
    sizes = {
        name: sum(files[split] for split in gguf_files.splits(name))
        for name in gguf_files.models(files)
        if gguf_files.model_name(name) == gguf_files.model_name(file)
        and all(split in files for split in gguf_files.splits(name))
    }
    if not read.weights:
        return []
    header_bytes = sizes[file] - read.weights.with_prediction_layers().stored_bytes
    if header_bytes < 0:  # a header saved alone says nothing of the other files
        return []
    found = []
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        label = (gguf_files.label(name) or "").lower() or None
        if name == file:
            found.append(_with_projector(read, location, name))
        elif sizes[name] - header_bytes > read.weights.parameters // 8 and not gguf_files.is_retired(name):
            weights = resized(read, label, sizes[name] - header_bytes)
            model = replace(read, weights=weights, source=location.source(name))
            found.append(_with_projector(model, location, name))
    return found


def _read(location: Location, file: str, assume_plain: bool) -> Model:
    names = gguf_files.splits(file)
    headers = location.read_each(names, read_header)
    keys, source = headers[0]["keys"], location.source(names[0])
    with reading(source):
        name = keys.get("general.architecture")
        arch = gguf_architecture(str(name))
        if name == "clip" or keys.get("general.type") in ("adapter", "imatrix"):
            raise InputError(
                "this is a tower, an adapter or an importance matrix; give the model's own file."
            )
        if arch is None and not assume_plain:
            raise InputError(
                f"the architecture {quoted(name)} is not one that gqa-calc has checked. Give the model's"
                " config.json or hub id instead, or pass --assume-plain for the plain formula."
            )
        if keys.get("split.count", 0) not in (0, len(headers)):
            raise InputError(
                "this is one of several splits; keep their names, such as NAME-00001-of-00003.gguf."
            )
        config = Config({key.removeprefix(f"{name}."): value for key, value in keys.items()})
        layers = read_layers(config, Architecture(*arch or ()))
        tokens = keys.get("tokenizer.ggml.tokens")
        tensors = [tensor for header in headers for tensor in header["tensors"]]
        return Model(
            name=_title(keys.get("general.name"), names[0]),
            layers=layers,
            prediction_layers=_prediction_layers(config, layers),
            max_seq=config.optional("context_length"),
            family=arch[0] if arch else None,
            hidden_size=config.optional("embedding_length"),
            vocab_size=(tokens["length"] if isinstance(tokens, dict) else 0) or config.optional("vocab_size"),
            weights=_weights(config, tensors, layers, gguf_files.label(file)),
            source=source,
            notes=() if arch else ("Assumed plain: the architecture's own layout has not been checked.",),
        )


def _title(stated: object, file: str) -> str:
    """A file that was converted from the hub's cache states its commit as its name."""
    return (
        PurePosixPath(file).stem if not stated or re.fullmatch("[0-9a-f]{40}", str(stated)) else str(stated)
    )


def _prediction_layers(config: Config, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """Each attends as the model's last attention layer does."""
    attending = [layer[0] for layer in layers if layer and isinstance(layer[0], Rows)]
    count = min(config.optional("nextn_predict_layers") or 0, len(layers))
    return ((attending[-1],),) * count if attending else ()


def _weights(
    config: Config, tensors: list[Any], layers: tuple[Layer, ...], label: str | None
) -> Weights | None:
    if not any(values for _, values, _ in tensors) or not all(kind for *_, kind in tensors):
        return None
    file_type = config.get("general.file_type")
    stated_type = FILE_TYPES.get(file_type) if type(file_type) is int else None
    experts, dense_width = config.optional("expert_count") or 0, _largest(config, "feed_forward_length")
    return Weights.gather(
        _pieces(tensors, len(layers)),
        layers,
        experts=experts,
        active_experts=min(_largest(config, "expert_used_count") or 0, experts),
        passes=config.optional("num_loops") or 1,
        mlp_width=dense_width,
        expert_width=(_largest(config, "expert_feed_forward_length") or dense_width) if experts else None,
        tied_embeddings=all(name != "output.weight" for name, *_ in tensors),
        quantization=label.lower() if label else stated_type,
    )


def _largest(config: Config, key: str) -> int | None:
    """Of a key that is one number or one for each layer."""
    if isinstance(config.get(key), list):
        return max(config.counts(key), default=0) or None
    return config.optional(key)


def _pieces(tensors: list[Any], count: int) -> Iterator[Piece]:
    for name, values, kind in tensors:
        if block := re.match(r"blk\.(\d{1,4})\.", name):
            index, roles, otherwise = int(block[1]), _IN_LAYER, Role.ATTENTION
        elif name.startswith("mtp."):  # as Ollama's own converter names a prediction layer
            index, roles, otherwise = count, _IN_LAYER, Role.ATTENTION
        else:
            index, roles, otherwise = None, _OUTSIDE, Role.REPLICATED
        role = next((role for role, pattern in roles.items() if re.search(pattern, name)), otherwise)
        yield Piece(index, role, values, TENSOR_TYPES[kind].size_bytes(values))


def _with_projector(model: Model, location: Location, file: str) -> Model:
    if not location.brings_projector or not model.weights:
        return model
    if not (projector := gguf_files.projector(location.files, file)):
        return model
    size = location.files[projector]
    tower = Size(size * 8 // (gguf_files.bits(projector) or 16), size)
    return replace(model, weights=model.weights.with_tower(tower))
