"""A sized layout as a record: its estimates with their likely ranges, and its commands."""

from collections.abc import Sequence
from math import floor, inf, isfinite
from typing import Any

from gqa_calc.grid import kind_of
from gqa_calc.planning.weights import weights_label
from gqa_calc.serving.benchmark import benchmark_command
from gqa_calc.serving.record import Plan
from gqa_calc.serving.sizing import Sizing
from gqa_calc.units import ceil_div, rounded


def per_million(hourly: float, tokens_per_s: float) -> float:
    return hourly / 3600 / tokens_per_s * 1e6


def record_of(sizing: Sizing) -> Plan:
    engine, traffic = sizing.engine, sizing.traffic
    is_published = engine.model.parts == engine.deployment.model.parts
    fields: dict[str, Any] = sizing.replica.layout._asdict()
    if sizing.starts:
        fields |= {name: _shown(value) for name, value in (_ranges(sizing) | _loading(sizing)).items()}
        fields |= {"limit": sizing.limit} | (_commands(sizing) if is_published else {})
    return Plan(
        model=engine.model.name,
        groups=engine.model.groups,
        native=is_published,
        kind=kind_of(engine.model),
        kv_dtype=engine.dtype.name,
        weights=weights_label(engine.deployment.weights),
        engine=engine.name or "",
        gpu=engine.gpu.name,
        gpus=sizing.gpus,
        replicas=sizing.replicas,
        seq=traffic.seq,
        input=rounded(traffic.mix.input),
        output=rounded(traffic.mix.output),
        rate=traffic.rate and rounded(traffic.rate),
        users=traffic.users,
        calibrated=sizing.run is not None,
        meets=not sizing.miss,
        miss=sizing.miss,
        verdict=sizing.verdict,
        **fields,
    )


def _shown(value: float) -> float | None:
    if not isfinite(value):
        return None
    return value if isinstance(value, int) else rounded(value)


def _ranges(sizing: Sizing) -> dict[str, float]:
    """Each is the estimate, and the low and the high end of its likely range."""
    unsure, usual = sizing.uncertainty, sizing.service
    fast, slow = (sizing.under(sizing.server.slowed(by), sizing.load) for by in (unsure.fast, unsure.slow))
    tokens = [sizing.tokens_per_s(each) for each in (usual, slow, fast)]
    gpus = (sizing.gpus, *_gpu_range(sizing))
    # At the edge of overload, a slower server can have the shorter TPOT, as its requests wait to start.
    shortest, _, longest = sorted(each.tpot for each in (usual, slow, fast))
    ranges: dict[str, Sequence[float]] = {
        "ttft_seconds": (usual.ttft, fast.ttft / unsure.first_token, slow.ttft * unsure.first_token),
        "tpot_seconds": (usual.tpot, shortest, longest),
        "user_tokens_per_s": (1 / usual.tpot, 1 / longest, 1 / shortest),
        "output_tokens_per_s": tokens,
    }
    if sizing.price:
        ranges["cost_per_hour"] = hourly = [each * sizing.price for each in gpus]
        # Either the same GPUs serve more or less, or the same traffic takes fewer GPUs or more.
        served = (tokens[0], tokens[2], tokens[1]) if len(set(gpus)) == 1 else (tokens[0],) * 3
        ranges["cost_per_million_tokens"] = list(map(per_million, hourly, served))
    figures = {"gpus_low": gpus[1], "gpus_high": gpus[2]}
    for name, values in ranges.items():
        figures |= zip((name, f"{name}_low", f"{name}_high"), values, strict=True)
    return figures


def _gpu_range(sizing: Sizing) -> tuple[float, float]:
    """What the targets take at either end of the likely speed: infinite if they go out of reach."""
    if sizing.engine.deployment.replicas or sizing.miss:
        return sizing.gpus, sizing.gpus

    def gpus(slowdown: float) -> float:
        capacity = sizing.capacity_of(sizing.cautious(slowdown), sizing.targets)
        return sizing.replicas_for(capacity) * sizing.replica.layout.gpus if capacity else inf

    fewest, most = gpus(sizing.uncertainty.fast), gpus(sizing.uncertainty.slow)
    return min(fewest, sizing.gpus), max(most, sizing.gpus)


def _loading(sizing: Sizing) -> dict[str, float]:
    service, mix = sizing.service, sizing.traffic.mix
    figures = {
        "batch": service.batch * sizing.servers,
        "prefill_share": service.prefill_share,
        "cached_input_share": 1 - sizing.server.fresh_tokens / mix.input,
        "cache_use": service.cache_mean,
        "cache_use_peak": service.cache_peak,
    }
    if sizing.capacity:
        full = sizing.tokens_per_s_per_gpu(sizing.under(sizing.server, sizing.capacity))
        figures |= {"headroom": sizing.capacity / sizing.load - 1, "full_load_tokens_per_s_per_gpu": full}
        if sizing.price:
            figures["full_load_cost_per_million_tokens"] = per_million(sizing.price, full)
    return figures


def _commands(sizing: Sizing) -> dict[str, str]:
    if not (launcher := sizing.engine.launcher(sizing.replica)):
        return {}
    traffic, server = sizing.traffic, sizing.server
    command = launcher(traffic.seq, floor(server.slots() / server.ranks))
    check = benchmark_command(
        command,
        sizing.engine.name or "",
        traffic.mix,
        traffic.seq,
        cached=traffic.mix.input - server.fresh_tokens,
        rate=traffic.rate and traffic.rate / sizing.replicas,
        users=traffic.users and ceil_div(traffic.users, sizing.replicas),
    )
    return {"command": command, "benchmark_command": check}
