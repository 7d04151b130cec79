import os
from pathlib import Path

import pytest

from gqa_calc import InputError, load_model
from gqa_calc.sources import checkpoint, presets, quantizations
from gqa_calc.sources.hub import Repo
from tests.ggufs import gguf_blob, write_gguf

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 3,
    "hidden_size": 64,
    "num_attention_heads": 4,
    "intermediate_size": 32,
    "vocab_size": 100,
}


@pytest.mark.parametrize("name", ["Qwen3-8B", "qwen3-8b", "Qwen/Qwen3-8B"])
def test_a_local_folder_beats_a_preset_and_a_hub_id(name, write):
    write(f"{name}/config.json", CONFIG)
    assert len(load_model(name).layers) == 3
    assert checkpoint(name) == Path(name, "config.json")


def test_a_local_file_beats_a_preset(write):
    write("gpt2", CONFIG)
    assert len(load_model("gpt2").layers) == 3


@pytest.mark.parametrize(
    ("name", "file", "content", "layers"),
    [
        ("gpt2", "gpt2/train.py", "x", 12),
        ("gpt2", "gpt2", "", 12),
        ("Qwen/Qwen3-8B", "Qwen/Qwen3-8B/log", "x", 36),
    ],
)
def test_what_holds_no_model_hides_nothing(name, file, content, layers, write):
    write(file, content)
    assert len(load_model(name).layers) == layers
    assert isinstance(checkpoint(name), Repo)


def test_a_folder_without_a_model_is_refused(write, refusal):
    write("notes/todo.txt", "x")
    assert "notes has no config.json and no GGUF model" in refusal("notes")


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("Llama-3.1-8B", "llama3.1-8b"),
        ("llama_3_1_8b", "llama3.1-8b"),
        ("Gemma 3 1B", "gemma3-1b"),
        ("GPT-2", "gpt2"),
        ("gemma-31b", None),
        ("llama-27b", None),
        ("qwen-38b", None),
    ],
)
def test_punctuation_matters_only_between_digits(typed, found):
    assert getattr(presets.find(typed), "stem", None) == found


def test_no_two_presets_have_one_plain_name():
    names = presets.paths()
    assert len(set(map(presets.plain_name, names))) == len(names)


@pytest.mark.parametrize("source", ["m", "m/config.json", "owner/m"])
@pytest.mark.parametrize("exact_weights", [False, True])
def test_a_config_without_sizes_gives_way_to_the_gguf_beside_it(source, exact_weights, write, hub):
    hub.repos["owner/m"] = {"config.json": b'{"model_type": "llama"}', "m.gguf": gguf_blob("Q8_0").head}
    for name, content in hub.repos["owner/m"].items():
        write(f"m/{name}", content)
    assert len(load_model(source, exact_weights=exact_weights).layers) == 8


def test_a_folder_s_quantisations_are_listed_and_its_models_are_not_chosen_among(write):
    for label, kind in (("Q4_K_M", "Q4_K"), ("Q8_0", "Q8_0")):
        blob = gguf_blob(kind)
        write(f"m/M-{label}.gguf", blob.read(0, blob.size))
    assert [model.source for model in quantizations("m")] == ["m/M-Q8_0.gguf", "m/M-Q4_K_M.gguf"]
    assert load_model("m").source == "m/M-Q4_K_M.gguf"
    write_gguf(Path("m/Other-Q4_K_M.gguf"))
    with pytest.raises(InputError, match="not just one GGUF model"):
        load_model("m")


@pytest.mark.parametrize("name", ["loop", "loop/config.json", "gpt2", "folder"])
def test_a_link_that_leads_nowhere_is_refused(name, refusal):
    Path("loop").symlink_to("loop")
    Path("gpt2").symlink_to("unmounted")
    Path("folder").mkdir()
    Path("folder/config.json").symlink_to("config.json")
    assert "link that leads to no file" in refusal(name)


@pytest.mark.parametrize("command", ["", "fit --gpu h100"])
def test_a_shown_model_can_be_piped_in(command, cli):
    reader, writer = os.pipe()
    os.write(writer, cli("show llama3-8b").out.encode())
    os.close(writer)
    piped = cli(f"{command} /dev/fd/{reader}")
    os.close(reader)
    assert piped[:2] == (0, cli(f"{command} llama3-8b").out)


def test_standard_input_is_read(spawn):
    process = spawn("/dev/stdin --seq 1 --groups native --csv -", stdin=-1)
    out, _ = process.communicate("{layers: 2, query_heads: 4, kv_heads: 4, head_dim: 8}")
    assert f",{2 * 2 * 4 * 8 * 2}," in out


def test_a_saved_web_page_is_named(write, refusal):
    assert "a web page" in refusal(write("config.json", "\n<!DOCTYPE html><html></html>"))
