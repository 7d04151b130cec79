"""How much of a trace's prompts an engine's prefix cache would hold, from the hashes of their blocks."""

from bisect import bisect_left
from collections import Counter
from itertools import takewhile

from gqa_calc.errors import InputError
from gqa_calc.units import ceil_div

BLOCK_TOKENS = 512  # Mooncake's
MAX_BLOCKS = 250_000  # reuse is measured on this many, from the start of the trace


class Reuse:
    """An engine evicts the block least recently used, so a block is found again only in a cache that also
    holds every other block used since."""

    def __init__(self) -> None:
        self._stamps: list[int] = []  # when each distinct block was last used, in order
        self._last_used: dict[int | str, int] = {}
        self._found: Counter[int] = Counter()  # tokens, by the blocks that the cache must hold
        self._clock = self._input_tokens = 0
        self._common: list[int | str] | None = None

    def add(self, hashes: object, tokens: int) -> None:
        if not isinstance(hashes, list):
            raise InputError("hash_ids must be a list with a number for each block of the input.")
        whole = (tokens - 1) // BLOCK_TOKENS  # blocks; the last token is always computed
        if self._common is None:
            self._common = hashes[:whole]
        elif hashes[: len(self._common)] != self._common:
            same = takewhile(lambda pair: pair[0] == pair[1], zip(self._common, hashes, strict=False))
            self._common = [block for block, _ in same]
        if self._clock >= MAX_BLOCKS:
            return
        if abs(len(hashes) - tokens / BLOCK_TOKENS) > 1 or not {*map(type, hashes)} <= {int, float, str}:
            raise InputError(
                f"hash_ids must have one number for each {BLOCK_TOKENS} tokens of the input, as in"
                " Mooncake's traces; mend it, or remove it and give --prefix."
            )
        self._input_tokens += tokens
        for block in hashes[: min(whole, MAX_BLOCKS)]:
            self._use(block)

    def _use(self, block: int | str) -> None:
        if block in self._last_used:
            place = bisect_left(self._stamps, self._last_used[block])
            self._found[_rounded_up(len(self._stamps) - place)] += BLOCK_TOKENS
            del self._stamps[place]
        self._clock += 1
        self._last_used[block] = self._clock
        self._stamps.append(self._clock)

    @property
    def prefix(self) -> int:
        """The tokens that every request starts with."""
        return BLOCK_TOKENS * len(self._common or ()) if self._found else 0

    def beyond_prefix(self, mean_input: float) -> tuple[tuple[int, float], ...]:
        """`Mix.reuse`. The prefix is the nearest reuse of all, and is counted apart."""
        reuse, prefix_left = [], float(self.prefix)
        for blocks, tokens in sorted(self._found.items()):
            each = tokens / self._input_tokens * mean_input
            if each > prefix_left:
                reuse.append((blocks * BLOCK_TOKENS, each - prefix_left))
            prefix_left = max(prefix_left - each, 0)
        return tuple(reuse)


def _rounded_up(count: int) -> int:
    """To its four leading bits, so that the distances fall into few groups."""
    step = 1 << max(count.bit_length() - 4, 0)
    return ceil_div(count, step) * step
