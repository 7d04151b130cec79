from typing import TYPE_CHECKING, Any

from gqa_calc.api import choose_file, choose_type, desktop_options, fit_options, plans
from gqa_calc.cli import options as o
from gqa_calc.cli.models import Description
from gqa_calc.cli.report import Destinations, note_assumptions, note_choice
from gqa_calc.grid import Axes
from gqa_calc.output.console import note
from gqa_calc.output.fit_view import show_fit, verdict
from gqa_calc.planning.changes import changes
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.planner import Answer
from gqa_calc.units import without_commas

if TYPE_CHECKING:
    from gqa_calc.planning.choice import Choice


@o.takes(Axes, Deployment, Description)
def command(
    model: o.OneModel = None,
    *,
    json: o.Json = False,
    csv: o.Csv = None,
    **typed: Any,
) -> int:
    """Say whether a load fits on your GPUs, what would, and how fast it decodes. Exits 1 if it does not fit.

    Without --gpu it plans for this machine. Of a GGUF repository it recommends a quantisation.

    Example: gqa-calc fit llama3-70b --gpu h100 --seq 8k --batch 32 --tp auto --engine vllm

    Example: gqa-calc fit qwen3-30b-a3b --gpu rtx-3060-12gb --ram 32GiB --seq 16k --weights Q4_K_M

    Example: gqa-calc fit unsloth/Qwen3-30B-A3B-GGUF
    """
    typed = o.given(**typed)
    out = Destinations(json, csv, inputs=[model, *typed.get("gpu", []), typed.get("ram")])
    if "seq" in typed:
        typed["seq"] = list(map(without_commas, typed["seq"]))
    described = Description.take(typed)
    options, is_named = fit_options(typed), not (described.has_shape or described.source_seq)
    if model and is_named and (choice := choose_file(model, options, assume_plain=described.assume_plain)):
        return _report_choice(choice, out, has_seq="seq" in typed)
    loaded = described.model(model)
    if "gpu" not in typed:
        options = desktop_options(loaded, options)
    if choice := choose_type(loaded, options):
        return _report_choice(choice, out, has_seq="seq" in typed)
    planned = plans(loaded, **options)
    answer = planned.only_answer()
    status = _report(answer, out)
    note_assumptions(planned.grid, planned, answer.replica)
    if "groups" in typed and not loaded.attention:
        note(f"{loaded.name} has no KV groups, so --groups changes nothing.")
    return status


def _report(answer: Answer, out: Destinations, **more: object) -> int:
    row, others = answer.row, [] if answer.row.fits else changes(answer)
    out.export_one(row, [row.model, row.gpu], changes=[change.options for change in others], **more)
    if out.wants_table:
        show_fit(answer, others)
    elif not row.fits:
        note(next(verdict(answer)).plain)
    return 0 if row.fits else 1


def _report_choice(choice: "Choice", out: Destinations, *, has_seq: bool) -> int:
    from gqa_calc.output.choice_view import records, show_choice

    if out.wants_table and len(choice.candidates) > 1:
        show_choice(choice)
    status = _report(choice.chosen.answer, out, quantizations=records(choice) if out.json else None)
    note_choice(choice.chosen.answer, has_seq=has_seq)
    return status
