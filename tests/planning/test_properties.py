"""Random plans across engines, layouts and machines: what an answer promises holds when it is asked again."""

import csv
import io
import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gqa_calc import InputError, fit, load_model
from gqa_calc.api import plans
from gqa_calc.options import spelled
from gqa_calc.planning.changes import changes
from gqa_calc.planning.hardware import load_hardware

NAMES = "llama3.1-8b gemma3-27b gpt-oss-20b qwen3.5-27b deepseek-v2-lite qwen3-30b-a3b nemotron3-nano-30b"
MODELS = {name: load_model(name) for name in NAMES.split()}
LAYOUTS = [{}, {"tp": 2}, {"pp": 2}, {"pp": 3}, {"dp": 2}, {"tp": 2, "dp": 2, "ep": True}, {"replicas": 2}]
SETTINGS = [{}, {"kv_dtype": "fp8"}, {"eager": True}, {"mtp": 2}, {"utilization": 0.8}, {"weights": "int4"}]
DESKTOP = ["llama.cpp", "ollama"]
LOCAL = [{}, {"ram": "32GiB"}, {"unified": True}, {"kv_dtype": "q8_0"}]


@st.composite
def cases(draw):
    engine = draw(st.sampled_from([None, "vllm", "vllm@0.19", "sglang", "sglang@0.5", *DESKTOP]))
    case = {"model": draw(st.sampled_from(list(MODELS))), "engine": engine}
    case |= {"seq": draw(st.integers(1, 131_072)), "batch": draw(st.integers(1, 300) | st.integers(1, 4))}
    if engine in DESKTOP:
        case |= {
            "gpu": draw(st.sampled_from(["4090", "3090+rtx-3060-12gb", "m4-pro-48gb"])),
            "weights": "Q4_K_M",
        }
        case |= draw(st.sampled_from(LOCAL))
    else:
        case |= {"gpu": draw(st.sampled_from(["h100", "h200", "l40s", "dgx-spark", "mi300x"]))}
        case |= draw(st.sampled_from(LAYOUTS)) | draw(st.sampled_from(SETTINGS))
    with suppress(InputError):
        return case, ask(case)
    return assume(False)


def ask(case, **changed):
    case = case | changed
    return fit(MODELS[case.pop("model")], **case)


@settings(max_examples=150)
@given(cases())
def test_each_limit_fits_and_one_more_does_not(drawn):
    case, plan = drawn
    assert plan.fits == (case["batch"] <= plan.max_batch) == (case["seq"] <= plan.max_seq)
    assert plan.fits == (plan.verdict == "fits")
    for name, limit in (("batch", plan.max_batch), ("seq", plan.max_seq)):
        assert not limit or ask(case, **{name: limit}).fits
        assert not ask(case, **{name: limit + 1}).fits
    if plan.fits:
        assert plan.allocated_bytes + plan.margin_bytes <= plan.kv_budget_bytes


@given(cases())
def test_no_fewer_gpus_fit_than_the_fewest(drawn):
    case, plan = drawn
    assume(plan.min_gpus and "+" not in case["gpu"])
    best = ask(
        case, **{key: getattr(plan, f"min_gpus_{key}") for key in ("tp", "dp", "ep", "pp", "replicas")}
    )
    assert (best.fits, best.gpus) == (True, plan.min_gpus)
    for tp in (1, 2, 4, 8):
        with suppress(InputError):
            replicas = (plan.min_gpus - 1) // (tp * plan.dp * case.get("pp", 1))
            assert not replicas or not ask(case, tp=tp, replicas=replicas).fits


@given(cases())
def test_each_offered_change_fits(drawn):
    case, plan = drawn
    case |= {"batch": 2 * plan.max_batch + 1}
    options = {name: value for name, value in case.items() if name != "model"}
    for change in changes(plans(MODELS[case["model"]], groups="native", **options).only_answer()):
        assert ask(case, **change.options).fits, change


@given(cases(), st.integers(1, 8))
def test_more_memory_never_fits_less(drawn, gib):
    case, plan = drawn
    assume("+" not in case["gpu"])
    gpu = load_hardware(case["gpu"])
    assert (
        ask(case, gpu=replace(gpu, memory_bytes=gpu.memory_bytes + gib * 2**30)).max_batch >= plan.max_batch
    )


@settings(max_examples=30)
@given(cases())
def test_python_json_and_csv_agree_and_the_screen_keeps_to_80_columns(cli, drawn):
    case, plan = drawn
    words = [case["model"]]
    for name, value in case.items():
        if name != "model" and value is not None:
            words.append(spelled(name) if value is True else f"{spelled(name)}={value}")

    status, out, _ = cli("fit", *words, "--json")
    record = json.loads(out, parse_constant=pytest.fail)  # such as NaN
    del record["changes"]
    assert (status, record) == (0 if plan.fits else 1, plan._asdict())

    (row,) = csv.DictReader(io.StringIO(cli("sweep", *words, "--groups native --csv -").out))
    assert row == {name: "" if value is None else str(value) for name, value in record.items()}

    too_wide = [line for line in cli("fit", *words).out.splitlines() if len(line) > 80]
    assert too_wide in ([], [plan.command])
