"""A picture of a sweep: curves against the context or the batch, or bars where neither varies."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gqa_calc.errors import InputError
from gqa_calc.grid import CacheSize
from gqa_calc.output.axes import short_layout, split_axes
from gqa_calc.output.console import printable
from gqa_calc.output.plot import Label, by_line, log_axes, save
from gqa_calc.units import GIB, KIB, MIB, ceil_div, format_bytes, plural

_ACROSS = {"seq": "context (tokens a sequence)", "batch": "batch (concurrent sequences)"}


def _tokens(count: float) -> str:
    return f"{count / MIB:g}M" if count >= MIB else f"{count / KIB:g}k" if count >= KIB else f"{count:g}"


def _varies(rows: Sequence[Any], field: str) -> bool:
    return len({(row.model, getattr(row, field)) for row in rows}) > len({row.model for row in rows})


def plot_sweep(rows: Sequence[Any], path: Path, *, auto: bool) -> None:
    """`auto` is whether each row chose its own layout."""
    planned = "fits" in rows[0]._fields
    across = next((field for field in _ACROSS if _varies(rows, field)), None)
    lines = by_line(rows, list(_labels(rows, across, auto=auto)))
    if auto and not any(row.fits for row in rows):
        raise InputError("No row fits on any number of GPUs, so there is nothing to draw; leave out --plot.")

    def draw(axes: Axes) -> None:
        if not across:
            _bars(axes, {label: members[0] for label, members in lines.items()})
        elif auto:
            _curves(axes, lines, across, lambda row: row.gpus if row.fits else math.nan, "{:g}".format)
            axes.set_ylabel("GPUs needed")
        else:
            size = attrgetter("allocated_bytes" if planned else "bytes_per_gpu")
            _curves(axes, lines, across, size, lambda size: format_bytes(size).replace(".00", ""))
            _budgets(axes, rows if planned else [])
            axes.set_ylabel("cache on each GPU" if planned or any(row.tp > 1 for row in rows) else "cache")
        axes.set_title(split_axes(rows)[0].plain, loc="left", wrap=True)

    save(path, draw)


def _labels(rows: Sequence[Any], across: str | None, *, auto: bool) -> Iterator[Label]:
    """What may tell one line or bar from another."""
    planned, regrouped = "fits" in rows[0]._fields, not all(row.native for row in rows)

    def groups(row: Any) -> str:
        if not row.groups:
            return str(row.kind)
        return f"g = {row.groups} (published)" if row.native and regrouped else f"g = {row.groups}"

    yield lambda row: row.model
    yield groups
    yield lambda row: f"{row.kv_dtype} cache"
    if across != "batch":
        yield lambda row: f"batch {row.batch:,}"
    if across != "seq":
        yield lambda row: plural(row.seq, "token")
    if not auto:
        yield short_layout
    if planned:
        yield lambda row: f"{row.weights} weights"
        yield lambda row: row.engine or "no engine"
        if auto or not across or _allocations_differ(rows):
            yield lambda row: row.gpu


def _allocations_differ(plans: Sequence[Any]) -> bool:
    """An engine's defaults can depend on the GPU, and a window's blocks on them."""
    case = attrgetter(*CacheSize._fields)
    return len({(case(plan), plan.allocated_bytes) for plan in plans}) > len(set(map(case, plans)))


def _curves(
    axes: Axes,
    lines: dict[str, list[Any]],
    across: str,
    value: Callable[[Any], float],
    tick: Callable[[float], str],
) -> None:
    regrouped = not all(members[0].native for members in lines.values())
    for index, (label, members) in enumerate(lines.items()):
        xs, values = zip(*sorted({getattr(row, across): value(row) for row in members}.items()), strict=True)
        axes.plot(
            xs, values, gid=label, linewidth=2.8 if regrouped and members[0].native else 1.6,
            linestyle=("-", "-.", ":")[index // 10], marker="o" if len(xs) < 30 else "", markersize=4,
        )  # fmt: skip
    log_axes(axes, _tokens if across == "seq" else "{:,g}".format, tick)
    axes.set_xlabel(_ACROSS[across])


def _budgets(axes: Axes, plans: Sequence[Any]) -> None:
    """A level for each GPU, model, layout, weights and engine: the published g's, if it is among the rows."""
    budgets: dict[tuple[str, ...], int] = {}
    for plan in plans:
        key = (plan.gpu, plan.model, short_layout(plan), f"{plan.weights} weights", plan.engine or "")
        if plan.kv_budget_bytes and (plan.native or key not in budgets):
            budgets[key] = plan.kv_budget_bytes
    shown = [0, *(place for place in range(1, 5) if len({key[place] for key in budgets}) > 1)]
    for index, (words, budget) in enumerate(budgets.items()):
        label = printable(f"{', '.join(words[place] for place in shown)} budget: {format_bytes(budget)}")
        axes.axhline(budget, gid=label, color="0.2", linewidth=1.2, linestyle=(0, (8 / (1 + index), 2)))


def _gpus_bar(row: Any) -> tuple[int, str]:
    """How many GPUs the load needs, as replicas of the row's layout."""
    if not row.max_batch:
        return 0, f"does not fit at {short_layout(row)}"
    replicas = ceil_div(row.batch * row.replicas, row.max_batch)
    gpus = row.gpus // row.replicas * replicas
    return gpus, f"{gpus:,} ({short_layout(row._replace(replicas=replicas))})" if gpus > 1 else "1"


def _bars(axes: Axes, labelled: dict[str, Any]) -> None:
    """The cache; with GPUs, how many it takes, or the batch that they hold if all take as many."""
    rows = list(labelled.values())
    planned = "fits" in rows[0]._fields
    if not planned:
        bars = [(row.bytes_per_gpu / GIB, format_bytes(row.bytes_per_gpu)) for row in rows]
        unit = "cache on each GPU (GiB)" if any(row.tp > 1 for row in rows) else "cache (GiB)"
    elif len({(_gpus_bar(row)[0], row.gpus) for row in rows}) == 1 and rows[0].max_batch:
        bars = [(row.max_batch, f"{row.max_batch:,}") for row in rows]
        unit = f"largest batch on {plural(rows[0].gpus, 'GPU')}"
    else:
        bars, unit = list(map(_gpus_bar, rows)), "GPUs needed"
    sizes, texts = zip(*bars, strict=True)
    axes.bar_label(axes.barh(list(labelled), sizes, height=0.6), texts, padding=4)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=planned))
    axes.set(xlim=(0, 1.25 * max(sizes) or 1), xlabel=unit, axisbelow=True)
