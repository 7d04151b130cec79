"""Start SGLang as far as it goes without a GPU.

Its own code parses a launch line, resolves and checks its arguments, and sizes its pools from the memory
that is free. It builds no model. Only the device and the kernels are stand-ins.
"""

import os
import shlex
import subprocess
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

os.environ.update(SGLANG_HOST_IP="127.0.0.1")

import torch
import torch._dynamo
import transformers.utils.import_utils

from tests.oracles.stand_ins import stand_in_for

transformers.utils.import_utils.is_torchvision_available()  # it keeps this answer, from before the stand-in
stand_in_for("""
    sgl_kernel flashinfer deep_gemm deep_ep cutlass cuda quack tilelang tvm_ffi xgrammar llguidance
    torchvision torchaudio torchcodec cv2 numba nvtx IPython flash_attn gguf soundfile scipy dill
""")

GPU = SimpleNamespace(
    name="", major=9, minor=0, total_memory=0, multi_processor_count=132, is_integrated=False
)
torch.version.cuda = "13.0"
torch.cuda.is_available = lambda: True
torch.cuda.device_count = lambda: 8
torch.cuda.current_device = lambda: 0
torch.cuda.get_device_properties = lambda device=None: GPU
torch.cuda.get_device_name = lambda device=None: GPU.name
torch.cuda.get_device_capability = lambda device=None: (GPU.major, GPU.minor)
torch.cuda.mem_get_info = lambda device=None: (GPU.total_memory, GPU.total_memory)
torch.library.register_fake = lambda name, *more, **options: lambda fake: fake


def use(gpu):
    """Take a gqa-calc `Hardware` for the device, before SGLang is imported: it keeps what it first finds."""
    major, minor = divmod(round(10 * gpu.compute_capability), 10)
    vars(GPU).update(major=major, minor=minor, total_memory=gpu.memory_bytes, is_integrated=gpu.shared_memory)
    GPU.name = "NVIDIA " + gpu.name.upper()


def configure(line):
    """SGLang's arguments for a launch line. It raises what the server would."""
    from sglang.srt import runtime_context
    from sglang.srt.server_args import prepare_server_args

    runtime_context.reset_context()
    arguments = prepare_server_args([*shlex.split(line)[3:], "--log-level", "critical"])
    listing = SimpleNamespace(returncode=0, stdout=f"{GPU.total_memory // 2**20}\n")
    with patch.object(subprocess, "run", return_value=listing):  # nvidia-smi
        arguments.resolve_once()
        arguments.check_server_args()
    runtime_context.publish(arguments, role="scheduler", ranks=runtime_context.SpawnRanks(world_rank=0))
    return arguments


def start(line, budget_bytes):
    """The resolved settings, and the pools that this much memory gives."""
    from sglang.srt import runtime_context
    from sglang.srt.configs.model_config import AttentionArch, ModelConfig
    from sglang.srt.mem_cache import kv_cache_configurator
    from sglang.srt.mem_cache.kv_cache_dtype import configure_kv_cache_dtype
    from sglang.srt.model_executor.model_runner_components import (
        layer_setup,
        load_model_utils,
        spec_aux_hidden_state,
    )
    from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

    arguments = configure(line)
    config, model = ModelConfig.from_server_args(arguments), SimpleNamespace()
    drafting = SpeculativeAlgorithm.from_string(runtime_context.get_spec().speculative_algorithm)
    common = {"model_config": config, "is_draft_worker": False}
    dtype_name, dtype = configure_kv_cache_dtype(
        server_args_kv_cache_dtype=runtime_context.get_model().kv_cache_dtype,
        quant_config=None,
        model_dtype=config.dtype,
        is_dflash=False,
        speculative_draft_attention_backend=None,
        **common,
    )
    schedule = runtime_context.get_schedule()
    sizer = kv_cache_configurator.KVCacheConfigurator(
        **common,
        **dict.fromkeys(
            ["forward_stream", "req_to_token_pool", "sampling_params_pool", "memory_pool_config"]
        ),
        device="cuda",
        gpu_id=0,
        attn_dp_size=runtime_context.get_parallel().attn_dp_size,
        pp_size=1,
        pp_group=MagicMock(),
        model=model,
        server_args=arguments,
        kv_cache_dtype=dtype,
        kv_cache_dtype_str=dtype_name,
        model_dtype=config.dtype,
        page_size=schedule.page_size,
        sliding_window_size=load_model_utils.resolve_sliding_window_size(model, config),
        spec_algorithm=drafting,
        post_capture_kv_active=False,
        spec_aux_config=spec_aux_hidden_state.resolve_spec_aux_hidden_state_config(
            server_args=arguments, spec_algorithm=drafting, **common
        ),
        is_hybrid_swa=config.is_hybrid_swa,
        is_hybrid_swa_compress=config.is_hybrid_swa_compress,
        use_mla_backend=config.attention_arch == AttentionArch.MLA,
        layer_info=layer_setup.resolve_layer_indices(model=model, **common),
        token_to_kv_pool_allocator=None,
    )
    with (
        patch.object(kv_cache_configurator, "get_available_gpu_memory", return_value=budget_bytes / 2**30),
        runtime_context.get_parallel().override(world_group=MagicMock()),
    ):
        pools, _ = sizer._resolve_memory_pool_config(pre_model_load_memory=0)
    return runtime_context.get_schedule(), dtype, pools
