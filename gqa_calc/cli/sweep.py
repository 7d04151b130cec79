from pathlib import Path
from typing import Any

from gqa_calc.api import plans, sizes
from gqa_calc.cli import options as o
from gqa_calc.cli.models import Description
from gqa_calc.cli.report import Destinations, note_assumptions
from gqa_calc.errors import InputError
from gqa_calc.grid import Axes
from gqa_calc.options import options_of, spelled
from gqa_calc.output.console import MAX_TABLE_ROWS, note
from gqa_calc.output.sweep_view import show_sweep
from gqa_calc.planning.deployment import Deployment

MAX_PLOT_ROWS = 200_000


@o.takes(Axes, Deployment, Description)
def command(
    models: o.Models = None,
    *,
    json: o.Json = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
    **typed: Any,
) -> None:
    """Size the KV cache, at every number of groups from MHA to MQA. This is the default command.

    --seq, --batch, --groups, --kv-dtype, --tp, --gpu, --engine and --weights take lists.

    A list is 4k,32k or 1k..128k (doubling) or 1..64:1 (a step).

    Example: gqa-calc llama2-70b --seq 4096

    Example: gqa-calc llama3.1-70b qwen3-32b --seq 1k..32k --gpu h100 --tp auto --csv plan.csv
    """
    typed = o.given(**typed)
    gpu = typed.get("gpu")
    out = Destinations(json, csv, plot, inputs=[*(models or []), *(gpu or [])])
    loaded = Description.take(typed).models(models, exact_weights=bool(gpu))
    if not gpu and (planning := [name for name in typed if name in options_of(Deployment)]):
        raise InputError(f"{spelled(planning[0])} is for planning; add --gpu, such as --gpu h100.")
    planned = plans(loaded, **typed) if gpu else None
    grid = planned.grid if planned else sizes(loaded, **typed)
    rows: Any = planned or grid

    fits_screen = len(rows) <= MAX_TABLE_ROWS
    if out.wants_table and not fits_screen and not plot:
        raise InputError(
            f"{len(rows):,} rows are too many for a terminal; add --csv FILE or --json, or shorten a list."
        )
    if plot:
        _draw(rows, plot, auto=grid.axes.is_auto)
    engines = [planner.engine for planner in planned.planners] if planned else []
    out.export(
        rows, len(rows), [model.name for model in loaded] + [engine.machine.name for engine in engines]
    )
    if out.wants_table and fits_screen:
        show_sweep(list(rows), [variant for _, variants in grid.blocks for variant in variants])
    note_assumptions(grid, planned)
    if engines and not engines[0].splits_by_layers:
        pp = engines[0].deployment.pp or 1
        note(f"GPUs are counted at --pp {pp}. Another may take fewer, which `gqa-calc fit` shows.")


def _draw(rows: Any, path: Path, *, auto: bool) -> None:
    from gqa_calc.output.sweep_plot import plot_sweep

    if len(rows) > MAX_PLOT_ROWS:
        raise InputError(
            f"{len(rows):,} rows are past the {MAX_PLOT_ROWS:,} that a plot holds; shorten a list."
        )
    plot_sweep(list(rows), path, auto=auto)
    note(f"Drew {path}.")
