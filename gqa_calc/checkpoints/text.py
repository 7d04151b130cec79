"""Text files as rows of tokens."""

import random
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from gqa_calc.errors import InputError
from gqa_calc.sources.files import reading

_PIECE = 4096  # characters tokenised at once, so that memory follows the tokens needed and not the file
_CHARACTERS_A_TOKEN = 8  # more than any usual text has


def quiet() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def load_tokenizer(folder: Path) -> Any:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, ImportError):
        tokenizer = None
    if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(
            f"{folder} has no tokenizer that transformers can load; copy the model's tokenizer.json into it."
        )
    return tokenizer


def check_vocabulary(tokens: Tensor, size: int, folder: Path) -> None:
    """A tokenizer may be larger than the model's vocabulary, as Gemma 3's is, until that matters."""
    if (highest := int(tokens.max())) >= size:
        raise InputError(
            f"The tokenizer of {folder} gives token {highest:,}, and the model's vocabulary has only"
            f" {size:,}; copy the model's own tokenizer into it."
        )


def start_tokens(tokenizer: Any) -> list[int]:
    """Models that are trained with a start token, such as Gemma, go astray on a row without it."""
    return [token for token in tokenizer("")["input_ids"][:1] if token == tokenizer.bos_token_id]


def first_rows(tokenizer: Any, text: Path, seq: int, count: int) -> Tensor:
    """Up to `count` rows of `seq` tokens, from the start of the file. A shorter file is one shorter row."""
    with reading(text):
        return _rows(tokenizer, _pieces(text), seq, count * seq)[:count]


def drawn_rows(tokenizer: Any, texts: Iterable[Path], seq: int, count: int) -> list[Tensor]:
    """Up to `count` different rows, drawn from all through each file, and from the files in turn."""
    by_file = []
    for text in texts:
        with reading(text):
            pieces = _drawn(_pieces(text), count * seq * _CHARACTERS_A_TOKEN // _PIECE + 1)
            rows = _rows(tokenizer, pieces, seq, len(pieces) * _PIECE * _CHARACTERS_A_TOKEN).tolist()
        by_file.append(random.Random(0).sample(rows, min(count, len(rows))))
    in_turn = dict.fromkeys(tuple(row) for turn in zip_longest(*by_file) for row in turn if row)
    return [torch.tensor(row) for row in list(in_turn)[:count]]


def _pieces(text: Path) -> Iterator[str]:
    with text.open(encoding="utf-8-sig") as file:
        try:
            while piece := file.read(_PIECE) + file.readline(_PIECE):
                if "\0" in piece:
                    raise UnicodeError
                yield piece
        except UnicodeError:
            raise InputError("this is not UTF-8 text; save it as UTF-8.") from None


def _drawn(pieces: Iterable[str], count: int) -> list[str]:
    """A reservoir sample, in the file's order."""
    choose = random.Random(0)
    kept: list[tuple[int, str]] = []
    for number, piece in enumerate(pieces):
        if number < count:
            kept.append((number, piece))
        elif (place := choose.randrange(number + 1)) < count:
            kept[place] = (number, piece)
    return [piece for _, piece in sorted(kept)]


def _rows(tokenizer: Any, pieces: Iterable[str], seq: int, enough: int) -> Tensor:
    start, runs, count = start_tokens(tokenizer), [], 0
    for piece in pieces:
        runs.append(torch.tensor(tokenizer(piece, add_special_tokens=False)["input_ids"], dtype=torch.int32))
        count += len(runs[-1])
        if count >= enough:
            break
    if count < 2:
        raise InputError("there is too little text in it to predict anything.")
    width = min(seq - len(start), count)
    rows = torch.cat(runs)[: count // width * width].view(-1, width)
    return torch.cat([rows.new_tensor(start).expand(len(rows), -1), rows], dim=1)
