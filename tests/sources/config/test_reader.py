"""Traps in config.json, each with its arithmetic. test_differential.py checks the real models."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gqa_calc import InputError, cache_size, load_model
from gqa_calc.sources.config import from_config
from gqa_calc.sources.config.families import FAMILIES
from gqa_calc.sources.config.values import defaults

SEQ = 1000
BASE = {"num_hidden_layers": 12, "num_attention_heads": 8, "num_key_value_heads": 2, "hidden_size": 512}
WINDOW = {**BASE, "head_dim": 64, "sliding_window": 100}
OLD = {"n_layer": 12, "n_head": 8, "n_embd": 512}
FALCON = {"num_hidden_layers": 12, "num_attention_heads": 8, "hidden_size": 512, "num_kv_heads": 2}
BLOCKS = [{"attention": {"n_heads_in_group": 4}}, {"attention": {"no_op": True}}] * 6


def values(layers, heads=2, dim=64, tokens=SEQ):
    return 2 * layers * heads * dim * tokens


@pytest.mark.parametrize(
    ("model_type", "keys", "cached"),
    [
        ("llama", BASE, values(12)),
        ("llama", {**BASE, "head_dim": 128}, values(12, dim=128)),
        ("llama", {**BASE, "num_key_value_heads": None}, values(12, heads=8)),
        ("llama", WINDOW, values(12)),
        ("gemma", BASE, values(12, dim=256)),
        ("gpt2", OLD, values(12, heads=8)),
        ("gpt_bigcode", OLD, values(12, heads=1)),
        ("falcon", FALCON, values(12, heads=1)),
        ("falcon", {**FALCON, "new_decoder_architecture": True}, values(12)),
        ("mistral", WINDOW, values(12, tokens=100)),
        ("qwen2", {**WINDOW, "use_sliding_window": False, "max_window_layers": 0}, values(12)),
        ("gemma2", WINDOW, values(6) + values(6, tokens=100)),
        ("gemma3_text", WINDOW, values(2) + values(10, tokens=100)),
        ("gemma3", {"text_config": WINDOW}, values(2) + values(10, tokens=100)),
        ("gemma3n_text", {**WINDOW, "num_kv_shared_layers": 5}, values(1) + values(6, tokens=100)),
        (
            "llama4_text",
            {**BASE, "head_dim": 64, "attention_chunk_size": 100, "no_rope_layers": []},
            values(3) + values(9, tokens=100),
        ),
        ("deepseek_v3", {**BASE, "kv_lora_rank": 256, "qk_rope_head_dim": 32}, 12 * 288 * SEQ),
        ("qwen", {**BASE, "num_key_value_heads": None, "kv_channels": 64}, values(12, heads=8)),
        ("mimo", {**WINDOW, "use_sliding_window": False}, values(12)),
        ("ouro", {**BASE, "total_ut_steps": 4}, values(48)),
        (
            "qwen2_5_omni",
            {"thinker_config": {"model_type": "qwen2_5_omni_thinker", "text_config": BASE}},
            values(12),
        ),
        ("voxtral", {"text_config": BASE}, values(12, dim=128)),
        ("kimi_k2", {**BASE, "kv_lora_rank": 256, "qk_rope_head_dim": 32}, 12 * 288 * SEQ),
        ("deepseek_v32", {**BASE, "index_head_dim": 128}, 12 * (576 + 128) * SEQ),
        ("qwen3_next", {**BASE, "head_dim": 64}, values(3)),
        ("jamba", {**BASE, "attn_layer_period": 4, "attn_layer_offset": 1}, values(3)),
        ("nemotron_h", {**BASE, "head_dim": 64, "hybrid_override_pattern": "M-M*-M-M*-M-"}, values(2)),
        ("minimax_text_01", {**BASE, "head_dim": 64, "attn_type_list": [0, 0, 1] * 4}, values(4)),
        ("nemotron-nas", {**BASE, "num_key_value_heads": None, "block_configs": BLOCKS}, values(6)),
        (
            "chatglm",
            {
                **{"num_layers": 12, "num_attention_heads": 8, "hidden_size": 512, "kv_channels": 128},
                **{"multi_query_attention": True, "multi_query_group_num": 2},
            },
            values(12, dim=128),
        ),
    ],
)
def test_layouts(model_type, keys, cached):
    model = from_config({"model_type": model_type, **keys}, "test")
    assert cache_size(model, SEQ).kv_bytes == 2 * cached


def test_a_mamba_s_stated_width_wins_over_expand():
    keys = {"num_hidden_layers": 64, "hidden_size": 4096, "expand": 16, "intermediate_size": 8192}
    model = from_config({"model_type": "falcon_mamba", **keys}, "Falcon Mamba 7B")
    assert cache_size(model, SEQ).state_bytes == 64 * 8192 * (16 * 4 + 4 * 2)


def test_an_encoder_decoder_s_source(cli, write):
    write("t5.json", {"model_type": "t5", "num_layers": 6, "d_model": 512, "num_heads": 8, "d_kv": 64})
    for option, source in (("", 512), ("--source-seq 100", 100)):
        (row,) = cli("t5.json --seq 10 --groups native --json", option).json
        assert (row["kv_bytes"], row["cross_attention_bytes"]) == (
            2 * values(6, 8, 64, 10),
            2 * values(6, 8, 64, source),
        )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model_type": "brand_new"}, "'brand_new' is not one.*verify.*--assume-plain"),
        ({"model_type": "llava", "text_config": {**BASE, "model_type": "brand_new"}}, "'brand_new'"),
        ({"kv_compression": 4}, "the key 'kv_compression' may shape the cache"),
        ({"layer_types": ["folded_attention"] * 12}, "layer type 'folded_attention'"),
        ({"layer_types": ["full_attention"]}, "covers 1 layers of 12"),
        ({"model_type": "gpt2"}, "num_key_value_heads is 2, but this model type's code does not read it"),
        ({"model_type": "bert"}, "an encoder keeps no KV cache"),
        ({"num_key_value_heads": 3}, "3 KV heads do not divide 8"),
        ({"num_hidden_layers": 12.5}, "num_hidden_layers: '12.5' is not a whole number"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(keys, cause):
    with pytest.raises(InputError, match=cause):
        from_config({"model_type": "llama", **BASE, **keys}, "test")


def test_assume_plain_says_so(cli, write):
    result = cli(write("new.json", {"model_type": "brand_new", **BASE}), "--assume-plain --seq 1000")
    assert f"= {2 * values(12):,} B" in result.out
    assert "Assumed plain" in result.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["模型 1/config.json", "config (1).json", "config.txt"])
def test_files_as_people_save_them(name, encoding, write):
    keys = {
        "model_type": "llama",
        **BASE,
        "num_hidden_layers": "12",
        "hidden_size": 512.0,
        "limit": float("inf"),
        "dropout": float("nan"),
    }
    path = write(name, json.dumps(keys, indent=2).replace("\n", "\r\n").encode(encoding))
    assert cache_size(path.parent if "/" in name else path, SEQ).kv_bytes == 2 * values(12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a": 1,}', "not valid JSON"), ("[1]", "one object"), ('{"a": 1, "a": 2}', "'a' is given twice")],
)
def test_bad_json(text, cause, write):
    with pytest.raises(InputError, match=f"config.json: .*{cause}"):
        load_model(write("config.json", text))


ODD = st.sampled_from(
    [None, 0, 1, -1, 3, 2**31, 1e300, float("nan"), True, "", "x", [], [0], ["x"], [[]], {}, {"a": 1}]
)


@settings(max_examples=1500)
@given(st.sampled_from(sorted(defaults().keys() & FAMILIES.keys())), st.data())
def test_any_value_under_any_key_is_read_or_refused(model_type, data):
    keys = st.sampled_from(
        [*defaults()[model_type], "quantization_config", "per_layer_config", "layer_types"]
    )
    changed = data.draw(st.dictionaries(keys, ODD, min_size=1, max_size=2))
    sizes = {key: size for key, size in defaults()[model_type].items() if type(size) is int}
    with suppress(InputError):
        assert (
            cache_size(from_config({"model_type": model_type, **sizes, **changed}, "test"), SEQ).total_bytes
            >= 0
        )
