"""Weights by role, where only a model's shape or a fused tensor is known."""

import pytest

from gqa_calc import load_model
from gqa_calc.layers import Attention, Recurrent
from gqa_calc.weights import Piece, Role, Size, Weights, projections


@pytest.mark.parametrize(
    ("model", "error"),
    [
        *[("llama3-8b", 0), ("deepseek-v3", 0.025), ("jamba", 3e-4), ("nemotron3-nano-30b", 2e-4)],
        *[("qwen3-next-80b", 0.004), ("kimi-linear-48b", 0.002)],
    ],
)
def test_the_shape_gives_about_what_the_published_layer_has(model, error):
    model = load_model(model)
    counted = model.weights.layers[0][Role.ATTENTION].parameters
    assert projections(model.layers[0], model.hidden_size)[Role.ATTENTION] == pytest.approx(
        counted, rel=error
    )


@pytest.mark.parametrize(
    ("part", "parameters"),
    [
        # LFM2 projects to three vectors and back, and MiniMax to Q, K, V and a gate.
        (Recurrent(mixer="convolution", inner_dim=64, conv_kernel=3), 4 * 100 * 64 + 3 * 64),
        (Recurrent(mixer="linear_attention", inner_dim=64, state_dim=8), 5 * 100 * 64),
    ],
)
def test_the_plainer_mixers(part, parameters):
    assert projections((part,), 100) == {Role.ATTENTION: parameters}


def test_a_fused_projection_is_split_by_its_heads():
    layer = (Attention(query_heads=8, kv_heads=2, head_dim=64),)
    pieces = [Piece(index, Role.ATTENTION, 1000, 2000) for index in (0, 1)]
    weights = Weights.gather([*pieces, Piece(None, Role.HEAD, 5, 10)], [layer])
    split = {Role.ATTENTION: Size(800, 1600), Role.KV: Size(200, 400)}
    assert weights.layers == weights.prediction_layers == (split,)
    assert (weights.parameters, weights.stored_bytes) == (1005, 2010)


def test_a_token_of_text_uses_neither_the_idle_experts_nor_the_tower():
    layer = {Role.MLP: Size(7, 7), Role.EXPERTS: Size(80, 80)}
    weights = Weights(layers=(layer,), outside={Role.TOWER: Size(5, 5)}, experts=8, active_experts=2)
    assert weights.active_parameters == 7 + 20
