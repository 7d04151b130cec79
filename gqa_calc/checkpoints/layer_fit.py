"""Fitting one layer's attention to its new KV heads: align them, refit O, and refine all by gradient."""

from collections.abc import Callable, Iterator
from itertools import cycle, islice
from math import sqrt
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from torch.func import functional_call

from gqa_calc.checkpoints import adam
from gqa_calc.checkpoints.alignment import Channels, Observed, candidates
from gqa_calc.checkpoints.network import Network, Weights, recording
from gqa_calc.checkpoints.projections import Projections, output_name

_RATE = 0.5  # where the error is as large as what is wanted
# Over each input's energy. With few tokens for the width, a weak one overfits, more at each layer.
_RIDGES = (0.01, 0.1, 1, 10)
_OBSERVED_BATCHES, _CHECKED_BATCHES = 16, 3


class Example(NamedTuple):
    """What an attention module is given, and what it should return: [rows, tokens, width]."""

    hidden: Tensor
    arguments: dict[str, Any]
    wanted: Tensor
    scale: Tensor  # of each token's error


class LayerFit(NamedTuple):
    source: Network
    student: Network
    layer: int
    texts: list[Example]
    starts: list[Example]  # the first tokens of rows, which many models turn into attention sinks
    sensitivity: Tensor  # [width, width]: an error times this is, in size, what it costs the predictions

    def run(self, steps: int, step_done: Callable[[], object]) -> Weights:
        aligned = min(self._aligned(), key=self._error)
        refitted = min(aligned, *self._with_output_refitted(aligned), key=self._error)
        best = min(refitted, self._refined(refitted, steps, step_done), key=self._error)
        return {name: tensor.contiguous().cpu().clone() for name, tensor in best.items()}

    def _aligned(self) -> Iterator[Weights]:
        config, module = self.source.config, self.source.layers[self.layer].self_attn
        stored = self.source.stored_attention(self.layer)
        old = Projections.of(stored, config.num_attention_heads, config.num_key_value_heads)
        with self.source.autocast():
            seen = [_observe(module, stored, each) for each in self.texts[:_OBSERVED_BATCHES]]
        observed = Observed(*map(torch.cat, zip(*seen, strict=True)))
        channels = _channels(module, stored, self.texts[0])
        like = self.student.layers[self.layer].self_attn.state_dict()
        groups = self.student.config.num_key_value_heads
        for new in candidates(old, observed, channels, self.sensitivity, groups):
            yield new.weights(like)

    def _with_output_refitted(self, weights: Weights) -> Iterator[Weights]:
        """Ridge regression of the error on O's input, which also corrects the errors of earlier layers."""
        name = output_name(weights)
        module = self.student.layers[self.layer].self_attn.get_submodule(name.removesuffix(".weight"))
        gram, cross = weights[name].new_zeros(2 * weights[name].shape[1:]), torch.zeros_like(weights[name])
        for example in self.texts[_CHECKED_BATCHES:] + self.starts:
            with recording(module) as calls:
                misses = self._misses(weights, example).flatten(0, 1)
            inputs = (calls[0].given * example.scale).flatten(0, 1)
            with self.student.autocast():
                gram += inputs.T @ inputs
                cross += misses.T @ inputs
        energy = torch.diag(gram.diag() + gram.diag().median() / 100 + 1e-30)
        for ridge in _RIDGES:
            correction = torch.linalg.solve(gram + ridge * energy, cross, left=False)
            yield weights | {name: weights[name] + correction}

    def _refined(self, start: Weights, steps: int, step_done: Callable[[], object]) -> Weights:
        weights = {name: tensor.clone().requires_grad_() for name, tensor in start.items()}
        moments = {name: tensor.new_zeros(2, *tensor.shape) for name, tensor in start.items()}
        whole = sum(self._cost(each.wanted * each.scale) for each in self.texts[:_CHECKED_BATCHES])
        rate = _RATE * sqrt(min(self._error(start) / max(float(whole), 1e-30), 1))
        pairs = zip(cycle(self.texts[_CHECKED_BATCHES:]), cycle(self.starts), strict=False)
        for step, (text, first) in enumerate(islice(pairs, steps)):
            with torch.enable_grad():
                loss = self._cost(self._misses(weights, text)) + self._misses(weights, first).square().sum()
                loss.backward()
            adam.update(weights, moments, rate, step, steps)
            step_done()
        return {name: tensor.detach() for name, tensor in weights.items()}

    def _misses(self, weights: Weights, example: Example) -> Tensor:
        module = self.student.layers[self.layer].self_attn
        with self.student.autocast():
            output: Tensor = functional_call(module, weights, (example.hidden,), example.arguments)[0]
        return (example.wanted - output) * example.scale

    def _cost(self, misses: Tensor) -> Tensor:
        with self.student.autocast():
            return (misses @ self.sensitivity).float().square().sum()

    def _error(self, weights: Weights) -> float:
        """On batches that neither the regression nor the steps see."""
        return sum(float(self._cost(self._misses(weights, each))) for each in self.texts[:_CHECKED_BATCHES])


def _observe(module: Any, weights: Weights, example: Example) -> Observed:
    """Run the family's own module, with an attention function that only notes what it is given."""
    seen = []

    def note(module: object, queries: Tensor, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> Any:
        seen.append(Observed(queries, keys, values))
        return queries.transpose(1, 2), None

    transformers.AttentionInterface.register("gqa_calc", note)
    usual, module.config._attn_implementation = module.config._attn_implementation, "gqa_calc"
    try:
        functional_call(module, weights, (example.hidden,), example.arguments)
    finally:
        module.config._attn_implementation = usual
    return seen.pop()


def _channels(module: Any, weights: Weights, example: Example) -> Channels:
    """Find which channels RoPE pairs, if any, by having the module turn its keys through a right angle."""
    one = torch.ones_like(example.arguments["position_embeddings"][0])

    def keys(cos: Tensor, sin: Tensor) -> Tensor:
        arguments = example.arguments | {"position_embeddings": (cos, sin)}
        turned = _observe(
            module, weights, example._replace(hidden=example.hidden.float(), arguments=arguments)
        )
        return turned.keys.flatten(0, 2).T

    before, after = keys(one, 0 * one), keys(0 * one, one)
    partner = torch.cdist(after.abs(), before.abs(), p=1).argmin(1)
    channel = torch.arange(len(partner), device=partner.device)
    is_paired = (partner[partner] == channel) & (partner != channel)
    real = channel[is_paired & (channel < partner)]
    return Channels(real, partner[real], channel[~is_paired])
