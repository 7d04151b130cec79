# mypy: disable-error-code="untyped-decorator"
"""Running a compiled program on numba's threads."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gqa_calc.probe.kernel.jit import Program

_Phase = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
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


@intrinsic
def _call(_: Any, address: Any, arguments: Any, thread: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return numba.void(address, arguments, thread), generate


@numba.njit(nogil=True, parallel=True)
def _in_parallel(address: int, arguments: Any, threads: int) -> None:
    for thread in numba.prange(threads):
        _call(address, arguments.ctypes.data, thread)


with suppress(RuntimeError):  # no folder is writable, so it is compiled in each process
    _in_parallel.enable_caching()


def run(program: Program, arguments: Sequence[int], threads: int) -> None:
    """Each of its phases in turn, once on every thread."""
    packed = np.array(arguments, np.int64)
    for address in program.addresses:
        if threads == 1:
            _Phase(address)(packed.ctypes.data, 0)
        else:
            _in_parallel(address, packed, threads)
