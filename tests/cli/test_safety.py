"""Users' text stays text, limits hold, and no ending leaves a broken file."""

import csv
import os
import shlex
import signal
import struct
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

resource = pytest.importorskip("resource")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /dev/full")

NAME = "=1+1 [/red] $x$"
MODEL = (
    f"name: '{NAME}'\nsource: '{NAME}'\nlayers: 2\nquery_heads: 2\nkv_heads: 2\nhead_dim: 8\nparameters: 1M\n"
)
HUGE = "llama2-70b --seq 1..4000:1 --batch 1..700:1"


def test_a_hostile_name_stays_text(cli, write):
    write("m.yaml", MODEL)
    assert NAME in cli("m.yaml --seq 1").out
    assert NAME in cli("m.yaml gpt2 --seq 1,2 --plot p.svg").out
    assert f"{NAME}, g = 2" in Path("p.svg").read_text()
    assert next(csv.DictReader(cli("m.yaml --seq 1 --csv -").out.splitlines()))["model"] == "'" + NAME
    assert shlex.split(cli("fit m.yaml --seq 1 --gpu h100 --engine vllm").out.splitlines()[-1])[2] == NAME


def test_an_output_never_replaces_an_input(refusal, write):
    path = write("m.yaml", MODEL)
    assert "also an input" in refusal("m.yaml --seq 1 --csv", path)
    assert path.read_text() == MODEL


def test_control_characters_never_reach_the_terminal(cli, write):
    write("m.yaml", MODEL.replace(f"'{NAME}'", r'"a\e[2Jb"'))
    assert "\x1b" not in "".join(cli("fit m.yaml --seq 1 --gpu h100 --engine vllm")[1:])


def test_other_scripts_open_in_excel_and_in_pandas(cli, write):
    cli(write("m.yaml", MODEL.replace(NAME, '模型, "x"')), "--seq 1 --csv out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv("out.csv").model[0] == '模型, "x"'


def limited(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


def within_caps():
    limited(resource.RLIMIT_AS, 400 * 2**20)()
    limited(resource.RLIMIT_CPU, 5)()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(40))
PAST_LIMITS = {
    "json size": ("m.json", lambda: " " * (32 * 2**20 + 1), "", "limit of 32 MiB"),
    "json depth": ("m.json", lambda: "[" * 10**6, "", "nested too deeply"),
    "yaml size": ("m.yaml", lambda: "#" * 300_000, "", "limit of 256 KiB"),
    "yaml depth": ("m.yaml", lambda: "a: " + "[\n" * 100_000, "", "8 levels of nesting"),
    "yaml aliases": ("m.yaml", lambda: BOMB, "", "256 aliases"),
    "layers": (
        "m.json",
        lambda: {
            "model_type": "llama",
            "num_hidden_layers": 2**31,
            "hidden_size": 64,
            "num_attention_heads": 1,
        },
        "",
        "1 to 4,096 layers",
    ),
    "heads": ("m.yaml", lambda: MODEL.replace("heads: 2", "heads: 4000M"), "", "from 1 to 4,096"),
    "gguf keys": ("m.gguf", lambda: b"GGUF" + struct.pack("<IQQ", 3, 0, 2**60), "", "it claims"),
    "list": ("m.yaml", lambda: MODEL, "--seq 1..4000M:1", "at most 2,000,000"),
    "grid": ("m.yaml", lambda: MODEL, "--seq 1..99k:1 --batch 1..999:1 --csv o", "holds 20,000,000"),
}


@linux_only
@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_past_a_limit_the_refusal_comes_within_caps_on_memory_and_cpu(limit, spawn, write):
    name, content, options, cause = PAST_LIMITS[limit]
    process = spawn(write(name, content()), options, preexec_fn=within_caps)
    assert cause in process.communicate()[1]
    assert process.returncode == 2


@linux_only
def test_the_largest_model_is_answered_within_the_same_caps(spawn):
    process = spawn("--layers 4096 --heads 3360 --head-dim 1M --seq 4000M", preexec_fn=within_caps)
    assert f"{2 * 4096 * 3360 * 2**20 * 4000 * 2**20 * 2:,}" in process.communicate()[0]


def test_a_closed_pipe_ends_quietly(spawn):
    with spawn(HUGE, "--csv -") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@linux_only
@pytest.mark.parametrize("line", ["llama2-70b --seq 4k", "llama2-70b --seq 4k --json", "show gpt2"])
def test_a_full_stdout_is_one_message(line, spawn):
    with Path("/dev/full").open("w") as full:
        process = spawn(line, stdout=full)
    assert process.communicate()[1] == "Error: the output: No space left on device.\n"
    assert process.returncode == 2


def test_a_full_disk_leaves_the_old_file(spawn, write, tmp_path):
    old = write("out.csv", "old")
    process = spawn(HUGE, "--csv out.csv", preexec_fn=limited(resource.RLIMIT_FSIZE, 2**20))
    assert "out.csv was not written" in process.communicate()[1]
    assert (process.returncode, old.read_text(), list(tmp_path.iterdir())) == (2, "old", [old])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_the_old_file(stop, spawn, write, tmp_path):
    old = write("out.csv", "old")
    process = spawn(HUGE, "--csv out.csv", preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL))
    while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".*.csv")):
        time.sleep(0.01)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, old.read_text(), list(tmp_path.iterdir())) == (130, "old", [old])


@pytest.mark.parametrize(
    ("option", "name", "content"),
    [
        ("--csv", "a.yaml", MODEL),
        ("--csv", "a.gguf", b"GGUF\3\0\0\0"),
        ("--csv", "notes", "Some notes, of mine"),
        ("--csv", "a.csv", "# my model\n" + MODEL),
        ("--csv", "a.csv", {"model_type": "llama"}),
        ("--plot", "a.png", MODEL),
        ("--plot", "a.svg", b"\x89PNG"),
        ("probe --save", "a.yaml", MODEL),
    ],
)
def test_an_output_replaces_only_a_file_of_its_own_kind(option, name, content, refusal, write):
    before = write(name, content).read_bytes()
    assert "is not replaced" in refusal(option, name, "gpt2")
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("output", ["--csv a.csv", "--csv a.txt", "--plot a.png", "--plot a.svg"])
def test_an_output_replaces_its_own_earlier_file(output, cli):
    path = Path(output.split()[1])
    cli("gpt2", output)
    before = path.read_bytes()
    assert cli("phi-2", output).status == 0
    assert path.read_bytes() != before


@linux_only
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_log_that_the_shell_appends_to_keeps_its_lines(stream, spawn, write):
    log = write("log", "earlier\n")
    with log.open("a") as file:
        spawn(f"gpt2 --seq 1 --csv /dev/{stream}", **{stream: file}).communicate()
    assert log.read_text().startswith("earlier\nmodel,groups")


def test_a_symlink_loop_as_an_output(refusal):
    Path("a.csv").symlink_to("a.csv")
    assert "symbolic links" in refusal("gpt2 --csv a.csv")


def test_closed_streams_fail_only_what_needs_them(spawn):
    process = spawn("gpt2", preexec_fn=lambda: os.close(1))
    assert (process.communicate()[1], process.returncode) == ("Error: the output: Bad file descriptor.\n", 2)
    assert spawn("gpt2 --csv out.csv", preexec_fn=lambda: os.closerange(1, 3)).wait() == 0
    assert Path("out.csv").read_text().startswith("model,")


def test_a_bug_is_never_read_as_does_not_fit(cli, monkeypatch):
    monkeypatch.setattr("gqa_calc.cache.Footprint.kv_bytes", lambda *_: 1 / 0)
    status, _, err = cli("fit gpt2 --gpu h100")
    assert status == 70
    assert "ZeroDivisionError" in err


@pytest.mark.parametrize(
    "line",
    [
        "--layers 2 --heads 2 --head-dim 64,128,256",
        "--layers 2 --heads 2 --head-dim 96,256",
        "--layers 2 --heads 2 --head-dim 8 --hidden-size 256,512",
        "fit gpt2 --gpu h100 --seq 128,256",
        "fit gpt2 --gpu h100 --weights 70,140GB",
    ],
)
def test_a_list_never_passes_for_one_number(line, refusal):
    assert "list" in refusal(line)
