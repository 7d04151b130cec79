"""A trace's times, as logs and spreadsheets write them, and the rates that they amount to."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from gqa_calc.errors import InputError, quoted

MAX_MINUTES = 366 * 24 * 60  # distinct minutes that have a request
_HALF_A_DAY = 12 * 3600
_EPOCH = datetime(1970, 1, 1)
_UNITS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "ns": 1e-9}
_LOCAL_TIME = re.compile(
    r"(?:(.*\d),?[ T]+)??(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([AP])M)?(?: ?UTC| ?Z)?", re.I
)
_DATE_FORMATS = (
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y",
    "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y",
)  # fmt: skip
_FIX = "write times as 2025-11-16 18:15:46, or give --rate or --users so that none is read"


class Rates(NamedTuple):
    mean: float  # requests a second
    busiest_minute: float


def unit_in_name(column: str) -> float | None:
    """Seconds in the unit that ends a column's name, as in `time_ms` or `Time (s)`."""
    return _UNITS.get(re.findall("[a-z]+", column.lower())[-1])


class Arrivals:
    """Counts requests by the minute. A date that is not ISO's is read last, when all have been seen."""

    def __init__(self, unit_seconds: float | None) -> None:
        self._unit_seconds = unit_seconds
        self._minutes: dict[tuple[str, float], int] = {}
        self._ends: dict[str, list[float]] = {}  # the first and last time on each date as written
        self._last_clock: float | None = None

    def add(self, cell: object) -> None:
        if type(cell) is int and self._unit_seconds and 0 <= cell < 1e19:
            date, seconds = "", cell * self._unit_seconds
        else:
            date, seconds = self._read(str(cell).strip())
        minute = (date, seconds // 60)
        if minute not in self._minutes:
            self._open(minute, seconds)
        self._minutes[minute] += 1
        ends = self._ends[date]
        if seconds > ends[1]:
            ends[1] = seconds
        elif seconds < ends[0]:
            ends[0] = seconds

    def _open(self, minute: tuple[str, float], seconds: float) -> None:
        self._minutes[minute] = 0
        self._ends.setdefault(minute[0], [seconds, seconds])
        if len(self._minutes) > MAX_MINUTES or len(self._ends) > 366:
            raise InputError("the times cover more than the limit of a year; keep a busy day of them.")

    def _read(self, text: str) -> tuple[str, float]:
        try:
            if ":" not in text:
                return "", self._number(float(text.replace(",", ".")))
            moment = datetime.fromisoformat(text)
        except InputError:
            raise
        except ValueError:
            return self._local(text)
        if moment.tzinfo:
            return "", (moment - _EPOCH.replace(tzinfo=UTC)).total_seconds()
        return "", (moment - _EPOCH).total_seconds()

    def _local(self, text: str) -> tuple[str, float]:
        date, seconds = _local_time(text)
        if not date:
            if self._last_clock is not None and abs(seconds - self._last_clock) > _HALF_A_DAY:
                raise InputError(f"{quoted(text)} has no date, and the times seem to pass midnight; {_FIX}.")
            self._last_clock = seconds
        return date, seconds

    def _number(self, value: float) -> float:
        if not 0 <= value < 1e19:
            raise ValueError
        if self._unit_seconds is None:  # Unix times of 2001 to 2096 show their unit
            units = [unit for unit in _UNITS.values() if 1e9 <= value * unit < 4e9]
            if not units:
                raise InputError(
                    f"the time {value:g} has no unit; name its column time_s or time_ms, or give --rate."
                )
            self._unit_seconds = units[0]
        return value * self._unit_seconds

    def rates(self) -> Rates:
        span = self._span_seconds()
        if not span:
            raise InputError("all requests have the same time, which gives no rate; give --rate or --users.")
        if span > 60 * MAX_MINUTES:
            raise InputError("two times are over the limit of a year apart; look for a stray one, such as 0.")
        mean = (sum(self._minutes.values()) - 1) / span
        return Rates(mean, max(mean, max(self._minutes.values()) / 60))

    def _span_seconds(self) -> float:
        if len(self._ends) == 1:
            ((first, last),) = self._ends.values()
            return last - first
        spans = set()
        for form in _DATE_FORMATS:
            with suppress(ValueError):
                times = [
                    (datetime.strptime(date, form) - _EPOCH).total_seconds() + seconds
                    for date, ends in self._ends.items()
                    for seconds in ends
                ]
                spans.add(max(times) - min(times))
        if len(spans) != 1:
            why = "could have the day or the month first" if spans else "are not in one known form"
            raise InputError(f"dates such as {quoted(max(self._ends))} {why}; {_FIX}.")
        return spans.pop()


def _local_time(text: str) -> tuple[str, float]:
    """A date as it is written, and the seconds since its midnight."""
    match = _LOCAL_TIME.fullmatch(text) if len(text) < 60 else None
    # Without a date or seconds, 15:46 may be minutes and seconds.
    if not match or not (match[1] or match[4]) or int(match[2]) > 23:
        raise InputError(f"{quoted(text)} is not a whole date and time; {_FIX}.")
    date, hours, minutes, seconds, half = match.groups("")
    hour = int(hours)
    if half:
        hour = hour % 12 + (12 if half in "Pp" else 0)
    return date, 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".") or 0)
