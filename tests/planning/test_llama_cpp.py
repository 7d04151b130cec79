import shlex

import pytest

from gqa_calc import InputError, fit
from tests.ggufs import write_gguf
from tests.oracles.accuracy import llama_cpp_error_mib, rows


@pytest.mark.parametrize(
    "row", rows("llama_cpp_answers"), ids=lambda row: f"{row['architecture']}-{row['seq']}"
)
def test_the_real_binary_s_answers(row, tmp_path):
    assert llama_cpp_error_mib(write_gguf(tmp_path / "m.gguf", row["architecture"]), row) <= 0.02


@pytest.mark.parametrize("row", rows("llama_cpp_logs"), ids=lambda row: row["model"])
def test_public_logs(row):
    assert llama_cpp_error_mib(row["model"], row) <= 0.02


def test_the_command_names_the_file_and_the_total_context(tmp_path):
    path = write_gguf(tmp_path / "it's $(my) model.gguf", tensors={"token_embd.weight": (32, 64)})
    plan = fit(path, "4090", engine="llama.cpp", seq=1000, batch=3, kv_dtype="q8_0", pp=2)
    assert shlex.split(plan.command) == [
        *("llama-server", "-m", str(path), "-c", "3000", "-np", "3", "-ngl", "999", "-ts", "4,5"),
        *("-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"),
    ]


@pytest.mark.parametrize(
    ("model", "more", "cause"),
    [
        ("deepseek-v4-flash", {}, "no rule for how llama.cpp"),
        ("llama3-8b", {"kv_dtype": "nvfp4"}, "no nvfp4 cache"),
        ("deepseek-v3", {"kv_dtype": "fp8"}, "no fp8 latent cache"),
        ("deepseek-v3", {"kv_dtype": "q8_0/f16"}, "latent cache"),
        ("llama3-8b", {"weights": "int4"}, "try Q8_0, Q6_K"),
        ("llama3-8b", {"tp": 2}, "use --pp 2"),
    ],
)
def test_what_the_rules_do_not_cover_is_refused(model, more, cause):
    with pytest.raises(InputError, match=cause):
        fit(model, "h100", engine="llama.cpp", **more)
