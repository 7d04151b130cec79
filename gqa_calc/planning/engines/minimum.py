"""No engine: the cache is the architecture's minimum."""

from collections.abc import Iterator

from gqa_calc.cache import Footprint
from gqa_calc.errors import InputError
from gqa_calc.options import spelled
from gqa_calc.planning.engines.base import Engine, Remedy
from gqa_calc.planning.engines.desktop import desktop_remedies
from gqa_calc.planning.placement import Layout, Pool, Replica, parts_of, split_layers
from gqa_calc.planning.record import Fit
from gqa_calc.units import GIB


class Minimum(Engine):
    title = "no engine"
    takes = ("dp", "ep", "mtp", "text_only")

    @property
    def name(self) -> None:
        return None

    def assumptions(self, replica: Replica) -> list[str]:
        return ["No --engine: the cache is the architecture's minimum, and engines allocate more."]

    def place(self, layout: Layout) -> Replica:
        if self.version is not None:
            raise InputError("--engine none has no versions; leave out the @.")
        memory = self.gpu.memory_bytes
        overhead, reserved = max(GIB, memory // 20), memory * (1 - (self.deployment.utilization or 1))
        stages = []
        for layers in split_layers(self.model, layout.pp):
            pool = Pool(Footprint(parts_of(self.model, layers), self.dtype, layout.tp).total_bytes)
            stages.append(self.stage(layout, layers, pool, overhead=overhead, reserved=reserved, margin=0))
        return Replica(layout, stages, max_sequences=None, max_seq=self.model.max_seq)

    def remedies(self, row: Fit) -> Iterator[Remedy]:
        yield from super().remedies(row)
        if self.machine.is_desktop:
            yield from desktop_remedies(self, row)

    def refuse_setting(self, name: str) -> InputError:
        engine = "llama.cpp" if name in ("ram", "unified") else "vllm"
        return InputError(f"{spelled(name)} is an engine's setting; add --engine {engine}.")
