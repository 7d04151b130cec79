import json
import tracemalloc
from contextlib import suppress
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError
from gqa_calc.serving.trace import MAX_LINE_CHARACTERS, read_trace

CLEAN = """TIMESTAMP,ContextTokens,GeneratedTokens
2023-11-16 18:15:40.0000000,1024,100
2023-11-16 18:15:45.0000000,200,300
2023-11-16 18:15:50.0000000,576,200
"""


def test_lengths_and_rate(write):
    mix, requests, _, rates = read_trace(write("trace.csv", CLEAN))
    assert (requests, mix.input, mix.output, mix.longest, rates.mean) == (3, 600, 200, 1124, 2 / 10)
    assert mix.resident == pytest.approx((100 * 1074 + 300 * 350 + 200 * 676) / 600)
    assert mix.input_variance == pytest.approx((424**2 + 400**2 + 24**2) / 3)


def _lines(*records):
    return "\n".join(map(json.dumps, records))


def _cached(tokens):
    return {"cache_read_input_tokens": tokens - 100, "cache_creation_input_tokens": 100}


_ROWS = ((40, 1024, 100), (45, 200, 300), (50, 576, 200))
SAVED = {
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "exponents": CLEAN.replace(",1024,", ",1.024E+03,"),
    "tabs": CLEAN.replace(",", "\t"),
    "titles, blanks and totals": "Requests, November\n\n"
    + CLEAN.replace(",100\n", ",100\n,,\n")
    + "Total,1800,600",
    "two files joined": CLEAN.replace(",100\n", ",100\n" + CLEAN.split("\n")[0] + "\n"),
    "German": "sep=;\nZeit (x);Timestamp;Input Tokens;Output Tokens\nä;16.11.2023 18:15:40;1.024;100,00\n"
    "ö;16.11.2023 18:15:45;200;300\nü;16.11.2023 18:15:50;576;200".encode("cp1252"),
    "American": 'Date,Time,Prompt tokens,Completion tokens\n11/16/2023,11:59:55 PM,"1,024",100\n'
    "11/17/2023,12:00:00 AM,200.0,300\n11/17/2023,12:00:05 AM,576,200",
    "newest first": "time_ms, isl, osl\n10000, 576, 200\n5000, 200, 300\n0, 1024, 100",
    "with text": 'prompt,prompt_tokens,output,output_len,created\n"a,\nb",1024,x,100,1700000040\n'
    "c,200,y,300,1700000045\nd,576,z,200,1700000050",
    "Mooncake": _lines(
        *({"timestamp": 1000 * t, "input_length": i, "output_length": o} for t, i, o in _ROWS)
    ),
    "OpenAI": _lines(
        *(
            {"created": 1700000000 + t, "usage": {"prompt_tokens": i, "completion_tokens": o}}
            for t, i, o in _ROWS
        )
    ),
    "Anthropic": _lines(
        *(
            {"ts": 1700000000 + t, "usage": {"input_tokens": 20, "output_tokens": o, **_cached(i - 20)}}
            for t, i, o in _ROWS
        )
    ),
    "LiteLLM": _lines(
        *(
            {"ts": 1700000000 + t, "prompt_tokens": i, "completion_tokens": o, **_cached(i)}
            for t, i, o in _ROWS
        )
    ),
    "cached apart": "time_s,Input tokens,Cache read tokens,Output tokens\n"
    "0,24,1000,100\n5,200,,300\n10,76,500,200",
    "a latency first": "time_ms,created_at,tokens_prompt,tokens_completion\n"
    + "".join(f"{o * 9},{1700000000 + t},{i},{o}\n" for t, i, o in _ROWS),
    "zones": "time,input,output\n2023-11-16T18:15:40Z,1024,100\n2023-11-16T19:15:45+01:00,200,300\n"
    "2023-11-16T13:15:50-05:00,576,200",
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(how, write):
    saved, clean = read_trace(write("saved", SAVED[how])), read_trace(write("clean.csv", CLEAN))
    assert astuple(saved.mix)[:-1] == pytest.approx(astuple(clean.mix)[:-1])
    assert saved[1:] == clean[1:]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no columns"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("input,output\n", "no requests"),
        ("input,output\n5,6\n7,\n", "line 3: a length is missing"),
        ("input,output\n-5,6\n", "not a count"),
        ("input,output\n1,024,6\n", "more cells"),
        ("input,output\n2.000,6\n", "thousands or decimals"),
        ("input_tokens,prompt_tokens,output\n1,2,3\n", "keep one"),
        ("time,input,output\n0,5,6\n9,5,6\n", "has no unit"),
        ("time,input,output\n15:46.7,5,6\n", "not a whole date"),
        ("time,input,output\n1/2/2024 10:00,5,6\n1/3/2024 10:00,5,6\n", "day or the month"),
        ("time,input,output\n23:59:58,5,6\n00:00:01,5,6\n", "line 3: .* pass midnight"),
        ("time,input,output\n1700000000,5,6\n0,5,6\n", "a year apart"),
        ("start_time,num_model_requests,input_tokens,output_tokens\n1700000000,30,5,6\n", "sum of requests"),
        ("time_s,input,output\n3,5,6\n3,5,6\n", "same time"),
        ('{"input": 5, "output": 6}\n{"input": 5', "line 2"),
        ('{"input": 5, "output": 6}\n' + "[" * 100_000, "line 2"),
        ('{"input": 5000, "output": 6, "hash_ids": [1]}', "each 512 tokens"),
        ('[\n {"input": 5, "output": 6}\n]', "one JSON array"),
        ("x" * MAX_LINE_CHARACTERS, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_cause(text, cause, write):
    with pytest.raises(InputError, match=cause):
        read_trace(write("trace", text))


def test_times_are_not_read_where_a_rate_is_given(write):
    assert read_trace(write("trace", "time,input,output\nsoon,5,6\n"), timed=False).rates is None


def test_the_busiest_minute_and_requests_that_are_too_long(write):
    times = [*range(0, 60, 10), *range(60, 120), 600]
    text = "time_s,input,output\n" + "".join(f"{time},10,10\n" for time in times) + "5,5000,10"
    trace = read_trace(write("trace", text), longest=4096)
    assert (trace.rates, trace.too_long, trace.mix.longest) == ((66 / 600, 1), 1, 20)


def test_a_block_is_reused_only_within_the_cache_s_reach(write):
    """All share block 0. The last request continues the first, after three other blocks have been used."""
    blocks = ([0, 1, 2, 90], [0, 3, 4, 91], [0, 5, 92], [0, 1, 2, 6, 93])
    text = _lines(
        *({"input_length": 512 * len(ids) - 12, "output_length": 9, "hash_ids": ids} for ids in blocks)
    )
    mix = read_trace(write("trace", text)).mix
    assert mix.cached(5 * 512) == mix.prefix == 512
    assert mix.cached(6 * 512) == 512 * (3 + 2) / 4  # block 0 three times, and blocks 1 and 2 once


def test_memory_does_not_grow_with_the_requests(write):
    path = write("trace", "time_s,input,output\n" + "".join(f"{n / 9},{n % 977},50\n" for n in range(20_000)))
    tracemalloc.start()
    read_trace(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


_PIECES = [
    "input",
    "output",
    "time_s",
    "time",
    ",",
    ";",
    "\n",
    "\r",
    '"',
    "1",
    "0",
    "9" * 30,
    ":",
    "/",
    "-",
    "\0",
    "²",
]
_VALUES = st.recursive(st.none() | st.integers() | st.floats() | st.text(max_size=9), st.lists, max_leaves=4)


@given(st.sampled_from(["", "time,input,output\n", CLEAN]), st.lists(st.sampled_from(_PIECES)).map("".join))
def test_any_text_is_read_or_refused(write, start, rest):
    with suppress(InputError):
        assert read_trace(write("trace", start + rest)).mix.input >= 1


@given(st.lists(st.fixed_dictionaries({"input": st.integers(0, 600), "output": st.just(5) | _VALUES},
                                      optional={"time_s": _VALUES, "hash_ids": _VALUES})))  # fmt: skip
def test_any_records_are_read_or_refused(write, records):
    with suppress(InputError):
        assert read_trace(write("trace", _lines(*records))).mix.input >= 1
