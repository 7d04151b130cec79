"""`decode_attention`: the fused CPU kernel behind a NumPy function."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gqa_calc.dtypes import DTYPES, parse_cache_type
from gqa_calc.errors import InputError, either
from gqa_calc.probe.formats import FORMATS, Format
from gqa_calc.probe.kernel import threads, tuning
from gqa_calc.probe.kernel.attention import compiled
from gqa_calc.probe.kernel.layout import Layout, Shape
from gqa_calc.units import ceil_div

_LEAST_WORK = 2**17  # multiplications that are worth a thread
_BY_ARRAY_TYPE = {np.dtype(each.stored): each for each in FORMATS.values() if each.stored is not np.uint8}

_Described = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]]  # an array's shape, strides and type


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
    k_address, v_address = k.ctypes.data, v.ctypes.data
    keys, values = (k.shape, k.strides, k.dtype), (v.shape, v.strides, v.dtype)
    step = _step(q.shape, keys, values, kv_dtype, k_address == v_address, moving, threads.available())
    if step is None:
        return attend(q, _with_dense_rows(k), _with_dense_rows(v), kv_dtype, moving=moving)
    layout, job = step
    q = np.ascontiguousarray(q, np.float32)
    if layout.shape.dim < layout.key_width:
        padded = np.zeros((*q.shape[:2], layout.key_width), np.float32)
        padded[..., : layout.shape.dim] = q
        q = padded
    out = np.empty((*q.shape[:2], layout.value_width), np.float32)
    job.run(k_address, v_address, q, out)
    if layout.shape.value_dim < layout.value_width:
        return out[..., : layout.shape.value_dim].copy()
    return out


def _is_dense(cache: _Described) -> bool:
    """Whether each row follows the last. The stride of an axis of 1 is never used."""
    (*_, tokens, width), (*_, row_stride, stride), stored = cache
    return (width == 1 or stride == stored.itemsize) and (
        tokens == 1 or row_stride == width * stored.itemsize
    )


def _with_dense_rows(cache: NDArray[Any]) -> NDArray[Any]:
    return cache if _is_dense((cache.shape, cache.strides, cache.dtype)) else cache.copy()


@lru_cache(maxsize=512)
def _step(
    q: tuple[int, ...],
    keys: _Described,
    values: _Described,
    kv_dtype: str | None,
    same_start: bool,
    moving: bool,
    most_threads: int,
) -> tuple[Layout, threads.Job] | None:
    """All that does not depend on the arrays' contents; or None where their rows must first be copied."""
    shape = _checked(q, keys, values, kv_dtype)
    ((batch, groups, seq, _), k_strides, _), (_, v_strides, _) = keys, values
    is_alike = k_strides == v_strides and shape.key_format is shape.value_format
    is_latent = same_start and is_alike and shape.value_dim <= shape.dim
    if not (_is_dense(keys) and (is_latent or _is_dense(values))):
        return None
    has_blocks = any(DTYPES[each.name].block_values > 1 for each in (shape.key_format, shape.value_format))
    suited = tuning.BLOCK_TUNING if has_blocks else tuning.TUNING
    layout, program = compiled(shape._replace(latent=is_latent), suited)
    tiles = batch * groups * ceil_div(seq, layout.tile)
    count = min(most_threads, 1 + prod(q) * seq // _LEAST_WORK, tiles)
    work_bytes = count * layout.scratch_bytes + (batch * groups + count) * layout.partials_bytes
    constants = (batch, groups, seq, moving, *k_strides[:2], *v_strides[:2])
    return layout, threads.Job(program, count, work_bytes, constants)


def _checked(q: tuple[int, ...], keys: _Described, values: _Described, kv_dtype: str | None) -> Shape:
    k, v = keys[0], values[0]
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
    shape, _, stored = array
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
