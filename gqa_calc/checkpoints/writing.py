"""Letting a model write: calibration text for the fit, and a sample for people to read."""

from collections.abc import Callable, Iterator
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from gqa_calc.checkpoints.network import Network
from gqa_calc.checkpoints.openings import question

_QUESTION, _OPENING = "What is the capital of France?", "The capital of France is"
_SAMPLE_TOKENS = 24
_CHOICES = 200  # each token is drawn from this many of the likeliest


def write(
    network: Network,
    tokenizer: Any,
    openings: Iterator[list[int]],
    shape: tuple[int, int],
    generator: torch.Generator,
    step_done: Callable[[], object],
) -> Tensor:
    """Rows of sampled tokens. Each starts with an opening, and takes up another when its text ends."""
    rows, cache = torch.zeros(shape, dtype=torch.long), None
    waiting = [next(openings) for _ in rows]
    drawn = [0] * len(rows)
    for position in range(shape[1]):
        for row, opening in enumerate(waiting):
            rows[row, position] = opening.pop(0) if opening else drawn[row]
            if not opening and rows[row, position] == tokenizer.eos_token_id:
                opening += next(openings)
        logits, cache = _predict(network, rows[:, position, None], cache)
        likeliest = logits[:, : len(tokenizer)].topk(min(_CHOICES, len(tokenizer)))
        picks = torch.multinomial(likeliest.values.softmax(-1).cpu(), 1, generator=generator)
        drawn = likeliest.indices.cpu().gather(1, picks).flatten().tolist()
        step_done()
    return rows


def sample_prompt(tokenizer: Any) -> str:
    return _QUESTION if tokenizer.chat_template else _OPENING


def sample(network: Network, tokenizer: Any) -> str:
    """The model's likeliest reply to `sample_prompt`."""
    tokens = question(tokenizer, _QUESTION) if tokenizer.chat_template else tokenizer(_OPENING)["input_ids"]
    reply: list[int] = []
    cache = None
    while len(reply) < _SAMPLE_TOKENS and tokenizer.eos_token_id not in reply:
        logits, cache = _predict(network, torch.tensor([reply[-1:] or tokens]), cache)
        reply.append(int(logits[0, : len(tokenizer)].argmax()))
    return " ".join(tokenizer.decode(reply, skip_special_tokens=True).split())


def _predict(network: Network, tokens: Tensor, cache: Any) -> tuple[Tensor, Any]:
    name = "cache" if "cache" in signature(network.model.forward).parameters else "past_key_values"  # older
    with torch.no_grad(), network.autocast():
        output = network.model(
            input_ids=tokens.to(network.device), use_cache=True, logits_to_keep=1, **{name: cache}
        )
    return output.logits[:, -1].float(), output[name]
