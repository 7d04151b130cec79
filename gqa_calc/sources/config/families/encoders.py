"""BERT's kin, which keep a cache only as decoders, and encoder-decoders."""

from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, CrossAttention, Layer, Rows
from gqa_calc.model import layer_count
from gqa_calc.sources.config.family import Family
from gqa_calc.sources.config.layout import standard, with_keys
from gqa_calc.sources.config.modules import Matrix, Module
from gqa_calc.sources.config.parameters import Counting, Mlp
from gqa_calc.sources.config.patterns import where
from gqa_calc.sources.config.values import Config

SOURCE_TOKENS = 512
_BERT = """
    bert bert-generation big_bird camembert data2vec-text electra ernie megatron-bert rembert roberta
    roberta-prelayernorm roc_bert roformer xlm-roberta xlm-roberta-xl
"""


def _bert(config: Config, family: Family) -> list[Layer]:
    if not config.flag("is_decoder"):
        raise InputError("this is an encoder (is_decoder is not true), and an encoder keeps no KV cache.")
    return standard(config, family)


def _encoder_decoder(config: Config, family: Family) -> list[Layer]:
    """The decoder's layers, each with keys and values for the encoder's output too."""
    heads = config.count("decoder_attention_heads", "num_decoder_attention_heads", "num_heads")
    dim = config.optional("d_kv") or config.width // heads
    layer: tuple[Rows, ...] = (Attention(query_heads=heads, kv_heads=heads, head_dim=dim),)
    if config.flag("is_encoder_decoder"):
        source = config.optional("max_source_positions") or SOURCE_TOKENS
        layer += (CrossAttention(query_heads=heads, kv_heads=heads, head_dim=dim, window=source),)
    return [layer] * layer_count(config.count("decoder_layers", "num_decoder_layers", "num_layers"))


def _modernbert(config: Config, family: Family) -> list[Layer]:
    return with_keys(
        config,
        family,
        sliding_window=config.optional("sliding_window") or config.count("local_attention") // 2,
    )


def _mlp(config: Config, index: int) -> Mlp:
    """A gated MLP has half as many weights again."""
    units = config.count("decoder_ffn_dim", "d_ff")
    return Mlp(units * 3 // 2 if "gated" in str(config.get("feed_forward_proj")) else units)


def _encoder(config: Config) -> dict[Module, int]:
    width, inner = config.width, config.width
    if dim := config.optional("d_kv"):
        inner = dim * config.count("num_heads")
    units = config.optional("encoder_ffn_dim") or _mlp(config, 0).width
    layers = config.count("encoder_layers", "num_layers") if config.flag("is_encoder_decoder") else 0
    positions = 2 * (config.optional("max_position_embeddings") or 0)
    if bins := config.optional("num_mel_bins"):  # Whisper: two convolutions, and a length for each side
        positions = (
            3 * (bins + width) + config.count("max_source_positions") + config.count("max_target_positions")
        )
    return {Module(Matrix.TOWER): width * (layers * (4 * inner + 2 * units) + positions)}


_COUNTING = Counting(2, _mlp, extra=_encoder)

FAMILIES = [
    Family(_BERT, layout=_bert, weights=None),
    Family(
        "modernbert-decoder",
        where(lambda c, i: i % (c.optional("global_attn_every_n_layers") or 3) == 0),
        layout=_modernbert,
        weights=None,
    ),
    Family("bart mbart whisper", layout=_encoder_decoder, weights=_COUNTING),
    Family("t5", layout=_encoder_decoder, weights=_COUNTING, declares={"tie_word_embeddings": True}),
    Family(
        "bigbird_pegasus blenderbot blenderbot-small led longt5 m2m_100 marian mt5 mvp pegasus plbart"
        " prophetnet trocr umt5",
        layout=_encoder_decoder,
        weights=None,
    ),
]
