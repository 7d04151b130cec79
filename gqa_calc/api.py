"""The Python API. Its arguments are the command line's options, and its records the same."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

from gqa_calc.errors import InputError
from gqa_calc.grid import CacheSize, Grid
from gqa_calc.model import Model
from gqa_calc.options import is_auto, words
from gqa_calc.sources import Source, load_model
from gqa_calc.units import Count, Counts

if TYPE_CHECKING:  # planning loads only when a GPU is named
    from gqa_calc.planning.hardware import Hardware
    from gqa_calc.planning.planner import Plans
    from gqa_calc.planning.record import Fit

Models = Model | Source | Iterable[Model | Source]


def _models(models: Models, *, exact_weights: bool = False) -> list[Model]:
    listed = [models] if isinstance(models, Model | str | PathLike) else models
    return [
        each if isinstance(each, Model) else load_model(each, exact_weights=exact_weights) for each in listed
    ]


def _weights(weights: Counts | None) -> list[Count | None]:
    """Types make a list as `bf16,fp8` does. A size keeps its commas."""
    listed = weights if isinstance(weights, Iterable) and not isinstance(weights, str) else [weights]
    lists = (words(each) if isinstance(each, str) and each[:1].isalpha() else [each] for each in listed)
    return list(dict.fromkeys(each for asked in lists for each in asked))


def plans(
    models: Models,
    gpu: "Hardware | Source | Iterable[Hardware | Source]",
    *,
    seq: Counts | None = None,
    batch: Counts = 1,
    groups: Counts = "all",
    kv_dtype: str | Iterable[str] = "bf16",
    tp: Counts = 1,
    weights: Counts | None = None,
    **options: Any,
) -> "Plans":
    """The rows of `sweep` with a GPU, as a stream that knows its length."""
    from gqa_calc.planning.hardware import Hardware, load_hardware
    from gqa_calc.planning.planner import Options, Plans

    listed = [gpu] if isinstance(gpu, Hardware | str | PathLike) else gpu
    named = [name for each in listed for name in (words(each) if isinstance(each, str) else [each])]
    gpus = list(dict.fromkeys(each if isinstance(each, Hardware) else load_hardware(each) for each in named))
    if len({each.name for each in gpus}) < len(gpus):
        raise InputError(
            "Two GPUs have the same name, so their rows would look alike; change one file's name key."
        )
    auto, loaded = is_auto(tp), _models(models, exact_weights=True)
    grid = Grid(loaded, seq=seq, batch=batch, groups=groups, kv_dtype=kv_dtype, tp=1 if auto else tp)
    return Plans(grid, gpus, [Options(auto_tp=auto, weights=each, **options) for each in _weights(weights)])


@overload
def sweep(models: Models, *, gpu: None = None, **options: Any) -> list[CacheSize]: ...
@overload
def sweep(
    models: Models, *, gpu: "Hardware | Source | Iterable[Hardware | Source]", **options: Any
) -> "list[Fit]": ...
def sweep(
    models: Models,
    *,
    seq: Counts | None = None,
    batch: Counts = 1,
    groups: Counts = "all",
    kv_dtype: str | Iterable[str] = "bf16",
    tp: Counts = 1,
    gpu: Any = None,
    **options: Any,
) -> Any:
    """A record for every combination, ready for `pandas.DataFrame`.

    Each axis takes a value, an iterable or text such as "1k..128k". `gpu` adds the fields of `fit`,
    and allows its other arguments.
    """
    axes: dict[str, Any] = {"seq": seq, "batch": batch, "groups": groups, "kv_dtype": kv_dtype, "tp": tp}
    if gpu is not None:
        return list(plans(models, gpu, **axes, **options))
    if options:
        raise TypeError(
            f"sweep() takes {next(iter(options))!r} only as an argument of fit(), together with gpu."
        )
    return list(Grid(_models(models), **axes))


def cache_size(
    model: Model | Source,
    seq: Count | None = None,
    *,
    batch: Count = 1,
    groups: Count = "native",
    kv_dtype: str = "bf16",
    tp: Count = 1,
) -> CacheSize:
    """The cache for `batch` sequences of `seq` tokens, by default the model's maximum."""
    grid = Grid(_models(model), seq=seq, batch=batch, groups=groups, kv_dtype=kv_dtype, tp=tp)
    check_single(len(grid), "cache_size")
    return next(iter(grid))


def fit(
    model: Model | Source,
    gpu: "Hardware | Source",
    *,
    seq: Count | None = None,
    batch: Count = 1,
    groups: Count = "native",
    kv_dtype: str = "bf16",
    tp: Count = 1,
    pp: Count = 1,
    replicas: Count | None = None,
    engine: str | None = None,
    utilization: float | str | None = None,
    weights: Count | None = None,
    overhead: Count | None = None,
    kv_budget: Count | None = None,
    batched_tokens: Count | None = None,
    max_sequences: Count | None = None,
) -> "Fit":
    """Whether `batch` sequences of `seq` tokens fit, the edges of what would, and the decode speed."""
    rows = plans(
        model, gpu, seq=seq, batch=batch, groups=groups, kv_dtype=kv_dtype, tp=tp, pp=pp, replicas=replicas,
        engine=engine, utilization=utilization, weights=weights, overhead=overhead, kv_budget=kv_budget,
        batched_tokens=batched_tokens, max_sequences=max_sequences,
    )  # fmt: skip
    check_single(len(rows), "fit")
    return next(iter(rows))


def check_single(rows: int, name: str) -> None:
    if rows != 1:
        raise InputError(
            f"{name} takes one value for each option, and these make {rows:,} rows; use sweep for lists."
        )
