"""The two limits of any kernel: how fast the threads read memory, and how fast they multiply."""

from collections.abc import Callable
from functools import cache, reduce
from operator import add
from typing import Any

from numpy.typing import NDArray

from gqa_calc.probe.kernel import simd
from gqa_calc.probe.kernel.jit import I32, Memory, Value, Variable, build, constant, loop
from gqa_calc.probe.kernel.simd import LANES, LINE_BYTES, SUMS
from gqa_calc.probe.kernel.threads import Job
from gqa_calc.probe.kernel.tuning import TUNING
from gqa_calc.units import ceil_div

_STEP_BYTES, _LEAD_BYTES = 8 * LINE_BYTES, 8192
_PASSES = 2**21 // SUMS  # a few tenths of a millisecond
FLOPS_PER_THREAD = 2 * LANES * SUMS * _PASSES


def _result(arguments: Memory, thread: Value) -> Memory:
    """Where a thread leaves a vector, so that its work is not optimised away."""
    return Memory.at(arguments.load()) + thread * LINE_BYTES


def _read(arguments: Memory, thread: Value) -> None:
    start, size = Memory.at((arguments + 1).load()), (arguments + 6).load()
    seen = Variable(constant(I32, [0] * LANES))
    for at in loop(0, size, _STEP_BYTES):
        for stream in range(TUNING.streams):
            here = start + (thread * TUNING.streams + stream) * size + at
            for line in range(0, _STEP_BYTES, LINE_BYTES):
                (here + (_LEAD_BYTES + line)).prefetch(TUNING.prefetch_level)
            seen.value += reduce(add, simd.load_vectors(here.view(I32), _STEP_BYTES // 4 // LANES))
    _result(arguments, thread).store(seen.value)


def _multiply(arguments: Memory, thread: Value) -> None:
    factor = simd.floats(0.5)
    sums = [Variable(simd.floats(index)) for index in range(SUMS)]
    for _ in loop(0, _PASSES):
        for total in sums:
            total.value = simd.fma(total.value, factor, factor)
    _result(arguments, thread).store(reduce(add, (total.value for total in sums)))


@cache
def _job(body: Callable[[Memory, Value], None], threads: int, *constants: int) -> Job:
    return Job(build(body), threads, threads * LINE_BYTES, constants)


def read(array: NDArray[Any], threads: int) -> None:
    """Each thread reads its share of an array."""
    stream_bytes = (array.nbytes - LINE_BYTES) // (threads * TUNING.streams * _STEP_BYTES) * _STEP_BYTES
    _job(_read, threads, stream_bytes).run(ceil_div(array.ctypes.data, LINE_BYTES) * LINE_BYTES)


def multiply(threads: int) -> None:
    _job(_multiply, threads).run()
