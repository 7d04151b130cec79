"""The harness and the command. Nothing here asserts a speed."""

import pandas as pd
import pytest

from gqa_calc import InputError, Model
from gqa_calc.planning.hardware import load_hardware
from gqa_calc.probe import cpu, probe
from gqa_calc.probe.bench import READ, Measured
from gqa_calc.probe.run import open_device
from gqa_calc.probe.settling import Rounds, Series

pytestmark = pytest.mark.usefixtures("briefly")
MODEL = Model.plain(layers=2, query_heads=4, kv_heads=2, head_dim=32)
SHAPE = "--layers 2 --heads 4 --head-dim 32 --seq 256"
CORE_SHARE = cpu.Cpu.core_share


def test_a_row_for_each_kernel_and_g():
    rows = probe(MODEL, seq=300, kernel="fused,broadcast,torch", device="cpu")
    assert [(row.kernel, row.groups, row.ideal_speedup) for row in rows] == [
        (kernel, g, 4 / g) for kernel in ("fused", "broadcast", "torch") for g in (4, 2, 1)
    ]
    for row in rows:
        assert row.kv_bytes == 2 * row.groups * 300 * 32 * 2
        assert 0 < row.q25_seconds <= row.median_seconds <= row.q75_seconds
        assert row.bytes_per_s == row.kv_bytes / row.seconds
        assert row.predicted_seconds > row.kv_bytes / row.read_bytes_per_s
    assert rows[1].speedup == rows[0].seconds / rows[1].seconds
    assert "SDPA flash_attention" in rows[-1].backend


def test_the_prediction_from_known_ceilings(monkeypatch):
    def measure(device, cases, watched, advance):
        operands = device.query_format(cases[0])
        seconds = {
            case: 1e-6 if case.tokens == 1 else 33e-6 if case.kernel == "warm" else 5e-5 for case in cases
        }
        series = {key: Series([[each]] * 3) for key, each in (seconds | {READ: 1, operands: 1}).items()}
        return Measured(Rounds(series, [1] * 3), dict.fromkeys(cases, ""), {}, 8 * 10**9, {operands: 10**11})

    monkeypatch.setattr("gqa_calc.probe.bench.measure", measure)
    mha, gqa, mqa = probe(MODEL, seq=1000, kernel="fused", device="cpu")
    assert (mha.bound, mqa.bound) == ("memory", "arithmetic")
    assert gqa.predicted_seconds == pytest.approx(1e-6 + 1.26 * 32e-6, rel=1e-3)  # 256 kB also take 32 us


def test_models_and_types_in_one_table(cli):
    line = "probe llama3.1-8b deepseek-v2-lite --kv-dtype bf16,q8_0,q4_0 --seq 100 --device cpu"
    rows = cli(line, "--json").json
    assert [row["kv_bytes"] for row in rows] == [
        100 * values // 32 * block for values in (2 * 8 * 128, 576) for block in (64, 34, 18)
    ]
    assert [row["speedup_over_first"] for row in rows] == [
        rows[0]["seconds"] / row["seconds"] for row in rows
    ]
    assert [row["speedup"] for row in rows[3:]] == [None] * 3
    # Rounding to a step s adds s/√12 to K and as much to V. A block's largest value is about 2.3.
    assert rows[1]["type_error"] == pytest.approx(2.3 / 127 / 12**0.5 * 2**0.5, rel=0.15)
    assert rows[2]["type_error"] == pytest.approx(2.3 / 8 / 12**0.5 * 2**0.5, rel=0.15)

    out = cli(line, "--plot types.svg").out
    header = next(text for text in out.splitlines() if text.startswith("model")).split()
    assert {"KV", "time", "speed-up", "bound", "error"} <= set(header)
    assert "16 heads on a latent of 576" in " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 80


def test_a_mixed_model_says_what_its_other_layers_hold(cli):
    said = cli("probe gemma3-1b --seq 1024 --groups native --kernel fused --device cpu --json").err
    assert f"26 layers differ, and only the largest is timed. At 1,024 tokens they hold {4 + 22 / 2}" in said


def test_k_and_v_of_different_types_are_timed_and_broadcast():
    rows = probe(MODEL, seq=70, groups=2, kv_dtype="q8_0/q4_0,fp8", device="cpu")
    assert [row.kv_bytes for row in rows if row.seconds] == [2 * 70 * (34 + 18), 2 * 70 * 64] * 2


def test_a_kernel_that_lacks_a_type_skips_its_rows():
    rows = probe(MODEL, seq=70, groups=2, kv_dtype="fp16,fp8", kernel="torch", device="cpu")
    assert [row.skipped for row in rows] == [None, "SDPA takes no fp8 cache"]


def test_a_wrong_kernel_is_never_timed(monkeypatch):
    monkeypatch.setattr(cpu, "attend", lambda q, k, v, **options: 0 * q)
    with pytest.raises(ArithmeticError, match="kernel is wrong"):
        probe(MODEL, seq=64, device="cpu")


def test_rows_that_would_swap_are_skipped(monkeypatch):
    monkeypatch.setattr(cpu.Cpu, "free_bytes", lambda self: 2**26)
    small, large = probe(MODEL, seq="64,1M", groups="native", kernel="fused", device="cpu")
    assert (small.skipped, large.median_seconds) == (None, None)
    assert large.skipped.startswith("needs")
    with pytest.raises(InputError, match="smallest row needs"):
        probe(MODEL, seq="1M", device="cpu")


def test_the_table_and_a_saved_profile_that_fit_reads(cli, tmp_path):
    result = cli("probe", SHAPE, "--threads 1 --save here.yaml --plot probe.svg")
    assert result.status == 0
    assert "speed-up" in result.out
    assert max(map(len, result.out.splitlines())) <= 80
    assert "ideal, h/g" in (tmp_path / "probe.svg").read_text()
    assert load_hardware("here.yaml").vendor == "cpu"
    assert cli("fit gpt2 --gpu here.yaml --json").json["decode_tokens_per_s"] > 0


def test_a_busy_machine_gets_no_speedup_headline_plot_or_profile(cli, monkeypatch, tmp_path):
    line = "probe qwen2.5-0.5b --seq 64 --groups native --device cpu"
    assert "as fast as" in cli(line).out
    monkeypatch.setattr(cpu.Cpu, "core_share", lambda self: 0.5)
    status, out, err = cli(line, "--save here.yaml --plot probe.svg")
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "as fast as" not in out
    assert "GFLOP/s" not in out
    assert "other work held up the probe's threads for 50% of the time" in err
    for row in cli(line, "--json").json:
        assert row["unsettled"]
        assert row["speedup"] is row["speedup_over_first"] is row["read_bytes_per_s"] is None


@pytest.mark.parametrize(
    ("together", "share"),
    [([1, 1, 1, 1], 1), ([2, 2], 1), ([1, 1, 1, 5], 0.5), ([12, 12], 0.25)],
    ids=["calm", "two threads to a core", "one stall", "a time slice for every step"],
)
def test_the_share_of_the_cores(together, share, monkeypatch):
    bursts = iter([[1, 4], together])
    monkeypatch.setattr(cpu, "burst", lambda step, seconds: next(bursts))
    assert CORE_SHARE(open_device("cpu")) == share


def test_csv(cli):
    cli("probe", SHAPE, "--device cpu --csv rows.csv")
    assert list(pd.read_csv("rows.csv").groups) == [4, 2, 1] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gpt2 --kv-dtype q5_1", "no q5_1 kernel"),
        ("phi-2 --kv-dtype q8_0", "32 values to a block"),
        ("gpt2 --kv-dtype fp8 --kernel torch", "SDPA takes no fp8 cache"),
        ("deepseek-v3 --kernel broadcast", "no groups to repeat"),
        ("gpt2 --kernel flash --device cpu", "try fused, broadcast or torch"),
        ("gpt2 --device tpu", "not auto, cpu, cuda or mps"),
        ("gpt2 --threads 9999", "more than the"),
        ("gpt2 --threads 1,128", "takes one number"),
        ("gpt2 --batch 1..100:1 --device cpu", "a probe times 300"),
    ],
)
def test_refusals(line, cause, refusal):
    assert cause in refusal("probe", line)
