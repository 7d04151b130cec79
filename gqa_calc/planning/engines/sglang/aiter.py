"""On Instinct GPUs, SGLang cuts its static fraction for long contexts, to leave AITER a workspace."""

from gqa_calc.layers import Latent
from gqa_calc.model import Model
from gqa_calc.planning.engines.server import has_fast_links
from gqa_calc.planning.hardware import Hardware
from gqa_calc.planning.placement import Layout, Outlook, Replica

SHORT_TOKENS, FACTOR = 8192, 0.85  # a fraction that the launch line states is cut too

_OTHER_KERNELS = ("gemma4_text", "gemma4_unified_text", "minimax_m3_vl_text", "olmo2", "olmo3")
_LATENT_HEADS = (16, 128)  # on one GPU, for which AITER has a kernel


def is_used(model: Model, gpu: Hardware, layout: Layout) -> bool:
    """Whether it is the default attention backend. Radeons, which have no fast links, run Triton."""
    if gpu.vendor != "amd" or not has_fast_links(gpu) or model.family in _OTHER_KERNELS:
        return False
    return all(
        not part.top_k and part.query_heads // (layout.tp * layout.dp) in _LATENT_HEADS
        for part in model.parts
        if isinstance(part, Latent)
    )


class ByLength(Replica):
    """One placement for a short `--context-length`, and another for a long one."""

    def __init__(self, short: Replica, long: Replica) -> None:
        super().__init__(
            short.layout, short.stages, max_sequences=short.max_sequences, max_seq=short.model_max_seq
        )
        self._short, self._long = short, long

    def for_load(self, seq: int, batch: int) -> Replica:
        return self._long if seq > SHORT_TOKENS else self._short

    def room(self, seq: int, outlook: Outlook = Outlook.SAFE) -> int:
        return self.for_load(seq, 1).room(seq, outlook)
