"""A shown model that is edited has the weights that its new shape would have, and no checkpoint."""

import io
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gqa_calc import InputError, cache_size, fit, load_model
from gqa_calc.sources.config import from_config
from gqa_calc.sources.files import read_yaml
from gqa_calc.sources.model_yaml import model_from, to_yaml
from gqa_calc.weights import Role

FORMAT_1 = Path(__file__).with_name("format1")  # as release 0.1.0 wrote them; never edit these
LLAMA = {
    "model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 128_256,
}  # fmt: skip
LAYER = 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336 + 2)
AT_64_LAYERS = 8_030_261_248 + 32 * LAYER


def shown(name):
    return to_yaml(load_model(name))


def changed(text, **keys):
    for key, value in keys.items():
        text, found = re.subn(rf"(?m)^{key}: .*\n", "" if value is None else f"{key}: {value}\n", text)
        text = text if found else f"{key}: {value}\n{text}"
    return text


@pytest.mark.parametrize("text", [shown("llama3-8b"), (FORMAT_1 / "llama3-8b.yaml").read_text()])
def test_twice_the_layers(text, write):
    path = write("deep.yaml", text.replace("layers: 32", "layers: 64"))
    plan = fit(path, "h100", engine="vllm")
    assert (plan.weights_bytes, plan.weights_basis) == (2 * AT_64_LAYERS, "estimate")
    assert "meta-llama" not in plan.command
    assert "15.01B parameters" in load_model(path).notes[0]


def test_a_format_1_file_whose_source_was_removed(write):
    text = changed((FORMAT_1 / "llama3-8b.yaml").read_text(), layers=64, source=None)
    assert load_model(write("deep.yaml", text)).weights.parameters == AT_64_LAYERS


def test_a_format_1_file_shown_from_a_folder(write, tmp_path):
    write("m/config.json", LLAMA | {"intermediate_size": 8192})
    layer = 4096 * (2 * 4096 + 2 * 1024 + 3 * 8192)
    parameters = 2 * 128_256 * 4096 + 32 * layer
    text = (FORMAT_1 / "llama3-8b.yaml").read_text()
    path = write("deep.yaml", changed(text, layers=64, source=tmp_path / "m", parameters=parameters))
    model = load_model(path, exact_weights=True)
    assert (model.weights.parameters, model.source) == (parameters + 32 * layer, None)


@pytest.mark.parametrize(
    ("key", "config_key", "value"),
    [
        ("layers", "num_hidden_layers", 7),
        ("kv_heads", "num_key_value_heads", 32),
        ("query_heads", "num_attention_heads", 64),
        ("head_dim", "head_dim", 256),
        ("hidden_size", "hidden_size", 8192),
        ("mlp_width", "intermediate_size", 4096),
        ("vocab_size", "vocab_size", 32_000),
        ("tied_embeddings", "tie_word_embeddings", True),
    ],
)
def test_each_size_counts_as_in_a_config(key, config_key, value, write):
    model = load_model(write("new.yaml", changed(shown("llama3-8b"), **{key: value})))
    expected = from_config(LLAMA | {config_key: value}, "").weights.parameters
    assert model.weights.parameters == pytest.approx(expected, rel=1e-4)
    assert model.source is None
    assert load_model(write("again.yaml", to_yaml(model))) == model


def test_added_layers_are_like_the_last_and_keep_their_type(write):
    weights = load_model(write("new.yaml", changed(shown("deepseek-v3"), layers=71, experts=128))).weights
    experts = 68 * 128 * 3 * 7168 * 2048
    assert weights.of(Role.EXPERTS) == (experts, experts)


def test_another_pattern_takes_each_kind_s_own_weights(write):
    original = load_model("qwen3-next-80b").weights
    model = load_model(write("new.yaml", changed(shown("qwen3-next-80b"), pattern="[delta_net, full]")))
    assert model.weights.layers[:2] == (original.layers[0], original.layers[3])


@pytest.mark.parametrize("text", [shown("gpt-oss-20b"), (FORMAT_1 / "gpt-oss-20b.yaml").read_text()])
def test_stated_parameters_win_and_the_bytes_follow(text, write):
    weights = load_model(write("new.yaml", changed(text, layers=48, parameters="40B"))).weights
    assert weights.parameters == pytest.approx(40e9)
    assert 4.25 < 8 * weights.stored_bytes / 40e9 < 5.3


def test_a_new_name_or_a_shorter_length_is_the_same_checkpoint(write):
    model = load_model(write("new.yaml", changed(shown("llama3-8b"), name="Mine", max_seq="4k")))
    assert (model.source, model.weights) == (load_model("llama3-8b").source, load_model("llama3-8b").weights)


def test_a_source_of_one_s_own_stays(write):
    assert (
        load_model(write("new.yaml", changed(shown("llama3-8b"), layers=64, source="deep/"))).source
        == "deep/"
    )


def test_adding_experts_asks_for_the_parameters(write):
    with pytest.raises(InputError, match="state parameters anew"):
        load_model(write("new.yaml", changed(shown("llama3-8b"), experts=8, active_experts=2)))


@pytest.mark.parametrize("path", sorted(FORMAT_1.iterdir()), ids=lambda path: path.stem)
def test_files_of_release_0_1_open_whole(path):
    model, keys = load_model(path), read_yaml(path)
    parameters = int(keys["parameters"])
    assert (model.source, model.notes, model.weights.parameters) == (keys["source"], (), parameters)
    assert model.weights.stored_bytes == int(keys.get("stored_bytes", f"{2 * parameters} B").split()[0])
    assert model.weights.active_parameters == int(
        keys.get("active_parameters", parameters - int(keys.get("encoder_parameters", 0)))
    )
    assert cache_size(model).total_bytes == cache_size(path.stem).total_bytes


SHOWN = shown("nemotron3-nano-30b")
WORDS = list(re.finditer(r"[\w*/]+", SHOWN))


@settings(max_examples=300)
@given(
    st.sampled_from(WORDS), st.sampled_from(["", "0", "1", "7", "-1", "9" * 30, "x", "0*4096", "1/0", ";"])
)
def test_any_word_changed_is_read_or_refused(word, new):
    with suppress(InputError):
        text = SHOWN[: word.start()] + new + SHOWN[word.end() :]
        model = model_from(read_yaml(io.BytesIO(text.encode())), "fuzzed")
        assert to_yaml(model)
