# ruff: noqa: RUF009 (`declare` makes a field)
"""The traffic, the targets and the prices, as `plan` takes them. Each of its options is a field here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gqa_calc.errors import InputError, quoted
from gqa_calc.options import declare, listed, one_count, one_length
from gqa_calc.sources.files import user_path
from gqa_calc.units import MAX_COUNT

TRAFFIC, TARGETS = "Traffic", "Targets and cost"
DEFAULT_SPREAD, MAX_SPREAD = 1.0, 4
DEFAULT_HEADROOM = 0.2
NOT_PLANNED = ("batch", "ram", "ram_bandwidth", "unified", "mtp", "eager")  # of fit's options

Prices = tuple[tuple[str | None, float], ...]  # by a GPU's name as typed; None for any GPU

_NUMBER = r"(\d{1,12}(?:\.\d{0,20})?(?:e[-+]?\d{1,2})?|\.\d{1,20})\s*"
_PER = {"": 1, "/s": 1, "/sec": 1, "/min": 1 / 60, "/h": 1 / 3600, "/hour": 1 / 3600, "/day": 1 / 86_400}


def _number(value: Any, units: Mapping[str, float], least: float, most: float, expected: str) -> float:
    """Python's own numbers are in the base unit."""
    match = re.fullmatch(_NUMBER + r"(\S*)", str(value).strip().lower())
    unit = match and (units.get(match[2]) if isinstance(value, str) else 1)
    if match and unit and least <= (number := float(match[1]) * unit) <= most:
        return number
    raise InputError(f"{quoted(value)} is not {expected}.")


def _rate(value: Any) -> float:
    return _number(value, _PER, 1e-6, 1e7, "a rate of requests above 0, such as 20 (a second) or 1200/min")


def _seconds(value: Any) -> float:
    return _number(
        value, {"s": 1, "ms": 1e-3, "min": 60}, 1e-6, 1e6, "a time with a unit, such as 1s or 33ms"
    )


def _spread(value: Any) -> float:
    return _number(value, {"": 1, "%": 0.01}, 0, MAX_SPREAD, f"a number from 0 to {MAX_SPREAD}, such as 0.5")


def _headroom(value: Any) -> float:
    most = 100 if str(value).strip().endswith("%") else 4  # so that 20 is never read as 2,000%
    return _number(value, {"": 1, "%": 0.01}, 0, most, "a share of the rate, such as 20%")


def _prices(asked: Any) -> Prices:
    pairs: list[tuple[str | None, Any]] = []
    if isinstance(asked, Mapping):
        pairs += asked.items()
    else:
        for item in (item for each in listed(asked) for item in str(each).split(",")):
            name, _, price = item.rpartition("=")
            pairs.append((name.strip() or None, price.strip().removeprefix("$")))
    if not pairs or (len(pairs) > 1 and not all(name for name, _ in pairs)):
        raise InputError("give one price with a decimal point (2.5), or name each GPU (h100=2.5,h200=3.2).")
    expected = "a price above 0 for a GPU-hour, such as 2.5 or h100=2.5"
    return tuple((name, _number(price, {"": 1}, 1e-6, 1e9, expected)) for name, price in pairs)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """None is an option that was not given."""

    rate: float | None = declare(None, _rate, "N", "Requests that arrive each second.", panel=TRAFFIC)
    users: int | None = declare(
        None, partial(one_count, usual_max=99_999), "N", "Or requests in flight, in a closed loop.",
        panel=TRAFFIC,
    )  # fmt: skip
    trace: Path | None = declare(
        None, user_path, "FILE", "CSV or JSON Lines of requests' lengths and times.", panel=TRAFFIC
    )
    input: int | None = declare(None, one_length, "N", "Mean prompt tokens, with the prefix.", panel=TRAFFIC)
    output: int | None = declare(None, one_length, "N", "Mean tokens of an answer.", panel=TRAFFIC)
    spread: float | None = declare(
        None, _spread, "N", "Lengths' deviation over their mean; 0 is fixed. Default: 1.", panel=TRAFFIC
    )
    prefix: int = declare(
        0, partial(one_count, usual_max=MAX_COUNT, least=0), "N", "Tokens that all prompts start with.",
        panel=TRAFFIC,
    )  # fmt: skip
    seq: int | None = declare(
        None, one_length, "N", "The longest request accepted. Default: what the traffic needs.", panel=TRAFFIC
    )
    headroom: float | None = declare(
        None, _headroom, "SHARE", "Bursts above the rate. Default: 20%, or a trace's peak.", panel=TRAFFIC
    )

    ttft: float | None = declare(None, _seconds, "TIME", "Mean time to the first token: 1s.", panel=TARGETS)
    tpot: float | None = declare(None, _seconds, "TIME", "Mean time for each later one: 33ms.", panel=TARGETS)
    price: Prices = declare(
        (), _prices, "PRICE", "For a GPU-hour: 2.5, or h100=2.5,h200=3.2.", panel=TARGETS, many=True
    )
    calibrate: Path | None = declare(
        None, user_path, "FILE", "A result of the engine's benchmark on the layout given.", panel=TARGETS
    )

    def __post_init__(self) -> None:
        if self.rate and self.users:
            raise InputError("Give either --rate or --users: users ask again as soon as they are answered.")
        if self.users and self.headroom is not None:
            raise InputError("--headroom is for a rate; with --users, give the most that are in flight.")
        if self.trace:
            if self.input or self.output or self.spread is not None:
                raise InputError("--trace gives the lengths; leave out --input, --output and --spread.")
        elif not (self.rate or self.users):
            raise InputError("Give the traffic: --rate 20 (requests a second), --users 64 or --trace FILE.")
        elif not (self.input and self.output):
            raise InputError("Give a request's mean lengths in tokens, such as --input 2k --output 500.")
