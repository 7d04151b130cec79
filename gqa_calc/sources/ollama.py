"""Ollama's names: a model in its local store, or else the preset of that name as Ollama would quantise it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Self

from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.model import Model
from gqa_calc.sources import presets
from gqa_calc.sources.files import read_json, reading, user_path
from gqa_calc.sources.location import Location
from gqa_calc.weights import Role

SCHEME = "ollama://"
MODEL, PROJECTOR = "model.gguf", "mmproj.gguf"
_FILES = {"model": MODEL, "projector": PROJECTOR, "params": "params.json", "draft": "draft"}  # by media type
_SERVICE_STORE = "/usr/share/ollama/.ollama/models"
_WORD = r"\w[\w.-]{0,79}"
_NAME = (
    rf"(?:{SCHEME}|https://ollama\.com/)?(?:(?:(?P<host>{_WORD})/)?(?P<owner>{_WORD})/)?"
    rf"(?P<model>{_WORD})(?::(?P<tag>{_WORD}))?"
)
_TAG = r"(?P<size>.+?)(?:-(?:instruct|it|chat|text|base))?(?:-(?P<type>i?q\d\w*|qat|fp16|bf16))?"

# The library's models are Q4_K_M, but for these. None keeps the checkpoint's own types.
_USUAL_TYPES: dict[str, str | None] = {
    **dict.fromkeys(("falcon", "gemma", "gemma2", "llama2", "llama3", "mistral-nemo", "mixtral"), "q4_0"),
    "llama3.2:1b": "q8_0",
    "gpt-oss": None,
}
_TAG_TYPES = {"qat": "q4_0", "fp16": None, "bf16": None}
# Names whose model has another preset's shape, or another release's context: that preset, and the context.
_SAME_SHAPES = {
    **{f"deepseek-r1:{size}": (f"qwen2.5-{size}", 131_072) for size in ("7b", "14b", "32b")},
    "deepseek-r1:8b": ("qwen3-8b", 131_072),
    "deepseek-r1:70b": ("llama3.3-70b", 131_072),
    "llama4:scout": ("llama4-scout", None),
    "mistral:7b": ("mistral-7b-v0.2", None),
    **{
        f"{name}:{size}": (f"qwen2.5-{size}", 32_768)
        for name in ("qwen2.5", "qwen2.5-coder")
        for size in ("0.5b", "1.5b", "3b", "7b", "14b", "32b")
    },
    "qwen3:4b": ("qwen3-4b", 262_144),
    "qwen3:30b": ("qwen3-30b-a3b", 262_144),
    "qwen3:235b": ("qwen3-235b-a22b", 262_144),
    "qwen3-coder:30b": ("qwen3-30b-a3b", 262_144),
}
_SIZE_TOLERANCE = 0.15  # between the size in a tag and a preset's parameters


@dataclass(frozen=True)
class OllamaName(Location):
    host: str
    owner: str
    model: str
    tag: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (name := re.fullmatch(_NAME, text)):
            return None
        host, owner = name["host"] or "registry.ollama.ai", name["owner"] or "library"
        return cls(host, owner, name["model"], name["tag"] or "latest")

    def __str__(self) -> str:
        path = f"{self.host}/{self.owner}/{self.model}:{self.tag}"
        return path.removeprefix("registry.ollama.ai/").removeprefix("library/")

    @cached_property
    def manifest(self) -> Path | None:
        """None where the model has not been pulled. Ollama ignores the case of names."""
        own = os.environ.get("OLLAMA_MODELS")
        stores = [own] if own else ["~/.ollama/models", _SERVICE_STORE]
        parts = "/".join((self.host, self.owner, self.model, self.tag))
        pattern = re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", parts)
        folders = [user_path(store) / "manifests" for store in stores]
        readable = [folder for folder in folders if os.access(folder, os.R_OK | os.X_OK)]
        return next((path for folder in readable for path in folder.glob(pattern) if path.is_file()), None)

    @cached_property
    def blobs(self) -> dict[str, Path]:
        if self.manifest is None:
            return {}
        with reading(self.manifest):
            try:
                layers = read_json(self.manifest).get("layers") or []
                digests = {layer["mediaType"].rpartition(".")[2]: layer["digest"] for layer in layers}
                is_sound = all(re.fullmatch(r"sha256[:-]\w+", digest) for digest in digests.values())
            except (AttributeError, KeyError, TypeError):
                is_sound = False
            if not is_sound:
                raise InputError(f"this manifest is corrupt; run `ollama pull {self}`.")
        if "model" not in digests:
            raise InputError(f"Ollama's {self} is not a GGUF model; give its Hugging Face id instead.")
        folder = self.manifest.parents[4] / "blobs"
        return {_FILES[kind]: folder / digests[kind].replace(":", "-") for kind in _FILES if kind in digests}

    @property
    def files(self) -> Mapping[str, int]:
        if missing := [path for path in self.blobs.values() if not os.access(path, os.R_OK)]:
            raise InputError(f"{missing[0]} is missing or cannot be read; run `ollama pull {self}`.")
        return {name: path.stat().st_size for name, path in self.blobs.items()}

    @property
    def brings_projector(self) -> bool:
        return True

    def open(self, name: str) -> BinaryIO:
        return self.blobs[name].open("rb")

    def source(self, name: str = MODEL) -> str:
        return f"{SCHEME}{self}"

    @property
    def num_ctx(self) -> int | None:
        """The context that the model's own parameters ask for."""
        value = self.read("params.json", read_json).get("num_ctx") if "params.json" in self.blobs else None
        return value if type(value) is int and value > 0 else None

    def from_preset(self) -> Model:
        """For a model of the library that has not been pulled."""
        from gqa_calc.sources.gguf_types import quantized

        tag = re.fullmatch(_TAG, self.tag.lower())
        found = self._preset(tag["size"]) if tag and "/" not in str(self) else None
        if not tag or not found:
            sizes = [name for name in presets.paths() if name.startswith(f"{self.model.lower()}-")]
            hint = did_you_mean(f"{self.model}-{self.tag}", sizes)
            raise InputError(
                f"{quoted(str(self))} is not in Ollama's store, and no preset has that name and size.{hint}"
                f" Run `ollama pull {self}`, or give a Hugging Face id."
            )
        preset, model = found
        family = self.model.lower()
        usual = _USUAL_TYPES.get(f"{family}:{tag['size']}", _USUAL_TYPES.get(family, "q4_k_m"))
        kind = _TAG_TYPES.get(tag["type"], tag["type"]) if tag["type"] else usual
        if kind and model.weights:
            model = replace(model, weights=quantized(model, kind).with_tower(model.weights.of(Role.TOWER)))
        at = f" at {kind.upper()}" + ("" if tag["type"] else ", Ollama's usual type") if kind else ""
        note = f"{self} is not in Ollama's store here, so this is the preset {preset}{at}."
        return replace(model, source=self.source(), notes=(*model.notes, note))

    def _preset(self, size: str) -> tuple[str, Model] | None:
        from gqa_calc.sources import load_model

        names = presets.paths()
        if same := _SAME_SHAPES.get(f"{self.model.lower()}:{size}"):
            model = load_model(names[same[0]])
            return same[0], replace(model, name=str(self), max_seq=same[1] or model.max_seq)
        if not (billions := re.fullmatch(r"(?:\d+x|e)?(\d+(?:\.\d+)?)b(?:-.+)?", size)):
            return None
        wanted = presets.plain_name(f"{self.model}-{size}")
        for name, path in names.items():
            if wanted in map(presets.plain_name, (name, re.sub(r"-a\d+b$", "", name))):
                return name, load_model(path)
        if unsized := presets.find(self.model):  # as phi4:14b is phi-4
            model = load_model(unsized)
            parameters = model.weights.parameters if model.weights else 0
            if abs(parameters - float(billions[1]) * 1e9) < _SIZE_TOLERANCE * parameters:
                return unsized.stem, model
        return None
