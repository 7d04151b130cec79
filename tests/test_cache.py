from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError, Model, cache_size, load_model, sweep
from gqa_calc.layers import Attention, Buffer, CrossAttention, Indexer, Latent, Recurrent

FULL = Attention(query_heads=8, kv_heads=2, head_dim=64)
MAMBA = Recurrent(mixer="mamba2", inner_dim=1024, state_dim=16, groups=2, conv_kernel=4)
ROW = 2 * 2 * 64 * 2


def model_of(*layers):
    return Model(name="test", layers=tuple(each if isinstance(each, tuple) else (each,) for each in layers))


@given(*[st.integers(1, most) for most in (200, 16, 16, 512, 10**7, 4096)])
def test_a_plain_model_follows_the_formula(layers, groups, share, dim, seq, batch):
    model = Model.plain(layers=layers, query_heads=groups * share, kv_heads=groups, head_dim=dim)
    row = cache_size(model, seq, batch=batch)
    assert row.total_bytes == 2 * layers * groups * dim * seq * batch * 2
    assert row.reduction == share


@pytest.mark.parametrize(
    ("dtype", "bits"),
    [
        *[("fp32", 32), ("float16", 16), ("torch.bfloat16", 16), ("fp8_e4m3", 8), ("nvfp4", 4.5)],
        *[("Q8_0", 8.5), ("q5_1", 6), ("q5_0", 5.5), ("q4_1", 5), ("q4_0", 4.5), ("IQ4_NL", 4.5)],
        *[
            ("int8", 8 + 32 / 64),
            ("fp8_per_token_head", 8 + 32 / 64),
            ("int4", 4 + 32 / 64),
            ("q8_0/q4_0", (8.5 + 4.5) / 2),
        ],
    ],
)
def test_cache_types_count_their_scales(dtype, bits):
    assert cache_size(model_of(FULL), 10, kv_dtype=dtype).kv_bytes == 10 * 2 * 2 * 64 * bits / 8


def test_a_block_type_must_divide_the_head():
    with pytest.raises(InputError, match="32 values to a block"):
        cache_size("phi-2", kv_dtype="q8_0")


def test_k_and_v_of_different_sizes_and_types():
    model = model_of(replace(FULL, head_dim=192, value_dim=128))
    assert cache_size(model, 1, kv_dtype="fp32/fp8").kv_bytes == 2 * (192 * 4 + 128)


@pytest.mark.parametrize(("seq", "held", "next_token"), [(99, 99, ROW), (100, 100, 0), (5000, 100, 0)])
def test_a_window_stops_growing(seq, held, next_token):
    row = cache_size(model_of(replace(FULL, window=100)), seq)
    assert (row.kv_bytes, row.bytes_per_token) == (held * ROW, next_token)


def test_shared_and_empty_layers_hold_nothing():
    assert cache_size(model_of(FULL, replace(FULL, shared=True), ()), 7).total_bytes == 7 * ROW


def test_compressed_streams_hold_whole_rows():
    layer = (Latent(query_heads=8, latent_dim=512, ratio=4), Indexer(head_dim=128, ratio=4))
    row = cache_size(model_of(layer), 103)
    assert (row.kv_bytes, row.bytes_per_token) == (25 * (512 + 128) * 2, (512 + 128) * 2 // 4)
    assert [part.rows(103) for part in layer] == [25, 25]


def test_the_source_s_length_is_cross_attention_s_alone():
    cross = CrossAttention(query_heads=8, kv_heads=2, head_dim=64, window=512)
    row = cache_size(model_of((FULL, cross)).with_source_seq(3), 10)
    assert (row.kv_bytes, row.cross_attention_bytes) == (10 * ROW, 3 * ROW)


def test_state_and_cross_attention_stand_apart():
    cross = CrossAttention(query_heads=8, kv_heads=2, head_dim=64, window=512)
    row = cache_size(model_of((FULL, cross), MAMBA), 10, batch=3)
    assert row.kv_bytes == 3 * 10 * ROW
    assert row.cross_attention_bytes == 3 * 512 * ROW
    assert row.state_bytes == 3 * ((1024 + 2 * 2 * 16) * 4 * 2 + 1024 * 16 * 4)
    assert row.total_bytes == row.kv_bytes + row.cross_attention_bytes + row.state_bytes
    assert cache_size(model_of((FULL, cross), MAMBA), 10, batch=3, tp=2).bytes_per_gpu == row.total_bytes // 2


@pytest.mark.parametrize(("tp", "share"), [(1, 1), (4, 4), (8, 8), (16, 8), (64, 8)])
def test_kv_heads_are_copied_once_tp_passes_g(tp, share):
    assert cache_size("llama2-70b", 4096, tp=tp).bytes_per_gpu == 1_342_177_280 // share


def test_a_latent_cache_is_whole_on_every_gpu_and_has_no_groups():
    (row,) = sweep("deepseek-v3", seq=1, tp=8)
    assert (row.bytes_per_gpu, row.groups, row.kind, row.reduction) == (70_272, None, "latent", None)


def test_the_sweep_changes_only_layers_that_have_groups():
    rows = sweep("jamba", seq=1000)
    assert [row.kv_bytes for row in rows] == [2 * 4 * g * 128 * 1000 * 2 for g in (32, 16, 8, 4, 2, 1)]
    assert len({row.state_bytes for row in rows}) == 1


def test_layers_that_differ_in_kv_heads_keep_them_in_the_native_row():
    rows = sweep(model_of(FULL, replace(FULL, kv_heads=4)), seq=1)
    assert [(row.groups, row.native, row.kv_bytes // 256) for row in rows] == [
        *[(None, True, 6), (8, False, 16), (4, False, 8), (2, False, 4), (1, False, 2)]
    ]


def test_the_kind_of_a_model_whose_layers_differ():
    latent, mha = Latent(query_heads=8, latent_dim=8), replace(FULL, kv_heads=8)
    models = (model_of(MAMBA), model_of(MAMBA, latent), model_of(FULL, mha))
    assert [cache_size(model, 1).kind for model in models] == ["recurrent", "latent", "mixed"]


def test_gemma_3_27b_has_ten_global_layers():
    assert (
        cache_size(load_model("gemma3-27b"), "128k").kv_bytes == (10 * 131_072 + 52 * 1024) * 2 * 16 * 128 * 2
    )


@pytest.mark.parametrize(("tp", "groups"), [(1, 2), (2, 1), (8, 1)])
def test_states_are_split_down_to_one_group(tp, groups):
    model = model_of((MAMBA, Buffer(bytes=7), Buffer(bytes=100, kv_heads=2, query_heads=8)))
    convolution, state = (1024 // tp + 2 * groups * 16) * 4 * 2, 1024 // tp * 16 * 4
    assert cache_size(model, 1, tp=tp).bytes_per_gpu == convolution + state + 7 + groups * 100


def test_a_buffer_for_each_kv_head_follows_g():
    model = model_of((FULL, Buffer(bytes=7), Buffer(bytes=100, kv_heads=2, query_heads=8)))
    assert [(row.kind, row.state_bytes) for row in sweep(model, seq=1)] == [
        *[("MHA", 807), ("GQA", 407), ("GQA", 207), ("MQA", 107)]
    ]


@pytest.mark.parametrize(
    ("layer", "tps"),
    [
        (replace(FULL, query_heads=12, kv_heads=4), [1, 2, 4, 12]),
        (replace(MAMBA, inner_dim=24, groups=4), [1, 2, 4, 8]),
        ((Latent(query_heads=6, latent_dim=8), Indexer(head_dim=5)), [1, 2, 3, 6]),
        ((FULL, replace(MAMBA, inner_dim=12)), [1, 2, 4]),
    ],
)
def test_tp_must_divide_the_heads_and_split_or_copy_the_groups_evenly(layer, tps):
    assert model_of(layer).valid_tps == tps


def test_the_k_and_v_projections_leave_out_shared_layers():
    model = model_of(FULL, FULL, replace(FULL, value_dim=32), replace(FULL, shared=True))
    row = cache_size(replace(model, hidden_size=100), 1)
    assert row.kv_projection_parameters == 100 * 2 * (2 * 128 + 96)


def test_a_decode_step_multiplies_each_query_head_by_a_key_and_a_value():
    assert replace(FULL, value_dim=32).row_flops() == 8 * (2 * 64 + 2 * 32)


def test_the_limits_of_a_shape():
    model = Model.plain(layers=4096, query_heads=4096, head_dim=1)
    assert cache_size(model, 1).kv_bytes == 2 * 4096 * 4096 * 2
    for shape in ({"layers": 4097}, {"query_heads": 4097}):
        with pytest.raises(InputError, match="4,097"):
            Model.plain(**{"layers": 1, "query_heads": 1, "head_dim": 1} | shape)
    with pytest.raises(InputError, match="window is 0"):
        replace(FULL, window=0)
