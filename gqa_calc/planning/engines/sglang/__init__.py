"""SGLang: a static fraction of the memory holds the weights and the pools, and nothing is profiled."""

import shlex
from collections import Counter
from functools import cached_property

from gqa_calc.dtypes import CacheType, parse_cache_type
from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, Buffer, Indexer, Latent, Part, Recurrent
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.engines.base import Launcher
from gqa_calc.planning.engines.server import HEAD_ADDRESS, SHARED_UTILIZATION, Flags, Server, spell
from gqa_calc.planning.engines.sglang import aiter, deepseek_v4, memory
from gqa_calc.planning.engines.sglang.pools import Pools, Sizes
from gqa_calc.planning.engines.sparse_kernels import (
    DEEPSEEK_V4,
    DEEPSEEK_V41,
    GLM_5_3,
    MINIMAX_M3,
    QWEN_3_8,
    WITH_16_BIT_INDEXERS,
    indexer_bytes,
)
from gqa_calc.planning.placement import Layout, Replica, parts_of, split_layers
from gqa_calc.planning.record import Fit
from gqa_calc.units import GIB, ceil_div
from gqa_calc.weights import Role

MAX_SEQUENCES, MAX_DRAFTING_SEQUENCES = 4096, 48
_HEAD_PORT = 20_000

# Families whose sliding layers have a pool of their own. From 1.0 that is all but a few.
_WINDOW_POOLS = ("gemma4_text", "gemma4_unified_text", "gpt_oss", "llama4_text", "mimo_v2_flash")
_NO_WINDOW_POOLS = ("gemma3_text", "gemma3n_text", "step3p5")
_UNKNOWN_MIXERS = ("mamba", "linear_attention")
_SKIPS_ITS_TOWER = ("gemma4_text", "kimi_linear", "minimax_m3_vl_text", "muse_glimmer_text")
_PAGE_TOKENS = {GLM_5_3: 256, MINIMAX_M3: 128, QWEN_3_8: 64}


class Sglang(Server):
    title = "SGLang"
    versions = ((0, 5), (1, 0))

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._is_1_0 = self.number >= (1, 0)
        family = self.model.family
        if family == DEEPSEEK_V41:
            raise InputError(
                f"gqa-calc has no rule for {self.model.name}'s shared streams in SGLang; try --engine vllm."
            )
        self.check_cache_type(("fp8",) if family == DEEPSEEK_V4 else ("bf16", "fp16", "fp8"))
        if family in (DEEPSEEK_V4, GLM_5_3, QWEN_3_8) and (self.gpu.vendor == "amd" or not self._is_1_0):
            raise InputError(
                f"gqa-calc knows the pools of {self.model.name} only in SGLang 1.0 on NVIDIA's GPUs;"
                " try --engine vllm."
            )
        self.needs_capability(8.0 if self._is_1_0 else 7.5, "its kernels", "try --engine llama.cpp")
        if self.has_latents(sparse=True):
            self.needs_capability(9.0, "sparse latent attention")
        if self.has_latents() and self.dtype.name == "fp8":
            self.needs_capability(8.9, "an fp8 latent cache", "set --kv-dtype to bf16")
        if deployment.text_only and not (self._is_1_0 and self.model.family in _SKIPS_ITS_TOWER):
            raise InputError(f"{self.name} cannot leave out a tower of {self.model.name}; drop --text-only.")

    def default_dtype(self) -> CacheType:
        is_sparse_on_blackwell = (self.capability or 0) >= 10 and self.has_latents(sparse=True)
        if is_sparse_on_blackwell or self.deployment.model.family == DEEPSEEK_V4:
            return parse_cache_type("fp8")
        return super().default_dtype()

    @property
    def batched_tokens(self) -> int:
        return self.deployment.batched_tokens or memory.tier_of(self.gpu).chunk_tokens

    def rank_tokens(self, layout: Layout) -> int:
        """The ranks share its default, while --batched-tokens is one rank's."""
        return self.deployment.batched_tokens or self.batched_tokens // layout.dp

    def fraction(self, layout: Layout) -> float:
        """The launch line always states it, since versions and vision towers move the default."""
        asked = self.deployment
        if asked.utilization:
            return asked.utilization
        fraction = memory.default_fraction(
            self.model,
            self.gpu,
            layout,
            step_tokens=self.rank_tokens(layout) * layout.dp,
            sequences=asked.max_sequences,
            eager=asked.eager,
        )
        if self.has_tower:
            fraction = round(fraction * memory.VISION_FACTOR, 3)
        return min(fraction, SHARED_UTILIZATION) if self.gpu.shared_memory else max(fraction, 0.001)

    # Memory

    def place(self, layout: Layout) -> Replica:
        self.check_slices(layout, of_experts=True)
        if self.deployment.mtp and layout.pp > 1:
            raise InputError("SGLang does not draft over pipeline stages; leave out --mtp or --pp.")
        fraction = self.fraction(layout)
        replica = self._replica(layout, fraction)
        if aiter.is_used(self.model, self.gpu, layout):
            return aiter.ByLength(replica, self._replica(layout, aiter.FACTOR * fraction))
        return replica

    def _replica(self, layout: Layout, fraction: float) -> Replica:
        start_up = GIB * memory.START_UP_GIB[memory.machine_kind(self.gpu, layout.gpus)]
        reserved = (self.gpu.memory_bytes - start_up) * (1 - fraction)
        if reserved < GIB:
            raise InputError(
                f"--utilization {fraction:g} leaves SGLang under 1 GiB for its activations and"
                " graphs, which are outside the static fraction; lower it."
            )
        overhead = start_up + (memory.IMAGE_CACHE_BYTES if self.has_tower else 0)
        margin = memory.MARGIN_GIB * GIB + memory.MARGIN_SHARE * start_up
        stages = []
        for layers in split_layers(self.model, layout.pp):
            pool = Pools(self._sizes(layers, layout))
            stages.append(
                self.stage(layout, layers, pool, overhead=overhead, reserved=reserved, margin=margin)
            )
        return Replica(layout, stages, max_sequences=self._cap(layout), max_seq=self.max_seq)

    def _cap(self, layout: Layout) -> int:
        """One rank's running sequences."""
        if asked := self.deployment.max_sequences:
            return asked
        if self.model.family == DEEPSEEK_V4:
            return max(deepseek_v4.MAX_SEQUENCES // layout.dp, 1)
        return max(MAX_DRAFTING_SEQUENCES // layout.dp, 1) if self.deployment.mtp else MAX_SEQUENCES

    def held_weights(self, layout: Layout, layers: range) -> Counter[Role] | None:
        """Under data-parallel attention, all the ranks share one copy of the dense MLPs and of the head."""
        held = super().held_weights(layout, layers)
        if held and layout.dp > 1:
            held[Role.MLP] //= layout.dp
            held[Role.HEAD] //= layout.dp
        return held

    @cached_property
    def _window(self) -> int:
        """That of the layers in the window pool; 0 where there is no such pool."""
        family, windows = self.model.family, {part.window for part in self.model.attention}
        has_pool = family not in _NO_WINDOW_POOLS if self._is_1_0 else family in _WINDOW_POOLS
        return max(window or 0 for window in windows) if has_pool and None in windows else 0

    def _sizes(self, layers: range, layout: Layout) -> Sizes:
        if self.model.family == DEEPSEEK_V4:
            return deepseek_v4.sizes(
                self.model,
                layers,
                sequences=self._cap(layout),
                batched_tokens=self.rank_tokens(layout),
                draft_tokens=self.deployment.mtp,
            )
        parts, totals, tp = parts_of(self.model, layers), Counter[str](), layout.tp
        for part, count in parts.items():
            pool, size = self._size(part, tp)
            totals[pool] += count * size
        indexer = next((part for part in self.model.parts if isinstance(part, Indexer)), None)
        if indexer and self.has_latents() and not self._is_1_0:  # layers that reuse an index keep one too
            unindexed = (
                sum(count for part, count in parts.items() if isinstance(part, Latent)) - parts[indexer]
            )
            totals["full"] += unindexed * self._size(indexer, tp)[1]
        sizes = Sizes(
            full_bytes=totals["full"],
            window_bytes=totals["window"],
            window_tokens=self._window + self.rank_tokens(layout),
            state_bytes=totals["state"],
            state_slots=5 if self._is_1_0 else 3,
            draft_states=self.deployment.mtp + 1 if self.deployment.mtp else 0,
            page_tokens=self._page_tokens,
        )
        if self.model.family == GLM_5_3:  # without stages, a sequence's last slot is taken only when needed
            return sizes._replace(state_ratio=0.25, state_slots=4 if layout.pp == 1 else 5)
        return sizes

    def _size(self, part: Part, tp: int) -> tuple[str, int]:
        """A part's pool, and its bytes there for one token or one slot."""
        family = self.model.family
        has_16_bit_indexer, pools_keys = family in WITH_16_BIT_INDEXERS, family in (GLM_5_3, QWEN_3_8)
        match part:
            case Attention(ratio=1) if not part.top_k or has_16_bit_indexer:
                # Gemma's layers that read another's cache are given one all the same.
                return "window" if part.window and self._window else "full", part.row_bytes(self.dtype, tp)
            case Latent(ratio=1, window=None, shared=False):
                is_plain = (
                    self.gpu.vendor == "amd"
                    or self.is_blackwell
                    or (pools_keys and (self.capability or 0) >= 10)
                )
                is_scaled = part.top_k and self.dtype.name == "fp8" and not is_plain
                scaled = part.latent_dim + 4 * ceil_div(part.latent_dim, 128) + 2 * part.rope_dim
                return "full", scaled if is_scaled else part.row_bytes(self.dtype)
            case Indexer() if part.ratio == 1 or pools_keys:
                return "full", ceil_div(indexer_bytes(self.model, part), part.ratio)
            case Buffer() if pools_keys:  # small, and outside the pools
                return "state", 0
            case Recurrent() if part.mixer not in _UNKNOWN_MIXERS and len(self.model.parts) > 1:
                inputs = part.conv_channels(tp) * (part.conv_kernel - 1)
                return "state", 2 * inputs + 4 * part.state_values(tp)
        raise self.refuse(f"the {part.kind.replace('_', '-')} layers")

    @cached_property
    def _page_tokens(self) -> int:
        if self.model.family in _PAGE_TOKENS:
            return _PAGE_TOKENS[self.model.family]
        has_states = any(isinstance(part, Recurrent) for part in self.model.parts)
        return 64 if self.has_latents(sparse=True) or (self.is_blackwell and not has_states) else 1

    # What the user reads and types

    @property
    def how_to_settle(self) -> str:
        return 'pass the sum of the sizes in its "Cache is allocated" log lines as --kv-budget'

    def facts(self, replica: Replica, row: Fit) -> list[tuple[str, str]]:
        fraction, cause = self.fraction(replica.layout), ""
        if row.seq > aiter.SHORT_TOKENS and aiter.is_used(self.model, self.gpu, replica.layout):
            fraction, cause = aiter.FACTOR * fraction, ", as cut for AITER"
        facts = [("SGLang's limit", f"{fraction:.1%} of the memory for weights and cache{cause}")]
        if row.kv_tokens and row.max_batch_limit != "model":
            facts.append(("SGLang will log", f"max_total_num_tokens of about {row.kv_tokens:,}"))
        return facts

    def launcher(self, replica: Replica) -> Launcher:
        start = f"python -m sglang.launch_server --model-path {shlex.quote(self.checkpoint.location)}"
        rest = spell({**self._layout_flags(replica.layout), **self._flags(replica.layout)})

        def line(seq: int, batch: int) -> str:
            overrides = self.rope_overrides(seq, "rope_parameters" if self._is_1_0 else "rope_scaling")
            return f"{start} --context-length {seq}{rest}{spell({'--json-model-override-args': overrides})}"

        return line

    def _layout_flags(self, layout: Layout) -> Flags:
        """Its --tp-size counts all the ranks, and its data-parallel attention divides them."""
        ranks, nodes = layout.tp * layout.dp, self.nodes(layout)
        flags: dict[str, object] = {"--tp-size": ranks > 1 and ranks}
        if layout.dp > 1 and self._is_1_0:
            flags["--attn-dp-size"] = layout.dp
        elif layout.dp > 1:
            flags |= {"--dp-size": layout.dp, "--enable-dp-attention": True}
        flags |= {"--ep-size": layout.ep and ranks, "--pp-size": layout.pp > 1 and layout.pp}
        if nodes > 1:
            flags |= {
                "--nnodes": nodes,
                "--node-rank": "0",
                "--dist-init-addr": f"{HEAD_ADDRESS}:{_HEAD_PORT}",
            }
        return flags

    def _flags(self, layout: Layout) -> Flags:
        asked = self.deployment
        cache_flag = "fp8_e4m3" if self.dtype.name == "fp8" else self.default_dtype().name == "fp8" and "bf16"
        flags: dict[str, object] = {
            "--mem-fraction-static": self.fraction(layout),
            "--revision": self.checkpoint.revision,
            "--trust-remote-code": self.model.remote_code,
            "--kv-cache-dtype": cache_flag,
            "--quantization": self.checkpoint.quantizes and "fp8",
            "--chunked-prefill-size": asked.batched_tokens and asked.batched_tokens * layout.dp,
            "--max-running-requests": asked.max_sequences and asked.max_sequences * layout.dp,
            "--language-model-only": asked.text_only,
        }
        graphs = ("prefill-cuda-graph", "decode-cuda-graph") if self._is_1_0 else ("cuda-graph",)
        flags |= {f"--disable-{name}": asked.eager for name in graphs}
        if asked.mtp:
            flags |= {
                "--speculative-algorithm": "EAGLE",
                "--speculative-num-steps": asked.mtp,
                "--speculative-eagle-topk": 1,
                "--speculative-num-draft-tokens": asked.mtp + 1,
            }
        return flags

    def launch_notes(self, replica: Replica, seq: int) -> list[str]:
        return self.node_notes(replica) + super().launch_notes(replica, seq)
