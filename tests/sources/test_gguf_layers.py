import pytest

from gqa_calc import load_model
from gqa_calc.layers import Indexer, Recurrent, Rows
from gqa_calc.sources.config import from_config
from tests.ggufs import NEWER_GEOMETRIES, write_gguf

# What the llama.cpp in llama-cpp-python 0.3.38 logs for these files at -c 4096: MiB of full-length cache,
# then the layers of its sliding cache and of its indexer cache.
LOGGED = {
    "bailingmoe3": (9, 0, 0),
    "beam": (6, 5, 0),
    "cohere2moe": (6, 6, 0),
    "exaone-moe": (6, 5, 0),
    "flint": (6, 5, 0),
    "glm-dsa": (36, 0, 4),
    "granite_swa": (6, 5, 0),
    "hy_v3": (14, 0, 0),
    "hy_v4": (36, 0, 5),
    "kimi-k3": (9, 0, 0),
    "kolibri1": (6, 5, 0),
    "laguna": (6, 6, 0),
    "lfm3": (2, 2, 0),
    "mellum": (4, 6, 0),
    "minimax-m3": (16, 0, 7),
    "mistral-large4": (27, 0, 5),
    "muse-glimmer": (4, 7, 0),
    "nanbeige": (32, 0, 0),
}


def read(architecture, keys=None):
    return load_model(write_gguf("m.gguf", architecture, keys))


@pytest.mark.parametrize("architecture", NEWER_GEOMETRIES)
def test_the_layers_are_those_that_llama_cpp_allocates(architecture):
    parts = [
        part for part in read(architecture).parts.elements() if isinstance(part, Rows) and not part.shared
    ]
    caches = [part for part in parts if not isinstance(part, Indexer)]
    full = [part for part in caches if not part.window]
    values = sum(
        576 if part.kind == "latent" else part.kv_heads * (part.head_dim + part.v_dim) for part in full
    )
    assert (2 * values * 4096 / 2**20, len(caches) - len(full), len(parts) - len(caches)) == LOGGED[
        architecture
    ]


def test_a_list_of_recurrent_layers_beats_the_interval():
    layers = read("qwen35", {"attention.recurrent_layers": [True] * 7 + [False]}).layers
    assert [isinstance(layer[0], Recurrent) for layer in layers] == [True] * 7 + [False]


def test_deepseek_v4_flash_is_its_preset():
    keys = {
        "block_count": 44,
        "nextn_predict_layers": 1,
        "attention.head_count": 64,
        "attention.head_count_kv": 1,
        "attention.key_length": 512,
        "attention.sliding_window": 128,
        "attention.indexer.key_length": 128,
        "attention.indexer.top_k": 512,
        "attention.compress_ratios": [0, 0, *[4, 128] * 20, 4, 0],
    }
    assert read("deepseek4", keys).layers == load_model("deepseek-v4-flash").layers


def test_deepseek_v41_s_layers_read_their_source_s_rows():
    keys = {
        "block_count": 4,
        "attention.key_length": 512,
        "attention.sliding_window": 128,
        "attention.indexer.key_length": 128,
        "attention.indexer.top_k": 512,
        "attention.compress_ratios": [0, 2, 2, 1],
        "attention.kv_source_layers": [1, 3],
        "attention.indexer.source_layers": [1, 3],
    }
    compressed = [layer[1] for layer in read("deepseek41", keys).layers[1:]]
    assert [(part.ratio, part.shared) for part in compressed] == [(2, False), (2, True), (1, False)]


def test_gemma_4_12b_has_one_wide_head_in_its_full_layers():
    slides = [(index + 1) % 6 != 0 for index in range(48)]
    keys = {
        "block_count": 48,
        "attention.head_count": 16,
        "attention.head_count_kv": [8 if each else 1 for each in slides],
        "attention.sliding_window": 1024,
        "attention.sliding_window_pattern": slides,
        "attention.shared_kv_layers": 0,
        **{f"attention.{side}_length": 512 for side in ("key", "value")},
        **{f"attention.{side}_length_swa": 256 for side in ("key", "value")},
    }
    parts = read("gemma4", keys).parts
    assert {(p.kv_heads, p.head_dim, p.window): count for p, count in parts.items()} == {
        (8, 256, 1024): 40,
        (1, 512, None): 8,
    }


def test_glm5_next_and_qwen4_are_read_as_their_configs_are():
    sizes = {"num_hidden_layers": 8, "hidden_size": 2048, "num_attention_heads": 64}
    keys = {"attention.head_count": 64, "embedding_length": 2048, "ssm.conv_kernel": 4}
    keys |= {"attention.indexer.key_length": 128, "attention.indexer.top_k": 2048}
    glm = {
        "attention.head_count_kv": [0, 0, 0, 1] * 2,
        "attention.key_length": 512,
        "attention.key_length_mla": 256,
        "attention.kv_lora_rank": 512,
        "attention.indexer.kpool": 16,
        "kda.head_dim": 128,
    }
    assert (
        read("glm5-next", keys | glm).layers
        == from_config({"model_type": "glm5_next_text", "num_key_value_heads": 64, **sizes}, "").layers
    )
    qwen = {
        "attention.key_length": 256,
        "attention.compress_ratios": [0, 0, 0, 4] * 2,
        "ssm.state_size": 128,
        "ssm.group_count": 16,
        "ssm.time_step_rank": 32,
        "ssm.inner_size": 4096,
        "hyper_connection.count": 4,
        "ple.layers": [1],
        "ple.ngram_size": 3,
        "ple.conv_kernel": 4,
    }
    indexer = {
        "indexer_head_dim": 128,
        "indexer_kv_heads": 1,
        "indexer_budget": 2048,
        "indexer_compress_ratio": 4,
    }
    config = {
        "model_type": "qwen4_exp_text",
        "ple_layer_ids": [2],
        "num_key_value_heads": 2,
        "head_dim": 256,
        **sizes,
        **indexer,
    }
    assert read("qwen4exp", keys | qwen).layers == from_config(config, "").layers
