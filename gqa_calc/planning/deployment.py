# ruff: noqa: RUF009 (`declare` makes a field)
"""A deployment: a model, the hardware and the engine's settings. Each planning option is a field here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from gqa_calc.dtypes import CacheType
from gqa_calc.errors import InputError
from gqa_calc.model import Model
from gqa_calc.options import declare, declare_flag, listed, one_count, one_length, share, words
from gqa_calc.planning.engines import ENGINES, EngineName, parse_engine
from gqa_calc.units import parse_size

if TYPE_CHECKING:  # a sweep without --gpu declares these options too, and loads no more of planning
    from gqa_calc.planning.hardware import Machine

PLANNING, LAYOUT, SETTINGS = "Planning", "Layout", "Engine settings"


def _machines(gpus: Any) -> "list[Machine]":
    from gqa_calc.planning.hardware import load_machine

    named = [name for each in listed(gpus) for name in (words(each) if isinstance(each, str) else [each])]
    machines = list(dict.fromkeys(map(load_machine, named)))
    if len({machine.name for machine in machines}) < len(machines):
        raise InputError("two have the same name, so their rows would look alike; change one's name key.")
    return machines


def _engines(names: Any) -> list[EngineName]:
    return list(dict.fromkeys(map(parse_engine, words(map(str, listed(names))))))


def _gpu_names() -> Iterable[str]:
    from gqa_calc.planning.gpu_presets import names

    return names()


def _weights(asked: Any) -> list[str | int | None]:
    from gqa_calc.planning.weights import parse_weights

    asked = listed(asked)
    if "auto" in (word for each in asked for word in words(str(each).lower())):
        raise InputError("auto chooses for one load, so it is for fit alone; list the types instead.")
    return parse_weights(asked)


def is_auto(weights: Any) -> bool:
    return [str(each).strip().lower() for each in listed(weights)] == ["auto"]


def _as_given(value: Any) -> Any:
    return value


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """None is an option that was not given, which leaves it to the engine or to a search."""

    model: Model  # as published

    # One value of each of the sweep's axes
    groups: int | None = None
    kv_dtype: CacheType | None = None
    tp: int | Literal["auto"] | None = None

    gpu: "Machine | None" = declare(
        None, _machines, "NAME", "A GPU, a set such as 2x3090, or a YAML file.",
        panel=PLANNING, many=True, choices=_gpu_names,
    )  # fmt: skip
    engine: EngineName | None = declare(
        None, _engines, "NAME", "vllm, sglang, llama.cpp, ollama or none; vllm@0.19 names a version.",
        panel=PLANNING, many=True, choices=lambda: ENGINES,
    )  # fmt: skip
    weights: str | int | None = declare(
        None, _weights, "TYPE|SIZE", "The whole model's weights: fp8, Q4_K_M, 40GiB; in fit, auto.",
        panel=PLANNING, many=True,
    )  # fmt: skip
    ram: str | int | None = declare(
        None,
        _as_given,
        "SIZE",
        "Host memory for what the GPUs cannot hold, or a saved probe.",
        panel=PLANNING,
    )
    ram_bandwidth: str | int | None = declare(
        None, _as_given, "RATE", "The host memory's bandwidth, such as 80GB/s.", panel=PLANNING
    )

    dp: int | None = declare(None, one_count, "N", "Data-parallel attention ranks.", panel=LAYOUT)
    ep: bool = declare_flag("Expert parallelism: experts are dealt out whole.", LAYOUT)
    pp: int | None = declare(None, one_count, "N", "Pipeline stages.", panel=LAYOUT)
    replicas: int | None = declare(None, one_count, "N", "Copies of the layout.", panel=LAYOUT)

    utilization: float | None = declare(None, share, "SHARE", "Share of memory to use.", panel=SETTINGS)
    batched_tokens: int | None = declare(
        None, one_length, "N", "Tokens in a step; llama.cpp's micro-batch.", panel=SETTINGS
    )
    max_sequences: int | None = declare(
        None, partial(one_count, usual_max=9_999), "N", "The cap on running sequences.", panel=SETTINGS
    )
    mtp: int = declare(
        0, partial(one_count, least=0), "N", "Tokens that the prediction layers draft.", panel=SETTINGS
    )
    eager: bool = declare_flag("No CUDA graphs.", SETTINGS)
    text_only: bool = declare_flag("No vision or audio tower.", SETTINGS)
    unified: bool = declare_flag("llama.cpp's slots share one pool of --seq cells.", SETTINGS)
    overhead: int | None = declare(
        None, parse_size, "SIZE", "Each GPU's overhead, in place of the estimate.", panel=SETTINGS
    )
    kv_budget: int | None = declare(
        None, parse_size, "SIZE", "Each GPU's cache memory, from the engine's log.", panel=SETTINGS
    )

    @cached_property
    def machine(self) -> "Machine":
        """The GPUs, with the host's memory if it may be used."""
        from gqa_calc.planning.hardware import with_ram

        if self.gpu is None:
            raise InputError("Name the GPU, such as --gpu h100; `gqa-calc list gpus` shows them all.")
        return with_ram(self.gpu, self.ram, self.ram_bandwidth)
