"""A checkpoint's tensors, from its safetensors headers alone."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.sources.files import MAX_JSON_BYTES, parse_json, read_json
from gqa_calc.sources.location import Folder, Location

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"


class Tensor(NamedTuple):
    name: str
    values: int
    size_bytes: int
    dtype: str = ""


def read_tensors(location: Location) -> Iterator[Tensor]:
    """Nothing, unless every shard is there: a folder may hold the config and the index alone."""
    names, files = _shard_names(location), location.files
    if not all(name in files for name in names):
        return
    for shard, entries in zip(names, location.read_each(names, _read_header), strict=True):
        try:
            for name, entry in entries.items():
                start, end = map(int, entry["data_offsets"])
                yield Tensor(name, prod(map(int, entry["shape"])), end - start, str(entry.get("dtype", "")))
        except (KeyError, TypeError, ValueError, OverflowError):
            raise InputError(
                f"{location.source(shard)}: the header is corrupt; download the file again."
            ) from None


def shards(folder: Path) -> list[Path]:
    return [folder / name for name in _shard_names(Folder(folder))]


def header(path: Path) -> dict[str, Any]:
    return Folder(path.parent).read(path.name, _read_header)


def _shard_names(location: Location) -> list[str]:
    """The files that transformers would load: the single one, or else those that the index names."""
    if SINGLE in location.files:
        return [SINGLE]
    return list(location.read(INDEX, _read_index)["shards"]) if INDEX in location.files else []


def _read_index(stream: BinaryIO) -> dict[str, Any]:
    names = read_json(stream).get("weight_map")
    if not isinstance(names, dict) or not all(
        isinstance(n, str) and Path(n).name == n for n in names.values()
    ):
        raise InputError("weight_map must name a file in this folder for each tensor; download it again.")
    return {"shards": sorted(set(names.values()))}


def _read_header(stream: BinaryIO) -> dict[str, Any]:
    length = int.from_bytes(stream.read(8), "little")
    if not 2 <= length <= MAX_JSON_BYTES:
        raise InputError("this is not a safetensors file (a Git LFS pointer, perhaps); download it again.")
    return {name: entry for name, entry in parse_json(stream.read(length)).items() if name != "__metadata__"}
