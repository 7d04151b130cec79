from pathlib import Path
from typing import Any

from gqa_calc.api import plans
from gqa_calc.cli import options as o
from gqa_calc.cli.report import Destinations, note_assumptions
from gqa_calc.errors import InputError
from gqa_calc.grid import Grid
from gqa_calc.options import is_auto
from gqa_calc.output.console import MAX_TABLE_ROWS, note
from gqa_calc.output.sweep_view import show_sweep

MAX_PLOT_ROWS = 200_000


def command(
    models: o.Models = None,
    seq: o.Seq = None,
    batch: o.Batch = None,
    groups: o.Groups = None,
    kv_dtype: o.KvDtype = None,
    tp: o.Tp = None,
    gpu: o.Gpu = None,
    engine: o.Engine = None,
    pp: o.Pp = None,
    replicas: o.Replicas = None,
    weights: o.Weights = None,
    utilization: o.Utilization = None,
    overhead: o.Overhead = None,
    kv_budget: o.KvBudget = None,
    batched_tokens: o.BatchedTokens = None,
    max_sequences: o.MaxSequences = None,
    layers: o.Layers = None,
    heads: o.Heads = None,
    head_dim: o.HeadDim = None,
    hidden_size: o.HiddenSize = None,
    source_seq: o.SourceSeq = None,
    assume_plain: o.AssumePlain = False,
    json: o.Json = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
) -> None:
    """Size the KV cache, at every number of groups from MHA to MQA. This is the default command.

    --seq, --batch, --groups, --kv-dtype, --tp, --gpu and --weights take lists.

    A list is 4k,32k or 1k..128k (doubling) or 1..64:1 (a step).

    Example: gqa-calc llama2-70b --seq 4096

    Example: gqa-calc llama3.1-70b qwen3-32b --seq 1k..32k --gpu h100 --tp auto --csv plan.csv
    """
    out = Destinations(json, csv, plot, inputs=[*(models or []), *(gpu or [])])
    loaded = o.read_models(
        models,
        (layers, heads, head_dim, hidden_size),
        source_seq,
        assume_plain=assume_plain,
        exact_weights=bool(gpu),
    )
    axes = o.given(seq=seq, batch=batch, groups=groups, kv_dtype=kv_dtype, tp=tp)
    planning = o.given(
        engine=engine, pp=pp, replicas=replicas, weights=weights, utilization=utilization, overhead=overhead,
        kv_budget=kv_budget, batched_tokens=batched_tokens, max_sequences=max_sequences,
    )  # fmt: skip
    auto = is_auto(tp or [])
    if not gpu and (planning or auto):
        name = next(iter(planning), "tp auto").replace("_", "-")
        raise InputError(f"--{name} is for planning; add --gpu, such as --gpu h100.")
    planned = plans(loaded, gpu, **axes, **planning) if gpu else None
    grid = planned.grid if planned else Grid(loaded, **axes)
    rows: Any = planned or grid

    fits_screen = len(rows) <= MAX_TABLE_ROWS
    if out.wants_table and not fits_screen and not plot:
        raise InputError(
            f"{len(rows):,} rows are too many for a terminal; add --csv FILE or --json, or shorten a list."
        )
    if plot:
        _draw(rows, plot, auto=auto)
    gpu_names = [each.name for each in planned.gpus] if planned else []
    out.export(rows, len(rows), [model.name for model in loaded] + gpu_names)
    if out.wants_table and fits_screen:
        show_sweep(list(rows), [variant for _, variants in grid.blocks for variant in variants])
    note_assumptions(grid, planned, seq_given=bool(seq))
    if planned and not planned.blocks[0][1][0].engine.splits_by_layers:
        note(f"GPUs are counted at --pp {pp or 1}. Another may take fewer, which `gqa-calc fit` shows.")


def _draw(rows: Any, path: Path, *, auto: bool) -> None:
    from gqa_calc.output.plot import plot_sweep

    if len(rows) > MAX_PLOT_ROWS:
        raise InputError(
            f"{len(rows):,} rows are past the {MAX_PLOT_ROWS:,} that a plot holds; shorten a list."
        )
    plot_sweep(list(rows), path, auto=auto)
    note(f"Drew {path}.")
