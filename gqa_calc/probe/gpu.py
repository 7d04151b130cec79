"""CUDA and MPS as devices, through torch; and SDPA as users call it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend

from gqa_calc.probe.case import Case
from gqa_calc.probe.device import KERNELS, Device, Kernel, UnsupportedError
from gqa_calc.probe.formats import FORMATS, Format
from gqa_calc.probe.settling import Sampler
from gqa_calc.units import MIB

TORCH_TYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
    "fp8": torch.float8_e4m3fn,
}
_FROM_NUMPY = {np.dtype(FORMATS[name].stored): kind for name, kind in TORCH_TYPES.items()}
_TO_NUMPY = {kind: stored for stored, kind in _FROM_NUMPY.items()}
_GRAPH_STEPS = 8


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    """The same memory. torch does not know ml_dtypes' types, so it goes by way of integers."""
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(_FROM_NUMPY[array.dtype])


def sdpa(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q[:, :, None], k, v, enable_gqa=True)[:, :, 0]


def sdpa_backend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> str:
    """The backend that torch picks, which may be the slow `math` without a word."""
    choice = None if q.is_mps else torch._fused_sdp_choice(q[:, :, None], k, v, enable_gqa=True)
    return f"torch {torch.__version__}, SDPA {'mps' if choice is None else SDPBackend(choice).name.lower()}"


def sdpa_refusal(case: Case) -> str | None:
    return None if case.dtype.name in ("bf16", "fp16", "fp32") else f"SDPA takes no {case.dtype.name} cache"


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


class TorchDevice(Device):
    side = 4096  # of the matrices that measure the arithmetic rate
    out_of_memory = torch.OutOfMemoryError

    def try_triton(self) -> None:
        """It may be missing, or lack a C compiler, or not know this GPU. SDPA then takes its place."""
        try:
            from gqa_calc.probe.triton_kernel import decode_attention

            cache = torch.zeros((1, 1, 16, 16), dtype=torch.float16, device=self.kind)
            decode_attention(cache[0], cache, cache)
        except Exception as error:  # Triton has no common class for these
            self.no_fused = f"Triton cannot run here: {_first_line(error)}"
            self.kernels = ("torch", "broadcast")
        else:
            self.kernels = KERNELS

    def empty(self, elements: int, stored: Format) -> Any:
        return torch.empty(elements, dtype=TORCH_TYPES[stored.name], device=self.kind)

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return as_tensor(array).to(self.kind)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu().contiguous().view(torch.uint8).numpy().view(_TO_NUMPY[array.dtype]))

    def query_format(self, case: Case) -> Format:
        return FORMATS["fp16"] if case.dtype.key.name == "fp8" else case.formats[0]

    def _uses_sdpa(self, case: Case) -> bool:
        return case.kernel == "torch" or "fused" not in self.kernels

    def refusal(self, case: Case) -> str | None:
        if blocks := [each.name for each in case.formats if each.name not in TORCH_TYPES]:
            return f"only --device cpu has a kernel for {blocks[0]}"
        return sdpa_refusal(case) if self._uses_sdpa(case) else None

    def attention(self, case: Case, q: Any, k: Any, v: Any) -> tuple[Kernel, str]:
        if self._uses_sdpa(case):
            return sdpa, "; ".join(filter(None, [sdpa_backend(q, k, v), self.no_fused]))
        import triton

        from gqa_calc.probe.triton_kernel import decode_attention

        try:
            decode_attention(q, k, v)
        except self.out_of_memory:
            raise
        except Exception as error:
            raise UnsupportedError(f"Triton failed ({_first_line(error)}); try --kernel torch") from error
        return decode_attention, f"triton {triton.__version__}"

    def read(self, array: Any) -> object:
        return array.view(torch.float32).sum()

    def multiplier(self, operands: Format) -> tuple[Callable[[], object], int]:
        square = self.random(self.side**2, operands).view(self.side, self.side)
        return lambda: square @ square, 2 * self.side**3


class GraphSampler:
    """Steps are replayed from a graph and timed by device events, so Python's launch time stays out."""

    def __init__(self, step: Callable[[], object], memory: Any) -> None:
        self._step = step  # a graph holds only the addresses of the tensors that the step owns
        step()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, pool=memory):
            for _ in range(_GRAPH_STEPS):
                step()
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def __call__(self) -> list[float]:
        self._start.record()
        self._graph.replay()
        self._end.record()
        self._end.synchronize()
        return [self._start.elapsed_time(self._end) / 1e3 / _GRAPH_STEPS]


class Cuda(TorchDevice):
    kind = "cuda"

    def __init__(self) -> None:
        self._properties = properties = torch.cuda.get_device_properties(self.kind)
        self.name, self.memory_bytes = properties.name, properties.total_memory
        self.cache_bytes = max(properties.L2_cache_size, 256 * MIB)  # a pass must also outlast its launch
        self._graph_memory = torch.cuda.graph_pool_handle()
        self.try_triton()

    def free_bytes(self) -> int:
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]

    def traits(self) -> dict[str, Any]:
        properties, is_amd = self._properties, bool(torch.version.hip)
        return {
            "vendor": "amd" if is_amd else "nvidia",
            "compute_capability": None if is_amd else float(f"{properties.major}.{properties.minor}"),
            "shared_memory": bool(properties.is_integrated),
            "node_gpus": torch.cuda.device_count(),
        }

    def sampler(self, step: Callable[[], object]) -> Sampler:
        return GraphSampler(step, self._graph_memory)


class Mps(TorchDevice):
    kind, name, kernels, cache_bytes = "mps", "Apple GPU", ("torch", "broadcast"), 96 * MIB

    def __init__(self) -> None:
        self.memory_bytes = torch.mps.recommended_max_memory()

    def free_bytes(self) -> int:
        return int(
            min(self.memory_bytes - torch.mps.current_allocated_memory(), psutil.virtual_memory().available)
        )

    def traits(self) -> dict[str, Any]:
        return {"vendor": "apple", "shared_memory": True, "node_gpus": 1}

    def sampler(self, step: Callable[[], object]) -> Sampler:
        def several() -> None:
            for _ in range(_GRAPH_STEPS):
                step()
            torch.mps.synchronize()

        burst = super().sampler(several)
        return lambda: [seconds / _GRAPH_STEPS for seconds in burst()]


def present() -> dict[str, Callable[[], Device]]:
    """The GPUs here, the best first."""
    kinds = (("cuda", Cuda, torch.cuda), ("mps", Mps, torch.backends.mps))
    return {kind: device for kind, device, backend in kinds if backend.is_available()}
