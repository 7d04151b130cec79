"""One layer's parts, from the keys that describe them."""

from gqa_calc.layers import Attention, Buffer, Indexer, Latent, Layer, Recurrent
from gqa_calc.sources.config.values import Config, NotUnderstood


def _if_declared(config: Config, key: str, otherwise: int) -> int:
    """A key's value, if the type's code reads it. If not, a value that would matter is refused."""
    value = config.optional(key) or otherwise
    if value != otherwise and not config.declares(key):
        raise NotUnderstood(
            f"{key} is {value}, but this model type's code does not read it and would use {otherwise}."
        )
    return value


def attention(config: Config, window: int | None = None, *, chunked: bool = False) -> Attention | Latent:
    heads = config.heads
    if config.declares("kv_lora_rank"):
        rope_dim = config.optional("qk_rope_head_dim") or 0
        return Latent(
            query_heads=heads, latent_dim=config.count("kv_lora_rank"), rope_dim=rope_dim, window=window
        )
    head_dim = config.optional("head_dim") if config.declares("head_dim") else None
    head_dim = head_dim or _if_declared(config, "head_dim", config.width // heads)
    value_dim = _if_declared(config, "v_head_dim", head_dim)
    return Attention(
        query_heads=heads,
        kv_heads=_if_declared(config, "num_key_value_heads", heads),
        head_dim=head_dim,
        value_dim=None if value_dim == head_dim else value_dim,
        window=window,
        chunked=chunked,
    )


def _mamba_inner(config: Config) -> int:
    return config.optional("mamba_d_ssm") or config.count("mamba_expand", "expand") * config.width


def mamba(config: Config) -> Layer:
    state, kernel = config.count("mamba_d_state", "state_size"), config.count("mamba_d_conv", "conv_kernel")
    return (Recurrent(mixer="mamba", inner_dim=_mamba_inner(config), state_dim=state, conv_kernel=kernel),)


def mamba2(config: Config) -> Layer:
    heads = config.optional("mamba_num_heads")
    part = Recurrent(
        mixer="mamba2",
        inner_dim=heads * config.count("mamba_head_dim") if heads else _mamba_inner(config),
        state_dim=config.count("ssm_state_size", "mamba_d_state", "state_size"),
        groups=config.count("mamba_n_groups", "mamba_ngroups", "n_groups"),
        conv_kernel=config.count("mamba_d_conv", "conv_kernel"),
    )
    return (part,)


def delta_net(config: Config) -> Layer:
    """Where the linear keys are unset (OLMo), they follow attention's heads and the width."""
    key_heads = config.optional("linear_num_key_heads") or config.heads
    key_dim = config.optional("linear_key_head_dim") or config.width * 3 // (4 * key_heads)
    value_heads = config.optional("linear_num_value_heads") or config.heads
    inner = value_heads * (config.optional("linear_value_head_dim") or 2 * key_dim)
    kernel = config.count("linear_conv_kernel_dim")
    return (
        Recurrent(
            mixer="delta_net", inner_dim=inner, state_dim=key_dim, groups=key_heads, conv_kernel=kernel
        ),
    )


def kda(config: Config) -> Layer:
    """Kimi delta attention."""
    own = config.section("linear_attn_config")
    heads = own.optional("num_heads") or config.count("linear_num_heads", "num_attention_heads")
    dim = own.optional("head_dim") or config.count("linear_head_dim", "head_dim")
    kernel = own.optional("short_conv_kernel_size") or config.count(
        "linear_conv_kernel_dim", "short_conv_kernel_size"
    )
    return (Recurrent(mixer="kda", inner_dim=heads * dim, state_dim=dim, groups=heads, conv_kernel=kernel),)


def lightning(config: Config) -> Layer:
    """Lightning attention: a square 16-bit state for each head."""
    dim = config.optional("head_dim") or config.width // config.heads
    return (
        Recurrent(mixer="linear_attention", inner_dim=config.heads * dim, state_dim=dim, state_dtype="bf16"),
    )


def per_kv_head(config: Config, head_bytes: int) -> Buffer:
    return Buffer(bytes=head_bytes, kv_heads=config.count("num_key_value_heads"), query_heads=config.heads)


def indexer(config: Config) -> Layer:
    dim = config.section("sparse_attention_config").optional("sparse_index_dim")
    return (Indexer(head_dim=dim or config.count("index_head_dim")),)


def sparse_top_k(config: Config) -> int | None:
    """How many tokens sparse attention reads in a step."""
    own = config.section("sparse_attention_config")
    blocks = own.optional("sparse_topk_blocks") or config.optional("index_topk_blocks")
    if blocks:
        return blocks * (own.optional("sparse_block_size") or config.count("index_block_size"))
    return config.optional("index_topk", "indexer_budget")
