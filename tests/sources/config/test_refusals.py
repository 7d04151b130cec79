import pytest

from gqa_calc import InputError, fit
from gqa_calc.sources.config import NoSizes, from_config

SIZES = {"num_hidden_layers": 12, "num_attention_heads": 8, "num_key_value_heads": 2, "hidden_size": 512}
LLAMA = {"model_type": "llama", **SIZES, "intermediate_size": 2048, "vocab_size": 1000}
REMOTE = {"auto_map": {"AutoConfig": "own.Config"}}


def without(keys, name):
    return {key: value for key, value in keys.items() if key != name}


@pytest.mark.parametrize(
    ("keys", "missing"),
    [
        ({"model_type": "llama"}, "num_hidden_layers"),
        ({"model_type": "gpt2"}, "n_layer"),
        ({"model_type": "gemma3"}, "text_config"),
        ({"model_type": "nemotron_h", **SIZES}, "hybrid_override_pattern"),
        (without(LLAMA, "num_hidden_layers"), "num_hidden_layers"),
        (without(LLAMA, "hidden_size"), "hidden_size"),
        (without(LLAMA, "num_key_value_heads") | {"model_type": "qwen2"}, "num_key_value_heads"),
        ({"model_type": "deepseek_vl_v2", "language_config": {"hidden_size": 2560}}, "num_hidden_layers"),
    ],
)
@pytest.mark.parametrize("assume_plain", [False, True])
def test_a_config_without_its_sizes(keys, missing, assume_plain):
    with pytest.raises(NoSizes, match=missing):
        from_config(keys, "test", assume_plain=assume_plain)


@pytest.mark.parametrize("key", ["intermediate_size", "vocab_size"])
def test_weights_are_not_counted_from_a_class_s_defaults(key):
    with pytest.raises(InputError, match="--weights"):
        fit(from_config(without(LLAMA, key), "test"), "h100")


def test_a_nested_config_says_which_defaults_it_took():
    model = from_config({"model_type": "llava", "text_config": {"model_type": "llama", "vocab_size": 9}}, "")
    assert (
        "llama's defaults: num_hidden_layers 32, num_attention_heads 32, hidden_size 4096" in model.notes[0]
    )
    assert from_config(LLAMA, "test").notes == ()


@pytest.mark.parametrize(
    "keys",
    [
        {"attention_type": "linear"},
        {"kv_compression_scale": 4},
        {"attn_type_list": [0, 1] * 6},
        {"kv_heads_multiplier": 2},
        {"num_loops": 2},
        {"num_sink_tokens": 4},
        {"use_linear_attention": True},
    ],
)
def test_a_key_that_may_shape_the_cache(keys):
    with pytest.raises(InputError, match=f"the key '{next(iter(keys))}'") as raised:
        from_config(LLAMA | keys, "test")
    assert "--assume-plain" not in str(raised.value)


@pytest.mark.parametrize(
    "keys",
    [
        {"for_llm_compressor": True},
        {"attn_type_list": [1] * 12},
        {"attention_type": "full_attention"},
        {"kv_compression_scale": 1},
        {"kv_cache_dtype": "auto", "kv_scale": 0.5, "attention_sinks": True},
    ],
)
def test_a_key_that_does_not(keys):
    assert from_config(LLAMA | keys, "test").layers == from_config(LLAMA, "test").layers


@pytest.mark.parametrize(
    ("keys", "verify", "plain"),
    [
        ({"model_type": "new"}, True, True),
        ({"model_type": "new", **REMOTE}, False, True),
        ({"model_type": "new", **REMOTE, "kv_lora_rank": 512}, False, False),
        ({"model_type": "new", "sliding_window": 128}, True, False),
        ({"model_type": "internlm2", "kv_compression": 4}, False, False),
        ({}, False, True),
    ],
)
def test_only_the_ways_on_that_lead_somewhere_are_offered(keys, verify, plain):
    with pytest.raises(InputError, match="YAML") as raised:
        from_config(SIZES | keys, "test")
    assert ("verify" in str(raised.value), "--assume-plain" in str(raised.value)) == (verify, plain)


@pytest.mark.parametrize(
    ("keys", "what"),
    [
        (LLAMA | {"architectures": ["LlamaForCausalLMEagle3"]}, "drafter"),
        (LLAMA | {"architectures": ["DFlashDraftModel"]}, "drafter"),
        (LLAMA | {"draft_vocab_size": 32_000}, "drafter"),
        ({"speculators_model_type": "eagle3"}, "drafter"),
        ({"peft_type": "LORA", "base_model_name_or_path": "owner/base"}, "LoRA.*owner/base"),
    ],
)
def test_what_is_served_beside_a_model_is_named(keys, what):
    with pytest.raises(InputError, match=what):
        from_config(keys, "test", assume_plain=True)
