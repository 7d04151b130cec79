"""Plans on one screen: the choice, its figures and limits, the runners-up, and how to start and check it."""

from collections.abc import Callable, Iterator, Sequence
from math import isfinite
from typing import NamedTuple

from rich.text import Text

from gqa_calc.options import spelled
from gqa_calc.output.axes import layout_words, short_layout
from gqa_calc.output.console import Column, rate, show, styled, table, tables
from gqa_calc.output.fit_view import show_launch
from gqa_calc.serving.benchmark import RESULT_FILE
from gqa_calc.serving.record import Plan
from gqa_calc.serving.search import Candidate
from gqa_calc.serving.sizing import NEAR_IDLE, Sizing, Targets
from gqa_calc.units import plural

MAX_RUNNERS_UP = 6
HOURS_A_MONTH = 730
_LIMITS = {
    "cache": "the size of the cache",
    "cap": "the engine's cap on sequences, which --max-sequences raises",
    "prefill": "prefill, which takes {prefill:.0%} of the time",
    "bandwidth": "bandwidth: decoding takes {decode:.0%} of the time, and prefill {prefill:.0%}",
}
_MISSES = {  # in a table, and in a sentence
    "memory": ("memory", "the weights and the longest request leave no safe margin of memory"),
    "overload": ("overload", "requests arrive faster than it finishes them"),
    "cache": ("cache", "its cache overflows, so requests wait or are preempted"),
    "cap": ("cap", "requests wait at the engine's cap on sequences"),
    "tpot": ("TPOT", "its TPOT is too long"),
    "ttft": ("TTFT", "its TTFT is too long"),
    "bursts": ("bursts", "it serves the mean rate, but not the bursts"),
    "margin": ("margin", "it is within the targets by less than the estimate's error"),
}


def chosen(found: Sequence[Candidate]) -> Candidate:
    """The best that can be run today: another g than the published one needs another checkpoint."""
    return next((each for each in found if each.row.native), found[0])


def show_plans(found: Sequence[Candidate]) -> None:
    best = chosen(found)
    row = best.row
    show(styled((title(best), "bold")), "", verdict(found))
    if best.sizing.starts:
        show("", _figures(best), "", *(f"{label:10}{text}" for label, text in _facts(best)))
        show(*(styled((text, "yellow")) for text in _tight_targets(best.sizing)))
    rows = [each.row for each in found]
    compares_engines = len({each.engine for each in rows}) > 1
    labels = [_GPU, _ENGINE] if compares_engines else [_GPU]
    rivals = [each for each in rows if each is not row and _variant(each) == _variant(row)]
    if rivals:
        more = f", of {len(rivals):,} (--csv has all)" if len(rivals) > MAX_RUNNERS_UP else ""
        show("", f"Runners-up{more}:", *tables(labels, _rival_columns(row), _runners_up(rivals)))
    variants = {_variant(each): each for each in reversed(rows)}
    if len(variants) > 1:
        ordered = sorted(variants.values(), key=lambda each: (-(each.groups or 0), each.kv_dtype))
        show("", "The best for each cache and weights:")
        show(*tables(labels, _variant_columns(ordered), ordered, lambda each: each is row))
        show(styled(("Full load is the most that meets the targets; a million is of output tokens.", "dim")))
    if row.command and row.verdict == "fits":
        show_launch(row.command, row.replicas, best.sizing.engine.launch_notes(best.sizing.replica, row.seq))
    if row.benchmark_command and row.verdict == "fits" and not row.calibrated:
        fixed = _fixed_options(row, rows)
        show("", f"Check one replica, then plan with {fixed} --calibrate {RESULT_FILE}:")
        show(styled((row.benchmark_command, "cyan")), wrap=False)


def title(best: Candidate) -> str:
    row, prefix = best.row, best.sizing.traffic.mix.prefix
    load = plural(row.users, "user") if row.users else _requests(row.rate or 0)
    shared = f" ({prefix:,} shared)" if prefix else ""
    return f"{row.model} · {load} · {row.input:,.0f} tokens in{shared}, {row.output:,.0f} out"


def _variant(row: Plan) -> tuple[int | None, str, str | None]:
    return row.groups, row.kv_dtype, row.weights


def verdict(found: Sequence[Candidate]) -> Text:
    best = chosen(found)
    row = best.row
    fleet = f"{row.gpus:,} × {row.gpu} under {row.engine}"
    if row.gpus > 1:
        fleet += f", as {layout_words(row)}"
    if len({_variant(each.row) for each in found}) > 1 or not row.native:
        weights = f"{row.weights} weights and " if row.weights else ""
        fleet += f", with {weights}a cache in {row.kv_dtype}" + (
            f" at g = {row.groups}" if row.groups else ""
        )
    if not row.miss:
        if len(found) == 1:
            return styled(
                ("Meets the targets" if _has_targets(best) else "Serves it", "bold green"), f": {fleet}."
            )
        heading = "Cheapest" if row.cost_per_hour else "Fewest GPUs"
        if row.native and not found[0].row.native:
            heading += " at the published g"
        return styled((heading, "bold green"), f": {fleet}.")
    why = _MISSES[row.miss][1]
    if row.verdict == "no":
        why = (
            f"its memory does not hold the weights and one request of {row.seq:,} tokens. Try more GPUs,"
            " smaller --weights or a shorter --seq"
        )
    if len(found) == 1:
        heading = "Too close to call" if row.miss == "margin" or row.verdict == "tight" else "Falls short"
        return styled((heading, "bold red"), f" on {fleet}: {why}.")
    published = " at the published g" if found[0].row.meets else ""
    return styled((f"Nothing meets the targets{published}", "bold red"), f". Closest is {fleet}: {why}.")


def _has_targets(best: Candidate) -> bool:
    return any(map(isfinite, best.sizing.targets))


def _digits(value: float) -> str:
    """About three significant ones."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.3g}"


def _requests(each_second: float) -> str:
    count = _digits(each_second)
    return "1 request/s" if count == "1" else f"{count} requests/s"


def seconds(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{_digits(value)} s" if value >= 0.9995 else f"{_digits(value * 1e3)} ms"


def _money(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.2g}" if value < 0.1 else f"{value:,.{2 if value < 1000 else 0}f}"


def _million(row: Plan) -> float | None:
    """A server that does not carry the traffic has no cost for its tokens."""
    return None if row.miss in ("memory", "overload") else row.cost_per_million_tokens


class _Figure(NamedTuple):
    label: str
    estimate: str
    likely: str
    target: str


def _figures(best: Candidate) -> Text:
    def figure(label: str, field: str, text: Callable[[float], str], target: float | None = None) -> _Figure:
        value, low, high = (getattr(best.row, field + end) for end in ("", "_low", "_high"))
        if high is None:
            likely = "" if low is None else f"{text(low)} or more"
        else:
            likely = f"{text(low)} to {text(high)}" if text(low) != text(high) else ""
        goal = text(target) if target and isfinite(target) else ""
        return _Figure(label, "unbounded" if value is None else text(value), likely, goal)

    figures = [
        figure("TTFT, mean", "ttft_seconds", seconds, best.sizing.targets.ttft),
        figure("TPOT, mean", "tpot_seconds", seconds, best.sizing.targets.tpot),
        figure("Tokens/s for a user", "user_tokens_per_s", rate),
        figure("Tokens/s in all", "output_tokens_per_s", rate),
        figure("GPUs", "gpus", "{:,}".format),
    ]
    if best.row.cost_per_hour:
        figures += [
            figure("Cost an hour", "cost_per_hour", _money),
            figure("Cost a month", "cost_per_hour", lambda cost: _money(HOURS_A_MONTH * cost)),
        ]
    if _million(best.row):
        thousands = best.row.output / 1000  # millions of tokens in a thousand requests
        figures += [
            figure("Cost a million output tokens", "cost_per_million_tokens", _money),
            figure(
                "Cost for 1,000 requests", "cost_per_million_tokens", lambda cost: _money(thousands * cost)
            ),
        ]
    columns: list[Column[_Figure]] = [
        Column("", lambda each: each.label, left=True),
        Column("calibrated" if best.row.calibrated else "estimate", lambda each: each.estimate, style="bold"),
        Column("likely range", lambda each: each.likely),
    ]
    if _has_targets(best):
        columns.append(Column("target", lambda each: each.target))
    return table(columns, figures)


def _facts(best: Candidate) -> Iterator[tuple[str, str]]:
    row = best.row
    prefill = best.sizing.service.prefill_share
    yield "Limit", _LIMITS[row.limit or "bandwidth"].format(prefill=prefill, decode=1 - prefill)
    peak = f"{row.cache_use_peak:.0%}" if (row.cache_use_peak or 0) <= 1 else "over 100%"
    count = _digits(row.batch or 0)
    running = f"{count} {'request' if count == '1' else 'requests'} in each replica"
    yield "Cache", f"{row.cache_use:.0%} full on average, {peak} at its peak; {running}"
    if row.cached_input_share:
        yield "Prefixes", f"{row.cached_input_share:.0%} of the input is found in the cache"
    slower = f"{best.sizing.uncertainty.margin - 1:.0%} slower"
    if row.meets:
        case = best.sizing.deciding
        load = "" if row.users else f"a burst of {best.sizing.traffic.headroom:+.0%}, "
        yield "Sized for", f"{load}running {slower}: TTFT {seconds(case.ttft)}, TPOT {seconds(case.tpot)}"
    if row.headroom is not None:
        most = (row.users or row.rate or 0) * (1 + row.headroom)
        load = plural(round(most), "user") if row.users else _requests(most)
        yield "Headroom", f"up to {load} ({row.headroom:+.0%}), if it runs {slower}"


def _tight_targets(sizing: Sizing) -> Iterator[str]:
    """A target near what an idle server gives is met only by many servers that are nearly idle."""
    for name, target, idle in zip(Targets._fields, sizing.targets, sizing.idle, strict=True):
        near = f"An idle server's {name.upper()}, with the margin, is {seconds(idle)}"
        if idle > target and not sizing.capacity:
            is_sized = not sizing.engine.deployment.replicas
            yield near + (f", so this is sized for {seconds(NEAR_IDLE * idle)}." if is_sized else ".")
        elif idle > 0.6 * target and sizing.replicas > 1:
            gpus = sizing.gpus_for(sizing.targets._replace(**{name: 2 * target}))
            if gpus and gpus < 0.75 * sizing.gpus:
                looser = f"--{name} {seconds(2 * target).replace(' ', '')}"
                yield f"{near}. With {looser}, this layout takes {plural(gpus, 'GPU')}."


def _runners_up(rivals: list[Plan]) -> list[Plan]:
    """The best of each GPU and engine, and then the next best."""
    firsts = list({(row.gpu, row.engine): row for row in reversed(rivals)}.values())
    others = [row for row in rivals if row not in firsts][: max(MAX_RUNNERS_UP - len(firsts), 0)]
    return [row for row in rivals if row in firsts or row in others]


def _outcome(row: Plan) -> str:
    return f"no: {_MISSES[row.miss][0]}" if row.miss else row.limit or ""


_GPU: Column[Plan] = Column("GPU", lambda row: row.gpu, left=True)
_ENGINE: Column[Plan] = Column("engine", lambda row: row.engine, left=True)
_FLEET: list[Column[Plan]] = [
    Column("GPUs", lambda row: f"{row.gpus:,}"),
    Column("layout", short_layout, left=True),
]
_LIMIT: Column[Plan] = Column("limit", _outcome, left=True)
_MILLION: Column[Plan] = Column("cost a\nmillion", lambda row: _money(_million(row)))


def _rival_columns(best: Plan) -> list[Column[Plan]]:
    columns: list[Column[Plan]] = [
        *_FLEET,
        Column("TTFT", lambda row: seconds(row.ttft_seconds)),
        Column("TPOT", lambda row: seconds(row.tpot_seconds)),
    ]
    if best.cost_per_hour:
        columns += [
            Column("cost an\nhour", lambda row: _money(None if row.miss == "memory" else row.cost_per_hour)),
            _MILLION,
        ]
    return [*columns, _LIMIT]


def _variant_columns(rows: list[Plan]) -> list[Column[Plan]]:
    axes: list[Column[Plan]] = [
        Column("g", lambda row: f"{row.groups} {row.kind}" if row.groups else row.kind),
        Column("cache", lambda row: row.kv_dtype, left=True),
        Column("weights", lambda row: row.weights or "stored", left=True),
    ]
    varying = [axis for axis in axes if len(set(map(axis.cell, rows))) > 1]
    if any(row.cost_per_hour for row in rows):
        full: Column[Plan] = Column(
            "at full\nload", lambda row: _money(row.full_load_cost_per_million_tokens)
        )
        return [*varying, *_FLEET, _MILLION, full, _LIMIT]
    full = Column("tokens/s a GPU\nat full load", lambda row: rate(row.full_load_tokens_per_s_per_gpu))
    return [*varying, *_FLEET, full, _LIMIT]


def _fixed_options(row: Plan, rows: list[Plan]) -> str:
    """All that was searched or compared, as it is in this row."""
    others = [f"--{name} {size}" for name in ("dp", "pp") if (size := getattr(row, name)) > 1]
    if row.ep:
        others.append("--ep")
    for name in ("engine", "weights", "kv_dtype", "groups"):
        if getattr(row, name) and len({getattr(each, name) for each in rows}) > 1:
            others.append(f"{spelled(name)} {str(getattr(row, name)).replace(' ', '')}")
    return " ".join([f"--gpu {row.gpu} --tp {row.tp}", *others])
