"""What vLLM cannot run: on a GPU, in a version, or with a cache type. Each refusal says what would work."""

from gqa_calc.errors import InputError
from gqa_calc.planning.engines.server import Server, dotted
from gqa_calc.planning.engines.sparse_kernels import DEEPSEEK_V4, DEEPSEEK_V41
from gqa_calc.planning.engines.vllm.releases import ADDED, DROPPED, FEATURES, Release

_16_BITS = ("bf16", "fp16")
_TRITON_ONLY = ("gpt_oss", "gemma4_text", "gemma4_unified_text")  # before Hopper: sinks, or very wide heads
_NEEDS_BFLOAT16 = ("gemma2", "gemma3_text", "glm4")  # they overflow in float16
_USE_16_BITS = "set --kv-dtype to bf16"


def check(engine: Server, release: Release) -> None:
    _check_version(engine)
    engine.needs_capability(release.least_capability, "its published builds", "try --engine llama.cpp")
    if engine.model.family in _NEEDS_BFLOAT16:
        engine.needs_capability(8.0, f"{engine.model.name} in 16 bits", "try --engine llama.cpp")
    if engine.model.weights and engine.model.weights.quantization == "mxfp4":
        engine.needs_capability(8.0, "MXFP4 weights", "try --engine llama.cpp")
    if engine.has_latents():
        _check_latent_cache(engine)
    else:
        _check_cache(engine, release)


def _check_version(engine: Server) -> None:
    model, asked = engine.model, engine.deployment
    if first := ADDED.get(model.family or ""):
        engine.needs_version(first, f"{model.family} models")
    if (last := DROPPED.get(model.family or "")) and engine.number[:2] > last:
        raise InputError(f"vLLM dropped {model.family} models after {dotted(last)}; try vllm@{dotted(last)}.")
    if asked.mtp:
        engine.needs_version(FEATURES["mtp"], "the drafting that --mtp plans")


def _check_cache(engine: Server, release: Release) -> None:
    name, family = engine.dtype.name, engine.model.family
    engine.check_cache_type(release.cache_types)
    if name == "fp8_per_token_head" or (name == "fp8" and family in _TRITON_ONLY):
        engine.needs_capability(8.9, f"this {name} cache", _USE_16_BITS)
    elif name in ("fp8", "nvfp4"):
        engine.needs_capability(8.0, f"an {name} cache", _USE_16_BITS)
    has_small_heads = any(part.head_dim < 128 for part in engine.model.attention)
    if name == "nvfp4" and has_small_heads and int(engine.capability or 10) != 10:
        raise InputError(
            f"{engine.name} has no nvfp4 cache for {engine.model.name}'s small heads on {engine.gpu.name};"
            " set --kv-dtype to fp8."
        )


def _check_latent_cache(engine: Server) -> None:
    if not engine.has_latents(sparse=True):
        engine.check_cache_type((*_16_BITS, "fp8"))
        if engine.dtype.name == "fp8":
            engine.needs_capability(8.9, "an fp8 latent cache", _USE_16_BITS)
        return
    engine.needs_capability(9.0, "sparse latent attention")
    major = int(engine.capability or 0)
    if engine.model.family == DEEPSEEK_V41 and (major not in (9, 10) or engine.number < (0, 36)):
        raise InputError(
            f"gqa-calc knows the blocks of {engine.model.name} only in vLLM 0.36, on Hopper and data-center"
            " Blackwell GPUs; try --engine vllm --gpu h200."
        )
    if engine.model.family in (DEEPSEEK_V4, DEEPSEEK_V41) or major == 12:
        engine.check_cache_type(("fp8",))
    else:
        engine.check_cache_type((*_16_BITS, "fp8", "nvfp4") if major == 10 else (*_16_BITS, "fp8"))
