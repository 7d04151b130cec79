"""A GGUF file as a Model. The architectures and their fixed layouts are llama.cpp's, as of build 9222."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from gqa_calc.errors import InputError, quoted
from gqa_calc.layers import Attention, Indexer, Latent, Layer, Recurrent
from gqa_calc.model import Model, layer_count
from gqa_calc.sources.config.patterns import at
from gqa_calc.sources.config.values import Config
from gqa_calc.sources.files import reading
from gqa_calc.sources.gguf_header import Header, Skipped, read_header
from gqa_calc.weights import Piece, Role, Weights

MAX_SPLITS = 1000


class Architecture(NamedTuple):
    family: str  # the same model's type in transformers
    period: int | None = None  # every such layer is full and the others slide; 0 where the file lists them
    window: int | None = None  # where the file need not state it
    mixer: Literal["mamba", "mamba2", "delta_net", "kda", "convolution"] | None = None
    predicts: bool = False  # `block_count` includes multi-token prediction layers, which hold nothing


_SAME_NAME = """
    apertus arcee arctic baichuan bailingmoe bitnet bloom chameleon chatglm codeshell dbrx deepseek dots1
    ernie4_5 exaone falcon gemma glm4 gpt2 granite granitemoe internlm2 jais jais2 llama minicpm minicpm3
    mpt nemotron olmo olmoe openelm orion phi3 phimoe plamo qwen qwen2 qwen3 refact seed_oss smollm3
    stablelm starcoder2 xverse
"""
_RENAMED = {
    "command-r": "cohere", "deci": "nemotron-nas", "deepseek2": "deepseek_v3", "deepseek32": "deepseek_v32",
    "ernie4_5-moe": "ernie4_5_moe", "gptneox": "gpt_neox", "hunyuan-dense": "hunyuan_v1_dense",
    "hunyuan-moe": "hunyuan_v1_moe", "minimax-m2": "minimax_m2", "mistral3": "ministral3",
    "mistral4": "mistral4", "phi2": "phi", "qwen2moe": "qwen2_moe", "qwen2vl": "qwen2_vl_text",
    "qwen3moe": "qwen3_moe", "qwen3vl": "qwen3_vl_text", "qwen3vlmoe": "qwen3_vl_moe_text",
    "starcoder": "gpt_bigcode",
}  # fmt: skip
ARCHITECTURES = {
    **{name: Architecture(name) for name in _SAME_NAME.split()},
    **{name: Architecture(family) for name, family in _RENAMED.items()},
    "glm4": Architecture("glm4", predicts=True),
    "glm4moe": Architecture("glm4_moe", predicts=True),
    "glm-dsa": Architecture("glm_moe_dsa", predicts=True),
    "bailingmoe2": Architecture("bailing_moe", predicts=True),
    "afmoe": Architecture("afmoe", 4),
    "cohere2": Architecture("cohere2", 4),
    "exaone4": Architecture("exaone4", 4),
    "gemma2": Architecture("gemma2", 2, 4096),
    "gemma3": Architecture("gemma3_text", 6),
    "gemma3n": Architecture("gemma3n_text", 5),
    "gemma4": Architecture("gemma4_text", 0),
    "gpt-oss": Architecture("gpt_oss", 2),
    "llama4": Architecture("llama4_text", 4, 8192),
    "mimo2": Architecture("mimo_v2_flash", 0, predicts=True),
    "olmo2": Architecture("olmo3", 4),
    "plamo3": Architecture("plamo3", 8),
    "step35": Architecture("step3p5", 0),
    "falcon-h1": Architecture("falcon_h1", mixer="mamba2"),
    "granitehybrid": Architecture("granitemoehybrid", mixer="mamba2"),
    "jamba": Architecture("jamba", mixer="mamba"),
    "kimi-linear": Architecture("kimi_linear", mixer="kda"),
    "lfm2": Architecture("lfm2", mixer="convolution"),
    "lfm2moe": Architecture("lfm2_moe", mixer="convolution"),
    "mamba": Architecture("mamba", mixer="mamba"),
    "mamba2": Architecture("mamba2", mixer="mamba2"),
    "nemotron_h": Architecture("nemotron_h", mixer="mamba2"),
    "nemotron_h_moe": Architecture("nemotron_h", mixer="mamba2"),
    "plamo2": Architecture("plamo2", mixer="mamba"),
    "qwen35": Architecture("qwen3_5_text", mixer="delta_net", predicts=True),
    "qwen35moe": Architecture("qwen3_5_moe_text", mixer="delta_net", predicts=True),
    "qwen3next": Architecture("qwen3_next", mixer="delta_net"),
}


def read_gguf(path: Path, *, assume_plain: bool = False) -> Model:
    first, *others = _splits(path)
    headers = [_header(each) for each in (first, *others)]
    keys = headers[0].keys
    with reading(first):
        name = keys.get("general.architecture")
        arch = ARCHITECTURES.get(str(name))
        if arch is None and not assume_plain:
            raise InputError(
                f"the architecture {quoted(name)} is not one that gqa-calc has checked. Give the model's"
                " config.json or hub id instead, or pass --assume-plain for the plain formula."
            )
        if keys.get("split.count", 0) not in (0, len(headers)):
            raise InputError(
                "this is one of several splits; keep their names, such as NAME-00001-of-00003.gguf."
            )
        config = Config({key.removeprefix(f"{name}."): value for key, value in keys.items()})
        tokens = keys.get("tokenizer.ggml.tokens")
        return Model(
            name=str(keys.get("general.name") or first.stem),
            layers=_layers(config, arch or Architecture("")),
            max_seq=config.optional("context_length"),
            family=arch.family if arch else None,
            hidden_size=config.optional("embedding_length"),
            vocab_size=(tokens.length if isinstance(tokens, Skipped) else 0) or config.optional("vocab_size"),
            weights=_weights(config, headers, _layers(config, arch or Architecture(""))),
            source=str(first),
            notes=() if arch else ("Assumed plain: the architecture's own layout has not been checked.",),
        )


def _header(path: Path) -> Header:
    with reading(path):
        return read_header(path)


def _splits(path: Path) -> list[Path]:
    match = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name)
    if not match or not 0 < int(match[2]) <= MAX_SPLITS:
        return [path]
    return [path.with_name(f"{match[1]}-{n + 1:05}-of-{match[2]}.gguf") for n in range(int(match[2]))]


def _by_layer(config: Config, key: str, index: int) -> int | None:
    """A key that is one number or one for each layer; None where it is absent."""
    value = config.get(key)
    if isinstance(value, list):
        return at([int(each) for each in value if isinstance(each, int)], index, key)
    return None if value is None else config.optional(key) or 0


def _layers(config: Config, arch: Architecture) -> tuple[Layer, ...]:
    predicting = config.optional("nextn_predict_layers") or 0
    if predicting and not arch.predicts:
        raise InputError(
            "nextn_predict_layers has not been checked for this architecture; give its config.json."
        )
    count = layer_count(config.count("block_count") - predicting)
    sharing = config.optional("attention.shared_kv_layers") or 0
    own = 20 if arch.family == "gemma3n_text" else count - sharing
    return tuple(_layer(config, arch, index, shared=index >= own) for index in range(count))


def _layer(config: Config, arch: Architecture, index: int, *, shared: bool) -> Layer:
    heads = _by_layer(config, "attention.head_count", index) or 0
    kv_heads = _by_layer(config, "attention.head_count_kv", index)
    kv_heads = heads if kv_heads is None else kv_heads
    if arch.mixer == "delta_net" and (index + 1) % (config.optional("full_attention_interval") or 4):
        kv_heads = 0
    if not kv_heads:
        is_mlp = arch.family == "nemotron_h" and _by_layer(config, "feed_forward_length", index)
        return () if is_mlp else _state(config, arch, heads)
    if config.optional("attention.key_length_mla"):
        rank = config.count("attention.kv_lora_rank")
        rope = config.count("attention.key_length") - rank
        latent = Latent(
            query_heads=heads,
            latent_dim=rank,
            rope_dim=rope,
            top_k=config.optional("attention.indexer.top_k"),
        )
        index_dim = config.optional("attention.indexer.key_length")
        return (latent, Indexer(head_dim=index_dim)) if index_dim else (latent,)
    window = _window(config, arch, index)
    key_dim, value_dim = (
        config.optional(*[f"attention.{side}_length_swa"] * bool(window), f"attention.{side}_length")
        or config.count("embedding_length") // (_by_layer(config, "attention.head_count", 0) or heads or 1)
        for side in ("key", "value")
    )
    part = Attention(
        query_heads=heads,
        kv_heads=kv_heads,
        head_dim=key_dim,
        value_dim=None if value_dim == key_dim else value_dim,
        window=window,
        chunked=bool(window) and arch.family == "llama4_text",
        shared=shared,
    )
    return (part, *_state(config, arch, heads)) if arch.family == "falcon_h1" else (part,)


def _window(config: Config, arch: Architecture, index: int) -> int | None:
    stated = _by_layer(config, "attention.sliding_window", index)
    window = arch.window if stated is None or (stated and arch.family == "llama4_text") else stated
    if arch.family == "exaone4":
        window = (window or 4096) if config.count("block_count") == 64 else None
    if not window or arch.period is None:
        return window if window and arch.family in ("phi3", "lfm2") else None
    key = "attention.sliding_window_pattern"
    if arch.period == 0:
        return window if at([int(bool(each)) for each in config.entries(key)], index, key) else None
    period = arch.period if isinstance(config.get(key, []), list) else config.optional(key)
    return window if not period or (index + 1) % period else None


def _state(config: Config, arch: Architecture, heads: int) -> Layer:
    if arch.mixer is None:
        return ()
    if arch.mixer == "convolution":
        width, kernel = config.count("embedding_length"), config.count("shortconv.l_cache")
        return (Recurrent(mixer=arch.mixer, inner_dim=width, conv_kernel=kernel),)
    if arch.mixer == "kda":
        state, groups = config.count("kda.head_dim"), heads
        inner = heads * state
    else:
        state, groups = config.count("ssm.state_size"), config.optional("ssm.group_count") or 0
        inner = config.count("ssm.inner_size")
    kernel = config.count("ssm.conv_kernel")
    return (Recurrent(mixer=arch.mixer, inner_dim=inner, state_dim=state, groups=groups, conv_kernel=kernel),)


def _weights(config: Config, headers: list[Header], layers: tuple[Layer, ...]) -> Weights | None:
    tensors = [tensor for header in headers for tensor in header.tensors or []]
    total = sum(tensor.values for tensor in tensors)
    if not total or any(header.tensors is None for header in headers):
        return None
    pieces = []
    for tensor in tensors:
        block = re.match(r"blk\.(\d+)\.", tensor.name)
        role = (
            Role.EXPERTS if "_exps" in tensor.name else Role.MLP if "ffn" in tensor.name else Role.ATTENTION
        )
        outside = Role.HEAD if tensor.name == "output.weight" else Role.EMBEDDING
        place = (int(block[1]), role) if block else (None, outside)
        pieces.append(Piece(*place, tensor.values, tensor.size_bytes))
    return Weights.gather(
        pieces,
        layers,
        experts=config.optional("expert_count") or 0,
        active_experts=config.optional("expert_used_count") or 0,
        tied_embeddings=all(tensor.name != "output.weight" for tensor in tensors),
    )
