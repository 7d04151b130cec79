"""A decoder's parameters, counted from its config. Norms and biases, under 0.2% together, are left out.

Only the types named here are counted: `make differential` holds each to 0.5% of the real model.
"""

from collections import Counter
from collections.abc import Sequence

from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, Indexer, Latent, Layer, Part
from gqa_calc.sources.config import patterns, towers
from gqa_calc.sources.config.quantization import Module, stored_bytes
from gqa_calc.sources.config.values import Config, as_mapping
from gqa_calc.weights import Piece, Role, Weights, projections

_GATED = """
    afmoe aria_text axk1 baichuan bamba beam bitnet chatglm cohere cohere2 cohere2_moe cwm dbrx deepseek
    deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 diffllama dots1 ernie4_5 ernie4_5_moe exaone exaone4
    exaone_moe falcon_h1 falcon_mamba flex_olmo gemma gemma2 gemma3_text gemma4_text glm glm4 glm4_moe
    glm4_moe_lite glm4v_moe_text glm4v_text glm_moe_dsa gpt_oss granite granite_swa granitemoe
    granitemoe_swa granitemoehybrid granitemoeshared helium hunyuan_v1_dense hy_v3 hyperclovax internlm2
    internlm3 iquestcoder jamba kimi_k2 kimi_linear kolibri1 laguna lfm2 lfm2_moe llama llama4_text mamba
    mamba2 mellum mimo mimo_v2 mimo_v2_flash minicpm3 minimax minimax_m2 minimax_m3_vl_text minimax_text_01
    ministral ministral3 mistral mistral4 mixtral mllama_text_model nemotron-nas olmo olmo2 olmo3
    olmo_hybrid olmoe param2moe phi3 phimoe qwen2 qwen2_5_vl_text qwen2_moe qwen2_vl_text qwen3
    qwen3_5_moe_text qwen3_5_text qwen3_moe qwen3_next qwen3_vl_moe_text qwen3_vl_text sarvam_mla sarvam_moe
    seed_oss smollm3 solar_open stablelm vaultgemma youtu
"""
_UNGATED = """
    apertus arcee biogpt bloom codegen falcon gpt-sw3 gpt2 gpt_bigcode gpt_neo gpt_neox gptj jais2 mpt
    nanochat nemotron nemotron_h opt persimmon phi starcoder2 xglm
"""
MLP_MATRICES = dict.fromkeys(_GATED.split(), 3) | dict.fromkeys(_UNGATED.split(), 2)
_LEARNED_POSITIONS = {"biogpt", "gpt-sw3", "gpt2", "gpt_bigcode", "gpt_neo", "opt"}
_OUTPUT_GATES = {"afmoe", "qwen3_5_moe_text", "qwen3_5_text", "qwen3_next"}
_UNCOUNTED = ("hidden_size_per_layer_input", "inner_hidden_size")  # Gemma's extra tables; the first ChatGLM
_NO_MLP = {"falcon_mamba", "mamba", "mamba2"}

_EXPERTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
_ACTIVE_EXPERTS = (
    "num_experts_per_tok",
    "num_experts_per_token",
    "top_k_experts",
    "moe_k",
    "moe_topk",
    "moe_top_k",
)
_MLP_WIDTH = ("intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner")
_SHARED_WIDTH = (
    "shared_expert_intermediate_size",
    "moe_shared_expert_intermediate_size",
    "shared_intermediate_size",
)
_SHARED_EXPERTS = ("n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "num_shared_expert")


def count_weights(family: str, config: Config, layers: Sequence[Layer], outer: Config) -> Weights | None:
    """None where the type, its tower or its quantisation is not one that can be counted."""
    encoder = towers.count(outer, config.width)
    if family not in MLP_MATRICES or encoder is None or config.optional(*_UNCOUNTED):
        return None
    if family == "dbrx":
        config = config.override(as_mapping("ffn_config", config.get("ffn_config")))
    stated = [each for each in (outer, config) if "tie_word_embeddings" in each.given]
    default = outer if outer.declares("tie_word_embeddings") else config
    tied = (stated[0] if stated else default).flag("tie_word_embeddings")
    embedded = config.optional("word_embed_proj_dim") or config.width  # OPT may project to and from it
    table = config.count("vocab_size", "padded_vocab_size") * embedded
    modules: Counter[Module] = Counter({Module("embedding"): table, Module("head"): 0 if tied else table})
    modules[Module("encoder")] = encoder
    modules[Module("embedding")] += 2 * embedded * config.width * (embedded != config.width)
    if family in _LEARNED_POSITIONS:
        modules[Module("embedding")] += config.count("max_position_embeddings") * config.width
    for index, layer in enumerate(layers):
        own = layers[0] if family == "mllama_text_model" else layer  # cross-attention is of the same size
        for part in own:
            for role, count in _mixer(family, config, part).items():
                modules[Module(role, index)] += count
        for role, count in _feed_forward(family, config, index, layer).items():
            modules[Module(role, index)] = count

    stored = stored_bytes(modules, config if config.get("quantization_config") else outer)
    return Weights.gather(
        (Piece(each.layer, _ROLES[each.role], count, stored[each]) for each, count in modules.items()),
        layers,
        **experts_of(config),
        mlp_width=config.optional("intermediate_size_mlp", "dense_intermediate_size", *_MLP_WIDTH),
        expert_width=config.optional("moe_intermediate_size", *_MLP_WIDTH)
        if config.optional(*_EXPERTS)
        else None,
        tied_embeddings=tied,
        estimated=True,
    )


_ROLES = {role.value: role for role in Role} | {
    "encoder": Role.TOWER,
    "shared": Role.MLP,
    "router": Role.REPLICATED,
}


def experts_of(config: Config) -> dict[str, int]:
    return {
        "experts": config.optional(*_EXPERTS) or 0,
        "active_experts": config.optional(*_ACTIVE_EXPERTS) or 0,
    }


def _mixer(family: str, config: Config, part: Part) -> dict[str, int]:
    """The projections around one part of a layer's cache."""
    width = config.width
    rank = config.optional("q_lora_rank") or 0
    match part:
        case Attention():
            queries = part.head_dim * (2 if family in _OUTPUT_GATES else 1)
            keys_are_values = config.flag("attention_k_eq_v") and not part.window
            cached = 0 if part.shared else part.head_dim + (0 if keys_are_values else part.v_dim)
            return {
                "attention": width * part.query_heads * (queries + part.v_dim),
                "kv": width * part.kv_heads * cached,
            }
        case Latent() if family == "deepseek_v4":
            if part.ratio > 1:  # a compressor's values and gates, twice over where its rows overlap
                return {"replicated": width * part.latent_dim * (4 if part.top_k else 2)}
            heads, output_rank = part.query_heads * part.latent_dim, config.count("o_lora_rank")
            outputs = output_rank * (heads + config.count("o_groups") * width)
            return {"attention": rank * heads + outputs, "replicated": width * (rank + part.latent_dim)}
        case Latent():
            plain = config.count("qk_nope_head_dim")
            values = config.optional("v_head_dim") or width // part.query_heads
            queries = (rank or width) * part.query_heads * (plain + part.rope_dim)
            up = part.query_heads * (part.latent_dim * (plain + values) + values * width)
            return {"attention": queries + up, "replicated": width * (rank + part.latent_dim + part.rope_dim)}
        case Indexer():
            return {"replicated": ((rank or width) * config.count("index_n_heads") + width) * part.head_dim}
    return {role.value: count for role, count in projections((part,), width).items()}


def _feed_forward(family: str, config: Config, index: int, layer: Layer) -> dict[str, int]:
    """A layer's dense MLP, or its router with its routed and shared experts."""
    if family in _NO_MLP or (family == "nemotron_h" and layer):
        return {}
    per_unit = MLP_MATRICES[family] * config.width
    experts = config.optional(*_EXPERTS) or 0
    if experts < 2 or not _is_sparse(family, config, index):
        return {"mlp": per_unit * _dense_width(family, config, index)}
    units = config.count("moe_intermediate_size", *_MLP_WIDTH)
    shared = config.optional(*_SHARED_WIDTH) or (config.optional(*_SHARED_EXPERTS) or 0) * units
    if family in ("llama4_text", "gemma4_text"):  # these always run an MLP beside the experts
        shared = config.count("intermediate_size")
    latent = config.optional("moe_latent_size") or 0  # the routed experts may work in a narrower space
    return {
        "experts": MLP_MATRICES[family] * (latent or config.width) * units * experts,
        "shared": per_unit * shared + 2 * config.width * latent,
        "router": config.width * experts,
    }


def _is_sparse(family: str, config: Config, index: int) -> bool:
    if family == "nemotron_h":
        return bool((config.entries("layer_types") or patterns.nemotron_h(config))[index] == "moe")
    for key, dense in (("mlp_layer_types", "dense"), ("moe_layer_freq", 0)):
        if isinstance(listed := config.get(key), list) and index < len(listed):
            return bool(listed[index] != dense)
    if (
        config.declares("mlp_layer_types")
        and config.get("first_k_dense_replace", config.get("num_hash_layers")) is None
    ):
        raise InputError("the config does not say which layers have experts.")
    if period := config.optional("expert_layer_period"):
        return index % period == (config.optional("expert_layer_offset") or 0)
    first = config.optional("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index") or 0
    step = config.optional("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval") or 1
    return index >= first and (index + 1) % step == 0 and index not in config.counts("mlp_only_layers")


def _dense_width(family: str, config: Config, index: int) -> int:
    if family == "nemotron-nas":
        block = Config(config.entries("block_configs")[index]).section("ffn")
        if block.flag("no_op") or block.flag("replace_with_linear"):
            return 0 if block.flag("no_op") else config.width // 3
        return -(-int(2 * block.share("ffn_mult", 4) * config.width / 3) // 256) * 256
    if family == "lfm2":
        units = config.count("block_ff_dim", "intermediate_size")
        return -(-(2 * units // 3) // 256) * 256 if config.flag("block_auto_adjust_ff_dim") else units
    own = ("shared_intermediate_size",) if family == "granitemoehybrid" else ()
    return (
        config.optional(*own, "intermediate_size_mlp", "dense_intermediate_size", *_MLP_WIDTH)
        or 4 * config.width
    )
