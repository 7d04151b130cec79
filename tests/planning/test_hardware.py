import random
from dataclasses import replace
from pathlib import Path

import pytest

from gqa_calc.errors import InputError
from gqa_calc.planning import gpu_presets
from gqa_calc.planning.hardware import Hardware, load_hardware, load_machine, with_ram
from gqa_calc.units import GIB, MIB

FORMAT_1 = Path(__file__).parent / "hardware_1"  # as release 0.1.0 shipped or saved them


def test_every_preset_names_its_source_and_survives_a_file(write):
    for name in gpu_presets.rows():
        gpu = load_hardware(name.upper().replace("-", " "))
        assert (gpu.name, gpu.source[:8]) == (name, "https://")
        assert load_hardware(write("saved.yaml", gpu.to_yaml())) == gpu


@pytest.mark.parametrize(("name", "gib"), [("h100", 79.19), ("l40s", 44.42), ("4090", 23.52)])
def test_usable_memory_is_what_cuda_reports(name, gib):
    assert load_hardware(name).memory_bytes / GIB == pytest.approx(gib, abs=0.005)


def test_a_mac_has_metals_share():
    assert load_hardware("m3-ultra-512gb").memory_bytes == 475_136 * MIB
    assert load_hardware("m1-8gb").memory_bytes == 8192 * 2 // 3 * MIB


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("RTX 5070 Ti", "rtx-5070-ti"),
        ("5070ti", "rtx-5070-ti"),
        ("NVIDIA GeForce RTX 4070 Ti SUPER", "rtx-4070-ti-super"),
        ("rtx3060 12G", "rtx-3060-12gb"),
        ("4060ti16gb", "rtx-4060-ti-16gb"),
        ("4090 24 GB", "rtx-4090"),
        ("AMD Radeon™ RX 7900 XTX", "rx-7900-xtx"),
        ("7900xt", "rx-7900-xt"),
        ("Radeon AI PRO R9700", "r9700"),
        ("Intel(R) Arc(TM) B580 Graphics", "arc-b580"),
        ("A6000", "rtx-a6000"),
        ("NVIDIA A100-SXM4-40GB", "a100-40gb-sxm"),
        ("NVIDIA H100 80GB HBM3", "h100-sxm"),
        ("H20", "h20"),
        ("A100", "a100-80gb-sxm"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000-server"),
        ("Ryzen AI Max+ 395", "strix-halo-128gb"),
        ("MacBook Pro M4 Max 64GB", "m4-max-40-core-64gb"),
        ("Mac mini M4 Pro 20-core 24GB", "m4-pro-24gb"),
        ("m4-max-32-core", "m4-max-32-core-36gb"),
    ],
)
def test_names_as_people_type_them(typed, name):
    machine = load_machine(typed)
    assert (machine.name, machine.is_fixed) == (name, False)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("3060", "several sizes; give rtx-3060-8gb or rtx-3060-12gb"),
        ("m4-max", "several sizes; give m4-max-32-core-36gb, .* or m4-max-40-core-128gb"),
        ("4090 48GB", "no preset of that size; give rtx-4090"),
        ("RTX 4090 Laptop GPU", "not a GPU preset"),
        ("h10o", "Did you mean .*h100"),
        ("0x3090", "1 to 1,024 GPUs"),
        ("3090+", "not a GPU preset"),
        ("3090+" * 1000, "over 4,096 characters"),
    ],
)
def test_unclear_names_are_refused(typed, message):
    with pytest.raises(InputError, match=message):
        load_machine(typed)


@pytest.mark.parametrize("typed", ["2x3090", "2 × RTX 3090", "3090 x2", "3090+3090", "2xrtx-3090"])
def test_a_count_fixes_the_machine(typed):
    machine = load_machine(typed)
    assert (machine.name, machine.is_fixed, len(machine.gpus)) == ("2xrtx-3090", True, 2)


def test_unequal_gpus_and_files_make_one_machine(write):
    write("a+b.yaml", "memory: 8 GiB\nbandwidth: 1 TB/s")
    write("old.yaml", "memory: 8 GiB\nbandwidth: 1 TB/s")
    assert not load_machine("a+b.yaml").is_fixed
    assert load_machine("7900xtx + 2xold.yaml").name == "rx-7900-xtx+2xold"


def test_random_names_are_read_or_refused():
    pieces = ["2x", "+", " ", "rtx", "3090", "m4", "max", "gb", "64", "-", "×", "\0", "~", "(", "٣", "core"]
    choose = random.Random(0).choices
    for _ in range(150):
        try:
            machine = load_machine("".join(choose(pieces, k=4)))
        except InputError:
            continue
        assert load_machine(machine.name).gpus == machine.gpus


@pytest.mark.parametrize(
    ("file", "fields"),
    [
        ("rtx-4090", ("rtx-4090", (24564 - 480) * MIB, 1008 * 10**9, 1652 * 10**11, 65)),
        ("m2-ultra-192gb", ("m2-ultra-192gb", 147456 * MIB, 800 * 10**9, None, 185)),
        ("mi300x", ("mi300x", 196592 * MIB, 5300 * 10**9, 1307 * 10**12, 65)),
        ("probed", ("Intel(R) Xeon(R) Processor", 24000 * MIB, 214 * 10**8, 1805 * 10**8, 65)),
    ],
)
def test_files_of_the_first_release_open_whole(file, fields):
    gpu = load_hardware(FORMAT_1 / f"{file}.yaml")
    assert (gpu.name, gpu.memory_bytes, gpu.bytes_per_s, gpu.flops_per_s, gpu.layer_latency_us) == fields
    assert gpu.source in (FORMAT_1 / f"{file}.yaml").read_text()


def test_a_file_saved_on_windows_opens(write):
    text = (
        'format: 1\nname: Моя карта\nmemory: "24,576 MiB"\nreserved: 1GiB\nbandwidth: 936.2 GB/s\n'
        "arithmetic: 71 TFLOPS\nlayer_latency_us: 30\nsource: a datasheet\n"
    )
    assert load_hardware(write("my gpu.yaml", text.replace("\n", "\r\n").encode("utf-8-sig"))) == Hardware(
        name="Моя карта",
        memory_bytes=23 * GIB,
        bytes_per_s=936_200_000_000,
        flops_per_s=71 * 10**12,
        layer_latency_us=30,
        source="a datasheet",
    )


def test_no_trait_comes_from_a_name(write):
    gpu = load_hardware(write("gpu.yaml", "name: apple-spark-h100\nmemory: 80 GiB\nbandwidth: 1 TB/s"))
    assert gpu == Hardware(name=gpu.name, memory_bytes=80 * GIB, bytes_per_s=10**12)


def test_decimal_gigabytes_are_pointed_out(write):
    machine = load_machine(write("gpu.yaml", "memory: 12 GB\nbandwidth: 360 GB/s"))
    assert machine.gpus[0].memory_bytes == 12 * 10**9
    assert "11.18 GiB. If it was sold as 12 GB, write 12 GiB" in machine.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("memory: 24\nbandwidth: 1 TB/s", "memory: '24' is not a size with a unit"),
        ("memory: 24 GB", "bandwidth is missing"),
        ("memory: 1 GB\nreserved: 2 GB\nbandwidth: 1 TB/s", "above 0"),
        ("memory: 1 GB\nbandwidth: 1 TB/s\ncompute_capability: 89", "compute_capability: .* less than 50"),
        ("memory: 1 GB\nbandwidth: 1 TB/s\nvendor: ati", "vendor: .*'amd'"),
    ],
)
def test_bad_files_are_refused(text, cause, write):
    with pytest.raises(InputError, match=f"gpu.yaml: .*{cause}"):
        load_hardware(write("gpu.yaml", text))


def test_the_hosts_bandwidth_is_given_probed_or_assumed():
    card = load_machine("4090")
    assumed = with_ram(card, "32GiB")
    assert (assumed.host.memory_bytes, assumed.host.source[:7]) == (32 * GIB, "assumed")
    assert with_ram(card, "32GiB", "90 GB/s").host == replace(
        assumed.host, bytes_per_s=9 * 10**10, source=None
    )
    assert with_ram(card, FORMAT_1 / "probed.yaml").host.bytes_per_s == 214 * 10**8
    assert with_ram(assumed, "0").host is None
    with pytest.raises(InputError, match="give --ram too"):
        with_ram(card, None, "90 GB/s")
    with pytest.raises(InputError, match="one memory"):
        with_ram(load_machine("m4-16gb"), "16GiB")
