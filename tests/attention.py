"""Attention by its definition, in float64, for the kernels' tests."""

import gguf
import ml_dtypes
import numpy as np

PLAIN = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16, "fp32": np.float32, "fp8": ml_dtypes.float8_e4m3fn}
BLOCKS = {"q8_0": gguf.GGMLQuantizationType.Q8_0, "q4_0": gguf.GGMLQuantizationType.Q4_0}
TYPES = [*PLAIN, *BLOCKS]


def random_case(batch, heads, groups, seq, dim):
    rng = np.random.default_rng([batch, heads, groups, seq, dim])
    k, v = rng.standard_normal((2, batch, groups, seq, dim), np.float32)
    return rng.standard_normal((batch, heads, dim), np.float32), k, v


def stored(values, kind):
    """A cache of this type, and the values that it stands for."""
    if kind in BLOCKS:
        blocks = gguf.quants.quantize(np.ascontiguousarray(values), BLOCKS[kind])
        return blocks, gguf.quants.dequantize(blocks, BLOCKS[kind])
    cache = values.astype(PLAIN[kind])
    return cache, cache.astype(np.float32)


def exact(q, k, v):
    grouped = q.astype(float).reshape(*k.shape[:2], -1, q.shape[-1])  # [B, g, h/g, d]
    scores = grouped @ k.astype(float).swapaxes(2, 3) / np.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True) @ v.astype(float)).reshape(*q.shape[:2], -1)
