"""Adam for a hundred or so steps on attention weights, with its moments kept by the caller."""

from math import sqrt

from torch.optim.adam import adam

from gqa_calc.checkpoints.network import Weights
from gqa_calc.checkpoints.projections import output_name

_WARM_UP_STEPS = 4
_OUTPUT_RATE = 0.25  # O is solved for in closed form, and its inputs move together, so it needs less


def update(weights: Weights, moments: Weights, rate: float, step: int, steps: int) -> None:
    """Apply and clear the gradients.

    A step is `rate` times a tensor's typical value over the root of the model's width, so that it moves
    the outputs of any model by about as much.
    """
    output = output_name(weights)
    rate *= min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps) / sqrt(len(weights[output]))
    for name, tensor in weights.items():
        assert tensor.grad is not None
        mean, square = moments[name]
        typical = float(tensor.norm()) / sqrt(tensor.numel())
        adam(
            [tensor], [tensor.grad], [mean], [square], [], [tensor.new_tensor(step)],
            lr=rate * typical * (_OUTPUT_RATE if name == output else 1), beta1=0.8, beta2=0.95, eps=1e-20,
            weight_decay=0, amsgrad=False, maximize=False, fused=True,
        )  # fmt: skip
        tensor.grad = None
