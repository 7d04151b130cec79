"""A config's Weights: its family's count, with a tower's, in the types that its quantisation gives."""

from collections import Counter
from collections.abc import Sequence

from gqa_calc.errors import InputError
from gqa_calc.layers import Layer
from gqa_calc.sources.config.modules import ROLES, Matrix, Module, Naming
from gqa_calc.sources.config.parameters import Counting, Mlp
from gqa_calc.sources.config.quantization import scheme_of, stored_types
from gqa_calc.sources.config.values import Config
from gqa_calc.weights import Piece, Weights


def count_weights(
    counting: Counting,
    config: Config,
    outer: Config,
    *,
    layers: Sequence[Layer],
    prediction_layers: Sequence[Layer],
    tower: int,
) -> Weights:
    """`config` is the language model's and `outer` the whole file's. InputError if they do not tell."""
    stored_layers = layers[: config.layers] if counting.loops else layers
    mlps = [counting.mlp(config, index) for index in range(len(stored_layers))]
    sparse = next((mlp for mlp in reversed(mlps) if mlp.experts), Mlp())
    if sparse.experts and not sparse.active_experts:
        raise InputError("the config does not say how many experts a token uses.")

    is_tied = _is_tied(config, outer)
    table = config.count("vocab_size", "padded_vocab_size") * (
        config.optional("word_embed_proj_dim") or config.width
    )
    modules = Counter({Module(Matrix.EMBEDDING): table, Module(Matrix.TOWER): tower})
    modules[Module(Matrix.HEAD)] = 0 if is_tied else table
    blocks = dict(enumerate(zip(stored_layers, mlps, strict=True)))
    for index, layer in enumerate(prediction_layers, len(layers)):
        blocks[index] = (
            layer,
            (mlps[0] if counting.dense_predictor else max(mlps, key=lambda mlp: (mlp.experts, mlp.width))),
        )
        modules[Module(Matrix.ROUTER, index)] = 2 * config.width**2  # it joins a hidden state to an embedding
    counted = {block: counting.layer(config, *block) for block in set(blocks.values())}
    for index, block in blocks.items():
        modules.update({Module(matrix, index): count for matrix, count in counted[block].items() if count})
    modules.update(counting.extra(config))

    mixers = {getattr(part, "mixer", None) for layer in layers for part in layer}
    naming = Naming(
        range(len(layers)),
        range(len(layers), len(layers) + len(prediction_layers)),
        mixer_is_self_attn=not mixers.isdisjoint(["kda", "linear_attention"]),
    )
    types = stored_types(modules, naming, scheme_of(config, outer), config)
    by_type: Counter[str] = Counter()
    pieces = []
    for module, count in modules.items():
        name, bits = types[module]
        pieces.append(Piece(module.layer, ROLES[module.matrix], count, int(count * bits / 8)))
        if name:
            by_type[name] += count
    dense_widths = [mlp.width for mlp in mlps if mlp.width and not mlp.experts]
    return Weights.gather(
        pieces,
        layers,
        experts=sparse.experts,
        active_experts=min(sparse.active_experts, sparse.experts),
        mlp_width=max(dense_widths, default=sparse.width) or None,
        expert_width=sparse.expert_width or None,
        tied_embeddings=is_tied,
        passes=len(layers) // len(stored_layers),
        quantization=by_type.most_common(1)[0][0] if by_type else None,
        estimated=True,
    )


def _is_tied(config: Config, outer: Config) -> bool:
    """What the whole file states wins, then what the text config states, then the wrapper's default."""
    for each in (outer, config):
        if "tie_word_embeddings" in each.given:
            return each.flag("tie_word_embeddings")
    return (outer if outer.declares("tie_word_embeddings") else config).flag("tie_word_embeddings")
