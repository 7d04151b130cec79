"""The lengths of requests, as the few moments that memory and time depend on."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil, erfc, exp, log, log1p, sqrt
from statistics import NormalDist
from typing import Self

LONGEST_QUANTILE = 0.999  # without --seq, this share of the requests is accepted
_NORMAL = NormalDist()
_EDGES = (-9, -1.5, -0.75, 0, 0.5, 1, 1.5, 2, 2.5, 3, 9)  # of the slices of a distribution, in deviations


@dataclass(frozen=True, kw_only=True)
class Mix:
    """All in tokens. `resident` is the length of a request that is running at a random moment.

    A long answer runs for longer, so that length is above the mean: E[out·(in + out/2)] / E[out].
    """

    input: float
    input_variance: float
    output: float
    output_variance: float
    resident: float
    resident_variance: float
    longest: int
    prefix: int = 0  # what every request starts with
    # Further tokens of a mean request that an earlier one had, by the size of cache that still holds them
    reuse: tuple[tuple[int, float], ...] = ()

    @classmethod
    def lognormal(cls, input: float, output: float, spread: float, prefix: int = 0) -> Self:
        """The output and the input after its prefix vary independently, each by `spread` of its mean."""
        input_variance, output_variance = (spread * (input - prefix)) ** 2, (spread * output) ** 2
        growth = 1 + spread**2  # E[x²] = growth·mean², and E[x³] = growth³·mean³
        written, written_squared = output * growth / 2, output**2 * growth**3 / 3
        varying = input - prefix + output
        sigma = sqrt(log1p((input_variance + output_variance) / varying**2))
        longest = prefix + varying * exp(sigma * _NORMAL.inv_cdf(LONGEST_QUANTILE) - sigma**2 / 2)
        return cls(
            input=input,
            input_variance=input_variance,
            output=output,
            output_variance=output_variance,
            resident=input + written,
            resident_variance=input_variance + written_squared - written**2,
            longest=ceil(max(longest, input + output)),
            prefix=prefix,
        )

    @cached_property
    def spread(self) -> float:
        """Of the outputs, which decide whether requests that start together also end together."""
        return sqrt(self.output_variance) / self.output

    @cached_property
    def overlap(self) -> float:
        """The share of its answer for which a request runs beside one that started with it."""
        return erfc(sqrt(log1p(self.spread**2)) / 2)

    @cached_property
    def slices(self) -> list[tuple[float, int]]:
        """The resident lengths as (share, mean length) slices of a lognormal, for what is not linear."""
        own = self.resident - self.prefix
        sigma = sqrt(log1p(self.resident_variance / own**2))
        slices = []
        for low, high in pairwise(_EDGES):
            share = _NORMAL.cdf(high) - _NORMAL.cdf(low)
            tokens = own * (_NORMAL.cdf(high - sigma) - _NORMAL.cdf(low - sigma)) / share
            slices.append((share, self.prefix + ceil(tokens)))
        return slices

    def share_over(self, tokens: int) -> float:
        """Of the requests, those whose input and output together are longer, if their sum is lognormal."""
        varying = self.input - self.prefix + self.output
        sigma = sqrt(log1p((self.input_variance + self.output_variance) / varying**2))
        return _NORMAL.cdf(-log((tokens - self.prefix) / varying) / sigma - sigma / 2) if sigma else 0

    def cached(self, cache_tokens: float) -> float:
        """The mean input tokens that a prefix cache of this size need not prefill."""
        reused = sum(tokens for reach, tokens in self.reuse if reach <= cache_tokens)
        return min(self.prefix + reused, self.input - 1)
