"""What each device holds under a split of the model, and the search for a split that fits."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from gqa_calc.model import Model
from gqa_calc.planning.engines.llama_cpp.cache import Cache, padded
from gqa_calc.planning.engines.llama_cpp.compute_buffer import Graph
from gqa_calc.planning.hardware import Hardware
from gqa_calc.planning.placement import Outlook
from gqa_calc.planning.weights import head_bytes
from gqa_calc.units import MIB, ceil_div
from gqa_calc.weights import Role, Weights, total

GPU_RUNTIME_BYTES = 708 * MIB  # CUDA's context, as logged; assumed of other makers' cards
PROCESS_BYTES = 256 * MIB  # assumed: the server itself, in the host's memory
TOWER_BUFFER_BYTES = 512 * MIB  # assumed: encoding an image
BUFFER_ERROR = 0.15  # of the compute buffer's estimate
SCRATCH_BYTES = 256 * MIB  # assumed: what kernels allocate later, which start-up logs do not show
CHECKPOINTS = 3  # a slot, where the line bounds them: the server makes three for each prompt
_MARGIN_STEP = 64 * MIB
_BALANCE_STEPS = 1024


class Load(NamedTuple):
    seq: int
    slots: int


class Offload(NamedTuple):
    """The first layers whose experts are on the host, and the first that are there whole."""

    experts: int = 0
    layers: int = 0


NO_OFFLOAD = Offload()


class Split(NamedTuple):
    """llama.cpp deals out the layers and, as one more after them, the output."""

    offload: Offload
    ends: tuple[int, ...]  # where each GPU's share ends

    @property
    def shares(self) -> list[range]:
        return [range(start, stop) for start, stop in pairwise((self.offload.layers, *self.ends))]


@dataclass(frozen=True, kw_only=True)
class Memory:
    """A device is the index of a GPU, or None for the host."""

    model: Model
    weights: Weights
    cache: Cache
    graph: Graph
    gpus: tuple[Hardware, ...]
    host: Hardware | None
    converts_cache: bool
    given_overhead: int | None
    reserved: tuple[int, ...]  # on each GPU

    # Weights

    @cached_property
    def _layer_sums(self) -> list[int]:
        """The bytes before each layer, before the output, and after it."""
        sizes = [total([layer]).stored_bytes for layer in self.weights.layers]
        return list(accumulate([*sizes, self._output.total()], initial=0))

    @cached_property
    def _expert_sums(self) -> list[int]:
        return list(
            accumulate((total([each], Role.EXPERTS).stored_bytes for each in self.weights.layers), initial=0)
        )

    @cached_property
    def _largest_mlps(self) -> list[int]:
        """Among the first layers, for each number of them."""
        sizes = (total([layer], Role.MLP, Role.EXPERTS).stored_bytes for layer in self.weights.layers)
        return list(accumulate(sizes, max, initial=0))

    def _outside(self, *roles: Role) -> Counter[Role]:
        return +Counter({role: total([self.weights.outside], role).stored_bytes for role in roles})

    @cached_property
    def _output(self) -> Counter[Role]:
        """A tied head is a second copy of the embedding, unless the two are in one memory."""
        held = self._outside(*set(Role) - {Role.EMBEDDING, Role.TOWER})
        if not self.is_shared:
            held[Role.HEAD] = head_bytes(self.model)
        return held

    @cached_property
    def _input(self) -> Counter[Role]:
        """What the first GPU has beside its layers. The embedding always stays with the CPU."""
        return self._outside(Role.TOWER, Role.EMBEDDING) if self.is_shared else self._outside(Role.TOWER)

    @cached_property
    def is_shared(self) -> bool:
        return self.gpus[0].shared_memory or self.gpus[0].vendor == "cpu"

    def weights_on(self, device: int | None, split: Split) -> Counter[Role]:
        offload, held = split.offload, Counter[Role]()
        share = range(offload.layers) if device is None else split.shares[device]
        for index, layer in enumerate(self.weights.layers):
            for role, size in layer.items():
                is_moved = role == Role.EXPERTS and index < offload.experts
                if device is None if is_moved else index in share:
                    held[role] += size.stored_bytes
        if device is None:
            held += self._outside(Role.EMBEDDING)
        if device == 0:
            held += self._input
        if len(self.weights.layers) in share:
            held += self._output
        return held

    # Overhead

    def runtime_bytes(self, device: int | None) -> int:
        if self.given_overhead is not None and device is not None:
            return self.given_overhead
        is_on_host = device is None or (self.is_shared and self.gpus[device].vendor != "nvidia")
        tower = TOWER_BUFFER_BYTES if device == 0 and self._input[Role.TOWER] else 0
        return tower + (PROCESS_BYTES if is_on_host else GPU_RUNTIME_BYTES)

    def compute_bytes(self, device: int | None, offload: Offload, load: Load) -> int:
        if self.given_overhead is not None and device is not None:
            return 0
        is_gpu = device is not None and self.gpus[device].vendor != "cpu"
        return self.graph.buffer_bytes(
            micro_batch=self.cache.micro_batch,
            cells=padded(load.seq),
            streams=self.cache.streams(load.slots),
            outputs=load.slots,
            converts_cache=self.converts_cache and is_gpu,
            is_pipelined=len(self.gpus) > 1 and offload == NO_OFFLOAD,
            host_mlp_bytes=self._largest_mlps[max(offload)] if device == 0 else 0,
        )

    def buffer_bytes(self, device: int | None, offload: Offload, load: Load) -> int:
        """All the overhead that grows with the load."""
        size = self.compute_bytes(device, offload, load)
        if device is None or (self.is_shared and device == 0 and self.given_overhead is None):
            size += CHECKPOINTS * load.slots * self.cache.checkpoint_bytes(load.seq)
        return size

    def margin_bytes(self, device: int | None, offload: Offload, load: Load) -> int:
        if self.given_overhead is not None and device is not None:
            return 0
        error = round(BUFFER_ERROR * self.compute_bytes(device, offload, load))
        return SCRATCH_BYTES + ceil_div(error, _MARGIN_STEP) * _MARGIN_STEP

    # Splits

    def _room(self, device: int | None, offload: Offload, load: Load, outlook: Outlook) -> int:
        """What is left for layers and their cache."""
        if device is None:
            size = (self.host.memory_bytes if self.host else 0) - self._outside(Role.EMBEDDING).total()
        else:
            size = self.gpus[device].memory_bytes - self.reserved[device]
            size -= self._input.total() if device == 0 else 0
        size -= self.runtime_bytes(device) + self.buffer_bytes(device, offload, load)
        return size + outlook * self.margin_bytes(device, offload, load)

    @cached_property
    def _before(self) -> Callable[[int, Offload, Load], int]:
        """A search for a split asks about the same few layers many times."""
        return lru_cache(maxsize=1024)(self._bytes_before)

    def _bytes_before(self, end: int, offload: Offload, load: Load) -> int:
        """The weights and the cache of the first layers, less the experts that the host has."""
        cache = self.cache.allocated_bytes(self.cache.layers[:end], *load)
        return self._layer_sums[end] - self._expert_sums[min(end, offload.experts)] + cache

    def spare_bytes(self, device: int | None, split: Split, load: Load, outlook: Outlook) -> int:
        offload = split.offload
        room = self._room(device, offload, load, outlook)
        if device is None:
            return room - self._expert_sums[offload.experts] - self._before(offload.layers, offload, load)
        share = split.shares[device]
        return room - self._before(share.stop, offload, load) + self._before(share.start, offload, load)

    def _pack(self, rooms: list[int], offload: Offload, load: Load) -> Split | None:
        """Fill the GPUs from the last to the first; None if something is left over."""

        def before(end: int) -> int:
            return self._before(end, offload, load)

        ends = [len(self.model.layers) + 1]
        for room in reversed(rooms[1:]):
            starts = range(offload.layers, ends[0])
            ends.insert(0, offload.layers + bisect_left(starts, before(ends[0]) - room, key=before))
        fits = min(rooms) >= 0 and before(ends[0]) - before(offload.layers) <= rooms[0]
        return Split(offload, tuple(ends)) if fits else None

    def _rooms(self, offload: Offload, load: Load, outlook: Outlook) -> list[int]:
        return [self._room(device, offload, load, outlook) for device in range(len(self.gpus))]

    def balanced(self, offload: Offload, load: Load) -> Split:
        """The split that leaves the most on the fullest GPU, or that is the least short."""
        if len(self.gpus) == 1:
            return Split(offload, (len(self.model.layers) + 1,))
        rooms = self._rooms(offload, load, Outlook.SAFE)

        def leaving(spare: int) -> Split | None:
            return self._pack([room - spare for room in rooms], offload, load)

        everything = self._before(len(self.model.layers) + 1, offload, load)
        spares = range(min(rooms) - everything, min(rooms) + 1, everything // _BALANCE_STEPS or 1)
        best = spares[bisect_left(spares, True, key=lambda spare: not leaving(spare)) - 1]
        split = (leaving(0) if best < 0 else None) or leaving(best)
        assert split
        return split

    @cached_property
    def offloads(self) -> list[Offload]:
        """From none to the most: experts first, as a token reads few of them, and then whole layers."""
        if not self.host:
            return [NO_OFFLOAD]
        sums, layers = self._expert_sums, len(self.model.layers)
        experts = [Offload(count) for count in range(1, layers + 1) if sums[count] > sums[count - 1]]
        every = experts[-1].experts if experts else 0
        return [NO_OFFLOAD, *experts, *(Offload(every, count) for count in range(1, layers + 1))]

    def least_offload(self, load: Load, outlook: Outlook) -> Offload | None:
        """That lets the GPUs hold the rest, whether or not the host can hold it."""

        def is_enough(offload: Offload) -> bool:
            return self._pack(self._rooms(offload, load, outlook), offload, load) is not None

        if is_enough(NO_OFFLOAD):
            return NO_OFFLOAD
        index = bisect_left(self.offloads, True, lo=1, key=is_enough)
        return self.offloads[index] if index < len(self.offloads) else None

    def holds(self, load: Load, outlook: Outlook) -> bool:
        offload = self.least_offload(load, outlook)
        if offload is None or offload == NO_OFFLOAD:
            return offload is not None
        return self.spare_bytes(None, Split(offload, ()), load, outlook) >= 0

    def split_for(self, load: Load) -> Split:
        offload = self.least_offload(load, Outlook.SAFE)
        return self.balanced(self.offloads[-1] if offload is None else offload, load)
