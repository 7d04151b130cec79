"""The cache formats that the kernels read. Each has its bytes, its loads and its float64 reference."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gqa_calc.dtypes import DTYPES
from gqa_calc.probe.kernel import loads
from gqa_calc.probe.kernel.loads import BLOCK, Loads
from gqa_calc.probe.kernel.simd import HAS_BFLOAT16_PAIRS


@dataclass(frozen=True, eq=False)
class Format:
    """One value in each element of an array."""

    name: str  # as in `DTYPES`, which gives the sizes
    stored: Any  # the arrays' type
    plain: Loads
    pairs: Loads | None = None  # for a processor that multiplies pairs of bfloat16
    pairs_from: int = 1  # heads in a group; with fewer, memory binds and float32 costs nothing

    def loads(self, heads: int) -> Loads:
        return self.pairs if self.pairs and HAS_BFLOAT16_PAIRS and heads >= self.pairs_from else self.plain

    def row_bytes(self, dim: int) -> int:
        return DTYPES[self.name].head_bytes(dim)

    @property
    def element_bytes(self) -> int:
        return int(np.dtype(self.stored).itemsize)

    def row_elements(self, dim: int) -> int:
        return self.row_bytes(dim) // self.element_bytes

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.astype(self.stored)

    def decode(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        return rows.astype(np.float64)


class _Blocks(Format):
    """GGUF's layout: a float16 scale, and then the integers of 32 values."""

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        scales, codes = self._quantize(values.astype(np.float32).reshape(-1, BLOCK))
        blocks = np.hstack([scales.astype(np.float16).view(np.uint8), codes.view(np.uint8)])
        return blocks.reshape(*values.shape[:-1], -1)

    def decode(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        blocks = rows.reshape(-1, self.row_bytes(BLOCK))
        scales = blocks[:, :2].copy().view(np.float16).astype(np.float64)
        values: NDArray[np.float64] = scales * self._integers(blocks[:, 2:])
        return values.reshape(*rows.shape[:-1], -1)

    def _quantize(self, blocks: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def _integers(self, codes: Any) -> Any:
        raise NotImplementedError


def _in_steps(blocks: Any, scales: Any) -> Any:
    return np.rint(blocks / np.where(scales == 0, 1, scales))


class _Q8(_Blocks):
    def _quantize(self, blocks: Any) -> tuple[Any, Any]:
        scales = np.abs(blocks).max(axis=1, keepdims=True) / 127
        return scales, _in_steps(blocks, scales).astype(np.int8)

    def _integers(self, codes: Any) -> Any:
        return codes.view(np.int8)


class _Q4(_Blocks):
    def _quantize(self, blocks: Any) -> tuple[Any, Any]:
        """The value of the largest magnitude becomes −8."""
        scales = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1, keepdims=True), axis=1) / -8
        nibbles = np.minimum(_in_steps(blocks, scales) + 8, 15).astype(np.uint8)
        return scales, nibbles[:, :16] | nibbles[:, 16:] << 4

    def _integers(self, codes: Any) -> Any:
        return np.hstack([codes & 15, codes >> 4]).astype(np.int8) - 8


FORMATS = {
    each.name: each
    for each in (
        Format("bf16", ml_dtypes.bfloat16, loads.Bfloat16(), loads.Bfloat16Pairs(), pairs_from=3),
        Format("fp16", np.float16, loads.Float16()),
        Format("fp32", np.float32, Loads()),
        Format("fp8", ml_dtypes.float8_e4m3fn, loads.Float8(), loads.Float8Pairs()),
        _Q8("q8_0", np.uint8, loads.Q8()),
        _Q4("q4_0", np.uint8, loads.Q4()),
    )
}
