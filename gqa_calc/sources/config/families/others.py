"""Makers of one or two families."""

from collections.abc import Callable
from dataclasses import replace

from gqa_calc.layers import Layer
from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import LLAMA_KEYS, QWEN_KEYS, Family, Gguf, Keys
from gqa_calc.sources.config.layout import layer_types, looped, sliding_keys, sourced, standard, with_keys
from gqa_calc.sources.config.parameters import GATED_ATTENTION, LOOPED, UNGATED
from gqa_calc.sources.config.patterns import (
    FULL,
    INDEXED,
    SLIDING,
    cycle,
    every,
    has_rope,
    sliding_after,
    uniform,
    where,
    window,
)
from gqa_calc.sources.config.towers import vision
from gqa_calc.sources.config.values import Config, at


def _exaone(config: Config) -> list[str]:
    """`sliding_window_pattern` is a period, or letters such as LLLG for local and global."""
    letters = config.get("sliding_window_pattern")
    if not window(config):
        return uniform(config)
    if isinstance(letters, str) and set(letters) == {"L", "G"}:
        return cycle(*(SLIDING if letter == "L" else FULL for letter in letters))(config)
    return every(4, "sliding_window_pattern")(config)


def _heads_by_layer(config: Config, name: str, index: int) -> Keys:
    key = "num_attention_heads_per_layer"
    return {"num_attention_heads": at(listed, index, key)} if (listed := config.counts(key)) else {}


def _dots3(config: Config, family: Family) -> list[Layer]:
    """Latent attention throughout: sparse in the global layers, and wider in the sliding ones."""
    sliding, sparse = (config.get(key, True) for key in ("use_sliding_window", "use_dsa"))
    default = where(lambda _, i: not sliding or i < 2 or i % 4 == 1)
    names = layer_types(config, replace(family, pattern=default))
    if config.get("use_dsa") is not None or config.get("per_layer_config") is None:
        names = [name if name == SLIDING else INDEXED if sparse else FULL for name in names]
    window = config.optional("sliding_window", "sliding_window_size") or 512
    rope = config.optional("swa_qk_rope_head_dim")
    rope = rope or config.count("swa_head_dim") - config.count("swa_qk_nope_head_dim")
    return with_keys(config, family, layer_types=names, sliding_window=window, swa_qk_rope_head_dim=rope)


def _kolibri_sparse(config: Config, family: Family) -> list[Layer]:
    """The sparse layers summarise the keys that they already hold, and some share a cache."""
    sources = config.counts("kv_source_layers")
    if config.get("kv_source_layers") is None:
        sources = list(range(config.layers))
        sparse = [i for i, name in enumerate(layer_types(config, family)) if name == INDEXED]
        for index, source in zip(sparse, (0, 0, 0, 3, 4, 5, 5, 5, 5, 0), strict=False):
            sources[index] = sparse[source]
    return sourced(config.override({"kv_source_layers": sources}), family)


def _hrm(config: Config, family: Family) -> list[Layer]:
    """A stack runs once for each cycle, and each run has a cache of its own."""
    stack = config.optional("num_layers_per_stack") or config.layers
    return with_keys(
        config, family, num_hidden_layers=stack * config.count("H_cycles") * (config.count("L_cycles") + 1)
    )


def _looping(key: str) -> Callable[[Config, Family], list[Layer]]:
    return lambda config, family: looped(standard(config, family), config.count(key))


def _loop_coder(config: Config, family: Family) -> list[Layer]:
    """A later pass reads the first one's cache, and keeps a short window of its own."""
    first, size = standard(config, family), config.count("loop_window_size")
    later: list[Layer] = [
        (replace(parts.attention(config), shared=True), parts.attention(config, size))
    ] * len(first)
    return first + looped(later, config.count("loop_num") - 1) if config.count("loop_num") > 1 else first


_DOTS3_SLIDING = {"num_attention_heads": 64, "kv_lora_rank": 1024, "head_dim": 256, "qk_nope_head_dim": 192}

FAMILIES = [
    # OpenAI
    Family("gpt_oss", every(2), gguf=Gguf("gpt-oss", period=2)),
    # LG and Naver
    Family("exaone", gguf=Gguf("exaone")),
    Family("exaone4", _exaone, towers={"exaone4_5": None}, gguf=Gguf("exaone4", period=4)),
    Family("exaone_moe", _exaone, gguf=Gguf("exaone-moe", period=4)),
    Family("hyperclovax", towers={"hyperclovax_vision_v2": vision(towers.merger, 3)}),
    # Baidu
    Family("ernie4_5_vl_moe_text", weights=None, towers={"ernie4_5_vl_moe": None}),
    Family("paddleocr_vl_text", towers={"paddleocr_vl": vision(towers.merger)}, gguf=Gguf("paddleocr")),
    # RedNote
    Family("dots1", sliding_after, gguf=Gguf("dots1")),
    Family(
        "dots3_note_text",
        indexer=parts.indexer,
        per_layer=sliding_keys,
        layout=_dots3,
        weights=None,
        towers={"dots3_note": None},
        declares={f"swa_{key}": value for key, value in _DOTS3_SLIDING.items()},
    ),
    # Shanghai AI Laboratory
    Family("internlm2", gguf=Gguf("internlm2"), declares=LLAMA_KEYS, read_from="vLLM: internlm2.py"),
    Family("internlm3"),
    # Stacks that run several times
    Family("hrm_text", layout=_hrm, weights=None),
    Family(
        "iquestloopcoder",
        layout=_loop_coder,
        weights=LOOPED,
        declares=LLAMA_KEYS | {"head_dim": None, "loop_num": 2, "loop_window_size": 64},
        read_from="vLLM: iquest_loopcoder.py",
    ),
    Family(
        "nanbeige",
        layout=_looping("num_loops"),
        gguf=Gguf("nanbeige"),
        weights=LOOPED,
        declares=LLAMA_KEYS | {"head_dim": None, "num_loops": 1},
        read_from="llama.cpp: nanbeige.cpp",
    ),
    Family(
        "ouro",
        sliding_after,
        layout=_looping("total_ut_steps"),
        weights=LOOPED,
        declares=QWEN_KEYS,
        read_from="vLLM up to 0.26: ouro.py",
    ),
    # The rest
    Family(
        "afmoe", every(4, "global_attn_every_n_layers"), weights=GATED_ATTENTION, gguf=Gguf("afmoe", period=4)
    ),
    Family("apertus1p5_text", weights=UNGATED, towers={"apertus1p5": None}),
    Family("aria_text", towers={"aria": None}),
    Family("axk2", cycle(INDEXED), indexer=parts.indexer, weights=None),
    Family("beam", where(lambda c, i: i % 6 == 5 or i == c.layers - 1), gguf=Gguf("beam", period=0)),
    Family("cwm", cycle(FULL, SLIDING, SLIDING, SLIDING)),
    Family("ergo", every(4, "global_attention_every_n_layers"), weights=UNGATED),
    Family(
        "flint",
        where(lambda c, i: i < 2 or i % 4 == 1 or i == c.layers - 1),
        weights=None,
        gguf=Gguf("flint", period=0),
    ),
    Family("kolibri1", every(5), gguf=Gguf("kolibri1", period=0)),
    Family("kolibri1_1", every(5, nth=INDEXED), indexer=lambda _: (), layout=_kolibri_sparse, weights=None),
    Family("laguna", cycle(FULL), per_layer=_heads_by_layer, gguf=Gguf("laguna", period=4, full_first=True)),
    Family("mellum", cycle(FULL), gguf=Gguf("mellum", period=4)),
    Family("smollm3", where(lambda c, i: not window(c) or has_rope(c, i)), gguf=Gguf("smollm3")),
    Family("solar", declares=LLAMA_KEYS | {"head_dim": None}, read_from="vLLM: solar.py"),
]
