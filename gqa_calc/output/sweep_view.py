"""A sweep on the screen: for one case the answer, its arithmetic and the groups; for more, a grid."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from gqa_calc.grid import CacheSize, Variant
from gqa_calc.output.arithmetic import arithmetic
from gqa_calc.output.axes import field_column, groups_column, published, split_axes
from gqa_calc.output.console import Column, bar, number, rate, show, styled, tables
from gqa_calc.units import format_bytes, format_ratio

_PLAN_COLUMNS: list[Column[Any]] = [
    Column("fits", lambda row: "yes" if row.fits else row.verdict, left=True),
    Column("max\nbatch", lambda row: number(row.max_batch)),
    Column("max\ntokens", lambda row: number(row.max_seq), spare=3),
    Column("min\nGPUs", lambda row: number(row.min_gpus)),
    Column("tokens/s", lambda row: rate(row.decode_tokens_per_s)),
    Column("for one\nuser", lambda row: rate(row.decode_tokens_per_s_per_user)),
    Column("tokens/s at\nmax batch", lambda row: rate(row.max_batch_tokens_per_s), spare=2),
]


def show_sweep(rows: Sequence[Any], variants: Sequence[Variant]) -> None:
    title, axes = split_axes(rows)
    show(title, "")
    is_one_case = not axes and "fits" not in rows[0]._fields and len(rows) == len(variants)
    if is_one_case:
        row, variant = max(zip(rows, variants, strict=True), key=lambda pair: pair[0].native)
        show(_answer(row), *arithmetic(variant.model, variant.dtype, row.seq, row.batch), *_per_gpu(row), "")
        if not variant.model.attention:
            why = "Every head shares one latent" if row.kind == "latent" else "No layer has KV heads"
            show(f"{why}, so there is no g to sweep.")
            return
    heads = {part.query_heads for variant in variants for part in variant.model.attention}
    columns = _columns(rows, heads if is_one_case else set(), is_new=not variants[0].published.source)
    show(*tables(axes, list(columns), rows, published(rows)))


def _columns(rows: Sequence[Any], heads: set[int], *, is_new: bool) -> Iterator[Column[Any]]:
    """Those after the axes. `heads` is the model's query heads where the rows are one case, else empty.

    A model that `is_new` has no checkpoint yet, so what g does to its weights is worth the room.
    """
    planned, has_more = "fits" in rows[0]._fields, any(row.total_bytes != row.kv_bytes for row in rows)
    yield groups_column(rows)
    yield field_column("kind", "kind", str, left=True, spare=7)
    if len(heads) == 1:
        yield field_column("heads/group", "groups", lambda g: number(g and max(heads) // g), spare=6)
    if not planned:
        yield field_column("per token", "bytes_per_token", format_bytes, spare=4)
    yield field_column("KV cache", "kv_bytes", format_bytes, spare=5 if has_more else 0)
    if has_more:
        yield field_column("in all", "total_bytes", format_bytes)
    if any(row.tp > 1 for row in rows):
        yield field_column("per GPU", "bytes_per_gpu", format_bytes, spare=4 if planned else 0)
    if planned:
        yield from _PLAN_COLUMNS
        return
    saving = "saving" if len({row.model for row in rows}) == 1 else "saving over\nits own MHA"
    yield field_column(saving, "reduction", lambda ratio: format_ratio(ratio) if ratio else "–", spare=1)
    if heads and rows[0].kv_projection_parameters:
        yield field_column("K,V weights", "kv_projection_parameters", number, spare=3 if is_new else 9)
    largest = max(row.total_bytes for row in rows) or 1
    yield field_column("", "total_bytes", lambda size: bar(size / largest), left=True, spare=8, style="cyan")


def _answer(row: CacheSize) -> Text:
    sizes = {"KV cache": row.kv_bytes, "state": row.state_bytes, "cross-attention": row.cross_attention_bytes}
    terms = [f"{name} {format_bytes(size)}" for name, size in sizes.items() if size]
    total = " + ".join(terms) + (f" = {format_bytes(row.total_bytes)}" if len(terms) > 1 else "")
    facts = [
        f"{format_bytes(row.bytes_per_token)} per token" if row.bytes_per_token else "it grows no further"
    ]
    if row.reduction and row.kind != "MHA":
        facts.append(f"{format_ratio(row.reduction)} less than MHA")
    return styled(
        (total or "KV cache 0 B", "bold green"),
        "" if row.native else f" at g = {row.groups}",
        f": {', '.join(facts)}",
    )


def _per_gpu(row: CacheSize) -> list[str]:
    if row.tp == 1:
        return []
    why = ""
    if row.kind == "latent":
        why = ", as a latent cache is whole on every GPU"
    elif row.groups and row.tp > row.groups:
        why = f", as each KV head is copied to {row.tp // row.groups} GPUs"
    return [f"Each of {row.tp} GPUs holds {format_bytes(row.bytes_per_gpu)}{why}."]
