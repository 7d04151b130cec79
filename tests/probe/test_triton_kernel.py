"""Without a GPU: the kernel under Triton's interpreter, and compiled ahead of time."""

import os
import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

from gqa_calc.probe.gpu import as_tensor
from tests.attention import exact, random_case, stored

pytest.importorskip("triton")

COMPILE = """
import sys, triton
from triton.backends.compiler import GPUTarget
from gqa_calc.probe.triton_kernel import Layer, attend_span, merge_spans

def shared_bytes(kernel, types, constants):
    options = {"num_stages": constants.pop("num_stages", 3)}
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(index,): [["tt.divisibility", 16]] for index, kind in enumerate(types) if "*" in kind}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, GPUTarget(*eval(sys.argv[1])), options).metadata.shared

for q, cache, layer in (
    ("bf16", "bf16", Layer(64, 128, 128, False, 2)),
    ("fp16", "i8", Layer(8, 192, 128, False, 2)),
    ("bf16", "bf16", Layer(128, 576, 512, True, 2)),
):
    types = ["*" + q, "*" + cache, "*" + cache, "*fp32", "i32", "i32", "i32", "fp32"]
    assert any(shared_bytes(attend_span, types, each) <= int(sys.argv[2]) for each in layer.settings()), layer
shared_bytes(merge_spans, ["*fp32", "*fp32", "i32"], {"DIM": 80, "WIDTH": 128, "SPANS": 128})
"""
# The interpreter's bfloat16 product is wrong.
EACH_TYPE = pytest.mark.parametrize(("kind", "tolerance"), [("fp32", 2e-5), ("fp16", 2e-3), ("fp8", 2e-3)])


def attend(q, k, v):
    from gqa_calc.probe.triton_kernel import decode_attention

    q = q.astype(np.float32 if k.dtype == np.float32 else np.float16)
    return decode_attention(*map(as_tensor, (q, k, v))), exact(q, k, v)


@EACH_TYPE
@pytest.mark.parametrize(
    "shape", [(1, 8, 8, 1, 64), (2, 6, 2, 333, 80), (1, 71, 1, 700, 64), (1, 4, 2, 130, 256)]
)
def test_against_float64(shape, kind, tolerance):
    q, k, v = random_case(*shape)
    k[:, 0, -1] *= 30  # a late, extreme score
    np.testing.assert_allclose(
        *attend(q, stored(k, kind)[0], stored(v, kind)[0]), atol=tolerance, rtol=tolerance
    )


@EACH_TYPE
@pytest.mark.parametrize(("dim", "value_dim"), [(576, 512), (200, 160), (64, 64)])
@pytest.mark.parametrize("is_latent", [True, False])
def test_a_narrower_v_and_a_latent_cache(dim, value_dim, is_latent, kind, tolerance):
    q, k, v = random_case(1, 20, 1, 50, dim)
    k, v = stored(k, kind)[0], stored(v, kind)[0]
    v = (k if is_latent else v)[..., :value_dim]
    np.testing.assert_allclose(*attend(q, k, v), atol=tolerance, rtol=tolerance)


def test_every_fp8_value_is_read_exactly():
    values = np.arange(256, dtype=np.uint8).view(float8_e4m3fn)
    v = np.where(np.isnan(values), np.zeros_like(values), values).reshape(2, 1, 1, 128)
    np.testing.assert_array_equal(*attend(np.ones((2, 1, 128)), np.zeros_like(v), v))


@pytest.mark.parametrize(
    ("target", "shared_kib"),
    [(("cuda", 86, 32), 99), (("cuda", 90, 32), 227), (("hip", "gfx942", 64), 64)],
    ids=["RTX 3090", "H100", "MI300"],
)
def test_it_compiles_within_a_gpu_s_shared_memory(target, shared_kib, tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    assert (
        subprocess.run(
            [sys.executable, "-c", COMPILE, repr(target), str(shared_kib * 1024)], env=env
        ).returncode
        == 0
    )
