
import pytest

from gqa_calc import InputError, fit, sweep

GIB = 2**30


def test_a_plan_by_hand(write):
    gpu = write("gpu.yaml", "memory: 41 GiB\nreserved: 1 GiB\nbandwidth: 1 TB/s\n")
    plan = fit("llama3-8b", gpu, seq="8k", batch=4, weights="16GiB", overhead="2GiB", utilization=0.9)
    assert (plan.kv_budget_bytes, plan.allocated_bytes) == ((36 - 16 - 2) * GIB, 4 * GIB)
    assert (plan.fits, plan.max_batch, plan.max_seq, plan.max_seq_limit) == (True, 18, 8192, "model")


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
