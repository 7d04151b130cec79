"""Decode speed, from the bytes that a step reads and the arithmetic that it does.

The constants are fitted once, to published measurements; `make accuracy` shows how well they do.
"""

from collections.abc import Callable
from math import log2

from gqa_calc.layers import Rows
from gqa_calc.planning.engines.base import Engine
from gqa_calc.planning.placement import Replica
from gqa_calc.planning.weights import head_bytes
from gqa_calc.weights import Role

WEIGHT_EFFICIENCY = 0.86  # share of the rated bandwidth that streaming the weights reaches
CACHE_EFFICIENCY = 0.72  # and that attention reaches on the cache
ARITHMETIC_EFFICIENCY = 0.6  # share of the rated arithmetic; assumed, as no measurement is bound by it
UNPACK_SECONDS = 1e-13  # widening one quantised weight
BATCH_SLOWDOWN = 0.085  # what each doubling of the batch adds to the time over the weights
ALL_REDUCE_SECONDS = 3e-6  # each of a layer's two, for each doubling of tp
ROUTING_SKEW = 0.66  # b tokens touch as many experts as b to this power would at random
LOW, HIGH = 0.73, 1.165  # the likely range around the estimate


class Decode:
    """One replica's decode step. Its stages run one after another, so only tp makes it faster."""

    def __init__(self, engine: Engine, replica: Replica) -> None:
        model, dtype, gpu, tp, weights = (
            engine.model,
            engine.dtype,
            engine.gpu,
            replica.layout.tp,
            engine.model.weights,
        )
        assert weights
        active = weights.active_parameters
        self._idle_share = 1 - weights.active_experts / weights.experts if weights.experts else 0
        dense = weights.of(Role.ATTENTION, Role.KV, Role.REPLICATED, Role.MLP).stored_bytes + head_bytes(
            model
        )
        experts = weights.of(Role.EXPERTS).stored_bytes / replica.layout.dp
        self._dense_seconds = dense / tp / (gpu.bytes_per_s * WEIGHT_EFFICIENCY)
        self._expert_seconds = experts / tp / (gpu.bytes_per_s * WEIGHT_EFFICIENCY)
        is_quantised = weights.stored_bytes < 1.5 * weights.parameters
        layer_seconds = gpu.layer_latency_us / 1e6 + 2 * ALL_REDUCE_SECONDS * log2(tp)
        self._fixed_seconds = len(model.layers) * layer_seconds + is_quantised * active / tp * UNPACK_SECONDS
        self._per_byte = 1 / (gpu.bytes_per_s * CACHE_EFFICIENCY)
        self._per_flop = 1 / (tp * gpu.flops_per_s * ARITHMETIC_EFFICIENCY) if gpu.flops_per_s else 0
        self._token_seconds = 2 * active * self._per_flop
        # A state is read and written.
        self._state_bytes = 2 * sum(count * part.state_bytes(tp) for part, count in model.parts.items())
        self._rows = [
            (part, count * part.row_bytes(dtype, tp), count * part.row_flops())
            for part, count in model.parts.items()
            if isinstance(part, Rows)
        ]

    def at(self, seq: int) -> Callable[[int], tuple[float, float]]:
        """A step's seconds and the cache's share of them, as a function of the batch."""
        size, flops = self._state_bytes, 0
        for part, row_bytes, row_flops in self._rows:
            rows = min(part.rows(seq), part.top_k) if part.top_k else part.rows(seq)
            size, flops = size + rows * row_bytes, flops + rows * row_flops
        sequence_seconds = max(size * self._per_byte, flops * self._per_flop)

        def step(batch: int) -> tuple[float, float]:
            touched = 1 - self._idle_share ** (batch**ROUTING_SKEW)
            reading = (self._dense_seconds + touched * self._expert_seconds) * (
                1 + BATCH_SLOWDOWN * log2(batch)
            )
            seconds = (
                self._fixed_seconds + max(reading, batch * self._token_seconds) + batch * sequence_seconds
            )
            return seconds, batch * sequence_seconds / seconds

        return step
