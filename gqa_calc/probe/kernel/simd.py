"""Vector operations at this host's width, and the three kinds of multiply-add that the kernel runs on."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add

from gqa_calc.probe.kernel import jit
from gqa_calc.probe.kernel.jit import F32, I16, I32, Index, Memory, Value, Variable, call, constant, shuffle
from gqa_calc.units import ceil_div

LANES = 16 if jit.has("avx512bw") else 8 if jit.has("avx2") else 4  # of 32 bits
REGISTERS = 16 if jit.IS_X86 and LANES < 16 else 32
SUMS = REGISTERS * 3 // 4  # registers that a product may fill
LINE_BYTES = 64
TINY = 1e-33  # keeps a divisor from 0
ROUNDER = 1.5 * 2**23  # added to a float, it leaves the nearest integer in the low bits
_EXP2 = (1.3264727e-3, 9.6715128e-3, 5.5507337e-2, 2.4022242e-1, 6.9314698e-1, 1.0)  # on ±0.5, to 1e-7
_PAIR_PRODUCTS = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}


def even_size(total: int, most: int) -> int:
    """The size of the fewest blocks of up to `most` that cover `total`, made as equal as can be."""
    return ceil_div(total, ceil_div(total, most))


def blocks(total: int, size: int) -> Iterator[tuple[Index, int]]:
    """Each block's start and size: a loop over the whole blocks, and then what is left."""
    whole = total - total % size
    for first in jit.loop(0, whole, size) if whole > size else range(0, whole, size):
        yield first, size
    if whole < total:
        yield whole, total - whole


def floats(value: float) -> Value:
    return constant(F32, [value] * LANES)


def zeros(rows: int, columns: int) -> list[list[Variable]]:
    return [[Variable(floats(0)) for _ in range(columns)] for _ in range(rows)]


def load_vectors(start: Memory, count: int) -> list[Value]:
    return [(start + index * LANES).load(LANES) for index in range(count)]


def store_vectors(start: Memory, vectors: Sequence[Value]) -> None:
    for index, each in enumerate(vectors):
        (start + index * LANES).store(each)


def broadcast(place: Memory) -> Value:
    return place.load().splat(LANES)


def fma(x: Value, y: Value, z: Value | float) -> Value:
    return call(f"llvm.fmuladd.v{LANES}f32", x.llvm.type, x, y, x.like(z))


def larger(x: Value, y: Value) -> Value:
    return jit.where(x > y, x, y)


def smaller(x: Value, y: Value | int) -> Value:
    return jit.where(x < y, x, y)


def larger_magnitude(x: Value, y: Value) -> Value:
    """Of floats without a sign. Compared as integers, a NaN wins, and so reaches the output."""
    return larger(x.view(I32), y.view(I32)).view(F32)


def magnitude(x: Value) -> Value:
    return (x.view(I32) & 0x7FFFFFFF).view(F32)


def across(join: Callable[[Value, Value], Value], vectors: Sequence[Value]) -> Value:
    """All lanes of all the vectors joined into one number, in every lane."""
    joined = reduce(join, vectors)
    for level in range(LANES.bit_length() - 1):
        joined = join(joined, shuffle([joined], [lane ^ 1 << level for lane in range(LANES)]))
    return joined


def lane_sums(vectors: Sequence[Value]) -> Value:
    """One vector whose lane i is the sum of vector i.

    Each round merges pairs of vectors. The first two stay within 128 bits, where shuffles are fastest.
    """
    for bit in (1 << level for level in range(LANES.bit_length() - 1)):
        own = [lane & ~3 | lane >> 1 & 1 if bit == 1 else lane for lane in range(LANES)]
        first = [own[lane] + (LANES if lane & bit else 0) for lane in range(LANES)]
        second = [lane ^ max(bit, 2) for lane in first]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(pair, first) + shuffle(pair, second) for pair in pairs]
    return vectors[0]


def exp2(x: Value) -> Value:
    """Below 2**−64 it is 0, which keeps slow denormals out of the sums."""
    biased = x + (ROUNDER + 127)
    fraction = x - (biased - (ROUNDER + 127))
    series = reduce(lambda rest, term: fma(rest, fraction, term), map(floats, _EXP2))
    return jit.where(x < -64.0, floats(0), series * (biased.view(I32) << 23).view(F32))


def from_halves(words: Value) -> Value:
    """float16's bits as float32."""
    if jit.IS_X86 and not jit.has("f16c"):
        moved = (words.convert("sext", I32) << 13) & ~0x70000000
        return moved.view(F32) * 2.0**112
    return words.view(jit.F16).convert("fpext", F32)


def pick(vectors: Sequence[Value], lanes: Sequence[int]) -> Value:
    """A vector of these lanes, from any number of vectors laid end to end."""
    size = vectors[0].count
    first, *others = dict.fromkeys(lane // size for lane in lanes)
    picked = shuffle([vectors[first]], [lane % size for lane in lanes])
    for source in others:
        moves = [size + lane % size if lane // size == source else at for at, lane in enumerate(lanes)]
        picked = shuffle([picked, vectors[source]], moves)
    return picked


def blend(vectors: Sequence[Value], sources: Sequence[int]) -> Value:
    """Word i of vectors[sources[i]], on AVX-512. Each round of a tree shares one mask."""
    if len(vectors) == 1:
        return vectors[0]
    mask, select = constant(I16, [-(source % 2) for source in sources]).view(I32), Value(I32(0xCA))
    pairs = [
        call("llvm.x86.avx512.pternlog.d.512", mask.llvm.type, mask, odd.view(I32), even.view(I32), select)
        for even, odd in zip(vectors[::2], vectors[1::2], strict=False)
    ]
    rest = [*(pair.view(I16) for pair in pairs), *vectors[2 * len(pairs) :]]
    return blend(rest, [source // 2 for source in sources])


def reorder(vectors: Sequence[Value], order: Sequence[int]) -> list[Value]:
    return [pick(vectors, order[at : at + LANES]) for at in range(0, len(order), LANES)]


def concatenate(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return shuffle([concatenate(parts[:half]), concatenate(parts[half:])], range(len(parts) * parts[0].count))


def interleave(x: Value, y: Value) -> Value:
    return shuffle([x, y], [side * x.count + lane for lane in range(x.count) for side in (0, 1)])


def unpack(x: Value, y: Value) -> list[Value]:
    """Interleave the low halves of every 128 bits, and the high halves: the cheapest shuffle there is."""
    size = x.count * 4 // LANES
    lanes = [at for start in range(0, x.count, size) for at in range(start, start + size // 2)]
    low = [side * x.count + lane for lane in lanes for side in (0, 1)]
    return [shuffle([x, y], low), shuffle([x, y], [lane + size // 2 for lane in low])]


class Arithmetic:
    """float32 products. Every operand is held as float32 lanes, whatever its bits mean."""

    per_lane = 1  # values that a lane multiplies and adds at once
    in_flight = 8  # independent sums that keep the multipliers busy

    def dot(self, total: Value, x: Value, y: Value) -> Value:
        return fma(x, y, total)

    def to_float(self, totals: Sequence[Value]) -> Value:
        """The sum of some results of `dot`."""
        return reduce(add, totals)

    def rounded(self, x: Value) -> Value:
        """The nearest values that it can multiply, in the form that `packed` takes."""
        return x

    def packed(self, vectors: Sequence[Value]) -> list[Value]:
        return list(vectors)


class _Pairs(Arithmetic):
    per_lane = 2
    word: int  # the half of a rounded float that holds the value

    def packed(self, vectors: Sequence[Value]) -> list[Value]:
        words, lanes = [each.view(I16) for each in vectors], range(self.word, 4 * LANES, 2)
        return [shuffle(words[at : at + 2], lanes).view(F32) for at in range(0, len(words), 2)]


class _Bfloat16Pairs(_Pairs):
    in_flight, word = 12, 1

    def dot(self, total: Value, x: Value, y: Value) -> Value:
        return call(
            "llvm.x86.avx512bf16.dpbf16ps.512", total.llvm.type, total, x.view(jit.BF16), y.view(jit.BF16)
        )

    def rounded(self, x: Value) -> Value:
        spread = x * (2.0**16 + 1)  # Veltkamp's split, which keeps the top 8 bits
        return spread - (spread - x)


class _Int16Pairs(_Pairs):
    word = 0

    def dot(self, total: Value, x: Value, y: Value) -> Value:
        sums = total.view(I32)
        if jit.IS_X86:
            sums += call(f"llvm.x86.{_PAIR_PRODUCTS[LANES]}", sums.llvm.type, x.view(I16), y.view(I16))
        else:
            products = x.view(I16).convert("sext", I32) * y.view(I16).convert("sext", I32)
            sums += shuffle([products], range(0, 2 * LANES, 2)) + shuffle([products], range(1, 2 * LANES, 2))
        return sums.view(F32)

    def to_float(self, totals: Sequence[Value]) -> Value:
        return reduce(add, (total.view(I32) for total in totals)).convert("sitofp", F32)

    def rounded(self, x: Value) -> Value:
        return x + ROUNDER


FLOAT32, BFLOAT16_PAIRS, INT16_PAIRS = Arithmetic(), _Bfloat16Pairs(), _Int16Pairs()
# AMD's bfloat16 dot product does twice the work of a multiply-add. Intel's is no faster, so it is left alone.
HAS_BFLOAT16_PAIRS = jit.has("avx512bw", "avx512bf16", "avx512vbmi", "sse4a")
