"""A model's weights in bytes: as stored or as the user asks, and split the way GPUs hold and read them."""

from typing import NamedTuple

from gqa_calc.dtypes import canonical_dtype
from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.model import Model
from gqa_calc.sources.totals import Totals
from gqa_calc.units import MIB, Count, format_bytes, parse_size


class WeightType(NamedTuple):
    """Bits a weight, scales included."""

    body: float
    embedding: float = 16
    head: float = 16
    gguf: bool = False  # a GGUF file leaves out the vision tower


WEIGHT_TYPES = {
    "fp32": WeightType(32, 32, 32),
    "bf16": WeightType(16),
    "fp16": WeightType(16),
    "fp8": WeightType(8),
    "int8": WeightType(8),
    "nvfp4": WeightType(4.5),
    "mxfp4": WeightType(4.25),
    "int4": WeightType(4.16),  # AWQ or GPTQ, in groups of 128
    # llama.cpp's mixtures. The bodies are worked out from the sizes that it lists for Llama 3.1 8B.
    "q8_0": WeightType(8.5, 8.5, 8.5, True),
    "q6_k": WeightType(6.5625, 6.5625, 6.5625, True),
    "q5_k_m": WeightType(5.65, 5.5, 6.5625, True),
    "q5_k_s": WeightType(5.5, 5.5, 6.5625, True),
    "q4_k_m": WeightType(4.8, 4.5, 6.5625, True),
    "q4_k_s": WeightType(4.54, 4.5, 6.5625, True),
    "q4_0": WeightType(4.5, 4.5, 6.5625, True),
    "iq4_xs": WeightType(4.32, 4.25, 6.5625, True),
    "q3_k_m": WeightType(3.85, 3.4375, 6.5625, True),
    "q2_k": WeightType(2.94, 2.625, 6.5625, True),
}


class WeightBytes(NamedTuple):
    dense: float  # attention, dense MLPs and shared experts: read at every step
    experts: float
    embedding: float  # 0 when it is tied to the head
    head: float
    encoder: float
    kv_projections: float  # part of `dense`
    basis: str  # exact, estimate or given

    @property
    def total(self) -> float:
        return self.dense + self.experts + self.embedding + self.head + self.encoder

    def on_gpu(self, *, share: float, first: bool, last: bool, tp: int, groups: int | None) -> int:
        """One GPU's bytes in a stage with this share of the layers. Past g, K and V weights are copied."""
        copies = self.kv_projections * max(tp / groups - 1, 0) if groups else 0
        ends = first * (self.embedding + self.encoder) + last * self.head
        tied_copy = self.head if first and not last and not self.embedding else 0
        return round((share * (self.dense + self.experts + copies) + ends + tied_copy) / tp)


def weight_type(asked: Count | None) -> str | None:
    """The name of the type asked for; None for a size."""
    name = canonical_dtype(asked) if isinstance(asked, str) else None
    return name if name in WEIGHT_TYPES else None


def weights_label(asked: Count | None) -> str | None:
    return None if asked is None else weight_type(asked) or format_bytes(_size(asked))


def weight_bytes(published: Model, model: Model, asked: Count | None) -> WeightBytes | None:
    """`asked` is a size or a type for the published model; `model` may have another g. None if unknown."""
    kind = WEIGHT_TYPES.get(weight_type(asked) or "")
    size = None if asked is None or kind else _size(asked)
    weights = (
        Totals.of(published.weights) if published.weights else Totals(parameters=size // 2) if size else None
    )
    if weights is None:
        return None
    routed, encoder = weights._routed, weights.encoder_parameters
    text = weights.parameters - routed - encoder
    head = min((published.vocab_size or 0) * (published.hidden_size or 0), text // 3 if size else text)
    embedding = 0 if weights.tied_embeddings else min(head, text - head)
    dense = text - head - embedding
    if kind:
        body, embedding_each, head_each = kind.body / 8, kind.embedding / 8, kind.head / 8
        expert_each, encoder_each = body, 0 if kind.gguf else max(body, 2)
    else:
        body, expert_each = _bytes_each(weights, size)
        embedding_each = head_each = encoder_each = body
    projections = model.kv_projection_parameters or 0
    regrouped = projections - (published.kv_projection_parameters or 0) if published.weights else 0
    if kind or regrouped:
        basis = "estimate"
    elif size:
        basis = "given"
    else:
        basis = "estimate" if weights.estimated else "exact"
    return WeightBytes(
        dense=max(dense + regrouped, 0) * body,
        experts=routed * expert_each,
        embedding=embedding * embedding_each,
        head=head * head_each,
        encoder=encoder * encoder_each,
        kv_projections=projections * body,
        basis=basis,
    )


def _size(asked: Count) -> int:
    if isinstance(asked, str) and not asked.strip()[:1].isdigit():
        hint = did_you_mean(asked, WEIGHT_TYPES)
        raise InputError(
            f"{quoted(asked)} is not a size (40GiB) or a weight type.{hint} See `gqa-calc list dtypes`."
        )
    if (size := parse_size(asked)) < MIB:
        raise InputError(
            f"{quoted(asked)} is {size:,} bytes, not parameters; give a size such as 140GB, or a type."
        )
    return size


def _bytes_each(weights: Totals, size: int | None) -> tuple[float, float]:
    """Bytes a parameter outside and inside the routed experts, which are often quantised alone."""
    total = size or weights.stored_bytes or 2 * weights.parameters
    routed, stored = weights._routed, weights.stored_expert_bytes
    if routed and stored and routed < weights.parameters:
        outside = (total - stored) / (weights.parameters - routed)
        if outside > 0 and (not size or stored / routed <= outside <= 2.1):
            return outside, stored / routed
    return total / weights.parameters, total / weights.parameters
