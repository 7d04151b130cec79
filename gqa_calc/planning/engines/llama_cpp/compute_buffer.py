"""llama.cpp's compute buffer: the float32 activations of one micro-batch, at their peak.

The terms are the tensors of its graph, with flash attention on. tests/oracles/llama_cpp_accuracy.py
compares their sum with public logs.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

from gqa_calc.layers import Attention, Indexer, Latent
from gqa_calc.model import Model
from gqa_calc.weights import Role, Weights, total

PIPELINE_COPIES = 4  # of each input, where GPUs work on successive micro-batches
LIVE_STATES = 4  # hidden states that are alive beside an MLP's activations
LIVE_QUERIES = 4  # and tensors of the query's size, beside two hidden states, during attention
MLP_MATRICES = 3
HYPER_CONNECTIONS = 4  # copies of the residual stream, in each of the families below


class Selection(NamedTuple):
    """Bytes for each cell of each stream, while attention picks among pooled or compressed keys."""

    keys: float  # gathering them
    scores: float  # for each token of the micro-batch


SELECTIONS = {  # tests/oracles/llama_cpp_accuracy.py fits these
    "deepseek_v4": Selection(keys=384, scores=0),
    "glm5_next_text": Selection(keys=1664, scores=0.75),
    "qwen4_exp_text": Selection(keys=256, scores=1.5),
}


@dataclass(frozen=True, kw_only=True)
class Graph:
    """What sets the buffer's size. Widths are values for one token, in the widest layer."""

    hidden: int
    mlp: int
    query: int
    key_value: int  # in a layer that keeps every token
    vocabulary: int
    has_indexer: bool = False
    selection: Selection | None = None

    @classmethod
    def of(cls, model: Model, weights: Weights, hidden: int, vocabulary: int) -> Self:
        def mlp(role: Role) -> int:
            """The gate, the up-projection and their product: as many values as the layer has columns."""
            return max(total([layer], role).parameters for layer in weights.layers) // hidden

        experts = 0
        if weights.experts:
            experts = weights.active_experts * max(2 * hidden, mlp(Role.EXPERTS) // weights.experts)
        queries, rows = [0], [0]
        for part in model.parts:
            if isinstance(part, Attention):
                queries.append(part.query_heads * part.head_dim)
                rows.append(0 if part.window else part.kv_heads * (part.head_dim + part.v_dim))
            elif isinstance(part, Latent):  # its queries are as wide as its rows, and two are alive
                queries.append(part.query_heads * (part.latent_dim + part.rope_dim) // 2)
                rows.append(0 if part.window else (part.latent_dim + part.rope_dim) // part.ratio)
        selection = SELECTIONS.get(model.family or "")
        return cls(
            hidden=hidden * HYPER_CONNECTIONS if selection else hidden,
            mlp=max(mlp(Role.MLP), experts),
            query=max(queries),
            key_value=max(rows),
            vocabulary=vocabulary,
            has_indexer=any(isinstance(part, Indexer) for part in model.parts),
            selection=selection,
        )

    def buffer_bytes(
        self,
        *,
        micro_batch: int,
        cells: int,
        streams: int = 1,
        outputs: int = 1,
        converts_cache: bool = False,
        is_pipelined: bool = False,
        host_mlp_bytes: int = 0,
    ) -> int:
        """One device's buffer. `cells` is for each stream, and `outputs` the tokens that get logits there.

        Attention reads float16, so it `converts_cache` of any other type, one layer at a time.
        The first GPU reads prompts for the host too, copying `host_mlp_bytes` a matrix at a time.
        """
        mask = 2 * micro_batch * cells
        masks = mask * PIPELINE_COPIES if is_pipelined else mask
        attention = 4 * micro_batch * (2 * self.hidden + LIVE_QUERIES * self.query)
        if converts_cache:
            attention += 2 * streams * cells * self.key_value
        if self.selection:
            attention += round(streams * cells * (self.selection.keys + micro_batch * self.selection.scores))
        elif self.has_indexer:  # its float32 scores, and the mask of the cells that it picks
            attention += 3 * mask
        mlp = 4 * micro_batch * (self.mlp + LIVE_STATES * self.hidden)
        matrix = host_mlp_bytes // MLP_MATRICES
        logits = 4 * min(outputs, micro_batch) * (self.vocabulary + 2 * self.hidden)
        return max(masks + max(attention, mlp + matrix), 2 * matrix, logits)
