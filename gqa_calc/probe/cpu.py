"""The CPU as a device: its memory, its kernels, and its two ceilings."""

import platform
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numba
import numpy as np
import psutil
from numpy.typing import NDArray

from gqa_calc.errors import InputError
from gqa_calc.probe.case import WARM, Case
from gqa_calc.probe.decode import attend
from gqa_calc.probe.device import Device, Kernel, burst
from gqa_calc.probe.formats import FORMATS, Format
from gqa_calc.probe.kernel import ceilings
from gqa_calc.probe.kernel.simd import LANES
from gqa_calc.probe.kernel.threads import use_threads
from gqa_calc.units import KIB, MIB

_WATCH_SECONDS = 0.03  # several of the scheduler's time slices
_MOST_SHARING = 3  # what threads may cost each other, by sharing a core or running on a slow one


def _system_file(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text()
    return ""


class Cpu(Device):
    kind, runs_warm = "cpu", True

    def __init__(self, threads: int | None) -> None:
        most = numba.config.NUMBA_NUM_THREADS
        if threads and threads > most:
            raise InputError(
                f"--threads {threads} is more than the {most} that this process may use; lower it."
            )
        self.threads: int = use_threads(threads or min(most, psutil.cpu_count(logical=False) or most))
        model = re.search(r"model name\s*: (.*)", _system_file("/proc/cpuinfo"))
        self.name = model[1] if model else platform.processor() or platform.machine()
        limit = _system_file("/sys/fs/cgroup/memory.max").strip()  # a container's share
        self.memory_bytes = min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)
        caches = Path("/sys/devices/system/cpu").glob("cpu*/cache/index3")
        sizes = {_system_file(f"{each}/shared_cpu_list"): _system_file(f"{each}/size") for each in caches}
        self.cache_bytes = KIB * sum(int(re.sub(r"\D", "", size) or 0) for size in sizes.values()) or 64 * MIB

    def free_bytes(self) -> int:
        return int(
            min(psutil.virtual_memory().available, self.memory_bytes - psutil.Process().memory_info().rss)
        )

    def traits(self) -> dict[str, Any]:
        return {"vendor": "cpu", "shared_memory": True, "node_gpus": 1}

    def empty(self, elements: int, stored: Format) -> Any:
        return np.empty(elements, stored.stored)

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return array

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return array if isinstance(array, np.ndarray) else array.float().numpy()

    def query_format(self, case: Case) -> Format:
        return FORMATS["fp32"]

    def refusal(self, case: Case) -> str | None:
        if case.kernel != "torch":
            return None
        from gqa_calc.probe.gpu import sdpa_refusal

        return sdpa_refusal(case)

    def attention(self, case: Case, q: Any, k: Any, v: Any) -> tuple[Kernel, str]:
        if case.kernel != "torch":
            fused = partial(attend, kv_dtype=case.dtype.name, moving=case.kernel != WARM)
            return fused, f"numba {numba.__version__}, {LANES * 32}-bit vectors"
        import torch

        from gqa_calc.probe.gpu import as_tensor, sdpa, sdpa_backend

        torch.set_num_threads(self.threads)
        query = as_tensor(q.astype(k.dtype))
        backend = sdpa_backend(query, as_tensor(k), as_tensor(v))
        return lambda _, k, v: sdpa(query, as_tensor(k), as_tensor(v)), backend

    def read(self, array: Any) -> None:
        ceilings.read(array, self.threads)

    def multiplier(self, operands: Format) -> tuple[Callable[[], object], int]:
        return partial(ceilings.multiply, self.threads), ceilings.FLOPS_PER_THREAD * self.threads

    def core_share(self) -> float:
        """Equal steps take equal times, unless a thread has to wait for its core."""
        alone = min(burst(partial(ceilings.multiply, 1), _WATCH_SECONDS / 10))
        together = burst(partial(ceilings.multiply, self.threads), _WATCH_SECONDS)
        return min(*together, _MOST_SHARING * alone) / fmean(together)
