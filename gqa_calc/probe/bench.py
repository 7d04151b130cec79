"""Honest timing: checked kernels, cold caches, interleaved contenders, and the ceilings in the same run."""

from collections.abc import Callable, Collection
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gqa_calc.probe import reference, settling
from gqa_calc.probe.case import WARM, Case
from gqa_calc.probe.device import Device, Kernel, UnsupportedError
from gqa_calc.probe.formats import Format
from gqa_calc.probe.settling import Rounds, Sampler
from gqa_calc.units import MIB, ceil_div

READ = "read"
_WRONG = 0.03  # the relative error past which a kernel is not timed
_PREPARING = 0.2  # its share of the progress


class Measured(NamedTuple):
    rounds: Rounds[Case | Format | str]  # by case; by a multiplier's operands; and READ
    backends: dict[Case, str]
    failures: dict[Case, str]
    read_bytes: int
    flops: dict[Format, int]

    def seconds(self, key: Case | Format | str) -> float | None:
        return self.rounds.series[key].seconds if key in self.rounds.series else None


def cold_bytes(device: Device) -> int:
    return max(4 * device.cache_bytes, 384 * MIB)


def _sizes(cases: Collection[Case], least_bytes: int) -> dict[Format, int]:
    """The elements that an array of each format needs, to hold any one case's cache."""
    sizes: dict[Format, int] = {}
    for case in cases:
        for stored, _ in case.stored:
            own = sum(_Pool.rounded(prod(shape), each) for each, shape in case.stored if each is stored)
            least = _Pool.rounded(least_bytes // stored.element_bytes, stored)
            sizes[stored] = max(sizes.get(stored, least), own)
    return sizes


def _repeated(cases: Collection[Case]) -> list[Case]:
    return [case.as_mha for case in cases if case.repeated_bytes]


def needed_bytes(cases: Collection[Case], device: Device) -> int:
    """The copies of the cache, broadcast's buffer, and the most that a check or SDPA's math backend takes."""

    def passing(case: Case) -> int:
        check = 8 * case.tokens * (2 * (case.dim + case.value_dim) + 3 * case.heads // case.groups)
        is_sdpa = case.kernel == "torch" or "fused" not in device.kernels
        return check + (3 * case.kv_bytes * case.heads // case.groups if is_sdpa else 0)

    arrays = [*_sizes(cases, cold_bytes(device)).items(), *_sizes(_repeated(cases), 0).items()]
    queries = sum(16 * case.batch * case.heads * case.dim for case in cases)
    return sum(size * stored.element_bytes for stored, size in arrays) + max(map(passing, cases)) + queries


class _Pool:
    """Random values in each format. Every step takes the next stretch, so a large pool stays cold."""

    def __init__(self, device: Device, sizes: dict[Format, int]) -> None:
        self._arrays = {stored: device.random(size, stored) for stored, size in sizes.items()}
        self._next = dict.fromkeys(sizes, 0)

    @staticmethod
    def rounded(elements: int, stored: Format) -> int:
        """Up to whole blocks, and whole lines of memory."""
        unit = stored.row_elements(2048)
        return ceil_div(elements, unit) * unit

    def take(self, stored: Format, shape: tuple[int, ...]) -> Any:
        array, count = self._arrays[stored], prod(shape)
        start = self._next[stored] if self._next[stored] + count <= len(array) else 0
        self._next[stored] = self.rounded(start + count, stored)
        return array[start : start + count].reshape(shape)

    def rewind(self) -> None:
        self._next = dict.fromkeys(self._next, 0)


def _broadcasting(kernel: Kernel, case: Case, buffers: list[Any]) -> Kernel:
    """Repeat K and V to h heads on each step, and then run MHA."""
    by_group = [each.reshape(case.batch, case.groups, -1, *each.shape[2:]) for each in buffers]

    def run(q: Any, k: Any, v: Any) -> Any:
        by_group[0][:], by_group[1][:] = k[:, :, None], v[:, :, None]
        return kernel(q, *buffers)

    return run


def _check(device: Device, case: Case, kernel: Kernel, q: Any, k: Any, v: Any) -> None:
    """The first and the last group, against float64."""
    out, size = device.to_numpy(kernel(q, k, v)).astype(np.float64), case.heads // case.groups
    for b, g in {(0, 0), (case.batch - 1, case.groups - 1)}:
        heads = slice(g * size, (g + 1) * size)
        cache = [each.decode(device.to_numpy(x[b, g])) for each, x in zip(case.formats, (k, v), strict=True)]
        exact = reference.attention(device.to_numpy(q[b, heads]).astype(np.float64), *cache)
        if not (error := reference.relative_error(out[b, heads], exact)) < _WRONG:
            raise ArithmeticError(f"the {case.kernel} kernel is wrong by {error:.1e} for {case}.")


def _prepare(device: Device, case: Case, pool: _Pool, buffers: _Pool) -> tuple[Sampler, str]:
    """A sampler of the case's checked kernel, and the name of its backend."""
    stored = case.stored

    def next_cache() -> tuple[Any, Any]:
        return case.keys_and_values([pool.take(*each) for each in stored])

    q = device.random(case.batch * case.heads * case.dim, device.query_format(case))
    q = q.reshape(case.batch, case.heads, case.dim)
    k, v = next_cache()
    if case.repeated_bytes:
        buffers.rewind()
        repeated = [buffers.take(*each) for each in case.as_mha.stored]
        kernel, backend = device.attention(case, q, *repeated)
        kernel = _broadcasting(kernel, case, repeated)
    else:
        kernel, backend = device.attention(case, q, k, v)
    if case.kernel != WARM:
        _check(device, case, kernel, q, k, v)
    return device.sampler(lambda: kernel(q, *next_cache())), backend


def measure(
    device: Device, cases: Collection[Case], watched: Collection[Case], advance: Callable[[float], object]
) -> Measured:
    """Time the cases and the ceilings, until those and the `watched` cases settle."""
    sizes = _sizes(cases, cold_bytes(device))
    pool, buffers = _Pool(device, sizes), _Pool(device, _sizes(_repeated(cases), 0))
    samplers: dict[Case | Format | str, Sampler] = {}
    backends, failures, flops = {}, {}, {}
    for done, case in enumerate(cases, 1):
        try:
            samplers[case], backends[case] = _prepare(device, case, pool, buffers)
        except UnsupportedError as error:
            failures[case] = str(error)
        advance(_PREPARING * done / len(cases))

    streamed = next(iter(sizes))
    elements = _Pool.rounded(cold_bytes(device) // 4 // streamed.element_bytes, streamed)
    samplers[READ] = device.sampler(lambda: device.read(pool.take(streamed, (elements,))))
    for operands in dict.fromkeys(map(device.query_format, cases)):
        multiply, flops[operands] = device.multiplier(operands)
        samplers[operands] = device.sampler(multiply)

    keys: list[Case | Format | str] = [READ, *flops, *(case for case in watched if case in samplers)]
    rounds = settling.sample(
        samplers,
        keys,
        device.core_share,
        lambda share: advance(_PREPARING + (1 - _PREPARING) * share),
    )
    return Measured(rounds, backends, failures, elements * streamed.element_bytes, flops)
