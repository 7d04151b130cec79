import pytest

from gqa_calc import InputError, fit, load_model
from gqa_calc.sources.config import from_config
from gqa_calc.sources.config.values import defaults
from gqa_calc.weights import Role, total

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
    ("name", "whole", "active"), [("mixtral", 46.7e9, 12.9e9), ("deepseek_v3", 671e9, 37.5e9)]
)
def test_published_total_and_active_parameters(name, whole, active):
    sizes = {key: size for key, size in defaults()[name].items() if type(size) is int}
    weights = from_config(
        {"model_type": name, **sizes}, "test"
    ).weights  # the defaults are the published model
    assert (weights.parameters, weights.active_parameters) == pytest.approx((whole, active), rel=0.005)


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


ATTENTION, DOWN = 32 * 4096 * (2 * 4096 + 2 * 1024), 32 * 4096 * 14336
INT4 = 4 + 20 / 128
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
FP8_GROUP = {"weights": {"num_bits": 8, "type": "float"}}
MXFP4 = {"weight": {"dtype": "fp4", "group_size": 32}}


@pytest.mark.parametrize(
    ("scheme", "bits", "name"),
    [
        (GPTQ | {"dynamic": {"-:.*attn.*": {}}}, 16 * (TABLES + ATTENTION) + INT4 * 3 * DOWN, "int4"),
        (
            GPTQ | {"dynamic": {r"+:.*\.down_proj": {"bits": 8, "group_size": -1}}},
            16 * TABLES + 8 * DOWN + INT4 * (BODY - DOWN),
            "int4",
        ),
        (GPTQ | {"lm_head": True}, 16 * TABLES / 2 + INT4 * (BODY + TABLES / 2), "int4"),
        ({"quant_algo": "FP8", "config_groups": {"0": FP8_GROUP}}, 16 * TABLES + 8 * BODY, "fp8"),
        (
            {"quant_method": "fp8", "ignore": [r"re:model\.layers\.([0-2]|31)\..*"]},
            16 * TABLES + BODY * (4 * 16 + 28 * 8) / 32,
            "fp8",
        ),
        (
            {"config_groups": {"0": FP8_GROUP | {"targets": [r"re:.*mlp\.(gate|up|down)_proj$"]}}},
            16 * (TABLES + ATTENTION) + 8 * 3 * DOWN,
            "fp8",
        ),
        (
            {"quant_method": "quark", "global_quant_config": MXFP4, "exclude": ["lm_head"]},
            16 * TABLES + 4.25 * BODY,
            "mxfp4",
        ),
        ({"bits": 4, "group_size": 64, "mode": "affine"}, 4.5 * (TABLES + BODY), "int4"),
        ({"bits": 4, "group_size": 32, "mode": "mxfp4"}, 4.25 * (TABLES + BODY), "mxfp4"),
        ({"bits": 4, "group_size": 64, "lm_head": False}, 8 * TABLES + 4.5 * (TABLES / 2 + BODY), "int4"),
    ],
)
def test_settings_for_some_modules(scheme, bits, name):
    weights = from_config(LLAMA_3_8B | {"quantization_config": scheme}, "test").weights
    assert (weights.stored_bytes, weights.quantization) == (bits / 8, name)


@pytest.mark.parametrize(
    "scheme",
    [
        {"bits": 4, "mode": "new"},
        GPTQ | {"layer_bits": [2, 4]},
        {"config_groups": {"0": FP8_GROUP | {"targets": ["FancyBlock"]}}},
        {"config_groups": {"0": FP8_GROUP}, "sparsity_config": {"format": "sparse-24-bitmask"}},
        {"quant_method": "fp8", "ignore": [r"re:model\.layers\.(1+)+\.mlp"]},
    ],
)
def test_a_setting_that_is_not_understood_leaves_the_weights_uncounted(scheme):
    assert from_config(LLAMA_3_8B | {"quantization_config": scheme}, "test").weights is None


def test_a_hybrid_s_two_kinds_of_attention_are_told_apart():
    sizes = {key: size for key, size in defaults()["qwen3_5_text"].items() if type(size) is int}
    scheme = {"quant_method": "fp8", "ignore": ["re:.*linear_attn.*"]}
    layers = from_config(
        {"model_type": "qwen3_5_text", **sizes, "quantization_config": scheme}, ""
    ).weights.layers
    assert [size // count for count, size in (layer[Role.ATTENTION] for layer in layers[:4])] == [2, 2, 2, 1]


def test_deepseek_v3_by_layer_and_role():
    model = load_model("deepseek-v3")
    dense, sparse = model.weights.layers[2:4]
    assert dense[Role.MLP].parameters == 3 * 7168 * 18432
    assert sparse[Role.EXPERTS].parameters == 256 * sparse[Role.MLP].parameters == 256 * 3 * 7168 * 2048
    assert sparse[Role.REPLICATED].parameters == pytest.approx(7168 * (1536 + 576 + 256), rel=0.002)
    assert (model.weights.quantization, model.rope_scaling) == ("fp8", "yarn")
    assert model.prediction_layers == model.layers[-1:]
    # The checkpoint has 684.5B parameters, with the prediction layer's copies of the two tables.
    predictor = total(model.weights.prediction_layers).parameters + 2 * 129_280 * 7168
    assert model.weights.parameters + predictor == pytest.approx(684.5e9, rel=0.0001)


@pytest.mark.parametrize(
    "setting", [{"kv_cache_quant_algo": "FP8"}, {"kv_cache_scheme": FP8_GROUP["weights"]}]
)
def test_a_checkpoint_s_own_cache_type(setting):
    assert (
        from_config(LLAMA_3_8B | {"quantization_config": {"quant_algo": "FP8", **setting}}, "").kv_dtype
        == "fp8"
    )


def test_code_that_transformers_has_taken_over_is_not_remote():
    assert not from_config(LLAMA_3_8B | {"auto_map": {"AutoConfig": "own.Config"}}, "").remote_code
