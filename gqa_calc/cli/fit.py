from typing import Any

from gqa_calc.api import plans
from gqa_calc.cli import options as o
from gqa_calc.cli.report import Destinations, note_assumptions
from gqa_calc.grid import Axes
from gqa_calc.output.console import note
from gqa_calc.output.fit_view import show_fit
from gqa_calc.planning.changes import changes
from gqa_calc.planning.deployment import Deployment
from gqa_calc.units import without_commas


@o.takes(Axes, Deployment)
def command(
    model: o.OneModel = None,
    *,
    layers: o.Layers = None,
    heads: o.Heads = None,
    head_dim: o.HeadDim = None,
    hidden_size: o.HiddenSize = None,
    source_seq: o.SourceSeq = None,
    assume_plain: o.AssumePlain = False,
    json: o.Json = False,
    csv: o.Csv = None,
    **typed: Any,
) -> int:
    """Say whether a load fits on your GPUs, what would, and how fast it decodes. Exits 1 if it does not fit.

    Example: gqa-calc fit llama3-70b --gpu h100 --seq 8k --batch 32 --tp auto --engine vllm

    Example: gqa-calc fit gemma3-27b --gpu 4090 --seq 32k --weights Q4_K_M --engine llama.cpp
    """
    typed = o.given(**typed)
    out = Destinations(json, csv, inputs=[model, *typed.get("gpu", []), typed.get("ram")])
    shape = (layers, heads, head_dim, hidden_size)
    (loaded,) = o.read_models(model, shape, source_seq, assume_plain=assume_plain, exact_weights=True)
    if "seq" in typed:
        typed["seq"] = list(map(without_commas, typed["seq"]))
    planned = plans(loaded, **{"groups": "native", **typed})
    answer = planned.only_answer()
    row, others = answer.row, [] if answer.row.fits else list(changes(answer))
    out.export_one(row, [row.model, row.gpu], changes=[change.options for change in others])
    if out.wants_table:
        show_fit(answer, others)
    note_assumptions(planned.grid, planned, answer.replica)
    if "groups" in typed and not loaded.attention:
        note(f"{loaded.name} has no KV groups, so --groups changes nothing.")
    return 0 if row.fits else 1
