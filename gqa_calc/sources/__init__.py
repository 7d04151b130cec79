"""Every way to name a model: a preset, a YAML file, a config.json, a GGUF file, a hub id, an Ollama name."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gqa_calc.errors import InputError, either
from gqa_calc.model import Model
from gqa_calc.sources import gguf_files, ollama, presets
from gqa_calc.sources.files import HubError, read_yaml, reading
from gqa_calc.sources.hub import SITE, NoSuchFileError, Repo, UnreachableError
from gqa_calc.sources.location import Folder, Location
from gqa_calc.sources.names import CONFIGS, WEIGHT_SUFFIXES, Origin, Source, kind_of, location_of, origin
from gqa_calc.sources.ollama import OllamaName

__all__ = ["Origin", "Source", "checkpoint", "load_model", "origin", "quantizations"]


def load_model(source: Source, *, assume_plain: bool = False, exact_weights: bool = False) -> Model:
    """Read a model exactly, or raise InputError.

    `assume_plain` reads a config that would be refused as plain GQA. `exact_weights` also reads the
    weights' headers in a folder or on the hub, in place of counting the weights from the config.
    """
    location = _or_its_preset(location_of(source))
    if isinstance(location, OllamaName):
        return _from_ollama(location, assume_plain)
    if isinstance(location, Repo) and location.tag:
        return _from_gguf(location, _picked(location), assume_plain)
    if location.file:
        kind = kind_of(location, location.file)
        if kind == "gguf":
            return _from_gguf(location, location.file, assume_plain)
        if kind == "yaml":
            return _from_yaml(location, location.file, exact_weights)
    elif exact_weights and _holds_only_gguf(location):
        return _from_usual_gguf(location, assume_plain)
    return _from_config_or_gguf(location, assume_plain, exact_weights)


def quantizations(source: Source, *, assume_plain: bool = False) -> list[Model]:
    """Each quantisation in a GGUF repository or folder, the largest first; nothing for any other source.

    Their sizes are exact. How a size divides among the layers is exact after `load_model(model.source)`.
    """
    location = _or_its_preset(location_of(source))
    is_open = isinstance(location, Folder) or (isinstance(location, Repo) and not location.tag)
    if not is_open or location.file or not _holds_only_gguf(location):
        return []
    from gqa_calc.sources.gguf import read_quantizations

    file = _picked(location)
    found = read_quantizations(location, file, assume_plain=assume_plain)
    if len({gguf_files.model_name(name) for name in gguf_files.models(location.files)}) == 1:
        return found
    note = f"The repository holds other models too; these are the quantisations of {file}."
    return [_noted(model, note) for model in found]


def checkpoint(source: Source) -> Path | Repo:
    """A transformers checkpoint's config, or its repository. A preset stands for the one that it names."""
    location = location_of(source)
    kind = kind_of(location, location.file) if location.file else "json"
    if isinstance(location, Repo) and kind == "json" and not location.tag:
        return Repo(location.id, location.revision)
    if isinstance(location, Folder) and kind == "json":
        return location.path / (location.file or "config.json")
    if location.file and kind == "yaml":
        named = _from_yaml(location, location.file).source or ""
        if named.startswith(SITE) and (repo := Repo.parse(named)) and not repo.file:
            return repo
    raise InputError(
        f"{source} is not a transformers checkpoint; give a config.json, its folder or a hub id."
    )


def _or_its_preset(location: Location) -> Location:
    """A repository that a preset names as its source needs no network."""
    is_whole_repo = isinstance(location, Repo) and not location.tag and location.file in (None, "config.json")
    preset = presets.with_source(location.url) if isinstance(location, Repo) and is_whole_repo else None
    return Folder(preset.parent, preset.name) if preset else location


def _noted(model: Model, note: str) -> Model:
    return replace(model, notes=(*model.notes, note))


def _from_yaml(location: Location, file: str, exact_weights: bool = False) -> Model:
    from gqa_calc.sources.model_yaml import model_from

    with reading(location.source(file)), location.open(file) as stream:
        return model_from(read_yaml(stream), Path(file).stem, _at_hand if exact_weights else None)


def _at_hand(source: str) -> Model | None:
    """The checkpoint that a YAML file names, if it is on this machine or its config is in the hub's cache."""
    path: object = source
    with suppress(InputError, ValueError):
        if source.startswith(SITE) and (repo := Repo.parse(source)):
            from huggingface_hub import try_to_load_from_cache

            path = try_to_load_from_cache(repo.id, "config.json", revision=repo.revision)
        if isinstance(path, str) and (os.path.isdir(path) or os.path.isfile(path)):  # noqa: PTH112, PTH113
            return replace(load_model(Path(path)), source=source)
    return None


def _from_gguf(location: Location, file: str, assume_plain: bool) -> Model:
    from gqa_calc.sources.gguf import read_gguf

    return read_gguf(location, file, assume_plain=assume_plain)


def _from_ollama(name: OllamaName, assume_plain: bool) -> Model:
    if not name.manifest:
        return name.from_preset()
    if "draft" in name.files:
        raise InputError(
            f"Ollama's {name} also loads a draft model, whose memory gqa-calc does not count."
            f" For the main model alone, give {name.blobs[ollama.MODEL]}."
        )
    model = replace(_from_gguf(name, ollama.MODEL, assume_plain), name=str(name))
    return _noted(model, f"Read {name} from Ollama's store.")


def _holds_only_gguf(location: Location) -> bool:
    """A GGUF repository often has a copy of the config.json, and never the weights that go with it."""
    try:
        files = location.files
    except UnreachableError:
        return False
    return bool(gguf_files.models(files)) and not any(name.endswith(WEIGHT_SUFFIXES) for name in files)


def _picked(location: Location) -> str:
    """The GGUF file that llama.cpp would take. In a folder, that must be no choice between models."""
    found = gguf_files.models(location.files)
    if isinstance(location, Folder) and len(set(map(gguf_files.model_name, found))) != 1:
        raise InputError(
            f"{location.path} has no config.json and not just one GGUF model; name the file that you mean."
        )
    name, tag = (location.id, location.tag) if isinstance(location, Repo) else (location, None)
    if file := gguf_files.pick(found, tag):
        return file
    labels = list(dict.fromkeys(filter(None, map(gguf_files.label, found))))
    fix = f"try {either(labels)}" if labels else "give a GGUF repository, or a link to one of its files"
    raise InputError(f"{name} has no GGUF model with the tag {tag}; {fix}.")


def _from_usual_gguf(location: Location, assume_plain: bool) -> Model:
    file, count = _picked(location), len(gguf_files.models(location.files))
    model = _from_gguf(location, file, assume_plain)
    return (
        _noted(model, f"Read {file}, which llama.cpp would pick of the {count} files.")
        if count > 1
        else model
    )


def _from_config_or_gguf(location: Location, assume_plain: bool, exact_weights: bool) -> Model:
    """A config that is absent, or has no sizes, gives way to a GGUF file beside it."""
    from gqa_calc.sources.checkpoint_reader import read_checkpoint
    from gqa_calc.sources.config import NoSizes

    try:
        return read_checkpoint(location, assume_plain, exact_weights)
    except (NoSuchFileError, UnreachableError, NoSizes):
        has_gguf = False
        with suppress(HubError):
            has_gguf = location.file in (None, *CONFIGS) and bool(gguf_files.models(location.files))
        if not has_gguf:
            raise
    return _from_usual_gguf(location, assume_plain)
