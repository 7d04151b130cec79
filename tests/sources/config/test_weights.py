import pytest

from gqa_calc import InputError, fit
from gqa_calc.sources.config import from_config
from gqa_calc.sources.config.values import defaults

LLAMA_3_8B = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128_256,
}
TABLES = 2 * 128_256 * 4096
BODY = 32 * 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336)


def test_a_dense_count_is_a_labelled_estimate():
    plan = fit(from_config(LLAMA_3_8B, "test"), "h100")
    assert plan.weights_bytes == pytest.approx(2 * 8_030_261_248, rel=0.001)
    assert plan.weights_basis == "estimate"


def test_opt_350m_s_narrow_embeddings():
    keys = {
        "num_hidden_layers": 24,
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "ffn_dim": 4096,
        "vocab_size": 50272,
    }
    model = from_config({"model_type": "opt", **keys, "word_embed_proj_dim": 512}, "test")
    assert model.weights.parameters == pytest.approx(331_196_416, rel=0.005)


def test_a_text_type_with_a_tower_is_not_counted_without_it():
    assert from_config({**LLAMA_3_8B, "vision_config": {"hidden_size": 1792}}, "test").weights is None


def test_quantisation_stated_beside_the_config(write):
    write("m/hf_quant_config.json", {"quantization": {"quant_algo": "FP8", "exclude_modules": ["lm_head"]}})
    assert fit(write("m/config.json", LLAMA_3_8B), "h100").weights_bytes == 2 * TABLES + BODY


@pytest.mark.parametrize(
    ("name", "total", "active"), [("mixtral", 46.7e9, 12.9e9), ("deepseek_v3", 671e9, 37.5e9)]
)
def test_published_total_and_active_parameters(name, total, active):
    sizes = {key: size for key, size in defaults()[name].items() if type(size) is int}
    weights = from_config(
        {"model_type": name, **sizes}, "test"
    ).weights  # the defaults are the published model
    assert (weights.parameters, weights.active_parameters) == pytest.approx((total, active), rel=0.005)


@pytest.mark.parametrize(
    ("scheme", "bits"),
    [
        ({"quant_method": "fp8"}, 8),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, 4 + (16 + 4) / 128),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, 4 + 32 / 64),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, 4 + 8 / 16),
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": {
                    "0": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 128}}
                },
                "ignore": ["lm_head"],
            },
            4 + 16 / 128,
        ),
    ],
)
def test_quantization_leaves_the_embeddings_in_16_bits(scheme, bits):
    weights = from_config(LLAMA_3_8B | {"quantization_config": scheme}, "test").weights
    assert weights.stored_bytes == 2 * TABLES + BODY * bits / 8


def test_what_cannot_be_counted_asks_for_weights():
    model = from_config(LLAMA_3_8B | {"quantization_config": {"quant_method": "brand-new"}}, "test")
    with pytest.raises(InputError, match="--weights"):
        fit(model, "h100")
    assert fit(model, "h100", weights="5GiB").weights_bytes == 5 * 2**30
