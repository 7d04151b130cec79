"""Pictures of a sweep and of a probe, as PNG or SVG."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from gqa_calc.errors import InputError
from gqa_calc.grid import CacheSize
from gqa_calc.output.console import printable
from gqa_calc.output.files import replacing
from gqa_calc.output.sweep_view import split_axes
from gqa_calc.units import GIB, KIB, MIB, format_bytes, format_ratio, plural

Label = Callable[[Any], str]

MAX_LINES = 24
_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


def _save(path: Path, draw: Callable[[Axes], None]) -> None:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.add_subplot()
        draw(axes)
        if lines := axes.get_lines():
            figure.legend(lines, [str(line.get_gid()) for line in lines], loc="outside right center")
        for line in lines:
            line.set_gid("")
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower(), dpi=130)


def _log_axes(axes: Axes, x_label: Callable[[float], str], y_label: Callable[[float], str]) -> None:
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    for axis, label in ((axes.xaxis, x_label), (axes.yaxis, y_label)):
        axis.set_major_locator(LogLocator(base=2, numticks=12))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _, label=label: label(value)))


def _lines(rows: Sequence[Any], labels: Sequence[Label]) -> dict[str, list[Any]]:
    """Rows by their line, which is named by the labels that differ."""
    varying = [label for label in labels if len(set(map(label, rows))) > 1] or labels[:1]
    lines = defaultdict(list)
    for row in rows:
        lines[printable(", ".join(label(row) for label in varying))].append(row)
    if len(lines) > MAX_LINES:
        raise InputError(
            f"That is {len(lines):,} lines or bars, and a plot holds {MAX_LINES};"
            " try --groups native, or shorten a list."
        )
    return lines


def _tokens(count: float) -> str:
    return f"{count / MIB:g}M" if count >= MIB else f"{count / KIB:g}k" if count >= KIB else f"{count:g}"


def plot_sweep(rows: Sequence[Any], path: Path, *, auto: bool) -> None:
    """Lines against context, or bars for one length. `auto` is whether each row chose its own layout."""
    planned, regrouped = "fits" in rows[0]._fields, not all(row.native for row in rows)
    labels: list[Label] = [
        lambda row: row.model,
        lambda row: (
            f"g = {row.groups}" + " (published)" * (row.native and regrouped) if row.groups else row.kind
        ),
        lambda row: f"batch {row.batch:,}",
        lambda row: f"{row.kv_dtype} cache",
        lambda row: f"{row.weights} weights" if planned else "",
    ]
    is_one_length = len({(row.model, row.seq) for row in rows}) == len({row.model for row in rows})
    if not auto:
        labels.append(lambda row: f"tp {row.tp}")
    if is_one_length:
        labels.append(lambda row: plural(row.seq, "token"))
    if planned and (auto or is_one_length or _allocations_differ(rows)):
        labels.append(lambda row: row.gpu)
    lines = _lines(rows, labels)
    if auto and not any(row.fits for row in rows):
        raise InputError("No row fits on any number of GPUs, so there is nothing to draw; leave out --plot.")

    def draw(axes: Axes) -> None:
        if is_one_length:
            _bars(axes, {label: members[0] for label, members in lines.items()}, planned=planned)
        elif auto:
            _curves(axes, lines, lambda row: row.gpus if row.fits else math.nan, "{:g}".format)
            axes.set_ylabel("GPUs needed")
        else:
            field = "allocated_bytes" if planned else "bytes_per_gpu"
            _curves(axes, lines, attrgetter(field), lambda size: format_bytes(size).replace(".00", ""))
            _budgets(axes, rows if planned else [])
            axes.set_ylabel("cache on each GPU" if planned or any(row.tp > 1 for row in rows) else "cache")
        axes.set_title(split_axes(rows)[0].plain, loc="left", wrap=True)

    _save(path, draw)


def _allocations_differ(plans: Sequence[Any]) -> bool:
    """An engine's defaults can depend on the GPU, and a window's blocks on them."""
    case = attrgetter(*CacheSize._fields)
    return len({(case(plan), plan.allocated_bytes) for plan in plans}) > len(set(map(case, plans)))


def _curves(
    axes: Axes, lines: dict[str, list[Any]], value: Callable[[Any], float], tick: Callable[[float], str]
) -> None:
    regrouped = not all(members[0].native for members in lines.values())
    for index, (label, members) in enumerate(lines.items()):
        seqs, values = zip(*sorted({row.seq: value(row) for row in members}.items()), strict=True)
        axes.plot(
            seqs, values, gid=label, linewidth=2.8 if regrouped and members[0].native else 1.6,
            linestyle=("-", "-.", ":")[index // 10], marker="o" if len(seqs) < 30 else "", markersize=4,
        )  # fmt: skip
    _log_axes(axes, _tokens, tick)
    axes.set_xlabel("context (tokens a sequence)")


def _budgets(axes: Axes, plans: Sequence[Any]) -> None:
    """A level for each GPU, model, tp and weights. It is the published g's, where that is among the rows."""
    budgets: dict[tuple[str, str, str, str], int] = {}
    for plan in plans:
        key = (plan.gpu, plan.model, f"tp {plan.tp}", f"{plan.weights} weights")
        if plan.kv_budget_bytes and (plan.native or key not in budgets):
            budgets[key] = plan.kv_budget_bytes
    shown = [0, *(place for place in (1, 2, 3) if len({key[place] for key in budgets}) > 1)]
    for index, (key, budget) in enumerate(budgets.items()):
        label = printable(f"{', '.join(key[place] for place in shown)} budget: {format_bytes(budget)}")
        axes.axhline(budget, gid=label, color="0.2", linewidth=1.2, linestyle=(0, (8 / (1 + index), 2)))


def _bars(axes: Axes, rows: dict[str, Any], *, planned: bool) -> None:
    """With GPUs, how many the load needs as replicas of each row's layout."""

    def bar(row: Any) -> tuple[float, str]:
        if not planned:
            return row.bytes_per_gpu / GIB, format_bytes(row.bytes_per_gpu)
        layout = f"tp {row.tp}" + f", pp {row.pp}" * (row.pp != 1)
        if not row.max_batch:
            return 0, f"does not fit at {layout}"
        replicas = -(-row.batch * row.replicas // row.max_batch)
        gpus = replicas * row.tp * row.pp
        return gpus, f"{gpus:,}" + f" ({f'{replicas} × ' * (replicas > 1)}{layout})" * (gpus > 1)

    sizes, texts = zip(*map(bar, rows.values()), strict=True)
    axes.bar_label(axes.barh(list(rows), sizes, height=0.6), texts, padding=4)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=planned))
    unit = "cache on each GPU (GiB)" if any(row.tp > 1 for row in rows.values()) else "cache (GiB)"
    axes.set(xlim=(0, 1.25 * max(sizes) or 1), xlabel="GPUs needed" if planned else unit, axisbelow=True)


def plot_probe(rows: Sequence[Any], path: Path) -> None:
    """Measured speed-up against the ideal h/g."""
    timed = [row for row in rows if row.speedup]
    labels: list[Label] = [
        lambda row: row.kernel,
        lambda row: f"{row.seq:,} tokens",
        lambda row: f"batch {row.batch:,}",
        lambda row: row.kv_dtype,
    ]
    lines = _lines(timed, labels)

    def draw(axes: Axes) -> None:
        most = max(row.ideal_speedup for row in rows)
        axes.plot([1, most], [1, most], gid="ideal, h/g", color="0.4", linestyle="--")
        for label, members in lines.items():
            axes.plot(
                *zip(*sorted((row.ideal_speedup, row.speedup) for row in members), strict=True),
                "o-",
                gid=label,
            )
        _log_axes(axes, format_ratio, format_ratio)
        axes.set(
            xlabel="query heads a group (h/g), which is the ideal speed-up",
            ylabel="measured speed-up over MHA",
        )
        axes.set_title(printable(f"{split_axes(rows)[0].plain} · {rows[0].device_name}"), loc="left")

    _save(path, draw)
