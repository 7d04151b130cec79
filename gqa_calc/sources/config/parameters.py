"""A decoder's parameters, counted from its config. Norms and biases, under 0.2% together, are left out.

`make differential` holds each family's count to 0.5% of the real model.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gqa_calc.errors import InputError
from gqa_calc.layers import Heads, Indexer, Latent, Layer, Part, Recurrent
from gqa_calc.sources.config.modules import Matrix, Module
from gqa_calc.sources.config.values import Config
from gqa_calc.weights import projections

Counts = Mapping[Matrix, int]

EXPERTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
ACTIVE_EXPERTS = (
    "num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_k", "moe_topk", "moe_top_k",
)  # fmt: skip
MLP_WIDTH = ("intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner")
_SHARED_WIDTH = (
    "shared_expert_intermediate_size", "moe_shared_expert_intermediate_size", "shared_intermediate_size",
    "share_expert_dim",
)  # fmt: skip
_SHARED_EXPERTS = ("n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "num_shared_expert")


class Mlp(NamedTuple):
    """One layer's feed-forward block."""

    width: int = 0  # the units that every token runs: a dense MLP's, or the shared experts'
    experts: int = 0
    active_experts: int = 0
    expert_width: int = 0
    latent: int = 0  # the routed experts may work in a space narrower than the model


def dense(config: Config, index: int) -> Mlp:
    width = config.of_layer(index, "intermediate_size_mlp", "dense_intermediate_size", *MLP_WIDTH)
    return Mlp(width or 4 * config.width)


def sparse(config: Config, index: int) -> Mlp:
    units = config.of_layer(index, "moe_intermediate_size", *MLP_WIDTH) or config.count(*MLP_WIDTH)
    return Mlp(
        width=config.optional(*_SHARED_WIDTH) or (config.of_layer(index, *_SHARED_EXPERTS) or 0) * units,
        experts=config.count(*EXPERTS),
        active_experts=config.of_layer(index, *ACTIVE_EXPERTS) or 0,
        expert_width=units,
        latent=config.optional("moe_latent_size", "routed_expert_hidden_size") or 0,
    )


def standard_mlp(config: Config, index: int) -> Mlp:
    return sparse(config, index) if _has_experts(config, index) else dense(config, index)


def with_mlp_beside(config: Config, index: int) -> Mlp:
    """For types that run an MLP of `intermediate_size` beside the experts."""
    mlp = standard_mlp(config, index)
    return mlp._replace(width=config.count("intermediate_size")) if mlp.experts else mlp


def no_mlp(config: Config, index: int) -> Mlp:
    return Mlp()


def _has_experts(config: Config, index: int) -> bool:
    if (config.optional(*EXPERTS) or 0) < 2:
        return False
    for key, dense_mark in (("mlp_layer_types", "dense"), ("moe_layer_freq", 0)):
        if isinstance(listed := config.get(key), list) and index < len(listed):
            return bool(listed[index] != dense_mark)
    is_stated = config.get("first_k_dense_replace", config.get("num_hash_layers")) is not None
    if config.declares("mlp_layer_types") and not is_stated:
        raise InputError("the config does not say which layers have experts.")
    if period := config.optional("expert_layer_period"):
        return index % period == (config.optional("expert_layer_offset") or 0)
    first = config.optional("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index") or 0
    step = config.optional("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval") or 1
    return index >= first and (index + 1) % step == 0 and index not in config.counts("mlp_only_layers")


def standard_mixer(config: Config, part: Part) -> Counter[Matrix]:
    """The projections around one part of a layer's cache."""
    width, rank = config.width, config.optional("q_lora_rank") or 0
    counts: Counter[Matrix] = Counter()
    match part:
        case Heads():
            keys_are_values = config.flag("attention_k_eq_v") and not part.window
            cached = part.head_dim if keys_are_values else part.head_dim + part.v_dim
            counts[Matrix.QUERY] = width * part.query_heads * part.head_dim
            counts[Matrix.KV] = 0 if part.shared else width * part.kv_heads * cached
            counts[Matrix.OUTPUT] = width * part.query_heads * part.v_dim
        case Latent():
            plain = config.count("qk_nope_head_dim")
            values = config.optional("v_head_dim") or width // part.query_heads
            up = (rank or width) * (plain + part.rope_dim) + part.latent_dim * (plain + values)
            counts[Matrix.LATENT] = width * (rank + part.latent_dim + part.rope_dim)
            counts[Matrix.QUERY] = part.query_heads * up
            counts[Matrix.OUTPUT] = width * part.query_heads * values
        case Indexer():
            heads = config.section("sparse_attention_config").optional("sparse_num_index_heads")
            heads = heads or config.count("index_n_heads", "indexer_n_heads")
            counts[Matrix.LATENT] = ((rank or width) * heads + width) * part.head_dim
        case Recurrent():
            counts[Matrix.MIXER_OUT] = width * part.inner_dim
            counts[Matrix.MIXER_IN] = projections((part,), width).total() - width * part.inner_dim
    return counts


def gated_mixer(config: Config, part: Part) -> Counter[Matrix]:
    """Attention with a gate on each value of its output."""
    counts = standard_mixer(config, part)
    counts[Matrix.QUERY] += counts[Matrix.OUTPUT]
    return counts


def learned_positions(config: Config) -> dict[Module, int]:
    return {Module(Matrix.EMBEDDING): config.count("max_position_embeddings") * config.width}


class Counting(NamedTuple):
    """How a family's parameters are counted."""

    mlp_matrices: int = 3
    mlp: Callable[[Config, int], Mlp] = standard_mlp
    mixer: Callable[[Config, Part], Counts] = standard_mixer
    extra: Callable[[Config], Mapping[Module, int]] = lambda config: {}
    loops: bool = False  # the layers past `num_hidden_layers` are further passes over the same weights
    dense_predictor: bool = False  # its prediction layers have the MLP of its first layer, and no experts

    def layer(self, config: Config, parts: Layer, mlp: Mlp) -> Counter[Matrix]:
        counts: Counter[Matrix] = Counter()
        for part in parts:
            counts.update(self.mixer(config, part))
        width, inputs = config.width, self.mlp_matrices - 1
        up, down = (Matrix.SHARED_UP, Matrix.SHARED_DOWN) if mlp.experts else (Matrix.MLP_UP, Matrix.MLP_DOWN)
        counts[up] += width * (inputs * mlp.width + mlp.latent)
        counts[down] += width * (mlp.width + mlp.latent)
        routed = (mlp.latent or width) * mlp.expert_width * mlp.experts
        counts[Matrix.EXPERTS_UP] += inputs * routed
        counts[Matrix.EXPERTS_DOWN] += routed
        counts[Matrix.ROUTER] += width * mlp.experts
        return counts


UNGATED = Counting(mlp_matrices=2)
GATED_ATTENTION = Counting(mixer=gated_mixer)
POSITIONAL = Counting(mlp_matrices=2, extra=learned_positions)
LOOPED = Counting(loops=True)
