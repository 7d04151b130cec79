"""The Python API. Its arguments are the command line's options, and its records the same."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

from gqa_calc.errors import InputError
from gqa_calc.grid import Axes, CacheSize, Grid
from gqa_calc.model import Model
from gqa_calc.options import check_names, options_of
from gqa_calc.planning.deployment import Deployment, is_auto
from gqa_calc.sources import Source, load_model, origin, quantizations
from gqa_calc.units import Count

if TYPE_CHECKING:  # planning loads only when it is used
    from gqa_calc.planning.choice import Choice
    from gqa_calc.planning.hardware import Hardware
    from gqa_calc.planning.planner import Plans
    from gqa_calc.planning.record import Fit
    from gqa_calc.serving.record import Plan

Models = Model | Source | Iterable[Model | Source]


def load_models(models: Models, *, exact_weights: bool = False) -> list[Model]:
    listed = [models] if isinstance(models, Model | str | PathLike) else models
    return [
        each if isinstance(each, Model) else load_model(each, exact_weights=exact_weights) for each in listed
    ]


def plans(models: Models, **options: Any) -> "Plans":
    """The rows of `sweep` with a GPU, as a stream that knows its length."""
    from gqa_calc.planning.planner import Plans

    return Plans(Grid(load_models(models, exact_weights=True), **options), options)


@overload
def sweep(models: Models, *, gpu: None = None, **options: Any) -> list[CacheSize]: ...
@overload
def sweep(
    models: Models, *, gpu: "Hardware | Source | Iterable[Hardware | Source]", **options: Any
) -> "list[Fit]": ...
def sweep(models: Models, *, gpu: Any = None, **options: Any) -> Any:
    """A record for every combination, ready for `pandas.DataFrame`.

    `seq`, `batch`, `groups`, `kv_dtype` and `tp` each take a value, an iterable or text such as "1k..128k".
    `gpu` adds the fields of `fit`, and allows its other arguments.
    """
    check_names("sweep", options, Axes, Deployment)
    if gpu is not None:
        return list(plans(models, gpu=gpu, **options))
    if planning := [name for name in options if name in options_of(Deployment)]:
        raise TypeError(f"sweep() takes {planning[0]!r} only as an argument of fit(), together with gpu.")
    return list(sizes(models, **options))


def sizes(models: Models, **options: Any) -> Grid:
    """The rows of `sweep` without a GPU, as a stream that knows its length."""
    grid = Grid(load_models(models), **options)
    if grid.axes.is_auto:
        raise InputError("--tp auto is for planning; add --gpu, such as --gpu h100.")
    return grid


def cache_size(model: Model | Source, seq: Count | None = None, **options: Any) -> CacheSize:
    """The cache for sequences of `seq` tokens, by default the model's maximum.

    It takes one value for each of `batch`, `groups` (by default "native"), `kv_dtype` and `tp`.
    """
    check_names("cache_size", options, Axes)
    grid = sizes(model, **{"seq": seq, "groups": "native", **options})
    if len(grid) != 1:
        raise InputError("cache_size takes one value for each option; use sweep for lists.")
    return next(iter(grid))


def fit(model: Model | Source, gpu: "Hardware | Source | None" = None, **options: Any) -> "Fit":
    """Whether `batch` sequences of `seq` tokens fit, the limits of what would, and the decode speed.

    It takes the options of `gqa-calc fit`, such as `tp="auto"`, `engine="vllm"` and `weights="fp8"`.
    Without `gpu` it plans for this machine. Of a GGUF repository it takes the recommended file.
    """
    check_names("fit", options, Axes, Deployment)
    typed = fit_options({"gpu": gpu, **options})
    if not isinstance(model, Model) and (choice := choose_file(model, typed)):
        return choice.chosen.answer.row
    loaded = load_models(model, exact_weights=True)
    if len(loaded) == 1:
        typed = desktop_options(loaded[0], typed) if gpu is None else typed
        if choice := choose_type(loaded[0], typed):
            return choice.chosen.answer.row
    return plans(loaded, **typed).only_answer().row


def fit_options(typed: dict[str, Any]) -> dict[str, Any]:
    """With the defaults that are `fit`'s own: the published g, and this machine."""
    options = {name: list(value) if isinstance(value, Iterator) else value for name, value in typed.items()}
    if options.get("gpu") is None:
        from gqa_calc.planning.detection import this_machine

        options["gpu"] = this_machine()
    return {"groups": "native", **options}


def desktop_options(model: Model, typed: dict[str, Any]) -> dict[str, Any]:
    """Where the machine that was found is a desktop, a checkpoint is planned as a GGUF file in llama.cpp."""
    if not typed["gpu"].is_desktop or typed.get("engine") or typed.get("tp") or any(origin(model)):
        return typed
    weights = typed.get("weights") or ("auto" if model.weights else None)
    return typed | {"engine": "llama.cpp", "weights": weights}


def choose_type(model: Model, typed: dict[str, Any]) -> "Choice | None":
    """None unless --weights is auto."""
    if not is_auto(typed.get("weights")):
        return None
    from gqa_calc.planning.choice import among_types

    return among_types(model, typed)


def choose_file(source: Source, typed: dict[str, Any], *, assume_plain: bool = False) -> "Choice | None":
    """None unless the source is a repository or a folder with several GGUF files to choose among."""
    files = quantizations(source, assume_plain=assume_plain)
    if len(files) < 2:
        return None
    from gqa_calc.planning.choice import among_files

    return among_files(files, typed, assume_plain=assume_plain)


def plan(model: Models, gpu: Any = None, **options: Any) -> "list[Plan]":
    """Deployments for some traffic, the best first: the cheapest that meets the targets.

    With several models, each one's follow in turn.

    It takes the options of `gqa-calc plan`, such as `rate=20`, `input="2k"`, `output=500` and `tpot="33ms"`.
    """
    from gqa_calc.serving.search import search_each
    from gqa_calc.serving.workload import Workload

    check_names("plan", options, Workload, Axes, Deployment)
    searches = search_each(load_models(model, exact_weights=True), {"gpu": gpu, **options})
    return [each.row for found in searches for each in found]
