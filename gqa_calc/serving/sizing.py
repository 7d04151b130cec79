"""One layout under the traffic: how many replicas it takes, and what they then do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from math import ceil, inf, isfinite
from typing import NamedTuple

from gqa_calc.planning.engines.base import Engine
from gqa_calc.planning.placement import Outlook, Replica
from gqa_calc.planning.speed import Speed
from gqa_calc.serving.benchmark import Run
from gqa_calc.serving.calibration import correction_from
from gqa_calc.serving.mix import Mix
from gqa_calc.serving.queueing import Service, among, at_rate, largest, with_users
from gqa_calc.serving.server import Server
from gqa_calc.serving.servers import cache_of, server_of
from gqa_calc.serving.traffic import Traffic
from gqa_calc.units import MAX_COUNT


class Uncertainty(NamedTuple):
    """Measured over predicted times, from tests/oracles/fit_speed.py."""

    margin: float  # the median error, which a plan that meets its targets has to spare
    fast: float  # the 10th percentile
    slow: float  # the 90th
    first_token: float  # TTFT's further error, to either side


ESTIMATED = Uncertainty(margin=1.14, fast=0.78, slow=1.29, first_token=1.5)
CALIBRATED = Uncertainty(margin=1.06, fast=0.89, slow=1.11, first_token=1.5)
NEAR_IDLE = 1.15  # a target that is out of reach is replaced by this many times an idle server's figure


class Targets(NamedTuple):
    ttft: float = inf
    tpot: float = inf

    def miss(self, service: Service) -> str | None:
        if not isfinite(service.ttft):
            return "overload"
        if service.cache_peak > 1:
            return "cache"
        if service.waits_for:
            return service.waits_for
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
        self.price, self.run = price, run
        self.uncertainty = CALIBRATED if run else ESTIMATED
        self._speed = Speed(engine, replica)
        self.servers = replica.layout.dp // self._speed.ranks  # in a replica
        self._outlook = Outlook.CENTRAL if replica.room(traffic.seq, Outlook.CENTRAL) else Outlook.HOPEFUL
        self.starts = replica.room(traffic.seq, self._outlook) > 0
        self.verdict = "fits" if replica.room(traffic.seq) else "tight" if self.starts else "no"

    def _server_for(self, mix: Mix) -> Server:
        return server_of(self.engine, self.replica, mix, self._outlook, self._speed)

    @cached_property
    def server(self) -> Server:
        """The central estimate."""
        mix = self.traffic.mix
        if not self.run:
            return self._server_for(mix)
        correction = correction_from(self.run, self._server_for, self.servers, mix.spread)
        return replace(self._server_for(mix), correction=correction)

    def cautious(self, slowdown: float) -> Server:
        """With the memory's margin set aside."""
        outlook = Outlook.SAFE if self.verdict == "fits" else self._outlook
        cache = cache_of(self.engine, self.replica, self.traffic.mix, outlook)
        return replace(self.server.slowed(slowdown), cache=cache)

    def under(self, server: Server, load: float) -> Service:
        return with_users(server, ceil(load)) if self.traffic.users else at_rate(server, load)

    def capacity_of(self, server: Server, targets: Targets) -> float:
        """The highest load that meets these targets; 0 if none does."""
        if self.traffic.users:
            most = server.max_sequences
            users = largest(lambda users: not targets.miss(with_users(server, ceil(users))), most)
            return 0 if targets.miss(with_users(server, ceil(users))) else ceil(users)
        others = largest(lambda others: not targets.miss(among(server, others)), max(server.max_batch - 1, 1))
        service = among(server, others)
        return 0 if targets.miss(service) else service.rate

    def replicas_for(self, capacity: float) -> int:
        return ceil(self.traffic.peak / capacity / self.servers)

    @cached_property
    def _promising(self) -> Server:
        return self.cautious(self.uncertainty.margin)

    @cached_property
    def capacity(self) -> float:
        """What a server is promised to take."""
        return self.capacity_of(self._promising, self.targets)

    @cached_property
    def idle(self) -> Targets:
        """The least TTFT and TPOT that can be promised. Beside any other request, a step is under way."""
        alone = self.under(self._promising, 1e-9)
        return Targets(alone.ttft + alone.tpot, alone.tpot)

    @cached_property
    def _reachable(self) -> Targets:
        if self.capacity:
            return self.targets
        pairs = zip(self.targets, self.idle, strict=True)
        return Targets(*(max(target, NEAR_IDLE * idle) for target, idle in pairs))

    @property
    def deciding(self) -> Service:
        """The case that the targets must hold in: the peak load, with the margins."""
        return self.under(self._promising, self._share(self.traffic.peak))

    def gpus_for(self, targets: Targets) -> int | None:
        """What this layout takes for other targets."""
        capacity = self.capacity_of(self._promising, targets)
        return self.replicas_for(capacity) * self.replica.layout.gpus if capacity else None

    @cached_property
    def _best_effort(self) -> float:
        return self.capacity or self.capacity_of(self._promising, self._reachable)

    @cached_property
    def replicas(self) -> int:
        """As given; or the fewest that meet the targets, or come near, within the machine."""
        machine = self.engine.machine
        if self.engine.deployment.replicas or not (self.starts and self._best_effort):
            return self.engine.deployment.replicas or 1
        most = len(machine.gpus) // self.replica.layout.gpus if machine.is_fixed else MAX_COUNT
        return min(self.replicas_for(self._best_effort), most)

    def _share(self, load: float) -> float:
        return load / (self.replicas * self.servers)

    @property
    def gpus(self) -> int:
        return self.replicas * self.replica.layout.gpus

    @property
    def load(self) -> float:
        """The mean one."""
        return self._share(self.traffic.users or self.traffic.rate or 0)

    @cached_property
    def service(self) -> Service:
        return self.under(self.server, self.load)

    @cached_property
    def miss(self) -> str | None:
        """Why it does not meet the targets."""
        if self.verdict != "fits":
            return "memory"
        if self.capacity and self.replicas_for(self.capacity) <= self.replicas:
            return None
        at_peak = self.targets.miss(self.under(self.server, self._share(self.traffic.peak)))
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

    @property
    def limit(self) -> str:
        """What gives way first as the load grows."""
        load = self.capacity + 1 if self.traffic.users else 1.01 * self.capacity + 1e-9
        service = self.under(self._promising, load)
        miss = self.targets.miss(service)
        if miss in ("cache", "cap") or service.waits_for:
            return service.waits_for or "cache"
        return "prefill" if miss == "ttft" or service.prefill_share > 0.5 else "bandwidth"

    def curve(self, points: int = 40) -> Iterator[Service]:
        """From idle to full."""
        server = self.server
        for point in range(points + 1):
            batch = server.max_batch ** (point / points)
            service = with_users(server, batch) if self.traffic.users else among(server, max(batch - 1, 0.01))
            if Targets().miss(service):
                return
            yield service

    def tokens_per_s(self, service: Service) -> float:
        """Of all replicas. Where users do not divide evenly, all are taken to fare as the busiest do."""
        servers = self.traffic.users / ceil(self.load) if self.traffic.users else self.replicas * self.servers
        return service.rate * self.traffic.mix.output * servers

    def tokens_per_s_per_gpu(self, service: Service) -> float:
        return service.rate * self.traffic.mix.output * self.servers / self.replica.layout.gpus
