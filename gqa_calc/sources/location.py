"""Where a model's files are. A location lists and opens them, so a reader needs only a seekable stream."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from gqa_calc.sources.files import MAX_JSON_BYTES, read_bytes, reading

Reader = Callable[[BinaryIO], dict[str, Any]]  # what it returns must be fit for JSON, so that it can be kept


class Location(ABC):
    """A folder, a repository on the hub, or a model in Ollama's store. Files go by their relative paths."""

    file: str | None = None  # the one that the user named

    @property
    @abstractmethod
    def files(self) -> Mapping[str, int]:
        """Each file's size in bytes."""

    @property
    def brings_projector(self) -> bool:
        """Whether an engine that is given a GGUF model from here also loads its mmproj, unasked."""
        return False

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def source(self, name: str) -> str:
        """What a user would type for this file."""

    def read(self, name: str, reader: Reader) -> dict[str, Any]:
        with reading(self.source(name)), self.open(name) as stream:
            return reader(stream)

    def read_each(self, names: Iterable[str], reader: Reader) -> list[dict[str, Any]]:
        return [self.read(name, reader) for name in names]


@dataclass(frozen=True)
class Folder(Location):
    path: Path
    file: str | None = None

    @cached_property
    def files(self) -> Mapping[str, int]:
        """Its own files, and the GGUF files one level down, where publishers put splits."""
        with reading(self.path):
            paths = sorted([*self.path.iterdir(), *self.path.glob("[!.]*/*.gguf")])
            found = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (it never raises)
            return {path.relative_to(self.path).as_posix(): path.stat().st_size for path in found}

    def open(self, name: str) -> BinaryIO:
        return (self.path / name).open("rb")

    def source(self, name: str) -> str:
        return str(self.path / name)


class Pipe(Location):
    """One nameless file that can be read only once, and so is held in memory."""

    file = "model"

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _data(self) -> bytes:
        return read_bytes(self.path, MAX_JSON_BYTES)

    @property
    def files(self) -> Mapping[str, int]:
        return {"model": len(self._data)}

    def open(self, name: str) -> BinaryIO:
        return io.BytesIO(self._data)

    def source(self, name: str) -> str:
        return str(self.path)
