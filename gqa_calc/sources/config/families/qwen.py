"""Alibaba's Qwen, and the multimodal types that others built on it."""

from gqa_calc.errors import InputError
from gqa_calc.layers import Buffer, Indexer, Layer
from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import Family, Gguf
from gqa_calc.sources.config.layout import sparse_where_full, standard
from gqa_calc.sources.config.modules import Matrix, Module
from gqa_calc.sources.config.parameters import GATED_ATTENTION, Counting, Mlp, gated_mixer
from gqa_calc.sources.config.patterns import RECURRENT, every, sliding_after, where, window
from gqa_calc.sources.config.towers import vision, whisper
from gqa_calc.sources.config.values import Config


def _qwen4(config: Config, family: Family) -> list[Layer]:
    """N-gram embeddings keep a dilated 16-bit window and int64 token ids."""
    layers = standard(sparse_where_full(config, family), family)
    for number in set(config.counts("ple_layer_ids")) & set(range(1, len(layers) + 1)):
        ngram, channels = config.count("ngram_size"), config.count("hc_count") * config.width
        taps = 2 * channels * (config.count("ple_conv_kernel_size") - 1) * ngram
        layers[number - 1] += (Buffer(bytes=taps + 8 * (ngram - 1)),)
    return layers


def _indexer(config: Config) -> Layer:
    """Pooled keys; the pool being filled waits in 16 bits with its rotary cosines and sines."""
    dim, ratio = config.count("indexer_head_dim"), config.count("indexer_compress_ratio")
    share = config.section("rope_parameters").share(
        "partial_rotary_factor", config.share("partial_rotary_factor", 1)
    )
    rotary = int(config.count("head_dim") * share)
    return (Indexer(head_dim=dim, ratio=ratio), Buffer(bytes=2 * ratio * (dim + 2 * rotary)))


def _qwen4_extras(config: Config) -> dict[Module, int]:
    """Two hyper-connections in each layer, and the n-gram tables."""
    mixing = 4 * config.count("hc_lowrank") * config.count("hc_count") * config.width
    counts = {Module(Matrix.ROUTER, index): mixing for index in range(config.layers)}
    for number in set(config.counts("ple_layer_ids")) & set(range(1, config.layers + 1)):
        table = config.count("ngram_vocab_size_base") * (config.optional("ple_embed_dim") or config.width)
        counts[Module(Matrix.EMBEDDING, number - 1)] = table
    return counts


def _halved(config: Config, index: int) -> Mlp:
    """The stated width is that of the gate and the up-projection together."""
    return Mlp(config.count("intermediate_size", "ffn_hidden_size") // 2)


def _qwen_vl_is_uncounted(config: Config) -> dict[Module, int]:
    if config.get("visual"):
        raise InputError("the vision tower is not one that gqa-calc can count.")
    return {}


def _dots_ocr_tower(outer: Config, text: int) -> int:
    usual = {"embed_dim": 1536, "intermediate_size": 4224, "num_hidden_layers": 42, "patch_size": 14}
    return vision(towers.merger, 3)(Config(outer.given, {"vision_config": usual}), text)


_DELTA_NET = every(4, "full_attention_interval", rest=RECURRENT)
_OLD_SPELLINGS = {"n_layer": "num_hidden_layers", "n_head": "num_attention_heads", "n_embd": "hidden_size"}
_MERGER, _GATED_MERGER = vision(towers.merger), vision(towers.merger, 3)

FAMILIES = [
    Family(
        "qwen",
        weights=Counting(mlp=_halved, extra=_qwen_vl_is_uncounted),
        gguf=Gguf("qwen"),
        declares={"aliases": _OLD_SPELLINGS},
        read_from="llama.cpp: qwen.cpp",
    ),
    Family(
        "qwen2",
        sliding_after,
        towers={
            "qwen2_audio": whisper(towers.linear),
            "audioflamingo3": whisper(towers.mlp),
            "internvl internvl_chat h2ovl_chat skywork_chat NVLM_D interns1": vision(towers.shuffled_mlp),
            "dots_ocr": _dots_ocr_tower,
            "video_llama_3": vision(towers.mlp),
            "fast_vlm got_ocr2 ovis ovis2": None,
        },
        gguf=Gguf("qwen2"),
    ),
    Family(
        "qwen2_moe",
        where(lambda c, i: not window(c) or i % 2 or i >= (c.optional("max_window_layers") or 0)),
        gguf=Gguf("qwen2moe"),
    ),
    Family(
        "qwen2_vl_text qwen2_5_vl_text qwen2_5_omni_text",
        sliding_after,
        towers={
            "qwen2_vl": _MERGER,
            "qwen2_5_vl": _GATED_MERGER,
            "qwen2_5_omni_thinker": vision(towers.merger, 3, beside=whisper(towers.linear)),
        },
        gguf=Gguf("qwen2vl"),
    ),
    Family(
        "qwen3",
        sliding_after,
        towers={
            "qwen3_asr qwen3_asr_thinker": whisper(lambda tower, text: tower * (tower + text)),
            "lighton_ocr": vision(lambda tower, text: 4 * tower**2 + towers.mlp(tower, text), 3),
            "llava_onevision1_5": _MERGER,
            "qianfan_ocr": vision(towers.shuffled_mlp),
            "moss_transcribe_diarize ovis2_5": None,
        },
        gguf=Gguf("qwen3"),
    ),
    Family("qwen3_asr_text", sliding_after, runs_as="qwen3"),
    Family(
        "qwen3_moe qwen3_omni_moe_text",
        towers={"qwen3_omni_moe_thinker": vision(towers.merger, beside=whisper(towers.mlp))},
        gguf=Gguf("qwen3moe"),
    ),
    Family("qwen3_vl_text", towers={"qwen3_vl cosmos3_omni": _MERGER}, gguf=Gguf("qwen3vl")),
    Family("qwen3_vl_moe_text", towers={"qwen3_vl_moe": _MERGER}, gguf=Gguf("qwen3vlmoe")),
    Family(
        "qwen3_next",
        _DELTA_NET,
        state=parts.delta_net,
        weights=GATED_ATTENTION,
        gguf=Gguf("qwen3next", mixer="delta_net"),
        declares={"num_nextn_predict_layers": 1},  # its checkpoints have one, and do not say so
    ),
    Family(
        "qwen3_5_text",
        _DELTA_NET,
        state=parts.delta_net,
        weights=GATED_ATTENTION,
        towers={"qwen3_5": _MERGER, "minicpm_ocr minicpmv4_6 minicpmv4_7": None},
        gguf=Gguf("qwen35", mixer="delta_net"),
    ),
    Family(
        "qwen3_5_moe_text",
        _DELTA_NET,
        state=parts.delta_net,
        weights=GATED_ATTENTION,
        towers={"qwen3_5_moe": _MERGER},
        gguf=Gguf("qwen35moe", mixer="delta_net"),
    ),
    Family(
        "qwen4_exp_text qwen4_moe_text qwen4_text",
        _DELTA_NET,
        state=parts.delta_net,
        indexer=_indexer,
        layout=_qwen4,
        weights=Counting(mixer=gated_mixer, extra=_qwen4_extras),
        towers={"qwen4_exp qwen4_moe qwen4": _MERGER},
        gguf=Gguf("qwen4exp", mixer="delta_net"),
    ),
]
