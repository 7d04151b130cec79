"""SGLang's defaults, which follow the GPU's memory, and what is gone before it starts to count."""

from typing import NamedTuple

from gqa_calc.layers import Latent
from gqa_calc.model import Model
from gqa_calc.planning.engines.server import has_fast_links
from gqa_calc.planning.hardware import Hardware
from gqa_calc.planning.placement import Layout
from gqa_calc.units import GIB, MIB

# GiB that are taken before the weights load, by the kind of machine. `make fit-overhead` fits them.
START_UP_GIB = {
    "Infinity Fabric": 11.13,
    "PCIe": 0.71,
    "shared memory": 9.52,
    "one small GPU": 0.04,
    "NVLink": 2.4,
    "one large GPU": 0.74,
}
MARGIN_GIB, MARGIN_SHARE = 0.5, 0.15  # a floor, and a share of the start-up memory
IMAGE_CACHE_BYTES = 100 * MIB
VISION_FACTOR = 0.91  # SGLang lowers its fraction by about this for today's vision towers
_WITHOUT_PREFILL_GRAPHS = ("deepseek_v4", "kimi_linear")


class Tier(NamedTuple):
    below_gib: float
    chunk_tokens: int
    graph_batch: int
    wide_graph_batch: int  # from 4 GPUs


TIERS = (
    Tier(20, 2048, 8, 8),
    Tier(60, 4096, 128, 160),
    Tier(160, 8192, 256, 512),
    Tier(float("inf"), 16_384, 512, 512),
)


def tier_of(gpu: Hardware) -> Tier:
    return next(tier for tier in TIERS if gpu.memory_bytes < tier.below_gib * GIB)


def machine_kind(gpu: Hardware, gpus: int) -> str:
    if gpu.shared_memory:
        return "shared memory"
    if gpus == 1:
        return "one large GPU" if gpu.memory_bytes > 60 * GIB else "one small GPU"
    if not has_fast_links(gpu):
        return "PCIe"
    return "Infinity Fabric" if gpu.vendor == "amd" else "NVLink"


def default_fraction(
    model: Model, gpu: Hardware, layout: Layout, *, step_tokens: int, sequences: int | None, eager: bool
) -> float:
    """SGLang's own `--mem-fraction-static`: what its reserves for activations and graphs leave."""
    tier, ranks = tier_of(gpu), layout.tp * layout.dp
    graph_batch = sequences or (tier.wide_graph_batch if ranks >= 4 else tier.graph_batch)
    reserve_mib = 512 + 1.5 * max(step_tokens, 2048) + 128 * layout.gpus
    if not eager:
        reserve_mib += 2 * graph_batch + _prefill_graph_mib(model, step_tokens // layout.dp)
    if layout.dp > 1:
        reserve_mib += graph_batch * layout.dp * (4.5 if graph_batch > 300 else 3)
    if gpu.memory_bytes > 60 * GIB:
        reserve_mib = max(reserve_mib, 10_240)
    return round(1 - reserve_mib * MIB / gpu.memory_bytes, 3)


def _prefill_graph_mib(model: Model, tokens: int) -> int:
    """A lump under latent attention, or else 8 for each of a ladder of sizes, whose steps grow."""
    if model.family in _WITHOUT_PREFILL_GRAPHS:
        return 0
    if any(isinstance(part, Latent) for part in model.parts):
        return 1536
    ladder = (
        (0, 32, 4),
        (32, 256, 16),
        (256, 512, 32),
        (512, 1024, 64),
        (1024, 4096, 256),
        (4096, tokens, 512),
    )
    return 8 * sum(max(min(tokens, stop) - start, 0) // step for start, stop, step in ladder)
