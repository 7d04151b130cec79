"""What a plan for traffic rests on that the user did not type."""

from collections.abc import Iterator, Sequence

from gqa_calc.output.plan_view import chosen
from gqa_calc.serving.search import Candidate
from gqa_calc.serving.sizing import Sizing


def assumptions(found: Sequence[Candidate]) -> list[str]:
    row, sizing = chosen(found)
    engine, traffic = sizing.engine, sizing.traffic
    notes = [f"{row.model}: {text}" for text in engine.deployment.model.notes]
    notes += [*traffic.notes, *engine.machine.notes, *engine.assumptions(sizing.replica)]
    tokens = engine.rank_tokens(sizing.replica.layout)
    limits = f"{tokens:,} tokens a step and {sizing.replica.max_sequences:,} sequences"
    notes.append(f"{engine.title} runs up to {limits}, with a cache in {row.kv_dtype}.")
    if row.rate:
        notes.append("Requests arrive at random, and replicas share them evenly.")
    notes.append(
        f"A plan must still hold if it runs {sizing.uncertainty.margin - 1:.0%} slower than estimated."
    )
    if traffic.mix.prefix and not engine.caches_prefixes:
        notes.append(
            f"{engine.title} does not cache this model's prefixes, so each request computes its own."
        )
    if not all(each.row.native for each in found):
        notes.append("Another g needs a converted and uptrained model, at some loss of quality.")
    return list(dict.fromkeys([*notes, *_evidence(sizing)]))


def _evidence(sizing: Sizing) -> Iterator[str]:
    """What a calibration changed, or where the published runs leave the estimate unchecked."""
    engine, layout = sizing.engine, sizing.replica.layout
    if not sizing.starts:
        return
    if sizing.run:
        time, first_token, cache = sizing.server.correction
        room = f"; its cache held {cache:.0%} of the requests estimated" if cache != 1 else ""
        yield f"The run took {time:.2f}× the estimated time, and TTFT a further {first_token:.2f}×{room}."
    elif engine.gpu.vendor == "amd":
        yield "Only ten measured runs are on AMD GPUs, so expect larger errors; use --calibrate."
    elif layout.pp > 1 or sizing.server.ranks > 1 or engine.nodes(layout) > 1:
        yield "No measured run has stages, data-parallel attention or several nodes; use --calibrate."
