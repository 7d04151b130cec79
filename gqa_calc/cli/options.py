"""The options that commands share, and typer's form of those that records declare."""

from collections.abc import Callable, Collection
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from gqa_calc.options import options_of, spelled
from gqa_calc.sources import presets

Command = TypeVar("Command", bound=Callable[..., Any])

_OUTPUT = "Output"
_MODEL_HELP = "A preset, YAML file, config.json or its folder, GGUF file, Ollama name or Hugging Face id."


def _option(
    metavar: str | None, help: str, panel: str | None = None, *, name: str | None = None, choices: Any = None
) -> Any:
    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices() if choice.startswith(incomplete)]

    settings: dict[str, Any] = {
        "metavar": metavar,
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
    return [name for name in presets.paths() if name.startswith(incomplete)]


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

Json = Annotated[bool, _option(None, "Print JSON in place of the table.", _OUTPUT, name="--json")]
Csv = Annotated[Path | None, _option("FILE", "Write CSV in place of the table; - for stdout.", _OUTPUT)]
Plot = Annotated[Path | None, _option("FILE", "Draw a .png or .svg.", _OUTPUT)]


def given(**options: Any) -> dict[str, Any]:
    """The options that were typed, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value}
