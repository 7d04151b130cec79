"""What the probe asks of a device. Arrays are NumPy's on the CPU and torch's on a GPU."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gqa_calc.probe.case import Case
from gqa_calc.probe.formats import Format
from gqa_calc.probe.settling import Sampler
from gqa_calc.units import ceil_div

Kernel = Callable[[Any, Any, Any], Any]  # q [B, h, d], k and v [B, g, S, d]
KERNELS = ("fused", "broadcast", "torch")
BURST_SECONDS, BURST_STEPS = 0.01, 200
_FRESH_VALUES = 32 * 65_537  # repeated to fill an array: memory does not care, and making more takes seconds


class UnsupportedError(Exception):
    """A kernel cannot run a case here. The message says why."""


class Device(ABC):
    kind: str
    name: str
    threads: int | None = None
    memory_bytes: int
    cache_bytes: int  # the last-level cache
    kernels: tuple[str, ...] = KERNELS
    no_fused: str | None = None  # why it lacks the fused kernel, where it should have it
    runs_warm = False  # whether its fused kernel can be timed without its reads
    out_of_memory: type[Exception] = MemoryError

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def traits(self) -> dict[str, Any]:
        """Fields of its hardware file, beside those that are measured."""

    @abstractmethod
    def empty(self, elements: int, stored: Format) -> Any: ...

    @abstractmethod
    def from_numpy(self, array: NDArray[Any]) -> Any: ...

    @abstractmethod
    def to_numpy(self, array: Any) -> NDArray[Any]: ...

    @abstractmethod
    def query_format(self, case: Case) -> Format: ...

    @abstractmethod
    def refusal(self, case: Case) -> str | None:
        """Why its kernel does not take a case, where that is known beforehand."""

    @abstractmethod
    def attention(self, case: Case, q: Any, k: Any, v: Any) -> tuple[Kernel, str]:
        """The case's kernel for arrays like these, and the name of its backend."""

    @abstractmethod
    def read(self, array: Any) -> object:
        """Stream an array from memory, with no arithmetic to speak of."""

    @abstractmethod
    def multiplier(self, operands: Format) -> tuple[Callable[[], object], int]:
        """Products that memory does not hold back, and their floating-point operations."""

    def core_share(self) -> float:
        """The share of a short while in which other work left the device to the probe."""
        return 1.0

    def random(self, elements: int, stored: Format) -> Any:
        """A flat array of standard normal values."""
        count = min(_FRESH_VALUES, 64 * ceil_div(elements, 32))
        fresh = self.from_numpy(
            stored.encode(np.random.default_rng(elements).standard_normal(count, np.float32))
        )
        array = self.empty(elements, stored)
        for start in range(0, elements, len(fresh)):
            array[start : start + len(fresh)] = fresh[: elements - start]
        return array

    def sampler(self, step: Callable[[], object]) -> Sampler:
        return lambda: burst(step, BURST_SECONDS)


def burst(step: Callable[[], object], length_seconds: float) -> list[float]:
    """Run steps for a while, and return the seconds of each."""
    seconds: list[float] = []
    began = start = time.perf_counter()
    while not seconds or (start - began < length_seconds and len(seconds) < BURST_STEPS):
        step()
        end = time.perf_counter()
        seconds.append(end - start)
        start = end
    return seconds
