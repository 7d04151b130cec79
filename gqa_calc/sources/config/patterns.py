"""Which type each layer has, where a config has no `layer_types` list to say so."""

from collections.abc import Callable

from gqa_calc.sources.config.values import Config, at

Pattern = Callable[[Config], list[str]]

FULL, SLIDING, CHUNKED = "full_attention", "sliding_attention", "chunked_attention"
INDEXED, RECURRENT, NO_CACHE = "indexed_attention", "linear_attention", "mlp"
HYBRID, HYBRID_SLIDING = "hybrid", "hybrid_sliding"

SYNONYMS = {
    "attention": FULL,
    "conv": RECURRENT,
    "mamba": RECURRENT,
    "moe": NO_CACHE,
    "deepseek_sparse_attention": INDEXED,
    "minimax_m3_sparse": INDEXED,
    "qwen_sparse_attention": INDEXED,
}


def by_index(choose: Callable[[Config, int], str]) -> Pattern:
    return lambda config: [choose(config, index) for index in range(config.layers)]


def cycle(*types: str) -> Pattern:
    return by_index(lambda _, index: types[index % len(types)])


def every(period: int, key: str = "", *, rest: str = SLIDING, nth: str = FULL) -> Pattern:
    """The last layer of each period is `nth`; `key`, if the config has it, gives the period."""
    return by_index(lambda c, i: rest if (i + 1) % (c.optional(key) or period) else nth)


def where(is_full: Callable[[Config, int], object], rest: str = SLIDING) -> Pattern:
    return by_index(lambda config, index: FULL if is_full(config, index) else rest)


def window(config: Config) -> int | None:
    """The sliding window, unless the type's code has none or `use_sliding_window` turns it off."""
    switched_off = config.declares("use_sliding_window") and not config.flag("use_sliding_window")
    return (
        config.optional("sliding_window") if config.declares("sliding_window") and not switched_off else None
    )


def uniform(config: Config) -> list[str]:
    return [SLIDING if window(config) else FULL] * config.layers


def has_rope(config: Config, index: int) -> bool:
    if listed := config.counts("no_rope_layers"):  # despite the name, 1 marks a layer with RoPE
        return bool(at(listed, index, "no_rope_layers"))
    return bool((index + 1) % (config.optional("no_rope_layer_interval") or 4))


# Qwen's rule, which others took over
sliding_after = where(lambda c, i: not window(c) or i < (c.optional("max_window_layers") or 0))
attention_period = where(
    lambda c, i: i % c.count("attn_layer_period") == (c.optional("attn_layer_offset") or 0), RECURRENT
)
