"""One decode step of grouped-query attention, reading each shared K and V once.

All groups' tiles are laid end to end, and each thread takes an equal stretch of them. It leaves a partial
result for each group that it touched, and a second phase joins those.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from operator import add
from typing import NamedTuple

from gqa_calc.probe.kernel import simd
from gqa_calc.probe.kernel.jit import F32, Memory, Program, Value, Variable, build, integer, loop, when, where
from gqa_calc.probe.kernel.layout import Layout, Partial, Scratch, Shape
from gqa_calc.probe.kernel.loads import BLOCK
from gqa_calc.probe.kernel.scores import Scorer
from gqa_calc.probe.kernel.simd import LANES, floats
from gqa_calc.probe.kernel.tuning import Prefetcher, Tuning
from gqa_calc.probe.kernel.weights import Weigher

_LOWEST = -3e38
_LARGEST_QUERY = 2047  # as an integer: a block's 32 products with 16-bit keys then fit 32 bits


class Call(NamedTuple):
    """A step's arguments, in the order that a `Job` gives them. Strides are in bytes."""

    work: Value  # each thread's scratch, and then the partial results
    k: Value
    v: Value
    q: Value
    out: Value
    threads: Value
    batch: Value
    groups: Value
    seq: Value
    moving: Value  # 1; or 0 to read one tile over and over, which leaves only the arithmetic
    k_batch: Value
    k_group: Value
    v_batch: Value
    v_group: Value

    @classmethod
    def read(cls, arguments: Memory) -> "Call":
        return cls._make((arguments + index).load() for index in range(len(cls._fields)))


@cache
def compiled(shape: Shape, tuning: Tuning) -> tuple[Layout, Program]:
    layout = Layout(shape, tuning)
    return layout, build(partial(_attend, layout), partial(_merge, layout))


def _partials(layout: Layout, call: Call, group: Value, thread: Value) -> Memory:
    """Both only ever rise along the tiles, so their sum numbers the partial results."""
    return (
        Memory.at(call.work) + call.threads * layout.scratch_bytes + (group + thread) * layout.partials_bytes
    )


def _attend(layout: Layout, arguments: Memory, thread: Value) -> None:
    call, shape = Call.read(arguments), layout.shape
    scratch = layout.scratch(Memory.at(call.work) + thread * layout.scratch_bytes)
    tiles = (call.seq + (layout.tile - 1)) // layout.tile
    start, stop = (call.batch * call.groups * tiles * at // call.threads for at in (thread, thread + 1))
    for group in loop(start // tiles, (stop + tiles - 1) // tiles):
        _prepare_queries(layout, scratch, Memory.at(call.q, F32) + group * (shape.heads * layout.key_width))
        partials = _partials(layout, call, group, thread)
        partials.clear(layout.partials_bytes)
        for head in loop(0, shape.heads):
            layout.partial(partials, head).level.store(floats(_LOWEST))
        sequence, own = group // call.groups * call.moving, group % call.groups * call.moving
        keys = Memory.at(call.k) + sequence * call.k_batch + own * call.k_group
        values = Memory.at(call.v) + sequence * call.v_batch + own * call.v_group
        first = simd.larger(start - group * tiles, integer(0))
        for index in loop(first, simd.smaller(stop - group * tiles, tiles)):
            token = index * layout.tile
            rows = (
                keys + token * call.moving * shape.key_row_bytes,
                values + token * call.moving * shape.value_row_bytes,
            )
            _take_tile(layout, scratch, partials, *rows, call.seq - token)


def _prepare_queries(layout: Layout, scratch: Scratch, q: Memory) -> None:
    """In the order and the type of K's operands."""
    loads, arithmetic = layout.keys, layout.keys.arithmetic
    for head in loop(0, layout.shape.heads):
        row, step = q + head * layout.key_width, floats(1)
        if loads.scale_bytes:
            magnitudes = list(map(simd.magnitude, simd.load_vectors(row, layout.key_width // LANES)))
            largest = simd.across(simd.larger_magnitude, magnitudes)
            step = simd.fma(largest, floats(1 / _LARGEST_QUERY), simd.TINY)
        (scratch.gains + head).store(step * (loads.unit * math.log2(math.e) / math.sqrt(layout.shape.dim)))
        inverse = 1.0 / step
        for block in loop(0, layout.key_blocks):
            vectors = simd.reorder(simd.load_vectors(row + block * BLOCK, BLOCK // LANES), layout.query_order)
            place = scratch.queries + head * layout.query_lanes + block * (BLOCK // arithmetic.per_lane)
            simd.store_vectors(place, arithmetic.packed([arithmetic.rounded(v * inverse) for v in vectors]))


def _take_tile(
    layout: Layout, scratch: Scratch, partials: Memory, keys: Memory, values: Memory, tokens_left: Value
) -> None:
    shape = layout.shape
    while_scoring, while_weighing = _prefetchers(layout, keys, values)
    keys = _readable(
        layout, keys, scratch.last_keys, shape.key_row_bytes, layout.key_overrun_bytes, tokens_left
    )
    if shape.latent:
        values = keys
    else:
        overrun_bytes = layout.value_overrun_bytes
        values = _readable(
            layout, values, scratch.last_values, shape.value_row_bytes, overrun_bytes, tokens_left
        )
    scorer = Scorer(layout, scratch, keys, while_scoring)
    scorer.score()
    with when(tokens_left < layout.tile):
        scorer.mask(tokens_left)
    Weigher(layout, scratch, partials, values, while_weighing).weigh()


def _readable(
    layout: Layout, rows: Memory, spare: Memory, row_bytes: int, overrun_bytes: int, tokens_left: Value
) -> Memory:
    """The tile's rows; or a padded copy, where loads would pass the end of the sequence."""
    reach_bytes, left_bytes = layout.tile * row_bytes + overrun_bytes, tokens_left * row_bytes
    is_last = left_bytes < reach_bytes
    with when(is_last):
        spare.copy(rows, left_bytes)
        (spare + left_bytes).clear(integer(reach_bytes) - left_bytes)
    return Memory(where(is_last, Value(spare.llvm), Value(rows.llvm)).llvm)


def _prefetchers(layout: Layout, keys: Memory, values: Memory) -> tuple[Prefetcher, Prefetcher]:
    """For the pass over K, and for the pass over V."""
    k, v = layout.tile * layout.shape.key_row_bytes, layout.tile * layout.shape.value_row_bytes
    if layout.shape.latent:  # the next tile, half in each
        passes = [(keys + k, k // 2)], [(keys + k * 3 // 2, k // 2)]
    elif layout.tuning.streams == 1:  # this tile's V, and then the next one's K
        passes = [(values, v)], [(keys + k, k)]
    else:  # half a tile of both in each; K leads, as it is needed first
        passes = (
            [(keys + k, k // 2), (values + v // 2, v // 2)],
            [(keys + k * 3 // 2, k // 2), (values + v, v // 2)],
        )
    return Prefetcher(passes[0], layout.tuning), Prefetcher(passes[1], layout.tuning)


def _merge(layout: Layout, arguments: Memory, thread: Value) -> None:
    """Each thread finishes a share of the query heads."""
    call = Call.read(arguments)
    rows = call.batch * call.groups * layout.shape.heads
    start, stop = (rows * at // call.threads for at in (thread, thread + 1))
    with when(start < stop, seldom=False):
        for row in loop(start, stop):
            _merge_head(layout, call, row)


def _merge_head(layout: Layout, call: Call, row: Value) -> None:
    """Bring its partial results to one level, and divide by the mass."""
    group, head = row // layout.shape.heads, row % layout.shape.heads
    tiles = (call.seq + (layout.tile - 1)) // layout.tile

    def owner(tile: Value) -> Value:
        return ((tile + 1) * call.threads - 1) // (call.batch * call.groups * tiles)

    first, last = owner(group * tiles), owner((group + 1) * tiles - 1)

    def parts() -> Iterator[Partial]:
        for thread in loop(first, last + 1):
            yield layout.partial(_partials(layout, call, group, thread), head)

    level, mass = Variable(floats(_LOWEST)), Variable(floats(0))
    for part in parts():
        level.value = simd.larger(level.value, part.level.load(LANES))
    for part in parts():
        share = simd.exp2(part.level.load(LANES) - level.value)
        mass.value = simd.fma(part.mass.load(LANES), share, mass.value)
        part.level.store(share)  # the level is not needed again
    gain = layout.values.unit / simd.across(add, [mass.value])
    natural_order = sorted(range(BLOCK), key=layout.values.strip_order.__getitem__)
    for at in loop(0, layout.value_width, BLOCK):
        sums = [Variable(floats(0)) for _ in range(BLOCK // LANES)]
        for part in parts():
            for total, own in zip(sums, simd.load_vectors(part.sums + at, len(sums)), strict=True):
                total.value = simd.fma(own, part.level.load(LANES), total.value)
        out = Memory.at(call.out, F32) + row * layout.value_width + at
        simd.store_vectors(out, simd.reorder([total.value * gain for total in sums], natural_order))
