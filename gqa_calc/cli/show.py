import sys
from typing import Any

from gqa_calc.cli import options as o
from gqa_calc.cli.models import Description
from gqa_calc.output.console import note
from gqa_calc.sources.model_yaml import to_yaml


@o.takes(Description)
def command(model: o.OneModel = None, **typed: Any) -> None:
    """Print a model as YAML, to keep or edit. The file then works wherever a preset does.

    Example: gqa-calc show gemma3-27b > my-model.yaml
    """
    loaded = Description.take(typed).model(model)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    print(*(f"# {text}\n" for text in loaded.notes), to_yaml(loaded), sep="", end="")
    for text in loaded.notes:
        note(text)
