import gc
from typing import Annotated, Any

import typer

from gqa_calc.cli import options as o
from gqa_calc.cli.models import SHAPE, Description
from gqa_calc.cli.report import Destinations
from gqa_calc.output.console import Column, number, show, styled, table
from gqa_calc.units import format_bytes, plural


@o.takes(Description, without=(*SHAPE, "assume_plain"))
def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A config.json, its folder, a hub id or a preset.")
    ],
    seq: Annotated[
        o.One,
        typer.Option(metavar="N", help="Tokens in each sequence. Default: 16k, or the model's maximum."),
    ] = None,
    batch: Annotated[o.One, typer.Option(metavar="N", help="Concurrent sequences. Default: 1.")] = None,
    *,
    json: o.Json = False,
    csv: o.Csv = None,
    **typed: Any,
) -> int:
    """Set the formula beside the cache that transformers really fills. Needs the extra `torch`.

    It loads no weights, and exits 1 if they differ. An unknown model type gets the measurement alone.

    Example: gqa-calc verify HuggingFaceTB/SmolLM2-135M-Instruct --seq 4096
    """
    out = Destinations(json, csv, inputs=[model])
    from gqa_calc.checkpoints import verify

    gc.enable()
    row = verify(model, **o.given(seq=seq, batch=batch, **typed))
    out.export_one(row, [row.model])
    if out.wants_table:
        verdicts = {
            True: ("The formula matches to the byte.", "bold green"),
            False: ("The formula and the measurement differ.", "bold red"),
            None: ("gqa-calc has no formula for this config, so this is the measurement alone.", "bold"),
        }
        names = {"KV cache": "kv_bytes", "state": "state_bytes", "cross-attention": "cross_attention_bytes"}
        sizes = [
            (name, getattr(row, field), getattr(row, f"measured_{field}")) for name, field in names.items()
        ]
        columns: list[Column[Any]] = [
            Column("", lambda size: size[0], left=True),
            Column("formula, B", lambda size: number(size[1])),
            Column("measured, B", lambda size: number(size[2])),
            Column("", lambda size: format_bytes(size[2])),
        ]
        show(styled((f"{row.model} · {plural(row.seq, 'token')} · batch {row.batch:,} · bf16", "bold")), "")
        show(styled(verdicts[row.matches]), "", table(columns, [size for size in sizes if any(size[1:])]), "")
        real = f"{row.model_class} in transformers {row.transformers}"
        show(f"Measured on {real}, whose own cache holds {row.held_bytes:,} B.")
    return int(row.matches is False)
