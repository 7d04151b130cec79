"""Counts, lists and sizes: from what people type, and back to what they read."""

import re
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

from gqa_calc.errors import InputError, quoted

KIB, MIB, GIB = 2**10, 2**20, 2**30
MAX_COUNT = 2**32
MAX_LIST = 2_000_000

Count = SupportsIndex | str
Counts = Count | Iterable[Count]

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3}){1,6}"
_QUANTITY = rf"({_GROUPED}|\d[\d_]{{0,23}})(?:\.(\d{{1,20}}))?(?:[eE]\+?(\d{{1,2}}))?\s*([A-Za-z/]*)"
_COUNT_UNITS = {"": 1, "k": KIB, "m": MIB}
_PARAMETER_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_SIZE_UNITS = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}
_FLOP_UNITS = {
    f"{prefix}flop{end}": 1000**power for power, prefix in enumerate("gtp", 3) for end in ("/s", "s")
}


def _quantity(value: Count, units: dict[str, int], expected: str, *, whole: bool = False) -> int:
    """Scale a number by its unit, exactly. Python's integers pass as they are."""
    if not isinstance(value, str | bool) and hasattr(value, "__index__"):
        return value.__index__()
    match = re.fullmatch(_QUANTITY, str(value).strip())
    if match and (unit := units.get(match[4].lower())):
        fraction = match[2] or ""
        digits = int(re.sub("[,_]", "", match[1]) + fraction)
        number, rest = divmod(digits * unit * 10 ** int(match[3] or 0), 10 ** len(fraction))
        might_be_thousands = len(fraction) == 3 and unit == 1 and not match[3]  # 4.000
        if not (whole and rest) and not might_be_thousands:
            return int(number)
    raise InputError(f"{quoted(value)} is not {expected}.")


def parse_count(value: Count, least: int = 1) -> int:
    """Read 4096, 4,096, 4k (1,024 to the k) or 1M."""
    count = _quantity(value, _COUNT_UNITS, "a whole number such as 4096 or 4k", whole=True)
    if not least <= count <= MAX_COUNT:
        raise InputError(f"{quoted(value)} is out of range; give {least} to {MAX_COUNT:,}.")
    return count


def without_commas(text: str) -> str:
    """Where no list is allowed, 15,552 is a number. 128,256 is still a list, as its items are round."""
    is_number = re.fullmatch(_GROUPED, text) and any(int(item) % 32 for item in text.split(","))
    return text.replace(",", "") if is_number else text


def parse_parameters(value: Count) -> int:
    """Read a number of parameters: 8030261248, 8.03B or 135M, in powers of ten."""
    count = _quantity(value, _PARAMETER_UNITS, "a number of parameters such as 8.03B or 135M")
    if 0 < count < 1000:
        raise InputError(f"{quoted(value)} is too few parameters; add its unit, as in 8.03B or 135M.")
    return count


def parse_size(value: Count) -> int:
    """Read bytes. Text needs a unit, since GB and GiB differ by 7%."""
    size = _quantity(value, _SIZE_UNITS, "a size with a unit, such as 40GiB or 42.9GB")
    if size >= 10**13 and re.fullmatch(r"[\d,]*,[1-9][\d,.]*\s*gi?b", str(value).strip().lower()):
        raise InputError(f"{quoted(value)} reads as a list; give one size at a time, each with its unit.")
    if not 0 <= size < 2**60:
        raise InputError(f"{quoted(value)} is out of range; give a size from 0 B to 1,000,000 TiB.")
    return size


def parse_bandwidth(value: Count) -> int:
    """Read bytes per second."""
    units = {f"{unit}/s": scale for unit, scale in _SIZE_UNITS.items()}
    return _quantity(value, units, "a bandwidth with a unit, such as 3350 GB/s")


def parse_flops(value: Count) -> int:
    """Read floating-point operations per second."""
    return _quantity(value, _FLOP_UNITS, "an arithmetic rate with a unit, such as 989 TFLOP/s")


def parse_counts(values: Counts, usual_max: int = MAX_COUNT, least: int = 1) -> list[int]:
    """Read lists such as `4k,32k`, `1k..128k` (doubling) and `1..64:1` (a step), without repeats.

    `usual_max` settles commas: `100,200` is a list where 100,200 is past anything that people mean.
    """
    counts: list[int] = []
    for value in values if isinstance(values, Iterable) and not isinstance(values, str) else [values]:
        for item in _split(value.strip(), usual_max) if isinstance(value, str) else [value]:
            more = _expand(item, least) if isinstance(item, str) else [parse_count(item, least)]
            if len(counts) + len(more) > MAX_LIST:
                raise InputError(f"A list holds at most {MAX_LIST:,} values; take a larger step.")
            counts += more
    if not counts:
        raise InputError("The list is empty; give at least one value.")
    return counts if len(counts) == len(set(counts)) else list(dict.fromkeys(counts))


def _split(text: str, usual_max: int) -> list[str]:
    """Split at commas, unless they may be thousands separators."""
    items = text.split(",")
    if re.fullmatch(_GROUPED, text):
        number = int("".join(items))
        if any(item.startswith("0") for item in items) or (number <= usual_max and number % KIB == 0):
            return [text]
        ambiguous = number <= usual_max and any(int(item).bit_count() > 1 for item in items)
    else:
        pairs = re.findall(r"(?<!\d)(?=(\d{1,3}),(\d{3})(?!\d))", text)
        ambiguous = any(low.startswith("0") or int(high + low) % KIB == 0 for high, low in pairs)
    if ambiguous:
        raise InputError(
            f"{quoted(text)} is ambiguous: a comma can separate thousands or values. Write numbers"
            " without commas, and for a list repeat the option or put a space after each comma."
        )
    return items


def _expand(item: str, least: int) -> Sequence[int]:
    start, dots, rest = item.partition("..")
    if not dots:
        return [parse_count(item, least)]
    stop, colon, step = rest.partition(":")
    first, last = parse_count(start), parse_count(stop)
    if first > last:
        raise InputError(f"{quoted(item)} runs backwards; put the smaller number first.")
    if colon:
        return range(first, last + 1, parse_count(step))
    doubled = [first << power for power in range((last // first).bit_length())]
    return doubled if doubled[-1] == last else [*doubled, last]


def format_bytes(size: float) -> str:
    """Binary units: 320 KiB, 2.50 MiB, 10.00 GiB."""
    power = min(max(int(abs(size)).bit_length() - 1, 0) // 10, 5)
    value, unit = size / KIB**power, ("B", "KiB", "MiB", "GiB", "TiB", "PiB")[power]
    is_round = power == 0 or (power < 3 and value >= 10 and value.is_integer())
    return f"{value:,.{0 if is_round else 2}f} {unit}"


def format_ratio(ratio: float) -> str:
    """8×, 3.9×, 1.25×."""
    return f"{round(ratio, 2 if ratio < 10 else 1):g}×"


def plural(count: int, noun: str) -> str:
    """1 layer, 80 layers."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(estimate: float) -> float:
    """Six significant digits, which is more than any estimate knows."""
    return float(f"{estimate:.6g}")


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)
