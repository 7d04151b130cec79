"""A model, as every source describes it and every command uses it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import gcd
from typing import Self

from gqa_calc.errors import InputError, either
from gqa_calc.layers import MAX_HEADS, Attention, CrossAttention, Heads, Layer, Part, divisors
from gqa_calc.units import Count, parse_count
from gqa_calc.weights import Weights

MAX_LAYERS = 4096


@dataclass(frozen=True, kw_only=True)
class Model:
    """An ordered tuple of layers, and the few other facts that planning needs."""

    name: str
    layers: tuple[Layer, ...] = field(repr=False)
    max_seq: int | None = None
    family: str | None = None  # transformers' model type, which engines treat in their own ways
    hidden_size: int | None = None
    vocab_size: int | None = None
    weights: Weights | None = field(default=None, repr=False)
    prediction_layers: tuple[Layer, ...] = field(default=(), repr=False)  # the caches that MTP layers keep
    kv_dtype: str | None = None  # the cache type that the checkpoint asks engines for
    remote_code: bool = False  # engines need --trust-remote-code
    rope_scaling: str | None = None  # the RoPE type where positions are already scaled, such as yarn
    source: str | None = None  # a hub id, URL or path
    notes: tuple[str, ...] = field(default=(), compare=False)  # what was assumed in reading it

    def __post_init__(self) -> None:
        if all(getattr(part, "shared", False) for part in self.parts):
            raise InputError("No layer keeps a cache or a state, so there is nothing to size.")

    @classmethod
    def plain(
        cls,
        *,
        layers: Count,
        query_heads: Count,
        head_dim: Count,
        kv_heads: Count | None = None,
        hidden_size: Count | None = None,
        name: str = "Custom model",
    ) -> Self:
        """A model whose layers are all the same full attention: MHA unless `kv_heads` is given."""
        part = Attention(
            query_heads=parse_count(query_heads),
            kv_heads=parse_count(query_heads if kv_heads is None else kv_heads),
            head_dim=parse_count(head_dim),
        )
        width = None if hidden_size is None else parse_count(hidden_size)
        return cls(name=name, layers=((part,),) * layer_count(parse_count(layers)), hidden_size=width)

    @cached_property
    def parts(self) -> Counter[Part]:
        """Each distinct part, and how many times the layers hold it."""
        return Counter(part for layer in self.layers for part in layer)

    @cached_property
    def attention(self) -> list[Heads]:
        """The distinct parts that have groups."""
        return [part for part in self.parts if isinstance(part, Heads)]

    @property
    def groups(self) -> int | None:
        """The number of KV heads; None where layers differ in it or have none."""
        counts = {part.kv_heads for part in self.attention}
        return counts.pop() if len(counts) == 1 else None

    @property
    def valid_groups(self) -> list[int]:
        """Every g that divides the query heads of every layer, from MHA down to MQA."""
        return divisors(gcd(*(part.query_heads for part in self.attention)))[::-1]

    @cached_property
    def valid_tps(self) -> list[int]:
        """The tensor-parallel sizes over which every layer divides."""
        heads = gcd(*(getattr(part, "query_heads", None) or 0 for part in self.parts)) or MAX_HEADS
        return [tp for tp in divisors(heads) if all(part.divides_over(tp) for part in self.parts)]

    @property
    def kv_projection_parameters(self) -> int | None:
        """Weights of the K and V projections in all layers, without biases."""
        if not self.hidden_size or not self.attention:
            return None
        own = [part for part in self.attention if not part.shared]
        return self.hidden_size * sum(self.parts[p] * p.kv_heads * (p.head_dim + p.v_dim) for p in own)

    def with_groups(self, groups: int | None) -> Self:
        """The same model with g KV heads in every layer that has groups, or as MHA for None."""
        if groups and not self.attention:
            raise InputError(f"{self.name} has no KV groups to change; leave out --groups.")
        if groups and groups not in self.valid_groups:
            heads = " and ".join(map(str, sorted({part.query_heads for part in self.attention})))
            raise InputError(
                f"--groups {groups} must divide the {heads} query heads of {self.name};"
                f" try {either(self.valid_groups[::-1])}."
            )
        return self._map(lambda part: part.with_groups(groups))

    def with_source_seq(self, tokens: Count) -> Self:
        """The same encoder-decoder for a source of this length."""
        window = parse_count(tokens)
        return self._map(lambda p: replace(p, window=window) if isinstance(p, CrossAttention) else p)

    def check_tp(self, tp: int) -> None:
        if tp not in self.valid_tps:
            at = f" at g = {self.groups}" if self.groups else ""
            raise InputError(
                f"--tp {tp} does not divide the heads of {self.name}{at}; try {either(self.valid_tps)}."
            )

    def default_seq(self) -> int:
        if self.max_seq is None:
            raise InputError(f"{self.name} states no maximum length; give one, such as --seq 4k.")
        return self.max_seq

    def _map(self, change: Callable[[Part], Part]) -> Self:
        changed = {part: change(part) for part in set(self.parts).union(*self.prediction_layers)}

        def each(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
            return tuple(tuple(changed[part] for part in layer) for layer in layers)

        return replace(self, layers=each(self.layers), prediction_layers=each(self.prediction_layers))


def layer_count(count: int) -> int:
    """Check a number of layers before anything is built from it."""
    if not 1 <= count <= MAX_LAYERS:
        raise InputError(f"A model has 1 to {MAX_LAYERS:,} layers, not {count:,}; check the layer count.")
    return count
