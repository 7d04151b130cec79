"""Progress on stderr: one redrawn line in a terminal, and a line every few seconds in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS, _TERMINAL_SECONDS, _LOG_SECONDS = 0.5, 0.1, 5


def _time_left(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. Work that ends within half a second shows nothing.

    The time left follows the pace since the first call, so neither loading nor work that was done before
    a resumed run distorts it.
    """
    in_terminal, due, drawn = sys.stderr.isatty(), time.monotonic() + _QUIET_SECONDS, ""
    first: tuple[float, float] | None = None

    def advance(share: float) -> None:
        nonlocal due, drawn, first
        now = time.monotonic()
        started, share_then = first = first or (now, share)
        if now < due:
            return
        due = now + (_TERMINAL_SECONDS if in_terminal else _LOG_SECONDS)
        line = f"{label} [{'#' * int(share * 20):20}] {share:4.0%}"
        if share_then < share < 1:
            line += f"  {_time_left((now - started) * (1 - share) / (share - share_then))} left"
        drawn = line.ljust(len(drawn)) if in_terminal else line
        print(drawn, end="\r" if in_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if in_terminal and drawn:
            print(" " * len(drawn), end="\r", file=sys.stderr, flush=True)
