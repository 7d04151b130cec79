"""What tells rows apart, as a title where it is the same in all and as columns where it varies."""

from collections.abc import Callable, Sequence
from typing import Any

from rich.text import Text

from gqa_calc.output.console import Column, number, styled
from gqa_calc.units import plural

# Each axis's field, with its column's title and its words in the title when it does not vary
_AXES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "model": ("model", str),
    "seq": ("tokens", lambda seq: plural(seq, "token")),
    "batch": ("batch", lambda batch: f"batch {batch:,}"),
    "kv_dtype": ("cache", str),
    "weights": ("weights", lambda weights: f"{weights} weights" if weights else ""),
    "gpu": ("GPU", str),
    "engine": ("engine", lambda engine: engine or ""),
}


def split_axes(rows: Sequence[Any]) -> tuple[Text, list[Column[Any]]]:
    """A title of the axes that do not vary, and a column for each that does."""
    words, columns = [], []
    for field, (title, label) in _AXES.items():
        values = {getattr(row, field) for row in rows} if field in rows[0]._fields else set()
        if len(values) == 1:
            words.append(label(values.pop()))
        elif values:
            columns.append(
                field_column(title, field, _cell, left=not all(isinstance(v, int) for v in values))
            )
    layouts = set(map(short_layout, rows))
    if len(layouts) > 1 and "replicas" in rows[0]._fields:
        columns.append(Column("layout", short_layout, left=True))
    elif len(layouts) > 1:
        columns.append(field_column("tp", "tp", number))
    elif layouts != {"tp1"}:
        words.append(layouts.pop())
    return styled((" · ".join(filter(None, words)), "bold")), columns


def field_column(title: str, field: str, text: Callable[[Any], str], **settings: Any) -> Column[Any]:
    return Column(title, lambda row: text(getattr(row, field)), **settings)


def _cell(value: str | int | None) -> str:
    return value if isinstance(value, str) else number(value)


def groups_column(rows: Sequence[Any]) -> Column[Any]:
    """g, with a mark at the published model's own where there are others."""
    width = max(len(number(row.groups)) for row in rows)
    marks = {True: ""} if all(row.native for row in rows) else {True: " ▸ ", False: "   "}
    return Column("g", lambda row: marks[row.native] + number(row.groups).rjust(width))


def published(rows: Sequence[Any]) -> Callable[[Any], bool]:
    """Which rows to set in bold: the published model's, where there are others."""
    has_others = not all(row.native for row in rows)
    return lambda row: has_others and row.native


def _split(row: Any, gap: str) -> list[str]:
    sizes = [f"{name}{gap}{size}" for name in ("tp", "dp", "pp") if (size := getattr(row, name, 1)) > 1]
    return [*sizes, "ep"] if getattr(row, "ep", False) else sizes


def layout_words(row: Any) -> str:
    """2 replicas of tp 4, pp 2."""
    layout = ", ".join(_split(row, " ")) or "one GPU"
    return f"{row.replicas:,} replicas of {layout}" if row.replicas > 1 else layout


def short_layout(row: Any) -> str:
    """2 × tp4 pp2."""
    layout, replicas = " ".join(_split(row, "")) or "tp1", getattr(row, "replicas", 1)
    return f"{replicas:,} × {layout}" if replicas > 1 else layout
