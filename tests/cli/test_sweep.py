import csv
import io

import pandas as pd
import pytest

from gqa_calc import CacheSize, sweep
from gqa_calc.cli import COMMANDS
from gqa_calc.sources import presets


def test_sweep_is_the_default_command(cli):
    assert cli("--seq 4096 llama2-70b") == cli("sweep llama2-70b --seq 4096")


@pytest.mark.parametrize("name", presets.paths())
def test_the_first_screen_fits_80_columns(name, cli):
    status, out, _ = cli(name, "--batch 16")
    assert status == 0
    assert max(map(len, out.splitlines())) <= 80
    assert "\x1b" not in out


def test_each_kind_of_layer_gets_a_line(cli):
    out = cli("qwen3-next-80b --seq 1k").out
    assert "36 gated delta net layers × 2.06 MiB of state = 74.25 MiB" in out
    assert "12 full layers × 2 × 2 heads × 256 dims × 1,024 tokens × 2 B = 24 MiB" in out


def test_a_console_without_utf_8(spawn):
    out, _ = spawn("llama2-70b --seq 4096", env={"PYTHONIOENCODING": "ascii"}).communicate()
    assert "2 x 80 layers" in out
    assert "?" not in out


def test_axes_that_do_not_vary_move_to_the_title(cli):
    title, _, header, *rows = cli("llama3-8b --seq 1k --seq 2k,4k --groups native").out.splitlines()
    assert (title, header.split()[0], len(rows)) == ("Llama 3 8B · batch 1 · bf16", "tokens", 3)


def test_a_model_without_a_file(cli):
    rows = cli("--layers 28 --heads 24 --head-dim 128 --seq 8k --groups 8,4 --json").json
    assert [row["kv_bytes"] for row in rows] == [2 * 28 * g * 128 * 8192 * 2 for g in (8, 4)]


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("llama2-70b", "sized at its maximum, 4,096 tokens"),
        ("llama2-70b --seq 8k", "past the maximum of Llama 2 70B"),
        ("qwen2.5-7b --seq 1 --tp 4", "Left out 2 rows"),
    ],
)
def test_assumptions_go_to_stderr(line, note, cli):
    result = cli(line, "--json")
    assert result.json
    assert note in result.err


def test_csv_json_and_the_api_agree_and_pandas_needs_no_options(cli):
    line = "deepseek-v3 jamba --seq 1..900:1 --batch 1,2"
    expected = pd.DataFrame(sweep(["deepseek-v3", "jamba"], seq=range(1, 901), batch=[1, 2]))
    assert cli(line, "--csv out.csv").out == ""
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)
    pd.testing.assert_frame_equal(pd.DataFrame(cli(line, "--json").json), expected)


def test_unknown_is_an_empty_cell(cli):
    (row,) = csv.DictReader(io.StringIO(cli("deepseek-v3 --csv -").out))
    assert (tuple(row), row["groups"], row["reduction"]) == (CacheSize._fields, "", "")


def test_plots_by_extension(cli, tmp_path):
    cli("llama3.1-8b --seq 1k..128k --gpu h100 --plot a.svg")
    cli("llama3.1-8b gemma3-27b --groups native --seq 1k..8k --plot b.PNG")
    assert all(text in (tmp_path / "a.svg").read_text() for text in ("g = 8 (published)", "h100-sxm budget"))
    assert (tmp_path / "b.PNG").read_bytes().startswith(b"\x89PNG")


def test_one_length_is_drawn_as_bars_and_auto_as_gpus(cli, tmp_path):
    cli("llama2-70b --plot cache.svg")
    assert "1.25 GiB" in (tmp_path / "cache.svg").read_text()
    for seq, drawn in (("4k", "2 (tp2)"), ("1k..4k", "GPUs needed")):
        cli("llama2-70b --groups native --gpu h100,h200 --tp auto --plot gpus.svg --seq", seq)
        assert all(text in (tmp_path / "gpus.svg").read_text() for text in (drawn, "h100-sxm", "h200"))


def test_each_bar_counts_replicas_of_its_own_layout(cli, tmp_path):
    cli("llama3.1-70b --seq 16k --batch 200 --groups native --gpu h200 --tp 1,4,8 --engine vllm --plot a.svg")
    drawn = ("does not fit at tp1", "12 (3 × tp4)", "16 (2 × tp8)")
    assert all(text in (tmp_path / "a.svg").read_text() for text in drawn)


def test_batches_are_drawn_as_curves_and_equal_bars_as_the_batch_they_hold(cli, tmp_path):
    cli("llama3.1-8b --seq 8k --batch 1..512 --gpu h100 --plot a.svg")
    assert "batch (concurrent sequences)" in (tmp_path / "a.svg").read_text()
    cli("llama3.1-8b --seq 8k --gpu h100 --plot a.svg")
    assert "largest batch on 1 GPU" in (tmp_path / "a.svg").read_text()


def test_a_wide_plan_keeps_its_speed_within_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    axes = "--gpu h200,b200 --seq 8k,32k --batch 8,64 --kv-dtype bf16,fp8 --groups native"
    lines = cli("deepseek-v3 llama3.1-405b --tp auto --engine sglang", axes).out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(" yes " in line for line in lines) == 2**5
    assert all("tokens/s" in line for line in lines if " fits " in line)


def test_engines_are_compared_as_each_is_planned_alone(cli):
    line = "llama3.1-8b --gpu h100 --seq 8k --groups native --json --engine"
    assert cli(line, "vllm,sglang").json == cli(line, "vllm").json + cli(line, "sglang").json


def test_help_shows_no_type_beside_a_flag(cli):
    assert "<bool>" not in cli("--help").out + cli("fit --help").out


def test_a_new_model_s_table_counts_its_projections(cli):
    assert (
        f"{2 * 28 * 3072 * 8 * 128:,}"
        in cli("--layers 28 --heads 24 --head-dim 128 --hidden-size 3072 --seq 4k").out
    )


def test_a_tp_that_one_model_cannot_take_is_left_out_for_it(cli):
    result = cli("gpt2 phi-2 --groups native --tp 1,3 --json")
    assert [(row["model"], row["tp"]) for row in result.json] == [("GPT-2", 1), ("GPT-2", 3), ("Phi-2", 1)]
    assert "Left out 1 row" in result.err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("llama2-70b --groups 6", "try 1, 2, 4, 8, 16, 32 or 64"),
        ("llama2-70b --tp 3", "try 1, 2, 4, 8, 16, 32 or 64"),
        ("lama2-70b", "Did you mean llama2-70b"),
        ("./missing.yaml", "no file or folder"),
        ("gpt2 --kv-dtype fp17", "Did you mean fp16"),
        ("gpt2 --seq lots", "--seq: 'lots' is not a whole number"),
        ("gpt2 --batch 0", "--batch: '0' is out of range"),
        ("gpt2 --sek 4", "See `gqa-calc sweep --help`"),
        ("gpt2 --seq 1..1000:1", "add --csv FILE"),
        ("gpt2 --engine vllm", "add --gpu"),
        ("gpt2 --layers 3", "either MODEL or --layers"),
        ("gpt2 --source-seq 3", "only an encoder-decoder"),
        ("--layers 3", "--heads and --head-dim"),
        ("--layers 3 --heads 4 --head-dim 8", "such as --seq 4k"),
        ("gpt2 --csv missing/out.csv", "no folder missing"),
        ("gpt2 --csv out.xlsx", "the name of a CSV file"),
        ("gpt2 --csv --json", "the name of a CSV file"),
        ("gpt2 --csv .", "is a folder"),
        ("gpt2 --csv - --json", "both write to stdout"),
        ("gpt2 --plot out.pdf", "must end in .png or .svg"),
        ("gpt2 --plot out.svg --csv out.svg", "another output"),
        ("gpt2 --seq 4k --gpu h100 --tp auto --plot out.png", "nothing to draw"),
        ("gpt2 phi-2 --gpu h100 --weights 1GiB", "a size is one model's"),
        ("gpt2 phi-2 --groups native --tp 3", "does not divide the heads of Phi-2"),
    ],
)
def test_refusals(line, cause, refusal):
    assert cause in refusal(line)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_s_help_has_an_example(command, cli):
    assert "Example: gqa-calc" in cli(command, "--help").out


@pytest.mark.parametrize(("what", "entry"), [("", "llama2-70b"), ("gpus", "rtx-3090"), ("dtypes", "Q4_K_M")])
def test_list(what, entry, cli):
    out = cli("list", what).out
    assert entry in out.split()
    assert max(map(len, out.splitlines())) <= 80


def test_what_show_prints_works_as_a_model(cli, write):
    write("mine.yaml", cli("show gemma3-27b").out)
    assert cli("mine.yaml --seq 8k") == cli("gemma3-27b --seq 8k")


@pytest.mark.parametrize(
    ("typed", "offered"), [("fit llama2-7", "llama2-70b"), ("fit gpt2 --gpu h2", "h200")]
)
def test_shell_completion(typed, offered, spawn):
    words = {"COMP_WORDS": f"gqa-calc {typed}", "COMP_CWORD": str(len(typed.split()))}
    out, _ = spawn(env={"_GQA_CALC_COMPLETE": "complete_bash", **words}).communicate()
    assert offered in out.split()
