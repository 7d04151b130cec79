"""One thing to time: a kernel on one layer's cache."""

from typing import Any, NamedTuple, Self

from gqa_calc.dtypes import CacheType
from gqa_calc.layers import Attention, Latent
from gqa_calc.probe.formats import FORMATS, Format

SOFTMAX_FLOPS = 64  # for each score: its maximum, its exponential and its sum
WARM = "warm"  # the fused kernel with no memory to wait for


class Case(NamedTuple):
    kernel: str
    batch: int
    heads: int
    groups: int
    tokens: int
    dim: int
    value_dim: int
    latent: bool  # V is the start of each row of K
    dtype: CacheType

    @classmethod
    def of(cls, kernel: str, batch: int, part: Attention | Latent, seq: int, dtype: CacheType) -> Self:
        tokens = part.rows(seq)
        if isinstance(part, Latent):
            dim, own = part.latent_dim + part.rope_dim, CacheType(dtype.key, dtype.key)
            return cls(kernel, batch, part.query_heads, 1, tokens, dim, part.latent_dim, True, own)
        return cls(
            kernel, batch, part.query_heads, part.kv_heads, tokens, part.head_dim, part.v_dim, False, dtype
        )

    @property
    def formats(self) -> tuple[Format, Format]:
        return FORMATS[self.dtype.key.name], FORMATS[self.dtype.value.name]

    @property
    def stored(self) -> list[tuple[Format, tuple[int, int, int, int]]]:
        """The format and the shape of each array that holds the cache."""
        sides = zip(self.formats, (self.dim,) if self.latent else (self.dim, self.value_dim), strict=False)
        return [(each, (self.batch, self.groups, self.tokens, each.row_elements(dim))) for each, dim in sides]

    def keys_and_values(self, arrays: list[Any]) -> tuple[Any, Any]:
        """From arrays like `stored`."""
        if self.latent:
            return arrays[0], arrays[0][..., : self.formats[1].row_elements(self.value_dim)]
        return arrays[0], arrays[1]

    @property
    def kv_bytes(self) -> int:
        value_bytes = 0 if self.latent else self.dtype.value.head_bytes(self.value_dim)
        return self.batch * self.groups * self.tokens * (self.dtype.key.head_bytes(self.dim) + value_bytes)

    @property
    def repeated_bytes(self) -> int:
        """The copy that `broadcast` writes and reads back. MHA needs none."""
        return self.as_mha.kv_bytes if self.kernel == "broadcast" and self.groups < self.heads else 0

    @property
    def flops(self) -> int:
        return self.batch * self.heads * self.tokens * (2 * (self.dim + self.value_dim) + SOFTMAX_FLOPS)

    @property
    def as_mha(self) -> Self:
        """A latent cache has no such form, and stays as it is."""
        return self if self.latent else self._replace(groups=self.heads)

    @property
    def as_bare_call(self) -> Self:
        """One token of one group, which leaves what a call costs whatever the cache."""
        heads = 1 if self.kernel == "broadcast" else self.heads // self.groups
        return self._replace(batch=1, heads=heads, groups=1, tokens=1)

    @property
    def as_warm(self) -> Self:
        return (self.as_mha if self.kernel == "broadcast" else self)._replace(kernel=WARM)
