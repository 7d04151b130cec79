"""The time of a forward pass, from the bytes that it reads and the arithmetic that it does.

`fit` and `plan` both rest on this. docs/speed.md gives the method, and its measured errors.
"""

from collections.abc import Callable, Mapping, Sequence
from math import log2

from gqa_calc.dtypes import DTYPES, CacheType
from gqa_calc.layers import Heads, Latent, Recurrent, Rows
from gqa_calc.planning import offload
from gqa_calc.planning.engines.base import ASSUMED_WIDTH, Engine
from gqa_calc.planning.hardware import Hardware
from gqa_calc.planning.kernels import COMPILED, LLAMA_CPP, SERVER, Kernels
from gqa_calc.planning.placement import Layout, Replica, Stage
from gqa_calc.planning.weights import head_bytes
from gqa_calc.weights import Role, Size

LOW, HIGH = 0.76, 1.21  # the likely range of decode speed, around the estimate
ASSUMED_LINK_BYTES_PER_S = 32e9  # PCIe 4.0 x16
NETWORK_BYTES_PER_S = 50e9  # between nodes, for each GPU: 400 Gb/s InfiniBand
UNABSORBED_SHARE = 0.3  # of a latent's decode arithmetic, in a prefill: (192 + 128) / (576 + 512)
ACTIVATION_BYTES = 2
_DENSE_ROLES = (Role.ATTENTION, Role.KV, Role.REPLICATED, Role.MLP)
_A_BYTE_EACH = CacheType(DTYPES["fp8"], DTYPES["fp8"])


def kernels_of(engine: Engine) -> Kernels:
    if engine.splits_by_layers:
        return LLAMA_CPP
    return SERVER if engine.name else COMPILED


def attention_seconds(part: Rows, dtype: CacheType, tp: int, gpu: Hardware, kernels: Kernels) -> float:
    """For one row of one layer's cache, in a decode step."""
    reading = part.row_bytes(dtype, tp) / (gpu.bytes_per_s * kernels.attention.bandwidth)
    if not gpu.flops_per_s:
        return reading
    flops, efficiency = part.row_flops() / tp, kernels.arithmetic
    if isinstance(part, Heads):
        flops += kernels.attention.value_flops * part.row_bytes(_A_BYTE_EACH, tp)
        efficiency = kernels.attention.arithmetic
    return max(reading, flops / (gpu.flops_per_s * efficiency))


def _rows_read(part: Rows, length: float) -> int:
    rows = part.rows(round(length))
    return min(rows, part.top_k) if part.top_k else rows


class _StageTimes:
    """The seconds that each kind of work takes on one GPU. Tokens are those of its own attention rank."""

    def __init__(self, engine: Engine, stage: Stage, layout: Layout, kernels: Kernels) -> None:
        model, weights = engine.model, engine.model.weights
        assert weights
        self._gpu, self._parts, self._layout, self._kernels = stage.device, stage.parts, layout, kernels
        self._weights = weights
        self._layers = len(stage.layers)
        self._expert_layers = sum(Role.EXPERTS in weights.layers[index] for index in stage.layers)

        def size(role: Role, held: int) -> Size:
            whole = weights.of(role)
            read = held * weights.passes if role in (*_DENSE_ROLES, Role.EXPERTS) else held
            return Size(read * whole.parameters // (whole.stored_bytes or 1), read)

        held: Mapping[Role, int] = stage.weights or {}
        dense = [size(role, held.get(role, 0)) for role in _DENSE_ROLES]
        experts, head = size(Role.EXPERTS, held.get(Role.EXPERTS, 0)), Size(0, 0)
        if stage.layers.stop == len(model.layers) and stage.layers:
            role = Role.HEAD if Role.HEAD in weights.outside else Role.EMBEDDING
            head = size(role, head_bytes(model) // layout.tp)
        active_share = weights.active_experts / (weights.experts or 1)
        self.launches = self._launching()
        self.dense = sum(map(self._reading, [*dense, head]))
        self.experts = self._reading(experts)
        self.token = (
            sum(map(self._multiplying, dense)) / kernels.arithmetic
            + self._multiplying(experts) * active_share * layout.dp / kernels.expert_arithmetic
            + self._moving(model.hidden_size or ASSUMED_WIDTH)
        )
        self._logits = self._multiplying(head) / kernels.arithmetic
        self._dense, self._experts, self._active_share = (
            Size(*map(sum, zip(*dense, head, strict=True))),
            experts,
            active_share,
        )
        self._rows = [
            (part, count * attention_seconds(part, engine.dtype, layout.tp, stage.device, kernels))
            for part, count in stage.parts.items()
            if isinstance(part, Rows)
        ]
        states = sum(count * part.state_bytes(layout.tp) for part, count in stage.parts.items())
        self._states = 2 * states / (stage.device.bytes_per_s * kernels.attention.bandwidth)  # read, written
        self.is_host = stage.device.vendor == "cpu"

    def step_seconds(self, tokens: float, touched: float) -> float:
        """Without attention. `touched` is the share of the experts that the step reads."""
        if self.is_host:
            size = self._dense.stored_bytes + touched * self._experts.stored_bytes
            parameters = self._dense.parameters + self._active_share * self._experts.parameters
            return offload.host_seconds(size, parameters, round(tokens), self._gpu)
        slowdown = 1 + self._kernels.batch_slowdown * log2(tokens)
        reading = slowdown * (self.dense + touched * self.experts)
        return self.launches + reading + tokens * (self.token + self._logits)

    def _launching(self) -> float:
        kernels = self._kernels
        mixers = sum(count for part, count in self._parts.items() if isinstance(part, Latent | Recurrent))
        usual = (
            self._layers * kernels.layer_us
            + self._expert_layers * kernels.expert_layer_us
            + mixers * (kernels.amd_mixer_layer_us if self._gpu.vendor == "amd" else kernels.mixer_layer_us)
        )
        all_reduces = self._layers * kernels.all_reduce_us * log2(self._layout.tp * self._layout.dp)
        return (usual * self._gpu.layer_latency_us / Hardware.layer_latency_us + all_reduces) / 1e6

    def _native_rate(self, size: Size) -> float | None:
        """Of arithmetic in these weights' own narrow type, if the GPU has it.

        It counts as at most the gain in width: makers rate some types with a narrower accumulator.
        """
        gpu, kind = self._gpu, self._weights.quantization
        bits = 8 * size.stored_bytes / (size.parameters or 1)
        if kind not in ("fp8", "nvfp4", "mxfp4") or bits > 12 or not gpu.flops_per_s:
            return None
        rate, gain = (gpu.fp4_flops_per_s, 4) if bits < 6 else (gpu.fp8_flops_per_s, 2)
        return rate and min(rate, gain * gpu.flops_per_s)

    def _reading(self, size: Size) -> float:
        seconds = size.stored_bytes / (self._gpu.bytes_per_s * self._kernels.bandwidth)
        is_narrow = size.stored_bytes < 1.5 * size.parameters
        if is_narrow and not self._native_rate(size):
            seconds += size.parameters * self._kernels.unpack_ps / 1e12
        return seconds

    def _multiplying(self, size: Size) -> float:
        """One token by these weights, at the rated arithmetic."""
        rate = self._native_rate(size) or self._gpu.flops_per_s
        return 2 * size.parameters / rate if rate else 0

    def _moving(self, hidden_size: int) -> float:
        """One token's activations: two ring all-reduces a layer, and the way to its experts and back."""
        gpu, kernels = self._gpu, self._kernels
        tp, dp, active = self._layout.tp, self._layout.dp, self._weights.active_experts
        vector = ACTIVATION_BYTES * hidden_size

        def link(gpus: int) -> float:
            within = gpu.link_bytes_per_s or ASSUMED_LINK_BYTES_PER_S
            return kernels.link * (within if gpus <= gpu.node_gpus else min(within, NETWORK_BYTES_PER_S))

        all_reduces = self._layers * 4 * vector * (tp - 1) / tp / link(tp)
        between_ranks = 2 * vector * min(dp - 1, active) / link(tp * dp)
        dispatch = kernels.dispatch_copies * active * vector / gpu.bytes_per_s
        return all_reduces + self._expert_layers * (between_ranks + dispatch)

    def attending(self, lengths: Sequence[tuple[float, int]]) -> float:
        """One sequence's cache in a decode step, as the mean over (share, length) pairs."""
        seconds = self._states
        for part, row_seconds in self._rows:
            for share, length in lengths:
                seconds += share * _rows_read(part, length) * row_seconds
        return seconds

    def attending_prompt(self, context: float) -> float:
        """One token of a prompt, with this many before it."""
        flops = 0.0
        for part, count in self._parts.items():
            if isinstance(part, Rows):
                share = UNABSORBED_SHARE if isinstance(part, Latent) and not part.top_k else 1
                flops += count * share * part.row_flops() * _rows_read(part, context)
        rate = self._gpu.flops_per_s
        return flops / (self._layout.tp * rate * self._kernels.arithmetic) if rate else 0


class Speed:
    """GPUs that step together: a replica, or one of its ranks if there are no experts for them to share.

    A batch is all that they run, over their ranks and stages.
    """

    def __init__(self, engine: Engine, replica: Replica, kernels: Kernels | None = None) -> None:
        weights = engine.model.weights
        assert weights
        layout = replica.layout if weights.experts else replica.layout._replace(dp=1)
        self._kernels = kernels or kernels_of(engine)
        self._stages = [_StageTimes(engine, stage, layout, self._kernels) for stage in replica.stages]
        self._idle_share = 1 - weights.active_experts / weights.experts if weights.experts else 0
        self._expert_seconds = sum(stage.experts for stage in self._stages)
        self.layers, self.ranks = len(engine.model.layers), layout.dp
        self.stages = len(replica.stages) if self._kernels.pipelines else 1  # that work at once
        uses_host = any(stage.is_host for stage in self._stages)
        self._gpu_slowdown = offload.GPU_SLOWDOWN if uses_host else 1
        self.likely = (offload.LOW, offload.HIGH) if uses_host else (LOW, HIGH)  # times the estimated speed

    def _touched(self, tokens: float) -> float:
        return float(1 - self._idle_share ** (tokens**self._kernels.routing_skew))

    def _step(self, batch: float, attention: Sequence[float]) -> tuple[float, float]:
        """A token's seconds, and the cache's share of them. Stages each hold a share of the batch."""
        together = max(batch / self.stages, 1)
        own = max(together / self.ranks, 1)
        touched = self._touched(together)
        times = [
            (stage.step_seconds(own, touched) + own * cache) * (1 if stage.is_host else self._gpu_slowdown)
            for stage, cache in zip(self._stages, attention, strict=True)
        ]
        sampling = own * self._kernels.sequence_us / 1e6
        seconds = max(sum(times), min(batch, self.stages) * max(times)) + sampling
        return seconds, own * sum(attention) / (sum(times) + sampling)

    def at(self, seq: int) -> Callable[[int], tuple[float, float]]:
        """A step's seconds and the cache's share of them, by one rank's sequences of `seq` tokens."""
        attention = [stage.attending([(1, seq)]) for stage in self._stages]
        return lambda share: self._step(share * self.ranks, attention)

    def decoding(self, lengths: Sequence[tuple[float, int]]) -> Callable[[float], float]:
        """A step's seconds by the batch, for a mix of (share, length) pairs."""
        attention = [stage.attending(lengths) for stage in self._stages]
        return lambda batch: self._step(batch, attention)[0]

    def prefill_seconds(self, tokens: float, context: float) -> float:
        """What a prompt adds to a pass. `context` is the mean number of tokens before one of its own."""
        return tokens * sum(stage.token + stage.attending_prompt(context) for stage in self._stages)

    def expert_seconds(self, tokens: float) -> float:
        """Reading the experts that a pass over this many tokens touches."""
        return self._touched(tokens) * self._expert_seconds

    def bare_pass_seconds(self, tokens: float) -> float:
        """A pass's launches and weights, without the work for each of its tokens."""
        return sum(stage.launches + stage.dense for stage in self._stages) + self.expert_seconds(tokens)
