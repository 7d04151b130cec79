"""The layer and the role of each tensor in a transformers checkpoint, from its name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gqa_calc.layers import CrossAttention, Heads
from gqa_calc.model import Model
from gqa_calc.sources.safetensors_header import Tensor
from gqa_calc.weights import Piece, Role, Size, Sizes, Weights

_LAYER = re.compile(r"(?:^|\.)(?:layers|h|blocks?)\.(\d{1,4})\.")
_MASK = re.compile(r"\.(attn|attention)\.(masked_)?bias$")  # GPT-2's and NeoX's stored masks
_TOWER = re.compile(r"vis(ion|ual)|audio|projector|resampler|(^|\.)(vpm|apm|vit|sam_model|mlp1)\.")
_SPEAKS = re.compile(r"^(talker|token2wav|code2wav|tts)\.")  # engines that write text do not load these
_TABLE = re.compile(r"embed|wte|wpe|(^|\.)shared\.weight")
_HEAD = re.compile(r"lm_head|embed_out|output_layer|shared_head\.head|^(head|output)\.")
_IN_LAYER = {  # the first that matches
    Role.EXPERTS: r"(?<!shared_)experts\.|switch_mlp|block_sparse_moe\.(in|out)put_linear|\.moe\.\w+_proj",
    Role.REPLICATED: r"norm|\.ln_|index|compress|(q|kv)_a_proj|\.(wq_a|wkv|kv_proj)\.|router"
    r"|\.(shared_expert_)?gate\.|per_layer_|hyper_connection",
    Role.KV: r"\.([kv]_proj|w[kv]|key|value)\.",
    Role.MLP: r"mlp|ffn|feed_forward|shared_expert|\.fc\d|mixer\.(up|down)_proj",
    Role.EMBEDDING: r"embed",
}
_PACKED = {"I32": 8, "U32": 8, "I16": 4, "U8": 2}  # values in one element, if each has 4 bits


def weights_of(tensors: Sequence[Tensor], model: Model, experts: dict[str, int]) -> Weights | None:
    """The bytes that an engine loads. Quantised tensors are packed, so the config's count of them stays."""
    counted = model.weights
    stored = Weights.gather(_pieces(tensors, model), model.layers, **experts)
    if not stored.stored_bytes:
        return None
    if not counted:
        is_packed = (
            any(tensor.dtype in _PACKED for tensor in tensors) and stored.stored_bytes < stored.parameters
        )
        return replace(
            stored,
            tied_embeddings=Role.HEAD not in stored.outside,
            quantization="other" if is_packed else None,
        )
    if counted.quantization:
        layers = tuple(map(_with_counts, stored.layers, counted.layers))
        stored = replace(stored, layers=layers, outside=_with_counts(stored.outside, counted.outside))
    return replace(
        counted,
        layers=stored.layers,
        outside=stored.outside,
        prediction_layers=stored.prediction_layers,
        estimated=False,
    )


def _with_counts(stored: Sizes, counted: Sizes) -> Sizes:
    sizes = {role: Size(size.parameters, 0) for role, size in counted.items()}
    for role, size in stored.items():
        sizes[role] = Size(counted.get(role, size).parameters, size.stored_bytes)
    return sizes


def _pieces(tensors: Sequence[Tensor], model: Model) -> Iterator[Piece]:
    """Without masks, a tied head's copy, or the prediction layers' copies of the embedding and the head."""
    count = len(model.layers)
    has_table = any(_TABLE.search(tensor.name) for tensor in tensors)
    is_tied = has_table and model.weights and model.weights.tied_embeddings
    has_encoder = any(isinstance(part, CrossAttention) for part in model.parts)
    attends_twice = any(".self_attn.1." in tensor.name for tensor in tensors)
    stride = 2 if attends_twice else 1
    for name, values, size_bytes, dtype in tensors:
        size = (values * _PACKED.get(dtype, 1), size_bytes)
        numbered = _LAYER.search(name)
        index = stride * int(numbered[1]) if numbered else 0
        if _MASK.search(name) or _SPEAKS.search(name):
            continue
        if _TOWER.search(name) or (has_encoder and "encoder." in name):
            yield Piece(None, Role.TOWER, *size)
        elif "mtp" in name or index >= count:
            if not re.search(r"embed_tokens|\.emb\.", name) and not _HEAD.search(name):
                yield Piece(index if index >= count else count + index, _role(name), *size)
        elif numbered:
            role = _role(name)
            has_groups = any(isinstance(part, Heads) for part in model.layers[index])
            yield Piece(index, Role.ATTENTION if role is Role.KV and not has_groups else role, *size)
        elif not _HEAD.search(name):
            yield Piece(None, Role.EMBEDDING if _TABLE.search(name) else Role.REPLICATED, *size)
        elif not is_tied:
            yield Piece(None, Role.HEAD, *size)


def _role(name: str) -> Role:
    return next((role for role, pattern in _IN_LAYER.items() if re.search(pattern, name)), Role.ATTENTION)
