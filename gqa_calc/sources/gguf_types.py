"""llama.cpp's file types, and the weights that `llama-quantize` would write for a model.

The rules are those of its `llama-quant.cpp`, with an importance matrix, as most published files have.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.layers import Attention, Layer, Recurrent
from gqa_calc.model import Model
from gqa_calc.sources.ggml import TENSOR_TYPES
from gqa_calc.weights import Role, Size, Sizes, Weights, total

Rule = Callable[[int, int], str | None]  # the type of the i-th of n such matrices, or None for the usual one


def _all(kind: str) -> Rule:
    return lambda i, n: kind


def _first(count: int, kind: str, rest: str | None = None) -> Rule:
    return lambda i, n: kind if i < count else rest


def _leading(divisor: int, kind: str, rest: str | None = None) -> Rule:
    return lambda i, n: kind if i < n // divisor else rest


def _sensitive(kind: str) -> Rule:
    """The first and last eighths, and every third layer between them."""
    return lambda i, n: kind if i < n // 8 or i >= 7 * n // 8 or (i - n // 8) % 3 == 2 else None


def _middle(kind: str) -> Rule:
    return lambda i, n: kind if n // 8 <= i < 7 * n // 8 else None


class GgufType(NamedTuple):
    """A mixture of tensor types: `body` for every matrix that no other field names."""

    bits: float  # a weight, over the whole of Llama 3.1 8B
    body: str
    value: Rule | None = None
    down: Rule | None = None
    up: Rule | None = None  # and the gate
    grouped_value: str | None = None  # V's type where four or more query heads share it
    query: str | None = None  # and K's
    output: str | None = None
    embedding: str | None = None
    head: str = "q6_k"
    experts: str | None = None


def _two_bit(bits: float, body: str, wider: str, output: str | None = None) -> GgufType:
    return GgufType(
        bits, body, _all(wider), _leading(8, wider), None, "q4_k", output=output, embedding=wider, head="q5_k"
    )


def _with_8_bit_ends(kind: GgufType, bits: float) -> GgufType:
    """bartowski's _L and _XL types."""
    return kind._replace(bits=bits, embedding="q8_0", head="q8_0")


_Q6_K = GgufType(6.56, "q6_k")
_Q5_K_M = GgufType(5.70, "q5_k", _sensitive("q6_k"), _sensitive("q6_k"))
_Q4_K_M = GgufType(4.89, "q4_k", _sensitive("q6_k"), _sensitive("q6_k"))
_Q3_K_L = GgufType(4.30, "q3_k", _all("q5_k"), _all("q5_k"), output="q5_k")
_Q2_K = GgufType(3.16, "q2_k", _all("q3_k"), _all("q3_k"), grouped_value="q4_k", output="q3_k")

GGUF_TYPES = {  # the best quality first
    "q8_0": GgufType(8.50, "q8_0", head="q8_0"),
    "q6_k_l": _with_8_bit_ends(_Q6_K, 6.82),
    "q6_k": _Q6_K,
    "q5_k_l": _with_8_bit_ends(_Q5_K_M, 6.03),
    "q5_k_m": _Q5_K_M,
    "q5_k_s": GgufType(5.57, "q5_k"),
    "q5_1": GgufType(6.04, "q5_1"),
    "q5_0": GgufType(5.59, "q5_0", down=_leading(8, "q5_1")),
    "q4_k_l": _with_8_bit_ends(_Q4_K_M, 5.28),
    "q4_k_m": _Q4_K_M,
    "q4_k_s": GgufType(4.67, "q4_k", _first(4, "q5_k"), _leading(8, "q5_k")),
    "iq4_nl": GgufType(4.65, "iq4_nl", grouped_value="q5_k"),
    "iq4_xs": GgufType(4.42, "iq4_xs", grouped_value="q5_k"),
    "mxfp4_moe": GgufType(8.50, "q8_0", head="q8_0", experts="mxfp4"),
    "q4_1": GgufType(5.10, "q4_1"),
    "q4_0": GgufType(4.65, "q4_0", down=_leading(8, "q4_1")),
    "q3_k_xl": _with_8_bit_ends(_Q3_K_L, 4.76),
    "q3_k_l": _Q3_K_L,
    "q3_k_m": GgufType(4.00, "q3_k", _first(2, "q5_k", "q4_k"), _leading(16, "q5_k", "q4_k"), output="q4_k"),
    "iq3_m": GgufType(3.76, "iq3_s", _all("q4_k"), _leading(8, "q4_k"), output="q4_k"),
    "iq3_s": GgufType(3.66, "iq3_s", grouped_value="q4_k"),
    "q3_k_s": GgufType(3.64, "q3_k"),
    "iq3_xs": GgufType(3.50, "iq3_s", up=_middle("iq3_xxs"), grouped_value="q4_k", query="iq3_xxs"),
    "iq3_xxs": GgufType(
        3.25, "iq3_xxs", grouped_value="q4_k", query="iq2_s", output="iq3_s", embedding="iq3_s", head="q5_k"
    ),
    "q2_k_l": _with_8_bit_ends(_Q2_K, 3.67),
    "q2_k": _Q2_K,
    "iq2_m": _two_bit(2.93, "iq2_s", "iq3_s", output="iq3_s"),
    "q2_k_s": GgufType(2.97, "q2_k", down=_leading(8, "q4_k"), grouped_value="q4_k"),
    "iq2_s": _two_bit(2.74, "iq2_xs", "iq3_s", output="iq3_s"),
    "iq2_xs": _two_bit(2.59, "iq2_xs", "q2_k"),
    "iq2_xxs": _two_bit(2.38, "iq2_xxs", "q2_k"),
    "iq1_m": _two_bit(2.15, "iq1_m", "q2_k", output="iq2_xxs"),
    "iq1_s": _two_bit(2.00, "iq1_s", "q2_k", output="iq2_xxs"),
    # For models that were trained with ternary or binary weights.
    "q2_0": GgufType(2.68, "q2_0", embedding="q4_k"),
    "tq2_0": GgufType(2.52, "tq2_0", embedding="q4_k"),
    "tq1_0": GgufType(2.19, "tq1_0", embedding="q4_k"),
    "q1_0": GgufType(1.48, "q1_0"),
}
_ALIASES = {"q3_k": "q3_k_m", "q4_k": "q4_k_m", "q5_k": "q5_k_m"}

# What a matrix takes when its rows are not whole blocks. The other I types become iq4_nl.
_FALLBACKS = {"q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0"} | dict.fromkeys(
    ("q2_0", "q2_k", "q3_k", "tq1_0", "tq2_0"), "q4_0"
)
# Families whose files hold Q, K and V as one matrix, which takes V's type.
_FUSED_QKV = {
    "bailing_moe", "bloom", "chatglm", "dbrx", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "mpt", "openelm",
    "phi3", "qwen",
}  # fmt: skip
_KEEPS_MXFP4_EXPERTS = {"gpt_oss"}  # as the checkpoint has them, in every type
_VECTORS_A_LAYER = 32  # more than any layer's norms and biases, each counted as one hidden size


def gguf_type(text: str) -> str | None:
    """The name in GGUF_TYPES, in any case and under any alias; None for other text."""
    name = text.strip().lower().replace("-", "_")
    name = _ALIASES.get(name, name)
    if name not in GGUF_TYPES and re.fullmatch(r"ud_\w+|q\d_k_xl", name):
        raise InputError(
            f"{quoted(text)} is one of Unsloth's dynamic types, which follow no rule, so only the file tells"
            " its size. Give the file, or its repository as owner/repo:QUANT, as the model."
        )
    return name if name in GGUF_TYPES else None


def quantized(model: Model, name: str) -> Weights:
    """The model's weights as a GGUF file of this type holds them. Such a file has no tower."""
    canonical, weights = gguf_type(name), model.weights
    if canonical is None:
        raise InputError(f"{quoted(name)} is not a GGUF type.{did_you_mean(name, GGUF_TYPES)}")
    if weights is None:
        raise InputError(f"The weights of {model.name} are not known; give their size, such as 20GiB.")
    quantizer = _Quantizer(model, weights, GGUF_TYPES[canonical])
    predicting = (model.layers[-1],) * len(weights.prediction_layers)
    layers = quantizer.layers((*model.layers, *predicting), (*weights.layers, *weights.prediction_layers))
    return replace(
        weights,
        layers=layers[: len(model.layers)],
        prediction_layers=layers[len(model.layers) :],
        outside=quantizer.outside(),
        quantization=canonical,
        estimated=True,
    )


def resized(model: Model, label: str | None, size_bytes: int) -> Weights:
    """The weights of a file of this size, shared among layers and roles as its nearest type shares them."""
    name = (label or "").removeprefix("ud-")
    nearest = next(
        (each for each in (name, name.removesuffix("_xl"), f"{name}_moe") if each in GGUF_TYPES | _ALIASES),
        "q8_0",
    )
    shape = quantized(model, nearest)
    groups = (*shape.layers, shape.outside, *shape.prediction_layers)
    kept = total(groups, Role.EXPERTS).stored_bytes if model.family in _KEEPS_MXFP4_EXPERTS else 0
    if kept >= size_bytes:
        kept = 0
    scale = (size_bytes - kept) / max(total(groups).stored_bytes - kept, 1)

    def scaled(sizes: Sizes) -> Sizes:
        return {
            role: size
            if kept and role == Role.EXPERTS
            else Size(size.parameters, round(size.stored_bytes * scale))
            for role, size in sizes.items()
        }

    return replace(
        shape,
        layers=tuple(map(scaled, shape.layers)),
        outside=scaled(shape.outside),
        prediction_layers=tuple(map(scaled, shape.prediction_layers)),
        quantization=label,
        estimated=False,
    )


class _Matrix(NamedTuple):
    role: Role
    values: int
    row: int | None  # its length, where that is known
    kind: str | None = None  # None for the body's type

    def stored_bytes(self, body: str) -> int:
        kind = self.kind or body
        if self.row and self.row % TENSOR_TYPES[kind].values:
            kind = _FALLBACKS.get(kind, "iq4_nl") if self.row % 32 == 0 else "f16"
        return TENSOR_TYPES[kind].size_bytes(self.values)


class _Quantizer:
    """Splits each role into the matrices that llama.cpp tells apart, and gives each its type."""

    def __init__(self, model: Model, weights: Weights, mixture: GgufType) -> None:
        self.model, self.weights, self.mixture, self.width = model, weights, mixture, model.hidden_size or 0

    def layers(self, layers: tuple[Layer, ...], sizes: tuple[Sizes, ...]) -> tuple[Sizes, ...]:
        with_value = [index for index, layer in enumerate(layers) if any(map(_has_value_matrix, layer))]
        values = {index: self._value_type(place, len(with_value)) for place, index in enumerate(with_value)}
        return tuple(
            self._sum(
                held,
                *self._mixer(layer, held, values.get(index)),
                *self._mlps(held, index, len(layers)),
                *self._replicated(held),
            )
            for index, (layer, held) in enumerate(zip(layers, sizes, strict=True))
        )

    def outside(self) -> Sizes:
        held: Sizes = {role: size for role, size in self.weights.outside.items() if role != Role.TOWER}
        is_ragged = self.width % TENSOR_TYPES[self.mixture.body].values or self.model.family == "falcon"
        head = "q8_0" if is_ragged else self.mixture.head
        embedding = head if self.weights.tied_embeddings else self.mixture.embedding
        return self._sum(
            held,
            _Matrix(Role.EMBEDDING, _count(held, Role.EMBEDDING), self.width, embedding),
            _Matrix(Role.HEAD, _count(held, Role.HEAD), self.width, head),
            *self._replicated(held),
        )

    def _sum(self, held: Sizes, *matrices: _Matrix) -> Sizes:
        """Whatever of a role the matrices leave has the body's type, and rows of the hidden size."""
        values, stored = Counter[Role](), Counter[Role]()
        for matrix in matrices:
            values[matrix.role] += matrix.values
            stored[matrix.role] += matrix.stored_bytes(self.mixture.body)
        for role, size in held.items():
            rest = _Matrix(role, size.parameters - values[role], self.width)
            stored[role] += rest.stored_bytes(self.mixture.body)
        return {role: Size(size.parameters, stored[role]) for role, size in held.items()}

    def _value_type(self, index: int, count: int) -> str | None:
        mixture, attention = self.mixture, self.model.attention
        group = attention[0].query_heads // attention[0].kv_heads if attention else 1
        is_two_bit = mixture.body.startswith(("iq1", "iq2"))
        if mixture.grouped_value and (group >= 4 or (is_two_bit and self.weights.experts >= 4)):
            kind = mixture.grouped_value
        else:
            kind = _apply(mixture.value, index, count) or mixture.body
        if is_two_bit:
            return kind
        if self.weights.experts == 8:
            return "q8_0"
        is_70b = len(self.model.layers) == 80 and self.width == 8192 and group > 1
        return "q5_k" if is_70b and kind in ("q3_k", "q4_k") else kind

    def _mixer(self, layer: Layer, held: Sizes, value_type: str | None) -> Iterator[_Matrix]:
        left, mixture = _count(held, Role.ATTENTION), self.mixture
        query_type = value_type if self.model.family in _FUSED_QKV else mixture.query
        for part in layer:
            if isinstance(part, Attention):
                row = part.query_heads * part.v_dim
                output = min(left, self.width * row or left // 2)
                query = min(left - output, output * part.head_dim // part.v_dim)
                left -= output + query
                yield _Matrix(Role.ATTENTION, output, row, mixture.output)
                yield _Matrix(Role.ATTENTION, query, self.width, query_type)
                value = _count(held, Role.KV) * part.v_dim // (part.head_dim + part.v_dim)
                key_type = value_type if self.weights.experts == 8 else query_type
                yield _Matrix(Role.KV, value, self.width, value_type)
                yield _Matrix(Role.KV, _count(held, Role.KV) - value, self.width, key_type)
                break
        for part in layer:
            if isinstance(part, Recurrent):
                output = min(left, self.width * part.inner_dim)
                yield _Matrix(Role.ATTENTION, output, part.inner_dim)
                if part.mixer == "delta_net":
                    qkv = min(left - output, self.width * part.conv_channels())
                    yield _Matrix(Role.ATTENTION, qkv, self.width, value_type)
            elif part.kind == "latent":  # its output projection is about two thirds of what is sliced
                yield _Matrix(Role.ATTENTION, left * 2 // 3, None, mixture.output)

    def _mlps(self, held: Sizes, index: int, count: int) -> Iterator[_Matrix]:
        weights, mixture = self.weights, self.mixture
        routed, dense = _count(held, Role.EXPERTS), _count(held, Role.MLP)
        down, up = _apply(mixture.down, index, count), _apply(mixture.up, index, count)
        if routed:
            one_matrix = self.width * (weights.expert_width or 0) * weights.experts
        else:
            one_matrix = self.width * (weights.mlp_width or 0)
        matrices = 2 if (routed or dense) < 2.5 * one_matrix else 3  # without a gate, or with one
        kept = "mxfp4" if self.model.family in _KEEPS_MXFP4_EXPERTS else mixture.experts
        yield _Matrix(Role.EXPERTS, routed // matrices, weights.expert_width, kept or down)
        yield _Matrix(Role.EXPERTS, routed - routed // matrices, self.width, kept or up)
        units = dense // (matrices * self.width) // 16 * 16 if self.width else None  # less its biases
        yield _Matrix(Role.MLP, dense // matrices, units, down)
        yield _Matrix(Role.MLP, dense - dense // matrices, self.width, up)

    def _replicated(self, held: Sizes) -> Iterator[_Matrix]:
        """Routers and norms stay in float32."""
        router = self.width * self.weights.experts if Role.EXPERTS in held else 0
        values = _count(held, Role.REPLICATED)
        has_matrices = values > router + _VECTORS_A_LAYER * self.width
        yield _Matrix(Role.REPLICATED, router if has_matrices else values, None, "f32")


def _has_value_matrix(part: object) -> bool:
    return isinstance(part, Attention) or (isinstance(part, Recurrent) and part.mixer == "delta_net")


def _apply(rule: Rule | None, index: int, count: int) -> str | None:
    return rule(index, count) if rule else None


def _count(held: Sizes, role: Role) -> int:
    return held[role].parameters if role in held else 0
