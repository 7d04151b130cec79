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
from gqa_calc.planning.placement import Layout, Outlook, Replica, Stage
from gqa_calc.planning.record import Fewest, Fit, Limits, Memory, Speed, Where, flatten
from gqa_calc.planning.search import Fleet, Found, Search
from gqa_calc.planning.weights import weights_label
from gqa_calc.units import ceil_div, rounded


class Answer(NamedTuple):
    """A row, with the engine and the placement that it came from."""

    row: Fit
    engine: Engine
    replica: Replica

    def replan(self, **typed: Any) -> "Answer":
        """The answer with some options changed."""
        planner, seq, batch = self._changed(typed)
        return planner.answer(seq, batch)

    def redraft(self, **typed: Any) -> "Answer":
        planner, seq, batch = self._changed(typed)
        return planner.draft(seq, batch)

    def replan_if_fits(self, **typed: Any) -> "Answer | None":
        """A load that does not fit is spared the search for the fewest GPUs."""
        planner, seq, batch = self._changed(typed)
        if planner.search.rules_out(seq, batch):
            return None
        answer = planner.answer(seq, batch)
        return answer if answer.row.fits else None

    def _changed(self, typed: Typed) -> "tuple[Planner, int, int]":
        (changed,) = combinations(Deployment, typed)
        changed |= {name: values[0] for name, values in parse(Axes, typed).items()}
        seq, batch = changed.pop("seq", self.row.seq), changed.pop("batch", self.row.batch)
        return Planner(replace(self.engine.deployment, **changed)), seq, batch


class Planner:
    """One deployment, for any load."""

    def __init__(self, deployment: Deployment) -> None:
        self.engine = engine_for(deployment)
        self.search = Search(self.engine)
        self.labels = (self.engine.machine.name, self.engine.name, weights_label(deployment.weights))
        self.weights_basis = self.engine.weights_basis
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
        sheet: _Sheet | None = None

        def row(batch: int) -> Fit:
            nonlocal sheet
            if sheet is None or batch not in sheet.batches:
                sheet = _Sheet(self, self.search.fleets(seq, batch, holds), seq)
            return sheet.row(batch)

        return row

    def answer(self, seq: int, batch: int) -> Answer:
        return self._answer(self.search.fleets(seq, batch, {}), seq, batch)

    def draft(self, seq: int, batch: int) -> Answer:
        """An answer that may lack its fewest GPUs, for comparing many deployments."""
        return self._answer(self.search.fleet_alone(seq, batch), seq, batch)

    def _answer(self, found: Found, seq: int, batch: int) -> Answer:
        row = _Sheet(self, found, seq).row(batch)
        share = ceil_div(batch, row.replicas * row.dp)
        return Answer(row, self.engine, found.fleet.replica.for_load(seq, share))


class _Step(NamedTuple):
    seconds: Callable[[int], tuple[float, float]]  # and the cache's share of them, by one rank's batch
    low: float  # the likely range, as multiples of the speed
    high: float


def _fewest(fleet: Fleet) -> Fewest:
    layout = fleet.replica.layout
    return Fewest(fleet.gpus, layout.tp, layout.dp, layout.ep, layout.pp, fleet.replicas)


class _Sheet:
    """One fleet at one length: all that the rows of its batches share."""

    def __init__(self, planner: Planner, found: Found, seq: int) -> None:
        (replica, replicas, gpus), fewest, self.batches = found
        engine, layout, variant = planner.engine, replica.layout, planner.variant(replica.layout.tp)
        self._planner, self._replica, self._seq = planner, replica, seq
        self._size, self._is_published = variant.at(seq), variant.native
        self._ranks = replicas * layout.dp
        self._most, self._limit = replica.max_batch(seq)
        self._hopeful_room = replica.room(seq, Outlook.HOPEFUL)
        self._shares_cells = engine.deployment.unified
        self._where = Where(*planner.labels, layout.dp, layout.ep, layout.pp, replicas, gpus)
        self._fewest = Fewest() if fewest is None or self._limit == "model" else _fewest(fewest)
        self._memories: dict[tuple[Replica, int], Memory] = {}
        self._steps: dict[tuple[Replica, int], _Step | None] = {}
        self._full_rate = None
        if self._most and (step := self._step(replica.for_load(seq, self._most), self._most)):
            self._full_rate = rounded(self._most / step.seconds(self._most)[0] * self._ranks)

    def row(self, batch: int) -> Fit:
        seq, ranks, stages = self._seq, self._ranks, self._replica.layout.pp
        share = ceil_div(batch, ranks)  # the busiest rank's sequences
        placed, size = self._replica.for_load(seq, share), self._size(batch)
        if ranks > 1 or stages > 1:
            size = size._replace(bytes_per_gpu=size.bytes_per_gpu // batch * share // stages)
        limits, stage = self._limits(share), placed.tightest(seq)
        launcher = self._planner.launcher(placed) if limits.fits and self._is_published else None
        return flatten(
            size,
            self._where,
            limits,
            self._fewest,
            self._memory(placed, stage, stage.pool.buffer_bytes(seq, share)),
            stage.pool.allocated_bytes(seq, share),
            self._speed(placed, batch, share),
            launcher(seq, share) if launcher else None,
        )

    def _limits(self, share: int) -> Limits:
        if share <= self._most:
            verdict = "fits"
        elif self._limit == "memory" and share <= min(self._hopeful_room, self._replica.max_sequences):
            verdict = "tight"
        else:
            verdict = "no"
        longest, limit = self._replica.max_seq(share)
        return Limits(verdict == "fits", verdict, self._most * self._ranks, self._limit, longest, limit)

    def _memory(self, placed: Replica, stage: Stage, buffers: int) -> Memory:
        if (placed, buffers) not in self._memories:
            budget = max(stage.budget_bytes - buffers, 0)
            self._memories[placed, buffers] = Memory(
                kv_tokens=stage.pool.tokens(budget, self._seq),
                concurrency=round(stage.pool.concurrency(budget, self._seq), 4),
                memory_bytes=stage.device.memory_bytes,
                weights_bytes=None if stage.weights is None else stage.weights_bytes,
                weights_basis=self._planner.weights_basis,
                overhead_bytes=stage.overhead_bytes + buffers,
                reserved_bytes=stage.reserved_bytes,
                margin_bytes=stage.margin_bytes,
                kv_budget_bytes=budget,
            )
        return self._memories[placed, buffers]

    def _step(self, placed: Replica, share: int) -> _Step | None:
        length = ceil_div(self._seq, share) if self._shares_cells else self._seq
        if (placed, length) not in self._steps:
            decode = self._planner.decode(placed)
            self._steps[placed, length] = _Step(decode.at(length), *decode.likely) if decode else None
        return self._steps[placed, length]

    def _speed(self, placed: Replica, batch: int, share: int) -> Speed:
        if share > self._hopeful_room or not (step := self._step(placed, share)):
            return Speed(max_batch_tokens_per_s=self._full_rate)
        seconds, cache_share = step.seconds(share)
        rate = batch / seconds
        figures = (seconds, rate, rate * step.low, rate * step.high, 1 / seconds, cache_share)
        return Speed._make((*map(rounded, figures), self._full_rate))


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
