"""A CSV or JSON Lines file of requests, streamed into a mix of lengths and a rate."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from gqa_calc.errors import InputError, either, quoted
from gqa_calc.serving.arrivals import Arrivals, Rates, unit_in_name
from gqa_calc.serving.mix import Mix
from gqa_calc.serving.reuse import Reuse
from gqa_calc.sources.files import reading
from gqa_calc.units import MAX_COUNT, MIB, format_bytes

MAX_LINE_CHARACTERS = 4 * MIB
MAX_TITLE_LINES = 30  # above the header

# Names are compared in lower case, without spaces and punctuation.
_COUNT = r"(?:tokens?(?:count)?|len(?:gth)?s?)"
_NAMES = {
    "input": rf"(?:num|usage)?(?:input|prompt|context|prefill|request){_COUNT}|tokens(?:in|prompt)|isl",
    "output": rf"(?:num|usage)?(?:output|completion|generat(?:ed|ion)|decode|response){_COUNT}"
    r"|tokens(?:out|completion)|osl",
    "time": r"(?:(?:arrival|start|request)?time(?:stamp)?|ts|arrival|arrivedat|created(?:at)?|datetime)"
    r"(?:utc|s|sec|seconds|ms|milliseconds|us|ns)?",
}
_BARE_NAMES = {"input": "input|prompt", "output": "output|completion", "time": "date"}  # if nothing is better
_MAY_BE_LATENCY = r"(?:request)?time(?:s|sec|seconds|ms|milliseconds|us|ns)?"
# Anthropic's and Bedrock's input_tokens leave these out. OpenAI's prompt_tokens do not.
_CACHED_INPUT, _UNCACHED_INPUT = (
    r"(?:usage)?cache(?:read|creation|write)(?:input)?tokens",
    r"(?:usage)?inputtokens",
)
_REQUEST_COUNT = r"(?:n|num|nummodel|total)?requests|requestcount"
_NO_COLUMNS = (
    "found no columns for the lengths of requests; name them input_tokens and output_tokens,"
    " in a CSV or JSON Lines file saved as UTF-8."
)

# A line's number, then its input, cached input, output, time and block hashes as they are written
Request = tuple[int, Any, Iterable[Any], Any, Any, Any]


class Trace(NamedTuple):
    mix: Mix
    requests: int
    too_long: int  # left out, as the engine would refuse them
    rates: Rates | None


class _Columns(NamedTuple):
    input: str
    output: str
    time: str | None
    date: str | None  # where it stands apart from the time
    cached: tuple[str, ...]  # parts of the prompt that are counted apart from the input

    @property
    def unit_seconds(self) -> float | None:
        """Of times that are numbers. Mooncake's, BurstGPT's and Vidur's traces are known by their names."""
        known = {"input_length": 1e-3, "Request tokens": 1, "num_prefill_tokens": 1}
        is_theirs = self.time in ("timestamp", "Timestamp", "arrived_at")
        return unit_in_name(self.time or "time") or (known.get(self.input) if is_theirs else None)


def read_trace(path: Path, *, longest: int | None = None, timed: bool = True) -> Trace:
    """Requests over `longest` tokens are left out. Times are read only if `timed`."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = _lines(file)
        head = list(islice(lines, MAX_TITLE_LINES + 1))
        if any("\0" in line for line in head):
            raise InputError("this is not text in UTF-8; in a spreadsheet, save it as CSV UTF-8.")
        start = "".join(line.strip()[:2] for line in head)
        if start.startswith("[{"):
            raise InputError("this is one JSON array; give each request a line, as `jq -c '.[]'` does.")
        is_json = start.startswith("{")
        columns, requests = _json_requests(head, lines) if is_json else _csv_requests(head, lines)
        arrivals = Arrivals(columns.unit_seconds) if timed and columns.time else None
        return _summarise(requests, arrivals, longest or 2 * MAX_COUNT)


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            limit = format_bytes(MAX_LINE_CHARACTERS)
            raise InputError(f"a line is over the limit of {limit}; give each request a line of its own.")
        yield line


def _find_columns(names: Iterable[str]) -> _Columns | None:
    plain = [(name, re.sub("[^a-z0-9]", "", name.lower())) for name in names if len(name) < 100]

    def matching(pattern: str) -> list[str]:
        return [name for name, letters in plain if re.fullmatch(pattern, letters)]

    found = {role: matching(_NAMES[role]) or matching(_BARE_NAMES[role]) for role in _NAMES}
    if not (found["input"] and found["output"]):
        return None
    for role in ("input", "output"):
        if len(found[role]) > 1:
            raise InputError(f"{either(map(quoted, found[role][:4]))} could be the {role}; keep one column.")
    if counts := matching(_REQUEST_COUNT):
        raise InputError(
            f"with its column {quoted(counts[0])}, each row is a sum of requests; export one row for each"
            " request, or give --rate, --input and --output."
        )
    time = min(found["time"], key=matching(_MAY_BE_LATENCY).__contains__, default=None)
    date = next((name for name in matching("date") if name != time), None)
    cached = matching(_CACHED_INPUT) if found["input"] == matching(_UNCACHED_INPUT) else []
    return _Columns(found["input"][0], found["output"][0], time, date, tuple(cached))


def _csv_requests(head: list[str], rest: Iterator[str]) -> tuple[_Columns, Iterator[Request]]:
    for index, line in enumerate(head):
        for delimiter in ",;\t|":
            header = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            if columns := _find_columns(header):
                rows = csv.reader(chain(head[index + 1 :], rest), delimiter=delimiter, skipinitialspace=True)
                return columns, _csv_rows(rows, header, columns, index + 1)
    raise InputError(_NO_COLUMNS)


def _csv_rows(rows: Any, header: list[str], columns: _Columns, lines_above: int) -> Iterator[Request]:
    input, output, time, date = (header.index(name) if name else None for name in columns[:4])
    cached = [header.index(name) for name in columns.cached]
    usual_limit = csv.field_size_limit(MAX_LINE_CHARACTERS)  # a column may hold the prompts' text
    try:
        for row in rows:
            line = lines_above + rows.line_num
            if len(row) != len(header):
                if any(row[len(header) :]):
                    raise InputError(
                        f"line {line} has more cells than the header; quote values that hold a comma."
                    )
                row += [""] * (len(header) - len(row))
            if (row[input].strip() or row[output].strip()) and row[output] != columns.output:
                moment = None if time is None else row[time]
                if date is not None and moment and len(moment) < 16:
                    moment = f"{row[date]} {moment}"
                yield line, row[input], cached and [row[each] for each in cached], row[output], moment, None
    except csv.Error as error:
        raise InputError(f"line {lines_above + rows.line_num}: {error}; check its quotes.") from None
    finally:
        csv.field_size_limit(usual_limit)


def _json_requests(head: list[str], rest: Iterator[str]) -> tuple[_Columns, Iterator[Request]]:
    records = _json_records(chain(head, rest))
    first = next(records)
    if not (columns := _find_columns(first[1])):
        raise InputError(_NO_COLUMNS)
    input, output, time, _, cached = columns
    return columns, (
        (
            line,
            record.get(input),
            map(record.get, cached),
            record.get(output),
            record.get(time),
            record.get("hash_ids"),
        )
        for line, record in chain([first], records)
    )


def _json_records(lines: Iterable[str]) -> Iterator[tuple[int, dict[Any, Any]]]:
    decode = json.JSONDecoder().raw_decode  # which spares each line two searches for white space
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        try:
            record, end = decode(line)
        except (ValueError, RecursionError):
            record, end = None, 0
        if end < len(line) or not isinstance(record, dict):
            raise InputError(f"line {number} is not a whole JSON object; give each request one line.")
        usage = record.get("usage")  # as OpenAI's API answers
        yield number, record | usage if isinstance(usage, dict) else record


def _tokens(cell: Any) -> int:
    """A count as a program or a spreadsheet writes it: 1024, 1024.0, 1,024, 1 024 or 1.024E+03."""
    if type(cell) is int and 0 <= cell <= MAX_COUNT:
        return cell
    text = str(cell).strip()
    if text.isdecimal() and len(text) < 10:
        return int(text)
    if re.fullmatch(r"\d{1,3}\.000", text):
        raise InputError(f"{quoted(text)} could be thousands or decimals; save counts as plain digits.")
    if re.fullmatch(r"(\d{1,9}|[1-9]\d{0,2}([,.'\u2019\s]\d{3}){1,2})([.,]00?)?", text):
        return int(re.sub(r"[.,]00?$|\D", "", text))
    if re.fullmatch(r"\d([.,]\d{1,9})?E\+0?\d", text):
        return round(float(text.replace(",", ".")))
    what = "a length is missing" if cell is None or not text else f"{quoted(cell)} is not a count of tokens"
    raise InputError(f"{what}; mend or remove that request.")


def _summarise(requests: Iterator[Request], arrivals: Arrivals | None, longest_allowed: int) -> Trace:
    count = too_long = longest = inputs = outputs = inputs_squared = outputs_squared = 0
    all_inputs = all_outputs = 0
    held = held_squared = 0.0  # a request's length and its square, summed over its decode steps
    reuse = Reuse()
    for line, input_cell, cached_cells, output_cell, moment, hashes in requests:
        try:
            input, output = _tokens(input_cell), _tokens(output_cell)
            for cell in cached_cells:
                input += _tokens(cell or 0)
            if input == all_inputs and output == all_outputs and count > 2:
                continue  # a spreadsheet's row of totals
            all_inputs, all_outputs = all_inputs + input, all_outputs + output
            input, output = input or 1, output or 1
            if input + output > longest_allowed:
                too_long += 1
                continue
            if arrivals:
                arrivals.add(moment)
            if hashes is not None:
                reuse.add(hashes, input)
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
        count += 1
        inputs += input
        outputs += output
        inputs_squared += input * input
        outputs_squared += output * output
        held += output * (input + output / 2)
        held_squared += output * (input * (input + output) + output * output / 3)
        if input + output > longest:
            longest = input + output
    if not count:
        raise InputError(
            "every request is longer than --seq; raise it." if too_long else "it has no requests."
        )
    mix = Mix(
        input=inputs / count,
        input_variance=(count * inputs_squared - inputs**2) / count**2,
        output=outputs / count,
        output_variance=(count * outputs_squared - outputs**2) / count**2,
        resident=held / outputs,
        resident_variance=max(held_squared / outputs - (held / outputs) ** 2, 0),
        longest=longest,
        prefix=min(reuse.prefix, inputs // count - 1),
        reuse=reuse.beyond_prefix(inputs / count),
    )
    return Trace(mix, count, too_long, arrivals.rates() if arrivals else None)
