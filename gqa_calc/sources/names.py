"""From what a user typed to a Location, and from a Model back to what an engine is given."""

import errno
import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.model import Model
from gqa_calc.sources import gguf_files, ollama, presets
from gqa_calc.sources.files import reading, user_path
from gqa_calc.sources.hub import Repo
from gqa_calc.sources.location import Folder, Location, Pipe
from gqa_calc.sources.ollama import OllamaName

Source = str | os.PathLike[str]
CONFIGS = ("config.json", "params.json", "adapter_config.json")  # transformers', Mistral's and a LoRA's
WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
_KINDS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".gguf": "gguf"}


def location_of(source: Source) -> Location:
    """What is on disk comes first, if it may be a model; then a preset, Ollama's store, and the hub."""
    text = os.fspath(source).strip()
    local = _local(text)
    if local and (not isinstance(source, str) or _may_be_a_model(local)):
        return local
    if isinstance(source, str) and (preset := presets.find(text)):
        return Folder(preset.parent, preset.name)
    name = OllamaName.parse(text)
    if name and name.manifest:
        return name
    if repo := Repo.parse(text):
        return repo
    if local:
        return local
    if name and ":" in text:
        return name
    if re.search(r"[/\\]|\.(json|ya?ml|gguf)$", text, re.IGNORECASE):
        raise InputError(f"There is no file or folder {quoted(text)}; check the path.")
    raise InputError(
        f"{quoted(text)} is not a preset or a file.{did_you_mean(text, presets.paths())}"
        " See `gqa-calc list`, or give a Hugging Face id as owner/name."
    )


def _local(text: str) -> Location | None:
    path = user_path(text)
    mode = _mode(path) if text else 0
    if stat.S_ISDIR(mode):
        _mode(path / "config.json")
        return Folder(path)
    if stat.S_ISREG(mode):
        return Folder(path.parent, None if path.suffix == ".safetensors" else path.name)
    return Pipe(path) if mode else None


def _mode(path: Path) -> int:
    """0 where there is nothing. A broken link is refused, so that no other model answers for it."""
    try:
        return path.stat().st_mode
    except ValueError:
        return 0
    except OSError as error:
        if error.errno == errno.ELOOP or os.path.lexists(path):
            raise InputError(f"{path} is a link that leads to no file; point it at the model.") from None
        return 0


def _may_be_a_model(local: Location) -> bool:
    """Not a project's own `gpt2/`, nor the empty file of `gqa-calc show gpt2 > gpt2`."""
    if not isinstance(local, Folder):
        return True
    if local.file:
        return (local.path / local.file).stat().st_size > 0
    return any(name in CONFIGS or name.endswith((".gguf", ".safetensors")) for name in local.files)


def kind_of(location: Location, name: str) -> str:
    """yaml, json or gguf: by the extension, or else by the first bytes, as for one of Ollama's blobs."""
    if kind := _KINDS.get(Path(name).suffix.lower()):
        return kind
    with reading(location.source(name)), location.open(name) as stream:
        start = stream.read(256)
    return (
        "gguf" if start.startswith(b"GGUF") else "json" if re.match(rb'[^\w#]*(\{\W*"|<)', start) else "yaml"
    )


class Origin(NamedTuple):
    """How llama.cpp and Ollama name the GGUF file that a model was read from."""

    llama_cpp: tuple[str, ...] = ()  # such as ("-hf", "owner/repo:Q4_K_M") or ("-m", PATH)
    ollama: str | None = None  # for `ollama run`
    num_ctx: int | None = None  # where the model's manifest sets it


def origin(model: Model) -> Origin:
    """Empty where the source is no GGUF file. It uses no network."""
    source = model.source or ""
    if not source.isprintable():
        return Origin()
    if source.startswith(ollama.SCHEME) and (name := OllamaName.parse(source)):
        flags = {ollama.MODEL: "-m", ollama.PROJECTOR: "--mmproj"}
        words = [
            word for file in flags if file in name.blobs for word in (flags[file], str(name.blobs[file]))
        ]
        return Origin(tuple(words), str(name), name.num_ctx)
    if os.path.isfile(source):  # noqa: PTH113 (it never raises)
        path = Path(source).absolute()
        return Origin(("-m", str(path))) if kind_of(Folder(path.parent), path.name) == "gguf" else Origin()
    try:
        repo = Repo.parse(source)
    except InputError:
        return Origin()
    return _hub_origin(repo) if repo else Origin()


def _hub_origin(repo: Repo) -> Origin:
    if repo.tag and not repo.is_pinned:
        is_split = len(gguf_files.splits(gguf_files.pick(repo.kept_listing, repo.tag) or "")) > 1
        name = f"{repo.id}:{repo.tag}"
        return Origin(("-hf", name), None if is_split else f"hf.co/{name}")  # Ollama pulls no splits
    if not repo.file or not repo.file.endswith(".gguf"):
        return Origin()
    if repo.is_pinned:  # -hf takes only the main branch
        return Origin(("-mu", repo.page(repo.file).replace("/blob/", "/resolve/", 1)))
    return Origin(("-hf", repo.id, "-hff", repo.file))
