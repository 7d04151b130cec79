"""Devices, and the machines made of them. docs/hardware.md describes the names and the YAML format."""

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, cast

import yaml
from pydantic import Field

from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.options import option
from gqa_calc.planning import gpu_presets
from gqa_calc.sources import Source
from gqa_calc.sources.files import read_yaml, reading, user_path
from gqa_calc.sources.schema import Count, CountOrZero, Document, Size, parsed_by
from gqa_calc.units import GIB, MIB, format_bytes, parse_bandwidth, parse_flops, parse_size

Vendor = Literal["nvidia", "amd", "apple", "intel", "cpu"]

MAX_GPUS = 1024
MAX_MACHINE_CHARACTERS = 4096
METAL_LAYER_LATENCY_US = 185  # fitted to llama.cpp
# What CUDA keeps where no log tells: 430 to 480 MiB on three GeForce cards, 468 to 768 on five others.
GEFORCE_RESERVED_MIB, CUDA_RESERVED_MIB = 450, 600
LARGEST_DESKTOP_CARD_BYTES = 32 * GIB
ASSUMED_RAM_BYTES_PER_S = 51_200_000_000
ASSUMED_RAM = "51.2 GB/s, as from two channels of DDR4-3200"


@dataclass(frozen=True, kw_only=True)
class Hardware:
    name: str
    memory_bytes: int  # what a program can allocate
    bytes_per_s: int
    flops_per_s: int | None = None  # dense, in 16 bits
    layer_latency_us: int = 65  # launching one layer's kernels
    source: str | None = None
    vendor: Vendor | None = None
    compute_capability: float | None = None
    shared_memory: bool = False  # with the operating system and its programs
    link_bytes_per_s: int | None = None  # one way, between the GPUs of a node
    node_gpus: int = 8
    fp8_flops_per_s: int | None = None
    fp4_flops_per_s: int | None = None

    def __post_init__(self) -> None:
        if self.memory_bytes <= 0 or self.bytes_per_s <= 0:
            raise InputError("memory, less what is reserved, and bandwidth must be above 0.")

    @property
    def is_assumed(self) -> bool:
        """Whether its bandwidth is a guess, which `source` then describes."""
        return (self.source or "").startswith("assumed")

    @property
    def is_measured(self) -> bool:
        """Whether its bandwidth is what the probe reached, and not a rating."""
        return (self.source or "").startswith("measured by gqa-calc probe")

    def to_yaml(self) -> str:
        def giga(rate: int | None, unit: str) -> str | None:
            return f"{rate / 1e9:.1f} G{unit}/s" if rate else None

        keys = {
            "name": self.name,
            "memory": f"{self.memory_bytes // MIB} MiB",
            "bandwidth": giga(self.bytes_per_s, "B"),
            "arithmetic": giga(self.flops_per_s, "FLOP"),
            "fp8_arithmetic": giga(self.fp8_flops_per_s, "FLOP"),
            "fp4_arithmetic": giga(self.fp4_flops_per_s, "FLOP"),
            "layer_latency_us": self.layer_latency_us,
            "vendor": self.vendor,
            "compute_capability": self.compute_capability,
            "shared_memory": self.shared_memory,
            "link": giga(self.link_bytes_per_s, "B"),
            "node_gpus": self.node_gpus,
            "source": self.source,
        }
        given = {key: value for key, value in keys.items() if value != HardwareFile.model_fields[key].default}
        return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=100)


@dataclass(frozen=True)
class Machine:
    """A machine with no GPU has its CPU in `gpus`, and no `host`."""

    gpus: tuple[Hardware, ...]
    host: Hardware | None = None  # memory that may hold what the GPUs cannot
    is_fixed: bool = False  # these GPUs and no more; otherwise the one in `gpus` may be repeated
    notes: tuple[str, ...] = ()  # what was found or assumed, for the user
    busy_bytes: int = 0  # of the GPUs' memory, which other programs hold and `gpus` leaves out

    @property
    def name(self) -> str:
        """As --gpu takes it: 2xrtx-3090+rtx-3060-12gb."""
        counts = Counter(gpu.name for gpu in self.gpus)
        return "+".join(f"{count}x{name}" if count > 1 else name for name, count in counts.items())

    @property
    def is_desktop(self) -> bool:
        """A CPU, a Mac or the like, or cards of a consumer's size: where llama.cpp is the usual engine."""
        return all(gpu.shared_memory or gpu.memory_bytes <= LARGEST_DESKTOP_CARD_BYTES for gpu in self.gpus)

    @property
    def is_uniform(self) -> bool:
        return len(set(self.gpus)) == 1


Bandwidth = Annotated[int, parsed_by(parse_bandwidth)]
Flops = Annotated[int, parsed_by(parse_flops)]


class HardwareFile(Document):
    name: str | None = None
    memory: Size
    reserved: Size = 0
    bandwidth: Bandwidth
    arithmetic: Flops | None = None
    fp8_arithmetic: Flops | None = None
    fp4_arithmetic: Flops | None = None
    layer_latency_us: CountOrZero = Hardware.layer_latency_us
    vendor: Vendor | None = None
    compute_capability: Annotated[float, Field(ge=1, lt=50)] | None = None
    shared_memory: bool = False
    link: Annotated[Bandwidth, Field(gt=0)] | None = None
    node_gpus: Count = Hardware.node_gpus
    source: str | None = None


def preset(row: gpu_presets.Row) -> Hardware:
    def scaled(column: str, unit: int) -> int | None:
        return round(float(row[column]) * unit) if row[column] else None

    reserved_mib = int(row["reserved_mib"] or 0)
    if row["vendor"] == "nvidia" and not row["shared"] and not reserved_mib:
        reserved_mib = GEFORCE_RESERVED_MIB if int(row["sold_gb"]) <= 16 else CUDA_RESERVED_MIB
    return Hardware(
        name=row["name"],
        memory_bytes=(int(row["memory_mib"]) - reserved_mib) * MIB,
        bytes_per_s=scaled("gb_per_s", 10**9) or 0,
        flops_per_s=scaled("tflops", 10**12),
        layer_latency_us=METAL_LAYER_LATENCY_US if row["vendor"] == "apple" else Hardware.layer_latency_us,
        source=", ".join(f"https://{address}" for address in row["source"].split()),
        vendor=cast(Vendor, row["vendor"]),
        compute_capability=float(row["compute_capability"]) if row["compute_capability"] else None,
        shared_memory=bool(row["shared"]),
        link_bytes_per_s=scaled("link_gb_per_s", 10**9),
        node_gpus=int(row["node_gpus"]),
        fp8_flops_per_s=scaled("fp8_tflops", 10**12),
        fp4_flops_per_s=scaled("fp4_tflops", 10**12),
    )


def _decimal_note(size: int) -> tuple[str, ...]:
    """Memory is sold in GiB and labelled GB."""
    gb, rest = divmod(size, 10**9)
    if rest:
        return ()
    return (f"{gb} GB is read as {format_bytes(size)}. If it was sold as {gb} GB, write {gb} GiB.",)


def _read_file(path: Path) -> Machine:
    with reading(path):
        file = HardwareFile.check(read_yaml(path))
        device = Hardware(
            name=file.name or path.stem,
            memory_bytes=file.memory - file.reserved,
            bytes_per_s=file.bandwidth,
            flops_per_s=file.arithmetic,
            layer_latency_us=file.layer_latency_us,
            source=file.source,
            vendor=file.vendor,
            compute_capability=file.compute_capability,
            shared_memory=file.shared_memory,
            link_bytes_per_s=file.link,
            node_gpus=file.node_gpus,
            fp8_flops_per_s=file.fp8_arithmetic,
            fp4_flops_per_s=file.fp4_arithmetic,
        )
    return Machine((device,), notes=tuple(f"{path}: {note}" for note in _decimal_note(file.memory)))


def _find(text: str) -> Machine | None:
    """One device: a preset, or else a file."""
    path = user_path(text)
    if text not in gpu_presets.names() and os.path.isfile(path):  # noqa: PTH113
        return _read_file(path)
    row = gpu_presets.find(text)
    return Machine((preset(row),)) if row else None


def _device(text: str) -> Machine:
    if found := _find(text):
        return found
    hint = did_you_mean(text, gpu_presets.names())
    raise InputError(
        f"{quoted(text)} is not a GPU preset or a file.{hint} See `gqa-calc list gpus`, or"
        " write a YAML file with the lines `memory: 16 GiB` and `bandwidth: 717 GB/s`."
    )


def _text(source: Source) -> str:
    text = os.fspath(source).strip()
    if "\0" in text:
        raise InputError(f"{quoted(text)} is not text; give a GPU's name.")
    if len(text) > MAX_MACHINE_CHARACTERS:
        raise InputError(f"{quoted(text)} is over {MAX_MACHINE_CHARACTERS:,} characters; give a GPU's name.")
    return text


def load_hardware(source: Source) -> Hardware:
    """Read one device: a preset, however its name is spelt, or a YAML file."""
    return _device(_text(source)).gpus[0]


def load_machine(source: Source | Hardware | Machine) -> Machine:
    """Read `h100`, which may be repeated, or a fixed set of GPUs: `2x3090`, `3090+rtx-3060-12gb`."""
    if isinstance(source, Machine):
        return source
    if isinstance(source, Hardware):
        return Machine((source,))
    text = _text(source)
    if found := _find(text):
        return found
    gpus: list[Hardware] = []
    notes: list[str] = []
    for part in text.split("+"):
        count, name = _counted(part.strip())
        if not 1 <= count <= MAX_GPUS - len(gpus):
            raise InputError(f"{quoted(text)} is out of range; give 1 to {MAX_GPUS:,} GPUs.")
        device = _device(name)
        gpus += device.gpus * count
        notes += device.notes
    return Machine(tuple(gpus), is_fixed=True, notes=tuple(dict.fromkeys(notes)))


def _counted(text: str) -> tuple[int, str]:
    """2x3090, 2 × 3090, 3090 x2, or 3090."""
    if before := re.fullmatch(r"(\d{1,3}|1[01]\d\d) ?[xX×*] ?(.+)", text):
        return int(before[1]), before[2]
    if after := re.fullmatch(r"(.+?) ?[xX×*] ?(\d{1,2})", text):
        return int(after[2]), after[1]
    return 1, text


def system_memory(size: int, bytes_per_s: int | None = None) -> Hardware:
    return Hardware(
        name="cpu",
        memory_bytes=size,
        bytes_per_s=bytes_per_s or ASSUMED_RAM_BYTES_PER_S,
        source=None if bytes_per_s else f"assumed to be {ASSUMED_RAM}",
        vendor="cpu",
        shared_memory=True,
        node_gpus=1,
    )


def with_ram(machine: Machine, ram: Source | int | None, bandwidth: str | int | None = None) -> Machine:
    """Apply --ram, a size or a file that the probe saved, and --ram-bandwidth. A size of 0 allows none."""
    if ram is None and bandwidth is None:
        return machine
    is_cpu = machine.gpus[0].vendor == "cpu"
    host, notes = machine.gpus[0] if is_cpu else machine.host, machine.notes
    if isinstance(ram, str | os.PathLike) and os.path.isfile(user_path(ram)):  # noqa: PTH113
        host = replace(_read_file(user_path(ram)).gpus[0], vendor="cpu", shared_memory=True)
    elif ram is not None:
        with option("ram"):
            size = 0 if ram == "0" else parse_size(ram if isinstance(ram, int) else os.fspath(ram))
        if not size and not is_cpu:
            return replace(machine, host=None)
        host = replace(host, memory_bytes=size) if host else system_memory(size)
        notes += _decimal_note(size)
    if host is None:
        raise InputError("--ram-bandwidth describes the host's memory; give --ram too, as in --ram 32GiB.")
    if bandwidth is not None:
        with option("ram_bandwidth"):
            host = replace(host, bytes_per_s=parse_bandwidth(bandwidth), source=None)
    if is_cpu:
        return replace(machine, gpus=(host,), notes=notes)
    if any(gpu.shared_memory for gpu in machine.gpus):
        raise InputError(f"{machine.name} has one memory for its CPU and its GPU; leave out --ram.")
    return replace(machine, host=host, notes=notes)
