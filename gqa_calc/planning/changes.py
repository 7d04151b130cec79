"""What else a user could ask for. Each is planned in full, and not guessed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.planning.engines.base import Remedy
from gqa_calc.planning.planner import Answer
from gqa_calc.planning.record import Fit
from gqa_calc.units import ceil_div

_STAGES = (1, 2, 3, 4, 8, 16)
_USUAL_RAM, _SMALLEST_WEIGHTS = "32GiB", "IQ2_XXS"
_USABLE_TOKENS_PER_S = 5


class Change(NamedTuple):
    what: str
    options: dict[str, Any]  # the arguments of `fit` that change
    row: Fit


def _fewest_options(row: Fit) -> dict[str, Any]:
    names = ("tp", "dp", "ep", "pp", "replicas")
    return {name: getattr(row, f"min_gpus_{name}") for name in names}


def on_fewest_gpus(answer: Answer) -> Answer | None:
    """The plan for the layout that takes the fewest GPUs at this --pp."""
    with suppress(InputError):  # such as more GPUs than the machine has
        return answer.replan(**_fewest_options(answer.row)) if answer.row.min_gpus else None
    return None


def at_another_pp(answer: Answer) -> Answer | None:
    """The plan at another number of stages that takes the fewest GPUs, if that is fewer than this one's."""
    best = answer
    for pp in () if answer.engine.splits_by_layers else _STAGES:
        least = best.row.min_gpus
        if pp == answer.row.pp or (least and pp >= least):
            continue
        with suppress(InputError):
            other = answer.replan(tp="auto", pp=pp)
            if other.row.min_gpus and (not least or other.row.min_gpus < least):
                best = other
    return None if best is answer else on_fewest_gpus(best)


def _towards(answer: Answer, wanted: Fit) -> dict[str, Any]:
    """The options that turn this answer's layout into the one that takes the fewest GPUs in another."""
    layout = _fewest_options(wanted)
    differing = {name: value for name, value in layout.items() if value != getattr(answer.row, name)}
    return differing | {"tp": layout["tp"]} if answer.engine.deployment.tp == "auto" else differing


def _other_layouts(answer: Answer) -> Iterator[Remedy]:
    row, machine = answer.row, answer.engine.machine
    if answer.engine.gpu.vendor in ("apple", "cpu"):
        return
    if row.min_gpus:
        yield "more GPUs" if row.min_gpus > row.gpus else "another layout", [_towards(answer, row)]
    else:
        yield "more GPUs", [{"tp": "auto", "pp": pp} for pp in (2, 4, 8, 16)]
    at_hand = len(machine.gpus) if machine.is_fixed else row.gpus
    if 1 < at_hand < (row.min_gpus or 0) and (staged := at_another_pp(answer)) and staged.row.gpus <= at_hand:
        yield "pipeline stages", [_towards(answer, staged.row)]


def _smaller_loads(row: Fit, least_seq: int) -> Iterator[Remedy]:
    """A context under `least_seq` is of use only to someone who asked for little more."""
    if row.max_seq and row.max_seq >= min(least_seq, row.seq // 4):
        yield "a shorter context", [{"seq": row.max_seq}]
    if row.max_batch:
        yield "a smaller batch", [{"batch": row.max_batch}]


def _remedies(answer: Answer) -> Iterator[Remedy]:
    row = answer.row
    if row.max_batch_limit == "engine":
        yield "a higher cap", [{"max_sequences": ceil_div(row.batch, row.replicas * row.dp)}]
    yield from _other_layouts(answer)
    yield from answer.engine.remedies(row)
    yield from _smaller_loads(row, least_seq=1024)


def _first_that_fits(answer: Answer, remedy: Remedy) -> Change | None:
    what, candidates = remedy
    for options in candidates:
        with suppress(InputError):
            if changed := answer.replan_if_fits(**options):
                return Change(what, options, changed.row)
    return None


def _recommended(answer: Answer) -> Change | None:
    """On a desktop, what --weights auto chooses: on the GPUs alone, or else with a usual amount of RAM."""
    row, engine, _ = answer
    asked = engine.deployment
    may_use_llama_cpp = engine.splits_by_layers or not asked.engine
    if asked.weights or not (engine.machine.is_desktop and may_use_llama_cpp):
        return None
    from gqa_calc.planning.choice import among_types

    typed = {"gpu": asked.gpu, "engine": row.engine, "ram": asked.ram, "kv_dtype": row.kv_dtype}
    typed |= {"groups": asked.groups or "native", "seq": row.seq, "batch": row.batch}
    may_add_ram = not (engine.machine.host or engine.gpu.shared_memory)
    for more in ({}, {"ram": _USUAL_RAM}) if may_add_ram else ({},):
        with suppress(InputError):
            if not answer.replan_if_fits(weights=_SMALLEST_WEIGHTS, **more):
                continue
            options = {"weights": among_types(asked.model, typed | more).chosen.label.upper(), **more}
            change = _first_that_fits(answer, ("recommended weights", [options]))
            if change and not (more and _is_slow(change.row)):
                return change
    return None


def _is_slow(row: Fit) -> bool:
    return (row.decode_tokens_per_s_per_user or 0) < _USABLE_TOKENS_PER_S


def _first_steps(answer: Answer) -> Iterator[tuple[str, dict[str, Any]]]:
    """Changes that make room on the same machine, the mildest first."""
    engine, count = answer.engine, len(answer.engine.machine.gpus)
    if answer.row.gpus < count:
        yield "all GPUs", {"pp" if engine.splits_by_layers else "tp": count}
    for weights in engine.weight_types:
        yield "weights", {"weights": weights}


def _with_a_smaller_load(answer: Answer) -> Change | None:
    """The first step that leaves room for a useful part of the load."""
    for step, options in _first_steps(answer):
        with suppress(InputError):
            if not answer.replan_if_fits(**options, seq=1, batch=1):
                continue
            roomier = answer.replan(**options)
            for _, (load,) in _smaller_loads(roomier.row, least_seq=4096):
                what = f"{step} and context" if "seq" in load else f"{step} and batch"
                return Change(what, options | load, roomier.replan(**load).row)
    return None


def changes(answer: Answer) -> list[Change]:
    """For a load that does not fit, the first change of each kind that would."""
    found, remedies = [], list(_remedies(answer))
    if recommended := _recommended(answer):
        found.append(recommended)
        remedies = [(what, candidates) for what, candidates in remedies if what != "smaller weights"]
    found += [change for remedy in remedies if (change := _first_that_fits(answer, remedy))]
    if any(set(each.options) == {"weights"} for each in found):  # so the context need not be cut as well
        found = [each for each in found if set(each.options) != {"weights", "seq"}]
    needs_more_gpus = all(each.row.gpus > answer.row.gpus for each in found)
    if needs_more_gpus and (change := _with_a_smaller_load(answer)):
        found.append(change)
    return sorted(found, key=lambda each: set(each.options) == {"ram"})  # the slowest goes last
