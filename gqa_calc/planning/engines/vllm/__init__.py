"""vLLM: blocks, hybrid groups and their padding, and the token count and concurrency that it prints."""

import re
import shlex
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from gqa_calc.dtypes import CacheType
from gqa_calc.errors import InputError, either, quoted
from gqa_calc.layers import Attention, Indexer, Latent, Part, Recurrent
from gqa_calc.model import Model
from gqa_calc.planning.engines.base import ASSUMED_VOCAB_SIZE, Engine, Launcher
from gqa_calc.planning.placement import Layout, Pool, Replica, Space, split_layers
from gqa_calc.planning.weights import WEIGHT_BITS, in_16_bits
from gqa_calc.sources.hub import SITE, Repo
from gqa_calc.units import GIB, ceil_div


class Release(NamedTuple):
    """How one version behaves. The defaults are 0.9.1's, the first with hybrid groups."""

    block_size: int = 16
    utilization: float = 0.9
    group_threshold: float = 1  # groups take the largest bucket's size if it is under this times the smallest
    sampler_bytes: int = 38  # peak activations for each logit of each sequence
    charges_graphs: bool = False
    prints_concurrency_tokens: bool = False  # rather than blocks ÷ groups × block size
    async_windows: bool = False  # a window holds one more batch of tokens in flight
    caches_states: bool = False  # prefix caching is on for recurrent layers
    has_160_gib_tier: bool = False
    extensible: bool = False  # the cache grows into what is free after warm-up
    cache_types: tuple[str, ...] = ("bf16", "fp16", "fp8")  # those whose sizes are known for it


_CACHE_FLAGS = {
    "bf16": None,
    "fp16": None,
    "fp8": "fp8",
    "fp8_per_token_head": "fp8_per_token_head",
    "int8": "int8_per_token_head",
    "int4": "int4_per_token_head",
    "nvfp4": "nvfp4",
}
CHANGES: dict[tuple[int, ...], dict[str, Any]] = {
    (0, 9, 1): {},
    (0, 12): {"group_threshold": 1.25},
    (0, 18): {"group_threshold": 1.5, "sampler_bytes": 14},
    (0, 20): {"utilization": 0.92, "charges_graphs": True},
    (0, 20, 1): {"prints_concurrency_tokens": True},
    (0, 26): {"async_windows": True},
    (0, 28): {"caches_states": True, "has_160_gib_tier": True},
    (0, 34): {"block_size": 64, "utilization": 1.0, "extensible": True, "cache_types": tuple(_CACHE_FLAGS)},
}
NEWEST = (0, 36)

_SPARSE_LATENT_BYTES = {"fp8": 656, "nvfp4": 352}  # for a latent of 512 + 64
_FLOAT32_STATES = ("nemotron_h", "qwen3_5_text", "qwen3_5_moe_text")


class Span(NamedTuple):
    """Which tokens a layer keeps. Only layers with the same span and block size can share a group."""

    kind: str  # full, sliding, chunked or state
    size: int = 0  # the window; for a state, the blocks that it takes


class Group(NamedTuple):
    span: Span
    block_size: int
    pages: list[tuple[int, int]]  # each member's layer and bytes a block


class Blocks(Pool):
    def __init__(self, groups: list[Group], stage: range, in_flight: int, release: Release) -> None:
        self.block_bytes = max(sum(size for layer, size in group.pages if layer in stage) for group in groups)
        self._groups, self._in_flight, self._release = groups, in_flight, release
        kinds = [(*group.span, group.block_size) for group in groups]
        self._kinds = [(*kind, kinds.count(kind)) for kind in set(kinds)]
        super().__init__(lambda seq: self.blocks(seq) * self.block_bytes)

    def blocks(self, seq: int) -> int:
        """What one request needs, over all groups."""
        total = 0
        for kind, size, block_size, count in self._kinds:
            if kind == "full":
                total += count * -(-seq // block_size)
            elif kind == "state":
                total += count * size
            else:
                sliding = kind == "sliding"  # a sliding window can straddle one more block
                total += count * (-(-min(size - sliding + self._in_flight, seq) // block_size) + sliding)
        return total

    def spaces(self, budget: int) -> list[Space]:
        return [Space("cache", max(budget - self.block_bytes, 0), self.sequence_bytes)]

    def room(self, budget: int, seq: int) -> int:
        return max(budget - self.block_bytes, 0) // self.sequence_bytes(seq)

    def concurrency(self, budget: int, seq: int) -> float:
        return budget // self.block_bytes / self.blocks(seq)

    def tokens(self, budget: int, seq: int) -> int:
        if self._release.prints_concurrency_tokens:
            return int(self.concurrency(budget, seq) * seq)
        return (
            budget // self.block_bytes // len(self._groups) * min(group.block_size for group in self._groups)
        )


class Vllm(Engine):
    title = "vLLM"
    takes = ("dp", "ep", "batched_tokens", "max_sequences", "mtp", "eager", "text_only")

    @property
    def caches_prefixes(self) -> bool:
        return True

    @cached_property
    def release(self) -> Release:
        """A version without its patch number means that series' last release."""
        match = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3}))?", self.version or "0.36")
        version = tuple(map(int, match.groups("999"))) if match else ()
        if version < min(CHANGES) or version[:2] > NEWEST:
            raise InputError(f"gqa-calc knows vLLM 0.9.1 to 0.36, not {quoted(self.version)}; try vllm@0.19.")
        return Release(
            **{k: v for since, changes in CHANGES.items() if since <= version for k, v in changes.items()}
        )

    @property
    def name(self) -> str:
        return f"vllm@{self.version or '0.36'}"

    @property
    def _is_large(self) -> bool:
        return self.gpu.memory_bytes >= 70 * GIB and not re.search("a100|gb10|spark", self.gpu.name.lower())

    @property
    def max_sequences(self) -> int:
        if self.deployment.max_sequences and self.deployment.max_sequences > self.batched_tokens:
            raise InputError(
                f"vLLM batches {self.batched_tokens:,} tokens, too few for --max-sequences;"
                " raise --batched-tokens."
            )
        return self.deployment.max_sequences or min(1024 if self._is_large else 256, self.batched_tokens)

    @property
    def batched_tokens(self) -> int:
        is_largest = self.release.has_160_gib_tier and self.gpu.memory_bytes >= 160 * GIB
        return self.deployment.batched_tokens or (16384 if is_largest else 8192 if self._is_large else 2048)

    @property
    def _utilization(self) -> float:
        return self.deployment.utilization or self.release.utilization

    def loads(self, weight_type: str) -> bool:
        return weight_type != "fp32" and weight_type in WEIGHT_BITS

    def assumptions(self, replica: Replica) -> list[str]:
        model = self.model
        limits = f"{self.batched_tokens:,} batched tokens, {self.max_sequences:,} sequences"
        vocabulary = "" if model.vocab_size else f", and a vocabulary of {ASSUMED_VOCAB_SIZE:,}"
        return [
            f"{self.gpu.name}: vLLM's CUDA rules, utilization {self._utilization:g}, {limits}{vocabulary}."
        ]

    def place(self, layout: Layout) -> Replica:
        model, stages = self.model, []
        for layers, pool in zip(
            split_layers(model, layout.pp), self.pools(model, self.dtype, layout), strict=True
        ):
            overhead = self.overhead_bytes(model, layout, last=layers.stop == len(model.layers))
            stages.append(
                self.stage(
                    layout,
                    layers,
                    pool,
                    overhead=overhead,
                    reserved=self.reserved_bytes(model, layout),
                    margin=0,
                )
            )
        return Replica(layout, stages, max_sequences=self.max_sequences, max_seq=model.max_seq)

    def pools(self, model: Model, dtype: CacheType, layout: Layout) -> list[Pool]:
        if re.match(r"m\d+-|apple", self.gpu.name.lower()):
            raise InputError(f"gqa-calc has no rules for vLLM on {self.gpu.name}; try --engine llama.cpp.")
        if dtype.name not in (known := self.release.cache_types):
            raise InputError(
                f"gqa-calc knows no {dtype.name} cache in {self.name}; set --kv-dtype to {either(known)}."
            )
        rows = {part: self._row(model, part, dtype, layout.tp) for part in model.parts}
        held = [
            (i, *rows[p])
            for i, layer in enumerate(model.layers)
            for p in layer
            if not getattr(p, "shared", False)
        ]
        groups = self._group(model, held)
        in_flight = self.batched_tokens * (layout.pp + 1 if self.release.async_windows else 1)
        return [Blocks(groups, stage, in_flight, self.release) for stage in split_layers(model, layout.pp)]

    def _row(self, model: Model, part: Part, dtype: CacheType, tp: int) -> tuple[Span, int]:
        """A part's span, and its bytes for one token or, for a state, for one sequence."""
        match part, dtype.name:
            case Attention(ratio=1, top_k=None), _ if part.kind == "attention":
                return Span(part.span, part.window or 0), part.row_bytes(dtype, tp)
            case Latent(ratio=1, window=None), "bf16" | "fp16":
                return Span("full"), part.row_bytes(dtype)
            case Latent(ratio=1, window=None, top_k=None), "fp8":
                return Span("full"), part.row_bytes(dtype)
            case Latent(ratio=1, window=None, top_k=int(), latent_dim=512, rope_dim=64), "fp8" | "nvfp4":
                return Span("full"), _SPARSE_LATENT_BYTES[dtype.name]
            case Indexer(ratio=1), _:  # always fp8, with float32 scales
                return Span("full"), part.head_dim + 4 * ceil_div(part.head_dim, 128)
            case Recurrent(), _ if part.mixer != "kda" and (part.groups <= 1 or part.groups % tp == 0):
                cached = 3 if part.mixer in ("mamba2", "delta_net") else 2
                state = part.state_values(tp) * (4 if model.family in _FLOAT32_STATES else 2)
                window = 2 * part.conv_channels(tp) * max(part.conv_kernel - 1, 0)
                return Span("state", cached if self.release.caches_states else 1), state + window
        raise self.refuse(f"the {part.kind.replace('_', '-')} layers at {dtype.name} and tp {tp}")

    def _group(self, model: Model, held: list[tuple[int, Span, int]]) -> list[Group]:
        base = self.release.block_size
        rows = [size for _, span, size in held if span.kind != "state"]
        states = [size for _, span, size in held if span.kind == "state"]
        if len({span for _, span, _ in held}) == 1 and not states:
            return [Group(held[0][1], base, [(layer, base * size) for layer, _, size in held])]
        if not rows or any(isinstance(part, Latent | Indexer) for part in model.parts):
            raise self.refuse("this mix of layers")
        # Pages take the largest one's size, which must hold a state. One that divides it gets more tokens.
        base *= ceil_div(max(states, default=1), base * max(rows))
        page = base * max(rows)
        buckets: dict[tuple[Span, int], list[int]] = {}
        for layer, span, size in held:
            stretches = span.kind != "state" and page % (base * size) == 0
            buckets.setdefault((span, page // size if stretches else base), []).append(layer)
        smallest, largest = (pick(map(len, buckets.values())) for pick in (min, max))
        members = largest if largest < smallest * self.release.group_threshold else smallest
        groups = []
        for (span, block_size), layers in buckets.items():
            count = ceil_div(len(layers), members)
            groups += [Group(span, block_size, [(i, page) for i in layers[n::count]]) for n in range(count)]
        return groups

    def as_stored(self, model: Model) -> Model:
        return replace(model, weights=model.weights and in_16_bits(model.weights))

    def _activation_bytes(self, model: Model, *, last: bool) -> float:
        logits = self.release.sampler_bytes * self.max_sequences * (model.vocab_size or ASSUMED_VOCAB_SIZE)
        experts = 0.3 * GIB if model.weights and model.weights.experts else 0
        return (
            max(
                0.8 * GIB, 0.115 * GIB + last * logits + 2 * self.batched_tokens * (model.hidden_size or 4096)
            )
            + experts
        )

    def overhead_bytes(self, model: Model, layout: Layout, *, last: bool) -> int:
        """Fitted to the start-up logs of 0.19 on H100s."""
        rotary_table = 2 * (model.max_seq or 0) * max((part.head_dim for part in model.attention), default=64)
        outside_torch = 2.08 if layout.tp > 1 else 0.25
        graphs = 1.0 if self.release.charges_graphs else 0
        return round(self._activation_bytes(model, last=last) + rotary_table + (outside_torch + graphs) * GIB)

    def reserved_bytes(self, model: Model, layout: Layout) -> int:
        unused = self.gpu.memory_bytes * (1 - self._utilization)
        if not self.release.extensible:
            return round(unused)
        start_up = (1.8 if layout.tp > 1 else 0.5) * GIB  # the CUDA context and NCCL
        margin = max(GIB, 0.75 * self._activation_bytes(model, last=True))
        return round(max(unused, start_up + margin))

    def launcher(self, replica: Replica) -> Launcher:
        launch = self.deployment
        source, stored, asked = (
            launch.model.source or "",
            launch.model.weights,
            launch.weights if isinstance(launch.weights, str) else None,
        )
        repo = Repo.parse(source) if source.startswith(SITE) else None
        is_loadable = source and not re.search(r"://|\.json$|^-", source)
        # vLLM quantises a 16-bit checkpoint to fp8 as it loads. Any other type needs another checkpoint.
        is_quantised = stored and stored.stored_bytes and stored.stored_bytes < 1.9 * stored.parameters
        converts = asked in ("bf16", "fp16", "fp8") and not is_quantised
        is_same_checkpoint = converts or not launch.weights or not (stored or asked)
        location = (
            "MODEL" if not is_same_checkpoint else repo.id if repo else source if is_loadable else "MODEL"
        )
        flags = {
            "--revision": repo and is_same_checkpoint and repo.revision,
            "--tensor-parallel-size": replica.layout.tp > 1 and replica.layout.tp,
            "--pipeline-parallel-size": replica.layout.pp > 1 and replica.layout.pp,
            "--kv-cache-dtype": _CACHE_FLAGS[self.dtype.name],
            "--quantization": converts and asked == "fp8" and "fp8",
            "--gpu-memory-utilization": self.deployment.utilization,
            "--max-num-batched-tokens": self.deployment.batched_tokens,
            "--kv-cache-memory-bytes": launch.kv_budget,
        }
        rest = "".join(f" {flag} {shlex.quote(str(value))}" for flag, value in flags.items() if value)
        start = f"vllm serve {shlex.quote(location)} --max-model-len"
        if any(isinstance(part, Recurrent) for part in launch.model.parts):
            # vLLM will not start if its cap on sequences is above the blocks that can hold a state.
            return lambda seq, batch: f"{start} {seq}{rest} --max-num-seqs {replica.holds(seq)}"
        cap = f" --max-num-seqs {self.deployment.max_sequences}" if self.deployment.max_sequences else ""
        return lambda seq, batch: f"{start} {seq}{rest}{cap}"
