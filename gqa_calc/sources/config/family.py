"""All that gqa-calc knows about one family of models. The entries are in families/, by maker."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

from gqa_calc.layers import Layer
from gqa_calc.sources.config import patterns
from gqa_calc.sources.config.layout import standard
from gqa_calc.sources.config.parameters import Counting
from gqa_calc.sources.config.towers import Tower
from gqa_calc.sources.config.values import Config, defaults

Keys = Mapping[str, Any]

# What remote code copied from Llama's or Qwen's reads, beside the layers, heads and width
LLAMA_KEYS = dict.fromkeys(["num_key_value_heads"])
QWEN_KEYS = dict.fromkeys(["num_key_value_heads", "head_dim", "sliding_window", "use_sliding_window"])


class Gguf(NamedTuple):
    """An architecture of llama.cpp's, and the layout that its code fixes."""

    names: str
    period: int | None = None  # every such layer is full and the others slide; 0 where the file lists them
    window: int | None = None  # where the file need not state it
    mixer: Literal["mamba", "mamba2", "delta_net", "kda", "convolution"] | None = None
    full_first: bool = False  # the period starts with its full layer


@dataclass(frozen=True)
class Family:
    """`Family(names)` is a plain decoder with a gated MLP, and with a window if its type declares one."""

    names: str  # its model types; a GGUF file is of the first

    # Its layers
    pattern: patterns.Pattern = patterns.uniform
    _: KW_ONLY
    state: Callable[[Config], Layer] | None = None  # what a recurrent layer keeps
    indexer: Callable[[Config], Layer] | None = None  # what a sparse layer keeps beside its rows
    per_layer: Callable[[Config, str, int], Keys] = lambda config, name, index: {}
    layout: Callable[[Config, "Family"], list[Layer]] = standard
    counted_by_list: bool = False  # the list of layer types gives the number of layers
    predictor: Literal["full", "sliding"] | None = "full"  # the attention of its prediction layers

    # Its weights. None is for what has not been counted, and makes `fit` ask for --weights.
    weights: Counting | None = Counting()  # noqa: RUF009 (it is immutable)
    towers: Mapping[str, Tower | None] = field(default_factory=dict)  # the multimodal types built on it

    # Its files
    gguf: Gguf | None = None
    declares: Keys = field(default_factory=dict)  # defaults and aliases beyond transformers'
    ignores: tuple[str, ...] = ()  # keys in published configs that do not shape its cache
    variant: Callable[[Keys], str | None] = lambda keys: None  # another type that goes by the same name
    recognises: Callable[[Keys], Keys | None] = lambda keys: None  # a file without a model_type, as a config
    own_tokenizer: bool = False  # the tokenizer is remote code, even where the model is not

    # A type that transformers lacks gives one of these
    runs_as: str | None = None  # its port to transformers
    read_from: str | None = None  # the file of vLLM's or llama.cpp's that its layout was read from

    def declared(self, name: str) -> dict[str, Any]:
        """The keys that this type's code reads, with their defaults."""
        listed = defaults().get(self.runs_as or name, {})
        aliases = listed.get("aliases", {}) | self.declares.get("aliases", {})
        return {**listed, **self.declares, "aliases": aliases}
