"""TARGET.partial, where a long run keeps its work until it ends, so that the same run can resume."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from gqa_calc.errors import InputError
from gqa_calc.sources.files import reading
from gqa_calc.sources.safetensors_header import shards

_RECORD = "run.json"


def digest(folder: Path) -> str:
    """Of a checkpoint's config and weights, so that one put in its place is not taken for it."""
    whole = sha256()
    for path in (folder / "config.json", *shards(folder)):
        with reading(path), path.open("rb") as file:
            whole.update(file_digest(file, sha256).digest())
    return whole.hexdigest()


class Unfinished:
    """`run` is all that the result depends on. Of several processes, only one owns the folder."""

    def __init__(self, target: Path, run: dict[str, Any], *, owned: bool = True) -> None:
        self.path, self._run, self._owned = target.with_name(target.name + ".partial"), run, owned

    @property
    def has_saves(self) -> bool:
        return self.path.is_dir() and any(_RECORD not in path.name for path in self.path.iterdir())

    def __enter__(self) -> Self:
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise InputError(f"{self.path} is in the way of the folder for this run's work; move it.")
        if self.has_saves:
            self._check_same_run()
        elif self._owned:
            self.path.mkdir(exist_ok=True)
            self.write(_RECORD, lambda path: path.write_text(json.dumps(self._run), encoding="utf-8"))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._owned and (error is None or not self.has_saves):
            shutil.rmtree(self.path, ignore_errors=True)
        if isinstance(error, OSError | SafetensorError) and not isinstance(error, BrokenPipeError):
            raise InputError(
                f"{self.path} could not be written ({error}); make room on its disk, and repeat the command"
                " to resume."
            ) from None

    def _check_same_run(self) -> None:
        earlier = {}
        with suppress(OSError, ValueError):
            earlier = dict(json.loads((self.path / _RECORD).read_bytes()))
        if differing := [name for name, value in self._run.items() if earlier.get(name) != value]:
            raise InputError(
                f"{self.path} is from a run with other settings ({', '.join(differing)});"
                " repeat that run to resume it, or remove the folder."
            )

    def write(self, name: str, save: Callable[[Path], object]) -> None:
        """The file appears only when it is whole."""
        draft = self.path / f"{name}.draft"
        try:
            save(draft)
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)

    def kept(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        """Computed only if no earlier run did."""
        if not self.has(name):
            tensor = compute().contiguous().cpu()
            self.write(name, lambda path: save_file({name: tensor}, path))
        return self.read(name)

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> Tensor:
        return load_file(self.path / name)[name]
