# mypy: disable-error-code="untyped-decorator"
"""Running a compiled program on numba's threads."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from gqa_calc.probe.kernel.jit import Program
from gqa_calc.probe.kernel.simd import LINE_BYTES

_NOTHING = np.empty((0, 0, 0), np.float32)
_is_forked = False


def _after_fork() -> None:
    global _is_forked
    _is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def available() -> int:
    """OpenMP's threads do not survive a fork, so a forked process works alone."""
    return 1 if _is_forked else int(numba.get_num_threads())


def use_threads(count: int) -> int:
    """Ask for this many, and return how many there are."""
    numba.set_num_threads(count)
    return available()


@cache
def _gnu_openmp() -> ctypes.CDLL | None:
    """The library that numba's threads share with torch's, once they have run."""
    with suppress(OSError):
        return ctypes.CDLL("libgomp.so.1") if numba.threading_layer() == "omp" else None
    return None


@intrinsic
def _call(_: Any, address: Any, arguments: Any, work: Any, thread: Any) -> Any:
    """`work` is passed only so that numba keeps it alive until now."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(arguments)(context, builder, values[1]).data
        kind = ir.FunctionType(ir.VoidType(), [start.type, values[3].type])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), [start, values[3]])

    return numba.void(address, arguments, work, thread), generate


@numba.njit(nogil=True, parallel=True)
def _launch(phases: Any, constants: Any, work_bytes: int, k: int, v: int, q: Any, out: Any) -> None:
    work, arguments = np.empty(work_bytes + LINE_BYTES, np.uint8), np.empty(5 + len(constants), np.int64)
    arguments[0] = (np.int64(work.ctypes.data) + LINE_BYTES - 1) & -LINE_BYTES
    arguments[1], arguments[2], arguments[3], arguments[4] = k, v, q.ctypes.data, out.ctypes.data
    for index in range(len(constants)):
        arguments[5 + index] = constants[index]
    threads = constants[0]
    for phase in phases:
        if threads == 1:
            _call(phase, arguments, work, 0)
        else:
            for thread in numba.prange(threads):
                _call(phase, arguments, work, thread)


with suppress(RuntimeError):  # no folder is writable, so it is compiled in each process
    _launch.enable_caching()


class Job:
    """A program with all that stays the same between its runs, so that a run takes little Python.

    Its arguments are the addresses of its working memory, k, v, q and out; the threads; and the constants.
    """

    def __init__(
        self, program: Program, threads: int, work_bytes: int, constants: Sequence[int] = ()
    ) -> None:
        self._program, self._work_bytes = program, work_bytes
        self._phases = np.array(program.addresses, np.int64)
        self._constants = np.array([threads, *constants], np.int64)

    def run(self, k: int = 0, v: int = 0, q: NDArray[Any] = _NOTHING, out: NDArray[Any] = _NOTHING) -> None:
        """Each phase in turn, once on every thread."""
        _launch(self._phases, self._constants, self._work_bytes, k, v, q, out)
        if openmp := _gnu_openmp():
            # numba leaves nesting on, and torch then starts new threads for every small product.
            openmp.omp_set_max_active_levels(1)
