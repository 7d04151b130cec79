"""The types that transformers lacks, which the differential cannot run.

The caches are worked by hand from the source that each entry names. The parameters are the makers' figures.
"""

import pytest

from gqa_calc import cache_size
from gqa_calc.sources.config import from_config
from gqa_calc.sources.config.families import FAMILIES, MULTIMODAL
from gqa_calc.sources.config.values import defaults

SEQ = 1000


def sizes(layers, width, heads, groups=None, mlp=None, vocab=None, **others):
    keys = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads}
    keys |= {"num_key_value_heads": groups, "intermediate_size": mlp, "vocab_size": vocab}
    return keys | others


def gqa(layers, groups, dim, tokens=SEQ):
    return 2 * layers * groups * dim * tokens


def experts(count, active, width, dense, shared=1):
    keys = {"n_routed_experts": count, "num_experts_per_tok": active, "moe_intermediate_size": width}
    return keys | {"first_k_dense_replace": dense, "n_shared_experts": shared}


SMALL, PLAIN = sizes(12, 512, 8, 2), gqa(12, 2, 64)
MLA = {
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "qk_rope_head_dim": 64,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
}
SIGLIP = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "patch_size": 14}
OCR_TEXT = sizes(12, 1280, 10, 10, 6848, 129_280, use_mla=False, **experts(64, 6, 896, 1, 2))
LONGCAT = {"num_layers": 14, "hidden_size": 3072, "num_attention_heads": 32, "vocab_size": 131_072, **MLA}
LONGCAT |= {"ffn_hidden_size": 6144, "expert_ffn_hidden_size": 1024, "n_routed_experts": 256}
M3 = sizes(12, 512, 8, 2, head_dim=64, sparse_attention_config={"sparse_attention_freq": [0, 1] * 6})
LIGHTNING = sizes(12, 512, 8, 2, head_dim=64, attn_type_list=[0, 0, 1] * 4)
V41 = sizes(
    6, 512, 8, head_dim=512, index_head_dim=128, sliding_window=128, compress_ratios=[0, 2, 2, 2, 1, 1]
)
V41 |= {"kv_source_layer_ids": [1, 4], "index_source_layer_ids": [1, 3, 4]}
STEP3 = sizes(61, 7168, 64, None, 18_432, 128_815, head_dim=256, share_q_dim=2048, share_expert_dim=5120)
STEP3 |= experts(48, 3, 5120, None) | {"moe_layers_enum": ",".join(map(str, range(4, 60)))}
NEMOTRON_H = SMALL | {"model_type": "nemotron_h", "head_dim": 64, "hybrid_override_pattern": "M*-M*-"}

# A type: its keys, the values that it caches, and a real model's parameters where the keys are one's
CASES = {
    "baichuan": (sizes(40, 5120, 40, None, 13_696, 125_696), gqa(40, 40, 128), 13.9e9),
    "bailing_moe": (
        sizes(20, 2048, 16, 4, 5120, 157_184, **experts(256, 8, 512, 1)),
        gqa(20, 4, 128),
        16.26e9,
    ),
    "bailing_moe_v2_5": (sizes(80, 8192, 64, head_dim=128, layer_group_size=8, **MLA), 10 * 576 * SEQ, None),
    "chatglm": (
        {"num_layers": 28, "hidden_size": 4096, "num_attention_heads": 32, "multi_query_attention": True}
        | {"multi_query_group_num": 2, "ffn_hidden_size": 13_696, "padded_vocab_size": 65_024},
        gqa(28, 2, 128),
        6.24e9,
    ),
    "deepseek": (
        sizes(28, 2048, 16, 16, 10_944, 102_400, **experts(64, 6, 1408, 1, 2)),
        gqa(28, 16, 128),
        16.4e9,
    ),
    "deepseek_v41": ({"text_config": V41}, 6 * 128 * 512 + (SEQ // 2 + SEQ) * (512 + 128), None),
    "deepseek_vl_v2": (
        {"language_config": OCR_TEXT, "vision_config": {"model_name": "deeplip_b_l"}},
        gqa(12, 10, 128),
        3.34e9,
    ),
    "dots_ocr": (sizes(28, 1536, 12, 2, 8960, 151_936), gqa(28, 2, 128), 3.04e9),
    "internlm2": (sizes(32, 4096, 32, 8, 14_336, 92_544), gqa(32, 8, 128), 7.74e9),
    **dict.fromkeys(
        ["internvl_chat", "interns1", "h2ovl_chat", "skywork_chat", "NVLM_D", "ovis"],
        ({"llm_config": SMALL | {"model_type": "internlm2"}}, PLAIN, None),
    ),
    "iquestloopcoder": (SMALL, PLAIN + gqa(12, 2, 64, 64), None),
    "kimi_k2": (
        sizes(61, 7168, 64, 64, 18_432, 163_840, **MLA, **experts(384, 8, 2048, 1)),
        61 * 576 * SEQ,
        1026e9,
    ),
    "kimi_k3": (
        {"text_config": SMALL | {"linear_attn_config": {"kda_layers": [1, 2, 3]}}},
        9 * 576 * SEQ,
        None,
    ),
    "kimi_vl": ({"text_config": SMALL | MLA | {"model_type": "deepseek_v3"}}, 12 * 576 * SEQ, None),
    "longcat_flash_ngram": (LONGCAT | {"ngram_vocab_size_ratio": 78}, 28 * 576 * SEQ, 68.5e9),
    "mimo": (SMALL | {"sliding_window": 100, "use_sliding_window": False}, PLAIN, None),
    "mimo_v2": (
        sizes(2, 512, 8, 2, head_dim=64, v_head_dim=64, sliding_window=100, hybrid_layer_pattern=[0, 1]),
        gqa(1, 2, 64) + gqa(1, 4, 64, 100),
        None,
    ),
    "minicpm": (sizes(40, 2304, 36, 36, 5760, 122_753), gqa(40, 36, 64), 2.72e9),
    "minicpmo": (SMALL, PLAIN, None),
    "minicpmv": (sizes(28, 3584, 28, 4, 18_944, 151_666, vision_config=SIGLIP), gqa(28, 4, 128), 8.1e9),
    "minimax_m1": (LIGHTNING, gqa(4, 2, 64), None),
    "minimax_m3": (M3, PLAIN + 6 * 128 * SEQ, None),
    "minimax_text_01": (LIGHTNING, gqa(4, 2, 64), None),
    "molmo": (sizes(28, 3584, 28, 4, 37_888, 152_064), gqa(28, 4, 128), 8.02e9),
    "nanbeige": (sizes(22, 3072, 48, 8, head_dim=128, num_loops=2), gqa(44, 8, 128), None),
    "nemotron-nas": (
        SMALL
        | {"block_configs": [{"attention": {"n_heads_in_group": 2}}, {"attention": {"no_op": True}}] * 6},
        gqa(6, 4, 64),
        None,
    ),
    "NemotronH_Nano_Omni_Reasoning_V3": ({"llm_config": NEMOTRON_H}, gqa(2, 2, 64), None),
    "NemotronH_Nano_VL_V2": ({"llm_config": NEMOTRON_H}, gqa(2, 2, 64), None),
    "openelm": (
        {"num_transformer_layers": 2, "model_dim": 512, "head_dim": 64}
        | {"num_query_heads": [12, 20], "num_kv_heads": [3, 5]},
        gqa(1, 3 + 5, 64),
        None,
    ),
    "orion": (sizes(40, 5120, 40, 40, 15_360, 84_608), gqa(40, 40, 128), 14.5e9),
    "ouro": (sizes(24, 2048, 16, 16, 5632, 49_152, total_ut_steps=4), gqa(96, 16, 128), 1.43e9),
    "phi3_v": (sizes(32, 3072, 32, 32, 8192, 32_064, sliding_window=100), gqa(32, 32, 96, 100), 4.15e9),
    "phi4mm": (SMALL, PLAIN, None),
    "qwen": (
        {"n_layer": 32, "n_head": 32, "n_embd": 4096, "ffn_hidden_size": 22_016, "vocab_size": 151_936},
        gqa(32, 32, 128),
        7.72e9,
    ),
    "qwen3_asr_thinker": ({"text_config": SMALL | {"model_type": "qwen3_asr_text"}}, gqa(12, 2, 128), None),
    "solar": (SMALL, PLAIN, None),
    "step3_text": (STEP3, gqa(61, 1, 256), 316e9),
    "step3_vl": ({"text_config": STEP3}, gqa(61, 1, 256), None),
}
NESTED = {"deepseek_v41_text", "minimax_m3_text", "qwen3_asr_text"}
ONLY_AS_GGUF = {"arctic", "codeshell", "jais", "plamo", "plamo2", "plamo3", "refact", "xverse"}


@pytest.mark.parametrize("name", CASES)
def test_cache_and_parameters(name):
    keys, cached, parameters = CASES[name]
    model = from_config({"model_type": name, "auto_map": {"AutoConfig": "own.Config"}, **keys}, "test")
    assert cache_size(model, SEQ).kv_bytes == 2 * cached
    assert model.remote_code
    if parameters:
        assert model.weights.parameters == pytest.approx(parameters, rel=0.005)


def test_each_has_a_case_and_names_what_it_was_checked_against():
    remote = {*FAMILIES, *MULTIMODAL} - defaults().keys()
    assert remote - NESTED - ONLY_AS_GGUF == set(CASES)
    assert all(FAMILIES[name].runs_as or FAMILIES[name].read_from for name in remote & FAMILIES.keys())


def test_longcat_lite_has_no_model_type():
    model = from_config({"architectures": ["LongcatFlashNgramForCausalLM"], **LONGCAT}, "test")
    assert cache_size(model, SEQ).kv_bytes == 2 * 28 * 576 * SEQ


def test_ling_2_5_shares_its_name_with_ling_3():
    keys = CASES["bailing_moe_v2_5"][0] | {"model_type": "bailing_hybrid"}
    model = from_config(keys | {"architectures": ["BailingMoeV2_5ForCausalLM"]}, "test")
    assert cache_size(model, SEQ).state_bytes == 70 * 64 * 128 * 128 * 4


MISTRAL = {"dim": 4096, "n_layers": 32, "n_heads": 32, "n_kv_heads": 8, "head_dim": 128, "hidden_dim": 14_336}
PIXTRAL = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "patch_size": 16}
LARGE_3 = {"num_experts": 128, "num_experts_per_tok": 4, "expert_hidden_dim": 4096, "num_shared_experts": 1}


@pytest.mark.parametrize(
    ("params", "cached", "parameters"),
    [
        ({"vocab_size": 32_000}, gqa(32, 8, 128), 7.24e9),
        (
            {"vocab_size": 32_000, "moe": {"num_experts": 8, "num_experts_per_tok": 2}},
            gqa(32, 8, 128),
            46.7e9,
        ),
        (
            {"n_layers": 36, "hidden_dim": 12_288, "sliding_window": [None, 100, 100, 100]},
            gqa(9, 8, 128) + gqa(27, 8, 128, 100),
            8.02e9,
        ),
        ({"dim": 5120, "n_layers": 40, "vision_encoder": PIXTRAL}, gqa(40, 8, 128), 12.68e9),
        (
            {"dim": 7168, "n_layers": 61, "n_heads": 128, "n_kv_heads": 128, "hidden_dim": 16_384, **MLA}
            | {"moe": LARGE_3 | {"first_k_dense_replace": 3}},
            61 * 576 * SEQ,
            673e9,
        ),
    ],
)
def test_mistral_s_params_json(params, cached, parameters):
    model = from_config(MISTRAL | {"vocab_size": 131_072} | params, "test")
    assert cache_size(model, SEQ).kv_bytes == 2 * cached
    assert model.weights.parameters == pytest.approx(parameters, rel=0.005)
