"""Every GPU, type of weights and of cache, g and layout that was asked for or is worth trying, best first."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from gqa_calc.errors import InputError, either, quoted
from gqa_calc.grid import Grid
from gqa_calc.model import Model
from gqa_calc.options import Typed, option, parse, spelled
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.engines import engine_for
from gqa_calc.planning.engines.base import Engine
from gqa_calc.planning.engines.server import has_fast_links
from gqa_calc.planning.hardware import load_machine
from gqa_calc.planning.placement import Layout, Outlook, Replica
from gqa_calc.planning.planner import deployments
from gqa_calc.serving.benchmark import read_run
from gqa_calc.serving.figures import record_of
from gqa_calc.serving.record import Plan
from gqa_calc.serving.servers import MIXES_PREFILL
from gqa_calc.serving.sizing import Sizing, Targets
from gqa_calc.serving.traffic import traffic_of
from gqa_calc.serving.workload import NOT_PLANNED, Prices, Workload

MAX_DEPLOYMENTS = 1000
MAX_REPLICA_GPUS = 64  # that a search tries
STAGES = (1, 2, 3, 4, 6, 8)


class Candidate(NamedTuple):
    row: Plan
    sizing: Sizing


def search_each(models: list[Model], typed: Typed) -> list[list[Candidate]]:
    if len(models) > 1:
        sizes = [each for each in parse(Deployment, typed).get("weights", []) if isinstance(each, int)]
        if sizes or typed.get("calibrate") or typed.get("kv_budget"):
            raise InputError(
                "--calibrate, --kv-budget and a size for --weights are one model's; name one MODEL."
            )
    return [search(model, typed) for model in models]


def search(model: Model, typed: Typed) -> list[Candidate]:
    if given := [name for name in NOT_PLANNED if typed.get(name)]:
        raise InputError(f"{spelled(given[0])} is not part of a plan for traffic; leave it out, or use fit.")
    if typed.get("gpu") is None:
        raise InputError("Name the GPUs, such as --gpu h100,h200; `gqa-calc list gpus` shows them all.")
    workload = Workload(**parse(Workload, typed))
    asked = {"groups": "native", "engine": "vllm"} | {k: v for k, v in typed.items() if v is not None}
    (cases,) = deployments(Grid([model], **asked | {"seq": 1}), asked)
    _check(cases, workload)
    with option("price"):
        prices = _prices(workload.price, cases)
    placed, refusals = [], []
    for case in cases:
        try:
            engine = _engine(case)
            placed.append((engine, _replicas(engine)))
        except InputError as error:
            refusals.append(error)
    if not placed:
        raise refusals[0]

    _, (first, *_) = placed[0]
    traffic = traffic_of(workload, model, first.model_max_seq)
    traffic.notes.extend(f"Left out: {error}" for error in refusals)
    targets = Targets(workload.ttft or inf, workload.tpot or inf)
    run = read_run(workload.calibrate) if workload.calibrate else None
    found = []
    for engine, replicas in placed:
        price = prices.get(engine.gpu.name)
        replicas = [each.for_load(traffic.seq, 1) for each in replicas]
        starting = [each for each in replicas if each.room(traffic.seq, Outlook.HOPEFUL)]
        found += [Sizing(engine, each, traffic, targets, price, run) for each in starting or replicas[-1:]]
    return sorted((Candidate(record_of(each), each) for each in found), key=_rank)


def _engine(case: Deployment) -> Engine:
    engine = engine_for(case)
    if engine.model.weights is None:
        raise InputError("Speed depends on the weights; give their size, such as --weights 16GiB.")
    if not engine.gpu.flops_per_s:
        raise InputError(
            f"The arithmetic rate of {engine.gpu.name} is unknown, and prefill depends on it; give a"
            " hardware file with a line such as `arithmetic: 125 TFLOP/s`."
        )
    return engine


def _rank(candidate: Candidate) -> tuple[float, ...]:
    row, sizing = candidate
    return round(sizing.shortfall, 2), row.cost_per_hour or row.gpus, row.gpus, row.tpot_seconds or inf


def _check(cases: list[Deployment], workload: Workload) -> None:
    first = cases[0]
    for case in cases:
        if case.engine and case.engine.name not in MIXES_PREFILL:
            raise InputError(
                f"plan takes --engine {either(MIXES_PREFILL)}; for {case.engine.name}, use `gqa-calc fit`"
                " with --batch."
            )
    if len(cases) > MAX_DEPLOYMENTS:
        raise InputError(
            f"That is {len(cases):,} deployments, and plan takes {MAX_DEPLOYMENTS:,}; shorten a list."
        )
    is_one_layout = len(cases) == 1 and isinstance(first.tp, int)
    if workload.calibrate and not is_one_layout:
        raise InputError(
            "--calibrate corrects the deployment that was measured; give its --tp, and one value each for"
            " --gpu, --engine, --weights, --kv-dtype and --groups."
        )
    if first.kv_budget is not None and not is_one_layout:
        raise InputError(
            "--kv-budget belongs to one layout; give --tp and one --gpu, or leave the budget out."
        )


def _prices(asked: Prices, cases: list[Deployment]) -> dict[str, float]:
    """By each GPU's full name."""
    names = list(dict.fromkeys(gpu.name for case in cases for gpu in case.machine.gpus))
    prices: dict[str, float] = {}
    for name, price in asked:
        for full in names if name is None else [name if name in names else load_machine(name).gpus[0].name]:
            if prices.setdefault(full, price) != price:
                raise InputError(f"{quoted(full)} has two prices; keep one.")
    if asked and (missing := [name for name in names if name not in prices]):
        raise InputError(f"{missing[0]} has no price, so it cannot be compared; add {missing[0]}=PRICE.")
    return prices


def _replicas(engine: Engine) -> list[Replica]:
    """The layout given, or those worth trying that the engine takes, the smallest first."""
    asked, machine = engine.deployment, engine.machine
    most = len(machine.gpus) // (asked.replicas or 1) if machine.is_fixed else inf
    layouts = [engine.layout()] if isinstance(asked.tp, int) else _layouts(engine)
    if not (layouts := [each for each in layouts if each.gpus <= most]):
        raise InputError(
            f"{machine.name} has too few GPUs for that layout; lower --tp, --dp, --pp or --replicas."
        )
    placed: list[Replica] = []
    refusal = None
    for layout in layouts:
        if any(_makes_needless(each, layout) for each in placed):
            continue
        try:
            placed.append(engine.place(layout))
        except InputError as error:
            refusal = refusal or error
    if refusal and not placed:
        raise refusal
    return placed


def _layouts(engine: Engine) -> list[Layout]:
    """Tensor parallelism stays within a node. Stages span nodes, or stand in for it over a slow link."""
    asked, gpu = engine.deployment, engine.gpu
    within = [each for each in engine.layouts() if each.tp <= gpu.node_gpus]
    widest = max(each.tp for each in within)

    def staged() -> Iterator[Layout]:
        for layout in within:
            if not asked.pp and layout.dp == 1 and (layout.tp == widest or not has_fast_links(gpu)):
                stages = [pp for pp in STAGES if layout.tp * pp <= MAX_REPLICA_GPUS]
                yield from (layout._replace(pp=pp) for pp in stages)
            else:
                yield layout

    return sorted(staged(), key=lambda each: (each.gpus, each.pp, each.dp, each.ep))


def _makes_needless(placed: Replica, layout: Layout) -> bool:
    """--ep alone changes no estimate, and more stages only add memory, of which the cache has over half."""
    other = placed.layout
    if other._replace(ep=layout.ep) == layout:
        return True
    is_shallower = other._replace(pp=layout.pp, ep=layout.ep) == layout
    return is_shallower and all(stage.budget_bytes > stage.weights_bytes for stage in placed.stages)
