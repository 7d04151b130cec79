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
    "llama.cpp": ("llama_cpp", "LlamaCpp"),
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


def engine_for(deployment: "Deployment") -> "Engine":
    module, name = ENGINES[deployment.engine.name if deployment.engine else "none"]
    engine: Engine = getattr(import_module(f"{__name__}.{module}"), name)(deployment)
    return engine
