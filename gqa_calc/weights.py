"""A model's weights, by layer and by role. The role decides how GPUs share a weight and when it is read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

from gqa_calc.layers import Heads, Indexer, Latent, Layer, Recurrent
from gqa_calc.units import ceil_div


class Role(StrEnum):
    ATTENTION = "attention"  # Q, O, a latent's up-projections and recurrent mixers: sliced by heads
    KV = "kv"  # the K and V projections: sliced down to one KV head
    REPLICATED = "replicated"  # a latent's down-projections, indexers, routers, norms: whole on every GPU
    MLP = "mlp"  # a dense MLP, or the shared experts
    EXPERTS = "experts"  # the routed experts
    EMBEDDING = "embedding"  # tables that are looked up, and not read whole; within a layer, n-gram tables
    HEAD = "head"  # absent where it is tied to the embedding
    TOWER = "tower"  # vision and audio encoders, which a decode step does not read


class Size(NamedTuple):
    parameters: int
    stored_bytes: int

    def times(self, factor: float) -> "Size":
        return Size(round(self.parameters * factor), round(self.stored_bytes * factor))


Sizes = Mapping[Role, Size]


class Piece(NamedTuple):
    """A tensor or a group of them. Layers past the model's last are prediction layers."""

    layer: int | None
    role: Role
    parameters: int
    stored_bytes: int


def total(groups: Iterable[Sizes], *roles: Role) -> Size:
    """The sum over these roles, or over all of them."""
    sizes = [size for group in groups for role, size in group.items() if role in roles or not roles]
    return Size(sum(size.parameters for size in sizes), sum(size.stored_bytes for size in sizes))


def without(sizes: Sizes, role: Role) -> Sizes:
    return {each: size for each, size in sizes.items() if each != role}


@dataclass(frozen=True, kw_only=True)
class Weights:
    """What a checkpoint stores. The totals count tied weights once, and leave out the prediction layers."""

    layers: tuple[Sizes, ...] = field(hash=False)  # one for each of the model's layers
    outside: Sizes = field(hash=False)  # the embedding, the head and the towers
    prediction_layers: tuple[Sizes, ...] = field(default=(), hash=False)  # loaded only to draft tokens
    experts: int = 0
    active_experts: int = 0
    mlp_width: int | None = None  # units in a dense MLP
    expert_width: int | None = None  # and in one routed expert
    tied_embeddings: bool = False
    passes: int = 1  # a looped model runs its weights this often for a token, and stores them once
    quantization: str | None = None  # fp8, int8, int4, nvfp4, mxfp4, or a GGUF type such as q4_k_m
    estimated: bool = False

    @classmethod
    def gather(cls, pieces: Iterable[Piece], layers: Sequence[Layer], **facts: Any) -> Self:
        """Sum a checkpoint's pieces. A fused QKV projection may be given whole, as ATTENTION."""
        places: defaultdict[int | None, dict[Role, Size]] = defaultdict(dict)
        for layer, role, parameters, stored_bytes in pieces:
            if parameters or stored_bytes:
                so_far = places[layer].get(role, Size(0, 0))
                places[layer][role] = Size(so_far.parameters + parameters, so_far.stored_bytes + stored_bytes)
        later = sorted(index for index in places if index is not None and index >= len(layers))
        return cls(
            layers=tuple(_unfused(places[index], layer) for index, layer in enumerate(layers)),
            outside=places[None],
            prediction_layers=tuple(_unfused(places[index], layers[-1]) for index in later),
            **facts,
        )

    def of(self, *roles: Role) -> Size:
        return total((*self.layers, self.outside), *roles)

    def with_prediction_layers(self, *roles: Role) -> Size:
        """As `of`, over all that the checkpoint's files hold."""
        return total((*self.layers, self.outside, *self.prediction_layers), *roles)

    def map(self, change: Callable[[Role, Size], Size]) -> Self:
        def changed(sizes: Sizes) -> Sizes:
            return {role: change(role, size) for role, size in sizes.items()}

        return replace(
            self,
            layers=tuple(map(changed, self.layers)),
            outside=changed(self.outside),
            prediction_layers=tuple(map(changed, self.prediction_layers)),
        )

    def without_tower(self) -> Self:
        return replace(self, outside=without(self.outside, Role.TOWER))

    def with_tower(self, tower: Size) -> Self:
        return replace(self, outside={**self.outside, Role.TOWER: tower}) if any(tower) else self

    @cached_property
    def parameters(self) -> int:
        return self.of().parameters

    @cached_property
    def stored_bytes(self) -> int:
        return self.of().stored_bytes

    @cached_property
    def active_parameters(self) -> int:
        """Those that one token of text uses."""
        idle_experts = self.experts - self.active_experts
        idle = self.of(Role.EXPERTS).parameters * idle_experts // (self.experts or 1)
        return self.parameters - self.of(Role.TOWER).parameters - idle


def _unfused(sizes: dict[Role, Size], layer: Layer) -> Sizes:
    shares = projections(layer, 1)
    if Role.KV in sizes or Role.ATTENTION not in sizes or not shares[Role.KV]:
        return sizes
    whole = sizes[Role.ATTENTION]
    kv = Size(*(size * shares[Role.KV] // shares.total() for size in whole))
    rest = Size(whole.parameters - kv.parameters, whole.stored_bytes - kv.stored_bytes)
    return {**sizes, Role.ATTENTION: rest, Role.KV: kv}


def projections(layer: Layer, width: int) -> Counter[Role]:
    """The parameters around a layer's cache, as far as its parts show them.

    They do not show a latent's head size, which is taken as 128, nor a low-rank query or an output gate.
    """
    counts: Counter[Role] = Counter()
    for part in layer:
        match part:
            case Heads():
                counts[Role.ATTENTION] += width * part.query_heads * (part.head_dim + part.v_dim)
                counts[Role.KV] += 0 if part.shared else width * part.kv_heads * (part.head_dim + part.v_dim)
            case Latent():
                counts[Role.ATTENTION] += part.query_heads * 128 * (width + 6 * part.latent_dim)
                counts[Role.REPLICATED] += width * (part.latent_dim + part.rope_dim)
            case Indexer():
                counts[Role.REPLICATED] += width * part.head_dim
            case Recurrent():
                counts[Role.ATTENTION] += _recurrent(part, width)
    return counts


def _recurrent(part: Recurrent, width: int) -> int:
    inner, state = part.inner_dim, part.state_dim
    step_rank = ceil_div(width, 16)
    beside_input_and_output = {
        "mamba": inner * (width + 2 * step_rank + 3 * state),  # a gate, the step size, and B, C and A
        "mamba2": width * (inner + inner // 64),  # a gate, and a step size for each head
        "delta_net": width * inner,  # a gate
        "kda": 2 * state * (width + inner),  # two low-rank gates
        "linear_attention": 3 * width * inner,  # Q, K and a gate
        "convolution": 2 * width * inner,  # two gates
    }
    inputs = (width + part.conv_kernel) * part.conv_channels()
    return inputs + inner * width + beside_input_and_output[part.mixer]
