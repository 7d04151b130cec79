"""DeepSeek's models."""

from dataclasses import replace

from gqa_calc.errors import quoted
from gqa_calc.layers import Buffer, Indexer, Latent, Layer, Part
from gqa_calc.sources.config import parts, towers
from gqa_calc.sources.config.family import LLAMA_KEYS, Family, Gguf
from gqa_calc.sources.config.layout import layer_types
from gqa_calc.sources.config.modules import Matrix, Module
from gqa_calc.sources.config.parameters import Counting, Counts, standard_mixer
from gqa_calc.sources.config.patterns import INDEXED, SLIDING, by_index, cycle
from gqa_calc.sources.config.towers import vision
from gqa_calc.sources.config.values import Config, NotUnderstood, at


def _v4(config: Config, family: Family) -> list[Layer]:
    """A short window of one vector that is both K and V, and in most layers a compressed stream of it."""
    sparse, heavy = "compressed_sparse_attention", "heavily_compressed_attention"
    by_ratio, rates = {0: SLIDING, 4: sparse, 128: heavy}, config.section("compress_rates")
    listed = [by_ratio.get(ratio, f"compress_ratios {ratio}") for ratio in config.counts("compress_ratios")]
    default = by_index(lambda _, i: sparse if i > 2 and i % 2 else heavy)
    names = layer_types(config, replace(family, pattern=lambda c: listed or default(c)))
    dim, index_dim = config.count("head_dim"), config.count("index_head_dim")
    fine = config.optional("compress_rate_csa") or rates.optional(sparse) or 4
    coarse = config.optional("compress_rate_hca") or rates.optional(heavy) or 128
    stream = Latent(query_heads=config.heads, latent_dim=dim)
    window = replace(stream, window=config.count("sliding_window"))
    kinds: dict[str, Layer] = {  # the buffers are 16-bit values and gates; the sparse ones overlap by a row
        SLIDING: (window,),
        heavy: (window, replace(stream, ratio=coarse), Buffer(bytes=2 * coarse * 2 * dim)),
        sparse: (
            window,
            replace(stream, ratio=fine, top_k=config.optional("index_topk")),
            Indexer(head_dim=index_dim, ratio=fine),
            Buffer(bytes=2 * 2 * fine * 4 * (dim + index_dim)),
        ),
    }
    if unknown := [name for name in names if name not in kinds]:
        raise NotUnderstood(f"gqa-calc does not understand the layer type {quoted(unknown[0])}.")
    return [kinds[name] for name in names]


def _v41(config: Config, family: Family) -> list[Layer]:
    """As V4, but only a few layers compress. Those after them read their rows, and some their index keys."""
    dim, ratios = config.count("head_dim"), config.counts("compress_ratios")
    sources, indexing = (
        set(config.counts("kv_source_layer_ids")),
        set(config.counts("index_source_layer_ids")),
    )
    stream = Latent(query_heads=config.heads, latent_dim=dim)
    layers: list[Layer] = []
    for index in range(config.layers):
        layer: Layer = (replace(stream, window=config.count("sliding_window")),)
        ratio, reads = at(ratios, index, "compress_ratios"), index not in sources
        if ratio > 2 or (ratio and not any(source <= index for source in sources)):
            raise NotUnderstood(f"gqa-calc does not understand compress_ratios at layer {index}.")
        if ratio:
            layer += (replace(stream, ratio=ratio, top_k=config.optional("index_topk"), shared=reads),)
        if ratio and index in indexing:
            layer += (Indexer(head_dim=config.count("index_head_dim"), ratio=ratio, shared=reads),)
        if ratio > 1 and not reads:  # float32 values and gates wait to be compressed
            layer += (Buffer(bytes=4 * ratio * 2 * dim),)
        layers.append(layer)
    return layers


def _v4_mixer(config: Config, part: Part) -> Counts:
    if not isinstance(part, Latent):
        return standard_mixer(config, part)
    width, rank = config.width, config.count("q_lora_rank")
    if not part.window:  # a compressor's values and gates, twice over where its rows overlap
        overlaps = part.top_k and part.ratio > 2
        return {} if part.shared else {Matrix.LATENT: width * part.latent_dim * (4 if overlaps else 2)}
    heads = part.query_heads * part.latent_dim
    return {
        Matrix.LATENT: width * (rank + part.latent_dim),
        Matrix.QUERY: rank * heads,
        Matrix.OUTPUT: config.count("o_lora_rank") * (heads + config.count("o_groups") * width),
    }


def _engram_tables(config: Config) -> dict[Module, int]:
    tables = zip(config.counts("engram_layer_ids"), config.counts("engram_num_embeddings"), strict=False)
    return {
        Module(Matrix.EMBEDDING, index): rows * config.count("engram_head_dim")
        for index, rows in tables
        if index < config.layers
    }


def _vl2_towers(outer: Config, text: int) -> int:
    """DeepSeek-OCR's config only names its towers, which are SAM ViT-B with its neck, and CLIP ViT-L."""
    if outer.section("vision_config").get("model_name") == "deeplip_b_l":
        return towers.blocks(12, 768, 3072) + 10_000_000 + towers.blocks(24, 1024, 4096) + 2048 * text
    return vision(towers.shuffled_mlp)(outer, text)


FAMILIES = [
    Family(
        "deepseek", gguf=Gguf("deepseek deepseek2-ocr"), declares=LLAMA_KEYS, read_from="vLLM: deepseek_v2.py"
    ),
    Family(
        "deepseek_v2",
        towers={"deepseek_vl_v2": _vl2_towers},
        variant=lambda keys: "deepseek" if keys.get("use_mla") is False else None,
    ),
    Family("deepseek_ocr2_text", weights=None, towers={"deepseek_ocr2": None}),
    Family("deepseek_v3", gguf=Gguf("deepseek2")),
    Family("deepseek_v32", cycle(INDEXED), indexer=parts.indexer, gguf=Gguf("deepseek32")),
    Family(
        "deepseek_v4",
        layout=_v4,
        predictor="sliding",
        weights=Counting(mixer=_v4_mixer),
        gguf=Gguf("deepseek4"),
    ),
    Family(
        "deepseek_v41_text",
        layout=_v41,
        gguf=Gguf("deepseek41"),
        predictor=None,
        weights=Counting(mixer=_v4_mixer, extra=_engram_tables),
        towers={"deepseek_v41": vision(lambda tower, text: towers.mlp(9 * tower, text), 3)},
        read_from="vLLM: deepseek_v41/attention.py",
    ),
]
