import pytest

from gqa_calc.model import Model
from gqa_calc.sources.safetensors_header import Tensor
from gqa_calc.sources.tensor_roles import weights_of
from gqa_calc.weights import Role

MODEL = Model.plain(layers=2, query_heads=4, kv_heads=2, head_dim=8)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("model.layers.1.self_attn.k_proj.weight", Role.KV),
        ("model.layers.1.self_attn.kv_a_proj_with_mqa.weight", Role.REPLICATED),
        ("model.layers.1.mlp.gate.weight", Role.REPLICATED),
        ("model.layers.1.mlp.experts.7.gate_proj.weight", Role.EXPERTS),
        ("model.layers.1.mlp.shared_experts.gate_proj.weight", Role.MLP),
        ("transformer.encoder.layers.1.mlp.dense_h_to_4h.weight", Role.MLP),
    ],
)
def test_a_layer_s_tensors(name, role):
    assert weights_of([Tensor(name, 10, 20)], MODEL, {}).layers == ({}, {role: (10, 20)})


def test_a_fused_projection_is_split_by_heads():
    layer = weights_of([Tensor("transformer.h.0.attn.c_attn.weight", 1200, 2400)], MODEL, {}).layers[0]
    assert layer == {Role.ATTENTION: (800, 1600), Role.KV: (400, 800)}


def test_a_prediction_layer_leaves_out_its_copies_of_the_tables():
    names = ["layers.2.eh_proj.weight", "layers.2.embed_tokens.weight", "layers.2.shared_head.head.weight"]
    tensors = [Tensor(f"model.{name}", 12, 24) for name in (*names, "embed_tokens.weight")]
    weights = weights_of(tensors, MODEL, {})
    assert weights.parameters == sum(size.parameters for size in weights.prediction_layers[0].values()) == 12


def test_packed_integers_do_not_pass_for_float32():
    weights = weights_of([Tensor("model.layers.0.mlp.up_proj.qweight", 100, 400, "I32")], MODEL, {})
    assert (weights.parameters, weights.stored_bytes, weights.quantization) == (800, 400, "other")
