"""The table in presets/gpus.csv, and the names that people type for its rows."""

import csv
import re
from functools import cache
from typing import NamedTuple

from gqa_calc.errors import InputError, either, quoted
from gqa_calc.sources import presets

Row = dict[str, str]

SHORT_FORMS = {
    "a100": "a100-80gb-sxm",
    "a100-40gb": "a100-40gb-sxm",
    "a100-80gb": "a100-80gb-sxm",
    "h100": "h100-sxm",
    "h100-80gb": "h100-sxm",
    "h20-3e": "h20-141gb",
    "h200-sxm": "h200",
    "v100": "v100-sxm2-32gb",
    "v100-32gb": "v100-sxm2-32gb",
    "gb10": "dgx-spark",
    "spark": "dgx-spark",
    "ryzen-ai-max+395": "strix-halo-128gb",
    "rtx-pro-6000": "rtx-pro-6000-workstation",
    "ai-pro-r9700": "r9700",
}

# Words of a product's name that tell no two rows apart.
_FILLER = (
    r"\b(nvidia|geforce|tesla|amd|radeon|instinct|intel|apple|mac ?(book)? ?(air|pro|mini|studio)?"
    r"|blackwell|edition|generation|graphics|hbm\de?|gpu|r|tm)\b|\b(rtx|rx|arc)"
)
_SIZE = r"\b(\d{1,4}) ?(?:gi?b|g)\b"
_CORES = r"\b(\d{1,3}) ?(?:cores?|c)\b"


class _Name(NamedTuple):
    product: str
    gb: str | None
    cores: str | None

    @classmethod
    def parse(cls, text: str) -> "_Name":
        words = re.sub(r"[\s()._™®-]+", " ", text.lower())
        words = re.sub(r"(?<=[a-z])(?=\d+gi?b\b)", " ", words)  # 4060ti16gb
        gb, cores = re.search(_SIZE, words), re.search(_CORES, words)
        product = re.sub(f"{_FILLER}|{_SIZE}|{_CORES}| ", "", words)
        return cls(re.sub(r"sxm\d", "sxm", product), gb and gb[1], cores and cores[1])


@cache
def rows() -> dict[str, Row]:
    with (presets.FOLDER / "gpus.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def names() -> list[str]:
    return [*rows(), *SHORT_FORMS]


def find(text: str) -> Row | None:
    """The row of this name, however it is spelt. A product sold in several sizes asks which."""
    if row := rows().get(SHORT_FORMS.get(text, text)):
        return row
    typed = _Name.parse(text)
    if typed.gb and not typed.product:
        sized = [name for name, row in rows().items() if row["sold_gb"] == typed.gb]
        such_as = f", such as {either(sized[:8])}" if sized else ""
        raise InputError(f"{quoted(text)} is a size, and speed depends on the device; name one{such_as}.")
    known = {name: _Name.parse(name) for name in names()}
    if exact := [name for name, parsed in known.items() if parsed == typed]:
        return find(exact[0])
    versions = {SHORT_FORMS.get(name, name) for name, each in known.items() if each.product == typed.product}
    matches = [
        name
        for name, row in rows().items()
        if name in versions
        and typed.gb in (None, row["sold_gb"])
        and (typed.cores == known[name].cores or None in (typed.cores, known[name].cores))
    ]
    if len(matches) == 1:
        return rows()[matches[0]]
    if matches:
        raise InputError(f"{quoted(text)} is sold in several sizes; give {either(matches)}.")
    if versions:
        listed = either(name for name in rows() if name in versions)
        raise InputError(f"{quoted(text)} has no preset of that size; give {listed}, or a YAML file.")
    return None
