"""Gradients through the whole model, taken one layer at a time: what errors cost, and distillation."""

from collections.abc import Callable, Iterator
from functools import partial
from math import sqrt

import torch
from safetensors.torch import save_file
from torch import Tensor

from gqa_calc.checkpoints import adam
from gqa_calc.checkpoints.network import Network, Weights, recording
from gqa_calc.checkpoints.unfinished import Unfinished

_EVEN_SHARE = 0.1  # of the mean cost, which an error has in any direction
_RATE = 0.17  # where the divergence is a nat or more
_CHECKED_ROWS = 3
_TEXT_SHARE = 0.25  # of the target that is the next token itself, where the text is the user's


class _Backward:
    """A forward pass that keeps only each layer's input, and then runs each again for its gradients."""

    def __init__(self, network: Network, rows: Tensor, gradient_of: Callable[[Tensor], Tensor]) -> None:
        """`gradient_of` takes one row's logits to the loss's gradient in them."""
        self._network, self._inputs = network, []
        self._batch = batch = network.embed(rows)
        for index in range(len(network.layers)):
            self._inputs.append(batch.hidden)
            network.advance(index, [batch])
        gradients = []
        for hidden in batch.hidden.split(1):
            with torch.enable_grad():
                logits = network.logits(leaf := hidden.detach().requires_grad_())
            gradients += torch.autograd.grad(logits, leaf, gradient_of(logits.detach()))
        self._gradient: Tensor | None = torch.cat(gradients)

    def through(self, index: int, attention: Weights | None = None) -> Tensor:
        """Go back through the next layer. Returns the gradient in its attention's output."""
        network, hidden = self._network, self._inputs.pop().detach().requires_grad_()
        with torch.enable_grad(), network.loaded(index, attention) as forward:
            with network.autocast(), recording(network.layers[index].self_attn) as calls:
                output = forward(hidden, **self._batch.arguments[index])
            attended = calls[0].returned[0]
            attended.retain_grad()
            output.backward(self._gradient)
        self._gradient = hidden.grad
        gradient: Tensor = attended.grad
        return gradient


def sensitivities(network: Network, rows: Tensor) -> Iterator[tuple[int, Tensor]]:
    """For each layer, last first, a root of the Fisher information in its attention's output."""
    generator = torch.Generator().manual_seed(0)

    def sampled_gradient(logits: Tensor) -> Tensor:
        """Of the loss on tokens drawn from the model's own predictions."""
        predicted = logits.softmax(-1)
        chance = torch.rand(*logits.shape[:2], 1, generator=generator).to(logits.device)
        drawn = torch.searchsorted(predicted.cumsum(-1), chance).clamp(max=logits.shape[-1] - 1)
        return predicted.scatter_add_(-1, drawn, -torch.ones_like(chance))

    backward = _Backward(network, rows, sampled_gradient)
    for index in reversed(range(len(network.layers))):
        later = backward.through(index)[:, 1:]  # a first token's gradients are unlike the rest
        gradients = later.flatten(0, 1).double()
        values, vectors = torch.linalg.eigh(gradients.T @ gradients)
        relative = (values / values.mean()).clamp(min=0).nan_to_num(1)
        yield index, (vectors * ((relative + _EVEN_SHARE) / (1 + _EVEN_SHARE)).sqrt()).float()


class Distillation:
    """Train the student's attention towards the source's predictions, a row at each step.

    Each layer's weights and Adam's moments are a file, mapped only while the layer runs and updated in place.
    """

    def __init__(self, source: Network, student: Network, work: Unfinished, has_text: bool) -> None:
        self._source, self._student, self._work = source, student, work
        self._text_share = _TEXT_SHARE if has_text else 0
        self._layers = range(len(student.layers))
        self._shapes = [
            {name: tensor.shape for name, tensor in layer.self_attn.state_dict().items()}
            for layer in student.layers
        ]

    def steps_left(self, rows: int) -> int:
        done = int(self._work.read("steps")) if self._work.has("steps") else 0
        return rows - _CHECKED_ROWS - done

    def run(self, rows: Tensor, taught: Tensor, step_done: Callable[[], object]) -> None:
        """`taught` is what leaves the source's last layer. The first few rows only judge the outcome."""
        student, fitted, steps = self._student, self._student.attention, len(rows) - _CHECKED_ROWS
        divergence, before = self._judge(rows[:_CHECKED_ROWS], taught)
        rate = _RATE * sqrt(min(max(divergence, 0), 1))
        for index in self._layers:
            self._start_state(index)
        student.attention = lambda index: {name: state[0] for name, state in self._state(index).items()}
        for step in range(steps - self.steps_left(len(rows)), steps):
            row = -1 - step  # first those that the layers were not fitted on
            self._step(rows[row], taught[row], partial(adam.update, rate=rate, step=step, steps=steps))
            self._work.write("steps", partial(save_file, {"steps": torch.tensor(step + 1)}))
            step_done()
        if not self._judge(rows[:_CHECKED_ROWS], taught)[1] < before:
            student.attention = fitted

    def _step(self, row: Tensor, taught: Tensor, update: Callable[[Weights, Weights], None]) -> None:
        wanted = self._target(row, self._source.logits(taught[None])[0].softmax(-1))
        backward = _Backward(self._student, row[None], lambda logits: logits.softmax(-1).sub_(wanted))
        for index in reversed(self._layers):
            state = self._state(index)
            weights = {name: each[0].detach().requires_grad_() for name, each in state.items()}
            backward.through(index, weights)
            update(weights, {name: each[1:] for name, each in state.items()})

    def _target(self, row: Tensor, predicted: Tensor) -> Tensor:
        """The source's predictions, changed in place to give the row's next tokens their share."""
        predicted[:-1] *= 1 - self._text_share
        predicted[torch.arange(len(row) - 1), row[1:]] += self._text_share
        return predicted

    def _judge(self, rows: Tensor, taught: Tensor) -> tuple[float, float]:
        """The student's KL divergence from the source, and its loss on the target, in nats a token."""
        divergence, loss = 0.0, 0.0
        for row, logits, hidden in zip(rows, self._student.predictions(rows), taught, strict=False):
            source, student = self._source.logits(hidden[None])[0].log_softmax(-1), logits.log_softmax(-1)
            divergence += float((source.exp() * (source - student)).sum())
            loss -= float((self._target(row, source.exp()) * student).sum())
        return divergence / rows.numel(), loss / rows.numel()

    def _start_state(self, index: int) -> None:
        if not self._work.has(name := f"state-{index}"):
            weights = self._student.attention(index)
            flat = torch.cat([weights[each].flatten() for each in self._shapes[index]])
            state = torch.cat([flat, flat.new_zeros(2 * len(flat))])
            self._work.write(name, lambda path: path.write_bytes(state.numpy().data))

    def _state(self, index: int) -> Weights:
        """By name, [3, ...]: the weights and the two moments."""
        shapes = self._shapes[index]
        sizes, path = [shape.numel() for shape in shapes.values()], self._work.path / f"state-{index}"
        state = torch.from_file(str(path), shared=True, size=3 * sum(sizes), dtype=torch.float32).view(3, -1)
        return {
            name: part.unflatten(1, shapes[name])
            for name, part in zip(shapes, state.split(sizes, 1), strict=True)
        }
