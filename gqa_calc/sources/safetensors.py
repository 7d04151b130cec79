from collections.abc import Iterator
from pathlib import Path

from gqa_calc.sources.location import Folder
from gqa_calc.sources.safetensors_header import INDEX, Tensor, header, read_tensors, shards

__all__ = ["INDEX", "header", "local_tensors", "shards"]


def local_tensors(folder: Path) -> Iterator[Tensor]:
    return read_tensors(Folder(folder))
