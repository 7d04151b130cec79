"""A replica whose placement follows its load, as its compute buffers and its cache do."""

from bisect import bisect_left
from collections import Counter
from functools import lru_cache

from gqa_calc.planning.engines.llama_cpp.memory import NO_OFFLOAD, Load, Memory, Split
from gqa_calc.planning.placement import Layout, Outlook, Pool, Replica, Stage, split_layers
from gqa_calc.units import MAX_COUNT

MAX_SLOTS = 256
_USUAL_LOAD = Load(4096, 1)


class Slots(Pool):
    """One device's part of the cache."""

    def __init__(self, memory: Memory, device: int | None, layers: range, split: Split) -> None:
        super().__init__(lambda seq: self.allocated_bytes(seq, 1))
        self._memory, self._device, self._layers, self._offload = memory, device, layers, split.offload

    def allocated_bytes(self, seq: int, batch: int) -> int:
        return self._memory.cache.allocated_bytes(self._layers, seq, batch)

    def buffer_bytes(self, seq: int, batch: int) -> int:
        return self._memory.buffer_bytes(self._device, self._offload, Load(seq, batch))

    def room(self, budget: int, seq: int) -> int:
        def needs(slots: int) -> int:
            return self.allocated_bytes(seq, slots) + self.buffer_bytes(seq, slots)

        return bisect_left(range(1, MAX_SLOTS + 2), budget + 1, key=needs)


class Placed(Replica):
    """One split. The host is its first stage, if it holds any of the layers' weights."""

    def __init__(
        self,
        memory: Memory,
        split: Split,
        margins: dict[int | None, int],
        *,
        fullest: int | None,
        max_sequences: int,
        given_budget: int | None = None,
    ) -> None:
        self.memory, self.split, model = memory, split, memory.model
        self.by_device: dict[int | None, Stage] = {}
        for device, margin in margins.items():
            hardware = memory.host if device is None else memory.gpus[device]
            assert hardware
            share = range(split.offload.layers) if device is None else split.shares[device]
            layers = memory.cache.layers[share.start : share.stop]
            self.by_device[device] = Stage(
                device=hardware,
                layers=layers,
                parts=Counter(part for index in layers for part in model.layers[index]),
                weights=memory.weights_on(device, split) if model.weights else None,
                pool=Slots(memory, device, layers, split),
                overhead_bytes=memory.runtime_bytes(device),
                reserved_bytes=0 if device is None else memory.reserved[device],
                margin_bytes=margin,
                given_budget=given_budget,
            )
        self._fullest = None if given_budget is not None else self.by_device[fullest]
        stages = list(self.by_device.values())
        super().__init__(
            Layout(pp=len(memory.gpus)), stages, max_sequences=max_sequences, max_seq=model.max_seq
        )

    def tightest(self, seq: int) -> Stage:
        return self._fullest or super().tightest(seq)


def with_given_budget(memory: Memory, budget: int, max_sequences: int) -> Placed:
    """A budget from a log belongs to one split, so the layers are dealt evenly."""
    *others, last = (layers.stop for layers in split_layers(memory.model, len(memory.gpus)))
    margins: dict[int | None, int] = dict.fromkeys(range(len(memory.gpus)), 0)
    split = Split(NO_OFFLOAD, (*others, last + 1))
    return Placed(memory, split, margins, fullest=0, max_sequences=max_sequences, given_budget=budget)


class Placer(Replica):
    """It holds a load if any split does. Its own stages are those for a small load."""

    def __init__(self, memory: Memory, max_sequences: int) -> None:
        self.memory, self.max_sequences = memory, max_sequences
        self._room = lru_cache(maxsize=64)(self._count_room)
        self._placed: dict[object, Placed] = {}
        usual = self._for_load(_USUAL_LOAD)
        super().__init__(usual.layout, usual.stages, max_sequences=max_sequences, max_seq=usual.model_max_seq)

    def for_load(self, seq: int, batch: int) -> Placed:
        return self._for_load(Load(seq, batch))

    def _for_load(self, load: Load) -> Placed:
        memory = self.memory
        split = memory.split_for(load)
        gpus: list[int | None] = list(range(len(memory.gpus)))
        devices = gpus if split.offload == NO_OFFLOAD else [None, *gpus]
        spare = {device: memory.spare_bytes(device, split, load, Outlook.SAFE) for device in devices}
        fullest = min(devices if spare.get(None, 0) < 0 else gpus, key=spare.__getitem__)
        margins = {device: memory.margin_bytes(device, split.offload, load) for device in devices}
        key = (split, fullest, *margins.values())
        if key not in self._placed:
            self._placed[key] = Placed(
                memory, split, margins, fullest=fullest, max_sequences=self.max_sequences
            )
        return self._placed[key]

    def room(self, seq: int, outlook: Outlook = Outlook.SAFE) -> int:
        return self._room(seq, outlook)

    def _count_room(self, seq: int, outlook: Outlook) -> int:
        """It counts no further than one past llama.cpp's limit."""

        def is_too_many(slots: int) -> bool:
            return not self.memory.holds(Load(seq, slots), outlook)

        return 0 if is_too_many(1) else bisect_left(range(1, MAX_SLOTS + 2), True, key=is_too_many)

    def _max_seq(self, batch: int) -> tuple[int | None, str | None]:
        def is_too_long(seq: int) -> bool:
            return not self.memory.holds(Load(seq, batch), Outlook.SAFE)

        most = self.model_max_seq
        if batch > self.max_sequences:
            return 0, "engine"
        if not is_too_long(most or MAX_COUNT):
            return most, "model" if most else None
        return 256 * bisect_left(range(256, most or MAX_COUNT, 256), True, key=is_too_long), "memory"
