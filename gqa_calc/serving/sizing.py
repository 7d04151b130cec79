"""One layout under the traffic: how many replicas it takes, and what they then do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from math import ceil, floor, inf, isfinite
from typing import Any, NamedTuple

from gqa_calc.grid import kind_of
from gqa_calc.planning.engines.base import Engine
from gqa_calc.planning.placement import Outlook, Replica
from gqa_calc.planning.speed import Speed
from gqa_calc.planning.weights import weights_label
from gqa_calc.serving.benchmark import Run, benchmark_command
from gqa_calc.serving.calibration import correction_from
from gqa_calc.serving.mix import Mix
from gqa_calc.serving.queueing import Server, Service, largest
from gqa_calc.serving.record import Plan
from gqa_calc.serving.servers import cache_of, server_of
from gqa_calc.serving.traffic import Traffic
from gqa_calc.units import MAX_COUNT, ceil_div, rounded


class Uncertainty(NamedTuple):
    """Measured over predicted times, from tests/oracles/fit_speed.py."""

    margin: float  # the median error, which a plan that meets its targets has to spare
    fast: float  # the 10th percentile
    slow: float  # the 90th
    first_token: float  # TTFT's further error, to either side


ESTIMATED = Uncertainty(margin=1.12, fast=0.82, slow=1.35, first_token=1.3)
CALIBRATED = Uncertainty(margin=1.06, fast=0.88, slow=1.12, first_token=1.2)
NEAR_IDLE = 1.15  # a target that is out of reach is replaced by this many times an idle server's figure


class Targets(NamedTuple):
    ttft: float = inf
    tpot: float = inf

    def miss(self, service: Service) -> str | None:
        if not isfinite(service.ttft):
            return "overload"
        if service.cache_peak > 1:
            return "cache"
        if service.is_full:
            return "cap"
        if service.tpot > self.tpot:
            return "tpot"
        return "ttft" if service.ttft > self.ttft else None


class Sizing:
    """A load is one server's: its requests a second, or its users."""

    def __init__(
        self,
        engine: Engine,
        replica: Replica,
        traffic: Traffic,
        targets: Targets,
        price: float | None,
        run: Run | None,
    ) -> None:
        self.engine, self.replica, self.traffic, self.targets = engine, replica, traffic, targets
        self.price, self._run = price, run
        self._uncertainty = CALIBRATED if run else ESTIMATED
        self.margin = self._uncertainty.margin
        self._speed = Speed(engine, replica)
        self._servers = replica.layout.dp // self._speed.ranks  # in a replica
        self._outlook = Outlook.CENTRAL if replica.room(traffic.seq, Outlook.CENTRAL) else Outlook.HOPEFUL
        self.starts = replica.room(traffic.seq, self._outlook) > 0
        self._verdict = "fits" if replica.room(traffic.seq) else "tight" if self.starts else "no"

    def _server_for(self, mix: Mix) -> Server:
        return server_of(self.engine, self.replica, mix, self._outlook, self._speed)

    @cached_property
    def server(self) -> Server:
        """The central estimate."""
        mix = self.traffic.mix
        if not self._run:
            return self._server_for(mix)
        correction = correction_from(self._run, self._server_for, self._servers, mix.spread)
        return replace(self._server_for(mix), correction=correction)

    def _cautious(self, slowdown: float) -> Server:
        """With the memory's margin set aside."""
        outlook = Outlook.SAFE if self._verdict == "fits" else self._outlook
        cache = cache_of(self.engine, self.replica, self.traffic.mix, outlook)
        return replace(self.server.slowed(slowdown), cache=cache)

    def _under(self, server: Server, load: float) -> Service:
        return server.with_users(ceil(load)) if self.traffic.users else server.at_rate(load)

    def _capacity(self, server: Server, targets: Targets) -> float:
        """The highest load that meets these targets; 0 if none does."""
        if self.traffic.users:
            most = server.max_sequences
            users = largest(lambda users: not targets.miss(server.with_users(ceil(users))), most)
            return 0 if targets.miss(server.with_users(ceil(users))) else ceil(users)
        others = largest(lambda others: not targets.miss(server.among(others)), max(server.max_batch - 1, 1))
        service = server.among(others)
        return 0 if targets.miss(service) else service.rate

    def _replicas_for(self, capacity: float) -> int:
        return ceil(self.traffic.peak / capacity / self._servers)

    @cached_property
    def _promising(self) -> Server:
        return self._cautious(self.margin)

    @cached_property
    def capacity(self) -> float:
        """What a server is promised to take."""
        return self._capacity(self._promising, self.targets)

    @cached_property
    def _reachable(self) -> Targets:
        if self.capacity:
            return self.targets
        idle = self._under(self._promising, 1e-9)
        return Targets(
            max(self.targets.ttft, NEAR_IDLE * idle.ttft), max(self.targets.tpot, NEAR_IDLE * idle.tpot)
        )

    @cached_property
    def _best_effort(self) -> float:
        return self.capacity or self._capacity(self._promising, self._reachable)

    @cached_property
    def replicas(self) -> int:
        """As given; or the fewest that meet the targets, or come near, within the machine."""
        machine = self.engine.machine
        if self.engine.deployment.replicas or not (self.starts and self._best_effort):
            return self.engine.deployment.replicas or 1
        most = len(machine.gpus) // self.replica.layout.gpus if machine.is_fixed else MAX_COUNT
        return min(self._replicas_for(self._best_effort), most)

    def _share(self, load: float) -> float:
        return load / (self.replicas * self._servers)

    @cached_property
    def service(self) -> Service:
        """Under the mean load."""
        return self._under(self.server, self._share(self.traffic.users or self.traffic.rate or 0))

    @cached_property
    def miss(self) -> str | None:
        """Why it does not meet the targets."""
        if self._verdict != "fits":
            return "memory"
        if self.capacity and self._replicas_for(self.capacity) <= self.replicas:
            return None
        at_peak = self.targets.miss(self._under(self.server, self._share(self.traffic.peak)))
        return self.targets.miss(self.service) or ("bursts" if at_peak else "margin")

    @cached_property
    def shortfall(self) -> float:
        """How far it is from the targets, as a ratio, to order those that miss them."""
        if not self.miss:
            return 0
        if not self.starts:
            return inf
        service = self.service
        if not isfinite(service.ttft):
            return 1e6 * self._share(self.traffic.peak) / service.rate
        return max(service.ttft / self.targets.ttft, service.tpot / self.targets.tpot, service.cache_peak, 1)

    def _limit(self) -> str:
        """What gives way first as the load grows."""
        load = self.capacity + 1 if self.traffic.users else 1.01 * self.capacity + 1e-9
        service = self._under(self._promising, load)
        miss = self.targets.miss(service)
        if miss == "cache" or service.is_full:
            return "cache" if service.cache_peak > 1 else "cap"
        return "prefill" if miss == "ttft" or service.prefill_share > 0.5 else "bandwidth"

    def curve(self, points: int = 40) -> Iterator[tuple[Service, float]]:
        """From idle to full: the service, and the output tokens a second of each GPU."""
        server, gpus = self.server, self.replica.layout.gpus / self._servers
        for point in range(points + 1):
            batch = server.max_batch ** (point / points)
            service = server.with_users(batch) if self.traffic.users else server.among(max(batch - 1, 0.01))
            if Targets().miss(service):
                return
            yield service, service.rate * server.mix.output / gpus

    def _tokens_per_s(self, service: Service) -> float:
        """Of all replicas. Where users do not divide evenly, all are taken to fare as the busiest do."""
        servers = self.replicas * self._servers
        if users := self.traffic.users:
            return service.rate * self.traffic.mix.output * users / ceil_div(users, servers)
        return service.rate * self.traffic.mix.output * servers

    def _figures(self) -> dict[str, float | None]:
        """The estimates, each with its likely range."""
        unsure, service, price = self._uncertainty, self.service, self.price
        load = self._share(self.traffic.users or self.traffic.rate or 0)
        fast, slow = (self._under(self.server.slowed(by), load) for by in (unsure.fast, unsure.slow))
        tokens = [self._tokens_per_s(each) for each in (service, slow, fast)]
        gpus = [each * self.replica.layout.gpus for each in self._replica_range()]
        ranges: dict[str, Any] = {
            "ttft_seconds": (service.ttft, fast.ttft / unsure.first_token, slow.ttft * unsure.first_token),
            "tpot_seconds": (service.tpot, fast.tpot, slow.tpot),
            "user_tokens_per_s": (1 / service.tpot, 1 / slow.tpot, 1 / fast.tpot),
            "output_tokens_per_s": tokens,
        }
        if price:
            hourly = ranges["cost_per_hour"] = [each * price for each in gpus]
            # Either the same GPUs serve more or less, or the same traffic takes fewer GPUs or more.
            served = [tokens[0], tokens[2], tokens[1]] if len(set(gpus)) == 1 else [tokens[0]] * 3
            ranges["cost_per_million_tokens"] = [
                per_million(*pair) for pair in zip(hourly, served, strict=True)
            ]
        figures = {
            name + end: value
            for name, values in ranges.items()
            for end, value in zip(("", "_low", "_high"), values, strict=True)
        }
        if self.capacity:
            full = self._under(self.server, self.capacity).rate * self.traffic.mix.output
            each = full * self._servers / self.replica.layout.gpus
            figures["full_load_tokens_per_s_per_gpu"] = each
            figures["full_load_cost_per_million_tokens"] = price and per_million(price, each)
            figures["headroom"] = self.capacity / load - 1
        return figures | {"gpus_low": gpus[1], "gpus_high": gpus[2]}

    def _replica_range(self) -> tuple[int, int, float]:
        """As planned, and at either end of the likely speed: infinite if the targets go out of reach."""
        if self.engine.deployment.replicas or self.miss:
            return self.replicas, self.replicas, self.replicas
        unsure = self._uncertainty
        most, least = (self._capacity(self._cautious(by), self.targets) for by in (unsure.fast, unsure.slow))
        return (
            self.replicas,
            self._replicas_for(most or self.capacity),
            self._replicas_for(least) if least else inf,
        )

    def _commands(self) -> dict[str, str]:
        launcher = self.engine.launcher(self.replica)
        if not launcher or self.engine.model.parts != self.engine.deployment.model.parts:
            return {}
        traffic, server = self.traffic, self.server
        command = launcher(traffic.seq, floor(server.slots() / server.ranks))
        check = benchmark_command(
            command,
            self.engine.name or "",
            traffic.mix,
            traffic.seq,
            cached=traffic.mix.input - server.fresh_tokens,
            rate=traffic.rate and traffic.rate / self.replicas,
            users=traffic.users and ceil_div(traffic.users, self.replicas),
        )
        return {"command": command, "benchmark_command": check}

    @cached_property
    def row(self) -> Plan:
        engine, layout, traffic = self.engine, self.replica.layout, self.traffic
        row = Plan(
            model=engine.model.name,
            groups=engine.model.groups,
            native=engine.model.parts == engine.deployment.model.parts,
            kind=kind_of(engine.model),
            kv_dtype=engine.dtype.name,
            weights=weights_label(engine.deployment.weights),
            engine=engine.name or "",
            gpu=engine.gpu.name,
            gpus=layout.gpus * self.replicas,
            replicas=self.replicas,
            seq=traffic.seq,
            input=rounded(traffic.mix.input),
            output=rounded(traffic.mix.output),
            rate=traffic.rate and rounded(traffic.rate),
            users=traffic.users,
            calibrated=self._run is not None,
            meets=not self.miss,
            miss=self.miss,
            verdict=self._verdict,
            **layout._asdict(),
        )
        if not self.starts:
            return row
        figures = self._figures() | {
            "batch": self.service.batch * self._servers,
            "prefill_share": self.service.prefill_share,
            "cached_input_share": 1 - self.server.fresh_tokens / traffic.mix.input,
            "cache_use": self.service.cache_mean,
            "cache_use_peak": self.service.cache_peak,
        }
        shown: dict[str, Any] = {name: _shown(value) for name, value in figures.items()}
        shown |= self._commands()
        return row._replace(limit=self._limit(), **shown)


def per_million(hourly: float, tokens_per_s: float) -> float:
    return hourly / 3600 / tokens_per_s * 1e6


def _shown(value: float | None) -> float | None:
    if value is None or not isfinite(value):
        return None
    return value if isinstance(value, int) else rounded(value)
