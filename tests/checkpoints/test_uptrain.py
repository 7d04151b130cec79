import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from gqa_calc import InputError
from gqa_calc.checkpoints import uptrain
from tests.tiny import logits, save_checkpoint

SETTINGS = {"text": "text.txt", "tokens": 20 * 4 * 32, "seq": 32, "learning_rate": 3e-3}
LINE = "uptrain source target --text text.txt --tokens 2560 --seq 32 --learning-rate 3e-3"


@pytest.fixture(autouse=True)
def _inputs(write, tmp_path):
    save_checkpoint(tmp_path / "source")
    write("text.txt", "".join(f"Line {number} says much the same.\n" for number in range(200)))


def test_held_out_perplexity_falls(cli):
    done = cli(LINE, "--json").json
    assert (done["steps"], done["tokens"], done["resumed_at_step"]) == (20, 2560, 0)
    assert done["perplexity_before"] == pytest.approx(256, rel=0.1)  # untrained, over bytes
    assert done["perplexity_after"] < 100
    assert sorted(path.name for path in Path().iterdir()) == ["source", "target", "text.txt"]


def interrupt(share):
    if share > 0.6:
        raise KeyboardInterrupt


def test_a_resumed_run_ends_where_an_unbroken_one_does():
    with pytest.raises(KeyboardInterrupt):
        uptrain("source", "resumed", **SETTINGS, progress=interrupt)
    assert not Path("resumed").exists()
    with pytest.raises(InputError, match="other settings"):
        uptrain("source", "resumed", **SETTINGS | {"tokens": 999})
    assert uptrain("source", "resumed", **SETTINGS).resumed_at_step == 10
    uptrain("source", "unbroken", **SETTINGS)
    torch.testing.assert_close(*(load_file(f"{name}/model.safetensors") for name in ("resumed", "unbroken")))


def test_a_run_does_not_resume_on_a_source_that_was_replaced(refusal):
    with pytest.raises(KeyboardInterrupt):
        uptrain("source", "target", **SETTINGS, progress=interrupt)
    save_checkpoint("source", scramble=0.1)
    assert "other settings (source)" in refusal(LINE)


# The weights are 0.3 MB, and Adam's moments, which another library writes, twice that.
@pytest.mark.parametrize("room", [100_000, 450_000])
def test_a_full_disk_is_named_and_the_run_resumes(room, cli):
    resource = pytest.importorskip("resource")
    with pytest.raises(KeyboardInterrupt):
        uptrain("source", "target", **SETTINGS, progress=interrupt)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        with pytest.raises(InputError, match="make room"):
            uptrain("source", "target", **SETTINGS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert cli(LINE, "--json").json["resumed_at_step"] == 10


def test_a_teacher_is_followed_and_not_the_text(cli):
    def distance(name):
        wanted = logits("teacher").log_softmax(-1)
        return float((wanted.exp() * (wanted - logits(name).log_softmax(-1))).sum(-1).mean())

    save_checkpoint("teacher", scramble=0.01, num_key_value_heads=4)  # which finds all tokens about as likely
    save_checkpoint("source", scramble=0.3)
    assert cli(LINE, "--teacher teacher --learning-rate 3e-2 --json").json["perplexity_after"] > 200
    assert distance("target") < distance("source") / 2


@pytest.mark.skipif(sys.platform != "linux", reason="gloo on loopback")
def test_two_processes_share_the_tokens_and_end():
    launch = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    command = [sys.executable, *launch.split(), Path(__file__).with_name("watched_exit.py"), *LINE.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.count("Wrote target: 2,560 tokens in 10 steps.") == 1, result.stderr
    assert result.stdout.count("0 wrappers outlive the group") == 2  # one that does can deadlock gloo
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--seq 65", "give at most 64"),
        ("--learning-rate 5", "between 0 and 1"),
        ("--text short.txt", "too short"),
        ("--teacher nowhere/", "--teacher"),
    ],
)
def test_refusals(options, cause, refusal, write):
    write("short.txt", "Too little.")
    assert cause in refusal(LINE, options)
