"""Options. Each is one field of a frozen record, which says how it is read and what `--help` shows for it.

The command line and the Python API both take what was typed, and `parse` it once.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field, fields
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from gqa_calc.errors import InputError, either, quoted
from gqa_calc.units import Count, Counts, parse_counts

Typed = Mapping[str, Any]  # options by name, as text or as Python values

# Past these, digits with commas are a list of values and not one number
_USUAL_MAX = {"seq": 20_000_000, "batch": 9_999}


class Option(NamedTuple):
    parse: Callable[[Any], Any]
    metavar: str | None  # None for a flag
    help: str
    panel: str | None = None
    many: bool = False  # it takes a list, and may be repeated
    choices: Callable[[], Iterable[str]] | None = None  # for shell completion


def declare(default: Any, parse: Callable[[Any], Any], metavar: str, help: str, **more: Any) -> Any:
    """A dataclass field that is an option."""
    return field(default=default, metadata={"option": Option(parse, metavar, help, **more)})


def declare_flag(help: str, panel: str) -> Any:
    return field(default=False, metadata={"option": Option(_flag, None, help, panel)})


@cache
def options_of(record: type) -> dict[str, Option]:
    return {each.name: each.metadata["option"] for each in fields(record) if "option" in each.metadata}


def parse(record: type, typed: Typed) -> dict[str, Any]:
    """The values of those of a record's options that were given."""
    values = {}
    for name, declared in options_of(record).items():
        if typed.get(name) is not None:
            with option(name):
                values[name] = declared.parse(typed[name])
    return values


def combinations(record: type, typed: Typed) -> list[dict[str, Any]]:
    """As `parse`, for a record that holds one value of each list: its arguments, for every combination."""
    values, declared = parse(record, typed), options_of(record)
    lists = [value if declared[name].many else [value] for name, value in values.items()]
    if not all(lists):
        raise InputError("A list is empty; give each option at least one value.")
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*lists)]


def check_names(function: str, typed: Typed, *records: type) -> None:
    """Refuse an unknown keyword argument, as Python does."""
    for name in typed:
        if not any(name in options_of(record) for record in records):
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")


def spelled(name: str) -> str:
    """A field's name on the command line."""
    return "--" + name.replace("_", "-")


@contextmanager
def option(name: str) -> Iterator[None]:
    """Say which option a refusal is about."""
    try:
        yield
    except InputError as error:
        named = str(error).startswith("--")
        raise InputError(str(error) if named else f"{spelled(name)}: {error}") from None


def counts(name: str, values: Counts) -> list[int]:
    with option(name):
        return parse_counts(values, _USUAL_MAX.get(name, 999))


def counts_or_words(name: str, values: Counts, allowed: tuple[str, ...]) -> list[int | str]:
    """A list of numbers that may also hold some words, such as `native,4,1`."""
    found: list[int | str] = []
    for item in listed(values):
        names = words(item.lower()) if isinstance(item, str) else []
        found += [word for word in names if word in allowed]
        numbers = [word for word in names if word not in allowed] if names else [item]
        found += counts(name, numbers) if numbers else []
    if not found:
        raise InputError(f"The list is empty; give numbers, or {either(allowed)}.")
    return list(dict.fromkeys(found))


def one_count(value: Count, usual_max: int = 999, least: int = 1) -> int:
    """One number, where 128,256 must not pass for one. Past `usual_max`, commas separate values."""
    if isinstance(value, str) and usual_max > 999 and re.fullmatch(r"\d,\d{3}", value.strip()):
        value = value.replace(",", "")  # nobody compares 1 token with 500
    first, *others = parse_counts([value], usual_max, least)
    if others:
        raise InputError(f"{quoted(value)} is a list, and this option takes one number; give one at a time.")
    return first


def one_length(value: Count) -> int:
    """One number of tokens, or of values in a vector, such as 4,096."""
    return one_count(value, _USUAL_MAX["seq"])


def share(value: float | str) -> float:
    text = str(value).strip()
    with suppress(ValueError):
        if 0 < (number := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return number
    raise InputError(f"{quoted(value)} is not a share of memory; give one such as 0.9 or 90%.")


def _flag(value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{quoted(value)} is not True or False.")
    return bool(value)


def listed(values: Any) -> list[Any]:
    """One value or an iterable of them, as a list."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def words(values: str | Iterable[str]) -> list[str]:
    """Read `bf16,fp8`, or several such lists, without repeats."""
    return list(dict.fromkeys(word.strip() for text in listed(values) for word in text.split(",")))
