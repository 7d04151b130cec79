"""The serving engines. Each is a module here and a line in ENGINES, and loads only when it is asked for."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from gqa_calc.errors import InputError, did_you_mean, either, quoted

if TYPE_CHECKING:
    from gqa_calc.planning.deployment import Deployment
    from gqa_calc.planning.engines.base import Engine

ENGINES = {  # each one's module and class
    "vllm": ("vllm", "Vllm"),
    "sglang": ("sglang", "Sglang"),
    "llama.cpp": ("llama_cpp", "LlamaCpp"),
    "ollama": ("ollama", "Ollama"),
    "none": ("minimum", "Minimum"),
}


class EngineName(NamedTuple):
    name: str
    version: str | None = None


def parse_engine(text: str) -> EngineName:
    typed, at, version = str(text).strip().lower().partition("@")
    for name in ENGINES:
        if re.sub(r"[._-]", "", typed) == name.replace(".", ""):
            return EngineName(name, version if at else None)
    raise InputError(f"{quoted(text)} is not {either(ENGINES)}.{did_you_mean(typed, ENGINES)}")


def _usual_engine(deployment: "Deployment") -> str:
    """The one that the model's source, its weights' type or a setting belongs to."""
    from gqa_calc.sources import ollama, origin
    from gqa_calc.sources.gguf_types import GGUF_TYPES

    if (deployment.model.source or "").startswith(ollama.SCHEME):
        return "ollama"
    if deployment.ram or deployment.unified or origin(deployment.model).llama_cpp:
        return "llama.cpp"
    is_split_by_heads = deployment.tp not in (None, 1, "auto") or deployment.dp or deployment.ep
    return "llama.cpp" if deployment.weights in GGUF_TYPES and not is_split_by_heads else "none"


def engine_for(deployment: "Deployment") -> "Engine":
    module, name = ENGINES[deployment.engine.name if deployment.engine else _usual_engine(deployment)]
    engine: Engine = getattr(import_module(f"{__name__}.{module}"), name)(deployment)
    return engine
