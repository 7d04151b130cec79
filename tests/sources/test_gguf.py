import struct
from contextlib import suppress

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gqa_calc import InputError, cache_size, load_model
from gqa_calc.sources.ggml import FILE_TYPES, TENSOR_TYPES
from gqa_calc.sources.model_yaml import to_yaml
from gqa_calc.weights import total
from tests.ggufs import GEOMETRIES, gguf_blob, llama_tensors, write_gguf

TENSORS = {"token_embd.weight": (32, 64), "blk.0.attn_q.weight": (256, 64), "output.weight": (32, 64)}
VALUES = 2 * 32 * 64 + 256 * 64
ROW = 2 * 2 * 64 * 2


@pytest.fixture
def whole(tmp_path):
    return write_gguf(tmp_path / "whole.gguf", "gemma4", tensors=TENSORS, tokens=["a", "bc"]).read_bytes()


def test_the_header_gives_the_cache_the_vocabulary_and_the_weights(tmp_path):
    model = load_model(write_gguf(tmp_path / "m.gguf", "gemma3", tensors=TENSORS, tokens=["token"] * 5000))
    assert cache_size(model, 4096).kv_bytes == (7 * 600 + 4096) * ROW
    assert (model.vocab_size, model.weights.parameters, model.weights.stored_bytes) == (
        5000,
        VALUES,
        4 * VALUES,
    )


def test_an_ollama_blob_has_no_extension(tmp_path):
    assert cache_size(write_gguf(tmp_path / "sha256-6a0746a1"), 10).kv_bytes == 8 * 10 * ROW


def test_any_split_or_the_folder_gives_the_whole_model(tmp_path):
    write_gguf(tmp_path / "m.gguf", tensors=TENSORS, split_max_tensors=1)
    for source in ("m-00001-of-00003.gguf", "m-00003-of-00003.gguf", "."):
        assert load_model(source).weights.parameters == VALUES
    (tmp_path / "m-00002-of-00003.gguf").unlink()
    with pytest.raises(InputError, match=r"m-00002-of-00003\.gguf: No such file"):
        load_model("m-00001-of-00003.gguf")
    with pytest.raises(InputError, match="one of several splits"):
        load_model((tmp_path / "m-00001-of-00003.gguf").rename(tmp_path / "first.gguf"))


@pytest.mark.parametrize("architecture", GEOMETRIES)
def test_it_reads_back_from_yaml(architecture, tmp_path, write):
    model = load_model(write_gguf(tmp_path / "m.gguf", architecture, tensors=TENSORS))
    assert load_model(write("m.yaml", to_yaml(model))) == model


def test_an_unknown_architecture_needs_assume_plain(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", "brand-new")
    with pytest.raises(InputError, match=r"'brand-new'.*--assume-plain"):
        load_model(path)
    assert cache_size(load_model(path, assume_plain=True), 1).kv_bytes == 8 * ROW


def test_tensor_types_agree_with_the_gguf_package():
    theirs = {kind.name.lower(): (int(kind), *sizes) for kind, sizes in gguf.GGML_QUANT_SIZES.items()}
    both = theirs.keys() & TENSOR_TYPES.keys()
    assert len(both) > 30
    assert all(theirs[name] == TENSOR_TYPES[name] for name in both)
    files = {int(kind): kind.name.lower().partition("_")[2] for kind in gguf.LlamaFileType}
    assert all(files.get(number, name) == name for number, name in FILE_TYPES.items())


def test_weights_are_kept_by_layer_and_role(write):
    blob = gguf_blob(
        "Q8_0", changes={"expert_count": 4, "expert_used_count": 2}, tensors=llama_tensors(experts=4)
    )
    weights = load_model(write("m.gguf", blob.read(0, blob.size))).weights
    assert {role.value: size.stored_bytes for role, size in weights.layers[7].items()} == {
        "attention": 2 * 256 * 256 * 34 // 32,
        "kv": 2 * 128 * 256 * 34 // 32,
        "experts": 4 * 3 * 512 * 256 * 34 // 32,
        "replicated": (2 + 4) * 256 * 4,
    }
    assert {role.value: size.parameters for role, size in weights.outside.items()} == {
        "embedding": 512 * 256,
        "head": 512 * 256,
        "replicated": 256,
    }


def test_a_prediction_layer_and_an_embedded_tower_are_set_apart(tmp_path):
    tensors = {
        "blk.6.attn_q.weight": (2, 64),
        "blk.7.nextn.eh_proj.weight": (3, 64),
        "v.blk.0.ffn_up.weight": (5, 64),
    }
    weights = load_model(write_gguf(tmp_path / "m.gguf", "glm4", tensors=tensors)).weights
    assert (weights.parameters, weights.active_parameters) == (7 * 64, 2 * 64)
    assert total(weights.prediction_layers).parameters == 3 * 64


def test_a_file_cut_anywhere_is_refused(whole, write):
    header_end = len(whole) - 4 * VALUES
    for length in (*range(0, header_end - 32, 7), header_end + 100, len(whole) - 64):
        with pytest.raises(InputError, match="cut short or corrupt"):
            load_model(write("cut.gguf", whole[:length]))


@settings(max_examples=400)
@given(
    st.integers(0, 1100),
    st.sampled_from([0, 1, 9, 255, 4097, 2**31, 2**40, 2**64 - 1]),
    st.sampled_from([1, 4, 8]),
)
def test_a_corrupt_header_is_read_or_refused(whole, write, place, value, width):
    path = write("corrupt.gguf", whole[:place] + struct.pack("<Q", value)[:width] + whole[place + width :])
    with suppress(InputError):
        assert cache_size(path, 100).total_bytes > 0
