# ruff: noqa: E402, E501 (the stand-ins must come before vLLM, and its modules have long names)
"""Start vLLM as far as it goes without a GPU.

Its own code parses a launch line, validates the config, picks the attention backend, builds one rank's model
on the meta device, and plans the cache. Only the device, the process groups and the kernels are stand-ins.
"""

import os
import shlex
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

os.environ.update(
    VLLM_NO_USAGE_STATS="1",
    VLLM_HOST_IP="127.0.0.1",
    VLLM_LOGGING_LEVEL=os.environ.get("VLLM_LOGGING_LEVEL", "CRITICAL"),
    CUDA_VISIBLE_DEVICES="",  # with which vLLM takes Triton as present without a driver
)

import torch
import transformers.utils.import_utils

from tests.oracles.stand_ins import stand_in_for

transformers.utils.import_utils.is_torchvision_available()  # it keeps this answer, from before the stand-in
stand_in_for("""
    vllm._C_stable_libtorch vllm._moe_C_stable_libtorch vllm._flashmla_C vllm._flashmla_extension_C
    vllm._flashkda_C vllm._deepselect_C vllm.vllm_flash_attn._vllm_fa2_C vllm.vllm_flash_attn._vllm_fa3_C
    vllm.vllm_flash_attn.cute vllm.third_party.deep_gemm vllm.model_executor.kernels.linear.cute_dsl.gemm_rs_ar
    vllm.model_executor.layers.minimax_rms_norm.lamport_workspace vllm.models.kimi_k3.nvidia.ops.latent_moe_tail
    deep_gemm flashinfer flashinfer_cubin cutlass cuda quack tilelang tvm_ffi xgrammar llguidance torchvision
    torchaudio torchcodec cv2 numba nvtx mcp model_hosting_container_standards
""")

import vllm.platforms
from vllm.platforms.cuda import NonNvmlCudaPlatform
from vllm.platforms.interface import DeviceCapability

GPU = SimpleNamespace(
    name="", major=9, minor=0, total_memory=0, multi_processor_count=132, is_integrated=False
)


class StandIn(NonNvmlCudaPlatform):
    device_type = "meta"
    get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(GPU.major, GPU.minor))
    get_device_name = classmethod(lambda cls, device_id=0: GPU.name)
    get_device_total_memory = classmethod(lambda cls, device_id=0: GPU.total_memory)
    device_count = classmethod(lambda cls: GPU.count)
    is_pin_memory_available = classmethod(lambda cls: True)
    current_device = classmethod(lambda cls: "meta")


vllm.platforms._current_platform = StandIn()
torch.version.cuda = "13.0"
torch.cuda.get_device_properties = lambda device=None: GPU
torch.cuda.get_device_capability = lambda device=None: (GPU.major, GPU.minor)
torch.cuda.current_device = torch.accelerator.current_device_index = lambda: 0
torch.cuda.Stream = torch.cuda.Event = torch.cuda.current_stream = torch.Stream = torch.Event = MagicMock
torch.accelerator.empty_cache = torch.accelerator.synchronize = MagicMock()
torch.ops._flashkda_C = SimpleNamespace(get_workspace_size=lambda *_: 1)
torch.ops.deep_select = SimpleNamespace(get_alignment_requirement=lambda: (1, 1))
torch.ops._C, torch.library.register_fake = MagicMock(), lambda name, *more, **options: lambda fake: fake


class OnMeta(torch.overrides.TorchFunctionMode):
    """Tensors that are asked for on the GPU go to the meta device."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        is_table = func is torch.empty  # such as embeddings that stay on the host
        if is_table or str(kwargs.get("device")).startswith(("cuda", "0")):
            kwargs.pop("pin_memory", None)
            kwargs["device"] = "meta"
        return args[0] if func is torch.Tensor.cuda else func(*args, **kwargs)


def use(gpu):
    """Take a gqa-calc `Hardware` for the device."""
    major, minor = divmod(round(10 * gpu.compute_capability), 10)
    names = {"dgx-spark": "GB10"}
    vars(GPU).update(major=major, minor=minor, total_memory=gpu.memory_bytes, count=gpu.node_gpus)
    vars(GPU).update(name="NVIDIA " + names.get(gpu.name, gpu.name.upper()), is_integrated=gpu.shared_memory)


def configure(line):
    """vLLM's config for a launch line. It raises what `vllm serve` would."""
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
    from vllm.model_executor.models import registry
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    registry._run_in_subprocess = lambda inspect: inspect()  # which would lack the stand-ins
    _, _, model, *words = shlex.split(line)
    args = make_arg_parser(FlexibleArgumentParser()).parse_args(["--model", model, *words])
    validate_parsed_serve_args(args)
    args.skip_tokenizer_init = True
    return AsyncEngineArgs.from_cli_args(args).create_engine_config(UsageContext.OPENAI_API_SERVER)


def _groups(config, rank):
    from vllm.distributed import parallel_state

    def group(group_ranks, *args, **kwargs):
        made = object.__new__(parallel_state.GroupCoordinator)
        ranks = next(each for each in group_ranks if rank in each)
        vars(made).update(rank=rank, ranks=ranks, world_size=len(ranks), rank_in_group=ranks.index(rank))
        vars(made).update(local_rank=0, device="meta", unique_name="", device_communicator=MagicMock())
        vars(made).update(device_group=MagicMock(), cpu_group=MagicMock(), group_ranks=group_ranks)
        return made

    size, stack = config.parallel_config.world_size_across_dp, ExitStack()
    for name, value in {
        "is_initialized": True,
        "get_world_size": size,
        "get_rank": rank,
        "get_backend": "nccl",
    }.items():
        stack.enter_context(patch.object(torch.distributed, name, return_value=value))
    stack.enter_context(
        patch.dict(
            vars(parallel_state),
            init_model_parallel_group=group,
            in_the_same_node_as=lambda *_, **__: [False],
        )
    )
    parallel_state._WORLD, parallel_state._NODE_COUNT = group([list(range(size))]), 1
    parallel = config.parallel_config
    parallel_state.initialize_model_parallel(parallel.tensor_parallel_size, parallel.pipeline_parallel_size)
    return stack


def _stage(config, rank):
    """Build one rank's model. Returns its weights' bytes on the GPU, its caches and its backends' layouts."""
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.layers.attention import mla_attention
    from vllm.model_executor.layers.rotary_embedding import _ROPE_DICT
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.utils.torch_utils import set_default_torch_dtype
    from vllm.v1.worker.gpu.attn_utils import get_kv_cache_layer_configs
    from vllm.v1.worker.worker_base import WorkerBase
    from vllm.v1.worker.workspace import init_workspace_manager

    _ROPE_DICT.clear()
    mla_attention.allocate_shardq_buffers = MagicMock()  # in memory that GPUs share
    if config.model_config.hf_config.model_type == "deepseek_v41":
        from vllm.models.deepseek_v41.nvidia import model

        model.prepare_ampere_mhc = model.init_mhc_all_reduce = model.NgramHashState = MagicMock()
    init_workspace_manager(torch.device("meta"))
    config.compilation_config.static_forward_context.clear()
    with set_current_vllm_config(config), _groups(config, rank):
        with set_default_torch_dtype(config.model_config.dtype), torch.device("meta"), OnMeta():
            models = [initialize_model(config)]
            if drafting := config.speculative_config:
                models.append(initialize_model(config, model_config=drafting.draft_model_config))
        vllm.platforms.current_platform.update_block_size_for_backend(config)
        layouts = WorkerBase.get_supported_kv_cache_layouts(SimpleNamespace(vllm_config=config))
        return (
            sum(each.nbytes for name, each in models[0].named_parameters() if "ngram" not in name),
            get_kv_cache_layer_configs(config),
            layouts,
        )


def start(line, budget_bytes):
    """The config, the scheduler's plan of the cache, and each stage's bytes of weights."""
    from vllm.v1.attention.backends.utils import resolve_kv_cache_layout
    from vllm.v1.attention.selector import _cached_get_attn_backend
    from vllm.v1.core import kv_cache_planning

    _cached_get_attn_backend.cache_clear()
    config = configure(line)
    tp, pp = config.parallel_config.tensor_parallel_size, config.parallel_config.pipeline_parallel_size
    weights, stages, layouts = zip(*(_stage(config, stage * tp) for stage in range(pp)), strict=True)
    resolve_kv_cache_layout(config, list(layouts), [layer for stage in stages for layer in stage.values()])
    groups = kv_cache_planning.get_global_kv_cache_groups(config, list(stages))
    planned, _ = kv_cache_planning.plan_kv_cache(config, list(stages), [budget_bytes] * pp, groups)
    config.cache_config.num_gpu_blocks = planned.num_blocks
    return config, planned, weights


def runs_together(config, planned, batch, seq):
    """Whether vLLM's scheduler takes this many distinct sequences to `seq` tokens at once, with no preemption."""
    from vllm import SamplingParams
    from vllm.utils.hashing import sha256
    from vllm.v1.core import kv_cache_utils
    from vllm.v1.outputs import ModelRunnerOutput
    from vllm.v1.request import Request

    block_size, hash_size = kv_cache_utils.resolve_kv_cache_block_sizes(planned, config)
    planned.hash_block_size = hash_size
    planned.cache_hit_alignment_tokens = kv_cache_utils.resolve_cache_hit_alignment_tokens(
        planned, config, block_size, hash_size
    )
    grammars = MagicMock(**{"should_advance.return_value": False})
    scheduler = config.scheduler_config.get_scheduler_cls()(config, planned, grammars, block_size, hash_size)
    kv_cache_utils.init_none_hash(sha256)
    hasher = kv_cache_utils.get_request_block_hasher(hash_size, sha256, config.num_hash_lookahead_tokens)
    output = (
        batch * seq // config.scheduler_config.max_num_batched_tokens + 16
    )  # the first outlasts every prefill
    settings = SamplingParams(max_tokens=output, ignore_eos=True)
    requests = [
        Request(str(n), [n + 1] * (seq - output), settings, None, block_hasher=hasher) for n in range(batch)
    ]
    for request in requests:
        scheduler.add_request(request)

    in_flight, most = [], 0  # it schedules a step ahead of the results
    while scheduler.has_unfinished_requests():
        step = scheduler.schedule()
        ids = list(step.num_scheduled_tokens)
        decoding = [requests[int(n)].num_computed_tokens >= seq - output for n in ids]
        most = max(most, sum(decoding))
        sampled = [[0] if is_decoding else [] for is_decoding in decoding]
        in_flight.append((step, ModelRunnerOutput(req_ids=ids, sampled_token_ids=sampled)))
        if len(in_flight) == 2:
            scheduler.update_from_output(*in_flight.pop(0))
    return most == batch and not any(request.num_preemptions for request in requests)
