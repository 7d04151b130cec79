"""A model's weights, by layer and by role. The role decides how GPUs share a weight and when it is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple


class Role(StrEnum):
    ATTENTION = "attention"  # Q, O, a latent's up-projections and recurrent mixers: sliced by heads
    KV = "kv"  # the K and V projections: sliced down to one KV head
    REPLICATED = "replicated"  # a latent's down-projections, indexers, routers, norms: whole on every GPU
    MLP = "mlp"  # a dense MLP, or the shared experts
    EXPERTS = "experts"  # the routed experts
    EMBEDDING = "embedding"  # tables that are looked up, and not read whole
    HEAD = "head"  # absent where it is tied to the embedding
    TOWER = "tower"  # vision and audio encoders, which a decode step does not read


class Size(NamedTuple):
    parameters: int
    stored_bytes: int


Sizes = Mapping[Role, Size]


def total(groups: Iterable[Sizes], *roles: Role) -> Size:
    """The sum over these roles, or over all of them."""
    sizes = [size for group in groups for role, size in group.items() if role in roles or not roles]
    return Size(sum(size.parameters for size in sizes), sum(size.stored_bytes for size in sizes))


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
    quantization: str | None = None  # fp8, int8, int4, nvfp4, mxfp4, or a GGUF type such as q4_k_m
    estimated: bool = False

    def of(self, *roles: Role) -> Size:
        return total((*self.layers, self.outside), *roles)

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
