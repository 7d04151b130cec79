"""The quantisations that `fit` chose among."""

from typing import Any

from gqa_calc.output.console import Column, number, rate, show, table
from gqa_calc.planning.choice import SMALLER_CACHE, Candidate, Choice
from gqa_calc.planning.engines.llama_cpp import describe
from gqa_calc.units import format_bytes, plural


def _placement(candidate: Candidate) -> str:
    row, offload = candidate.answer.row, candidate.offload
    if not row.fits:
        return "too close to call" if row.verdict == "tight" else "does not fit"
    return f"CPU: {describe(offload)}" if any(offload) else "fits"


def _reason(chosen: Candidate) -> str:
    """What the classes of `Candidate.rank` stand for."""
    engine = chosen.answer.engine
    if not engine.splits_by_layers or chosen.rank > 2:
        return "the largest that fits"
    if chosen.rank == 0:
        is_cpu = engine.gpu.vendor == "cpu"
        return "the largest up to Q8_0 that " + ("is quick enough" if is_cpu else "stays on the GPU")
    if engine.gpu.vendor == "cpu" or any(chosen.offload):
        return "as a larger type would be slow to read from RAM"
    return "the largest that stays on the GPU"


def show_choice(choice: Choice) -> None:
    row, engine, _ = choice.chosen.answer
    columns: list[Column[Candidate]] = [
        Column("", lambda each: "▸" if each is choice.chosen and row.fits else ""),
        Column("weights", lambda each: each.label.upper(), left=True),
        Column("size", lambda each: format_bytes(each.size_bytes)),
        Column(
            "context on\nGPU alone" if engine.machine.host else "longest\ncontext",
            lambda each: number(each.max_seq_without_offload or None),
        ),
        Column(f"at {plural(row.seq, 'token')}", _placement, left=True),
        Column("tokens/s", lambda each: rate(each.answer.row.decode_tokens_per_s_per_user)),
    ]
    show(table(columns, choice.candidates, bold=lambda each: each is choice.chosen), "")
    label = choice.chosen.label.upper()
    show(
        f"Recommended: {label}, {_reason(choice.chosen)}."
        if row.fits
        else f"None fits. This is the smallest, {label}."
    )
    if other := choice.with_smaller_cache():
        moved = f", with {describe(other.offload)} on the CPU" if any(other.offload) else ""
        show(f"With --kv-dtype {SMALLER_CACHE} it would be {other.label.upper()}{moved}.")
    show("")


def records(choice: Choice) -> list[dict[str, Any]]:
    return [
        {
            "weights": each.answer.row.weights,
            "size_bytes": each.size_bytes,
            "verdict": each.answer.row.verdict,
            "max_seq_without_offload": each.max_seq_without_offload,
            "cpu_expert_layers": each.offload.experts,
            "cpu_layers": each.offload.layers,
            "decode_tokens_per_s": each.answer.row.decode_tokens_per_s,
        }
        for each in choice.candidates
    ]
