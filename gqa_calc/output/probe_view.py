"""A probe on the screen: the answer, the machine's ceilings, and a row for each kernel, g and cache type."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gqa_calc.output.axes import groups_column, published, split_axes
from gqa_calc.output.console import Column, duration, rate, show, styled, tables
from gqa_calc.units import format_bytes, format_ratio, plural

if TYPE_CHECKING:
    from gqa_calc.probe import Timing


class Speedups:
    """Over MHA; or, between models or cache types, over the first row of the same length and batch."""

    def __init__(self, rows: Sequence["Timing"]) -> None:
        is_comparison = len({(row.model, row.kv_dtype) for row in rows}) > 1
        self.over_first = is_comparison or not all(row.groups for row in rows)
        self._firsts = {(row.seq, row.batch): row for row in reversed(rows) if not row.skipped}

    def measured(self, row: "Timing") -> float | None:
        return row.speedup_over_first if self.over_first else row.speedup

    def ideal(self, row: "Timing") -> float | None:
        if not self.over_first:
            return row.ideal_speedup
        first = self._firsts.get((row.seq, row.batch))
        return first.kv_bytes / row.kv_bytes if first else None


def _spread(row: "Timing") -> str:
    """Half the interquartile range, as a share of the median."""
    if not (row.median_seconds and row.q25_seconds and row.q75_seconds):
        return "–"
    return f"{(row.q75_seconds - row.q25_seconds) / 2 / row.median_seconds:.0%}"


def _ratio(value: float | None) -> str:
    return format_ratio(value) if value else "–"


def _layer(row: "Timing") -> str:
    if not row.groups:
        size = f"on a latent of {row.head_dim}"
    elif row.value_dim != row.head_dim:
        size = f"× {row.head_dim} dims, {row.value_dim} in V"
    else:
        size = f"× {row.head_dim} dims"
    window = f", window {row.cached_tokens:,}" if row.cached_tokens < row.seq else ""
    return f"{row.query_heads} heads {size}{window}"


def _headline(rows: Sequence["Timing"], speedups: Speedups) -> tuple[str, "Timing"] | None:
    """For rows of one length and batch."""
    if not speedups.over_first:
        own = next((row for row in rows if row.native and not row.skipped), None)
        if not (own and own.speedup and own.ideal_speedup != 1):
            return None
        return (
            f"At g = {own.groups} the {own.kernel} kernel runs {format_ratio(own.speedup)} as fast as at MHA",
            own,
        )
    published = [row for row in rows if row.native and not row.skipped]
    if len(published) < 2 or any(row.unsettled for row in published):
        return None
    first, best = published[0], min(published, key=lambda row: row.seconds or 0)

    def name(row: "Timing") -> str:
        return row.kv_dtype if len({each.model for each in rows}) == 1 else f"{row.model} in {row.kv_dtype}"

    if best is first or not (first.seconds and best.seconds):
        return f"None runs faster than {name(first)}", first
    return f"{name(best)} runs {format_ratio(first.seconds / best.seconds)} as fast as {name(first)}", best


def _columns(rows: Sequence["Timing"], speedups: Speedups) -> Iterator[Column[Any]]:
    """The widest table keeps the bytes, the time, the speed-up, the bound and the error."""
    comparing = speedups.over_first
    if len({row.kernel for row in rows}) > 1 or not comparing:
        yield Column("kernel", lambda row: row.kernel, left=True)
    yield groups_column(rows)
    yield Column("KV cache", lambda row: format_bytes(row.kv_bytes), spare=0 if comparing else 3)
    yield Column("time", lambda row: duration(row.seconds))
    yield Column("+/-", _spread, spare=5 if comparing else 1)
    yield Column(
        "GB/s", lambda row: rate(row.bytes_per_s and row.bytes_per_s / 1e9), spare=4 if comparing else 2
    )
    yield Column("speed-up", lambda row: _ratio(speedups.measured(row)))
    yield Column("ideal", lambda row: _ratio(speedups.ideal(row)), spare=2 if comparing else 0)
    yield Column("predicted", lambda row: duration(row.predicted_seconds), spare=3 if comparing else 0)
    yield Column("bound", lambda row: row.bound or ("skipped" if row.skipped else "unsettled"), left=True)
    if comparing or rows[0].kv_dtype not in ("bf16", "fp16", "fp32"):
        yield Column("error", lambda row: f"{row.type_error:.1%}")


def show_probe(rows: Sequence["Timing"]) -> None:
    title, axes = split_axes(rows)
    timed, speedups = [row for row in rows if not row.skipped], Speedups(rows)
    first = timed[0]
    show(title, "")
    if len({(row.seq, row.batch) for row in rows}) == 1 and (found := _headline(rows, speedups)):
        answer, row = found
        show(styled((answer, "bold green"), f", bound by {row.bound}."))
    machine = (
        f"{first.device_name}, {plural(first.threads, 'thread')}" if first.threads else first.device_name
    )
    if first.read_bytes_per_s and first.flops_per_s:
        reads, computes = rate(first.read_bytes_per_s / 1e9), rate(first.flops_per_s / 1e9)
        machine += f": reads {reads} GB/s, computes {computes} GFLOP/s"
    layers = "; or ".join(dict.fromkeys(map(_layer, rows)))
    show(machine, f"One layer ({layers}), one step, from a cold cache", "")
    columns = list(_columns(rows, speedups))
    show(*tables(axes, columns, rows, published(rows)), "")

    legend = []
    if speedups.over_first:
        legend.append("speed-up: over the first row of the same length and batch")
    if columns[-1].title == "error":
        legend.append("error: what the cache type changes in the output, for random K and V")
    for kernel, backend in dict.fromkeys((row.kernel, row.backend) for row in timed):
        legend.append(
            f"broadcast: repeats K and V, then {backend}" if kernel == "broadcast" else f"{kernel}: {backend}"
        )
    show(*(styled((line, "dim")) for line in legend))
