from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError
from gqa_calc.options import counts
from gqa_calc.units import MAX_COUNT, format_bytes, parse_count, parse_counts, parse_parameters, parse_size

NEARLY_NUMBERS = st.lists(
    st.sampled_from([*"0019,.:kKMe_- ", "..", "096", "GiB", "GB", "²", "٣", "9" * 30]), max_size=9
).map("".join)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("4096", [4096]),
        ("4,096", [4096]),
        ("131,072", [131_072]),
        ("32,768", [32_768]),
        ("100,000", [100_000]),
        (" 128K ", [131_072]),
        ("1.5k", [1536]),
        ("1M", [2**20]),
        ("4k,32k", [4096, 32_768]),
        ("128,256", [128, 256]),
        ("100, 200", [100, 200]),
        ("1k..8k", [1024, 2048, 4096, 8192]),
        ("1k..3k", [1024, 2048, 3072]),
        ("1..7:3", [1, 4, 7]),
        (["4k", "1,2", 4096], [4096, 1, 2]),
        (range(1, 3), [1, 2]),
    ],
)
def test_lists(text, values):
    assert counts("seq", text) == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4,096,8,192", "ambiguous"),
        ("1,500", "ambiguous"),
        ("1k..4,096", "ambiguous"),
        ("4.096", "not a whole number"),
        ("1.5", "not a whole number"),
        ("-1", "not a whole number"),
        ("4k,", "not a whole number"),
        ("0", "out of range"),
        ("1e99", "out of range"),
        ("8k..1k", "backwards"),
        ("1..9:0", "out of range"),
        ("1..4000M:1", "at most 2,000,000"),
        ([], "empty"),
        (True, "not a whole number"),
    ],
)
def test_bad_lists_name_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        counts("seq", text)


@given(st.integers(1, MAX_COUNT))
def test_a_number_with_separators_is_that_number_or_refused(number):
    assert parse_count(f"{number:,}") == number
    if any(group.startswith("0") for group in f"{number:,}".split(",")):
        assert parse_counts(f"{number:,}") == [number]


@given(st.one_of(NEARLY_NUMBERS, st.text(max_size=12)))
def test_any_text_is_read_or_refused(text):
    with suppress(InputError):
        assert all(type(count) is int and 1 <= count <= MAX_COUNT for count in parse_counts(text))
    with suppress(InputError):
        assert 0 <= parse_size(text) < 2**60


def test_sizes_need_a_unit_and_gb_is_not_gib():
    assert [parse_size(text) for text in ("40GB", "40 gib", "1.5 MiB")] == [40 * 10**9, 40 << 30, 3 << 19]
    assert parse_parameters("8.03B") == 8_030_000_000
    for text in ("40", "40G", "1,5 GiB"):
        with pytest.raises(InputError, match="with a unit"):
            parse_size(text)


def test_bytes_are_shown_in_binary_units():
    sizes = {0: "0 B", 1023: "1,023 B", 327_680: "320 KiB", 5 << 19: "2.50 MiB", 10 << 30: "10.00 GiB"}
    assert {size: format_bytes(size) for size in sizes} == sizes
