"""SGLang's pools: full layers, windows and recurrent states each get a fixed share of the budget."""

from functools import cache
from typing import NamedTuple

from gqa_calc.planning.placement import Pool, Space
from gqa_calc.units import ceil_div


class Sizes(NamedTuple):
    """One GPU's."""

    full_bytes: float  # for a token, in all the layers that keep every token
    window_bytes: float  # and in those of the window pool
    window_tokens: int  # the most that a sequence holds there
    page_tokens: int
    window_ratio: float = 0.8  # the sliding layers' tokens, for each of the full layers'
    prefill_tokens: int = 0  # of the window pool, held once by the prompts in flight
    fixed_bytes: int = 0  # set aside before the pools are sized
    state_bytes: int = 0  # for one slot, in all the recurrent layers
    state_ratio: float = 0.9  # the states' memory, for each byte of the other pools
    state_slots: int = 1  # that a running sequence needs, with those for the prefix cache
    draft_states: int = 0  # further copies for each running sequence, to verify drafted tokens


class Pools(Pool):
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._cell_bytes = sizes.full_bytes + sizes.window_ratio * sizes.window_bytes
        self._state_share = sizes.state_ratio / (1 + sizes.state_ratio)
        self._spaces = cache(self._make_spaces)
        super().__init__(self._budget_for_one)

    def _paged(self, tokens: int) -> int:
        return self._sizes.page_tokens * ceil_div(tokens, self._sizes.page_tokens)

    def _in_window(self, seq: int) -> int:
        return self._paged(min(seq, self._sizes.window_tokens))

    def _budget_for_one(self, seq: int) -> int:
        """The shares are fixed, so the pool that a sequence fills first says how much budget it takes."""
        sizes = self._sizes
        tokens = max(self._paged(seq), self._in_window(seq) / sizes.window_ratio if sizes.window_bytes else 0)
        if not sizes.state_bytes:
            return round(tokens * self._cell_bytes)
        states = (sizes.state_slots + sizes.draft_states) * sizes.state_bytes
        return round(max(tokens * self._cell_bytes / (1 - self._state_share), states / self._state_share))

    def allocated_bytes(self, seq: int, batch: int) -> int:
        sizes, needed = self._sizes, batch * self.sequence_bytes(seq)
        if sizes.prefill_tokens:
            in_windows = batch * self._in_window(seq) + sizes.prefill_tokens
            needed = max(needed, round(in_windows / sizes.window_ratio * self._cell_bytes))
        if sizes.state_bytes:  # one slot is spare, with its drafts
            states = batch * sizes.state_slots + (batch + 1) * sizes.draft_states + 1
            needed = max(needed, round(states * sizes.state_bytes / self._state_share))
        return sizes.fixed_bytes + needed

    def slots(self, budget: int) -> int:
        """`max_mamba_cache_size`. One more slot than that is allocated."""
        sizes = self._sizes
        if not sizes.state_bytes:
            return 0
        usable = budget * self._state_share - sizes.state_bytes * (1 + sizes.draft_states)
        return max(int(usable // (sizes.state_bytes * (1 + sizes.draft_states / sizes.state_slots))), 0)

    def tokens(self, budget: int, seq: int = 0) -> int:
        """`max_total_num_tokens`."""
        sizes, slots = self._sizes, self.slots(budget)
        states = slots + 1 + sizes.draft_states * (slots // sizes.state_slots + 1)
        left = max(budget - sizes.fixed_bytes - states * sizes.state_bytes, 0)
        tokens = int(left // self._cell_bytes) if self._cell_bytes else 2**32
        return tokens - tokens % sizes.page_tokens

    def window_tokens(self, budget: int) -> int:
        tokens = int(self.tokens(budget) * self._sizes.window_ratio)
        return tokens - tokens % self._sizes.page_tokens

    def spaces(self, budget: int) -> list[Space]:
        return self._spaces(budget)

    def _make_spaces(self, budget: int) -> list[Space]:
        sizes = self._sizes
        full, window, state = round(sizes.full_bytes), round(sizes.window_bytes), sizes.state_bytes
        spaces = []
        if full:
            spaces.append(Space("cache", self.tokens(budget) * full, lambda seq: self._paged(seq) * full))
        if window:
            capacity = max(self.window_tokens(budget) - sizes.prefill_tokens, 0) * window
            spaces.append(Space("window", capacity, lambda seq: self._in_window(seq) * window))
        if state:
            spaces.append(Space("state", self.slots(budget) * state, lambda seq: sizes.state_slots * state))
        return spaces

    def room(self, budget: int, seq: int) -> int:
        return min(space.capacity_bytes // space.sequence_bytes(seq) for space in self.spaces(budget))

    def concurrency(self, budget: int, seq: int) -> float:
        shares = (space.capacity_bytes / space.sequence_bytes(seq) for space in self.spaces(budget))
        return min(shares, default=0)
