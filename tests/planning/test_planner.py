from dataclasses import replace

import pytest

from gqa_calc import InputError, Model, fit, load_model, sweep
from gqa_calc.api import plans
from gqa_calc.planning.changes import changes
from gqa_calc.planning.hardware import Hardware

GIB = 2**30


def by_hand(weights_gib, **options):
    """A GPU has 10 GiB for weights and cache, a node has 4 of them, and a sequence takes 1 GiB."""
    model = Model.plain(layers=16, query_heads=8, head_dim=128)
    gpu = Hardware(name="test", memory_bytes=11 * GIB, bytes_per_s=10**12, node_gpus=4)
    settings = {"gpu": gpu, "groups": "native", "seq": "16k", "weights": int(weights_gib * GIB)}
    return plans(model, **settings | options).only_answer()


def test_a_plan_by_hand(write):
    gpu = write("gpu.yaml", "memory: 41 GiB\nreserved: 1 GiB\nbandwidth: 1 TB/s\n")
    plan = fit("llama3-8b", gpu, seq="8k", batch=4, weights="16GiB", overhead="2GiB", utilization=0.9)
    assert (plan.kv_budget_bytes, plan.allocated_bytes) == ((36 - 16 - 2) * GIB, 4 * GIB)
    assert (plan.fits, plan.max_batch, plan.max_seq, plan.max_seq_limit) == (True, 18, 8192, "model")
    assert (plan.kv_tokens, plan.concurrency, plan.weights_basis) == (18 * 8192, 18, "given")


def test_auto_takes_the_smallest_layout_and_then_replicas():
    small, large = (fit("llama3.1-70b", "h100", seq="16k", batch=batch, tp="auto") for batch in (1, 200))
    assert (small.tp, small.replicas) == (2, 1)  # 131 GiB of weights
    assert large.fits
    assert large.replicas > 1
    assert large.gpus * large.memory_bytes > 200 * 5 * GIB + large.replicas * 131 * GIB


def test_under_pp_the_tightest_stage_decides():
    plan = fit("llama3-8b", "h100", seq="8k", pp=3, kv_budget="11GiB")  # 11, 11 and 10 layers of 32 MiB
    assert (plan.allocated_bytes, plan.max_batch) == (11 * 32 * 2**20, 32)


def test_a_smaller_g_buys_users_and_speed():
    plans = sweep("llama2-7b", seq="4k", batch=8, gpu="h100")
    for field in ("max_batch", "decode_tokens_per_s"):
        values = [getattr(plan, field) for plan in plans]
        assert values == sorted(set(values))


@pytest.mark.parametrize(("kind", "gib"), [("Q4_K_M", 4.58), ("Q8_0", 7.95), ("Q6_K", 6.14), ("bf16", 14.96)])
def test_weight_types_against_llama_cpp_s_listed_sizes(kind, gib):
    assert fit("llama3.1-8b", "h100", weights=kind, engine="none").weights_bytes / GIB == pytest.approx(
        gib, abs=0.01
    )


def test_speed_never_passes_the_ceilings_and_has_a_narrow_range():
    one, many = (fit("llama3-8b", "h100", seq=16, batch=batch) for batch in (1, 4096))
    assert one.decode_seconds_per_token > 15e9 / 3350e9
    assert many.decode_seconds_per_token > 4096 * 2 * 7.5e9 / 989e12
    assert 1 < one.decode_tokens_per_s_high / one.decode_tokens_per_s_low <= 1.6


def test_what_does_not_fit_has_no_speed_and_no_command():
    plan = fit("llama3-70b", "4090", engine="vllm")
    assert (plan.decode_tokens_per_s, plan.command) == (None, None)


def test_a_given_budget_does_not_make_room_for_the_weights():
    verdicts = [fit(model, "4090", seq=64, kv_budget="5GiB").fits for model in ("llama3-8b", "llama3-70b")]
    assert verdicts == [True, False]


def test_past_the_model_s_maximum_auto_still_takes_the_smallest_layout():
    plan = fit("llama3-8b", "h100", seq="16k", tp="AUTO")
    assert (plan.fits, plan.max_batch_limit, plan.gpus, plan.min_gpus) == (False, "model", 1, None)


@pytest.mark.parametrize("axis", ["models", "gpu", "seq", "groups", "kv_dtype", "tp"])
def test_an_empty_list_is_refused(axis):
    with pytest.raises(InputError, match="list is empty"):
        sweep(**{"models": "gpt2", "gpu": "h100", axis: []})


@pytest.mark.parametrize(("memory_gib", "overhead_gib"), [(16, 1), (80, 4)])
def test_without_an_engine_the_overhead_is_5_percent_and_at_least_1_gib(memory_gib, overhead_gib):
    plan = fit("gpt2", Hardware(name="test", memory_bytes=memory_gib * GIB, bytes_per_s=10**12))
    assert (plan.overhead_bytes, plan.reserved_bytes, plan.margin_bytes) == (overhead_gib * GIB, 0, 0)


@pytest.mark.parametrize(
    ("weights_gib", "options", "layout", "fewest"),
    [
        (7.5, {"batch": 2}, (1, 1, True), (1, 1)),
        (7.5, {"batch": 3}, (2, 1, True), (2, 1)),  # rather than two replicas
        (7.5, {"batch": 32}, (4, 1, True), (4, 1)),
        (7.5, {"batch": 33}, (2, 3, True), (2, 3)),  # past a node; 12 sequences on each pair
        (7.5, {"batch": 64}, (4, 2, True), (4, 2)),  # as few GPUs as tp 8, but within nodes
        (7.5, {"batch": 70}, (8, 1, True), (8, 1)),
        (7.5, {"batch": 24, "replicas": 2}, (2, 2, True), (4, 1)),
        (7.5, {"batch": 70, "replicas": 1}, (8, 1, True), (8, 1)),
        (7.5, {"batch": 73, "replicas": 1}, (4, 1, False), (4, 3)),
        (100, {}, (4, 1, False), (None, None)),
        (100, {"pp": 8}, (2, 1, True), (2, 1)),
        (900, {"pp": 8}, (1, 1, False), (None, None)),  # none is within a node
    ],
)
def test_auto_by_hand(weights_gib, options, layout, fewest):
    row = by_hand(weights_gib, tp="auto", **options).row
    assert ((row.tp, row.replicas, row.fits), (row.min_gpus_tp, row.min_gpus_replicas)) == (layout, fewest)


def test_auto_deals_out_experts_only_evenly_and_to_at_most_32_gpus():
    def ranks(model):
        engine = plans(model, gpu="h200", groups="native").only_answer().engine
        return {layout.dp for layout in engine.layouts() if layout.ep and layout.tp == 1}

    assert (ranks("mixtral-8x7b"), ranks("deepseek-v3")) == ({2, 4, 8}, {2, 4, 8, 16, 32})


def test_the_longest_context_by_hand():
    row = by_hand(7.5, batch=9, replicas=2).row
    assert (row.max_batch, row.max_seq, row.max_seq_limit) == (2 * 2, 16_384 * 2.5 / 5, "memory")


@pytest.mark.parametrize(("weights_gib", "pp"), [(100, 2), (200, 4), (400, 8), (800, 16)])
def test_where_no_tp_is_enough_the_fewest_stages_are_offered(weights_gib, pp):
    assert next(iter(changes(by_hand(weights_gib)))).options == {"tp": "auto", "pp": pp}


def test_auto_goes_up_to_tp_64():
    assert fit("llama3.1-405b", "4080", seq=1, tp="auto").tp == 64  # for 756 GiB


@pytest.mark.parametrize(
    ("weights_gib", "seq", "offered"), [(9.9375, "16k", 1024), (9.96875, "16k", None), (9.96875, "2k", 512)]
)
def test_a_shorter_context_is_offered_from_1024_tokens_or_a_quarter(weights_gib, seq, offered):
    found = {change.what: change.row.seq for change in changes(by_hand(weights_gib, seq=seq))}
    assert found.get("a shorter context") == offered


def test_a_looped_model_reads_its_layers_once_for_each_pass():
    model = load_model("llama3-70b")
    looped = replace(model, weights=replace(model.weights, passes=2))
    once, twice = (fit(each, "b200", seq=1).decode_seconds_per_token for each in (model, looped))
    assert 0.7 < 2 * 68.5e9 / 7700e9 / (twice - once) < 1


def test_auto_counts_the_gpus_of_all_the_replicas_asked_for():
    rows = [by_hand(7.5, batch=batch, replicas=2, tp="auto").row for batch in (24, 999)]
    assert [(row.fits, row.gpus) for row in rows] == [(True, 2 * 2), (False, 2 * 4)]
    assert fit("llama3-70b", "4x3090", tp="auto", replicas=2).gpus == 4
    with pytest.raises(InputError, match="takes 6 GPUs"):
        fit("llama3-8b", "4x3090", tp=2, replicas=3)


def test_each_row_of_a_sweep_is_what_fit_gives_alone():
    options = {"gpu": "h100", "seq": "32k", "tp": "auto"}
    for row in sweep("llama3.1-70b", groups="native", batch="1..80:3", **options):
        assert row == fit("llama3.1-70b", batch=row.batch, **options)


def test_where_the_weights_do_not_fit_the_fullest_stage_is_shown():
    plan = fit("llama3-70b", "4090", pp=3)  # 27, 27 and 26 layers, and the first has the embedding
    assert plan.weights_bytes == pytest.approx(27 * 2 * 855.6e6 + 2 * 128_256 * 8192, rel=1e-3)
