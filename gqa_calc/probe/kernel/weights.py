"""The pass over a tile of V: a running softmax turns scores into weights, and V's rows are added by them."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from gqa_calc.probe.kernel import simd
from gqa_calc.probe.kernel.jit import Index, Memory, Value, loop, when
from gqa_calc.probe.kernel.layout import Layout, Scratch
from gqa_calc.probe.kernel.loads import BLOCK, STRIP
from gqa_calc.probe.kernel.simd import LANES, REGISTERS, blocks, broadcast, even_size, load_vectors
from gqa_calc.probe.kernel.tuning import Prefetcher

_HEADROOM = 8.0  # weights may reach 2**8 before the sums are rescaled, so that they seldom are
_INTEGER_MASS = 32700  # what a tile's integer weights add up to: each fits 16 bits, and V's sums 32
_MOST_STRIPS = 4


class Weigher:
    def __init__(
        self, layout: Layout, scratch: Scratch, partials: Memory, rows: Memory, ahead: Prefetcher
    ) -> None:
        self.layout, self.scratch, self.partials = layout, scratch, partials
        self.rows, self.ahead = rows, ahead
        self.loads, self.row_bytes = layout.values, layout.shape.value_row_bytes
        self.heads, self.tokens = layout.shape.heads, layout.tile
        self.arithmetic = self.loads.arithmetic
        self.steps = self.tokens // self.arithmetic.per_lane
        self.weights_per_head = self.steps * (layout.value_blocks if self.loads.scale_bytes else 1)

    def weigh(self) -> None:
        if self.loads.scale_bytes:
            self._read_scales()
        for head in self.ahead.over(self.heads):
            self._soften(head)
        heads = even_size(self.heads, self.layout.tuning.value_heads)
        strips = self.layout.value_width // STRIP
        most = min(_MOST_STRIPS, max(1, REGISTERS // 4 // heads))
        for strip, width in blocks(strips, even_size(strips, most)):
            for first, count in blocks(self.heads, heads):
                self._add_rows(first, count, [strip + at for at in range(width)])

    def _read_scales(self) -> None:
        for token in self.ahead.over(self.tokens, STRIP):
            by_block = self.loads.scales(
                self.rows + token * self.row_bytes, self.row_bytes, self.layout.value_blocks
            )
            for block, scales in enumerate(by_block):
                simd.store_vectors(self.scratch.scales + token + block * self.tokens, scales)
            largest = [
                reduce(simd.larger_magnitude, map(simd.magnitude, each))
                for each in zip(*by_block, strict=True)
            ]
            simd.store_vectors(self.scratch.largest_scales + token, largest)

    def _soften(self, head: Value) -> None:
        """Scores become weights under the head's level, which rises when a score passes it by far."""
        partial, gain = self.layout.partial(self.partials, head), broadcast(self.scratch.gains + head)
        scores = [
            x * gain for x in load_vectors(self.scratch.scores + head * self.tokens, self.tokens // LANES)
        ]
        highest = reduce(simd.larger, scores)
        with when((highest - partial.level.load(LANES) > _HEADROOM).any()):
            level = simd.across(simd.larger, [highest])
            fade = simd.exp2(partial.level.load(LANES) - level)
            for at in loop(0, self.layout.value_width + LANES, LANES):  # the sums and the mass
                (partial.sums + at).store((partial.sums + at).load(LANES) * fade)
            partial.level.store(level)
        level = partial.level.load(LANES)
        weights = [simd.exp2(score - level) for score in scores]
        if self.loads.scale_bytes:
            self._store_integers(head, weights)
        else:
            weights = list(map(self.arithmetic.rounded, weights))
            simd.store_vectors(self._weights(head, 0), self.arithmetic.packed(weights))
        partial.mass.store(reduce(add, weights) + partial.mass.load(LANES))

    def _weights(self, head: Index, block: Index) -> Memory:
        own = self.scratch.weights + head * self.weights_per_head
        return own + block * self.steps if self.loads.scale_bytes else own

    def _store_integers(self, head: Value, weights: Sequence[Value]) -> None:
        """Each block's weights take in its scales, so that no inner loop meets a scale."""
        largest = load_vectors(self.scratch.largest_scales, len(weights))
        products = [weight * scale for weight, scale in zip(weights, largest, strict=True)]
        step = simd.fma(simd.across(add, products), simd.floats(1 / _INTEGER_MASS), simd.TINY)
        (self.scratch.steps + head * LANES).store(step)
        inverse = 1.0 / step
        weights = [weight * inverse for weight in weights]
        for block in loop(0, self.layout.value_blocks):
            scales = load_vectors(self.scratch.scales + block * self.tokens, len(weights))
            whole = [simd.fma(w, scale, simd.ROUNDER) for w, scale in zip(weights, scales, strict=True)]
            simd.store_vectors(self._weights(head, block), self.arithmetic.packed(whole))

    def _add_rows(self, head: Index, count: int, strips: Sequence[Index]) -> None:
        """sums[head] += weights[head] · v, for `count` heads by a few strips, in registers."""
        sums = [simd.zeros(count, 2) for _ in strips]
        weights = [self._weights(head, strip // (BLOCK // STRIP)) for strip in strips]
        for first in loop(0, self.steps, 2):
            self.ahead.advance(
                2 * count * len(strips) * STRIP / (self.steps * self.heads * self.layout.value_width)
            )
            for step in (first, first + 1):
                row = self.rows + step * (self.arithmetic.per_lane * self.row_bytes)
                for strip, own_weights, block in zip(strips, weights, sums, strict=True):
                    operands = self.loads.strip(row, self.row_bytes, strip)
                    for index, totals in enumerate(block):
                        weight = broadcast(own_weights + step + index * self.weights_per_head)
                        for total, operand in zip(totals, operands, strict=True):
                            total.value = self.arithmetic.dot(total.value, operand, weight)
        for strip, block in zip(strips, sums, strict=True):
            for index, totals in enumerate(block):
                for side, total in enumerate(totals):
                    place = (
                        self.layout.partial(self.partials, head + index).sums + strip * STRIP + side * LANES
                    )
                    gained = self.arithmetic.to_float([total.value])
                    if self.loads.scale_bytes:
                        gained *= (self.scratch.steps + (head + index) * LANES).load(LANES)
                    place.store(place.load(LANES) + gained)
