"""The constants that suit the kernel to a processor, and the prefetching that they steer."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from gqa_calc.probe.kernel.jit import Memory, Value, Variable, integer, loop
from gqa_calc.probe.kernel.simd import LANES, LINE_BYTES, REGISTERS, SUMS


class Tuning(NamedTuple):
    tile_bytes: int  # the most of K, or of V, in a tile, to suit the first-level cache
    streams: int = 2  # from memory at once: K and V in turn, or side by side
    lead_bytes: int = 4096  # how far past the next rows the prefetches run, to cover memory's latency
    prefetch_level: int = 1  # the cache that they fill
    side_share: float = 0.125  # of a pass's prefetches, made during the softmax, or while reading scales
    wide_tile: int = 64  # tokens at least, where many heads make the arithmetic bind
    row_heads: int = 4 if LANES == 16 else 8  # the most that score float32 keys as they lie
    column_heads: int = REGISTERS // 2  # the most that score keys as they are transposed
    value_heads: int = SUMS // 2  # the most that share a load of values


if LANES == 16:  # on Zen 5. A tile of blocks starts by reading all its scales, so it must arrive sooner
    TUNING, BLOCK_TUNING = Tuning(8192, streams=1, lead_bytes=0), Tuning(16384, lead_bytes=2048)
else:  # on Zen 3
    TUNING = BLOCK_TUNING = Tuning(10240)


class Prefetcher:
    """Asks for stretches of memory during one pass, at a pace that spreads them over its arithmetic."""

    def __init__(self, stretches: list[tuple[Memory, int]], tuning: Tuning) -> None:
        self._tuning = tuning
        self._streams = [(start + tuning.lead_bytes, size, Variable(integer(0))) for start, size in stretches]
        self._left = 1.0

    def over(self, stop: int, step: int = 1) -> Iterator[Value]:
        """A loop that comes before the product, and keeps memory busy with a small share of the pass."""
        self._left -= self._tuning.side_share
        for index in loop(0, stop, step):
            self._ask(self._tuning.side_share * step / stop)
            yield index

    def advance(self, share: float) -> None:
        """Called in the product's loop, with the share of the product that one iteration does."""
        self._ask(self._left * share)

    def _ask(self, share: float) -> None:
        for start, size_bytes, done in self._streams:
            step = ceil(size_bytes * share)
            for offset in range(0, step, LINE_BYTES):
                (start + done.value + offset).prefetch(self._tuning.prefetch_level)
            done.value += step
