from typing import Any

from gqa_calc.cli import options as o
from gqa_calc.cli.models import SHAPE, Description
from gqa_calc.cli.report import Destinations
from gqa_calc.errors import InputError
from gqa_calc.grid import Axes
from gqa_calc.planning.deployment import Deployment
from gqa_calc.serving.workload import NOT_PLANNED, Workload


@o.takes(Workload, Deployment, Axes, Description, without=(*NOT_PLANNED, *SHAPE, "source_seq"))
def command(
    model: o.OneModel = None,
    *,
    json: o.Json = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
    **typed: Any,
) -> int:
    """Find the cheapest deployment for your traffic, with its latency. Exits 1 if none meets the targets.

    A layout option that is given is fixed, and the others are searched. The engine is vLLM unless given.

    Example: gqa-calc plan llama3.3-70b --gpu h100,h200 --rate 20 --input 2k --output 500 --tpot 33ms

    Example: gqa-calc plan qwen3-32b --gpu h100 --trace requests.csv --ttft 1s --price 2.5
    """
    from gqa_calc.output.console import note
    from gqa_calc.output.plan_view import assumptions, show_plans
    from gqa_calc.serving.search import search

    typed = o.given(**typed)
    files = [typed.get("trace"), typed.get("calibrate")]
    out = Destinations(json, csv, plot, inputs=[model, *typed.get("gpu", []), *files])
    if not model:
        raise InputError("Name a MODEL; `gqa-calc list` shows the presets.")
    loaded = Description.take(typed).model(model)
    found = search(loaded, typed)
    rows = [each.row for each in found]
    if plot:
        from gqa_calc.output.plan_plot import plot_plans

        plot_plans(found, plot)
    out.export(rows, len(rows), {name for row in rows for name in (row.model, row.gpu)})
    if out.wants_table:
        show_plans(found)
    for text in assumptions(found):
        note(text)
    if plot:
        note(f"Wrote {plot}.")
    return 0 if rows[0].meets else 1
