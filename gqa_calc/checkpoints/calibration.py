"""The text that a fit learns from, and the text that it is measured on."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path

import torch
from torch import Tensor

from gqa_calc.checkpoints import text as texts
from gqa_calc.checkpoints.network import Network
from gqa_calc.checkpoints.openings import openings
from gqa_calc.checkpoints.unfinished import Unfinished
from gqa_calc.checkpoints.writing import write
from gqa_calc.units import ceil_div

_SEQ = 256
_HELD_OUT_SHARE = 8  # one row is held out for this many that are fitted on
_OWN_SHARE = 4  # of this many rows, the model writes at least one, so that it keeps what the files lack
_PASSAGES = 2  # in a row of the model's own: more and shorter ones are more varied, and quicker to write
_WRITING_CACHE_BYTES = 2**30


class Calibration:
    """Rows of the files' tokens. What they lack of `tokens`, the source writes in `rows`."""

    def __init__(self, source: Network, files: list[Path], tokens: int) -> None:
        self._source, self.tokenizer = source, texts.load_tokenizer(source.folder)
        self.seq = min(_SEQ, source.config.max_position_embeddings) // _PASSAGES * _PASSAGES
        count = tokens // self.seq
        self.tokens = count * self.seq
        wanted, held = count - count // _OWN_SHARE, count // _HELD_OUT_SHARE
        drawn = texts.drawn_rows(self.tokenizer, files, self.seq, wanted + held)
        for row in drawn:
            texts.check_vocabulary(row, source.config.vocab_size, source.folder)
        # A file shorter than a row is measured on only if there is nothing else.
        whole = [row for row in drawn if len(row) == self.seq] or drawn[:1]
        rows = torch.stack(whole) if whole else torch.empty(0, self.seq, dtype=torch.long)
        held_from_text = max(held * len(rows) // (wanted + held), 1)
        self.held_out, self.text = rows[:held_from_text], rows[held_from_text:].view(-1, self.seq)
        self._own_rows, self._own_held_out = count - len(self.text), 0 if files else max(held // 2, 1)

    @property
    def own_tokens(self) -> int:
        return self._own_rows * self.seq

    @property
    def written_tokens(self) -> int:
        return (self._own_rows + self._own_held_out) * self.seq

    def digest(self) -> str:
        parts = (self.text.tolist(), sorted(self.tokenizer.get_vocab().items()), self.tokenizer.chat_template)
        return sha256(ascii(parts).encode()).hexdigest()

    def rows(self, work: Unfinished, written: Callable[[int], object]) -> tuple[Tensor, Tensor]:
        """The rows to fit on, shuffled, and those held out. `written` hears of each few tokens."""
        length = self.seq // _PASSAGES
        passages = torch.arange(self.written_tokens // length)
        batches = ceil_div(len(passages) * length * self._cache_bytes_a_token(), _WRITING_CACHE_BYTES)
        parts = []
        for seed, batch in enumerate(passages.chunk(batches)):
            starts, generator = openings(self.tokenizer, seed), torch.Generator().manual_seed(seed)
            shape, step_done = (len(batch), length), partial(written, len(batch))
            compute = partial(write, self._source, self.tokenizer, starts, shape, generator, step_done)
            parts.append(work.kept(f"writing-{seed}", compute))
        own = torch.cat(parts).view(-1, self.seq)
        fitted = torch.cat([self.text, own[: self._own_rows]])
        order = torch.randperm(len(fitted), generator=torch.Generator().manual_seed(0))
        return fitted[order], own[self._own_rows :] if self._own_held_out else self.held_out

    def _cache_bytes_a_token(self) -> int:
        config, head_dim = self._source.config, self._source.layers[0].self_attn.head_dim
        return int(2 * config.num_hidden_layers * config.num_key_value_heads * head_dim * 4)
