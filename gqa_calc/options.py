"""Reading options, as they are typed or as Python passes them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gqa_calc.errors import InputError
from gqa_calc.units import Counts, parse_counts

_USUAL_MAX = {"seq": 20_000_000, "batch": 9_999}


@contextmanager
def option(name: str) -> Iterator[None]:
    """Say which option a refusal is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"--{name}: {error}") from None


def counts(name: str, values: Counts) -> list[int]:
    with option(name):
        return parse_counts(values, _USUAL_MAX.get(name, 999))


def words(values: str | Iterable[str]) -> list[str]:
    """Read `bf16,fp8`, or several such lists, without repeats."""
    lists = [values] if isinstance(values, str) else values
    return list(dict.fromkeys(word.strip() for text in lists for word in text.split(",")))


def is_auto(tp: Counts) -> bool:
    """Whether `--tp` asks for the smallest layout that fits."""
    texts = [tp] if isinstance(tp, str) else tp if isinstance(tp, list | tuple) else []
    asked = words(str(text).lower() for text in texts)
    if "auto" in asked and len(asked) > 1:
        raise InputError("--tp auto cannot be part of a list; give either auto or numbers.")
    return asked == ["auto"]
