"""llama.cpp: a cache for each slot, padded to 256 cells, with float32 recurrent state."""

import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from gqa_calc.errors import InputError, either
from gqa_calc.layers import Attention, Indexer, Latent, Part, Recurrent
from gqa_calc.planning.engines.base import ASSUMED_VOCAB_SIZE, Engine, Launcher
from gqa_calc.planning.placement import Layout, Pool, Replica, parts_of, split_layers
from gqa_calc.sources import file_kind
from gqa_calc.sources.gguf import ARCHITECTURES
from gqa_calc.units import GIB

MAX_GPUS = 16
MAX_SLOTS = 256
_CACHE_FLAGS = {"fp32": "f32", "fp16": "f16", "bf16": "f16"} | {
    name: name for name in ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")
}
_KEEPS_WINDOWS = {arch.family for arch in ARCHITECTURES.values() if arch.period is not None} | {
    "exaone_moe",
    "lfm2",
}
_IGNORES_WINDOWS = {"llama", "ministral", "ministral3", "mistral", "mixtral", "phi3", "qwen2", "qwen3"}
_KEEPS_LATENTS = {
    None, "deepseek_v2", "deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa", "kimi_linear",
    "mistral4", "youtu",
}  # fmt: skip
_KEEPS_STATES = (
    {None} | {arch.family for arch in ARCHITECTURES.values() if arch.mixer} | {"bamba", "falcon_mamba"}
)


class LlamaCpp(Engine):
    title = "llama.cpp"
    takes = ("batched_tokens", "max_sequences", "text_only")
    cache_types = ("q8_0", "q4_0")
    weight_types = ("Q8_0", "Q4_K_M")
    splits_by_layers = True

    @property
    def name(self) -> str:
        return "llama.cpp"

    @property
    def batched_tokens(self) -> int:
        return self.deployment.batched_tokens or 512

    def loads(self, weight_type: str) -> bool:
        return weight_type not in ("fp8", "int8", "int4")

    def assumptions(self, replica: Replica) -> list[str]:
        notes = [f"llama.cpp with per-slot caches, flash attention and micro-batch {self.batched_tokens:,}."]
        flags = {_CACHE_FLAGS[each.name] for each in self.dtype}
        if len(flags) > 1 or not flags <= {"f32", "f16", "q8_0", "q4_0"}:
            notes.append(f"On CUDA, a {self.dtype.name} cache needs a build with GGML_CUDA_FA_ALL_QUANTS.")
        return notes

    def layouts(self) -> list[Layout]:
        pp = self.deployment.pp or 1
        return [Layout(pp=stages) for stages in range(pp, max(pp, min(MAX_GPUS, len(self.model.layers))) + 1)]

    def place(self, layout: Layout) -> Replica:
        model, dtype = self.model, self.dtype
        if self.version is not None:
            raise InputError("--engine llama.cpp takes no version; leave out the @.")
        if layout.tp > 1:
            raise InputError(f"llama.cpp splits a model by layers; use --pp {layout.gpus} in place of --tp.")
        if not {dtype.key.name, dtype.value.name} <= set(_CACHE_FLAGS):
            raise InputError(
                f"llama.cpp has no {dtype.name} cache; set --kv-dtype to {either(_CACHE_FLAGS)}."
            )
        reserved = self.gpu.memory_bytes * (1 - (self.deployment.utilization or 1))
        stages = []
        for layers in split_layers(model, layout.pp):
            totals: Counter[int | None] = Counter()
            for part, count in parts_of(model, layers).items():
                cells, size = self._size(part)
                totals[cells] += count * size
            overhead = self._overhead_bytes(last=layers.stop == len(model.layers))
            pool = Pool(_slot_bytes(totals))
            stages.append(self.stage(layout, layers, pool, overhead=overhead, reserved=reserved, margin=0))
        slots = min(self.deployment.max_sequences or MAX_SLOTS, MAX_SLOTS)
        return Replica(layout, stages, max_sequences=slots, max_seq=model.max_seq)

    def _size(self, part: Part) -> tuple[int | None, int]:
        """The most cells that a part takes (None for no limit, 0 for a state), and its bytes for each."""
        family, dtype = self.model.family, self.dtype
        match part:
            case Attention(shared=True):
                return None, 0
            case Attention(ratio=1, top_k=None) if part.kind == "attention":
                if not part.window or family in _IGNORES_WINDOWS:
                    return None, part.row_bytes(dtype)
                if family in _KEEPS_WINDOWS:
                    return part.window + self.batched_tokens, part.row_bytes(dtype)
                raise self.refuse(
                    f"the windows of the family {family}" if family else "windows without a family"
                )
            case Latent(ratio=1, window=None) if family in _KEEPS_LATENTS:
                return None, part.row_bytes(dtype)
            case Indexer(ratio=1) if family == "deepseek_v32":
                return None, part.row_bytes(dtype)
            case Indexer(ratio=1) if family == "glm_moe_dsa":  # which it runs as dense attention
                return None, 0
            case Recurrent() if family in _KEEPS_STATES:
                return 0, 4 * (part.conv_channels() * max(part.conv_kernel - 1, 0) + part.state_values())
        raise self.refuse(f"the {part.kind.replace('_', '-')} layers")

    def _overhead_bytes(self, *, last: bool) -> int:
        """The runtime and masks, and a micro-batch of float32 logits and hidden states."""
        values = last * (self.model.vocab_size or ASSUMED_VOCAB_SIZE) + (self.model.hidden_size or 0)
        return 3 * GIB // 4 + 4 * self.batched_tokens * values

    def launcher(self, replica: Replica) -> Launcher:
        path = Path(self.model.source or "").absolute()
        is_the_file = (
            not self.deployment.weights
            and str(path).isprintable()
            and path.is_file()
            and file_kind(path) == "gguf"
        )
        flags = ["-ngl", "999", "-fa", "on"]
        for flag, dtype in zip(("-ctk", "-ctv"), self.dtype, strict=True):
            flags += [flag, _CACHE_FLAGS[dtype.name]] * (_CACHE_FLAGS[dtype.name] != "f16")
        if self.deployment.batched_tokens:
            flags += ["-ub", str(self.batched_tokens)]
        if self.batched_tokens > 2048:  # the default batch, which caps the micro-batch
            flags += ["-b", str(self.batched_tokens)]
        if replica.layout.pp > 1:
            *first, last = map(len, split_layers(self.model, replica.layout.pp))
            flags += ["-ts", ",".join(map(str, (*first, last + 1)))]  # the output counts as a layer
        start = f"llama-server -m {shlex.quote(str(path)) if is_the_file else 'MODEL.gguf'}"
        rest = " ".join(flags)
        return lambda seq, batch: f"{start} -c {seq * batch} -np {batch} {rest}"


def _slot_bytes(totals: Counter[int | None]) -> Callable[[int], int]:
    state = totals.pop(0, 0)
    terms = list(totals.items())

    def slot_bytes(seq: int) -> int:
        total = state
        for most, size in terms:
            total += -(-(most if most and most < seq else seq) // 256) * 256 * size
        return total

    return slot_bytes
