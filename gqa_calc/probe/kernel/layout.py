"""What a kernel is compiled for, and the sizes and working memory that follow from it."""

from itertools import accumulate
from typing import Literal, NamedTuple

from gqa_calc.probe.formats import Format
from gqa_calc.probe.kernel.jit import F32, Index, Memory
from gqa_calc.probe.kernel.loads import BLOCK
from gqa_calc.probe.kernel.simd import FLOAT32, LANES, LINE_BYTES, REGISTERS
from gqa_calc.probe.kernel.tuning import Tuning
from gqa_calc.units import ceil_div

ROW_HEADS = 4  # in registers at once, where scoring is by rows
_TILES = (32, 64, 128)
_MANY_HEADS = 12


class Shape(NamedTuple):
    """The batch, g and the length are not here, as one kernel serves them all."""

    key_format: Format
    value_format: Format
    heads: int  # in a group
    dim: int
    value_dim: int
    latent: bool  # V is the start of each row of K

    @property
    def key_row_bytes(self) -> int:
        return self.key_format.row_bytes(self.dim)

    @property
    def value_row_bytes(self) -> int:
        return self.key_row_bytes if self.latent else self.value_format.row_bytes(self.value_dim)


class Scratch(NamedTuple):
    """A thread's own arrays."""

    queries: Memory  # [head, operand]
    gains: Memory  # [head], which turn scores into powers of 2
    scores: Memory  # [head, token]
    weights: Memory  # [head, token], or [head, block, token] for a V with scales
    steps: Memory  # [head, lane], what an integer weight of 1 stands for
    scales: Memory  # [block, token]
    largest_scales: Memory  # [token]
    keys: Memory  # [vector of tokens, operand, lane], where they are packed
    products: Memory  # [head, token, lane], where scoring is by rows
    last_keys: Memory  # padded copies of a sequence's last tile
    last_values: Memory


class Partial(NamedTuple):
    """One head's attention over the tokens that one thread took. Weights are 2**(score − level)."""

    sums: Memory
    mass: Memory  # the weights' sum, still in lanes
    level: Memory


class Layout:
    def __init__(self, shape: Shape, tuning: Tuning) -> None:
        self.shape, self.tuning = shape, tuning
        self.keys, self.values = shape.key_format.loads(shape.heads), shape.value_format.loads(shape.heads)
        self.key_blocks, self.value_blocks = ceil_div(shape.dim, BLOCK), ceil_div(shape.value_dim, BLOCK)
        self.key_width, self.value_width = self.key_blocks * BLOCK, self.value_blocks * BLOCK
        self.key_runs = ceil_div(shape.dim, self.keys.run_values)
        self.run_operands = self.keys.run_values // self.keys.arithmetic.per_lane
        self.query_lanes = self.key_width // self.keys.arithmetic.per_lane
        self.scoring: Literal["rows", "columns", "packed"] = "packed"
        if self.keys.arithmetic is FLOAT32 and shape.heads <= tuning.row_heads:
            self.scoring = "rows"
        elif shape.heads <= tuning.column_heads:
            self.scoring = "columns"
        self.query_order = self.keys.strip_order if self.scoring == "rows" else self.keys.run_order

        row_bytes = max(shape.key_row_bytes, shape.value_row_bytes)
        self.tile = max((size for size in _TILES if size * row_bytes <= tuning.tile_bytes), default=_TILES[0])
        if shape.heads >= _MANY_HEADS:
            self.tile = max(self.tile, tuning.wide_tile)
        self.packed_tokens = min(self.tile, REGISTERS // 8 * LANES)
        # Loads are whole blocks, so they can pass the end of a row.
        self.key_overrun_bytes = self.key_blocks * self.keys.block_bytes - shape.key_row_bytes
        self.value_overrun_bytes = max(0, self.value_blocks * self.values.block_bytes - shape.value_row_bytes)

        self.partial_floats = self.value_width + 2 * LANES
        self.partials_bytes = ceil_div(4 * shape.heads * self.partial_floats, LINE_BYTES) * LINE_BYTES
        *self._starts, self.scratch_bytes = accumulate(
            (ceil_div(size, LINE_BYTES) * LINE_BYTES for size in self._scratch_sizes()), initial=0
        )

    def _scratch_sizes(self) -> list[int]:
        shape, tile = self.shape, self.tile
        floats = [
            shape.heads * self.query_lanes,
            shape.heads + LANES,
            shape.heads * tile,
            shape.heads * tile * (self.value_blocks if self.values.scale_bytes else 1),
            shape.heads * LANES,
            max(self.key_blocks, self.value_blocks) * tile,
            tile,
            self.packed_tokens * self.query_lanes if self.scoring == "packed" else 0,
            ROW_HEADS * tile * LANES if self.scoring == "rows" else 0,
        ]
        last_keys = tile * shape.key_row_bytes + self.key_overrun_bytes
        last_values = tile * shape.value_row_bytes + self.value_overrun_bytes
        return [*(4 * count for count in floats), last_keys, last_values]

    def scratch(self, start: Memory) -> Scratch:
        *numbers, last_keys, last_values = (start + offset for offset in self._starts)
        return Scratch._make([*(array.view(F32) for array in numbers), last_keys, last_values])

    def partial(self, partials: Memory, head: Index) -> Partial:
        sums = partials.view(F32) + head * self.partial_floats
        return Partial(sums, sums + self.value_width, sums + (self.value_width + LANES))
