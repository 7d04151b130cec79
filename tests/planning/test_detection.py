"""Detection, against stand-ins for NVML, sysfs and sysctl."""

from typing import NamedTuple

import pytest

from gqa_calc.errors import InputError
from gqa_calc.planning import detection
from gqa_calc.planning.detection import this_machine
from gqa_calc.units import GIB, MIB


class Card(NamedTuple):
    name: str
    total_mib: int
    reserved_mib: int = 400
    used_mib: int = 0


class Nvml:
    """The calls of nvml.h that are used. 3 is NVML_ERROR_NOT_SUPPORTED."""

    def __init__(self, *cards):
        self.cards = cards

    def nvmlInit_v2(self):
        return 0

    nvmlShutdown = nvmlInit_v2

    def nvmlDeviceGetCount_v2(self, count):
        count[0] = len(self.cards)

    def nvmlDeviceGetHandleByIndex_v2(self, index, handle):
        handle[0] = index + 1

    def nvmlDeviceGetName(self, handle, name, length):
        name.value = self.cards[handle.value - 1].name.encode()

    def nvmlDeviceGetUUID(self, handle, uuid, length):
        uuid.value = f"GPU-{handle.value}abc".encode()

    def nvmlDeviceGetMemoryInfo_v2(self, handle, memory):
        assert memory[0].version == 0x02000028  # nvmlMemory_v2
        _, total, reserved, used = self.cards[handle.value - 1]
        if not total:
            return 3
        memory[0].total, memory[0].reserved, memory[0].used = total * MIB, reserved * MIB, used * MIB
        return 0

    def nvmlDeviceGetMemoryBusWidth(self, handle, bits):
        bits[0] = 352

    def nvmlDeviceGetMaxClockInfo(self, handle, kind, megahertz):
        megahertz[0] = {2: 7000}[kind]

    def nvmlDeviceGetCudaComputeCapability(self, handle, major, minor):
        major[0], minor[0] = 7, 5


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    def put(folder, **contents):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in contents.items():
            (tmp_path / folder / name).write_text(f"{text}\n")

    def no_driver():
        raise OSError

    put("proc", meminfo=f"MemTotal: {32 * MIB} kB\nMemAvailable:   {28 * MIB} kB")
    monkeypatch.setattr(detection, "ROOT", tmp_path)
    monkeypatch.setattr(detection, "_load_nvml", no_driver)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    return put


@pytest.fixture
def nvidia(monkeypatch):
    return lambda *cards: monkeypatch.setattr(detection, "_load_nvml", lambda: Nvml(*cards))


def test_without_a_gpu_it_is_the_cpu_within_its_container(files):
    assert this_machine().gpus[0].memory_bytes == 28 * GIB
    files("sys/fs/cgroup", **{"memory.max": 8 * GIB})
    machine = this_machine()
    assert (machine.name, machine.gpus[0].memory_bytes, machine.host) == ("cpu", 8 * GIB, None)


def test_a_listed_card_has_what_is_free(nvidia):
    nvidia(Card("NVIDIA GeForce RTX 3060", 12288, used_mib=3000))
    machine = this_machine()
    assert (machine.name, machine.gpus[0].memory_bytes) == ("rtx-3060-12gb", 8888 * MIB)
    assert machine.notes == (
        "No --gpu: this machine has 1 × rtx-3060-12gb with 8.68 GiB free and 28.00 GiB of free RAM.",
        "Other programs hold 2.93 GiB of GPU memory; stop them to plan for all of it.",
    )


def test_another_card_s_bandwidth_is_from_its_bus(nvidia):
    nvidia(Card("NVIDIA GeForce RTX 2080 Ti", 11264))
    (gpu,) = this_machine().gpus
    assert (gpu.bytes_per_s, gpu.compute_capability) == (616 * 10**9, 7.5)  # as NVIDIA rates it


def test_like_cards_stay_alike(nvidia):
    nvidia(Card("NVIDIA L40S", 46068, used_mib=500), Card("NVIDIA L40S", 46068))
    machine = this_machine()
    assert (machine.name, machine.is_uniform, machine.gpus[1].memory_bytes) == ("2xl40s", True, 45168 * MIB)


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "rtx-3090+rtx-3060-12gb"),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "rtx-3060-12gb+rtx-3090"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "rtx-3060-12gb"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-2a,-1,1"}, "rtx-3090"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "cpu"),
    ],
)
def test_cards_are_those_that_cuda_shows(variables, name, nvidia, monkeypatch):
    nvidia(Card("NVIDIA GeForce RTX 3060", 12288), Card("NVIDIA GeForce RTX 3090", 24576))
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert this_machine().name == name


def test_a_spark_has_the_system_s_free_memory(nvidia):
    nvidia(Card("NVIDIA GB10", 0))
    machine = this_machine()
    assert (machine.name, machine.gpus[0].memory_bytes, machine.host) == ("dgx-spark", 28 * GIB, None)


@pytest.mark.parametrize(
    ("device", "vram_mib", "name", "free_mib"),
    [
        ("0x744c", 24560, "rx-7900-xtx", 24460),
        ("0x744c", 20464, "rx-7900-xt", 20364),
        ("0x73bf", 16368, "AMD GPU 0x73bf", 16268),
        ("0x1586", 512, "strix-halo-128gb", 16384),
        ("0x164e", 512, "cpu", 28 * 1024),
    ],
)
def test_amd(device, vram_mib, name, free_mib, files):
    sizes = {"mem_info_vram_total": vram_mib * MIB, "mem_info_vram_used": 100 * MIB}
    files("sys/class/drm/card1/device", vendor="0x1002", device=device, mem_info_gtt_total=16 * GIB, **sizes)
    machine = this_machine()
    assert (machine.name, machine.gpus[0].memory_bytes) == (name, free_mib * MIB)
    assert ("assumed to be 300 GB/s" in machine.notes[-1]) == name.startswith("AMD")


def test_a_mac_is_its_preset_unless_the_limit_was_raised(monkeypatch):
    values = {"machdep.cpu.brand_string": "Apple M4 Max", "iogpu.wired_limit_mb": "0"}
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(detection, "_sysctl", values.get)
    monkeypatch.setattr(detection, "_installed_ram", lambda: 64 * GIB)
    machine = this_machine()
    assert (machine.name, machine.gpus[0].memory_bytes) == ("m4-max-40-core-64gb", 53084 * MIB)
    values["iogpu.wired_limit_mb"] = "58000"
    assert this_machine().gpus[0].memory_bytes == 58000 * MIB
    values["machdep.cpu.brand_string"] = "Apple M9"
    with pytest.raises(InputError, match=r"Apple M9, 64 GB\) has no preset"):
        this_machine()
