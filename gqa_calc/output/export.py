"""CSV and JSON from the same records, written as they are computed."""

import csv
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

_CHUNK_ROWS = 2000


def _chunks(rows: Iterable[Any], written: Callable[[int], object]) -> Iterator[list[Any]]:
    stream, count = iter(rows), 0
    while chunk := list(islice(stream, _CHUNK_ROWS)):
        yield chunk
        count += len(chunk)
        written(count)


def write_csv(
    rows: Iterable[Any], file: TextIO, names: Collection[str], written: Callable[[int], object]
) -> None:
    """`names` is the users' text in these rows. A spreadsheet must not take any of it for a formula."""
    as_text = {name: "'" + name for name in names if name.lstrip().startswith(("=", "+", "-", "@"))}
    writer = csv.writer(file, lineterminator="\n")
    for index, chunk in enumerate(_chunks(rows, written)):
        if index == 0:
            writer.writerow(chunk[0]._fields)
        writer.writerows(([as_text.get(cell, cell) for cell in row] for row in chunk) if as_text else chunk)


def write_json(rows: Iterable[Any], file: TextIO, written: Callable[[int], object]) -> None:
    """A list with one record on each line."""
    for index, chunk in enumerate(_chunks(rows, written)):
        file.write((",\n" if index else "[\n") + ",\n".join(json.dumps(row._asdict()) for row in chunk))
    file.write("\n]\n")
