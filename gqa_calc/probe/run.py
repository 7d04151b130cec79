"""The probe: one attention layer of each model, timed at each g and cache type beside the ceilings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import product

from gqa_calc.dtypes import parse_cache_type
from gqa_calc.errors import InputError, either, quoted
from gqa_calc.grid import Grid
from gqa_calc.layers import Attention, Latent
from gqa_calc.model import Model
from gqa_calc.options import listed, one_count, option, words
from gqa_calc.probe import bench, reference
from gqa_calc.probe.case import Case
from gqa_calc.probe.cpu import Cpu
from gqa_calc.probe.device import Device
from gqa_calc.probe.formats import FORMATS
from gqa_calc.probe.timing import Timing, filled
from gqa_calc.sources import Source, load_model
from gqa_calc.units import Count, Counts, format_bytes

DEFAULT_SEQ = 4096
MAX_ROWS = 300
MEMORY_SHARE = 0.8  # of what is free


def open_device(name: str = "auto", threads: Count | None = None) -> Device:
    name = name.lower()
    with option("threads"):
        count = None if threads is None else one_count(threads)
    if name not in ("auto", "cpu", "cuda", "mps"):
        raise InputError(f"--device {quoted(name)} is not auto, cpu, cuda or mps.")
    if name == "cpu" or (name == "auto" and (count or not find_spec("torch"))):
        return Cpu(count)
    if count:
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


def probe(
    model: Model | Source | Sequence[Model | Source],
    *,
    seq: Counts | None = None,
    batch: Counts = 1,
    groups: Counts | None = None,
    kv_dtype: str | Iterable[str] = "bf16",
    kernel: str | Iterable[str] | None = None,
    device: str | Device = "auto",
    threads: Count | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> list[Timing]:
    """Time one layer's decode step for every combination. `seq` is at most 4,096 unless given.

    One model is timed at every g, and several as they are published, unless `groups` says otherwise.
    """
    models = [each if isinstance(each, Model) else load_model(each) for each in listed(model)]
    if seq is None:
        seq = min([DEFAULT_SEQ, *(each.max_seq for each in models if each.max_seq)])
    if groups is None:
        groups = "native" if len(models) > 1 else "all"
    grid = Grid(models, seq=seq, batch=batch, groups=groups, kv_dtype=kv_dtype)
    if others := [
        each.name for dtype in grid.axes.kv_dtype or [] for each in dtype if each.name not in FORMATS
    ]:
        raise InputError(f"The probe has no {others[0]} kernel; set --kv-dtype to {either(FORMATS)}.")
    if not isinstance(device, Device):
        device = open_device(device, threads)
    kernels = _kernels(device, kernel, len(models))
    if len(grid) * len(kernels) > MAX_ROWS:
        raise InputError(
            f"That is {len(grid) * len(kernels):,} rows, and a probe times {MAX_ROWS}; shorten a list."
        )
    rows = list(_rows(grid, kernels, device))
    if kernel is None:  # a default adds no row that only says why it is empty
        rows = [(case, row) for case, row in rows if case.kernel == kernels[0] or not row.skipped]
    return _measure(device, rows, progress)


def _kernels(device: Device, asked: str | Iterable[str] | None, models: int) -> Sequence[str]:
    if asked is None:
        return device.kernels[: 1 if models > 1 else 2]
    kernels = words(asked)
    if unknown := [name for name in kernels if name not in device.kernels]:
        why = f" ({device.no_fused})" if unknown[0] == "fused" and device.no_fused else ""
        raise InputError(
            f"There is no kernel {quoted(unknown[0])} on {device.kind}{why}; try {either(device.kernels)}."
        )
    if not kernels:
        raise InputError(f"The list of kernels is empty; give {either(device.kernels)}.")
    return kernels


def _layer(model: Model, seq: int) -> Attention | Latent:
    """The kind of attention layer that holds the most at this length."""
    own = [part for part in model.parts if isinstance(part, Attention | Latent) and part.rows(seq)]
    if not own:
        raise InputError(
            f"The probe times attention over a cache, and {model.name} has none at this length;"
            " describe a layer with --layers 1, --heads and --head-dim."
        )
    return max(own, key=lambda part: part.rows(seq) * part.row_bytes(parse_cache_type("bf16")))


def _rows(grid: Grid, kernels: Sequence[str], device: Device) -> Iterator[tuple[Case, Timing]]:
    for lengths, variants in grid.blocks:
        for seq, batch, kernel, variant in product(lengths, grid.batches, kernels, variants):
            part = _layer(variant.model, seq)
            case = Case.of(kernel, batch, part, seq, variant.dtype)
            is_pointless = case.latent and kernel == "broadcast"
            yield case, Timing(
                model=variant.model.name,
                groups=None if case.latent else case.groups,
                native=part == _layer(variant.published, seq),
                query_heads=case.heads,
                head_dim=case.dim,
                value_dim=case.value_dim,
                seq=seq,
                cached_tokens=case.tokens,
                batch=batch,
                kv_dtype=variant.dtype.name,
                kernel=kernel,
                device=device.kind,
                device_name=device.name,
                device_memory_bytes=device.memory_bytes,
                threads=device.threads,
                kv_bytes=case.kv_bytes,
                ideal_speedup=None if case.latent else case.heads / case.groups,
                type_error=reference.type_error(case),
                skipped="a latent cache has no groups to repeat" if is_pointless else device.refusal(case),
            )  # fmt: skip


def _chosen(device: Device, cases: list[Case]) -> list[Case]:
    """The cases, with those that their speed-ups and predictions need, as far as memory can hold them."""
    wanted = [*cases, *(case.as_mha for case in cases), *(case.as_bare_call for case in cases)]
    if device.runs_warm:
        wanted += [case.as_warm for case in cases if case.kernel != "torch"]
    room, kept = MEMORY_SHARE * device.free_bytes(), list[Case]()
    by_size = sorted(dict.fromkeys(wanted), key=lambda each: bench.needed_bytes([each], device))
    if bench.needed_bytes(by_size, device) <= room:
        return by_size
    for case in by_size:
        if bench.needed_bytes([*kept, case], device) <= room:
            kept.append(case)
    if not set(cases) & set(kept):
        least = min(bench.needed_bytes([case], device) for case in cases)
        raise InputError(
            f"The smallest row needs {format_bytes(least)}, and the probe may use {format_bytes(room)} of"
            " what is free; lower --seq or --batch."
        )
    return kept


def _measure(
    device: Device, rows: list[tuple[Case, Timing]], progress: Callable[[float], object]
) -> list[Timing]:
    cases = [case for case, row in rows if not row.skipped]
    if not cases:
        raise InputError(f"No row can be timed: {rows[0][1].skipped}.")
    watched = [*cases, *(case.as_mha for case in cases)]
    try:
        measured = bench.measure(device, _chosen(device, cases), watched, progress)
    except device.out_of_memory:  # other work took what was free
        raise InputError(f"{device.name} ran out of memory; lower --seq or --batch.") from None
    if not any(case in measured.backends for case in cases):
        raise InputError(f"No row can be timed: {next(iter(measured.failures.values()))}.")

    results, firsts = [], dict[tuple[int, int], Case]()
    for case, row in rows:
        if row.skipped:
            results.append(row)
        elif case in measured.backends:
            first = firsts.setdefault((row.seq, row.batch), case)
            results.append(filled(row, case, first, measured, device))
        else:
            too_large = f"needs {format_bytes(bench.needed_bytes([case], device))}, and would swap"
            results.append(row._replace(skipped=measured.failures.get(case, too_large)))
    return results
