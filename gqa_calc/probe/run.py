"""The probe: one attention layer of a model, timed at each g beside what the machine's ceilings predict."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from itertools import product
from math import hypot
from typing import NamedTuple

import numpy as np

from gqa_calc.errors import InputError, either, quoted
from gqa_calc.grid import Grid
from gqa_calc.layers import Attention
from gqa_calc.model import Model
from gqa_calc.options import words
from gqa_calc.probe import bench
from gqa_calc.probe.bench import Case, Samples
from gqa_calc.probe.cpu import Cpu
from gqa_calc.probe.decode import NUMPY_TYPES
from gqa_calc.probe.device import Device
from gqa_calc.sources import Source, load_model
from gqa_calc.units import Count, Counts, format_bytes, parse_count

DEFAULT_SEQ = 4096
MAX_ROWS = 300
MEMORY_SHARE = 0.8  # of what is free


class Timing(NamedTuple):
    """One layer's decode step. docs/commands.md describes each field."""

    model: str
    groups: int
    native: bool
    query_heads: int
    head_dim: int
    seq: int
    cached_tokens: int
    batch: int
    kv_dtype: str
    kernel: str
    device: str
    device_name: str
    device_memory_bytes: int
    threads: int | None
    kv_bytes: int
    ideal_speedup: float
    skipped: str | None = None
    backend: str | None = None
    samples: int | None = None
    median_seconds: float | None = None
    q25_seconds: float | None = None
    q75_seconds: float | None = None
    bytes_per_s: float | None = None
    speedup: float | None = None
    predicted_seconds: float | None = None
    bound: str | None = None
    read_bytes_per_s: float | None = None
    flops_per_s: float | None = None


def open_device(name: str, threads: int | None) -> Device:
    if name not in ("auto", "cpu", "cuda", "mps"):
        raise InputError(f"--device {quoted(name)} is not auto, cpu, cuda or mps.")
    if name == "cpu" or (name == "auto" and (threads or not find_spec("torch"))):
        return Cpu(threads)
    if threads:
        raise InputError("--threads is for the CPU; leave it out, or pass --device cpu.")
    from gqa_calc.probe.gpu import present

    gpus = present()
    if name == "auto":
        return next(iter(gpus.values()))() if gpus else Cpu(None)
    if name not in gpus:
        raise InputError(
            f"torch finds no {name} device here; pass --device cpu, or install a torch build for it."
        )
    return gpus[name]()


def _layer(model: Model, seq: int) -> Attention:
    """The kind of attention layer that reads the most at this length."""
    own = [part for part in model.attention if part.kind == "attention" and part.v_dim == part.head_dim]
    if not own:
        raise InputError(
            f"The probe times grouped attention with K and V of one size, and {model.name} has none;"
            " describe a layer with --layers 1, --heads and --head-dim."
        )
    return max(own, key=lambda part: part.rows(seq) * part.kv_heads * part.head_dim)


def probe(
    model: Model | Source,
    *,
    seq: Counts | None = None,
    batch: Counts = 1,
    groups: Counts = "all",
    kv_dtype: str | Iterable[str] = "bf16",
    kernel: str | Iterable[str] | None = None,
    device: str | Device = "auto",
    threads: Count | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> list[Timing]:
    """Time one layer's decode step for every combination. `seq` is at most 4,096 unless given."""
    model = model if isinstance(model, Model) else load_model(model)
    seq = min(model.max_seq or DEFAULT_SEQ, DEFAULT_SEQ) if seq is None else seq
    grid = Grid([model], seq=seq, batch=batch, groups=groups, kv_dtype=kv_dtype)
    ((lengths, variants),) = grid.blocks
    _layer(model, 1)
    if others := [variant.dtype.name for variant in variants if variant.dtype.name not in NUMPY_TYPES]:
        raise InputError(f"The probe has no {others[0]} kernel; set --kv-dtype to {either(NUMPY_TYPES)}.")
    if not isinstance(device, Device):
        device = open_device(device.lower(), None if threads is None else parse_count(threads))
    kernels = device.kernels[:2] if kernel is None else words(kernel)
    if unknown := [name for name in kernels if name not in device.kernels]:
        raise InputError(
            f"There is no kernel {quoted(unknown[0])} on {device.kind}; try {either(device.kernels)}."
        )
    if len(grid) * len(kernels) > MAX_ROWS:
        raise InputError(
            f"That is {len(grid) * len(kernels):,} rows, and a probe times {MAX_ROWS}; shorten a list."
        )

    rows: list[tuple[Case, Timing]] = []
    for length, size, name, variant in product(lengths, grid.batches, kernels, variants):
        own, part = _layer(model, length), _layer(variant.model, length)
        case = Case(
            name, size, part.query_heads, part.kv_heads, part.rows(length), part.head_dim, variant.dtype.name
        )
        row = Timing(
            model.name, case.groups, part == own, case.heads, case.dim, length, case.tokens, size, case.dtype,
            name, device.kind, device.name, device.memory_bytes, device.threads, case.kv_bytes,
            case.heads / case.groups,
        )  # fmt: skip
        rows.append((case, row))
    results = _measure(device, [case for case, _ in rows], progress)
    return [_filled(row, case, results.get(case.dtype), device) for case, row in rows]


def _measure(device: Device, cases: list[Case], progress: Callable[[float], object]) -> dict[str, Samples]:
    """By cache type. MHA and a bare call are always timed too; cases that memory cannot hold are left out."""
    room, chosen = MEMORY_SHARE * device.free_bytes(), dict[str, list[Case]]()
    wanted = {*cases, *(case.as_mha for case in cases), *(case.as_bare_call for case in cases)}
    for case in sorted(wanted, key=lambda each: (bench.needed_bytes([each], device), each)):
        kept = chosen.setdefault(case.dtype, [])
        if bench.needed_bytes([*kept, case], device) <= room:
            kept.append(case)
    if not any(case in chosen[case.dtype] for case in cases):
        least = min(bench.needed_bytes([case], device) for case in cases)
        raise InputError(
            f"The smallest row needs {format_bytes(least)}, and the probe may use {format_bytes(room)} of"
            " what is free; lower --seq or --batch."
        )
    results: dict[str, Samples] = {}

    def advance(share: float) -> None:
        progress((len(results) + share) / len(chosen))

    for dtype, kept in chosen.items():
        try:
            if kept:
                results[dtype] = bench.measure(device, kept, advance)
        except device.out_of_memory:  # other work took what was free
            raise InputError(f"{device.name} ran out of memory; lower --seq or --batch.") from None
    return results


def _filled(row: Timing, case: Case, samples: Samples | None, device: Device) -> Timing:
    if samples is None or case not in samples.seconds:
        return row._replace(skipped=f"needs {format_bytes(bench.needed_bytes([case], device))}")
    low, median, high = map(float, np.quantile(samples.seconds[case], (0.25, 0.5, 0.75)))
    baseline = samples.seconds.get(case.as_mha)
    reading = (case.kv_bytes + 2 * case.repeated_bytes) / samples.bytes_per_s
    multiplying = case.flops / samples.flops_per_s
    calling = float(np.median(samples.seconds.get(case.as_bare_call, 0)))
    return row._replace(
        backend=samples.backends[case],
        samples=len(samples.seconds[case]),
        median_seconds=median,
        q25_seconds=low,
        q75_seconds=high,
        bytes_per_s=case.kv_bytes / median,
        speedup=float(np.median(baseline)) / median if baseline else None,
        predicted_seconds=calling + hypot(reading, multiplying),  # they overlap, worst where they are equal
        bound=max((reading, "memory"), (multiplying, "arithmetic"), (calling, "call"))[1],
        read_bytes_per_s=samples.bytes_per_s,
        flops_per_s=samples.flops_per_s,
    )
