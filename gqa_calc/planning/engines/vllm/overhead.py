"""What vLLM needs beside the weights and the cache, and how far that estimate may be out.

`make fit-overhead` fits the constants to public start-up logs, and reports their error on sources left out.
"""

from typing import NamedTuple

from gqa_calc.units import GIB, KIB

LEAST_IMAGE_TOKENS = 16_384  # profiling takes the largest image, or a whole batch of tokens if that is more
GRAPH_SEQUENCES = 512  # the largest batch that a CUDA graph is captured for


class Profile(NamedTuple):
    """One GPU's part of the run with which vLLM measures itself."""

    layers: int
    width: int
    vocab_size: int
    mlp_width: int
    active_experts: int
    has_tower: bool
    is_sparse: bool
    tp: int
    dp: int
    batched_tokens: int
    sequences: int
    sampler_bytes: int  # for each logit; 0 on a stage that does not sample
    eager: bool
    charges_graphs: bool
    extensible: bool
    has_nvlink: bool
    shared_memory: bool


class Terms(NamedTuple):
    runtime: float  # libraries and their workspaces
    peak: float  # the largest passing allocation
    hidden_states: float  # that are kept between layers
    expert_inputs: float  # a copy of each token for each of its experts, from every rank
    graphs: float
    warm_up: float  # growth that only the extensible cache counts
    sparse_workspace: float
    link_buffers: float  # NCCL's, over NVLink
    system: float  # what other programs take meanwhile, where memory is shared


GIB_EACH = Terms(
    runtime=0.0,
    peak=1.102,
    hidden_states=3.903,
    expert_inputs=1.882,
    graphs=0.753,
    warm_up=0.404,
    sparse_workspace=4.94,
    link_buffers=1.817,
    system=2.623,
)
IMAGE_KIB = 104  # a vision tower's activations, for each token that it makes
MARGIN_GIB, MARGIN_SHARE = 1.01, 0.6  # a floor, and a share of the terms that logs disagree on


def peak_bytes(profile: Profile, image_kib: float = IMAGE_KIB) -> float:
    """The largest of four that come and go. On a first start, the compiler copies the embedding."""
    prefill = 2 * profile.batched_tokens * (3 * profile.mlp_width / profile.tp + profile.width)
    sampling = profile.sampler_bytes * profile.sequences * profile.vocab_size
    compiling = 0 if profile.eager else 2 * profile.vocab_size * profile.width / profile.tp
    images = image_kib * KIB * max(profile.batched_tokens, LEAST_IMAGE_TOKENS) if profile.has_tower else 0
    return max(prefill, sampling, compiling, images)


def terms(profile: Profile, image_kib: float = IMAGE_KIB) -> Terms:
    hidden_gib = 2 * profile.batched_tokens * profile.width / GIB
    captures = profile.charges_graphs and not profile.eager
    return Terms(
        runtime=1,
        peak=peak_bytes(profile, image_kib) / GIB,
        hidden_states=hidden_gib,
        expert_inputs=hidden_gib * profile.active_experts * profile.dp,
        graphs=profile.layers / 100 * (1 + min(profile.sequences / GRAPH_SEQUENCES, 1)) if captures else 0,
        warm_up=int(profile.extensible),
        sparse_workspace=int(profile.is_sparse),
        link_buffers=int(profile.has_nvlink and profile.tp * profile.dp > 1),
        system=int(profile.shared_memory),
    )


def overhead_bytes(profile: Profile) -> float:
    return GIB * sum(size * each for size, each in zip(terms(profile), GIB_EACH, strict=True))


def unsure_gib(profile: Profile, each: Terms = GIB_EACH) -> float:
    """The part of the estimate that few logs show, or that differs much between them."""
    sizes = terms(profile)
    names = ["expert_inputs", "sparse_workspace", "link_buffers", "system"]
    if profile.has_tower:
        names.append("peak")
    return float(sum(getattr(sizes, name) * getattr(each, name) for name in names))


def margin_bytes(profile: Profile) -> float:
    return GIB * (MARGIN_GIB + MARGIN_SHARE * unsure_gib(profile))
