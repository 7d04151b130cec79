"""`--method fit`: fit each layer's attention in turn, then distil the source into the result."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from gqa_calc.checkpoints.calibration import Calibration
from gqa_calc.checkpoints.distillation import Distillation, sensitivities
from gqa_calc.checkpoints.layer_fit import Example, LayerFit
from gqa_calc.checkpoints.network import Batch, Network, Weights, recording
from gqa_calc.checkpoints.text import start_tokens
from gqa_calc.checkpoints.unfinished import Unfinished

TOKENS_WITH_TEXT, TOKENS_WITHOUT = 32_768, 24_576  # about as much work, since writing is slow
FEWEST_TOKENS = 4096
_TOKENS_A_STEP = 400  # of calibration, for each step that refines a layer
_FIRST_TOKENS, _FIRST_TOKENS_A_BATCH = 2048, 64
_SENSITIVITY_ROWS = 8
_NORMED_OUTPUT = ("gemma2", "gemma3_text", "glm4", "olmo2", "olmo3")  # a norm follows their attention
# What a token costs, in passes through the model. These only pace the progress bar.
_WRITING, _GRADIENT, _REFINING = 3.0, 3.5, 1.0


class Fit:
    """The layers are fitted on the first half of the rows, and the distillation reads them all."""

    def __init__(
        self,
        source: Network,
        config: Any,
        calibration: Calibration,
        work: Unfinished,
        progress: Callable[[float], object],
    ) -> None:
        self._source, self._calibration, self._work, self._progress = source, calibration, work, progress
        self._student = Network(source.folder, config, self._fitted_weights)
        self._distillation = Distillation(source, self._student, work, has_text=len(calibration.text) > 0)
        self._layers, self._steps = range(len(source.layers)), calibration.tokens // _TOKENS_A_STEP
        self._spent, self._cost = 0.0, self._cost_left()

    @property
    def work_bytes(self) -> int:
        """Each attention weight in float32, once fitted and again with Adam's moments, and hidden states."""
        weights = sum(each.numel() for layer in self._student.layers for each in layer.self_attn.parameters())
        width = self._source.config.hidden_size
        return int(4 * (4 * weights + (self._calibration.tokens + len(self._layers) * width) * width))

    def run(self) -> Tensor:
        """Returns the rows that it held out."""
        self._progress(0)
        with torch.no_grad():
            rows, held_out = self._calibration.rows(self._work, lambda tokens: self._spend(tokens * _WRITING))
            taught = self._work.kept("taught", partial(self._fit_layers, rows))
            self._distillation.run(rows, taught, partial(self._spend, rows.shape[1] * _GRADIENT))
        return held_out

    def weights(self, layer: int) -> Weights:
        return self._student.attention(layer)

    def _fit_layers(self, rows: Tensor) -> Tensor:
        """Returns what leaves the source's last layer, from which the distillation learns."""
        source, texts = self._source, len(rows) // 2
        firsts = [source.embed(each) for each in self._first_tokens(rows).split(_FIRST_TOKENS_A_BATCH)]
        wanted = firsts + [source.embed(row) for row in rows.split(1)]
        reached = [Batch(each.hidden, each.arguments) for each in wanted[: len(firsts) + texts]]
        if not self._work.has(_sensitivity_file(0)):
            for index, root in sensitivities(source, rows[:_SENSITIVITY_ROWS]):
                self._work.kept(_sensitivity_file(index), root.cpu)
                self._work_on_a_layer(rows[:_SENSITIVITY_ROWS].numel() * _GRADIENT)
        for index in self._layers:
            examples = self._examples(index, wanted, reached)
            source.advance(index, wanted[len(reached) :])
            if not self._work.has(_layer_file(index)):
                sensitivity = self._work.read(_sensitivity_file(index)).to(source.device)
                fit = LayerFit(
                    source,
                    self._student,
                    index,
                    examples[len(firsts) :],
                    examples[: len(firsts)],
                    sensitivity,
                )
                weights = fit.run(self._steps, partial(self._work_on_a_layer, rows.shape[1] * _REFINING))
                self._work.write(_layer_file(index), partial(save_file, weights))
            self._student.advance(index, reached)
            self._work_on_a_layer(self._passing_cost())
        return torch.cat([batch.hidden for batch in wanted[len(firsts) :]])

    def _first_tokens(self, rows: Tensor) -> Tensor:
        """Rows of one token. If a row's first goes wrong, all of it does, and the text has few firsts."""
        pool = rows[:, 0] if start_tokens(self._calibration.tokenizer) else rows.flatten()
        count = min(_FIRST_TOKENS, rows.numel() // 8)
        return pool[torch.randint(len(pool), (count, 1), generator=torch.Generator().manual_seed(0))]

    def _examples(self, index: int, wanted: list[Batch], reached: list[Batch]) -> list[Example]:
        """What attention must add to the student's stream to reach the source's. Advances `wanted`."""
        config, module, examples = self._source.config, self._source.layers[index].self_attn, []
        with self._source.loaded(index) as forward, self._source.autocast():
            for source, student in zip(wanted, reached, strict=False):
                arguments = source.arguments[index]
                given = _input_of(module, partial(forward, student.hidden, **arguments))
                with recording(module) as calls:
                    leaving = forward(source.hidden, **arguments)
                output = calls[0].returned[0].float()
                if config.model_type in _NORMED_OUTPUT:  # which would distort a correction of the stream
                    target, whole = output, output
                else:
                    multiplier = getattr(config, "residual_multiplier", 1)
                    target = output + (source.hidden - student.hidden) / multiplier
                    whole = output + source.hidden / multiplier
                size = whole.norm(dim=-1, keepdim=True)
                examples.append(Example(given, arguments, target, torch.where(size > 0, 1 / size, 0)))
                source.hidden = leaving
        return examples

    def _fitted_weights(self, layer: int) -> Weights:
        return load_file(self._work.path / _layer_file(layer))

    def _passing_cost(self) -> float:
        """The source reads every row, the student half of them, and the regression that half again."""
        return 2.0 * self._calibration.tokens

    def _cost_left(self) -> float:
        calibration, work, seq = self._calibration, self._work, self._calibration.seq
        cost = self._distillation.steps_left(calibration.tokens // seq) * seq * _GRADIENT
        cost += calibration.tokens / 3  # the perplexities and the samples
        if not work.has(_sensitivity_file(0)):
            cost += calibration.written_tokens * _WRITING + _SENSITIVITY_ROWS * seq * _GRADIENT
        if not work.has("taught"):
            unfitted = sum(not work.has(_layer_file(index)) for index in self._layers) / len(self._layers)
            cost += self._passing_cost() + unfitted * self._steps * seq * _REFINING
        return cost

    def _work_on_a_layer(self, cost: float) -> None:
        self._spend(cost / len(self._layers))

    def _spend(self, cost: float) -> None:
        self._spent += cost
        self._progress(min(self._spent / self._cost, 1))


def _layer_file(index: int) -> str:
    return f"layer-{index}"


def _sensitivity_file(index: int) -> str:
    return f"sensitivity-{index}"


class _Reached(Exception):
    """Ends a layer's run early."""


def _input_of(module: torch.nn.Module, run: Callable[[], object]) -> Tensor:
    """What `run` gives the module, without the cost of the rest of it."""
    given: list[Tensor] = []

    def stop(module: object, args: tuple[Tensor, ...], kwargs: dict[str, Any]) -> None:
        given.append(kwargs["hidden_states"])
        raise _Reached

    with module.register_forward_pre_hook(stop, with_kwargs=True), suppress(_Reached):
        run()
    return given[0]
