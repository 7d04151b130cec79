"""vLLM: its defaults, its memory and its launch line. The modules here have the parts."""

import json
import shlex
from collections.abc import Iterator
from functools import cached_property

from gqa_calc.dtypes import CacheType, parse_cache_type
from gqa_calc.errors import InputError
from gqa_calc.layers import Indexer, Recurrent
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.engines.base import ASSUMED_VOCAB_SIZE, ASSUMED_WIDTH, Launcher, Remedy
from gqa_calc.planning.engines.server import (
    HEAD_ADDRESS,
    SHARED_UTILIZATION,
    Flags,
    Server,
    has_nvlink,
    spell,
)
from gqa_calc.planning.engines.sparse_kernels import DEEPSEEK_V4, DEEPSEEK_V41
from gqa_calc.planning.engines.vllm import blocks, overhead, pages, support
from gqa_calc.planning.engines.vllm.releases import CACHE_FLAGS, FEATURES, NEWEST, OLDEST, release_at
from gqa_calc.planning.placement import Layout, Outlook, Replica, Stage, split_layers
from gqa_calc.planning.record import Fit
from gqa_calc.units import GIB, ceil_div, plural

# Taken before vLLM starts to count: the CUDA context, and NCCL's set-up
CONTEXT_BYTES, NCCL_BYTES = GIB // 2, 13 * GIB // 10
VOCAB_PADDING = 64  # SGLang pads further, until the GPUs divide it


class Vllm(Server):
    title = "vLLM"
    versions = (OLDEST, NEWEST)

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self.release = release_at(self.number)
        support.check(self, self.release)
        if self._default_cap > self.batched_tokens:
            raise InputError(
                f"vLLM batches {self.batched_tokens:,} tokens, too few for --max-sequences"
                f" {self._default_cap}; raise --batched-tokens."
            )
        unused = self.gpu.memory_bytes * (1 - self._utilization)
        if deployment.utilization and unused < CONTEXT_BYTES and not self.release.extensible:
            raise InputError(
                f"{self.name} starts only if --utilization {self._utilization:g} of the memory is free,"
                " and CUDA itself takes some; lower it."
            )

    # Defaults

    def default_dtype(self) -> CacheType:
        """Sparse latent attention has only fp8 kernels in some cases, and prefers them in another."""
        family, major = self.deployment.model.family, int(self.capability or 0)
        is_rtx = major == 12 and self.has_latents(sparse=True)
        prefers = self.is_blackwell and family in ("glm_moe_dsa", "glm5_next_text") and self.number >= (0, 34)
        return (
            parse_cache_type("fp8")
            if family in (DEEPSEEK_V4, DEEPSEEK_V41) or is_rtx or prefers
            else super().default_dtype()
        )

    @property
    def _is_large(self) -> bool:
        """vLLM keeps its small defaults for the A100 and the DGX Spark."""
        is_excepted = self.gpu.compute_capability == 8.0 or self.gpu.shared_memory
        return self.gpu.memory_bytes >= 70 * GIB and not is_excepted

    @property
    def batched_tokens(self) -> int:
        if self.deployment.batched_tokens:
            return self.deployment.batched_tokens
        if self.release.has_160_gib_tier and self.gpu.memory_bytes >= 160 * GIB:
            return 16_384
        return 8192 if self._is_large else 2048

    @property
    def _default_cap(self) -> int:
        return self.deployment.max_sequences or min(1024 if self._is_large else 256, self.batched_tokens)

    @property
    def _utilization(self) -> float:
        default = SHARED_UTILIZATION if self.gpu.shared_memory else self.release.utilization
        return self.deployment.utilization or default

    @cached_property
    def _has_states(self) -> bool:
        return any(isinstance(part, Recurrent) for part in self.model.parts)

    @property
    def caches_prefixes(self) -> bool:
        return self.release.caches_states or not self._has_states

    # Memory

    def place(self, layout: Layout) -> Replica:
        self.check_slices(layout, of_experts=not self.release.cuts_expert_blocks)
        if VOCAB_PADDING * ceil_div(self.model.vocab_size or 0, VOCAB_PADDING) % layout.tp:
            raise InputError(
                f"--tp {layout.tp} does not divide {self.model.name}'s vocabulary, which {self.name} refuses;"
                " change it, or use --pp."
            )
        if layout.pp > 1 and self.model.family == DEEPSEEK_V41:
            raise InputError(
                f"{self.model.name}'s layers share caches, which stages would part; leave out --pp."
            )
        if self.nodes(layout) > 1:
            self.needs_version(FEATURES["nodes"], "--nnodes, which several nodes need,")
        pools = self._pools(layout)
        cap = self._default_cap
        stages = self._stages(layout, pools, cap)
        if self._has_states and not self.deployment.eager:
            # CUDA graphs need a block for each sequence of the cap. A lower cap leaves no fewer blocks.
            budgets = [stage.budget(Outlook.SAFE) for stage in stages]
            count = min(
                budget // pool.block_bytes
                for budget, pool in zip(budgets, pools, strict=True)
                if pool.block_bytes
            )
            if count < cap and not self.deployment.max_sequences:
                cap = max(count, 1)
                stages = self._stages(layout, pools, cap)
            elif 0 < count < cap:
                raise InputError(
                    f"vLLM needs a block for each of --max-sequences {cap}, and this plan is sure of only"
                    f" {count:,}; lower it to that, or leave it out."
                )
        return Replica(layout, stages, max_sequences=cap, max_seq=self.max_seq)

    def _pools(self, layout: Layout) -> list[blocks.Blocks]:
        settings = pages.Settings(self.release, self.dtype, layout.tp, self.deployment.mtp, self.is_blackwell)
        try:
            paged = pages.pages_of(self.model, settings)
            groups = blocks.group(paged, self.release)
        except pages.NoRule as what:
            raise self.refuse(str(what)) from None
        in_flight = self.batched_tokens * (layout.pp + 1 if self.release.async_windows else 1)
        *first, last = split_layers(self.model, layout.pp)
        stages = [*first, range(last.start, last.stop + len(self.model.prediction_layers))]
        sizes = [blocks.block_bytes(groups, layers, paged.alignment) for layers in stages]
        return [blocks.Blocks(groups, size, in_flight, self.release) for size in sizes]

    def _stages(self, layout: Layout, pools: list[blocks.Blocks], cap: int) -> list[Stage]:
        model, stages = self.model, []
        rotary_table = 2 * (self.max_seq or 0) * max((part.head_dim for part in model.attention), default=64)
        for layers, pool in zip(split_layers(model, layout.pp), pools, strict=True):
            profile = self._profile(layout, layers, cap)
            needed = overhead.overhead_bytes(profile) + rotary_table
            reserved, margin = self._reserved_bytes(layout, profile), overhead.margin_bytes(profile)
            stages.append(self.stage(layout, layers, pool, overhead=needed, reserved=reserved, margin=margin))
        return stages

    def _profile(self, layout: Layout, layers: range, cap: int) -> overhead.Profile:
        model, weights, width = self.model, self.model.weights, self.model.hidden_size or ASSUMED_WIDTH
        experts = weights.active_experts if weights else 0
        return overhead.Profile(
            layers=len(layers),
            width=width,
            vocab_size=model.vocab_size or ASSUMED_VOCAB_SIZE,
            mlp_width=(weights and weights.mlp_width) or (0 if experts else 4 * width),
            active_experts=experts,
            has_tower=self.has_tower and layers.start == 0,
            is_sparse=any(isinstance(part, Indexer) for part in model.parts),
            tp=layout.tp,
            dp=layout.dp,
            batched_tokens=self.batched_tokens,
            sequences=cap,
            sampler_bytes=self.release.sampler_bytes if layers.stop == len(model.layers) else 0,
            eager=self.deployment.eager,
            charges_graphs=self.release.charges_graphs,
            extensible=self.release.extensible,
            has_nvlink=has_nvlink(self.gpu),
            shared_memory=self.gpu.shared_memory,
        )

    def _reserved_bytes(self, layout: Layout, profile: overhead.Profile) -> float:
        unused = self.gpu.memory_bytes * (1 - self._utilization)
        if not self.release.extensible:
            return unused
        start_up = CONTEXT_BYTES + (NCCL_BYTES if layout.gpus > 1 else 0)
        return max(unused, start_up + max(GIB, 0.75 * overhead.peak_bytes(profile)))

    # What the user reads and types

    def assumptions(self, replica: Replica) -> list[str]:
        notes = []
        if not self.model.vocab_size:
            notes.append(f"The vocabulary is taken as {ASSUMED_VOCAB_SIZE:,} tokens.")
        return notes + super().assumptions(replica)

    @property
    def how_to_settle(self) -> str:
        return f'pass the size in its log line "{self.release.budget_line}" as --kv-budget'

    def facts(self, replica: Replica, row: Fit) -> list[tuple[str, str]]:
        limits = f"{self.batched_tokens:,} tokens a step, {plural(replica.max_sequences, 'sequence')}"
        facts = [("vLLM's limits", f"{self._utilization:.0%} of the memory, {limits}")]
        if row.concurrency >= 1 and row.max_batch_limit != "model":
            logged = f"about {row.kv_tokens:,} tokens, concurrency {row.concurrency:.2f}x"
            facts.append(("vLLM will log", logged))
        return facts

    def remedies(self, row: Fit) -> Iterator[Remedy]:
        yield from super().remedies(row)
        if not self.deployment.eager:
            yield "no CUDA graphs", [{"eager": True}]
        if self.batched_tokens > 2048:
            yield (
                "smaller prefill steps",
                [{"batched_tokens": 2048, "max_sequences": min(self._default_cap, 256)}],
            )

    def launcher(self, replica: Replica) -> Launcher:
        start = f"vllm serve {shlex.quote(self.checkpoint.location)} --max-model-len"
        rest = spell({**self._layout_flags(replica.layout), **self._flags(replica)})

        def line(seq: int, batch: int) -> str:
            scaling = spell({"--hf-overrides": self.rope_overrides(seq, self.release.rope_key)})
            return f"{start} {seq}{rest}{scaling}"

        return line

    def _layout_flags(self, layout: Layout) -> Flags:
        flags = {
            "--tensor-parallel-size": layout.tp > 1 and layout.tp,
            "--data-parallel-size": layout.dp > 1 and layout.dp,
            "--pipeline-parallel-size": layout.pp > 1 and layout.pp,
            "--enable-expert-parallel": layout.ep,
        }
        if (nodes := self.nodes(layout)) == 1:
            return flags
        return {**flags, "--nnodes": nodes, "--node-rank": "0", "--master-addr": HEAD_ADDRESS}

    def _flags(self, replica: Replica) -> Flags:
        asked, checkpoint = self.deployment, self.checkpoint
        budget = asked.kv_budget if self.release.takes_budget else None
        utilization = self._utilization if asked.utilization or self.gpu.shared_memory else None
        drafting = {"method": "mtp", "num_speculative_tokens": asked.mtp}
        return {
            "--revision": checkpoint.revision,
            "--trust-remote-code": self.model.remote_code,
            "--kv-cache-dtype": self._cache_flag(),
            "--quantization": checkpoint.quantizes and self.release.fp8_method,
            "--gpu-memory-utilization": None if budget and utilization == 1 else utilization,
            "--kv-cache-memory-bytes": budget,
            "--max-num-batched-tokens": asked.batched_tokens,
            "--max-num-seqs": (asked.max_sequences or replica.max_sequences < self._default_cap)
            and replica.max_sequences,
            "--enforce-eager": asked.eager,
            **self._text_only_flags(),
            "--speculative-config": asked.mtp and json.dumps(drafting),
        }

    def _cache_flag(self) -> str | None:
        flag = CACHE_FLAGS[self.dtype.name]
        if flag == "nvfp4" and self.has_latents(sparse=True):
            return "nvfp4_ds_mla"
        if flag is None and self.default_dtype().name == "fp8":  # which `auto` would take
            return "bfloat16"
        return flag

    def _text_only_flags(self) -> Flags:
        if not self.deployment.text_only:
            return {}
        if self.number >= FEATURES["text_only"]:
            return {"--language-model-only": True}
        return {"--limit-mm-per-prompt": json.dumps({"image": 0, "video": 0, "audio": 0})}

    def launch_notes(self, replica: Replica, seq: int) -> list[str]:
        return self.node_notes(replica, " and --headless") + super().launch_notes(replica, seq)
