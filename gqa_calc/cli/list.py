from typing import Annotated, Any, Literal

import typer

from gqa_calc.api import cache_size
from gqa_calc.dtypes import DTYPES, SPELLINGS
from gqa_calc.output.console import Column, number, show, table
from gqa_calc.sources import load_model, presets
from gqa_calc.units import format_bytes


def command(what: Annotated[Literal["models", "gpus", "dtypes"], typer.Argument()] = "models") -> None:
    """List the model presets, the GPU presets, or the cache and weight types.

    Example: gqa-calc list gpus
    """
    {"models": _models, "gpus": _gpus, "dtypes": _dtypes}[what]()


def _models() -> None:
    models = {name: load_model(path) for name, path in presets.paths().items()}
    sizes = {name: cache_size(model, 1) for name, model in models.items()}

    def parameters(name: str) -> str:
        weights = models[name].weights
        return f"{weights.parameters / 1e9:,.1f}B" if weights else "–"

    columns: list[Column[str]] = [
        Column("preset", str, left=True),
        Column("model", lambda name: models[name].name, left=True, spare=1),
        Column("size", parameters),
        Column("layers", lambda name: number(len(models[name].layers))),
        Column("g", lambda name: number(models[name].groups)),
        Column("kind", lambda name: sizes[name].kind, left=True),
        Column("max tokens", lambda name: number(models[name].max_seq)),
    ]
    show(table(columns, list(models)))


def _gpus() -> None:
    from gqa_calc.planning.gpu_presets import SHORT_FORMS, rows
    from gqa_calc.planning.hardware import preset

    columns: list[Column[Any]] = [
        Column("preset", lambda gpu: gpu.name, left=True),
        Column(
            "also", lambda gpu: ", ".join(s for s, name in SHORT_FORMS.items() if name == gpu.name), True, 1
        ),
        Column("usable memory", lambda gpu: format_bytes(gpu.memory_bytes)),
        Column("GB/s", lambda gpu: number(gpu.bytes_per_s // 10**9)),
        Column("TFLOP/s", lambda gpu: number(gpu.flops_per_s and gpu.flops_per_s // 10**12)),
    ]
    show(table(columns, [preset(row) for row in rows().values()]))


def _dtypes() -> None:
    from gqa_calc.planning.weights import WEIGHT_BITS
    from gqa_calc.sources.gguf_types import GGUF_TYPES

    cache: list[Column[Any]] = [
        Column("--kv-dtype", lambda dtype: dtype.name, left=True),
        Column("bits", lambda dtype: f"{dtype.head_bytes(128) / 16:g}"),
        Column("", lambda dtype: dtype.about, left=True),
        Column(
            "also", lambda dtype: ", ".join(s for s, name in SPELLINGS.items() if name == dtype.name), True, 1
        ),
    ]
    bits = WEIGHT_BITS | {name.upper(): kind.bits for name, kind in GGUF_TYPES.items()}
    weights: list[Column[str]] = [
        Column("--weights", str, left=True),
        Column("bits", lambda name: f"{bits[name]:.3g}"),
    ]
    show(table(cache, list(DTYPES.values())), "", table(weights, list(bits)))
    show("", "Bits include scales. A cache type's are for a head of 128 values.")
