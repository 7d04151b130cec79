"""The layer and the role of each tensor in a transformers checkpoint, from its name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gqa_calc.model import Model
from gqa_calc.weights import Piece, Role, Size, Sizes, Weights

Tensors = Sequence[tuple[str, int, int]]  # a name, its values and its bytes

_LAYER = re.compile(r"(?:^|\.)(?:layers|h|blocks?)\.(\d{1,4})\.")
_MASK = re.compile(r"\.(attn|attention)\.(masked_)?bias$")  # GPT-2's and NeoX's stored masks
_TOWER = re.compile(r"vis(ion|ual)|audio|projector|resampler|talker|token2wav|code2wav|(^|\.)(vpm|encoder)\.")
_TABLE = re.compile(r"embed|wte|wpe|(^|\.)shared\.weight")
_HEAD = re.compile(r"lm_head|embed_out|output_layer|shared_head\.head|^(head|output)\.")
_IN_LAYER = {  # the first that matches
    Role.EXPERTS: r"(?<!shared_)experts\.|switch_mlp|block_sparse_moe\.(in|out)put_linear|\.moe\.\w+_proj",
    Role.REPLICATED: r"norm|\.ln_|index|compress|_a_proj|\.w(q_a|kv)\.|router|\.(shared_expert_)?gate\.",
    Role.KV: r"\.([kv]_proj|w[kv]|key|value)\.",
    Role.MLP: r"mlp|ffn|feed_forward|shared_expert|\.fc\d|mixer\.(up|down)_proj",
    Role.EMBEDDING: r"embed",
}


def weights_of(tensors: Tensors, model: Model, experts: dict[str, int]) -> Weights | None:
    """The bytes that an engine loads. Quantised tensors are packed, so the config counts parameters."""
    counted = model.weights
    pieces = list(_pieces(tensors, model))
    if not pieces:
        return None
    stored = Weights.gather(pieces, model.layers, **experts)
    if not counted:
        return replace(stored, tied_embeddings=Role.HEAD not in stored.outside)
    return replace(
        counted,
        layers=tuple(map(_with_counts, stored.layers, counted.layers)),
        outside=_with_counts(stored.outside, counted.outside),
        prediction_layers=stored.prediction_layers,
        estimated=False,
    )


def _with_counts(stored: Sizes, counted: Sizes) -> Sizes:
    sizes = {role: Size(size.parameters, 0) for role, size in counted.items()}
    for role, size in stored.items():
        sizes[role] = Size(counted.get(role, size).parameters, size.stored_bytes)
    return sizes


def _pieces(tensors: Tensors, model: Model) -> Iterator[Piece]:
    """Without masks, a tied head's copy, or the prediction layers' copies of the embedding and the head."""
    count = len(model.layers)
    is_tied = (
        model.weights and model.weights.tied_embeddings and any(_TABLE.search(name) for name, *_ in tensors)
    )
    for name, *size in tensors:
        numbered = _LAYER.search(name)
        index = int(numbered[1]) if numbered else 0
        if _MASK.search(name):
            continue
        if _TOWER.search(name):
            yield Piece(None, Role.TOWER, *size)
        elif "mtp" in name or index >= count:
            if not re.search(r"embed_tokens|\.emb\.", name) and not _HEAD.search(name):
                yield Piece(index if index >= count else count + index, _role(name), *size)
        elif numbered:
            yield Piece(index, _role(name), *size)
        elif _HEAD.search(name):
            if not is_tied:
                yield Piece(None, Role.HEAD, *size)
        else:
            yield Piece(None, Role.EMBEDDING if _TABLE.search(name) else Role.REPLICATED, *size)


def _role(name: str) -> Role:
    return next((role for role, pattern in _IN_LAYER.items() if re.search(pattern, name)), Role.ATTENTION)
