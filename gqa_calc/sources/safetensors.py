"""A checkpoint's exact weight bytes, from its safetensors headers alone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.model import Model
from gqa_calc.sources.files import MAX_JSON_BYTES, parse_json, read_json, reading
from gqa_calc.sources.hub import Repo
from gqa_calc.sources.tensor_roles import weights_of

INDEX = "model.safetensors.index.json"


class Tensor(NamedTuple):
    name: str
    values: int
    size_bytes: int


def shards(folder: Path) -> list[Path]:
    """The files that transformers would load: the single one, or else those that the index names."""
    if (folder / "model.safetensors").is_file() or not (folder / INDEX).exists():
        return list(folder.glob("model.safetensors"))
    with reading(folder / INDEX):
        names = read_json(folder / INDEX).get("weight_map")
        if not isinstance(names, dict) or not all(
            isinstance(n, str) and Path(n).name == n for n in names.values()
        ):
            raise InputError("weight_map must name a file in this folder for each tensor; download it again.")
    return [folder / name for name in sorted(set(names.values()))]


def header(path: Path) -> dict[str, Any]:
    with reading(path), path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if not 2 <= length <= MAX_JSON_BYTES:
            raise InputError(
                "this is not a safetensors file (a Git LFS pointer, perhaps); download it again."
            )
        return {
            name: entry for name, entry in parse_json(file.read(length)).items() if name != "__metadata__"
        }


def local_tensors(folder: Path) -> Iterator[Tensor]:
    """Nothing, unless every shard is there: a folder may hold the config and the index alone."""
    paths = shards(folder)
    for path in paths if all(path.exists() for path in paths) else []:
        for name, entry in header(path).items():
            try:
                start, end = map(int, entry["data_offsets"])
                yield Tensor(name, prod(map(int, entry["shape"])), end - start)
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{path}: the header is corrupt; download the file again.") from None


def hub_tensors(repo: Repo) -> Iterator[Tensor]:
    """Nothing where the hub cannot be reached or has no safetensors, which leaves the config's estimate."""
    from huggingface_hub import errors, get_safetensors_metadata
    from huggingface_hub.utils import httpx

    try:
        files = get_safetensors_metadata(repo.id, revision=repo.revision, timeout=10).files_metadata
    except (errors.NotASafetensorsRepoError, errors.SafetensorsParsingError, httpx.HTTPError, OSError):
        return
    for file in files.values():
        for name, info in file.tensors.items():
            yield Tensor(name, info.parameter_count, info.data_offsets[1] - info.data_offsets[0])


def with_exact_weights(model: Model, tensors: Iterable[Tensor], experts: dict[str, int]) -> Model:
    """Take the bytes that an engine loads: without prediction layers, masks or a tied head's copy."""
    weights = weights_of(list(tensors), model, experts)
    return replace(model, weights=weights) if weights else model
