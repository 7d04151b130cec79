import gc
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gqa_calc.cli import options as o
from gqa_calc.cli.report import Destinations
from gqa_calc.output.console import note, show, styled
from gqa_calc.output.progress import progress
from gqa_calc.units import format_bytes, plural

if TYPE_CHECKING:
    from gqa_calc.checkpoints import Conversion


def command(
    source: o.Checkpoint,
    target: o.Target,
    groups: Annotated[str, typer.Option(metavar="G", help="KV groups in the new checkpoint.")],
    text: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="UTF-8 text like that which the model will meet, to fit and measure on. May be repeated."
            " Default: what the model itself writes.",
        ),
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="fit, or a baseline of the GQA paper: mean, first or random.")
    ] = "fit",
    tokens: Annotated[
        o.One, typer.Option(metavar="N", help="Tokens to fit on. Default: 32k, or 24k without --text.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Write a checkpoint with another number of KV groups. Needs the extra `torch`.

    The same command resumes a stopped fit.

    Example: gqa-calc convert HuggingFaceTB/SmolLM2-135M-Instruct smol-mqa --groups 1 --text book.txt
    """
    out = Destinations(json, None)
    from gqa_calc.checkpoints import convert

    gc.enable()
    try:
        with progress("Converting") as advance:
            done = convert(source, target, groups, method=method, text=text, tokens=tokens, progress=advance)
    except KeyboardInterrupt:
        note("Stopped. The same command resumes.")
        raise
    out.export_one(done, [])
    is_exact = done.groups_after % done.groups_before == 0
    if out.wants_table:
        _report(done, is_exact, has_text=bool(text))
    if is_exact:
        return
    advice, line = _advice(done, has_text=bool(text)), _uptraining(source, target)
    if out.wants_table:
        show("", advice)
        show(styled((line, "cyan")), wrap=False)
    else:
        note(f"{advice} {line}")


def _report(done: "Conversion", is_exact: bool, has_text: bool) -> None:
    if is_exact:
        how = "each head repeated, which changes no output"
    elif done.fitted_text_tokens:
        given, own = done.fitted_text_tokens, done.fitted_own_tokens
        how = f"fitted on {given:,} tokens of your text and {own:,} that it wrote"
    elif done.fitted_own_tokens:
        how = f"fitted on {done.fitted_own_tokens:,} tokens that it wrote"
    else:
        how = f"pooled by {done.method}"
    groups = f"g = {done.groups_before} to {done.groups_after}"
    show(styled((f"Wrote {done.target}", "bold green"), f": {groups}, {how}."))
    before, after = format_bytes(done.kv_bytes_before), format_bytes(done.kv_bytes_after)
    show(f"KV cache at {plural(done.seq, 'token')}: {before} before, {after} after")
    if done.text_tokens:
        held_out = plural(done.text_tokens, "held-out token") + ("" if has_text else " that it wrote")
        figures = f"{done.perplexity_before:,.2f} before, {done.perplexity_after:,.2f} after"
        show(f"Perplexity on {held_out}: {figures}")
        show("", styled((str(done.prompt), "bold")))
        show(
            styled(("before  ", "dim"), str(done.sample_before)),
            styled(("after   ", "dim"), str(done.sample_after)),
        )


def _advice(done: "Conversion", has_text: bool) -> str:
    if done.method != "fit":
        return (
            "Pooling alone wrecks a model. Use --method fit, or uptrain on about 5% of its original tokens:"
        )
    if has_text:
        return (
            "A fit follows its text, and loses more on other kinds: give a --text of each. To recover more:"
        )
    return "A fit follows its text: --text with your own kind loses less on it. To recover more:"


def _uptraining(source: str, target: Path) -> str:
    folder = str(target.absolute() if str(target).startswith("-") else target)
    options = ["--teacher", source, "--text", "FILE", "--tokens", "N"]
    return shlex.join(["gqa-calc", "uptrain", folder, f"{folder}-uptrained", *options])
