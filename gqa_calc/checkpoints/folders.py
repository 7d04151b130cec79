"""Checkpoint folders: finding one, and writing a new one that appears only when it is whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from gqa_calc.errors import InputError
from gqa_calc.sources import Source, checkpoint
from gqa_calc.sources.files import read_json, reading
from gqa_calc.sources.hub import Repo
from gqa_calc.sources.safetensors_header import header, shards
from gqa_calc.units import format_bytes

_COMPANIONS = (
    "*.json", "*.jinja", "*.model", "*.model.v*", "*.tiktoken", "*.txt", "*.py", "*.md",
    "README*", "LICEN[CS]E*", "[Ll]icen[cs]e*", "NOTICE*", "Notice*", "COPYING*", "USE_POLICY*",
)  # fmt: skip
_CHAT_TEMPLATES = "additional_chat_templates/*.jinja"
# These describe weights that the result does not have. Mistral's params.json goes with its consolidated ones.
_OF_OTHER_WEIGHTS = ("config.json", "*.index.json", "params.json", "adapter_config.json")


def find(source: Source) -> tuple[Path | Repo, dict[str, Any]]:
    """Where a checkpoint's config is, and its values. A preset stands for the hub id that it names."""
    place = checkpoint(source)
    path = place.config() if isinstance(place, Repo) else place
    with reading(path):
        return place, read_json(path)


def with_weights(place: Path | Repo) -> Path:
    """The folder of a checkpoint whose safetensors are all there, downloaded if need be."""
    folder = _download(place) if isinstance(place, Repo) else place.parent
    if not shards(folder):
        name = (
            f"{place.id}, on the hub or (if that is out of reach) in its cache,"
            if isinstance(place, Repo)
            else folder
        )
        raise InputError(
            f"{name} has no model.safetensors. Weights in .bin or .pt files are"
            " pickles, which can run code, so gqa-calc never opens them; convert them to safetensors first."
        )
    if missing := [path for path in shards(folder) + _companions(folder) if not path.exists()]:
        raise InputError(f"{missing[0]} is missing, or a broken link; download the whole checkpoint.")
    return folder


def _download(repo: Repo) -> Path:
    from huggingface_hub import snapshot_download

    download = partial(snapshot_download, repo.id, revision=repo.revision)
    with repo.explained():
        download(allow_patterns=[_CHAT_TEMPLATES, "config.json"])  # the hub warns if nothing matches
        return Path(download(allow_patterns=[*_COMPANIONS, "model*.safetensors"], ignore_patterns="*/*"))


def tensor_files(folder: Path) -> dict[str, Path]:
    return {name: shard for shard in shards(folder) for name in header(shard)}


def lacking(folder: Path, name: str) -> InputError:
    return InputError(
        f"{folder} has no weights for {name}; give the whole checkpoint of a causal language model."
    )


def _companions(folder: Path) -> list[Path]:
    """The tokenizer, chat templates and licence: what a checkpoint has beside its config and weights."""
    paths = [*folder.iterdir(), *folder.glob(_CHAT_TEMPLATES)]  # glob would pass over a broken link
    return [
        path
        for path in paths
        if any(map(path.match, _COMPANIONS))
        and not any(map(path.match, _OF_OTHER_WEIGHTS))
        and not path.is_dir()
    ]


def copy_companions(source: Path, target: Path) -> None:
    for path in _companions(source):
        if not (copy := target / path.relative_to(source)).exists():
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)


def check_target(target: Path, *sources: Path | Repo) -> None:
    if os.path.lexists(target):
        raise InputError(f"{target} exists, and gqa-calc never writes over a checkpoint; name a new folder.")
    if not target.parent.is_dir():
        raise InputError(f"There is no folder {target.parent} to make {target.name} in; create it first.")
    for source in sources:
        if isinstance(source, Path) and target.parent.resolve().is_relative_to(source.parent.resolve()):
            raise InputError(
                f"{target} is inside the source, which stays untouched; name a folder beside it."
            )


def check_space(target: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(target.parent).free):
        raise InputError(
            f"{target} needs {format_bytes(needed)}, and its disk has {format_bytes(free)} free; make room."
        )


@contextmanager
def creating(target: Path) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `target` at the end or is removed."""
    draft = target.with_name(f".gqa-calc-{os.urandom(6).hex()}")
    try:
        draft.mkdir()
        yield draft
        for path in draft.glob("*.safetensors"):  # the library makes them readable by their owner alone
            path.chmod(draft.stat().st_mode & 0o666)
        draft.rename(target)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{target} was not written ({error}); check the disk and the source's files."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
