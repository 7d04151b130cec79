"""The two limits of any kernel: how fast the threads read memory, and how fast they multiply."""

from functools import cache, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gqa_calc.probe.kernel import simd, threads
from gqa_calc.probe.kernel.jit import F32, I32, Memory, Program, Value, Variable, build, constant, loop
from gqa_calc.probe.kernel.simd import LANES, LINE_BYTES, SUMS
from gqa_calc.probe.kernel.tuning import TUNING

_STEP_BYTES, _LEAD_BYTES = 8 * LINE_BYTES, 8192
_PASSES = 2**21 // SUMS  # a few tenths of a millisecond
FLOPS_PER_THREAD = 2 * LANES * SUMS * _PASSES


def _result(arguments: Memory, thread: Value) -> Memory:
    """Where a thread leaves a vector, so that its work is not optimised away."""
    return Memory.at(arguments.load()) + thread * LINE_BYTES


def _read(arguments: Memory, thread: Value) -> None:
    start, size = Memory.at((arguments + 1).load()), (arguments + 2).load()
    seen = Variable(constant(I32, [0] * LANES))
    for at in loop(0, size, _STEP_BYTES):
        for stream in range(TUNING.streams):
            here = start + (thread * TUNING.streams + stream) * size + at
            for line in range(0, _STEP_BYTES, LINE_BYTES):
                (here + (_LEAD_BYTES + line)).prefetch(TUNING.prefetch_level)
            seen.value += reduce(add, simd.load_vectors(here.view(I32), _STEP_BYTES // 4 // LANES))
    _result(arguments, thread).store(seen.value)


def _multiply(arguments: Memory, thread: Value) -> None:
    factor = _result(arguments, thread).view(F32).load(LANES) * 0.0 + 0.5
    sums = [Variable(simd.floats(index)) for index in range(SUMS)]
    for _ in loop(0, _PASSES):
        for total in sums:
            total.value = simd.fma(total.value, factor, factor)
    _result(arguments, thread).store(reduce(add, (total.value for total in sums)))


_program = cache(build)


def _run(program: Program, count: int, *arguments: int) -> None:
    results = np.zeros(count * LINE_BYTES, np.uint8)
    threads.run(program, [results.ctypes.data, *arguments], count)


def read(array: NDArray[Any], count: int) -> None:
    """Each of `count` threads reads its share of an array."""
    stream_bytes = (array.nbytes - LINE_BYTES) // (count * TUNING.streams * _STEP_BYTES) * _STEP_BYTES
    _run(_program(_read), count, simd.ceil_div(array.ctypes.data, LINE_BYTES) * LINE_BYTES, stream_bytes)


def multiply(count: int) -> None:
    _run(_program(_multiply), count)
