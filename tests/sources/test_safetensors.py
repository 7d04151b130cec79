import numpy as np
import pytest
from safetensors.numpy import save_file

from gqa_calc import InputError, fit, load_model

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "num_attention_heads": 4,
    "vocab_size": 100,
    "intermediate_size": 128,
}
TABLE = np.zeros((100, 64), np.float16)


def weights(folder):
    return load_model(folder, exact_weights=True).weights


def test_shards_are_summed_from_their_headers(write, tmp_path):
    write("config.json", CONFIG)
    write("model.safetensors.index.json", {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})
    assert weights(tmp_path).estimated
    save_file({"model.embed_tokens.weight": TABLE}, "1.safetensors")
    save_file({"model.layers.1.mlp.up_proj.weight": np.zeros(1000, np.uint8)}, "2.safetensors")
    plan = fit(tmp_path, "h100")
    assert (plan.weights_bytes, plan.weights_basis) == (TABLE.nbytes + 1000, "exact")


def test_prediction_layers_and_a_tied_copy_are_not_loaded(write, tmp_path):
    write("config.json", CONFIG | {"tie_word_embeddings": True})
    names = ("model.embed_tokens.weight", "lm_head.weight", "model.layers.2.eh_proj.weight", "mtp.fc.weight")
    save_file({name: TABLE.copy() for name in names}, "model.safetensors")
    assert weights(tmp_path).stored_bytes == TABLE.nbytes


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("model.safetensors", b'\x08\0\0\0\0\0\0\0{"a": 1}', "header is corrupt"),
        ("model.safetensors.index.json", {"weight_map": {"a": "../other"}}, "a file in this folder"),
    ],
)
def test_broken_files_are_refused(name, content, cause, write, tmp_path):
    write("config.json", CONFIG)
    write(name, content)
    with pytest.raises(InputError, match=cause):
        weights(tmp_path)
