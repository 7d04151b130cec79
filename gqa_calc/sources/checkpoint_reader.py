"""A checkpoint as a Model: its config, and for exact weights its safetensors headers."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gqa_calc.model import Model
from gqa_calc.sources.config import experts_of, from_config, text_keys
from gqa_calc.sources.files import HubError, read_json, reading
from gqa_calc.sources.hub import NoSuchFileError, Repo
from gqa_calc.sources.location import Folder, Location
from gqa_calc.sources.names import CONFIGS
from gqa_calc.sources.safetensors_header import read_tensors
from gqa_calc.sources.tensor_roles import weights_of


def _name(location: Location) -> str:
    if isinstance(location, Repo):
        return location.id
    if isinstance(location, Folder) and location.file in (None, *CONFIGS):
        return location.path.resolve().name
    return Path(location.file or "").stem


def _config_file(location: Location) -> tuple[Location, str]:
    """A repository's comes from the hub's cache, which is a folder too."""
    names = [location.file] if location.file else CONFIGS
    if isinstance(location, Repo):
        for name in names:
            with suppress(NoSuchFileError):
                return Folder(location.config(name).parent), name
    elif found := location.file or next((name for name in names if name in location.files), None):
        return location, found
    place = location.path if isinstance(location, Folder) else _name(location)
    raise NoSuchFileError(f"{place} has no config.json and no GGUF model; give the model's own, or its file.")


def read_checkpoint(location: Location, assume_plain: bool, exact_weights: bool) -> Model:
    folder, file = _config_file(location)
    is_checkpoint = file in CONFIGS
    if isinstance(location, Repo):
        source, label = location.url, location.id
    else:
        label = location.source(file)
        source = str(Path(label).parent) if is_checkpoint else label
    with reading(label), folder.open(file) as stream:
        values = read_json(stream)
    if is_checkpoint and "hf_quant_config.json" in folder.files:  # where ModelOpt states it
        stated = folder.read("hf_quant_config.json", read_json).get("quantization")
        values.setdefault("quantization_config", stated)
    with reading(label):
        model = replace(from_config(values, _name(location), assume_plain=assume_plain), source=source)
    if not exact_weights or not is_checkpoint:
        return model
    try:
        tensors = list(read_tensors(location))
    except HubError:
        note = "The hub did not give the weights' headers, so they are counted from the config."
        return replace(model, notes=(*model.notes, note))
    weights = weights_of(tensors, model, experts_of(text_keys(values)))
    return replace(model, weights=weights) if weights else model
