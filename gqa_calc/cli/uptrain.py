import gc
from pathlib import Path
from typing import Annotated

import typer

from gqa_calc.cli import options as o
from gqa_calc.cli.report import Destinations
from gqa_calc.output.console import note, show, styled
from gqa_calc.output.progress import progress
from gqa_calc.units import plural


def command(
    source: o.Checkpoint,
    target: o.Target,
    text: Annotated[
        Path, typer.Option(metavar="FILE", help="UTF-8 text to train on. Its start is held out.")
    ],
    tokens: Annotated[str, typer.Option(metavar="N", help="Tokens to train on, such as 50M.")],
    teacher: Annotated[
        o.One,
        typer.Option(metavar="MODEL", help="Learn this model's predictions: the one that was converted."),
    ] = None,
    seq: Annotated[o.One, typer.Option(metavar="N", help="Tokens in each sequence. Default: 512.")] = None,
    batch: Annotated[str, typer.Option(metavar="N", help="Sequences in each step of each process.")] = "4",
    learning_rate: Annotated[float, typer.Option(metavar="RATE", help="AdamW's peak rate.")] = 1e-4,
    json: o.Json = False,
) -> None:
    """Continue training a converted checkpoint. Needs the extra `torch`.

    The same command resumes a stopped run.

    Example: gqa-calc uptrain smol-mqa smol-mqa-uptrained --text corpus.txt --tokens 1M

    Example: torchrun --nproc-per-node 2 -m gqa_calc uptrain smol-mqa trained --text corpus.txt --tokens 1M
    """
    out = Destinations(json, None)
    from gqa_calc.checkpoints import uptrain

    gc.enable()
    try:
        with progress("Training") as advance:
            done = uptrain(
                source,
                target,
                text=text,
                tokens=tokens,
                teacher=teacher,
                seq=seq,
                batch=batch,
                learning_rate=learning_rate,
                progress=advance,
            )
    except KeyboardInterrupt:
        note("Stopped. The same command resumes from the last save.")
        raise
    if done is None:
        return
    out.export_one(done, [])
    if out.wants_table:
        resumed = f", resumed at step {done.resumed_at_step:,}" if done.resumed_at_step else ""
        show(
            styled(
                (f"Wrote {done.target}", "bold green"),
                f": {plural(done.tokens, 'token')} in {plural(done.steps, 'step')}{resumed}.",
            )
        )
        figures = f"{done.perplexity_before:,.2f} before, {done.perplexity_after:,.2f} after"
        show(f"Perplexity on {plural(done.held_out_tokens, 'held-out token')}: {figures}")
    if done.passes > 1:
        note(f"The text is shorter than --tokens, so it was read {done.passes:.1f} times.")
