"""What a layer can keep between decode steps. Each kind knows its bytes and how it divides over GPUs.

A layer is a tuple of these parts: usually one, two for attention with an indexer, none for a bare MLP.
"""

from dataclasses import dataclass, fields, replace
from typing import ClassVar, Literal, Self

from gqa_calc.dtypes import DTYPES, CacheType
from gqa_calc.errors import InputError, either
from gqa_calc.units import MAX_COUNT, ceil_div

MAX_HEADS = 4096


def divisors(number: int) -> list[int]:
    return [candidate for candidate in range(1, number + 1) if number % candidate == 0]


@dataclass(frozen=True, kw_only=True)
class Part:
    """One thing that a layer keeps. Sizes are for one sequence, on one of `tp` GPUs."""

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), 0 if field.default == 0 else 1
            most = MAX_HEADS if field.name.endswith("heads") else MAX_COUNT
            if type(value) is int and not least <= value <= most:
                raise InputError(f"{field.name} is {value:,}; it must be from {least} to {most:,}.")

    def state_bytes(self, tp: int = 1) -> int:
        """Bytes that depend on neither the length nor the cache type."""
        return 0

    def divides_over(self, tp: int) -> bool:
        return True

    def with_groups(self, groups: int | None) -> Self:
        """This part at g KV heads, or as MHA for None. Parts without groups do not change."""
        return self


@dataclass(frozen=True, kw_only=True)
class Rows(Part):
    """A cache that grows with the sequence: a row for every `ratio` tokens, up to a window."""

    window: int | None = None
    ratio: int = 1
    top_k: int | None = None  # sparse attention reads only this many rows a step
    shared: bool = False  # reads an earlier layer's rows and stores none

    @property
    def span(self) -> str:
        """Which tokens it keeps: full, sliding or chunked."""
        return "sliding" if self.window else "full"

    def row_bytes(self, dtype: CacheType, tp: int = 1) -> int:
        raise NotImplementedError

    def row_flops(self) -> int:
        """Arithmetic that one decode step spends on each row that it reads."""
        return 0

    def rows(self, seq: int) -> int:
        return min(seq, self.window or seq) // self.ratio


@dataclass(frozen=True, kw_only=True)
class Heads(Rows):
    """A key and a value for each of `kv_heads` groups of query heads."""

    query_heads: int
    kv_heads: int
    head_dim: int
    value_dim: int | None = None  # where V's size differs from K's
    chunked: bool = False  # the window restarts at each multiple of itself, and does not slide

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.query_heads % self.kv_heads:
            raise InputError(
                f"{self.kv_heads} KV heads do not divide {self.query_heads} query heads;"
                f" try {either(divisors(self.query_heads))}."
            )

    @property
    def span(self) -> str:
        return "chunked" if self.window and self.chunked else super().span

    @property
    def v_dim(self) -> int:
        return self.value_dim or self.head_dim

    def row_bytes(self, dtype: CacheType, tp: int = 1) -> int:
        heads = max(1, self.kv_heads // tp)  # past g, every GPU holds a copy of one head
        return heads * (dtype.key.head_bytes(self.head_dim) + dtype.value.head_bytes(self.v_dim))

    def row_flops(self) -> int:
        return 2 * self.query_heads * (self.head_dim + self.v_dim)

    def divides_over(self, tp: int) -> bool:
        return self.query_heads % tp == 0 and (self.kv_heads % tp == 0 or tp % self.kv_heads == 0)

    def with_groups(self, groups: int | None) -> Self:
        return replace(self, kv_heads=groups or self.query_heads)


@dataclass(frozen=True, kw_only=True)
class Attention(Heads):
    """MHA, GQA or MQA over the sequence itself."""

    kind = "attention"


@dataclass(frozen=True, kw_only=True)
class CrossAttention(Heads):
    """A decoder's keys and values for the encoder's output; `window` is the source's length."""

    kind = "cross_attention"

    def rows(self, seq: int) -> int:
        return self.window or 0


@dataclass(frozen=True, kw_only=True)
class Latent(Rows):
    """One vector a token that serves every head as both K and V. It is whole on every GPU."""

    kind = "latent"
    query_heads: int
    latent_dim: int
    rope_dim: int = 0

    def row_bytes(self, dtype: CacheType, tp: int = 1) -> int:
        return dtype.key.head_bytes(self.latent_dim + self.rope_dim)

    def row_flops(self) -> int:
        return 2 * self.query_heads * (2 * self.latent_dim + self.rope_dim)

    def divides_over(self, tp: int) -> bool:
        return self.query_heads % tp == 0


@dataclass(frozen=True, kw_only=True)
class Indexer(Rows):
    """The keys with which sparse attention picks the rows to read. They are whole on every GPU."""

    kind = "indexer"
    head_dim: int

    def row_bytes(self, dtype: CacheType, tp: int = 1) -> int:
        return dtype.key.head_bytes(self.head_dim)


@dataclass(frozen=True, kw_only=True)
class Recurrent(Part):
    """A short convolution's window and a recurrent state, each of which may be absent.

    The convolution spans `inner_dim` channels and, per group, two vectors of `state_dim`
    (Mamba 2's B and C; a delta net's Q and K). The state is `inner_dim` × `state_dim`.
    """

    kind = "recurrent"
    mixer: Literal["mamba", "mamba2", "delta_net", "kda", "linear_attention", "convolution"]
    inner_dim: int
    state_dim: int = 0
    groups: int = 0
    conv_kernel: int = 0
    state_dtype: Literal["fp32", "bf16"] = "fp32"

    def conv_channels(self, tp: int = 1) -> int:
        return self.inner_dim // tp + 2 * ceil_div(self.groups, tp) * self.state_dim

    def state_values(self, tp: int = 1) -> int:
        return self.inner_dim // tp * self.state_dim

    def state_bytes(self, tp: int = 1) -> int:
        """As transformers allocates it for a 16-bit model: the convolution is a whole kernel wide."""
        state = DTYPES[self.state_dtype].head_bytes(self.state_values(tp))
        return 2 * self.conv_channels(tp) * self.conv_kernel + state

    def divides_over(self, tp: int) -> bool:
        return self.inner_dim % tp == 0 and (self.groups % tp == 0 or tp % self.groups == 0)


@dataclass(frozen=True, kw_only=True)
class Buffer(Part):
    """Any other state of fixed size, such as the tokens that wait to be compressed into a row."""

    kind = "buffer"
    bytes: int
    kv_heads: int | None = None  # if given, `bytes` is for each KV head, and follows g
    query_heads: int | None = None

    def state_bytes(self, tp: int = 1) -> int:
        return self.bytes * max(1, (self.kv_heads or 1) // tp)

    def with_groups(self, groups: int | None) -> Self:
        return replace(self, kv_heads=groups or self.query_heads) if self.kv_heads else self


Layer = tuple[Part, ...]
KINDS = {kind.kind: kind for kind in (Attention, CrossAttention, Latent, Indexer, Recurrent, Buffer)}
