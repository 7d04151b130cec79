"""A picture of a probe: each measured speed-up against the ideal one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from gqa_calc.output.axes import split_axes
from gqa_calc.output.console import printable
from gqa_calc.output.plot import Label, by_line, log_axes, save
from gqa_calc.output.probe_view import Speedups
from gqa_calc.units import format_ratio

if TYPE_CHECKING:
    from gqa_calc.probe import Timing


def plot_probe(rows: Sequence["Timing"], path: Path) -> None:
    speedups = Speedups(rows)
    labels: list[Label] = [
        lambda row: row.kernel,
        lambda row: row.model,
        lambda row: f"{row.seq:,} tokens",
        lambda row: f"batch {row.batch:,}",
        lambda row: row.kv_dtype,
    ]
    lines = by_line([row for row in rows if speedups.measured(row)], labels)
    if speedups.over_first:
        ideal, across, baseline = "ideal", "bytes saved, which is the ideal speed-up", "the first row"
    else:
        ideal, across, baseline = (
            "ideal, h/g",
            "query heads a group (h/g), which is the ideal speed-up",
            "MHA",
        )

    def draw(axes: Axes) -> None:
        ideals = [1, *filter(None, map(speedups.ideal, rows))]
        ends = [min(ideals), max(ideals)]
        axes.plot(ends, ends, gid=ideal, color="0.4", linestyle="--")
        for label, members in lines.items():
            points = sorted((speedups.ideal(row), speedups.measured(row)) for row in members)
            axes.plot(*zip(*points, strict=True), "o-", gid=label)
        log_axes(axes, format_ratio, format_ratio)
        axes.set(xlabel=across, ylabel=f"measured speed-up over {baseline}")
        axes.set_title(printable(f"{split_axes(rows)[0].plain} · {rows[0].device_name}"), loc="left")

    save(path, draw)
