"""llama.cpp's server, on GPUs that may differ, with the host's memory for what they cannot hold."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from gqa_calc.errors import InputError, either
from gqa_calc.model import Model
from gqa_calc.planning.engines.base import ASSUMED_VOCAB_SIZE, Engine, Launcher, Remedy
from gqa_calc.planning.engines.desktop import desktop_remedies
from gqa_calc.planning.engines.llama_cpp.cache import Cache
from gqa_calc.planning.engines.llama_cpp.compute_buffer import Graph
from gqa_calc.planning.engines.llama_cpp.memory import CHECKPOINTS, NO_OFFLOAD, Load, Memory, Offload
from gqa_calc.planning.engines.llama_cpp.replica import MAX_SLOTS, Placed, Placer, with_given_budget
from gqa_calc.planning.engines.llama_cpp.tables import in_memory, on_disk_bytes
from gqa_calc.planning.hardware import Hardware
from gqa_calc.planning.placement import Layout, Outlook, Replica, split_layers
from gqa_calc.planning.record import Fit
from gqa_calc.sources import Origin, origin
from gqa_calc.sources.gguf_types import quantized
from gqa_calc.units import MIB, ceil_div, format_bytes, plural
from gqa_calc.weights import Role, Weights

MAX_GPUS = 16
ASSUMED_HIDDEN_SIZE = 8192
PROMPT_CACHE_MIB = 8192  # the server's default
# Checkpoints that it does not load, and the files that stand for them
_CONVERTS_TO = {"fp8": "q8_0", "int8": "q8_0", "int4": "q4_k_m", "int3": "q3_k_m", "other": "q4_k_m"}
_CUDA_KERNELS = {"f32", "f16", "f8_e4m3", "q8_0", "q4_0"}


class LlamaCpp(Engine):
    title = "llama.cpp"
    takes: ClassVar[tuple[str, ...]] = ("ram", "batched_tokens", "max_sequences", "text_only", "unified")
    cache_types = ("q8_0", "q4_0")
    weight_types = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "IQ4_XS", "Q3_K_M")
    splits_by_layers = True
    cache_flags: ClassVar[dict[str, str]] = {
        "fp32": "f32",
        "fp16": "f16",
        "bf16": "f16",
        "fp8": "f8_e4m3",
    } | {name: name for name in ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")}
    left_free_bytes: ClassVar[int] = 0  # on each GPU

    @property
    def name(self) -> str:
        return "llama.cpp"

    @property
    def batched_tokens(self) -> int:
        return self.deployment.batched_tokens or 512

    @property
    def max_slots(self) -> int:
        return min(self.deployment.max_sequences or MAX_SLOTS, MAX_SLOTS)

    @property
    def how_to_settle(self) -> str:
        return "pass what a GPU holds beside the weights and the cache as --overhead"

    # Weights

    @cached_property
    def origin(self) -> Origin:
        """Empty where the plan is for other weights than the file's."""
        asked, stored = self.deployment.weights, self.deployment.model.weights
        is_the_file = asked is None or (stored is not None and asked == stored.quantization)
        return origin(self.deployment.model) if is_the_file else Origin()

    @property
    def loads_tower(self) -> bool:
        return bool(self.origin.llama_cpp)

    def loads(self, weight_type: str) -> bool:
        return weight_type not in _CONVERTS_TO

    def trimmed(self, model: Model) -> Model:
        model = super().trimmed(model)
        if self.loads_tower or not model.weights:
            return model
        return replace(model, weights=model.weights.without_tower())

    def converts_to(self, stored: Weights) -> str | None:
        """The GGUF type that stands for a checkpoint which is no GGUF file."""
        if self.deployment.model.family == "deepseek_v4" and not self.origin.llama_cpp:
            return "mxfp4_moe"  # its experts stay as they are, and its fp8 matrices become Q8_0
        return _CONVERTS_TO.get(stored.quantization or "")

    def as_stored(self, model: Model) -> Model:
        kind = self.converts_to(model.weights) if model.weights else None
        return replace(model, weights=quantized(model, kind)) if kind else model

    # Placement

    def layouts(self) -> list[Layout]:
        pp = self.deployment.pp or 1
        return [Layout(pp=stages) for stages in range(pp, max(pp, min(MAX_GPUS, len(self.model.layers))) + 1)]

    def place(self, layout: Layout) -> Replica:
        memory = self.memory(layout, self.batched_tokens)
        if (budget := self.deployment.kv_budget) is None:
            return Placer(memory, self.max_slots)
        if self.deployment.ram:
            raise InputError("--kv-budget belongs to one placement, and --ram searches for one; give either.")
        return with_given_budget(replace(memory, host=None, given_overhead=0), budget, self.max_slots)

    def memory(self, layout: Layout, micro_batch: int) -> Memory:
        self._check_settings()
        model, asked, gpus = self.model, self.deployment, self._gpus(layout)
        weights = in_memory(model) if model.weights else Weights(layers=({},) * len(model.layers), outside={})
        cache = Cache(
            model, self.dtype, micro_batch=micro_batch, is_unified=asked.unified, refuse=self.refuse
        )
        hidden, vocabulary = model.hidden_size or ASSUMED_HIDDEN_SIZE, model.vocab_size or ASSUMED_VOCAB_SIZE
        is_replicated = self.machine.is_fixed and (asked.replicas or 1) > 1  # which would share one host
        unused_share = 1 - (asked.utilization or 1)
        return Memory(
            model=model,
            weights=weights,
            cache=cache,
            graph=Graph.of(model, weights, hidden, vocabulary),
            gpus=gpus,
            host=None if is_replicated else self.machine.host,
            converts_cache=set(self.type_flags) != {"f16"},
            given_overhead=asked.overhead,
            reserved=tuple(max(round(gpu.memory_bytes * unused_share), self.left_free_bytes) for gpu in gpus),
        )

    def _check_settings(self) -> None:
        dtype = self.dtype
        if self.version is not None:
            raise InputError(f"--engine {self.name} takes no version; leave out the @.")
        if not {dtype.key.name, dtype.value.name} <= set(self.cache_flags):
            choices = either(self.cache_flags)
            raise InputError(f"{self.title} has no {dtype.name} cache; set --kv-dtype to {choices}.")
        kinds = {part.kind for part in self.model.parts}
        is_mixed, is_fp8 = len(set(self.type_flags)) > 1, "f8_e4m3" in self.type_flags
        if (is_mixed and "latent" in kinds) or (is_fp8 and kinds & {"latent", "indexer"}):
            raise InputError(
                f"{self.title} has no {dtype.name} cache for latent or sparse attention; use f16 or q8_0."
            )

    def _gpus(self, layout: Layout) -> tuple[Hardware, ...]:
        machine = self.machine
        if layout.tp > 1:
            raise InputError(
                f"{self.title} splits a model by layers; use --pp {layout.gpus} in place of --tp."
            )
        split_layers(self.model, layout.pp)  # which refuses more stages than layers
        if layout.pp > (1 if self.gpu.shared_memory else MAX_GPUS):
            most = f"one {self.gpu.name}" if self.gpu.shared_memory else f"at most {MAX_GPUS} GPUs"
            raise InputError(f"{self.title} is planned on {most}; lower --pp, or the number of GPUs.")
        if machine.is_fixed and self.deployment.ram and (self.deployment.replicas or 1) > 1:
            raise InputError("--ram is planned for one replica; leave out --replicas, and raise --batch.")
        if machine.is_uniform:
            return (self.gpu,) * layout.pp
        if layout.pp != len(machine.gpus):
            raise InputError(
                f"The GPUs of {machine.name} differ, so all are used; leave out --pp and --replicas."
            )
        return machine.gpus

    def remedies(self, row: Fit) -> Iterator[Remedy]:
        if self.model.weights and Role.TOWER in self.model.weights.outside:
            yield "no images", [{"text_only": True}]
        yield from super().remedies(row)
        yield from desktop_remedies(self, row)

    # What the user is told

    @property
    def type_flags(self) -> list[str]:
        return [self.cache_flags[each.name] for each in self.dtype]

    def assumptions(self, replica: Replica) -> list[str]:
        notes, flags, stored = [], set(self.type_flags), self.deployment.model.weights
        if not self.deployment.engine:
            notes.append(f"No --engine: this is for {self.title}.")
        if stored and not self.deployment.weights and (kind := self.converts_to(stored)):
            notes.append(f"No --weights: {self.model.name} is taken as a file in {kind.upper()}.")
        if self.gpu.vendor in ("nvidia", None) and (len(flags) > 1 or not flags <= _CUDA_KERNELS):
            notes.append(
                f"On CUDA, a {self.dtype.name} cache is slow unless built with GGML_CUDA_FA_QUANTS=all."
            )
        if tables := on_disk_bytes(self.model):
            notes.append(f"{format_bytes(tables)} of lookup tables stay on disk, and are read as needed.")
        ram = self.gpu if self.gpu.vendor == "cpu" else self.machine.host
        if ram and ram.is_assumed:
            notes.append(f"The RAM's bandwidth is {ram.source}; --ram-bandwidth sets it.")
        return notes

    def facts(self, replica: Replica, row: Fit) -> list[tuple[str, str]]:
        """Its settings, and what each device holds where the bar does not tell."""
        assert isinstance(replica, Placed)
        caches = "one cache for all slots" if self.deployment.unified else "a cache for each slot"
        lines = [("Settings", f"{caches}, flash attention, micro-batch {replica.memory.cache.micro_batch:,}")]
        slots = ceil_div(row.batch, row.replicas)
        for device, stage in replica.by_device.items():
            if stage is replica.tightest(row.seq) and device == 0 and row.pp == 1:
                continue
            used = stage.weights_bytes + stage.overhead_bytes + stage.reserved_bytes
            used += stage.pool.allocated_bytes(row.seq, slots) + stage.pool.buffer_bytes(row.seq, slots)
            held = describe(replica.split.offload) if device is None else plural(len(stage.layers), "layer")
            named = "" if device is None or self.machine.is_uniform else f" on {stage.device.name}"
            sizes = f"{format_bytes(used)} of {format_bytes(stage.device.memory_bytes)}"
            lines.append(("Host" if device is None else f"GPU {device}", f"{sizes}: {held}{named}"))
        return lines

    def host_bounds(self, replica: Placed, load: Load) -> tuple[int | None, int] | None:
        """The checkpoints a slot and the prompt cache's MiB, where the host's memory is part of the plan."""
        memory = replica.memory
        if not memory.is_shared and None not in replica.by_device:
            return None
        spare = memory.spare_bytes(0 if memory.is_shared else None, replica.split, load, Outlook.SAFE)
        prompt_cache_mib = min(max(spare // 2 // (256 * MIB) * 256, 0), PROMPT_CACHE_MIB)
        return CHECKPOINTS if memory.cache.checkpoint_bytes(load.seq) else None, prompt_cache_mib

    def launcher(self, replica: Replica) -> Launcher:
        assert isinstance(replica, Placed)
        start = shlex.join(["llama-server", *self._model_flags()])
        rest = " ".join([*self._placement_flags(replica), *self._cache_flags()])

        def line(seq: int, batch: int) -> str:
            words = [start, f"-c {seq * replica.memory.cache.streams(batch)} -np {batch}", rest]
            if bounds := self.host_bounds(replica, Load(seq, batch)):
                checkpoints, prompt_cache_mib = bounds
                words += [f"-ctxcp {checkpoints}"] if checkpoints else []
                words += [f"-cram {prompt_cache_mib}"] if prompt_cache_mib < PROMPT_CACHE_MIB else []
            return " ".join(words)

        return line

    def _model_flags(self) -> list[str]:
        flags = list(self.origin.llama_cpp or ("-m", "MODEL.gguf"))
        if not self.deployment.text_only:
            return flags
        return [*flags, "--no-mmproj"] if flags[0] == "-hf" else flags[:2]

    def _placement_flags(self, replica: Placed) -> list[str]:
        """The file's prediction layers count, though they are not loaded, and sit just before the output."""
        published, offload = self.deployment.model, replica.split.offload
        stored = published.weights.prediction_layers if published.weights else ()
        unloaded, output = len(stored or published.prediction_layers), len(self.model.layers)
        counts = [len(share) + (unloaded if output in share else 0) for share in replica.split.shares]
        if self.gpu.vendor == "cpu":
            return ["-ngl 0"]
        flags = [f"-ngl {sum(counts) if offload.layers else 999}"]
        if offload.experts:
            flags.append(f"--n-cpu-moe {offload.experts}")
        if len(counts) > 1 or len(self.machine.gpus) > 1:
            flags.append(f"-ts {','.join(map(str, counts))}")
        return flags

    def _cache_flags(self) -> list[str]:
        flags = ["-fa on", "-kvu"] if self.deployment.unified else ["-fa on"]
        for flag, name in zip(("-ctk", "-ctv"), self.type_flags, strict=True):
            if name != "f16":
                flags.append(f"{flag} {name}")
        if self.deployment.batched_tokens:
            flags.append(f"-ub {self.batched_tokens}")
        if self.batched_tokens > 2048:  # the default batch, which caps the micro-batch
            flags.append(f"-b {self.batched_tokens}")
        return flags

    def launch_notes(self, replica: Replica, seq: int) -> list[str]:
        if not self.machine.is_uniform:
            order = ", ".join(gpu.name for gpu in self.machine.gpus)
            return [f"-ts is in the order {order}; check it against `llama-server --list-devices`."]
        if (self.deployment.replicas or 1) > 1:
            return ["Give each its own --port, and its own GPUs with CUDA_VISIBLE_DEVICES."]
        return []


def describe(offload: Offload) -> str:
    """What the host holds."""
    if offload == NO_OFFLOAD:
        return "nothing"
    if not offload.layers:
        return f"the experts of {plural(offload.experts, 'layer')}"
    return plural(offload.layers, "layer") + (" and all experts" if offload.experts else "")
