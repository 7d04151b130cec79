"""This machine: its GPUs, and the memory that is free on them now."""

import ctypes
import os
import platform
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.planning import gpu_presets
from gqa_calc.planning.hardware import Hardware, Machine, preset, system_memory
from gqa_calc.units import GIB, MIB, format_bytes

ROOT = Path("/")
NVML_CLOCK_MEM = 2
AMD_VENDOR = "0x1002"
AMD_DEVICES = {
    "0x744c": "rx-7900-xtx rx-7900-xt",
    "0x7550": "rx-9070-xt",
    "0x7551": "r9700",
    "0x74a1": "mi300x",
    "0x74a5": "mi325x",
    "0x75a3": "mi355x",
    "0x1586": "strix-halo-128gb",
}
SMALLEST_CARD_BYTES = 5 * GIB  # below it, an AMD device that is not listed is taken as integrated graphics
ASSUMED_CARD_BYTES_PER_S = 300 * 10**9


class _Card(NamedTuple):
    gpu: Hardware
    used_bytes: int = 0


def this_machine() -> Machine:
    cards = _apple() or _nvidia() or _amd()
    if not cards:
        cpu = system_memory(_free_ram())
        found = (
            f"No --gpu, and none was found: this is for the CPU, with {format_bytes(cpu.memory_bytes)} free."
        )
        return Machine((cpu,), is_fixed=True, notes=(found,))
    gpus = _less_what_is_used(cards)
    host = None if gpus[0].shared_memory else system_memory(_free_ram())
    counts = Counter(gpus)
    parts = [
        f"{count} × {gpu.name} with {format_bytes(gpu.memory_bytes)} free" for gpu, count in counts.items()
    ]
    if host:
        parts.append(f"{format_bytes(host.memory_bytes)} of free RAM")
    notes = [f"No --gpu: this machine has {' and '.join(parts)}."]
    if (used := sum(card.used_bytes for card in cards)) > 2 * GIB:
        notes.append(
            f"Other programs hold {format_bytes(used)} of GPU memory; stop them to plan for all of it."
        )
    notes += [f"The bandwidth of {gpu.name} is {gpu.source}." for gpu in counts if gpu.is_assumed]
    return Machine(gpus, host, is_fixed=True, notes=tuple(notes), busy_bytes=used)


def _less_what_is_used(cards: list[_Card]) -> tuple[Hardware, ...]:
    """Like cards stay alike: each is given what the fullest of them has free."""
    used = {gpu: max(card.used_bytes for card in cards if card.gpu == gpu) for gpu, _ in cards}
    return tuple(replace(gpu, memory_bytes=max(gpu.memory_bytes - used[gpu], MIB)) for gpu, _ in cards)


def _listed(name: str, size: int) -> Hardware | None:
    """The preset for a driver's name, which seldom has the size in it."""
    for text in (f"{name} {round(size / GIB)}GB", name):
        with suppress(InputError):
            if row := gpu_presets.find(text):
                return preset(row)
    return None


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="ascii").strip()
    return ""


def _free_ram() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its length and load, the total, the available
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])
    available = re.search(r"MemAvailable: +(\d+) kB", _read(ROOT / "proc/meminfo"))
    free = int(available[1]) * 1024 if available else _installed_ram() * 3 // 4
    limit = _read(ROOT / "sys/fs/cgroup/memory.max")  # a container's
    return min(free, int(limit)) if limit.isdigit() else free


def _installed_ram() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _sysctl(name: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def _apple() -> list[_Card]:
    chip = _sysctl("machdep.cpu.brand_string") if platform.system() == "Darwin" else ""
    if not chip.startswith("Apple"):
        return []
    size = _installed_ram()
    gpu = _listed(chip, size)
    if not gpu:
        raise InputError(
            f"This Mac ({chip}, {size // GIB} GB) has no preset; give --gpu the nearest from"
            " `gqa-calc list gpus`, or a YAML file."
        )
    raised_mib = int(_sysctl("iogpu.wired_limit_mb") or 0)
    return [_Card(replace(gpu, memory_bytes=raised_mib * MIB) if raised_mib else gpu)]


class _NvmlMemory(ctypes.Structure):
    """nvmlMemory_v2_t. The total is the sum of the other three."""

    _fields_ = (
        ("version", ctypes.c_uint),
        *((name, ctypes.c_ulonglong) for name in ("total", "reserved", "free", "used")),
    )


def _load_nvml() -> Any:
    return ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")


def _nvidia() -> list[_Card]:
    """NVML's calls return 0 on success, and otherwise leave their outputs at 0."""
    try:
        nvml = _load_nvml()
    except OSError:
        return []
    if nvml.nvmlInit_v2():
        return []
    try:
        count = ctypes.c_uint()
        nvml.nvmlDeviceGetCount_v2(ctypes.pointer(count))
        cards = dict(_nvidia_card(nvml, index) for index in range(count.value))
    except AttributeError:
        raise InputError("NVIDIA's driver is older than 510; update it, or give --gpu.") from None
    finally:
        nvml.nvmlShutdown()
    return _as_cuda_shows(cards)


def _nvidia_card(nvml: Any, index: int) -> tuple[str, _Card]:
    """A card, and its UUID."""
    handle = ctypes.c_void_p()
    nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.pointer(handle))
    name, uuid = ctypes.create_string_buffer(96), ctypes.create_string_buffer(96)
    nvml.nvmlDeviceGetName(handle, name, len(name))
    nvml.nvmlDeviceGetUUID(handle, uuid, len(uuid))
    memory = _NvmlMemory(version=2 << 24 | ctypes.sizeof(_NvmlMemory))
    nvml.nvmlDeviceGetMemoryInfo_v2(handle, ctypes.pointer(memory))
    label = name.value.decode(errors="replace")
    gpu = _listed(label, memory.total)
    if gpu and gpu.shared_memory:
        return uuid.value.decode(), _Card(replace(gpu, memory_bytes=min(gpu.memory_bytes, _free_ram())))
    if not memory.total:
        raise InputError(f"NVIDIA's driver does not tell the memory of GPU {index} ({label}); give --gpu.")
    usable = memory.total - memory.reserved
    gpu = replace(gpu, memory_bytes=usable) if gpu else _unlisted_nvidia(nvml, handle, label, usable)
    return uuid.value.decode(), _Card(gpu, memory.used)


def _unlisted_nvidia(nvml: Any, handle: ctypes.c_void_p, name: str, size: int) -> Hardware:
    bits, megahertz, major, minor = (ctypes.c_uint() for _ in range(4))
    nvml.nvmlDeviceGetMemoryBusWidth(handle, ctypes.pointer(bits))
    nvml.nvmlDeviceGetMaxClockInfo(handle, NVML_CLOCK_MEM, ctypes.pointer(megahertz))
    nvml.nvmlDeviceGetCudaComputeCapability(handle, ctypes.pointer(major), ctypes.pointer(minor))
    gpu = replace(
        _unlisted(name, size), vendor="nvidia", compute_capability=major.value + minor.value / 10 or None
    )
    bytes_per_s = bits.value // 8 * 2 * megahertz.value * 10**6  # two transfers a clock
    return replace(gpu, bytes_per_s=bytes_per_s, source="NVML") if bytes_per_s else gpu


def _unlisted(name: str, size: int) -> Hardware:
    source = f"assumed to be {ASSUMED_CARD_BYTES_PER_S // 10**9} GB/s"
    return Hardware(name=name, memory_bytes=size, bytes_per_s=ASSUMED_CARD_BYTES_PER_S, source=source)


def _as_cuda_shows(by_uuid: dict[str, _Card]) -> list[_Card]:
    """NVML lists every card, by its bus. CUDA puts the fastest first, and then picks the visible ones."""
    uuids = list(by_uuid)
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        uuids.sort(key=lambda uuid: -(by_uuid[uuid].gpu.flops_per_s or 0))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [by_uuid[uuid] for uuid in uuids]
    cards = []
    for word in map(str.strip, visible.split(",")):
        if word.startswith("MIG-"):
            raise InputError("CUDA_VISIBLE_DEVICES names a MIG slice; describe it in a YAML file for --gpu.")
        named = [each for i, each in enumerate(uuids) if word == str(i) or (word and each.startswith(word))]
        if not named:
            break
        cards.append(by_uuid[named[0]])
    return cards


def _amd() -> list[_Card]:
    folders = sorted({card.resolve() for card in ROOT.glob("sys/class/drm/card*/device")})
    found = [_amd_card(folder) for folder in folders if _read(folder / "vendor") == AMD_VENDOR]
    cards = [card for card in found if card]
    return [card for card in cards if not card.gpu.shared_memory] or cards


def _amd_card(folder: Path) -> _Card | None:
    total, used, lent = (
        int(_read(folder / f"mem_info_{name}") or 0) for name in ("vram_total", "vram_used", "gtt_total")
    )
    device = _read(folder / "device")
    for name in AMD_DEVICES.get(device, "").split():
        gpu = preset(gpu_presets.rows()[name])
        if gpu.shared_memory:  # its own slice of the RAM, or what the kernel lends it of the rest
            return _Card(replace(gpu, memory_bytes=max(total - used, min(lent, _free_ram()))))
        if abs(gpu.memory_bytes - total) < GIB:
            return _Card(replace(gpu, memory_bytes=total), used)
    if total < SMALLEST_CARD_BYTES:
        return None
    return _Card(replace(_unlisted(f"AMD GPU {device}", total), vendor="amd"), used)
