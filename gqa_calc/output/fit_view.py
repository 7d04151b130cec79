"""A plan on one screen: the verdict, one GPU's memory, the limits, the speed, and what to change or type."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from rich.text import Text

from gqa_calc.options import spelled
from gqa_calc.output.axes import layout_words, split_axes
from gqa_calc.output.console import duration, rate, show, styled
from gqa_calc.planning.changes import Change, at_another_pp, on_fewest_gpus
from gqa_calc.planning.planner import Answer
from gqa_calc.planning.record import Fit
from gqa_calc.units import MIB, format_bytes, plural

_BAR_CELLS = 64
_LIMITS = {
    "memory": "memory",
    "model": "the model's maximum length",
    "engine": "the engine's cap on sequences",
}
_BASES = {"exact": "exact", "estimate": "an estimate", "given": "as given", None: "unknown"}


class _Slice(NamedTuple):
    name: str
    mark: str
    style: str
    size: int
    basis: str


def _size(size: int) -> str:
    """A plan is not exact to a fraction of a MiB."""
    return format_bytes(round(size / MIB) * MIB if size >= 10 * MIB else size)


def show_fit(answer: Answer, changes: Sequence[Change]) -> None:
    row = answer.row
    show(split_axes([row])[0], "", *verdict(answer), "", *_memory(answer), "")
    show(*(f"{label:17}{text}" for label, text in _facts(answer)))
    if changes:
        width = max(len(_flags(change.options)) for change in changes)
        show("", "Each of these changes would fit:", *(_change(change, width) for change in changes))
    elif not row.fits:
        show("", "No single change would fit; combine more memory with smaller --weights or --kv-dtype.")
    elif row.command:
        show_launch(row.command, row.replicas, answer.engine.launch_notes(answer.replica, row.seq))


def show_launch(command: str, replicas: int, notes: Sequence[str]) -> None:
    times = f"each of the {replicas} replicas" if replicas > 1 else "it"
    placeholder = ", with your checkpoint for MODEL" if re.search(r" MODEL(\.gguf)?( |$)", command) else ""
    show("", f"Start {times}{placeholder}:")
    show(styled((command, "cyan")), wrap=False)
    show(*notes)


def verdict(answer: Answer) -> Iterator[Text]:
    row, engine = answer.row, answer.engine
    where = row.gpu if engine.machine.is_fixed else f"{row.gpus} × {row.gpu}"
    if row.gpus < len(engine.machine.gpus):
        where = f"{plural(row.gpus, 'GPU')} of {row.gpu}"
    if not row.native:
        where += f" at g = {row.groups}"
    each, spare = _tightest(answer), row.kv_budget_bytes - row.allocated_bytes
    if row.fits:
        left = _size(max(spare - row.margin_bytes, 0))
        yield styled(("Fits", "bold green"), f" on {where}, with {left} to spare on {each}.")
    elif row.verdict == "tight":
        side = f"has {_size(spare)} to spare" if spare >= 0 else f"is {_size(-spare)} short"
        margin = _size(row.margin_bytes)
        yield styled(
            ("Too close to call", "bold yellow"), f" on {where}: {each} {side}, give or take {margin}."
        )
        yield styled(f"To settle it, start {engine.title} once, and {engine.how_to_settle}.")
    else:
        yield styled(("Does not fit", "bold red"), f" on {where}: {_why_not(row, each)}.")


def _tightest(answer: Answer) -> str:
    if answer.replica.tightest(answer.row.seq).device == answer.engine.machine.host:
        return "the host"
    if answer.row.pp > 1:
        return "the fullest"
    return "each" if answer.row.gpus > 1 else "it"


def _why_not(row: Fit, each: str) -> str:
    if row.max_batch_limit != "memory":
        return f"that is past {_LIMITS[row.max_batch_limit]}"
    weights = row.weights_bytes or 0
    if row.kv_budget_bytes and (excess := weights + row.kv_budget_bytes - row.memory_bytes) > 0:
        return f"the weights and --kv-budget are {_size(excess)} past its memory"
    short = row.allocated_bytes - row.kv_budget_bytes
    if not row.kv_budget_bytes:  # the weights alone may be too much
        short += max(weights + row.overhead_bytes + row.reserved_bytes - row.memory_bytes, 0)
    return f"{each} is {_size(short)} short" if short > 0 else "the engine cannot hand out all that is left"


def _slices(answer: Answer) -> list[_Slice]:
    row, asked = answer.row, answer.engine.deployment
    free = max(row.kv_budget_bytes - row.allocated_bytes, 0)
    allocation = f"as {answer.engine.title} allocates it" if row.engine else "the architecture's minimum"
    overhead = "an estimate" if asked.overhead is None else "as given"
    if row.reserved_bytes:
        overhead += f", with {_size(row.reserved_bytes)} that is reserved"
    budget = f"of a {_size(row.kv_budget_bytes)} cache budget"
    if asked.kv_budget is not None:
        budget += ", as given"
    elif row.margin_bytes:
        budget += f"; the margin is {_size(row.margin_bytes)}"
    return [
        _Slice("weights", "█", "blue", row.weights_bytes or 0, _BASES[row.weights_basis]),
        _Slice("cache", "▓", "cyan", row.allocated_bytes, allocation),
        _Slice("overhead", "▒", "yellow", row.overhead_bytes + row.reserved_bytes, overhead),
        _Slice("free", "░", "dim", free, budget),
    ]


def _memory(answer: Answer) -> Iterator[str | Text]:
    """A heading, a bar of one GPU's memory, and a line for each slice of it."""
    row, slices = answer.row, _slices(answer)
    ends = list(accumulate((each.size for each in slices), initial=0))
    is_over = row.allocated_bytes > row.kv_budget_bytes and answer.engine.deployment.kv_budget is None
    needs = f" needs {_size(ends[-1])} of its" if is_over else ","
    which = "The fullest GPU" if row.pp > 1 else "One GPU"
    if answer.replica.tightest(row.seq).device.vendor == "cpu":
        which = "The host"
    yield f"{which}{needs} {_size(row.memory_bytes)}:"
    edges = [round(end * _BAR_CELLS / max(ends[-1], row.memory_bytes)) for end in ends]
    widths = [stop - start for start, stop in pairwise(edges)]
    yield styled(*((each.mark * width, each.style) for each, width in zip(slices, widths, strict=True)))
    for name, mark, style, size, basis in slices:
        shown = "–" if basis == "unknown" else _size(size)
        yield styled((mark, style), f" {name:9}{shown:>11}  ", (basis, "dim"))


def _fleet(row: Fit) -> str:
    """Its GPUs and layout, with its speed, since a layout can save GPUs by being slow."""
    layout = f", as {layout_words(row)}" if row.gpus > 1 else ""
    speed = f", at {duration(row.decode_seconds_per_token)} a token" if row.decode_seconds_per_token else ""
    return f"{row.gpus:,}{layout}{speed}"


def _fewest(answer: Answer) -> str:
    if fewest := on_fewest_gpus(answer):
        return _fleet(fewest.row)
    if answer.row.min_gpus:
        return f"{answer.row.min_gpus:,}"
    if answer.row.max_batch_limit == "model":
        return "none at this context"
    if answer.engine.splits_by_layers:
        return f"no split that {answer.engine.title} is planned for holds it"
    return "no layout holds it at this --pp"


def _facts(answer: Answer) -> Iterator[tuple[str, str]]:
    row, engine, replica = answer
    limits = _LIMITS
    if engine.machine.host and "ram" in engine.takes:
        limits = _LIMITS | {"memory": "memory, with the host's"}
    yield "Largest batch", f"{row.max_batch:,} at this context, set by {limits[row.max_batch_limit]}"
    if row.max_seq_limit:
        longest = plural(row.max_seq or 0, "token")
        yield "Longest context", f"{longest} at this batch, set by {limits[row.max_seq_limit]}"
    else:
        yield "Longest context", "no limit"
    if not (engine.machine.is_fixed or engine.machine.host or engine.gpu.vendor in ("apple", "cpu")):
        yield "Fewest GPUs", _fewest(answer)
        if fewer := at_another_pp(answer):
            yield "At another --pp", _fleet(fewer.row)
    if (nodes := engine.nodes(replica.layout)) > 1:
        yield "Nodes", f"{nodes} a replica, with {plural(replica.layout.gpus // nodes, 'GPU')} each"
    yield from engine.facts(replica, row)
    if row.decode_seconds_per_token:
        likely = f"{rate(row.decode_tokens_per_s_low)} to {rate(row.decode_tokens_per_s_high)}"
        step = duration(row.decode_seconds_per_token)
        unit = "tokens/s over the batch" if row.batch > 1 else "tokens/s"
        yield "Decode alone", f"{rate(row.decode_tokens_per_s)} {unit}, likely {likely}"
        yield "", f"{step} a token, {row.decode_cache_share:.0%} of it on the cache; no prefill"


def _flags(options: dict[str, Any]) -> str:
    words = []
    for name, value in options.items():
        if value is False:
            words.append(f"without {spelled(name)}")
        else:
            words.append(spelled(name) if value is True else f"{spelled(name)} {value}")
    return " ".join(words)


def _change(change: Change, width: int) -> Text:
    row = change.row
    outcome = f"{plural(row.gpus, 'GPU')}, up to batch {row.max_batch:,}"
    if "ram" in change.options or {"weights", "seq"} <= set(change.options):
        outcome = f"{rate(row.decode_tokens_per_s)} tokens/s"
    return styled(f"  {change.what:22}", (_flags(change.options).ljust(width), "cyan"), f"  {outcome}")
