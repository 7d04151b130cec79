"""Lookup tables beside the token embedding, for n-grams or for each layer. llama.cpp keeps them as one."""

from dataclasses import replace

from gqa_calc.model import Model
from gqa_calc.units import GIB
from gqa_calc.weights import Role, Weights, total, without

_READ_LAZILY = ("gemma4_text", "qwen4_exp_text")
_LAZY_FROM_BYTES = 4 * GIB


def on_disk_bytes(model: Model) -> int:
    """Those of a table so large that its rows are read from the file as they are needed."""
    if not model.weights or model.family not in _READ_LAZILY:
        return 0
    tables = model.weights.of(Role.EMBEDDING)
    for_tokens = (model.vocab_size or 0) * (model.hidden_size or 0)
    size = tables.stored_bytes * (tables.parameters - for_tokens) // (tables.parameters or 1)
    return size if for_tokens and size > _LAZY_FROM_BYTES else 0


def in_memory(model: Model) -> Weights:
    """The weights without what stays on disk, and with any other table beside the token embedding."""
    weights, on_disk = model.weights, on_disk_bytes(model)
    assert weights
    if not on_disk and not total(weights.layers, Role.EMBEDDING).parameters:
        return weights
    tables = weights.of(Role.EMBEDDING)
    return replace(
        weights,
        layers=tuple(without(sizes, Role.EMBEDDING) for sizes in weights.layers),
        outside={**weights.outside, Role.EMBEDDING: tables.times(1 - on_disk / tables.stored_bytes)},
    )
