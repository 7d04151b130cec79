# mypy: disable-error-code="no-untyped-def,untyped-decorator"
"""One decode step of grouped-query attention in Triton, with the sequence split over the GPU.

A program takes one group's query heads as the rows of a matrix product, so it reads each K and V once.
A second kernel joins the spans. Triton reads a kernel's annotations, so only constants carry them.
"""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources

_PROGRAMS_PER_CORE = 4
_MAX_SPANS = 128
_TILE_BYTES = 16384
_LEAST_SIDE = 16  # of a matrix product


@triton.jit
def _load_rows(start, rows, is_row, FIRST: tl.constexpr, STOP: tl.constexpr, WIDTH: tl.constexpr, like):
    """Columns FIRST to STOP of the rows that begin at these offsets, padded with zeros, in `like`'s type."""
    column = FIRST + tl.arange(0, WIDTH)
    stored = tl.load(
        start + rows[:, None] + column[None, :], is_row[:, None] & (column[None, :] < STOP), other=0
    )
    if start.dtype.element_ty == tl.int8:
        # fp8, which not every GPU converts: in float16's places, its bits are its value over 256.
        stored = ((stored.to(tl.int16) << 7) & ~0x407F).to(tl.int16).to(tl.float16, bitcast=True) * 256
    return stored.to(like.dtype.element_ty)


@triton.jit
def attend_span(
    q, k, v, partials, heads, seq, span, scale,
    DIM: tl.constexpr, VALUE_DIM: tl.constexpr, LATENT: tl.constexpr, SPLIT: tl.constexpr,
    WIDTH: tl.constexpr, REST: tl.constexpr, VALUE_WIDTH: tl.constexpr,
    HEADS: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """The grid is (B·g, spans, head blocks). partials is [B·h, spans, VALUE_DIM + 1]: outputs and log2(mass).

    A key is taken in two parts, which meet at SPLIT. In a LATENT cache, the first is also the value.
    """
    group, index = tl.program_id(0).to(tl.int64), tl.program_id(1)
    head = tl.program_id(2) * HEADS + tl.arange(0, HEADS)
    row = group * heads + head
    queries = _load_rows(q, row * DIM, head < heads, 0, SPLIT, WIDTH, q)
    if SPLIT < DIM:
        other_queries = _load_rows(q, row * DIM, head < heads, SPLIT, DIM, REST, q)

    top, mass = tl.full([HEADS], float("-inf"), tl.float32), tl.zeros([HEADS], tl.float32)
    sums = tl.zeros([HEADS, VALUE_WIDTH], tl.float32)
    stop = tl.minimum((index + 1) * span, seq)
    for first in range(index * span, stop, TILE):
        token = first + tl.arange(0, TILE)
        cached = group * seq + token
        keys = _load_rows(k, cached * DIM, token < stop, 0, SPLIT, WIDTH, q)
        scores = tl.dot(queries, tl.trans(keys), input_precision="ieee")
        if SPLIT < DIM:
            other_keys = _load_rows(k, cached * DIM, token < stop, SPLIT, DIM, REST, q)
            scores = tl.dot(other_queries, tl.trans(other_keys), scores, input_precision="ieee")
        values = (
            keys if LATENT else _load_rows(v, cached * VALUE_DIM, token < stop, 0, VALUE_DIM, VALUE_WIDTH, q)
        )
        scores = tl.where(token[None, :] < stop, scores * scale, float("-inf"))
        highest = tl.maximum(top, tl.max(scores, 1))
        fade, weights = tl.exp2(top - highest), tl.exp2(scores - highest[:, None])
        top, mass = highest, mass * fade + tl.sum(weights, 1)
        sums = tl.dot(weights.to(values.dtype), values, sums * fade[:, None], input_precision="ieee")

    own, column = partials + (row * tl.num_programs(1) + index) * (VALUE_DIM + 1), tl.arange(0, VALUE_WIDTH)
    in_out = (head[:, None] < heads) & (column[None, :] < VALUE_DIM)
    tl.store(own[:, None] + column[None, :], sums / mass[:, None], in_out)
    tl.store(own + VALUE_DIM, top + tl.log2(mass), head < heads)


@triton.jit
def merge_spans(partials, out, spans, DIM: tl.constexpr, WIDTH: tl.constexpr, SPANS: tl.constexpr):
    """One program for each WIDTH columns of a query head: the spans' outputs, weighted by their masses."""
    row, index = tl.program_id(0).to(tl.int64), tl.arange(0, SPANS)
    column = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    own = partials + (row * spans + index) * (DIM + 1)
    log_mass = tl.load(own + DIM, index < spans, other=float("-inf"))
    mass = tl.exp2(log_mass - tl.max(log_mass, 0))
    outputs = tl.load(
        own[:, None] + column[None, :], (index[:, None] < spans) & (column[None, :] < DIM), other=0.0
    )
    tl.store(out + row * DIM + column, tl.sum(outputs * mass[:, None], 0) / tl.sum(mass, 0), column < DIM)


def _padded(size: int) -> int:
    return max(_LEAST_SIDE, int(triton.next_power_of_2(size)))


class Layer(NamedTuple):
    heads: int  # in a group
    dim: int
    value_dim: int
    latent: bool
    operand_bytes: int

    def settings(self) -> list[dict[str, int]]:
        """Tiles of 16 KiB in three stages, and then less, for GPUs with less shared memory."""
        split = self.value_dim if self.latent else self.dim
        width, value_width = _padded(split), _padded(self.value_dim)
        rows = max(_LEAST_SIDE, _TILE_BYTES // (max(width, value_width) * self.operand_bytes))
        sizes = {
            "DIM": self.dim, "VALUE_DIM": self.value_dim, "LATENT": self.latent, "SPLIT": split,
            "WIDTH": width, "REST": _padded(self.dim - split), "VALUE_WIDTH": value_width,
            "HEADS": min(_padded(self.heads), rows, 128 // self.operand_bytes),
            "TILE": min(rows, 256 // self.operand_bytes),
        }  # fmt: skip
        least = {"HEADS": _LEAST_SIDE, "TILE": _LEAST_SIDE, "num_stages": 1}
        return [*(sizes | {"num_stages": stages} for stages in (3, 2, 1)), sizes | least]


_settings: dict[tuple[object, ...], list[dict[str, int]]] = {}  # those that have not failed


def decode_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """q is [B, h, d]; k and v are [B, g, S, d], multiplied in q's type. Returns float32 [B, h, v's d].

    They may be float8_e4m3fn, and v may be narrower than k, or the start of its rows.
    """
    q, k = q.contiguous(), k.contiguous()
    is_alike = v.stride() == k.stride() and v.dtype == k.dtype and v.shape[3] <= k.shape[3]
    is_latent = is_alike and v.data_ptr() == k.data_ptr()
    layer = Layer(q.shape[1] // k.shape[1], k.shape[3], v.shape[3], is_latent, q.element_size())
    v = k if is_latent else v.contiguous()
    k, v = (each.view(torch.int8) if each.dtype == torch.float8_e4m3fn else each for each in (k, v))
    key = (layer, q.device, k.dtype, v.dtype)
    if key not in _settings:
        _settings[key] = layer.settings()
    while True:
        try:
            return _launch(q, k, v, layer, _settings[key][0])
        except OutOfResources:
            if len(_settings[key]) == 1:
                raise
            del _settings[key][0]


def _launch(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, layer: Layer, sizes: dict[str, int]
) -> torch.Tensor:
    (batch, groups, seq, _), width = k.shape, layer.value_dim
    cores = torch.cuda.get_device_properties(q.device).multi_processor_count if q.is_cuda else 2
    blocks = triton.cdiv(layer.heads, sizes["HEADS"])
    cuts = max(1, min(cores * _PROGRAMS_PER_CORE // (batch * groups * blocks), _MAX_SPANS))
    span = triton.cdiv(seq, cuts * sizes["TILE"]) * sizes["TILE"]
    spans = triton.cdiv(seq, span)
    partials = q.new_empty((*q.shape[:2], spans, width + 1), dtype=torch.float32)
    out = q.new_empty((*q.shape[:2], width), dtype=torch.float32)
    scale = math.log2(math.e) / math.sqrt(layer.dim)
    attend_span[batch * groups, spans, blocks](q, k, v, partials, layer.heads, seq, span, scale, **sizes)
    columns = min(_padded(width), 128)
    merge_spans[batch * q.shape[1], triton.cdiv(width, columns)](
        partials, out, spans, width, columns, triton.next_power_of_2(spans)
    )
    return out
