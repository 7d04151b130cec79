"""Text and tables for people: readable at 80 columns, in a pipe, without colour and without UTF-8."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TextIO, TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Row = TypeVar("Row")
MAX_TABLE_ROWS = 300
_GAP = "  "  # between columns
_EIGHTHS = " ▏▎▍▌▋▊▉"
_ASCII = str.maketrans("×·▸÷–█▓▒░" + _EIGHTHS, "x|>/-#=+." + " ...####")


def printable(text: str) -> str:
    """Users' text without the control characters that would move the cursor or break a line."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def styled(*pieces: str | tuple[str, str]) -> Text:
    """Pieces of text, each perhaps with a style. None is ever read as markup."""
    pairs = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
    return Text.assemble(*((printable(text), style) for text, style in pairs))


def _write(stream: TextIO, item: str | Text, *, wrap: bool = True) -> None:
    console = Console(file=stream, highlight=False, emoji=False)
    text = styled(item) if isinstance(item, str) else item
    stays_whole = not wrap or text.no_wrap or any(len(word) > console.width for word in text.plain.split())
    with console.capture() as capture:
        console.print(text, soft_wrap=stays_whole)
    lines = "".join(line.rstrip() + "\n" for line in capture.get().split("\n")[:-1])
    stream.write(lines if console.encoding.startswith("utf") else lines.translate(_ASCII))


def show(*items: str | Text, wrap: bool = True) -> None:
    for item in items:
        _write(sys.stdout, item, wrap=wrap)


def note(text: str, style: str = "dim") -> None:
    """A line on stderr, left whole in a log so that it can be searched."""
    with suppress(OSError):  # it is only to keep the order; the command reports it as it ends
        sys.stdout.flush()
    _write(sys.stderr, styled((text, style)), wrap=sys.stderr.isatty())


def bar(share: float, cells: int = 16) -> str:
    whole, eighths = divmod(max(round(share * cells * 8), share > 0), 8)
    return "█" * whole + _EIGHTHS[eighths].strip()


class Column(NamedTuple, Generic[Row]):
    title: str
    cell: Callable[[Row], str]
    left: bool = False
    spare: int = 0  # above 0, it is dropped where the table would not fit, the highest first
    style: str = ""


def table(
    columns: Sequence[Column[Row]], rows: Sequence[Row], bold: Callable[[Row], bool] | None = None
) -> Text:
    """One that is too wide without its spare columns overflows; no number is ever cut."""
    height = max(column.title.count("\n") for column in columns) + 1
    filled = [(column, _cells(column, rows, height)) for column in columns]
    room = Console().width + len(_GAP)
    while sum(len(_GAP) + cell_len(cells[0]) for _, cells in filled) > room:
        sparest = max(filled, key=lambda pair: pair[0].spare)
        if not sparest[0].spare:
            break
        filled.remove(sparest)
    titles = [_GAP.join(cells[index] for _, cells in filled) for index in range(height)]
    lines = [Text(title, "dim") for title in titles if title.strip()]
    for index, row in enumerate(rows, height):
        line = Text(_GAP, "bold" if bold and bold(row) else "")
        lines.append(line.join(Text(cells[index], column.style) for column, cells in filled))
    return Text("\n", no_wrap=True).join(lines)


def _cells(column: Column[Row], rows: Sequence[Row], title_lines: int) -> list[str]:
    """Its title's lines and then its cells, all of one width."""
    title = column.title.split("\n")
    cells = [""] * (title_lines - len(title)) + title + [printable(column.cell(row)) for row in rows]
    width = max(map(cell_len, cells))
    pads = [" " * (width - cell_len(cell)) for cell in cells]
    return [cell + pad if column.left else pad + cell for cell, pad in zip(cells, pads, strict=True)]


def tables(
    axes: Sequence[Column[Row]],
    columns: Sequence[Column[Row]],
    rows: Sequence[Row],
    bold: Callable[[Row], bool] | None = None,
    heading: str = "",
) -> Iterator[Text]:
    """One table; or, where that is too wide without its spare columns, one for each value of an axis."""
    whole = table([*axes, *columns], rows, bold)
    if not axes or max(map(cell_len, whole.plain.split("\n"))) <= Console().width:
        if heading:
            yield styled((heading.removeprefix(" · "), "underline"))
        yield whole
        return
    axis = min(axes, key=lambda each: not each.left)  # names before numbers
    others = [each for each in axes if each is not axis]
    for index, value in enumerate(dict.fromkeys(map(axis.cell, rows))):
        if index:
            yield Text()
        own = [row for row in rows if axis.cell(row) == value]
        yield from tables(others, columns, own, bold, f"{heading} · {axis.title} {value}")


def number(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def rate(value: float | None) -> str:
    return "–" if value is None else f"{value:,.{0 if value >= 100 else 1}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return (
        f"{seconds * 1e6:.1f} us" if seconds < 1e-4 else f"{seconds * 1e3:,.{2 if seconds < 0.01 else 1}f} ms"
    )
