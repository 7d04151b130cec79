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
    models: o.Models = None,
    *,
    json: o.Json = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
    **typed: Any,
) -> int:
    """Find the cheapest deployment for your traffic, with its latency. Exits 1 if none meets the targets.

    A layout option that is given is fixed, and the others are searched. The engine is vllm (the default)
    or sglang. --gpu, --engine, --weights, --kv-dtype, --groups and --tp take lists.

    Example: gqa-calc plan llama3.3-70b --gpu h100,h200 --rate 20 --input 2k --output 500 --tpot 33ms

    Example: gqa-calc plan qwen3-32b --gpu h100 --trace requests.csv --ttft 1s --price 2.5
    """
    from gqa_calc.output.console import note, show
    from gqa_calc.output.plan_notes import assumptions
    from gqa_calc.output.plan_view import show_plans, verdict
    from gqa_calc.serving.search import search_each

    typed = o.given(**typed)
    files = [typed.get("trace"), typed.get("calibrate")]
    out = Destinations(json, csv, plot, inputs=[*(models or []), *typed.get("gpu", []), *files])
    if not models:
        raise InputError("Name a MODEL; `gqa-calc list` shows the presets.")
    loaded = Description.take(typed).models(models, exact_weights=True)
    if plot and len(loaded) > 1:
        raise InputError("--plot draws one model's layouts; name one MODEL, or leave it out.")
    searches = search_each(loaded, typed)
    rows = [each.row for found in searches for each in found]
    if plot:
        from gqa_calc.output.plan_plot import plot_plans

        plot_plans(searches[0], plot)
    out.export(rows, len(rows), {name for row in rows for name in (row.model, row.gpu)})
    for found in searches:
        if not out.wants_table:
            note(f"{found[0].row.model}: {verdict(found).plain}")
            continue
        if found is not searches[0]:
            show("")
        show_plans(found)
    for text in dict.fromkeys(text for found in searches for text in assumptions(found)):
        note(text)
    if plot:
        note(f"Drew {plot}.")
    return 0 if all(found[0].row.meets for found in searches) else 1
