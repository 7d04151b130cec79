"""How each cache format's bytes become operands.

A run is a few values from each of LANES rows. Its operands hold one token in each lane, and come from
columns: the same four bytes of each row. A strip is 2 × LANES values of one row, or of a pair of rows, and
its two operands hold one dimension in each lane.
Operands come in whatever order is cheapest, and the query and the output are reordered to match.
"""

from collections.abc import Iterator, Sequence

import ml_dtypes
import numpy as np

from gqa_calc.probe.kernel import simd
from gqa_calc.probe.kernel.jit import (
    F32,
    I8,
    I16,
    I32,
    I64,
    Index,
    Memory,
    Value,
    call,
    constant,
    shuffle,
    vector,
)  # fmt: skip
from gqa_calc.probe.kernel.simd import LANES

BLOCK = 32  # values that share a scale, and within which any format reorders
STRIP = 2 * LANES  # dimensions in the two operands of a strip
_STRIPS = BLOCK // STRIP
_MOST_BLENDED = 8  # blocks in a row, past which it is cheaper to load their scales one by one
_BYTES_BY_WORD = [4 * column + byte for column in range(8) for byte in (0, 2, 1, 3)]


def _by_strip(order: Sequence[int]) -> list[int]:
    return [start + at for start in range(0, BLOCK, STRIP) for at in order]


_EVEN_THEN_ODD = _by_strip([*range(0, STRIP, 2), *range(1, STRIP, 2)])


def _halves(words: Value) -> list[Value]:
    return [simd.from_halves(shuffle([words], range(start, start + LANES))) for start in (0, LANES)]


def _words_apart(column: Value) -> Value:
    """Each lane's first word, and then each lane's second."""
    return shuffle([column.view(I16)], _EVEN_THEN_ODD[:STRIP])


class Loads:
    """float32's, and what the others have in common."""

    arithmetic = simd.FLOAT32
    value_bits = 32
    scale_bytes = 0  # at the start of each block
    unit = 1.0  # what an operand of 1 stands for
    run_order: Sequence[int] = range(BLOCK)
    strip_order: Sequence[int] = range(BLOCK)

    @property
    def block_bytes(self) -> int:
        return self.scale_bytes + BLOCK * self.value_bits // 8

    @property
    def run_values(self) -> int:
        """Values of a row that are transposed together: 32 bytes, or a block."""
        return min(BLOCK, 256 // self.value_bits)

    def run(self, rows: Memory, row_bytes: int, run: Index) -> Iterator[Value]:
        size = self.run_values * self.value_bits // 8
        start = rows + run * (self.scale_bytes + size) + self.scale_bytes
        for column in _columns([start + token * row_bytes for token in range(LANES)], size):
            yield from (operand.view(F32) for operand in self._from_column(column))

    def strip(self, row: Memory, row_bytes: int, strip: Index) -> list[Value]:
        size = STRIP * self.value_bits // 8
        start = row + strip * size
        if self.scale_bytes:
            start += (strip // _STRIPS + 1) * self.scale_bytes
        parts = [(start + token * row_bytes).load(size) for token in range(self.arithmetic.per_lane)]
        return [operand.view(F32) for operand in self._from_rows(*parts)]

    def scales(self, rows: Memory, row_bytes: int, count: int) -> list[list[Value]]:
        """For each of a row's first `count` blocks, the scales of 2 × LANES rows."""
        words, stride, row_words = rows.view(I16), self.block_bytes // 2, row_bytes // 2
        row_blocks = row_words // stride
        if LANES < 16 or row_blocks > _MOST_BLENDED:
            places = [[words + (t * row_words + b * stride) for t in range(STRIP)] for b in range(count)]
            halves = [[each[:LANES], each[LANES:]] for each in places]
            return [[simd.from_halves(vector([at.load() for at in half])) for half in two] for two in halves]
        # A block is an odd number of words, so 32 scales in a row fall in 32 different lanes, and blend.
        source_of = {at * stride % STRIP: at * stride // STRIP for at in range(STRIP)}
        sources = [source_of[lane] for lane in range(STRIP)]
        blended = [
            simd.blend([(words + (first + index) * STRIP).load(STRIP) for index in range(stride)], sources)
            for first in range(0, row_words, stride)
        ]
        lane_of = [at // STRIP * STRIP + at * stride % STRIP for at in range(STRIP * row_blocks)]
        return [_halves(simd.pick(blended, lane_of[block::row_blocks])) for block in range(count)]

    def _from_column(self, column: Value) -> list[Value]:
        return [column]

    def _from_rows(self, *parts: Value) -> list[Value]:
        return [shuffle([parts[0].view(F32)], range(start, start + LANES)) for start in (0, LANES)]


def _columns(rows: Sequence[Memory], size_bytes: int) -> Iterator[Value]:
    """Transpose. Loads place 128 bits of every fourth row side by side, and two rounds of shuffles finish."""
    if LANES == 16 and size_bytes == 32:
        pieces = [row.view(I32).load(8) for row in rows]
        pairs = [[simd.concatenate(pieces[at : at + 5 : 4]) for at in (row, row + 8)] for row in range(4)]
        for half in (0, 4):
            lanes = [8 * piece + half + lane for piece in range(4) for lane in range(4)]
            yield from _transposed([shuffle(pair, lanes) for pair in pairs])
        return
    for start in range(0, size_bytes, 16):
        pieces = [(row + start).view(I32).load(4) for row in rows]
        yield from _transposed([simd.concatenate(pieces[row::4]) for row in range(4)])


def _transposed(four: Sequence[Value]) -> Iterator[Value]:
    for upper, lower in zip(simd.unpack(*four[:2]), simd.unpack(*four[2:]), strict=True):
        yield from (column.view(I32) for column in simd.unpack(upper.view(I64), lower.view(I64)))


class Float16(Loads):
    value_bits = 16

    def _from_column(self, column: Value) -> list[Value]:
        return _halves(_words_apart(column))

    def _from_rows(self, *parts: Value) -> list[Value]:
        return _halves(parts[0].view(I16))


class Bfloat16(Loads):
    """The even values by a shift and the odd ones by a mask, which takes no shuffle."""

    value_bits, strip_order = 16, _EVEN_THEN_ODD

    def _from_column(self, column: Value) -> list[Value]:
        return [column << 16, column & -0x10000]

    def _from_rows(self, *parts: Value) -> list[Value]:
        return self._from_column(parts[0].view(I32))


class Bfloat16Pairs(Loads):
    arithmetic, value_bits = simd.BFLOAT16_PAIRS, 16
    strip_order = tuple(start + half + at for half in (0, 4) for start in (0, 8, 16, 24) for at in range(4))

    def _from_rows(self, *parts: Value) -> list[Value]:
        return simd.unpack(*(part.view(I16) for part in parts))


class Float8(Loads):
    """e4m3's bits, moved into float16's places, are its value over 256, subnormals included."""

    value_bits, unit, run_order = 8, 256.0, _BYTES_BY_WORD
    _FIELDS = ~0x407F

    def _from_column(self, column: Value) -> list[Value]:
        words = _words_apart(column)
        return [*_halves((words << 8 >> 1) & self._FIELDS), *_halves((words >> 1) & self._FIELDS)]

    def _from_rows(self, *parts: Value) -> list[Value]:
        return _halves((parts[0].convert("sext", I16) << 7) & self._FIELDS)


class _BytePairs(Loads):
    """A word's two bytes go to two operands."""

    value_bits, run_order, strip_order = 8, _BYTES_BY_WORD, _EVEN_THEN_ODD

    def _from_rows(self, *parts: Value) -> list[Value]:
        return self._from_column(simd.interleave(*(part.view(I16) for part in parts)))


class Float8Pairs(_BytePairs):
    """Two lookups, in tables that stay in registers, give both bytes of each magnitude in bfloat16."""

    arithmetic = simd.BFLOAT16_PAIRS
    _TABLE = np.arange(128, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(ml_dtypes.bfloat16)

    def _from_column(self, column: Value) -> list[Value]:
        codes = column.view(I8)

        def look_up(byte: int) -> Value:
            first, second = (
                constant(I8, half) for half in self._TABLE.view(np.int8)[byte::2].reshape(2, 64).tolist()
            )
            return call("llvm.x86.avx512.vpermi2var.qi.512", codes.llvm.type, first, codes, second)

        both = [look_up(0), look_up(1) | codes & -128]
        return [shuffle(both, [side + at for at in range(odd, 64, 2) for side in (0, 64)]) for odd in (0, 1)]


class Q8(_BytePairs):
    """Each integer moves to the top of a word, which keeps its sign."""

    arithmetic, scale_bytes, unit = simd.INT16_PAIRS, 2, 2.0**-8

    def _from_column(self, column: Value) -> list[Value]:
        return [column.view(I16) << 8, column.view(I16) & -0x100]


class Q4(Loads):
    """Byte i holds values i and i + 16, each plus 8. At a word's top, flipping one bit takes off the 8."""

    arithmetic, value_bits, scale_bytes, unit = simd.INT16_PAIRS, 4, 2, 2.0**-12
    run_order = tuple(4 * column + at for column in range(4) for at in (0, 2, 16, 18, 1, 3, 17, 19))
    strip_order = tuple(
        start + high + at for start in range(0, 16, LANES) for high in (0, 16) for at in range(LANES)
    )

    def _from_column(self, column: Value) -> list[Value]:
        return self._nibbles(column.view(I16), (12, 8, 4, 0))

    def _from_rows(self, *parts: Value) -> list[Value]:
        if LANES == 16:  # one shuffle can put each byte at the top of a word
            doubled = [side + lane for lane in range(LANES) for side in (0, 0, LANES, LANES)]
            return self._nibbles(shuffle(parts, doubled).view(I16), (4, 0))
        return self._nibbles(simd.interleave(*parts).convert("zext", I16), (12, 8))

    def _nibbles(self, words: Value, shifts: Sequence[int]) -> list[Value]:
        return [(words << shift) & -0x1000 ^ -0x8000 for shift in shifts]
