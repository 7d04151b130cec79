"""Where one replica's weights and cache sit, and the limits of what it then holds."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.layers import Part
from gqa_calc.model import Model
from gqa_calc.planning.hardware import Hardware
from gqa_calc.units import MAX_COUNT
from gqa_calc.weights import Role


class Layout(NamedTuple):
    """One replica's GPUs: `pp` stages, each with `dp` attention ranks of `tp` GPUs."""

    tp: int = 1
    dp: int = 1
    pp: int = 1
    ep: bool = False  # experts are dealt out whole, and not sliced

    @property
    def gpus(self) -> int:
        return self.tp * self.dp * self.pp


class Space(NamedTuple):
    """Memory that running sequences share, whatever their lengths."""

    kind: str  # cache or, where an engine keeps them apart, window or state
    capacity_bytes: int
    sequence_bytes: Callable[[int], int]  # what a running sequence of this length holds


class Pool:
    """How one GPU's cache budget is handed out. Engines override what they do in their own way."""

    def __init__(self, sequence_bytes: Callable[[int], int]) -> None:
        self.sequence_bytes = sequence_bytes

    def spaces(self, budget: int) -> list[Space]:
        """A mix of sequences fits if it is within each of these."""
        return [Space("cache", budget, self.sequence_bytes)]

    def room(self, budget: int, seq: int) -> int:
        """How many sequences of this length fit."""
        return budget // (self.sequence_bytes(seq) or 1)

    def allocated_bytes(self, seq: int, batch: int) -> int:
        return batch * self.sequence_bytes(seq)

    def buffer_bytes(self, seq: int, batch: int) -> int:
        """Overhead that grows with the load. It comes out of the budget, so `room` must allow for it."""
        return 0

    def concurrency(self, budget: int, seq: int) -> float:
        """The room in sequences, as the engine logs it."""
        return budget / (self.sequence_bytes(seq) or 1)

    def tokens(self, budget: int, seq: int) -> int:
        """The room in tokens, as the engine logs it."""
        return budget * seq // (self.sequence_bytes(seq) or 1)


class Outlook(IntEnum):
    """Which cache budget a question is about: the estimate, or a margin to either side of it."""

    SAFE = -1
    CENTRAL = 0
    HOPEFUL = 1


class Stage(NamedTuple):
    """One device of one pipeline stage. The host is one more device."""

    device: Hardware
    layers: range
    parts: Counter[Part]  # the caches that it keeps
    weights: Counter[Role] | None  # bytes; None where they are not known
    pool: Pool
    overhead_bytes: int
    reserved_bytes: int  # which the engine leaves alone
    margin_bytes: int  # by which the estimate of the overhead may be out
    given_budget: int | None = None

    @property
    def weights_bytes(self) -> int:
        return self.weights.total() if self.weights else 0

    @property
    def budget_bytes(self) -> int:
        """What is left for the cache; below 0 if the weights are too much."""
        if self.given_budget is not None:
            return self.given_budget
        return self.device.memory_bytes - self.reserved_bytes - self.overhead_bytes - self.weights_bytes

    def budget(self, outlook: Outlook) -> int:
        if self.budget_bytes > self.device.memory_bytes - self.weights_bytes:  # a given one can be
            return 0
        return max(self.budget_bytes + outlook * self.margin_bytes, 0)


class Replica:
    """Its batches are those of one attention rank, of which there are `layout.dp`."""

    def __init__(
        self, layout: Layout, stages: Sequence[Stage], *, max_sequences: int | None, max_seq: int | None
    ) -> None:
        self.layout, self.stages = layout, stages
        self.max_sequences = max_sequences or MAX_COUNT  # the engine's cap
        self.model_max_seq = max_seq
        self._caching = [stage for stage in stages if stage.pool.sequence_bytes(MAX_COUNT)]
        self._budgets = {  # None where a stage has no room even for its weights
            outlook: [(stage.pool, stage.budget(outlook)) for stage in self._caching]
            if all(stage.budget(outlook) for stage in stages)
            else None
            for outlook in Outlook
        }
        self.max_seq = lru_cache(maxsize=4096)(self._max_seq)

    def for_load(self, seq: int, batch: int) -> "Replica":
        """The placement that this load gets, where that depends on the load."""
        return self

    def spaces(self, outlook: Outlook = Outlook.SAFE) -> list[Space]:
        """Those of every stage."""
        budgets = self._budgets[outlook] or [(stage.pool, 0) for stage in self._caching]
        return [space for pool, budget in budgets for space in pool.spaces(budget)]

    def room(self, seq: int, outlook: Outlook = Outlook.SAFE) -> int:
        """Sequences of this length that memory holds."""
        if (budgets := self._budgets[outlook]) is None:
            return 0
        most = MAX_COUNT
        for pool, budget in budgets:
            most = min(most, pool.room(budget, seq))
        return most

    def holds(self, seq: int) -> int:
        """Sequences of this length that memory and the engine take, whatever the model's maximum."""
        return min(self.room(seq), self.max_sequences)

    def tightest(self, seq: int) -> Stage:
        if len(self.stages) == 1:
            return self.stages[0]
        if self._budgets[Outlook.CENTRAL] is None:
            return min(self.stages, key=lambda stage: (stage.budget_bytes, -stage.weights_bytes))
        return min(self._caching, key=lambda stage: stage.pool.concurrency(stage.budget_bytes, seq))

    def max_batch(self, seq: int) -> tuple[int, str]:
        """The largest batch at this length, and the limit that sets it."""
        if self.model_max_seq and seq > self.model_max_seq:
            return 0, "model"
        room = self.room(seq)
        return (room, "memory") if room <= self.max_sequences else (self.max_sequences, "engine")

    def _max_seq(self, batch: int) -> tuple[int | None, str | None]:
        """The longest context at this batch, and the limit that sets it. With windows this is a search."""
        if batch > self.max_sequences:
            return 0, "engine"
        if self.room(self.model_max_seq or MAX_COUNT) >= batch:
            return self.model_max_seq, "model" if self.model_max_seq else None
        lengths = range(1, self.model_max_seq or MAX_COUNT)
        return bisect_left(lengths, True, key=lambda seq: self.room(seq) < batch), "memory"


def split_layers(model: Model, pp: int) -> list[range]:
    """Each stage's layers, as vLLM deals them: leftovers go to the second-last stage, then backwards."""
    each, left = divmod(len(model.layers), pp)
    if not each:
        raise InputError(
            f"--pp {pp} is more stages than the {len(model.layers)} layers of {model.name}; lower it."
        )
    sizes = [each + 1 if pp - 1 - left <= stage < pp - 1 else each for stage in range(pp)]
    return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def parts_of(model: Model, layers: range) -> Counter[Part]:
    """What these layers keep. The last stage also has the prediction layers that are loaded."""
    if len(layers) == len(model.layers) and not model.prediction_layers:
        return model.parts
    drafting = model.prediction_layers if layers.stop == len(model.layers) else ()
    return Counter(part for layer in (*model.layers[layers.start : layers.stop], *drafting) for part in layer)
