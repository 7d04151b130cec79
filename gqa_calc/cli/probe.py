import gc
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gqa_calc import Model, cache_size
from gqa_calc.cli import options as o
from gqa_calc.cli.models import Description
from gqa_calc.cli.report import Destinations
from gqa_calc.grid import Axes
from gqa_calc.output.console import note
from gqa_calc.output.files import replacing
from gqa_calc.output.probe_view import show_probe
from gqa_calc.output.progress import progress
from gqa_calc.units import plural

if TYPE_CHECKING:
    from gqa_calc.probe import Timing
    from gqa_calc.probe.device import Device


@o.takes(Axes, Description, without=("tp", "hidden_size", "source_seq"))
def command(
    models: o.Models = None,
    seq: Annotated[o.Many, typer.Option(metavar="N", help="Tokens in each sequence. Default: 4096.")] = None,
    *,
    kernel: Annotated[
        o.Many,
        typer.Option(
            metavar="NAME",
            help="fused, broadcast or torch. Default: the first two; for several models, fused.",
        ),
    ] = None,
    device: Annotated[
        o.One, typer.Option(metavar="NAME", help="cpu, cuda or mps. Default: the best one here.")
    ] = None,
    threads: Annotated[
        o.One, typer.Option(metavar="N", help="CPU threads. Default: one for each core.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this machine as a profile for --gpu.")
    ] = None,
    json: o.Json = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
    **typed: Any,
) -> int:
    """Time a real decode step at each g and cache type, and show what limits it. Needs the extra `probe`.

    --seq, --batch, --groups, --kv-dtype and --kernel take lists.

    Example: gqa-calc probe llama2-70b --seq 4096

    Example: gqa-calc probe llama3.1-8b deepseek-v2-lite --kv-dtype bf16,q8_0,q4_0

    Example: gqa-calc probe --layers 28 --heads 24 --head-dim 128 --seq 8k --save this-machine.yaml
    """
    out = Destinations(json, csv, plot, save, inputs=models or [])
    loaded = Description.take(typed).models(models)
    asked = o.given(seq=seq, kernel=kernel, **typed)
    with progress("Timing") as advance:
        from gqa_calc.probe.run import open_device, probe

        gc.enable()
        opened = open_device(device or "auto", threads)
        rows = probe(loaded, **asked, device=opened, progress=advance)

    out.export(rows, len(rows), [*(model.name for model in loaded), opened.name])
    if out.wants_table:
        show_probe(rows)
    for model in loaded:
        for text in (*model.notes, *_other_layers(model, rows)):
            note(f"{model.name}: {text}")
    if not seq:
        note(f"No --seq: timed at {plural(rows[0].seq, 'token')}.")
    _note_gaps(rows, opened)
    written = [_save(rows, opened, save) if save else True, _draw(rows, plot) if plot else True]
    return 0 if all(written) else 1


def _other_layers(model: Model, rows: list["Timing"]) -> Iterator[str]:
    """One layer stands for a model only if the others are like it."""
    if len(set(model.layers)) == 1:
        return
    row = max((row for row in rows if row.model == model.name), key=lambda row: (row.seq, row.native))
    whole = cache_size(model, row.seq, batch=row.batch, groups=row.groups or "native", kv_dtype=row.kv_dtype)
    yield (
        f"its {len(model.layers)} layers differ, and only the largest is timed. At {plural(row.seq, 'token')}"
        f" they hold {whole.kv_bytes / row.kv_bytes:.1f} times its cache."
    )


def _note_gaps(rows: list["Timing"], device: "Device") -> None:
    for reason, count in Counter(row.skipped for row in rows if row.skipped).items():
        note(f"Skipped {plural(count, 'row')}: {reason}.", "yellow")
    fewer = (
        f", or leave it a core with --threads {device.threads - 1}"
        if device.threads and device.threads > 1
        else ""
    )
    for reason, count in Counter(row.unsettled for row in rows if row.unsettled).items():
        note(f"No speed-up for {plural(count, 'row')}: {reason}. Stop other work{fewer}.", "yellow")


def _save(rows: list["Timing"], device: "Device", path: Path) -> bool:
    from gqa_calc.planning.hardware import Hardware

    settled = [row for row in rows if row.read_bytes_per_s]
    if not settled:
        note(f"Left {path} alone, as the ceilings did not settle.", "yellow")
        return False
    # A profile's rate is for 16 bits, which a GPU multiplies faster than float32.
    rates = [row.flops_per_s for row in settled if row.device == "cpu" or not row.kv_dtype.startswith("fp32")]
    profile = Hardware(
        name=device.name,
        memory_bytes=device.memory_bytes,
        bytes_per_s=round(settled[0].read_bytes_per_s or 0),
        flops_per_s=round(rates[0] or 0) if rates else None,
        source="measured by gqa-calc probe" + (f" --threads {device.threads}" if device.threads else ""),
        **device.traits(),
    )
    with replacing(path) as draft:
        draft.write_text(profile.to_yaml(), encoding="utf-8")
    note(f"Saved this machine to {path}, for --gpu or --ram.")
    return True


def _draw(rows: list["Timing"], path: Path) -> bool:
    from gqa_calc.output.probe_plot import plot_probe

    if any(row.unsettled for row in rows):
        note(f"Left {path} alone, as the times did not settle.", "yellow")
        return False
    plot_probe(rows, path)
    note(f"Drew {path}.")
    return True
