"""What vLLM and SGLang share: versions, the checkpoint that a line names, and what a GPU cannot run."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple

from gqa_calc.dtypes import CacheType, parse_cache_type
from gqa_calc.errors import InputError, either, quoted
from gqa_calc.layers import Latent
from gqa_calc.model import Model
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.engines import yarn
from gqa_calc.planning.engines.base import Engine, Remedy
from gqa_calc.planning.engines.sparse_kernels import V4_RATIOS, is_v4_part
from gqa_calc.planning.hardware import Hardware
from gqa_calc.planning.placement import Layout, Pool, Replica, Stage, parts_of
from gqa_calc.planning.record import Fit
from gqa_calc.planning.weights import WEIGHT_BITS, in_16_bits
from gqa_calc.sources import origin
from gqa_calc.sources.hub import SITE, Repo
from gqa_calc.units import ceil_div, format_bytes
from gqa_calc.weights import Role, total, without

Version = tuple[int, ...]
Flags = Mapping[str, object]  # True stands alone; None, False and 0 are left out

HEAD_ADDRESS = "HEAD_IP"
SHARED_UTILIZATION = 0.8  # where the operating system needs its part of the same memory
FAST_LINK_BYTES_PER_S = 100e9  # above PCIe
FP8_BLOCK = 128
LATENT_HEAD_DIM = 128  # of the keys and values that a latent stands for, in published models
REPACKING_MARGIN = 0.01  # kernels repack and pad quantized weights, which adds about this share in logs


class Checkpoint(NamedTuple):
    """What a launch line loads."""

    location: str = "MODEL"  # where the user must supply one
    revision: str | None = None
    quantizes: bool = False  # a 16-bit checkpoint becomes fp8 as it loads


def spell(flags: Flags) -> str:
    words = [
        flag if value is True else f"{flag} {shlex.quote(str(value))}"
        for flag, value in flags.items()
        if value
    ]
    return "".join(f" {word}" for word in words)


def has_fast_links(gpu: Hardware) -> bool:
    """Faster than any PCIe."""
    return (gpu.link_bytes_per_s or 0) > FAST_LINK_BYTES_PER_S


def has_nvlink(gpu: Hardware) -> bool:
    return gpu.vendor == "nvidia" and has_fast_links(gpu)


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


class Server(Engine):
    takes = ("dp", "ep", "batched_tokens", "max_sequences", "mtp", "eager", "text_only")
    versions: ClassVar[tuple[Version, Version]]  # the oldest and the newest that are known

    def __init__(self, deployment: Deployment) -> None:
        self.number = self._parse_version(deployment.engine.version if deployment.engine else None)
        super().__init__(deployment)
        if self.gpu.vendor in ("apple", "intel", "cpu"):
            raise InputError(
                f"gqa-calc has no rules for {self.title} on {self.gpu.name}; try --engine llama.cpp."
            )
        if len({gpu.vendor for gpu in self.machine.gpus}) > 1:
            raise InputError(f"{self.title} cannot mix GPUs of several makers; try --engine llama.cpp.")
        if deployment.weights is None and any(origin(deployment.model)):
            raise InputError(
                f"{self.title} does not load GGUF files; name the original model, or try --engine llama.cpp."
            )
        if (family := self.model.family) in V4_RATIOS:
            parts = set(self.model.parts).union(*self.model.prediction_layers)
            if not all(is_v4_part(part, family) for part in parts):
                raise self.refuse("layers of another shape than DeepSeek published")
        self.checkpoint = self._checkpoint()

    def _parse_version(self, text: str | None) -> Version:
        """A version without its patch number means that series' last release."""
        oldest, newest = self.versions
        pattern = r"v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3})(?:\.?(?:post|rc|dev)?\d{1,4})*)?"
        match = re.fullmatch(pattern, dotted(newest) if text is None else text)
        number = tuple(map(int, match.groups("999"))) if match else ()
        if number < oldest or number[:2] > newest:
            raise InputError(
                f"gqa-calc knows {self.title} {dotted(oldest)} to {dotted(newest)}, not {quoted(text)};"
                " name one of those."
            )
        return number

    @property
    def name(self) -> str:
        return f"{self.title.lower()}@{self.version or dotted(self.versions[1])}"

    @property
    def caches_prefixes(self) -> bool:
        return True

    @property
    def capability(self) -> float | None:
        """The oldest GPU's; None where it is not known, or the GPU is not NVIDIA's."""
        return min(
            (gpu.compute_capability for gpu in self.machine.gpus if gpu.compute_capability), default=None
        )

    @property
    def is_blackwell(self) -> bool:
        """The data-center kind, whose kernels differ from those of the RTX cards."""
        return int(self.capability or 0) == 10

    def needs_capability(self, least: float, what: str, fix: str = "choose a newer GPU") -> None:
        if self.capability and self.capability < least:
            raise InputError(
                f"{self.name} needs compute capability {least} for {what}, and {self.machine.name} has"
                f" {self.capability}; {fix}."
            )

    def needs_version(self, least: Version, what: str) -> None:
        if self.number < least:
            raise InputError(
                f"{self.title} has {what} from {dotted(least)}, and not in {self.name}; name a later one."
            )

    def check_cache_type(self, known: tuple[str, ...]) -> None:
        if self.dtype.name not in known:
            raise InputError(
                f"gqa-calc knows no {self.dtype.name} cache for {self.model.name} in {self.name}; set"
                f" --kv-dtype to {either(known)}."
            )

    def default_dtype(self) -> CacheType:
        """The checkpoint may ask for an fp8 cache."""
        return parse_cache_type(self.deployment.model.kv_dtype or "bf16")

    def loads(self, weight_type: str) -> bool:
        return weight_type != "fp32" and weight_type in WEIGHT_BITS

    def trimmed(self, model: Model) -> Model:
        """N-gram tables, which are embeddings inside a layer, stay in the host's memory."""
        model = super().trimmed(model)
        if not (model.weights and total(model.weights.layers, Role.EMBEDDING).parameters):
            return model
        layers = tuple(without(each, Role.EMBEDDING) for each in model.weights.layers)
        return replace(model, weights=replace(model.weights, layers=layers))

    def as_stored(self, model: Model) -> Model:
        return replace(model, weights=model.weights and in_16_bits(model.weights))

    @property
    def has_tower(self) -> bool:
        return bool(self.model.weights and Role.TOWER in self.model.weights.outside)

    def has_latents(self, *, sparse: bool = False) -> bool:
        return any(
            isinstance(part, Latent) and (part.top_k or not sparse) for part in self.deployment.model.parts
        )

    def check_slices(self, layout: Layout, *, of_experts: bool) -> None:
        """GPUs take equal slices. Of a published fp8 checkpoint, they take whole blocks with their scales."""
        if not (weights := self.model.weights):
            return
        ranks, mlp_width = layout.tp * layout.dp, weights.mlp_width or 0
        sliced_width = 0 if layout.ep else weights.expert_width or 0
        if layout.ep and not weights.experts:
            raise InputError(f"{self.model.name} has no experts to deal out; leave out --ep.")
        if layout.ep and ranks > weights.experts:
            raise InputError(
                f"{self.model.name} has {weights.experts} experts; give --ep at most as many GPUs."
            )
        if mlp_width % layout.tp:
            raise InputError(
                f"--tp {layout.tp} does not divide the {mlp_width:,} units of {self.model.name}'s MLP, which"
                f" {self.name} refuses; change it, or use --pp."
            )
        if sliced_width % ranks:
            raise InputError(
                f"{ranks} GPUs do not divide the {sliced_width:,} units of {self.model.name}'s experts, which"
                f" {self.name} refuses; add --ep."
            )
        stored = self.deployment.model.weights
        if not (stored and weights.quantization == stored.quantization == "fp8"):
            return
        if mlp_width % FP8_BLOCK == 0 and mlp_width % (layout.tp * FP8_BLOCK):
            raise InputError(
                f"--tp {layout.tp} would cut the fp8 blocks of {self.model.name}'s MLP, which {self.name}"
                " refuses; lower it, and add --dp or --pp."
            )
        if of_experts and sliced_width % (ranks * FP8_BLOCK):
            raise InputError(
                f"{ranks} GPUs would cut the fp8 blocks of {self.model.name}'s experts, which"
                f" {self.name} refuses; add --ep."
            )

    @property
    def max_seq(self) -> int | None:
        return yarn.longest(self.model)

    def rope_overrides(self, seq: int, key: str) -> str | None:
        changed = yarn.overrides(self.model, seq, key)
        return json.dumps(changed) if changed else None

    # The launch line

    def _checkpoint(self) -> Checkpoint:
        """The model's own, if it gives the weights asked for."""
        source = self.model.source or ""
        stored, asked = self.deployment.model.weights, self.deployment.weights
        is_16_bit = not stored or stored.stored_bytes >= 1.9 * stored.parameters
        if isinstance(asked, str):
            is_its_own = (
                asked in ("bf16", "fp16", "fp8") if is_16_bit else stored and asked == stored.quantization
            )
        else:
            is_its_own = asked is None or stored is None
        if not is_its_own or not source or any(origin(self.model)):
            return Checkpoint()
        quantizes = is_16_bit and asked == "fp8"
        if source.startswith(SITE) and (repo := Repo.parse(source)):
            return Checkpoint(repo.id, repo.revision, quantizes)
        is_folder = not re.search(r"://|\.json$|^-", source)
        return Checkpoint(source if is_folder else "MODEL", None, quantizes)

    def assumptions(self, replica: Replica) -> list[str]:
        notes, stored = [], self.deployment.model.weights
        if stored and (tables := total(stored.layers, Role.EMBEDDING).stored_bytes):
            notes.append(
                f"{self.title} keeps the n-gram tables in {format_bytes(tables)} of the host's memory."
            )
        if self.gpu.vendor is None:
            notes.append(
                f"{self.gpu.name} states no vendor, so it is taken for an NVIDIA GPU; its file can say"
                " vendor: amd or apple."
            )
        if not self.deployment.kv_dtype and self.dtype.name != "bf16":
            notes.append(f"No --kv-dtype: {self.title} gives {self.model.name} an {self.dtype.name} cache.")
        return notes

    def remedies(self, row: Fit) -> Iterator[Remedy]:
        yield from super().remedies(row)
        if self.has_tower:
            yield "no vision or audio", [{"text_only": True}]

    def held_weights(self, layout: Layout, layers: range) -> Counter[Role] | None:
        """Latent attention keeps a second, 16-bit copy of its up-projections, and experts may be padded."""
        held = super().held_weights(layout, layers)
        if held is None or isinstance(self.deployment.weights, int):
            return held
        for part, count in parts_of(self.model, layers).items():
            if isinstance(part, Latent) and part.rope_dim:
                values = part.latent_dim * part.query_heads * 2 * LATENT_HEAD_DIM
                held[Role.ATTENTION] += count * 2 * values // layout.tp
        held[Role.EXPERTS] = round(held[Role.EXPERTS] * self._expert_padding(layout))
        return held

    def _expert_padding(self, layout: Layout) -> float:
        """Blackwell's kernels and MXFP4's take a GPU's units in multiples of 128, and the width in 256s."""
        weights, width = self.model.weights, self.model.hidden_size
        if not (weights and weights.expert_width and width):
            return 1
        if weights.quantization != "mxfp4" and not self.is_blackwell:
            return 1
        units = weights.expert_width if layout.ep else ceil_div(weights.expert_width, layout.tp * layout.dp)
        return 256 * ceil_div(width, 256) / width * 128 * ceil_div(units, 128) / units

    def stage(
        self, layout: Layout, layers: range, pool: Pool, *, overhead: float, reserved: float, margin: float
    ) -> Stage:
        stage = super().stage(layout, layers, pool, overhead=overhead, reserved=reserved, margin=margin)
        is_quantized = self.model.weights and self.model.weights.quantization
        if stage.margin_bytes and is_quantized and self.weights_basis != "given":
            return stage._replace(margin_bytes=round(margin + REPACKING_MARGIN * stage.weights_bytes))
        return stage

    def node_notes(self, replica: Replica, also: str = "") -> list[str]:
        if (nodes := self.nodes(replica.layout)) == 1:
            return []
        ranks = "1" if nodes == 2 else f"1 to {nodes - 1}"
        return [
            f"{HEAD_ADDRESS} is this node's address. Run it on the other nodes too,"
            f" with --node-rank {ranks}{also}."
        ]

    def launch_notes(self, replica: Replica, seq: int) -> list[str]:
        notes = []
        if seq > (self.model.max_seq or seq):
            notes.append(f"YaRN takes it past {self.model.max_seq:,} tokens, at some cost to short prompts.")
        if self.model.remote_code:
            notes.append("--trust-remote-code runs the repository's own code; read that code first.")
        return notes
