"""The options that commands share, so that each has one name and one meaning everywhere."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from gqa_calc import InputError, Model, load_model
from gqa_calc.grid import Axes
from gqa_calc.options import one_count, one_length, option, options_of, spelled
from gqa_calc.sources import presets

Command = TypeVar("Command", bound=Callable[..., Any])

_MODEL, _OUTPUT = "Describing a model", "Output"
_MODEL_HELP = "A preset, YAML file, config.json or its folder, GGUF file, Ollama name or Hugging Face id."


def _option(
    metavar: str | None, help: str, panel: str | None = None, *, name: str | None = None, choices: Any = None
) -> Any:
    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices() if choice.startswith(incomplete)]

    settings: dict[str, Any] = {
        "metavar": metavar or " ",  # typer shows <bool> for an empty one
        "rich_help_panel": panel,
        "autocompletion": choices and complete,
    }
    return typer.Option(*filter(None, [name]), help=help, show_default=False, **settings)


def annotation(record: type, name: str) -> Any:
    """A record's option, as typer declares one. It stays text, for the record to parse."""
    declared = options_of(record)[name]
    kind = bool if declared.metavar is None else Many if declared.many else One
    about = _option(
        declared.metavar, declared.help, declared.panel, name=spelled(name), choices=declared.choices
    )
    return Annotated[kind, about]


def takes(*records: type, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command these records' options in place of its `**typed`, ahead of its keyword-only ones.

    Where two records have an option of the same name, the first one's stands.
    """

    def decorate(command: Command) -> Command:
        own = signature(command).parameters.values()
        parameters = [each for each in own if each.kind == each.POSITIONAL_OR_KEYWORD]
        for record in records:
            for name, declared in options_of(record).items():
                if name not in without and all(each.name != name for each in parameters):
                    default, hint = False if declared.metavar is None else None, annotation(record, name)
                    parameters.append(
                        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint)
                    )
        parameters += [each for each in own if each.kind == each.KEYWORD_ONLY]
        command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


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
Batch = Annotated[Many, annotation(Axes, "batch").__metadata__[0]]
Groups = Annotated[Many, annotation(Axes, "groups").__metadata__[0]]
KvDtype = Annotated[Many, annotation(Axes, "kv_dtype").__metadata__[0]]

Layers = Annotated[One, _option("N", "Layers of a model that has no file.", _MODEL)]
Heads = Annotated[One, _option("N", "Its query heads.", _MODEL)]
HeadDim = Annotated[One, _option("N", "Its head size.", _MODEL)]
HiddenSize = Annotated[One, _option("N", "Its width, to count the K and V projections.", _MODEL)]
SourceSeq = Annotated[One, _option("N", "An encoder-decoder's source tokens. Default: 512.", _MODEL)]
AssumePlain = Annotated[
    bool, _option(None, "Size an unchecked model by the plain formula.", _MODEL, name="--assume-plain")
]

Json = Annotated[bool, _option(None, "Print JSON in place of the table.", _OUTPUT, name="--json")]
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
