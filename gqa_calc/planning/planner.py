"""Plans for a sweep's rows on given GPUs. `fit` is the same path with one row."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.grid import Axes, Grid, Variant, check_rows, combine
from gqa_calc.options import Typed, combinations, parse
from gqa_calc.planning import speed
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.engines import engine_for
from gqa_calc.planning.engines.base import Engine
from gqa_calc.planning.placement import Layout, Outlook, Replica
from gqa_calc.planning.record import Fewest, Fit, Limits, Memory, Speed, Where, flatten
from gqa_calc.planning.search import Fleet, Search
from gqa_calc.planning.weights import weights_label
from gqa_calc.units import ceil_div, rounded


class Answer(NamedTuple):
    """A row, with the engine and the placement that it came from."""

    row: Fit
    engine: Engine
    replica: Replica

    def replan(self, **typed: Any) -> "Answer":
        """The answer with some options changed."""
        (changed,) = combinations(Deployment, typed)
        changed |= {name: values[0] for name, values in parse(Axes, typed).items()}
        seq, batch = changed.pop("seq", self.row.seq), changed.pop("batch", self.row.batch)
        return Planner(replace(self.engine.deployment, **changed)).answer(seq, batch)


class Planner:
    """One deployment, for any load."""

    def __init__(self, deployment: Deployment) -> None:
        self.engine = engine_for(deployment)
        self.search = Search(self.engine)
        self.variant = cache(self._variant)
        self.decode = cache(self._decode)
        self.launcher = cache(self.engine.launcher)

    def _variant(self, tp: int) -> Variant:
        return Variant(self.engine.deployment.model, self.engine.model, self.engine.dtype, tp)

    def _decode(self, replica: Replica) -> speed.Speed | None:
        return speed.Speed(self.engine, replica) if self.engine.model.weights else None

    def at(self, seq: int) -> Callable[[int], Fit]:
        """The plan at this length, as a function of the batch."""
        holds: dict[Layout, int] = {}
        sheets: dict[Replica, _Sheet] = {}

        def row(batch: int) -> Fit:
            fleet, fewest = self.search.fleets(seq, batch, holds)
            if fleet.replica not in sheets:
                sheets[fleet.replica] = _Sheet(self, fleet.replica, seq)
            return sheets[fleet.replica].row(batch, fleet, fewest)

        return row

    def answer(self, seq: int, batch: int) -> Answer:
        fleet, fewest = self.search.fleets(seq, batch, {})
        row = _Sheet(self, fleet.replica, seq).row(batch, fleet, fewest)
        return Answer(row, self.engine, fleet.replica.for_load(seq, ceil_div(batch, row.replicas * row.dp)))


class _Sheet:
    """One layout at one length: all that its rows share, whatever the batch."""

    def __init__(self, planner: Planner, replica: Replica, seq: int) -> None:
        self._planner, self._replica, self._seq = planner, replica, seq
        engine, variant = planner.engine, planner.variant(replica.layout.tp)
        self._size, self._is_published = variant.at(seq), variant.native
        self._labels = (engine.machine.name, engine.name, weights_label(engine.deployment.weights))
        self._basis = engine.weights_basis
        self._most, self._limit = replica.max_batch(seq)
        self._hopeful_room = replica.room(seq, Outlook.HOPEFUL)
        self._shares_cells = engine.deployment.unified
        self._steps: dict[tuple[Replica, int], Callable[[int], tuple[float, float]] | None] = {}
        step = self._step(replica.for_load(seq, self._most), self._most) if self._most else None
        self._full_rate = self._most / step(self._most)[0] if step else None

    def row(self, batch: int, fleet: Fleet, fewest: Fleet | None) -> Fit:
        layout = self._replica.layout
        ranks = fleet.replicas * layout.dp
        share = ceil_div(batch, ranks)  # the busiest rank's sequences
        placed, size = self._replica.for_load(self._seq, share), self._size(batch)
        if ranks > 1 or layout.pp > 1:
            size = size._replace(bytes_per_gpu=size.bytes_per_gpu // batch * share // layout.pp)
        limits = self._limits(share, ranks)
        launcher = self._planner.launcher(placed) if limits.fits and self._is_published else None
        return flatten(
            size,
            Where(*self._labels, layout.dp, layout.ep, layout.pp, fleet.replicas, fleet.gpus),
            limits,
            self._fewest(fewest),
            self._memory(placed, share),
            self._speed(placed, batch, share, ranks),
            launcher(self._seq, share) if launcher else None,
        )

    def _limits(self, share: int, ranks: int) -> Limits:
        if share <= self._most:
            verdict = "fits"
        elif self._limit == "memory" and share <= min(self._hopeful_room, self._replica.max_sequences):
            verdict = "tight"
        else:
            verdict = "no"
        longest, limit = self._replica.max_seq(share)
        return Limits(verdict == "fits", verdict, self._most * ranks, self._limit, longest, limit)

    def _fewest(self, fleet: Fleet | None) -> Fewest:
        if fleet is None or self._limit == "model":
            return Fewest()
        layout = fleet.replica.layout
        return Fewest(fleet.gpus, layout.tp, layout.dp, layout.ep, layout.pp, fleet.replicas)

    def _memory(self, placed: Replica, share: int) -> Memory:
        seq, stage = self._seq, placed.tightest(self._seq)
        pool, buffers = stage.pool, stage.pool.buffer_bytes(seq, share)
        budget = max(stage.budget_bytes - buffers, 0)
        return Memory(
            kv_tokens=pool.tokens(budget, seq),
            concurrency=round(pool.concurrency(budget, seq), 4),
            memory_bytes=stage.device.memory_bytes,
            weights_bytes=None if stage.weights is None else stage.weights_bytes,
            weights_basis=self._basis,
            overhead_bytes=stage.overhead_bytes + buffers,
            reserved_bytes=stage.reserved_bytes,
            margin_bytes=stage.margin_bytes,
            kv_budget_bytes=budget,
            allocated_bytes=pool.allocated_bytes(seq, share),
        )

    def _step(self, placed: Replica, share: int) -> Callable[[int], tuple[float, float]] | None:
        length = ceil_div(self._seq, share) if self._shares_cells else self._seq
        if (placed, length) not in self._steps:
            decode = self._planner.decode(placed)
            self._steps[placed, length] = decode.at(length) if decode else None
        return self._steps[placed, length]

    def _speed(self, placed: Replica, batch: int, share: int, ranks: int) -> Speed:
        full_rate = rounded(self._full_rate * ranks) if self._full_rate else None
        decode = self._planner.decode(placed)
        step = self._step(placed, share) if share <= self._hopeful_room else None
        if step is None or decode is None:
            return Speed(max_batch_tokens_per_s=full_rate)
        seconds, cache_share = step(share)
        rate, (low, high) = batch / seconds, decode.likely
        figures = (seconds, rate, rate * low, rate * high, 1 / seconds, cache_share)
        return Speed._make((*map(rounded, figures), full_rate))


def deployments(grid: Grid, typed: Typed) -> list[list[Deployment]]:
    """For each of a grid's models, a deployment for each GPU, type of weights and variant."""
    cases = combinations(Deployment, typed)
    check_rows(len(grid) * len(cases))
    if len(grid.blocks) > 1 and any(isinstance(case.get("weights"), int) for case in cases):
        raise InputError("--weights: with several models, give a type such as fp8; a size is one model's.")

    def deployment(variant: Variant, case: dict[str, Any]) -> Deployment:
        return Deployment(
            model=variant.published,
            groups=None if variant.native else variant.model.groups,
            kv_dtype=variant.dtype if grid.axes.kv_dtype else None,
            tp="auto" if grid.axes.is_auto else variant.tp if grid.axes.tp else None,
            **case,
        )

    return [[deployment(each, case) for case in cases for each in variants] for _, variants in grid.blocks]


class Plans:
    """A grid's rows for each deployment, checked when it is made and computed as they are read."""

    def __init__(self, grid: Grid, typed: Typed) -> None:
        self.grid = grid
        self.blocks: list[tuple[list[int], list[Planner]]] = []
        for each in deployments(grid, typed):
            for lengths, planners in groupby(map(Planner, each), self._lengths):
                self.blocks.append((lengths, list(planners)))

    def _lengths(self, planner: Planner) -> list[int]:
        return self.grid.axes.seq or [planner.engine.default_seq()]

    @property
    def planners(self) -> list[Planner]:
        return [planner for _, planners in self.blocks for planner in planners]

    def __len__(self) -> int:
        return sum(len(lengths) * len(planners) for lengths, planners in self.blocks) * len(self.grid.batches)

    def __iter__(self) -> Iterator[Fit]:
        return combine(self.blocks, self.grid.batches)

    def only_answer(self) -> Answer:
        if len(self) != 1:
            raise InputError("fit takes one value for each option; use sweep for lists.")
        (([seq], [planner]),) = self.blocks
        return planner.answer(seq, self.grid.batches[0])
