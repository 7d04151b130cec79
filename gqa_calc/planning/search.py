"""The layouts that a deployment may take: the one for a load, and the one that takes the fewest GPUs."""

from collections.abc import Iterator
from typing import NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.planning.engines.base import Engine
from gqa_calc.planning.placement import Layout, Replica
from gqa_calc.units import MAX_COUNT, ceil_div


class Fleet(NamedTuple):
    replica: Replica
    replicas: int
    gpus: int


class Found(NamedTuple):
    fleet: Fleet  # to plan
    fewest: Fleet | None  # with the fewest GPUs
    batches: range  # for which the answer is the same


class Search:
    """Layouts are placed only when a load reaches them, and those that the engine rejects are skipped."""

    def __init__(self, engine: Engine) -> None:
        self._engine, asked = engine, engine.deployment
        self._is_auto, self._replicas = asked.tp == "auto", asked.replicas
        self._most_gpus = len(engine.machine.gpus) if engine.machine.is_fixed else MAX_COUNT
        self._node_gpus = self._most_gpus if engine.machine.is_fixed else engine.gpu.node_gpus
        if self._is_auto and asked.kv_budget is not None:
            raise InputError(
                "--kv-budget belongs to one layout; give --tp a number, or leave the budget out."
            )
        layout = engine.layout()
        if (gpus := layout.gpus * (asked.replicas or 1)) > self._most_gpus:
            raise InputError(
                f"That layout takes {gpus:,} GPUs, and {engine.machine.name} has {self._most_gpus}; lower"
                " --tp, --dp, --pp or --replicas."
            )
        self._placed: dict[Layout, Replica | None] = {}
        # A given budget belongs to the given layout: another would leave a different one.
        others = engine.layouts() if asked.kv_budget is None else []
        self._layouts = sorted(dict.fromkeys([*others, layout]), key=lambda each: each.gpus)
        # Where auto finds no layout at all, placing one gives the engine's reason.
        self.asked = (self._is_auto and self._largest_in_a_node()) or engine.place(layout)
        self._placed[self.asked.layout] = self.asked

    def _replica(self, layout: Layout) -> Replica | None:
        if layout not in self._placed:
            try:
                self._placed[layout] = self._engine.place(layout)
            except InputError:
                self._placed[layout] = None
        return self._placed[layout]

    def placed(self) -> Iterator[Replica]:
        """Every layout that the engine takes, the smallest first."""
        return filter(None, map(self._replica, self._layouts))

    def _largest_in_a_node(self) -> Replica | None:
        """What auto shows for a load that nothing holds."""
        room = min(self._node_gpus, self._most_gpus // (self._replicas or 1))
        within = sorted((each for each in self._layouts if each.gpus <= room), key=lambda each: -each.gpus)
        return next(filter(None, map(self._replica, within or self._layouts)), None)

    def rules_out(self, seq: int, batch: int) -> bool:
        """Whether the load is known not to fit, without a look at more GPUs than may be used."""
        if self._is_auto:
            allowed = [each for each in self._layouts if each.gpus <= self._most_gpus]
            if self._engine.splits_by_layers and self._engine.machine.is_uniform:
                allowed = allowed[:1] + allowed[-1:]  # past two, each further GPU only adds room
            return not any(replica and replica.holds(seq) for replica in map(self._replica, allowed))
        ranks = (self._replicas or 1) * self.asked.layout.dp
        return self.asked.holds(seq) * ranks < batch

    def fleet_alone(self, seq: int, batch: int) -> Found:
        """Without the fewest GPUs, where that would take a search of its own."""
        if self._is_auto:
            return self.fleets(seq, batch, {})
        return Found(self._as_asked(), None, range(1, MAX_COUNT + 1))

    def _as_asked(self) -> Fleet:
        count = self._replicas or 1
        return Fleet(self.asked, count, self.asked.layout.gpus * count)

    def fleets(self, seq: int, batch: int, holds: dict[Layout, int]) -> Found:
        """`holds` keeps each layout's largest batch at this length.

        Auto takes the smallest layout that holds the load within a node, and otherwise the fewest GPUs.
        """
        count = self._replicas or 1
        auto_gpus = 0  # the largest layout that auto prefers to replicas
        if self._is_auto:
            auto_gpus = self._most_gpus // count if self._replicas else self._node_gpus
        smallest = fewest = None
        last = MAX_COUNT  # up to this batch, no layout that was tried needs another replica
        for layout in self._layouts:
            gpus = layout.gpus
            if fewest and gpus > fewest.gpus and (smallest or gpus > auto_gpus):
                break
            if (replica := self._replica(layout)) is None:
                continue
            if (most := holds.get(layout)) is None:
                most = holds[layout] = replica.holds(seq) * layout.dp
            if not most:
                continue
            needed = ceil_div(batch, most)
            last = min(last, needed * most)
            if not smallest and needed <= count and gpus <= auto_gpus:
                smallest = Fleet(replica, count, gpus * count)
            # At a tie, fewer replicas win, so long as each is within a node.
            if (
                not fewest
                or needed * gpus < fewest.gpus
                or (needed * gpus == fewest.gpus and needed < fewest.replicas and gpus <= self._node_gpus)
            ):
                fewest = Fleet(replica, needed, needed * gpus)
        may_add_replicas = self._is_auto and not self._replicas
        if smallest:
            fleet = smallest
        elif may_add_replicas and fewest and fewest.gpus <= self._most_gpus:
            fleet = fewest
        else:
            fleet = self._as_asked()
        return Found(fleet, fewest, range(batch, last + 1))
