"""How near an engine's kernels come to a GPU's ratings. tests/oracles/fit_speed.py fits every number."""

from typing import NamedTuple


class AttentionKernel(NamedTuple):
    """Decode attention over KV heads takes the longer of reading the cache and the arithmetic on it."""

    bandwidth: float  # share of the rating
    arithmetic: float  # share of the 16-bit rating
    value_flops: float  # spent on each cached value whatever its group's size: converting it, padding a tile


class Kernels(NamedTuple):
    bandwidth: float  # share of the rating that streaming the weights reaches
    arithmetic: float  # share of the rating in dense layers, and in attention over a prompt or a latent
    expert_arithmetic: float  # and in routed experts, whose matrices are small
    link: float  # share of the link's rating that an all-reduce reaches
    layer_us: float  # launching a layer's kernels on a GPU of the usual latency
    expert_layer_us: float  # more, where it routes to experts
    mixer_layer_us: float  # more, where it has latent attention or a recurrent state
    amd_mixer_layer_us: float  # the same on AMD's GPUs
    all_reduce_us: float  # more, for each doubling of the GPUs that share the layer
    sequence_us: float  # scheduling and sampling, for each sequence of a step
    unpack_ps: float  # widening a quantised weight that the GPU cannot multiply as it is
    dispatch_copies: float  # times that a token's activations are read or written for each of its experts
    routing_skew: float  # b tokens touch as many experts as b to this power would at random
    batch_slowdown: float  # what each doubling of the batch adds to reading the weights
    attention: AttentionKernel
    pipelines: bool = True  # each stage works on its own share of the batch


# vLLM and SGLang
SERVER = Kernels(
    bandwidth=0.891,  # fitted to llama.cpp, whose single streams show it most plainly
    arithmetic=0.716,
    expert_arithmetic=0.299,
    link=0.537,
    layer_us=40.9,
    expert_layer_us=47.3,
    mixer_layer_us=13.8,
    amd_mixer_layer_us=279,
    all_reduce_us=8.33,
    sequence_us=14.3,
    unpack_ps=0.0283,
    dispatch_copies=12.1,
    routing_skew=0.914,
    batch_slowdown=0,
    attention=AttentionKernel(bandwidth=0.858, arithmetic=0.229, value_flops=83.0),
)
# With no engine named: gpt-fast, which compiles a whole step
COMPILED = SERVER._replace(bandwidth=0.755, expert_layer_us=0, unpack_ps=0.0818)
LLAMA_CPP = SERVER._replace(
    layer_us=65.2,
    expert_layer_us=0,
    amd_mixer_layer_us=SERVER.mixer_layer_us,
    unpack_ps=0.136,
    routing_skew=0.701,
    batch_slowdown=0.0646,
    attention=AttentionKernel(bandwidth=0.7, arithmetic=SERVER.arithmetic, value_flops=0),
    pipelines=False,
)
