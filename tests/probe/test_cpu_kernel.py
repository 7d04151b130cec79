import os
import platform
import subprocess
import sys

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16, float8_e4m3fn

from gqa_calc import InputError
from gqa_calc.probe import decode_attention
from gqa_calc.probe.formats import FORMATS
from gqa_calc.probe.kernel import threads
from gqa_calc.probe.kernel.simd import HAS_BFLOAT16_PAIRS
from tests.attention import BLOCKS, TYPES, exact, random_case, stored

EACH_TYPE = pytest.mark.parametrize("kind", TYPES)


def tolerance(*kinds):
    """Products of bfloat16 round q and the weights to 8 bits, and those of integers to about 11."""
    if HAS_BFLOAT16_PAIRS and {"bf16", "fp8"} & set(kinds):
        return 8e-3
    return 3e-3 if set(BLOCKS) & set(kinds) else 2e-5


def assert_close(got, wanted, most):
    assert got.shape == wanted.shape
    assert (np.linalg.norm(got - wanted, axis=-1) <= most * np.linalg.norm(wanted, axis=-1) + most / 10).all()


def check(q, k, v, key_kind, value_kind=None):
    kinds = (key_kind, value_kind or key_kind)
    (k, keys), (v, values) = map(stored, (k, v), kinds)
    assert_close(decode_attention(q, k, v, "/".join(kinds)), exact(q, keys, values), tolerance(*kinds))


@EACH_TYPE
@pytest.mark.parametrize(("share", "dim"), [(1, 128), (2, 7), (3, 80), (7, 129), (16, 32), (71, 48)])
@settings(max_examples=12)
@given(batch=st.integers(1, 3), groups=st.integers(1, 5), seq=st.integers(1, 300) | st.integers(1000, 1100))
def test_any_shape_against_float64(kind, share, dim, batch, groups, seq):
    dim = -(-dim // 32) * 32 if kind in BLOCKS else dim
    check(*random_case(batch, groups * share, groups, seq, dim), kind)


@pytest.mark.parametrize("kinds", [("q8_0", "q4_0"), ("fp16", "q8_0"), ("q4_0", "bf16"), ("fp8", "fp32")])
def test_k_and_v_of_different_types_and_sizes(kinds):
    q, k, v = random_case(2, 10, 2, 333, 192)
    check(q, k, v[..., :128], *kinds)


@pytest.mark.parametrize(
    ("kind", "heads"), [("bf16", 16), ("bf16", 128), ("fp8", 20), ("q4_0", 2), ("fp32", 1)]
)
def test_a_latent_cache_is_read_in_place(kind, heads, monkeypatch):
    q, k, _ = random_case(2, heads, 1, 500, 576)
    k, keys = stored(k, kind)
    monkeypatch.setattr("gqa_calc.probe.decode._with_dense_rows", lambda cache: pytest.fail("it was copied"))
    got = decode_attention(q, k, k[..., : k.shape[-1] * 512 // 576], kind)
    assert_close(got, exact(q, keys, keys[..., :512]), tolerance(kind))


def test_the_types_of_plain_arrays_need_no_name():
    q, k, v = random_case(1, 3, 1, 90, 80)
    k, v = k.astype(float8_e4m3fn), v.astype(bfloat16)
    assert_close(decode_attention(q, k, v), exact(q, k, v), tolerance("fp8"))


def test_every_fp8_value_is_read_exactly():
    values = np.arange(256, dtype=np.uint8).view(float8_e4m3fn)
    v = np.where(np.isnan(values), np.zeros_like(values), values).reshape(2, 1, 1, 128)
    assert (decode_attention(np.ones((2, 1, 128)), np.zeros_like(v), v) == v[:, 0].astype(float)).all()


@pytest.mark.parametrize("kind", BLOCKS)
def test_blocks_are_written_and_read_as_gguf_does(kind):
    values = random_case(1, 1, 1, 50, 96)[1]
    ours = FORMATS[kind].encode(values)
    assert (ours == gguf.quants.quantize(values, BLOCKS[kind])).mean() > 0.999  # all but ties
    assert (FORMATS[kind].decode(ours) == gguf.quants.dequantize(ours, BLOCKS[kind])).all()


@pytest.mark.parametrize("kind", BLOCKS)
@pytest.mark.parametrize("seq", [1, 128])
def test_the_largest_integers_do_not_overflow(kind, seq):
    q, k, v = random_case(1, 1, 1, seq, 128)
    q[:], k[:], v[:] = 1, -1, -1
    k[:, :, 1:] *= 0.99
    check(q, k, v, kind)


@pytest.mark.parametrize("kind", BLOCKS)
def test_a_sink_with_a_small_value_does_not_drown_the_other_tokens(kind):
    q, k, v = random_case(1, 1, 1, 60, 128)
    k[0, 0, 0], v[0, 0, 0] = q[0, 0], v[0, 0, 0] / 1000
    (k, keys), (v, values) = stored(k, kind), stored(v, kind)
    wanted = exact(q, keys, values)
    assert np.linalg.norm(decode_attention(q, k, v, kind) - wanted) < 3e-3 * np.linalg.norm(wanted)


@EACH_TYPE
@pytest.mark.parametrize("peak", [0, 63, 64, 2500, 4999])
def test_one_huge_score_anywhere_takes_all_the_weight(kind, peak):
    q, k, v = random_case(1, 16, 1, 5000, 32)
    q[:], k[0, 0, peak] = 100, 48
    check(q, k, v, kind)


@EACH_TYPE
def test_scores_that_are_all_far_below_zero_or_keep_rising(kind):
    q, k, v = random_case(1, 16, 1, 700, 32)
    q[:], k[:] = 64, -96
    check(q, k, v, kind)
    q[:], k[:] = 1 / 16, np.arange(700)[:, None] // 2
    check(q, k, v, kind)


@EACH_TYPE
def test_a_nan_in_a_query_reaches_its_output_alone(kind):
    q, k, v = random_case(1, 16, 1, 70, 32)
    q.view(np.int32)[0, 5, 9] = 2**31 - 1  # the NaN that rounding could carry into its sign
    got = decode_attention(q, stored(k, kind)[0], stored(v, kind)[0], kind)
    assert np.isnan(got[0]).any(axis=1).tolist() == [head == 5 for head in range(16)]


@EACH_TYPE
@pytest.mark.parametrize(("seq", "share", "dim"), [(1, 1, 128), (65, 3, 80), (128, 2, 7), (129, 2, 7)])
def test_what_lies_past_the_filled_part_is_never_used(kind, seq, share, dim):
    dim = -(-dim // 32) * 32 if kind in BLOCKS else dim
    q, k, v = random_case(2, 2 * share, 2, seq + 40, dim)
    (k, keys), (v, values) = stored(k, kind), stored(v, kind)
    k.view(np.uint8)[:, :, seq:] = v.view(np.uint8)[:, :, seq:] = 0xFF  # NaN, in every type
    got = decode_attention(q, k[:, :, :seq], v[:, :, :seq], kind)
    assert_close(got, exact(q, keys[:, :, :seq], values[:, :, :seq]), tolerance(kind))


def test_other_layouts_are_read_right():
    q, k, v = random_case(2, 4, 2, 90, 7)
    by_token = np.ascontiguousarray(k.swapaxes(1, 2)).swapaxes(1, 2)
    for keys, values in ((by_token, v[::-1, ::-1]), (k, k), (k, k[..., 2:]), (by_token, by_token[..., :3])):
        assert_close(decode_attention(np.asfortranarray(q), keys, values), exact(q, keys, values), 2e-5)


@pytest.mark.parametrize("count", [3, 7, 64])
def test_any_number_of_threads_shares_the_work(count, monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: count)
    check(*random_case(1, 5 * 16, 5, 3000, 32), "fp32")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda q, k, v: (q[0], k, v), "Expected q as"),
        (lambda q, k, v: (q, k, v[:, :, 1:]), "Expected q as"),
        (lambda q, k, v: (q, k[..., 1:], v), "hold 31 values"),
        (lambda q, k, v: (q[:, :3], k, v), "must divide"),
        (lambda q, k, v: (q, k[:, :, :0], v[:, :, :0]), "No size may be 0"),
        (lambda q, k, v: (q, k, v.astype(float)), "v must be float32, float16, bfloat16"),
        (lambda q, k, v: (q, k.view(np.uint8), v), 'kv_dtype="q8_0"'),
        (lambda q, k, v: (q, k, v, "q8_0"), "must be uint8"),
        (lambda q, k, v: (q, k.view(np.uint8), v, "q8_0/fp32"), "whole blocks of 34 bytes"),
        (lambda q, k, v: (q, k, v, "q5_1"), "no q5_1 kernel"),
    ],
)
def test_bad_arrays_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        decode_attention(*change(*random_case(1, 4, 2, 8, 32)))


@pytest.fixture
def python(request):
    """Run code that has this module's names, in a process of its own."""

    def call(code, before="", **env):
        script = f"{before}\nfrom tests.probe.test_cpu_kernel import *\n{code}"
        command, root = [sys.executable, "-c", script], request.config.rootpath
        subprocess.run(command, env=os.environ | env, cwd=root, check=True, timeout=300)

    return call


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
@pytest.mark.parametrize(
    ("cpu", "features", "lanes", "is_x86"),
    [
        ("skylake-avx512", "+avx512bw,+f16c", 16, True),
        ("haswell", "+avx2,+f16c", 8, True),
        ("generic", "", 4, True),
        ("ivybridge", "+f16c", 4, False),
    ],
    ids=["AVX-512", "AVX2", "SSE2", "portable"],
)
def test_other_processors(cpu, features, lanes, is_x86, python):
    from gqa_calc.probe.kernel.simd import LANES

    if lanes > LANES:
        pytest.skip("this processor cannot run that code")
    code = f"""
from gqa_calc.probe.kernel import simd
assert simd.LANES == {lanes} and not HAS_BFLOAT16_PAIRS
simd.jit.IS_X86 = {is_x86}
for kind in TYPES:
    for share, seq, dim in (3, 300, 96), (8, 67, 32), (19, 130, 64):
        check(*random_case(1, 2 * share, 2, seq, dim), kind)
test_every_fp8_value_is_read_exactly()
"""
    python(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and guards a page")
def test_nothing_is_read_past_the_end_of_an_array(python):
    python("""
import ctypes, mmap
def at_a_page_s_end(array):
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    placed = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    placed[:] = array
    return placed
for kind in TYPES:
    for seq in 1, 128, 129:
        q, k, v = random_case(1, 9, 1, seq, 96 if kind in BLOCKS else 7)
        k, v = (at_a_page_s_end(stored(each, kind)[0]) for each in (k, v))
        assert np.isfinite(decode_attention(q, k, v, kind)).all()
""")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_runs_after_its_parent_has(python):
    python("""
import multiprocessing
case = random_case(1, 16, 4, 2000, 64)
in_parent = decode_attention(*case)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert_close(pool.apply_async(decode_attention, case).get(60), in_parent, 1e-5)
""")


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU's OpenMP")
def test_torch_is_not_left_with_nested_threads(python):
    python("""
decode_attention(*random_case(1, 16, 4, 2000, 64))
import ctypes, torch
assert not ctypes.CDLL("libgomp.so.1").omp_get_nested()
""")


def test_it_runs_where_no_folder_can_be_written(python):
    before = """
import tempfile
def refuse(*args, **options):
    raise PermissionError("Read-only file system")
tempfile.TemporaryFile = refuse  # how numba tries each folder
"""
    python('check(*random_case(1, 16, 4, 2000, 64), "fp32")', before)
