"""Each layout's trade between a user's speed and what a GPU delivers, with the targets and the choice."""

from collections.abc import Callable, Sequence
from math import isfinite
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gqa_calc.errors import InputError
from gqa_calc.output.axes import short_layout
from gqa_calc.output.console import printable
from gqa_calc.output.plan_view import chosen, seconds, title
from gqa_calc.output.plot import save
from gqa_calc.serving.figures import per_million
from gqa_calc.serving.record import Plan
from gqa_calc.serving.search import Candidate

MAX_CURVES = 10  # as many as there are colours
_LABELS: list[Callable[[Plan], str]] = [
    lambda row: f"g = {row.groups}",
    lambda row: f"{row.kv_dtype} cache",
    lambda row: f"{row.weights} weights",
]


def plot_plans(found: Sequence[Candidate], path: Path) -> None:
    best, starting = chosen(found), [each for each in found if each.sizing.starts]
    if not best.sizing.starts:
        raise InputError("No layout holds the model, so there is nothing to draw; leave out --plot.")
    varying = [label for label in _LABELS if len({label(each.row) for each in starting}) > 1]
    compares_types = bool(varying)
    if len({each.row.engine for each in starting}) > 1:
        varying.append(lambda row: row.engine)
    if compares_types:  # the best layout of each
        starting = list(
            {tuple(label(each.row) for label in varying): each for each in starting[::-1]}.values()
        )
        starting.sort(key=lambda each: (-(each.row.groups or 0), each.row.kv_dtype))
    drawn = starting[:MAX_CURVES]
    if best not in drawn:
        drawn[-1] = best

    def height(each: Candidate, tokens_per_s: float) -> float:
        return per_million(each.sizing.price, tokens_per_s) if each.sizing.price else tokens_per_s

    def draw(axes: Axes) -> None:
        for each in drawn:
            row, points = each.row, list(each.sizing.curve())
            layout = short_layout(row._replace(replicas=1))
            label = ", ".join([*(label(row) for label in varying), f"{row.gpu} {layout}"])
            in_time = [point for point in points if point.ttft <= each.sizing.targets.ttft] or points
            axes.plot(
                [1 / service.tpot for service in in_time],
                [height(each, each.sizing.tokens_per_s_per_gpu(service)) for service in in_time],
                gid=printable(label),
                linewidth=2.8 if each is best else 1.4,
            )
        choice = height(best, (best.row.output_tokens_per_s or 1) / best.row.gpus)
        _mark(axes, best, choice)
        end = f", up to a TTFT of {seconds(ttft)}" if isfinite(ttft := best.sizing.targets.ttft) else ""
        axes.set_xlabel(f"tokens/s for a user\n(load grows to the left{end})")
        axes.set_xlim(left=0)
        if best.sizing.price:
            _cost_axis(axes, choice)
        else:
            axes.set(ylabel="output tokens/s for each GPU", ylim=(0, None))
        axes.set_title(printable(title(best)), loc="left", wrap=True)

    save(path, draw)


def _mark(axes: Axes, best: Candidate, height: float) -> None:
    row, tpot = best.row, best.sizing.targets.tpot
    if isfinite(tpot):
        axes.axvline(
            1 / tpot, gid=f"TPOT target, {seconds(tpot)}", color="0.2", linestyle="--", linewidth=1.2
        )
        axes.axvspan(0, 1 / tpot, color="0.5", alpha=0.1)
    label = printable(f"{'the choice' if row.meets else 'the closest'}: {row.gpus:,} × {row.gpu}")
    axes.plot([row.user_tokens_per_s or 0], [height], "k*", markersize=15, gid=label)


def _cost_axis(axes: Axes, choice: float) -> None:
    """A nearly idle GPU's tokens cost far more than any that matter, so the scale stops short of them."""
    axes.set(yscale="log", ylabel="cost for a million output tokens")
    low, high = axes.get_ylim()
    axes.set_ylim(low, min(high, max(40 * low, 3 * choice)))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
