"""`decode_attention`: the fused CPU kernel behind a NumPy function."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gqa_calc.dtypes import DTYPES, parse_cache_type
from gqa_calc.errors import InputError, either
from gqa_calc.probe.formats import FORMATS, Format
from gqa_calc.probe.kernel import threads, tuning
from gqa_calc.probe.kernel.attention import Call, compiled
from gqa_calc.probe.kernel.layout import Shape
from gqa_calc.probe.kernel.simd import LINE_BYTES, ceil_div

_LEAST_WORK = 2**17  # multiplications that are worth a thread
_BY_ARRAY_TYPE = {np.dtype(each.stored): each for each in FORMATS.values() if each.stored is not np.uint8}

_Described = tuple[tuple[int, ...], np.dtype[Any]]  # an array's shape and type


def decode_attention(
    q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], kv_dtype: str | None = None
) -> NDArray[np.float32]:
    """softmax(q·Kᵀ/√d)·V for one new token in each sequence; query head i reads KV head i // (h/g).

    q is float32 [B, h, d]. k and v are [B, g, S, d] in float32, float16, or ml_dtypes' bfloat16 or
    float8_e4m3fn; or, with `kv_dtype` such as "q8_0" or "q8_0/q4_0", uint8 rows of GGUF's blocks.
    They may be the filled part of a longer cache. v's rows may be of another size, and where they are the
    start of k's, as in `k[..., :512]`, the cache is read once.
    Returns float32 [B, h, v's d]. `numba.set_num_threads` sets the threads.
    """
    return attend(q, k, v, kv_dtype, moving=True)


def attend(
    q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], kv_dtype: str | None, *, moving: bool
) -> NDArray[np.float32]:
    """Unless `moving`, one tile stands in for all: the same arithmetic, with nothing to wait for."""
    shape = _checked(q.shape, (k.shape, k.dtype), (v.shape, v.dtype), kv_dtype)
    k = _with_dense_rows(k)
    k_address = k.ctypes.data
    is_alike = v.strides == k.strides and v.shape[3] <= k.shape[3] and shape.key_format is shape.value_format
    if is_alike and v.ctypes.data == k_address:
        shape = shape._replace(latent=True)
    else:
        v = _with_dense_rows(v)
    layout, program = compiled(shape, tuning.TUNING)

    batch, groups, seq, _ = k.shape
    tiles = batch * groups * ceil_div(seq, layout.tile)
    count = min(threads.available(), 1 + q.size * seq // _LEAST_WORK, tiles)
    q = np.ascontiguousarray(q, np.float32)
    if shape.dim < layout.key_width:
        q = np.pad(q, ((0, 0), (0, 0), (0, layout.key_width - shape.dim)))
    out = np.empty((*q.shape[:2], layout.value_width), np.float32)
    scratch_bytes = count * layout.scratch_bytes
    work = np.empty(LINE_BYTES + scratch_bytes + (batch * groups + count) * layout.partials_bytes, np.uint8)
    scratch = ceil_div(work.ctypes.data, LINE_BYTES) * LINE_BYTES
    call = Call(
        count, batch, groups, seq, moving, q.ctypes.data, out.ctypes.data, scratch, scratch + scratch_bytes,
        k_address, k.strides[0], k.strides[1], v.ctypes.data, v.strides[0], v.strides[1],
    )  # fmt: skip
    threads.run(program, call, count)
    return np.ascontiguousarray(out[..., : shape.value_dim])


def _with_dense_rows(cache: NDArray[Any]) -> NDArray[Any]:
    is_dense = cache.strides[2:] == (cache.shape[3] * cache.itemsize, cache.itemsize)
    return cache if is_dense else np.ascontiguousarray(cache)


@lru_cache(maxsize=256)
def _checked(q: tuple[int, ...], keys: _Described, values: _Described, kv_dtype: str | None) -> Shape:
    (k, _), (v, _) = keys, values
    expected = f"Expected q as [B, h, d] and k and v as [B, g, S, d], not {q}, {k} and {v}."
    if len(q) != 3 or len(k) != 4 or len(v) != 4 or k[:3] != v[:3] or q[0] != k[0]:
        raise InputError(expected)
    if 0 in q + k + v or q[1] % k[1]:
        raise InputError(f"No size may be 0, and the {k[1]} KV heads must divide the {q[1]} query heads.")
    names = [None, None] if kv_dtype is None else [dtype.name for dtype in parse_cache_type(kv_dtype)]
    (key_format, dim), (value_format, value_dim) = _rows("k", keys, names[0]), _rows("v", values, names[1])
    if dim != q[2]:
        raise InputError(f"{expected} The rows of k hold {dim} values of {key_format.name}.")
    return Shape(key_format, value_format, q[1] // k[1], dim, value_dim, latent=False)


def _rows(label: str, array: _Described, name: str | None) -> tuple[Format, int]:
    """A cache's format, and the values in each of its rows."""
    shape, stored = array
    found = _BY_ARRAY_TYPE.get(stored) if name is None else FORMATS.get(name)
    if found is None and name is None:
        raise InputError(
            f"{label} must be float32, float16, bfloat16 or float8_e4m3fn, not {stored}; for GGUF's blocks,"
            ' pass uint8 with kv_dtype="q8_0" or "q4_0".'
        )
    if found is None:
        raise InputError(f"There is no {name} kernel; set kv_dtype to {either(FORMATS)}.")
    if stored != found.stored:
        raise InputError(f"For {name}, {label} must be {np.dtype(found.stored)}, not {stored}.")
    dtype = DTYPES[found.name]
    blocks, rest = divmod(shape[3] * stored.itemsize, dtype.block_bytes)
    if rest:
        raise InputError(
            f"A row of {name} is whole blocks of {dtype.block_bytes} bytes, and {label}'s has {shape[3]}."
        )
    return found, blocks * dtype.block_values
