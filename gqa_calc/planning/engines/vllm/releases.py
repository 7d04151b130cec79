"""How each version of vLLM behaves, and which models it runs."""

from typing import Any, NamedTuple

from gqa_calc.planning.engines.server import Version

OLDEST, NEWEST = (0, 9, 1), (0, 36)

CACHE_FLAGS = {
    "bf16": None,
    "fp16": None,
    "fp8": "fp8",
    "fp8_per_token_head": "fp8_per_token_head",
    "int8": "int8_per_token_head",
    "int4": "int4_per_token_head",
    "nvfp4": "nvfp4",
}


class Release(NamedTuple):
    """The defaults are 0.9.1's, the first with hybrid groups."""

    block_size: int = 16
    utilization: float = 0.9
    group_threshold: float = 1  # groups take the largest bucket's size if it is under this times the smallest
    frees_chunks: bool = True  # chunked layers keep one chunk, and not every token
    sampler_bytes: int = 38  # peak activations for each logit of each sequence
    charges_graphs: bool = False  # CUDA graphs come out of the utilization, at their full size
    prints_concurrency_tokens: bool = False  # rather than blocks ÷ groups × block size
    async_windows: bool = False  # a window holds one more batch of tokens in flight
    caches_states: bool = False  # prefix caching is on for recurrent layers
    has_160_gib_tier: bool = False
    cuts_expert_blocks: bool = False  # a GPU may take part of an expert's fp8 block
    extensible: bool = False  # the cache grows into what is free after warm-up
    cache_types: tuple[str, ...] = ("bf16", "fp16", "fp8")  # those whose sizes are known for it
    least_capability: float = 7.0

    takes_budget: bool = False  # --kv-cache-memory-bytes
    rope_key: str = "rope_scaling"
    fp8_method: str = "fp8"
    budget_line: str = "Available KV cache memory"


CHANGES: dict[Version, dict[str, Any]] = {
    OLDEST: {},
    (0, 10, 1): {"frees_chunks": False},
    (0, 10, 2): {"takes_budget": True},
    (0, 11, 1): {"rope_key": "rope_parameters"},
    (0, 12): {"group_threshold": 1.25, "frees_chunks": True},
    (0, 18): {"group_threshold": 1.5, "sampler_bytes": 14},
    (0, 20): {"utilization": 0.92, "least_capability": 7.5},
    (0, 20, 1): {"prints_concurrency_tokens": True},
    (0, 26): {"async_windows": True, "charges_graphs": True},
    (0, 28): {"caches_states": True, "has_160_gib_tier": True},
    (0, 34): {
        "block_size": 64,
        "utilization": 1.0,
        "extensible": True,
        "cache_types": tuple(CACHE_FLAGS),
        "budget_line": "Extended KV cache to",
    },
    (0, 36): {"cuts_expert_blocks": True, "fp8_method": "fp8_per_tensor"},
}

# The first release with each option
FEATURES = {"mtp": (0, 11), "nodes": (0, 11, 1), "text_only": (0, 17)}

# The first release that runs a family, where that is within the known ones
ADDED = {
    "glm4_moe": (0, 10),
    "gpt_oss": (0, 10, 1),
    "qwen3_next": (0, 10, 2),
    "deepseek_v32": (0, 11),
    "olmo3": (0, 11),
    "kimi_linear": (0, 11, 1),
    "minimax_m2": (0, 11, 1),
    "glm_moe_dsa": (0, 16),
    "qwen3_5_text": (0, 17),
    "qwen3_5_moe_text": (0, 17),
    "gemma4_text": (0, 19),
    "deepseek_v4": (0, 20),
    "minimax_m3_vl_text": (0, 21),
    **dict.fromkeys(("glm5_next_text", "qwen4_exp_text", "muse_glimmer_text"), (0, 26)),
}

# The last release that runs a family, from the registry's list of models that it dropped
_DROPPED = {
    (0, 9): "phi3small",
    (0, 10): "mllama_text_model phi4flash",
    (0, 23): "baichuan bamba dots1 minimax qwen xverse",
    (0, 25): "persimmon",
    (0, 26): "ouro plamo2",
    (0, 28): "arctic chameleon mpt",
    (0, 34): "dbrx falcon_mamba jamba mamba",
}
DROPPED = {family: version for version, families in _DROPPED.items() for family in families.split()}


def release_at(version: Version) -> Release:
    changes = [changed for since, changed in CHANGES.items() if since <= version]
    return Release(**{name: value for changed in changes for name, value in changed.items()})
