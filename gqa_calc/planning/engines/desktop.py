"""What to offer the owner of a desktop, whose model is too large for any one change."""

from collections.abc import Iterator

from gqa_calc.planning.engines.base import Engine, Remedy
from gqa_calc.planning.record import Fit
from gqa_calc.sources.gguf_types import GGUF_TYPES

_TYPES = ("Q4_K_M", "IQ4_XS", "Q3_K_M")
_LENGTHS = (32_768, 16_384, 8192, 4096)
_RAM_GIB = (16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048)


def desktop_remedies(engine: Engine, row: Fit) -> Iterator[Remedy]:
    """Without --engine, a GGUF type or --ram brings llama.cpp with it."""
    if weights := engine.model.weights:
        bits = 8 * weights.stored_bytes / weights.parameters
        smaller = [name for name in _TYPES if GGUF_TYPES[name.lower()].bits < 0.95 * bits]
        shorter = [seq for seq in _LENGTHS if seq < row.seq]
        yield (
            "weights and context",
            [{"weights": name, "seq": seq} for name in smaller for seq in shorter],
        )
    if not engine.gpu.shared_memory:
        yield "the host's memory", [{"ram": f"{size}GiB"} for size in _RAM_GIB]
