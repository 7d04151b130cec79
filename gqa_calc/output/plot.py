"""What every picture shares: its style, its legend, and how it is saved."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from gqa_calc.errors import InputError
from gqa_calc.output.console import printable
from gqa_calc.output.files import replacing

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


def save(path: Path, draw: Callable[[Axes], None]) -> None:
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


def log_axes(axes: Axes, x_label: Callable[[float], str], y_label: Callable[[float], str]) -> None:
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    for axis, label in ((axes.xaxis, x_label), (axes.yaxis, y_label)):
        axis.set_major_locator(LogLocator(base=2, numticks=12))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _, label=label: label(value)))


def by_line(rows: Sequence[Any], labels: Sequence[Label]) -> dict[str, list[Any]]:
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
