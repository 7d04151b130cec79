"""Plans for a sweep's rows on given GPUs. `fit` is the same path with one row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product

from gqa_calc.errors import InputError, did_you_mean, either, quoted
from gqa_calc.grid import CacheSize, Grid, Variant, check_rows, combine
from gqa_calc.options import option
from gqa_calc.planning import speed
from gqa_calc.planning.engine import NODE_GPUS, Command, Engine, Launch, Layout
from gqa_calc.planning.hardware import Hardware
from gqa_calc.planning.record import Fit
from gqa_calc.planning.replica import Replica
from gqa_calc.planning.weights import weight_bytes, weight_type, weights_label
from gqa_calc.units import MAX_COUNT, Count, parse_count, parse_size


@dataclass(frozen=True, kw_only=True)
class Options:
    """A plan's settings beside the sweep's, as typed. docs/commands.md describes them."""

    auto_tp: bool = False
    pp: Count = 1
    replicas: Count | None = None
    engine: str | None = None
    utilization: float | str | None = None
    weights: Count | None = None
    overhead: Count | None = None
    kv_budget: Count | None = None
    batched_tokens: Count | None = None
    max_sequences: Count | None = None

    def read(self, name: str, parse: Callable[[Count], int] = parse_count) -> int | None:
        with option(name.replace("_", "-")):
            return None if getattr(self, name) is None else parse(getattr(self, name))

    def engine_on(self, gpu: Hardware) -> Engine:
        name, at, version = (self.engine or "none").strip().lower().partition("@")
        settings = (
            gpu,
            _utilization(self.utilization),
            self.read("batched_tokens"),
            self.read("max_sequences"),
        )
        if name == "vllm":
            from gqa_calc.planning.vllm import Vllm

            return Vllm(*settings, version if at else Vllm.version)
        if name in ("llama.cpp", "llama-cpp", "llama_cpp", "llamacpp") and not at:
            from gqa_calc.planning.llama_cpp import LlamaCpp

            return LlamaCpp(*settings)
        if name != "none" or at:
            hint = did_you_mean(name, ["vllm", "llama.cpp"])
            raise InputError(
                f"--engine: {quoted(self.engine)} is not vllm, vllm@VERSION, llama.cpp or none.{hint}"
            )
        if self.batched_tokens or self.max_sequences:
            name = "--batched-tokens" if self.batched_tokens else "--max-sequences"
            raise InputError(f"{name} is an engine's setting; add --engine vllm or --engine llama.cpp.")
        return Engine(*settings)


def _utilization(value: float | str | None) -> float | None:
    if value is None:
        return None
    text = str(value).strip()
    with suppress(ValueError):
        if 0 < (share := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return share
    raise InputError(f"--utilization: {quoted(value)} is not a share of memory; give one such as 0.9 or 90%.")


class Planner:
    """One variant on one kind of GPU, with a replica for each layout that it may take."""

    def __init__(self, variant: Variant, gpu: Hardware, options: Options) -> None:
        model, dtype = variant.model, variant.dtype
        self.variant, self.gpu, self.options, self.engine = variant, gpu, options, options.engine_on(gpu)
        self._replicas, pp = options.read("replicas") or 1, options.read("pp") or 1
        overhead, self._budget = options.read("overhead", parse_size), options.read("kv_budget", parse_size)
        if options.auto_tp and self._budget is not None:
            raise InputError(
                "--kv-budget belongs to one layout; give --tp a number, or leave the budget out."
            )
        with option("weights"):
            if (kind := weight_type(options.weights)) and not self.engine.loads(kind):
                usual = either(self.engine.smaller_types[1])
                raise InputError(
                    f"{self.engine.name} is not planned with {kind} weights; try {usual}, or a size."
                )
            weights = weight_bytes(variant.published, model, options.weights)
        if weights is None and self._budget is None:
            raise InputError(
                f"The weights of {model.name} cannot be counted from what was given; pass their size, such as"
                " --weights 16GiB, or name the checkpoint's folder or hub id."
            )
        self._weights_label = weights_label(options.weights)
        self.weights = weights and self.engine.loaded(model, weights)

        def replica(layout: Layout) -> Replica:
            return Replica(
                model, dtype, layout, self.engine, self.weights, overhead=overhead, kv_budget=self._budget
            )

        self._asked = replica(Layout(variant.tp, pp))
        self._choices = [self._asked]
        # A given budget belongs to the given layout: another would leave a different one.
        for layout in self.engine.layouts(model, pp) if self._budget is None else []:
            with suppress(InputError):
                self._choices += [replica(layout)] if layout != self._asked.layout else []
        self._choices.sort(key=lambda choice: choice.gpus)
        self._largest = ([c for c in self._choices if c.gpus <= NODE_GPUS] or self._choices)[-1]
        # Auto takes the smallest layout that fits, up to this size. Past it, it takes the fewest GPUs.
        self._auto_gpus = options.auto_tp * (NODE_GPUS if options.replicas is None else MAX_COUNT)
        self._for = cache(self._prepare)

    def _prepare(self, layout: Layout) -> tuple[Variant, speed.Decode | None, Command | None]:
        asked, model, dtype = self.variant, self.variant.model, self.variant.dtype
        variant = asked if layout.tp == asked.tp else Variant(asked.published, model, dtype, layout.tp)
        launch = Launch(model, dtype, layout, self.options.weights, self._budget)
        decode = speed.Decode(model, self.weights, dtype, self.gpu, layout) if self.weights else None
        return variant, decode, self.engine.command(launch) if asked.native else None

    def at(self, seq: int) -> Callable[[int], Fit]:
        """The plan at this length, as a function of the batch."""
        is_past_model = seq > (self.variant.model.max_seq or seq)
        plans: dict[Replica, Callable[[int, int, tuple[int | None, ...]], Fit]] = {}
        holds: dict[Replica, int] = {}  # filled as needed: most batches never reach the larger layouts

        def row(batch: int) -> Fit:
            best, best_gpus, first = self._search(seq, batch, holds)
            replica, replicas = self._asked, self._replicas
            if self.options.auto_tp:
                replica = first or self._largest
                if best and not first and self.options.replicas is None:
                    replica, replicas = best, best_gpus // best.gpus
            if replica not in plans:
                plans[replica] = self._plan(replica, seq)
            fewest = (
                (best_gpus, *best.layout, best_gpus // best.gpus)
                if best and not is_past_model
                else (None,) * 4
            )
            return plans[replica](batch, replicas, fewest)

        return row

    def _search(
        self, seq: int, batch: int, holds: dict[Replica, int]
    ) -> tuple[Replica | None, int, Replica | None]:
        """The layout that takes the fewest GPUs, their number, and the smallest one that auto may take."""
        best, best_gpus, first = None, 0, None
        for choice in self._choices:
            if best and choice.gpus > best_gpus and (first or choice.gpus > self._auto_gpus):
                break
            if (most := holds.get(choice)) is None:
                most = holds[choice] = choice.holds(seq)
            if not most:
                continue
            if not first and most * self._replicas >= batch and choice.gpus <= self._auto_gpus:
                first = choice
            gpus = choice.gpus * -(-batch // most)  # at a tie, fewer replicas win within a node
            if not best or gpus < best_gpus or (gpus == best_gpus and choice.gpus <= NODE_GPUS):
                best, best_gpus = choice, gpus
        return best, best_gpus, first

    def _plan(self, replica: Replica, seq: int) -> Callable[[int, int, tuple[int | None, ...]], Fit]:
        variant, decode, command = self._for(replica.layout)
        size: Callable[[int], CacheSize] = variant.at(seq)
        step = decode.at(seq) if decode else None
        (most, batch_limit), room = replica.max_batch(seq), replica.room(seq)
        weights, overhead, reserved, budget, pool = replica.tightest(seq)
        each = pool.sequence_bytes(seq)
        capacity = (pool.tokens(budget, seq), pool.concurrency(budget, seq)) if each else (0, 0.0)
        basis = self.weights and self.weights.basis
        memory = (self.gpu.memory_bytes, weights, basis, overhead, reserved, budget)
        where = (self.gpu.name, self.engine.name, self._weights_label, replica.layout.pp)
        full_rate = most / step(most)[0] if step and most else None

        def plan(batch: int, replicas: int, fewest: tuple[int | None, ...]) -> Fit:
            share = -(-batch // replicas)  # the busiest replica's sequences
            timing: tuple[float | None, ...] = (None,) * 5
            if step and share <= room:
                seconds, cache_share = step(share)
                rate = batch / seconds
                timing = (seconds, rate, rate * speed.LOW, rate * speed.HIGH, cache_share)
            row, line = size(batch), command(seq, share, most) if command and share <= most else None
            if replicas > 1 or replica.layout.pp > 1:
                row = row._replace(bytes_per_gpu=row.bytes_per_gpu // batch * share // replica.layout.pp)
            return tuple.__new__(Fit, (
                *row, *where, replicas, replicas * replica.gpus, share <= most, most * replicas, batch_limit,
                *replica.max_seq(share), *fewest, *capacity, *memory, each * share, *timing,
                full_rate and full_rate * replicas, line,
            ))  # fmt: skip

        return plan


class Plans:
    """A grid's rows for each GPU and `Options`, checked when it is made and computed as they are read."""

    def __init__(self, grid: Grid, gpus: Sequence[Hardware], options: Sequence[Options]) -> None:
        self.grid, self.gpus, self._cases = grid, gpus, list(product(gpus, options))
        check_rows(len(self))
        if not self._cases:
            raise InputError("A list is empty; give at least one GPU and one type of weights.")
        if len(grid.blocks) > 1 and any(each.weights and not weight_type(each.weights) for each in options):
            raise InputError(
                "--weights: with several models, give a type such as fp8; a size is one model's."
            )
        self.blocks = [
            (lengths, [Planner(variant, *case) for case in self._cases for variant in variants])
            for lengths, variants in grid.blocks
        ]

    def __len__(self) -> int:
        return len(self.grid) * len(self._cases)

    def __iter__(self) -> Iterator[Fit]:
        return combine(self.blocks, self.grid.batches)
