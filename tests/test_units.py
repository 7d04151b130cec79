from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError, units
from gqa_calc.options import counts
from gqa_calc.units import MAX_COUNT, format_bytes, parse_count, parse_counts, parse_size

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
        ("1.25e3", [1250]),
        ("1.000k", [1024]),
        ("4096M", [2**32]),
        ("8..8", [8]),
        ("1..2:1", [1, 2]),
        ("64,128,256", [64, 128, 256]),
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
        ("4294967297", "out of range"),
        ("4k,32,768", "ambiguous"),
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
    for text in ("40", "40G", "1,5 GiB"):
        with pytest.raises(InputError, match="with a unit"):
            parse_size(text)


def test_bytes_are_shown_in_binary_units():
    sizes = {0: "0 B", 1023: "1,023 B", 327_680: "320 KiB", 5 << 19: "2.50 MiB", 10 << 30: "10.00 GiB"}
    sizes |= {1024: "1.00 KiB", 10 << 20: "10 MiB", 21 << 19: "10.50 MiB", 2**60: "1,024.00 PiB"}
    assert {size: format_bytes(size) for size in sizes} == sizes


@pytest.mark.parametrize(
    ("function", "results"),
    [
        (units.parse_parameters, {"1000": 1e3, "350k": 35e4, "135M": 135e6, "8.03B": 803e7, "1T": 1e12}),
        (units.parse_size, {"0 B": 0, "1 kB": 1e3, "2 TB": 2e12, "1,024 GiB": 2**40}),
        (units.parse_bandwidth, {"3,350 GB/s": 335e10, "1 GiB/s": 2**30}),
        (units.parse_flops, {"500 GFLOPS": 5e11, "989 TFLOP/s": 989e12, "2.25 PFLOPS": 225e13}),
        (units.without_commas, {"15,552": "15552", "128,256": "128,256", "96,160": "96,160", "1,2": "1,2"}),
        (units.format_ratio, {8: "8×", 1.254: "1.25×", 9.876: "9.88×", 10.26: "10.3×"}),
    ],
)
def test_each_kind_of_quantity(function, results):
    assert {given: function(given) for given in results} == results


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (units.parse_parameters, "999", "too few"),
        (units.parse_parameters, "1", "too few"),
        (units.parse_size, "40,141GiB", "reads as a list"),
        (units.parse_size, "1048576 TiB", "out of range"),
    ],
)
def test_bad_quantities_name_their_cause(parse, text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)
