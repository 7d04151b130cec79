"""The bytes of a model's layers in one mixture of tensor types, matrix by matrix."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gqa_calc.layers import Attention, Layer, Recurrent
from gqa_calc.model import Model
from gqa_calc.sources.ggml import TENSOR_TYPES
from gqa_calc.weights import Role, Size, Sizes, Weights

Rule = Callable[[int, int], str | None]  # the type of the i-th of n such matrices, or None for the usual one


# What a matrix takes when its rows are not whole blocks. The other I types become iq4_nl.
_FALLBACKS = {"q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0"} | dict.fromkeys(
    ("q2_0", "q2_k", "q3_k", "tq1_0", "tq2_0"), "q4_0"
)
# Families whose files hold Q, K and V as one matrix. They were published before it took V's type.
_FUSED_QKV = {
    "bailing_moe", "bloom", "chatglm", "dbrx", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "mpt", "openelm",
    "phi3", "qwen",
}  # fmt: skip
KEEPS_MXFP4_EXPERTS = {"gpt_oss"}  # as the checkpoint has them, in every type
_SPARED = {"glm5_next_text"}  # their gates, indexers and latents' projections stay in 16 bits
_VECTORS_A_LAYER = 32  # more than any layer's norms and biases, each counted as one hidden size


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
    fused: str | None = None  # Q, K and V as one matrix
    embedding: str | None = None
    head: str = "q6_k"
    experts: str | None = None
    # Where these are None, `down`, `up` and `query` decide.
    experts_down: Rule | None = None
    shared_experts: Rule | None = None
    key: str | None = None
    mixer: Rule | None = None  # Q, and a recurrent layer's output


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


class Quantizer:
    """Splits each role into the matrices that llama.cpp tells apart, and gives each its type."""

    def __init__(self, model: Model, weights: Weights, mixture: GgufType) -> None:
        self.model, self.weights, self.mixture, self.width = model, weights, mixture, model.hidden_size or 0

    def layers(self, layers: tuple[Layer, ...], sizes: tuple[Sizes, ...]) -> tuple[Sizes, ...]:
        with_value = [index for index, layer in enumerate(layers) if any(map(_has_value_matrix, layer))]
        values = {index: self._value_type(place, len(with_value)) for place, index in enumerate(with_value)}
        return tuple(
            self._sum(
                held,
                *self._mixer(layer, held, values.get(index), _apply(self.mixture.mixer, index, len(layers))),
                *self._mlps(held, index, len(layers)),
                *self._replicated(held),
            )
            for index, (layer, held) in enumerate(zip(layers, sizes, strict=True))
        )

    def outside(self) -> Sizes:
        held = self.weights.without_tower().outside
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
        is_70b = len(self.model.layers) == 80 and self.width == 8192 and group > 1
        return "q5_k" if is_70b and kind in ("q3_k", "q4_k") else kind

    def _mixer(
        self, layer: Layer, held: Sizes, value_type: str | None, wider: str | None
    ) -> Iterator[_Matrix]:
        left, mixture = _count(held, Role.ATTENTION), self.mixture
        is_spared = self.model.family in _SPARED
        query_type, key_type = wider or mixture.query, mixture.key or mixture.query
        if self.model.family in _FUSED_QKV:
            query_type = key_type = value_type = mixture.fused
        for part in layer:
            if isinstance(part, Attention):
                row = part.query_heads * part.v_dim
                output = min(left, self.width * row or left // 2)
                query = min(left - output, output * part.head_dim // part.v_dim)
                left -= output + query
                yield _Matrix(Role.ATTENTION, output, row, mixture.output)
                yield _Matrix(Role.ATTENTION, query, self.width, query_type)
                value = _count(held, Role.KV) * part.v_dim // (part.head_dim + part.v_dim)
                yield _Matrix(Role.KV, value, self.width, value_type)
                yield _Matrix(Role.KV, _count(held, Role.KV) - value, self.width, key_type)
                break
        for part in layer:
            if isinstance(part, Recurrent):
                output = min(left, self.width * part.inner_dim)
                yield _Matrix(Role.ATTENTION, output, part.inner_dim, wider)
                if part.mixer == "delta_net":
                    qkv = min(left - output, self.width * part.conv_channels())
                    yield _Matrix(Role.ATTENTION, qkv, self.width, value_type)
                elif is_spared:
                    gates = 2 * part.state_dim * (self.width + part.inner_dim)
                    yield _Matrix(Role.ATTENTION, min(left - output, gates), None, "bf16")
            elif part.kind == "latent":  # its output projection is about two thirds of what is sliced
                yield _Matrix(Role.ATTENTION, left * 2 // 3, None, mixture.output)
                if is_spared:
                    yield _Matrix(Role.ATTENTION, left // 3, None, "bf16")

    def _mlps(self, held: Sizes, index: int, count: int) -> Iterator[_Matrix]:
        weights, mixture = self.weights, self.mixture
        routed, dense = _count(held, Role.EXPERTS), _count(held, Role.MLP)
        down, up = _apply(mixture.down, index, count), _apply(mixture.up, index, count)
        if routed:
            one_matrix = self.width * (weights.expert_width or 0) * weights.experts
        else:
            one_matrix = self.width * (weights.mlp_width or 0)
        matrices = 2 if (routed or dense) < 2.5 * one_matrix else 3  # without a gate, or with one
        kept = "mxfp4" if self.model.family in KEEPS_MXFP4_EXPERTS else mixture.experts
        if routed and 0 < (biases := routed - matrices * one_matrix) < routed // 100:
            routed -= biases
            yield _Matrix(Role.EXPERTS, biases, None, "f32")
        routed_down = _apply(mixture.experts_down or mixture.down, index, count)
        yield _Matrix(Role.EXPERTS, routed // matrices, weights.expert_width, kept or routed_down)
        yield _Matrix(Role.EXPERTS, routed - routed // matrices, self.width, kept or up)
        if routed and mixture.shared_experts:
            down = up = mixture.shared_experts(index, count)
        units = dense // (matrices * self.width) // 16 * 16 if self.width else None  # less its biases
        yield _Matrix(Role.MLP, dense // matrices, units, down)
        yield _Matrix(Role.MLP, dense - dense // matrices, self.width, up)

    def _replicated(self, held: Sizes) -> Iterator[_Matrix]:
        """Routers and norms stay in float32."""
        router = self.width * self.weights.experts if Role.EXPERTS in held else 0
        values = _count(held, Role.REPLICATED)
        has_matrices = values > router + _VECTORS_A_LAYER * self.width
        yield _Matrix(Role.REPLICATED, router if has_matrices else values, None, "f32")
        if has_matrices and self.model.family in _SPARED:
            yield _Matrix(Role.REPLICATED, values - router, None, "bf16")


def _has_value_matrix(part: object) -> bool:
    return isinstance(part, Attention) or (isinstance(part, Recurrent) and part.mixer == "delta_net")


def _apply(rule: Rule | None, index: int, count: int) -> str | None:
    return rule(index, count) if rule else None


def _count(held: Sizes, role: Role) -> int:
    return held[role].parameters if role in held else 0
