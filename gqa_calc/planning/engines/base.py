"""What planning asks of a serving engine, with the answers that most engines share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

from gqa_calc.dtypes import CacheType, parse_cache_type
from gqa_calc.errors import InputError, either
from gqa_calc.model import Model
from gqa_calc.options import spelled
from gqa_calc.planning import weights
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.placement import Layout, Pool, Replica, Stage, parts_of
from gqa_calc.planning.record import Fit
from gqa_calc.units import ceil_div
from gqa_calc.weights import Role, Weights

ASSUMED_VOCAB_SIZE, ASSUMED_WIDTH = 131_072, 4096
MAX_TP = 64
MAX_EXPERT_RANKS = 32  # that a search tries

Launcher = Callable[[int, int], str]  # the line that starts one replica, from its length and one rank's batch
Remedy = tuple[str, list[dict[str, Any]]]  # a kind of change, and its options to try, the mildest first

_SETTINGS = ("ram", "dp", "ep", "batched_tokens", "max_sequences", "mtp", "eager", "text_only", "unified")


class Engine(ABC):
    """An engine with one deployment's settings. Making one refuses the settings that it cannot run."""

    title: ClassVar[str]  # as people write it
    takes: ClassVar[tuple[str, ...]]  # those of _SETTINGS that mean something to it
    cache_types: ClassVar[tuple[str, ...]] = ("fp8",)  # smaller ones to suggest, the mildest first
    weight_types: ClassVar[tuple[str, ...]] = ("fp8", "int4")
    splits_by_layers: ClassVar[bool] = False  # so that its layouts differ in pp, and not in tp

    def __init__(self, deployment: Deployment) -> None:
        self.deployment, self.machine = deployment, deployment.machine
        self.version = deployment.engine.version if deployment.engine else None
        self.gpu = min(self.machine.gpus, key=lambda gpu: gpu.memory_bytes)
        for name in _SETTINGS:
            is_set = (deployment.dp or 1) > 1 if name == "dp" else getattr(deployment, name)
            if is_set and name not in self.takes:
                raise self.refuse_setting(name)
        self.dtype = deployment.kv_dtype or self.default_dtype()
        self.model = self._loaded()  # at the g asked for, with the weights and layers that are loaded

    @property
    @abstractmethod
    def name(self) -> str | None:
        """As records give it, and --engine takes it."""

    @abstractmethod
    def place(self, layout: Layout) -> Replica:
        """Raises InputError for what the engine cannot run, or its rules here do not cover."""

    @abstractmethod
    def assumptions(self, replica: Replica) -> list[str]:
        """What the plan rests on that the user did not type."""

    def launcher(self, replica: Replica) -> Launcher | None:
        return None

    def facts(self, replica: Replica, row: Fit) -> list[tuple[str, str]]:
        """Labelled lines for the screen."""
        return []

    def launch_notes(self, replica: Replica, seq: int) -> list[str]:
        """What else starting it takes."""
        return []

    def remedies(self, row: Fit) -> Iterator[Remedy]:
        """Changes to try for a load that does not fit, beside those to the load and the layout."""
        yield "a smaller cache type", [{"kv_dtype": name} for name in self.cache_types]
        yield "smaller weights", [{"weights": name} for name in self.weight_types]

    @property
    def how_to_settle(self) -> str:
        """What in its log replaces the estimate."""
        return "pass what it needs beside the weights and the cache as --overhead"

    def default_dtype(self) -> CacheType:
        return parse_cache_type("bf16")

    def default_seq(self) -> int:
        return self.model.default_seq()

    @property
    def caches_prefixes(self) -> bool:
        """Whether requests that share a prefix store and prefill it once."""
        return False

    @property
    def batched_tokens(self) -> int:
        """The most tokens that one step prefills."""
        return self.deployment.batched_tokens or 8192

    def rank_tokens(self, layout: Layout) -> int:
        """The same for one attention rank."""
        return self.batched_tokens

    def loads(self, weight_type: str) -> bool:
        return True

    # Weights

    def _loaded(self) -> Model:
        asked, published = self.deployment.weights, self.trimmed(self.deployment.model)
        if isinstance(asked, str) and not self.loads(asked):
            raise InputError(
                f"--weights: {self.name} is not planned with {asked} weights;"
                f" try {either(self.weight_types)}, or a size."
            )
        held: Weights | None
        if isinstance(asked, int):
            held = weights.as_size(published, asked)
        elif asked:
            held = weights.as_type(published, asked)
        else:
            held = self.as_stored(published).weights
        if held is None and self.deployment.kv_budget is None:
            raise InputError(
                f"The weights of {published.name} cannot be counted from what was given; pass their size,"
                " such as --weights 16GiB, or name the checkpoint's folder or hub id."
            )
        model = published.with_groups(self.deployment.groups) if self.deployment.groups else published
        if held and published.weights and model.layers != published.layers:
            held = weights.regrouped(held, published, model)
        return replace(model, weights=held)

    def trimmed(self, model: Model) -> Model:
        """Without the prediction layers and the towers that are not asked for."""
        if self.deployment.mtp and not model.prediction_layers:
            raise InputError(
                f"{model.name} has no prediction layers that gqa-calc knows of; leave out --mtp."
            )
        held = model.weights
        if held and self.deployment.text_only:
            held = held.without_tower()
        if self.deployment.mtp:
            return replace(model, weights=held)
        return replace(model, prediction_layers=(), weights=held and replace(held, prediction_layers=()))

    def as_stored(self, model: Model) -> Model:
        """The checkpoint's own weights, as the engine holds them."""
        return model

    def held_weights(self, layout: Layout, layers: range) -> Counter[Role] | None:
        """One GPU's bytes by role."""
        return weights.on_gpu(self.model, layers, layout)

    @property
    def weights_basis(self) -> str | None:
        if self.model.weights is None:
            return None
        if isinstance(self.deployment.weights, int):
            is_regrouped = self.deployment.model.weights and self.model.parts != self.deployment.model.parts
            return "estimate" if is_regrouped else "given"
        return "estimate" if self.model.weights.estimated else "exact"

    # Layouts

    def layout(self) -> Layout:
        """The one that was asked for. If none was, a given set of GPUs is used whole."""
        asked, count = self.deployment, len(self.machine.gpus)
        tp = asked.tp if isinstance(asked.tp, int) else 1
        if count > 1 and not (asked.tp or asked.dp or asked.pp or asked.replicas):
            by_heads = count in self.model.valid_tps and not self.splits_by_layers
            return Layout(tp=count, ep=asked.ep) if by_heads else Layout(pp=count)
        return Layout(tp, asked.dp or 1, asked.pp or 1, asked.ep)

    def layouts(self) -> list[Layout]:
        """Those that a search chooses from: the smallest first, and the plainest first among equals."""
        asked, pp = self.deployment, self.deployment.pp or 1
        tps = [tp for tp in self.model.valid_tps if tp <= MAX_TP]
        found = [Layout(tp, asked.dp or 1, pp, asked.ep) for tp in tps]
        experts = self.model.weights.experts if self.model.weights else 0
        if experts and "ep" in self.takes:
            dps = [asked.dp or 1] if asked.dp or pp > 1 else [1, 2, 4, 8, 16, 32]
            for tp in tps:
                ranks = [dp for dp in dps if 1 < tp * dp <= MAX_EXPERT_RANKS and experts % (tp * dp) == 0]
                found += [Layout(tp, dp, pp, ep=True) for dp in ranks]
        return sorted(dict.fromkeys(found), key=lambda each: (each.gpus, each.dp, each.ep))

    def nodes(self, layout: Layout) -> int:
        """The fewest that take equal shares of a replica."""
        if self.machine.is_fixed:
            return 1
        least = ceil_div(layout.gpus, self.gpu.node_gpus)
        return next(count for count in range(least, layout.gpus + 1) if layout.gpus % count == 0)

    def stage(
        self, layout: Layout, layers: range, pool: Pool, *, overhead: float, reserved: float, margin: float
    ) -> Stage:
        """A GPU with these layers. A given overhead or budget replaces the estimate, and needs no margin."""
        asked = self.deployment
        is_estimated = asked.overhead is None and asked.kv_budget is None
        return Stage(
            device=self.gpu,
            layers=layers,
            parts=parts_of(self.model, layers),
            weights=self.held_weights(layout, layers),
            pool=pool,
            overhead_bytes=round(overhead) if asked.overhead is None else asked.overhead,
            reserved_bytes=round(reserved),
            margin_bytes=round(margin) if is_estimated else 0,
            given_budget=asked.kv_budget,
        )

    # Refusals

    def refuse(self, what: str) -> InputError:
        return InputError(
            f"gqa-calc has no rule for how {self.name} allocates {what} in {self.model.name}, which may be"
            " far from the architecture's minimum; try another --engine, or start it and read its log."
        )

    def refuse_setting(self, name: str) -> InputError:
        return InputError(
            f"{spelled(name)} is not planned for {self.title}; leave it out, or change --engine."
        )
