"""Ollama: llama.cpp's server, with Ollama's defaults, and settings given as variables."""

import shlex
from dataclasses import replace
from functools import cache
from typing import ClassVar

from gqa_calc.errors import InputError
from gqa_calc.model import Model
from gqa_calc.planning.engines.base import Launcher
from gqa_calc.planning.engines.llama_cpp import PROMPT_CACHE_MIB, LlamaCpp
from gqa_calc.planning.engines.llama_cpp.memory import Load
from gqa_calc.planning.engines.llama_cpp.replica import Placed, Placer
from gqa_calc.planning.placement import Layout, Outlook, Replica
from gqa_calc.sources import origin
from gqa_calc.units import GIB
from gqa_calc.weights import Role, Weights

_CONTEXTS = ((47 * GIB, 262_144), (23 * GIB, 32_768), (0, 4096))  # from this much GPU memory in all
_MICRO_BATCHES = ((32_768, 0.60, 2048), (4096, 0.75, 1024))  # past this context, within this share of memory
_ONE_SLOT = ("qwen3_5", "qwen3_next", "qwen3_vl", "lfm2", "nemotron_h", "mllama")  # how families' names start


class Ollama(LlamaCpp):
    title = "Ollama"
    takes = ("ram", "text_only")
    cache_flags: ClassVar[dict[str, str]] = {"fp16": "f16", "bf16": "f16", "q8_0": "q8_0", "q4_0": "q4_0"}
    left_free_bytes = GIB  # llama.cpp's --fit places the layers, and leaves this

    @property
    def name(self) -> str:
        return "ollama"

    @property
    def max_slots(self) -> int:
        return 1 if (self.model.family or "").startswith(_ONE_SLOT) else super().max_slots

    @property
    def loads_tower(self) -> bool:
        return any(origin(self.deployment.model))

    def _loaded(self) -> Model:
        """Each of a model's types comes with the same tower."""
        model, published = super()._loaded(), self.trimmed(self.deployment.model).weights
        if not isinstance(self.deployment.weights, str) or not model.weights or not published:
            return model
        return replace(model, weights=model.weights.with_tower(published.of(Role.TOWER)))

    def converts_to(self, stored: Weights) -> str | None:
        is_as_pulled = any(origin(self.deployment.model)) or stored.quantization == "mxfp4"
        return None if is_as_pulled else "q4_k_m"

    def default_seq(self) -> int:
        memory = sum(gpu.memory_bytes for gpu in self.machine.gpus if gpu.vendor != "cpu")
        memory += self.machine.busy_bytes
        seq = self.origin.num_ctx or next(seq for least, seq in _CONTEXTS if memory >= least)
        return min(seq, self.model.max_seq or seq)

    def place(self, layout: Layout) -> Replica:
        if self.deployment.text_only and self.loads_tower:
            raise InputError("Ollama loads a model's vision tower with it; leave out --text-only.")
        replica = super().place(layout)
        if len(set(self.type_flags)) > 1:
            raise InputError("Ollama gives K and V one type; set --kv-dtype to f16, q8_0 or q4_0.")
        return _Scheduler(self, layout) if isinstance(replica, Placer) else replica

    def launcher(self, replica: Replica) -> Launcher:
        assert isinstance(replica, Placed)

        def line(seq: int, batch: int) -> str:
            words = [f"OLLAMA_CONTEXT_LENGTH={seq}"]
            if batch > 1:
                words.append(f"OLLAMA_NUM_PARALLEL={batch}")
            if (kind := self.type_flags[0]) != "f16":
                words.append(f"OLLAMA_FLASH_ATTENTION=1 OLLAMA_KV_CACHE_TYPE={kind}")
            if bounds := self.host_bounds(replica, Load(seq, batch)):
                checkpoints, prompt_cache_mib = bounds
                if checkpoints:
                    words.append(f"LLAMA_ARG_CTX_CHECKPOINTS={checkpoints}")
                if prompt_cache_mib < PROMPT_CACHE_MIB:
                    words.append(f"LLAMA_ARG_CACHE_RAM={prompt_cache_mib}")
            return " ".join([*words, "ollama serve"])

        return line

    def launch_notes(self, replica: Replica, seq: int) -> list[str]:
        notes = ["Where Ollama runs as a service or an app, set those variables there and restart it."]
        if self.origin.ollama:
            notes.append(f"Then: ollama run {shlex.quote(self.origin.ollama)}")
        elif self.model.weights and self.model.weights.quantization:
            tag = self.model.weights.quantization.upper().removesuffix("_MOE")
            notes.append(f"Then run the model's {tag} tag.")
        if self.origin.num_ctx not in (None, seq):
            notes.append(
                f"The model's own num_ctx comes first, so type `/set parameter num_ctx {seq}` there."
            )
        return notes


class _Scheduler(Placer):
    """Ollama takes a larger micro-batch for a long context, if there is plenty of room."""

    def __init__(self, engine: Ollama, layout: Layout) -> None:
        super().__init__(engine.memory(layout, engine.batched_tokens), engine.max_slots)
        self._larger = cache(lambda size: Placer(engine.memory(layout, size), engine.max_slots))

    def for_load(self, seq: int, batch: int) -> Placed:
        usual, load = super().for_load(seq, batch), Load(seq, batch)
        needed = sum(each.weights_bytes + each.pool.allocated_bytes(seq, batch) for each in usual.stages)
        memory = sum(gpu.memory_bytes for gpu in self.memory.gpus)
        for context, share, size in _MICRO_BATCHES:
            if seq > context and needed <= share * memory:
                larger = self._larger(size)
                if larger.memory.least_offload(load, Outlook.SAFE) == usual.split.offload:
                    return larger.for_load(seq, batch)
        return usual
