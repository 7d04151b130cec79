"""The pass over a tile of K: scores[head, token] = q[head] · k[token], in the way that suits the heads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product

from gqa_calc.probe.kernel import simd
from gqa_calc.probe.kernel.jit import I32, Index, Memory, Value, constant, loop, where
from gqa_calc.probe.kernel.layout import ROW_HEADS, Layout, Scratch
from gqa_calc.probe.kernel.loads import STRIP
from gqa_calc.probe.kernel.simd import LANES, REGISTERS, blocks, broadcast, even_size
from gqa_calc.probe.kernel.tuning import Prefetcher
from gqa_calc.units import ceil_div

_MOST_COPIES = 4  # of a sum, which spare each product the wait for the last

Operands = Callable[[Index], Iterable[Value]]  # of a vector of keys, for each run


class Scorer:
    def __init__(self, layout: Layout, scratch: Scratch, rows: Memory, ahead: Prefetcher) -> None:
        self.layout, self.scratch, self.rows, self.ahead = layout, scratch, rows, ahead
        self.loads, self.row_bytes = layout.keys, layout.shape.key_row_bytes
        self.heads, self.tokens = layout.shape.heads, layout.tile

    def score(self) -> None:
        if self.loads.scale_bytes:
            for token in self.ahead.over(self.tokens, STRIP):
                rows = self.rows + token * self.row_bytes
                for block, scales in enumerate(
                    self.loads.scales(rows, self.row_bytes, self.layout.key_blocks)
                ):
                    simd.store_vectors(self.scratch.scales + token + block * self.tokens, scales)
            self.scratch.scores.clear(4 * self.heads * self.tokens)
        if self.layout.scoring == "rows":
            for head, count in blocks(self.heads, even_size(self.heads, ROW_HEADS)):
                self._by_rows(head, count)
        elif self.layout.scoring == "columns":
            for token in loop(0, self.tokens, LANES):
                self._by_columns(0, self.heads, token, [partial(self._from_cache, token)])
        else:
            self._packed()

    def mask(self, count: Value) -> None:
        """Give no weight to the tokens from `count` on."""
        stop = count.convert("trunc", I32).splat(LANES)
        for head in loop(0, self.heads):
            for at in range(0, self.tokens, LANES):
                place = self.scratch.scores + head * self.tokens + at
                is_filled = constant(I32, range(at, at + LANES)) < stop
                place.store(where(is_filled, place.load(LANES), float("-inf")))

    def _by_rows(self, head: Index, count: int) -> None:
        """A few heads by a few keys as they lie, with dimensions in the lanes."""
        layout, scratch = self.layout, self.scratch
        span, strips = 4 if 4 * count <= REGISTERS // 2 else 2, ceil_div(layout.shape.dim, STRIP)
        queries = scratch.queries + head * layout.query_lanes
        for token in loop(0, self.tokens, span):
            sums = simd.zeros(span, count)
            for first, width in blocks(strips, 2):
                self.ahead.advance(count * span * width / (self.heads * self.tokens * strips))
                for strip in (first + at for at in range(width)):
                    starts = (self.rows + (token + at) * self.row_bytes for at in range(span))
                    keys = [self.loads.strip(start, self.row_bytes, strip) for start in starts]
                    for side, row in product(range(2), range(count)):
                        query = (queries + strip * STRIP + (row * layout.query_lanes + side * LANES)).load(
                            LANES
                        )
                        for totals, key in zip(sums, keys, strict=True):
                            totals[row].value = simd.fma(key[side], query, totals[row].value)
            for at, row in product(range(span), range(count)):
                (scratch.products + (token + (row * self.tokens + at)) * LANES).store(sums[at][row].value)
        for place in loop(0, count * self.tokens, LANES):  # in a loop of their own, they hold up no product
            scores = simd.lane_sums(simd.load_vectors(scratch.products + place * LANES, LANES))
            (scratch.scores + head * self.tokens + place).store(scores)

    def _from_cache(self, token: Index, run: Index) -> Iterable[Value]:
        return self.loads.run(self.rows + token * self.row_bytes, self.row_bytes, run)

    def _packed(self) -> None:
        """For many heads, keys are transposed and decoded once, and the rest is a plain matrix product."""
        layout = self.layout

        def place(vector: Index, run: Index) -> Memory:
            return self.scratch.keys + (vector * layout.key_runs + run) * (LANES * layout.run_operands)

        def from_packed(vector: int, run: Index) -> Iterable[Value]:
            return ((place(vector, run) + at * LANES).load(LANES) for at in range(layout.run_operands))

        vectors = layout.packed_tokens // LANES
        for token in loop(0, self.tokens, layout.packed_tokens):
            for vector in loop(0, vectors):
                for run in loop(0, layout.key_runs):
                    for at, operand in enumerate(self._from_cache(token + vector * LANES, run)):
                        (place(vector, run) + at * LANES).store(operand)
            for head, count in blocks(self.heads, even_size(self.heads, simd.SUMS // vectors)):
                self._by_columns(head, count, token, [partial(from_packed, each) for each in range(vectors)])

    def _by_columns(self, head: Index, count: int, first: Value, vectors: Sequence[Operands]) -> None:
        """`count` heads by a few vectors of keys from token `first`, with tokens in the lanes."""
        layout, scratch, arithmetic = self.layout, self.scratch, self.loads.arithmetic
        tokens, size = [first + index * LANES for index in range(len(vectors))], count * len(vectors)
        copies = min(_MOST_COPIES, ceil_div(arithmetic.in_flight, size))
        sums = [simd.zeros(count, len(tokens)) for _ in range(copies)]
        scores, queries = scratch.scores + head * self.tokens, scratch.queries + head * layout.query_lanes

        def results() -> Iterator[tuple[Index, Memory, Value]]:
            """Each vector's first token, its place among the scores, and its sum, which starts again."""
            for row, (column, token) in product(range(count), enumerate(tokens)):
                totals = [copy[row][column] for copy in sums]
                yield (
                    token,
                    scores + token + row * self.tokens,
                    arithmetic.to_float([t.value for t in totals]),
                )
                for total in totals:
                    total.value = simd.floats(0)

        for run in loop(0, layout.key_runs):
            self.ahead.advance(size * LANES / (self.heads * self.tokens * layout.key_runs))
            query = queries + run * layout.run_operands
            for at, keys in enumerate(zip(*(operands(run) for operands in vectors), strict=True)):
                for row, totals in enumerate(sums[at % copies]):
                    factor = broadcast(query + (row * layout.query_lanes + at))
                    for total, key in zip(totals, keys, strict=True):
                        total.value = arithmetic.dot(total.value, key, factor)
            if self.loads.scale_bytes:  # a run is a block, with a scale of its own
                for token, place, result in results():
                    scale = (scratch.scales + run * self.tokens + token).load(LANES)
                    place.store(simd.fma(result, scale, place.load(LANES)))
        if not self.loads.scale_bytes:
            for _, place, result in results():
                place.store(result)
