"""SGLang's pools: full layers, windows and recurrent states each get a fixed share of the budget."""

from functools import cache
from typing import NamedTuple

from gqa_calc.planning.placement import Pool, Space
from gqa_calc.units import ceil_div

WINDOW_RATIO = 0.8  # the sliding layers' tokens, for each of the full layers'
STATE_SHARE = 0.9 / 1.9


class Sizes(NamedTuple):
    """One GPU's."""

    full_bytes: int  # for a token, in all the layers that keep every token
    window_bytes: int  # and in those of the window pool
    window_tokens: int  # the most that a sequence holds there
    state_bytes: int  # for one slot, in all the recurrent layers
    state_slots: int  # that a running sequence needs, with those for the prefix cache
    draft_states: int  # further copies for each running sequence, to verify drafted tokens
    page_tokens: int


class Pools(Pool):
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._cell_bytes = sizes.full_bytes + WINDOW_RATIO * sizes.window_bytes
        self._spaces = cache(self._make_spaces)
        super().__init__(self._budget_for_one)

    def _paged(self, tokens: int) -> int:
        return self._sizes.page_tokens * ceil_div(tokens, self._sizes.page_tokens)

    def _in_window(self, seq: int) -> int:
        return self._paged(min(seq, self._sizes.window_tokens))

    def _budget_for_one(self, seq: int) -> int:
        """The shares are fixed, so the pool that a sequence fills first says how much budget it takes."""
        sizes = self._sizes
        tokens = max(self._paged(seq), self._in_window(seq) / WINDOW_RATIO if sizes.window_bytes else 0)
        if not sizes.state_bytes:
            return round(tokens * self._cell_bytes)
        states = (sizes.state_slots + sizes.draft_states) * sizes.state_bytes
        return round(max(tokens * self._cell_bytes / (1 - STATE_SHARE), states / STATE_SHARE))

    def slots(self, budget: int) -> int:
        """`max_mamba_cache_size`. One more slot than that is allocated."""
        sizes = self._sizes
        if not sizes.state_bytes:
            return 0
        usable = budget * STATE_SHARE - sizes.state_bytes * (1 + sizes.draft_states)
        return max(int(usable // (sizes.state_bytes * (1 + sizes.draft_states / sizes.state_slots))), 0)

    def tokens(self, budget: int, seq: int = 0) -> int:
        """`max_total_num_tokens`."""
        sizes, slots = self._sizes, self.slots(budget)
        states = slots + 1 + sizes.draft_states * (slots // sizes.state_slots + 1)
        left = max(budget - states * sizes.state_bytes, 0)
        tokens = int(left // self._cell_bytes) if self._cell_bytes else 2**32
        return tokens - tokens % sizes.page_tokens

    def window_tokens(self, budget: int) -> int:
        tokens = int(self.tokens(budget) * WINDOW_RATIO)
        return tokens - tokens % self._sizes.page_tokens

    def spaces(self, budget: int) -> list[Space]:
        return self._spaces(budget)

    def _make_spaces(self, budget: int) -> list[Space]:
        sizes = self._sizes
        full, window, state = sizes.full_bytes, sizes.window_bytes, sizes.state_bytes
        spaces = []
        if full:
            spaces.append(Space("cache", self.tokens(budget) * full, lambda seq: self._paged(seq) * full))
        if window:
            capacity = self.window_tokens(budget) * window
            spaces.append(Space("window", capacity, lambda seq: self._in_window(seq) * window))
        if state:
            spaces.append(Space("state", self.slots(budget) * state, lambda seq: sizes.state_slots * state))
        return spaces

    def room(self, budget: int, seq: int) -> int:
        return min(space.capacity_bytes // space.sequence_bytes(seq) for space in self.spaces(budget))

    def concurrency(self, budget: int, seq: int) -> float:
        shares = (space.capacity_bytes / space.sequence_bytes(seq) for space in self.spaces(budget))
        return min(shares, default=0)
