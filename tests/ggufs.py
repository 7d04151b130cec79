"""Small GGUF files, written with the `gguf` package: one cache geometry for each kind of architecture."""

import tempfile
from math import prod
from pathlib import Path

import gguf
import numpy as np

from tests.hub_mock import Blob

_COMMON = {
    "block_count": 8,
    "context_length": 32768,
    "embedding_length": 64,
    "feed_forward_length": 32,
    "vocab_size": 32,
    "attention.head_count": 4,
    "attention.head_count_kv": 2,
    "attention.key_length": 64,
    "attention.value_length": 64,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "attention.layer_norm_epsilon": 1e-6,
}
_WINDOW = {"attention.sliding_window": 600}
_EXPERTS = {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": 32}
_MAMBA = {"ssm.conv_kernel": 4, "ssm.inner_size": 128, "ssm.state_size": 512, "ssm.time_step_rank": 4}
_MAMBA2 = {**_MAMBA, "ssm.group_count": 2}
_DELTA_NET = {**_MAMBA2, "ssm.state_size": 128, "ssm.inner_size": 512}
_SOME_ATTEND = {"attention.head_count_kv": [0, 0, 2, 0, 0, 0, 2, 0]}
_SLIDES = [True, True, False, True, True, False, True, False]
_LATENT = {
    "attention.head_count_kv": 1,
    "attention.key_length": 576,
    "attention.value_length": 512,
    "attention.key_length_mla": 192,
    "attention.value_length_mla": 128,
    "attention.kv_lora_rank": 512,
    "attention.q_lora_rank": 32,
    "rope.dimension_count": 64,
    "leading_dense_block_count": 1,
    "expert_shared_count": 1,
    **_EXPERTS,
}

GEOMETRIES = {
    "llama": _WINDOW,
    "qwen3": {"attention.key_length": 128, "attention.value_length": 128},
    "phi3": {**_WINDOW, "embedding_length": 256},
    "gemma2": _WINDOW,
    "gemma3": _WINDOW,
    "gemma4": {
        **_WINDOW,
        "attention.sliding_window_pattern": _SLIDES,
        "attention.head_count_kv": [2 if slides else 1 for slides in _SLIDES],
        "attention.key_length": 128,
        "attention.value_length": 128,
        "attention.key_length_swa": 64,
        "attention.value_length_swa": 64,
        "attention.shared_kv_layers": 2,
        "embedding_length_per_layer_input": 0,
    },
    "cohere2": {**_WINDOW, "embedding_length": 256, "logit_scale": 1.0},
    "olmo2": {**_WINDOW, "embedding_length": 256},
    "gpt-oss": {**_WINDOW, **_EXPERTS},
    "llama4": {**_EXPERTS, "interleave_moe_layer_step": 1},
    "glm4": {"nextn_predict_layers": 1},
    "deepseek2": _LATENT,
    "mamba": {**_MAMBA, "attention.head_count": 0, "attention.head_count_kv": 0},
    "jamba": {**_MAMBA, **_SOME_ATTEND},
    "granitehybrid": {**_MAMBA2, **_SOME_ATTEND},
    "nemotron_h": {**_MAMBA2, **_SOME_ATTEND, "feed_forward_length": [0, 32, 0, 32, 0, 32, 0, 0]},
    "falcon-h1": _MAMBA2,
    "lfm2": {**_SOME_ATTEND, "embedding_length": 2048, "shortconv.l_cache": 3},
    "qwen3next": {**_DELTA_NET, **_EXPERTS},
    "qwen35": {**_DELTA_NET, "rope.dimension_sections": [11, 11, 10, 0]},
}

_INDEXER = {
    "attention.indexer.head_count": 2,
    "attention.indexer.key_length": 128,
    "attention.indexer.top_k": 64,
}
_SHARED = {
    **_EXPERTS,
    "expert_shared_count": 1,
    "expert_shared_feed_forward_length": 32,
    "expert_gating_func": 2,
    "expert_weights_norm": True,
    "expert_weights_scale": 1.0,
    "leading_dense_block_count": 1,
}
_LISTED = {**_WINDOW, "attention.sliding_window_pattern": _SLIDES}
_KDA = {
    **_LATENT,
    **_SHARED,
    "ssm.conv_kernel": 4,
    "kda.head_dim": 128,
    "attention.head_count_kv": [0, 0, 1, 0, 0, 0, 1, 0],
}
NEWER_GEOMETRIES = {
    "cohere2moe": {**_WINDOW, **_SHARED, "logit_scale": 1.0, "block_count": 9},
    "laguna": {**_WINDOW, **_SHARED, "block_count": 9},
    "muse-glimmer": {**_WINDOW, "logit_scale": 1.0, "block_count": 9},
    "exaone-moe": {**_LISTED, **_SHARED},
    "granite_swa": {**_LISTED, "logit_scale": 1.0},
    "nanbeige": {"num_loops": 2},
    "mellum": {**_WINDOW, **_EXPERTS},
    "kolibri1": {**_LISTED, **_SHARED},
    "beam": {**_LISTED, **_SHARED},
    "flint": {**_LISTED, **_SHARED, "attention.rope_pattern": _SLIDES},
    "hy_v3": {**_SHARED, "nextn_predict_layers": 1},
    "lfm3": {
        "rope.freq_base_swa": 1e4,
        **_LISTED,
        "attention.head_count_kv": [0, 2, 2, 0, 0, 0, 2, 0],
        "embedding_length": 2048,
        "shortconv.l_cache": 3,
    },
    "minimax-m3": {
        **_SHARED,
        **_INDEXER,
        "attention.indexer.block_size": 32,
        "attention.indexer.local_blocks": 1,
    },
    "glm-dsa": {**_LATENT, **_INDEXER, "context_length": 2**20},
    "hy_v4": {
        "hyper_connection.count": 2,
        "hyper_connection.epsilon": 1e-6,
        "hyper_connection.magnitude": 2.0,
        **_LATENT,
        **_INDEXER,
        "attention.indexer.types": _SLIDES,
    },
    "mistral-large4": {
        **_SHARED,
        **_LATENT,
        **_INDEXER,
        "attention.indexer.types": _SLIDES,
        "attention.rope_pattern": [True] * 6 + [False] * 2,
        "attention.kv_source_map": [0, 1, 1, 3, 4, 4, 6, 7],
    },
    "kimi-k3": {
        **_KDA,
        "attn_res.block_size": 4,
        "activation.situ_beta": 1.0,
        "activation.situ_linear_beta": 1.0,
    },
    "bailingmoe3": {**_KDA, "kda.gate_lower_bound": -5.0},
}

# Compressed and pooled caches, as wide as DeepSeek-V4-Flash, GLM-5.3-Flash and Qwen3.8-Flash-Next
_WIDE = {
    **_SHARED,
    "context_length": 2**20,
    "embedding_length": 4096,
    "expert_count": 16,
    "expert_feed_forward_length": 2048,
    "attention.head_count": 64,
    "attention.indexer.key_length": 128,
    "hyper_connection.count": 4,
    "hyper_connection.sinkhorn_iterations": 20,
    "hyper_connection.epsilon": 1e-6,
}
WIDE_GEOMETRIES = {
    "deepseek4": {
        **_WIDE,
        "expert_used_count": 6,
        "expert_gating_func": 4,
        "swiglu_clamp_exp": 10.0,
        "hash_layer_count": 0,
        "rope.dimension_count": 64,
        "attention.head_count_kv": 1,
        "attention.key_length": 512,
        "attention.value_length": 512,
        "attention.q_lora_rank": 1024,
        "attention.output_group_count": 8,
        "attention.output_lora_rank": 1024,
        "attention.sliding_window": 128,
        "attention.compress_rope_freq_base": 1.6e5,
        "attention.compress_ratios": [0, 0, 4, 128, 4, 128, 4, 128],
        "attention.indexer.head_count": 64,
        "attention.indexer.top_k": 512,
    },
    "glm5-next": {
        **_WIDE,
        "feed_forward_length": 12288,
        "expert_used_count": 8,
        "rope.dimension_count": 0,
        "ssm.conv_kernel": 4,
        "kda.head_dim": 128,
        "attention.head_count_kv": [0, 0, 0, 1] * 2,
        "attention.key_length": 512,
        "attention.value_length": 512,
        "attention.key_length_mla": 256,
        "attention.value_length_mla": 256,
        "attention.kv_lora_rank": 512,
        "attention.q_lora_rank": 1536,
        "attention.indexer.head_count": 32,
        "attention.indexer.top_k": 2048,
        "attention.indexer.kpool": 4,
    },
    "qwen4exp": {
        **_WIDE,
        "embedding_length": 2560,
        "expert_used_count": 10,
        "expert_feed_forward_length": 640,
        "expert_shared_feed_forward_length": 640,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": 128,
        "ssm.group_count": 16,
        "ssm.time_step_rank": 48,
        "ssm.inner_size": 6144,
        "hyper_connection.low_rank": 320,
        "attention.head_count": 24,
        "attention.key_length": 256,
        "attention.value_length": 256,
        "attention.compress_ratios": [0, 0, 0, 4] * 2,
        "attention.indexer.head_count": 4,
        "attention.indexer.top_k": 2048,
        "embedding_length_per_layer_input": 1280,
        "ple.layers": [1],
        "ple.ngram_size": 3,
        "ple.conv_kernel": 4,
        "ple.heads_per_ngram": 1,
        "ple.eos_token_id": 1,
        "ple.layer_multipliers": np.array([3, 5, 7], np.uint64),
        "ple.head_offsets": np.array([0, 11], np.uint64),
        "ple.head_vocab_sizes": np.array([11, 13], np.uint64),
    },
}
ALL_GEOMETRIES = GEOMETRIES | NEWER_GEOMETRIES | WIDE_GEOMETRIES


def write_gguf(path, architecture="llama", changes=None, *, tensors=None, tokens=None, **options):
    """`tensors` maps names to shapes. `options` go to the writer."""
    writer = _writer(path, architecture, changes, tokens, **options)
    for name, shape in (tensors or {}).items():
        writer.add_tensor(name, np.zeros(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def llama_tensors(layers=8, width=256, units=512, kv_width=128, vocab=512, experts=0):
    """The names and shapes that llama.cpp gives a Llama, or with `experts` a Mixtral."""
    each, routed = ((experts,), "_exps") if experts else ((), "")
    in_layer = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        f"ffn_gate{routed}": (*each, units, width),
        f"ffn_up{routed}": (*each, units, width),
        f"ffn_down{routed}": (*each, width, units),
    } | ({"ffn_gate_inp": (experts, width)} if experts else {})
    shapes = {"token_embd": (vocab, width), "output_norm": (width,), "output": (vocab, width)}
    shapes |= {f"blk.{index}.{name}": shape for index in range(layers) for name, shape in in_layer.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def gguf_blob(tensor_type, architecture="llama", changes=None, *, tensors=None, tokens=None):
    """A file of any size for the hub mock, with every matrix in one type. Its data are never made."""
    with tempfile.TemporaryDirectory() as folder:
        writer = _writer(Path(folder, "m.gguf"), architecture, changes, tokens)
        data_bytes = 0
        for name, shape in (tensors or llama_tensors()).items():
            is_matrix = len(shape) > 1 and "gate_inp" not in name
            kind = gguf.GGMLQuantizationType[tensor_type if is_matrix else "F32"]
            values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
            size = prod(shape) // values * block_bytes
            writer.add_tensor_info(name, shape, np.dtype(np.float32), size, raw_dtype=kind)
            data_bytes += writer.ggml_pad(size, 32)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        head = Path(folder, "m.gguf").read_bytes()
    return Blob(head, writer.ggml_pad(len(head), 32) + data_bytes)


SHAPES = {  # layers, width, query heads, KV heads, MLP units, vocabulary, experts
    "llama3-8b": (32, 4096, 32, 8, 14336, 128256, 0),
    "llama2-70b": (80, 8192, 64, 8, 28672, 32000, 0),
    "mha": (40, 5120, 40, 40, 13824, 32000, 0),
    "smollm2": (30, 576, 9, 3, 1536, 49152, 0),
    "mixtral": (32, 4096, 32, 8, 14336, 32000, 8),
    "ragged-experts": (27, 2048, 16, 16, 1408, 102400, 6),
}


def shaped_blob(shape):
    """A 16-bit Llama of a real model's shape. SmolLM2 ties its head."""
    layers, width, heads, kv_heads, units, vocab, experts = SHAPES[shape]
    tensors = llama_tensors(layers, width, units, width // heads * kv_heads, vocab, experts)
    if shape == "smollm2":
        del tensors["output.weight"]
    keys = {
        "block_count": layers,
        "embedding_length": width,
        "feed_forward_length": units,
        "vocab_size": vocab,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": None,
        "attention.value_length": None,
        "expert_count": experts,
        "expert_used_count": 2 if experts else 0,
    }
    return gguf_blob("F16", changes=keys, tensors=tensors)


def _writer(path, architecture, changes, tokens, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_tokenizer_model("none")
    if tokens:
        writer.add_token_list(tokens)
        writer.add_token_merges(tokens)
    adders = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        list: writer.add_array,
        np.ndarray: lambda key, values: writer.add_key_value(
            key, values.tolist(), gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.UINT64
        ),
    }
    for key, value in (_COMMON | ALL_GEOMETRIES.get(architecture, {}) | (changes or {})).items():
        if value is not None:
            adders[type(value)](f"{architecture}.{key}", value)
    return writer
