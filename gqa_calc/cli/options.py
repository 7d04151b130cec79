"""The options that commands share, so that each has one name and one meaning everywhere."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from gqa_calc import InputError, Model, load_model
from gqa_calc.dtypes import DTYPES
from gqa_calc.options import one_count, one_length, option
from gqa_calc.sources import presets

_PLAN, _MODEL, _OUTPUT = "Planning", "Describing a model", "Output"
_MODEL_HELP = "A preset, YAML file, config.json or its folder, GGUF file, or Hugging Face id."


def _option(
    metavar: str, help: str, panel: str | None = None, *, name: str | None = None, choices: Any = None
) -> Any:
    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices() if choice.startswith(incomplete)]

    settings: dict[str, Any] = {
        "metavar": metavar,
        "rich_help_panel": panel,
        "autocompletion": choices and complete,
    }
    return typer.Option(*filter(None, [name]), help=help, show_default=False, **settings)


def model_names(incomplete: str) -> list[str]:
    return [name for name in presets.paths("models") if name.startswith(incomplete)]


def _model(metavar: str) -> Any:
    return typer.Argument(metavar=metavar, help=_MODEL_HELP, show_default=False, autocompletion=model_names)


Many = list[str] | None
One = str | None

Models = Annotated[Many, _model("MODEL...")]
OneModel = Annotated[One, _model("MODEL")]
Checkpoint = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A checkpoint folder or a Hugging Face id.")
]
Target = Annotated[Path, typer.Argument(metavar="TARGET", help="The new folder.")]
Seq = Annotated[Many, _option("N", "Tokens in each sequence. Default: the model's maximum.")]
Batch = Annotated[Many, _option("N", "Concurrent sequences. Default: 1.")]
Groups = Annotated[Many, _option("G", "KV groups: a number, native (as published) or all (MHA to MQA).")]
KvDtype = Annotated[
    Many, _option("TYPE", "Cache type, or K/V as in q8_0/q4_0. Default: bf16.", choices=lambda: DTYPES)
]
Tp = Annotated[
    Many, _option("N", "Tensor-parallel GPUs, or auto for the smallest layout that fits. Default: 1.")
]

Gpu = Annotated[
    Many, _option("NAME", "A GPU preset or YAML file.", _PLAN, choices=lambda: presets.paths("gpus"))
]
Engine = Annotated[
    One,
    _option(
        "NAME",
        "vllm, vllm@VERSION or llama.cpp. Default: none.",
        _PLAN,
        choices=lambda: ["vllm", "llama.cpp"],
    ),
]
Pp = Annotated[One, _option("N", "Pipeline stages. Default: 1.", _PLAN)]
Replicas = Annotated[One, _option("N", "Copies of the layout that share the batch. Default: 1.", _PLAN)]
Weights = Annotated[Many, _option("SIZE|TYPE", "The whole model's weights: 40GiB, fp8, int4, Q4_K_M.", _PLAN)]
Utilization = Annotated[One, _option("SHARE", "Share of memory to use. Default: the engine's.", _PLAN)]
Overhead = Annotated[One, _option("SIZE", "Each GPU's overhead, in place of the estimate.", _PLAN)]
KvBudget = Annotated[One, _option("SIZE", "Each GPU's cache memory, as in an engine's log.", _PLAN)]
BatchedTokens = Annotated[One, _option("N", "vLLM's max batched tokens; llama.cpp's micro-batch.", _PLAN)]
MaxSequences = Annotated[One, _option("N", "A replica's cap on sequences. Default: the engine's.", _PLAN)]

Layers = Annotated[One, _option("N", "Layers of a model that has no file.", _MODEL)]
Heads = Annotated[One, _option("N", "Its query heads.", _MODEL)]
HeadDim = Annotated[One, _option("N", "Its head size.", _MODEL)]
HiddenSize = Annotated[One, _option("N", "Its width, to count the K and V projections.", _MODEL)]
SourceSeq = Annotated[One, _option("N", "An encoder-decoder's source tokens. Default: 512.", _MODEL)]
AssumePlain = Annotated[
    bool, _option("", "Size an unchecked model by the plain formula.", _MODEL, name="--assume-plain")
]

Json = Annotated[bool, _option("", "Print JSON in place of the table.", _OUTPUT, name="--json")]
Csv = Annotated[Path | None, _option("FILE", "Write CSV in place of the table; - for stdout.", _OUTPUT)]
Plot = Annotated[Path | None, _option("FILE", "Draw a .png or .svg.", _OUTPUT)]


def given(**options: Any) -> dict[str, Any]:
    """The options that were typed, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value}


def read_models(
    sources: Sequence[str] | str | None,
    shape: tuple[One, One, One, One],
    source_seq: One = None,
    *,
    assume_plain: bool,
    exact_weights: bool = False,
) -> list[Model]:
    """The models named, or the one that --layers, --heads, --head-dim and --hidden-size describe."""
    sources = [sources] if isinstance(sources, str) else list(dict.fromkeys(sources or []))
    if sources and any(shape):
        raise InputError(
            "Give either MODEL or --layers, --heads and --head-dim; to change a model, edit its `show` YAML."
        )
    models = [load_model(each, assume_plain=assume_plain, exact_weights=exact_weights) for each in sources]
    if not sources:
        if any(shape) and not all(shape[:3]):
            raise InputError("A model that has no file needs all of --layers, --heads and --head-dim.")
        if not any(shape):
            raise InputError(
                "Name a MODEL (see `gqa-calc list`), or describe one with --layers, --heads and --head-dim."
            )
        counts: list[Any] = []
        for name, text in zip(("layers", "heads", "head-dim", "hidden-size"), shape, strict=True):
            with option(name):
                counts.append(text and (one_length if name == "hidden-size" else one_count)(text))
        models = [
            Model.plain(layers=counts[0], query_heads=counts[1], head_dim=counts[2], hidden_size=counts[3])
        ]
    names = [model.name for model in models]
    if len(set(names)) < len(names):  # rows must say which is which
        models = [
            replace(m, name=source) if names.count(m.name) > 1 else m
            for m, source in zip(models, sources, strict=True)
        ]
    if source_seq:
        with option("source-seq"):
            if not any(part.kind == "cross_attention" for model in models for part in model.parts):
                raise InputError("only an encoder-decoder has a source; leave it out.")
            models = [model.with_source_seq(one_length(source_seq)) for model in models]
    return models
