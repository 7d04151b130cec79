import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError, load_model
from gqa_calc.sources import Origin, origin
from gqa_calc.sources.ollama import _SAME_SHAPES
from gqa_calc.weights import Role
from tests.ggufs import gguf_blob

LIBRARY = "store/manifests/registry.ollama.ai/library"
GGUF = gguf_blob("Q8_0").head


@pytest.fixture(autouse=True)
def _store(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "store"))


@pytest.fixture
def pull(write):
    def call(manifest, **blobs):
        for kind, content in blobs.items():
            write(f"store/blobs/sha256-{kind}", content)
        layers = [
            {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{kind}"}
            for kind in blobs
        ]
        write(manifest, {"layers": layers})

    return call


@pytest.mark.parametrize(
    ("name", "manifest"),
    [
        ("qwen3:8b", f"{LIBRARY}/qwen3/8b"),
        ("Qwen3:8b-q4_k_m", f"{LIBRARY}/qwen3/8b-q4_K_M"),
        ("mine", f"{LIBRARY}/mine/latest"),
        ("user/model:tag", "store/manifests/registry.ollama.ai/user/model/tag"),
        ("hf.co/owner/repo:Q8_0", "store/manifests/hf.co/owner/repo/Q8_0"),
    ],
)
def test_the_store_comes_before_a_preset_and_the_hub(name, manifest, pull):
    pull(manifest, model=GGUF)
    model = load_model(name)
    assert len(model.layers) == 8
    assert "from Ollama's store" in model.notes[-1]
    assert load_model(model.source) == model


def test_the_manifest_gives_the_projector_and_the_context(pull, tmp_path):
    pull(f"{LIBRARY}/llava/7b", model=GGUF, projector=b"1234", params={"num_ctx": 8192}, license="text")
    model, blobs = load_model("llava:7b"), tmp_path / "store/blobs"
    assert model.weights.of(Role.TOWER).stored_bytes == 4
    words = ("-m", str(blobs / "sha256-model"), "--mmproj", str(blobs / "sha256-projector"))
    assert origin(model) == Origin(words, "llava:7b", 8192)


@pytest.mark.parametrize(
    ("name", "kind", "gigabytes"),  # as Ollama's library and bartowski list them
    [
        ("llama3.1:8b", "q4_k_m", 4.92),
        ("llama3.1:8b-instruct-q8_0", "q8_0", 8.54),
        ("llama2:7b", "q4_0", 3.83),
        ("llama3.2:1b", "q8_0", 1.32),
        ("qwen3:30b", "q4_k_m", 18.56),
        ("mixtral:8x7b", "q4_0", 26.4),
        ("deepseek-r1:70b", "q4_k_m", 42.52),
        ("qwen2.5-coder:32b", "q4_k_m", 19.85),
        ("phi4:14b", "q4_k_m", 9.05),
        ("gemma3:27b", "q4_k_m", 17.4),
    ],
)
def test_a_model_that_is_not_pulled_is_its_preset_at_ollama_s_type(name, kind, gigabytes):
    model = load_model(name)
    assert model.weights.quantization == kind
    assert model.weights.stored_bytes == pytest.approx(gigabytes * 1e9, rel=0.02)
    assert "is not in Ollama's store here, so this is the preset" in model.notes[-1]
    assert origin(model) == Origin((), name)


@pytest.mark.parametrize("name", ["deepseek-v3:8b", "qwen3:9b", "qwen3:latest", "gemma:31b", "qwen3:8b-new"])
def test_another_size_or_variant_is_not_guessed(name, refusal):
    assert f"`ollama pull {name}`" in refusal(name)


def test_every_name_with_another_preset_s_shape_has_that_preset():
    assert all(load_model(name).weights for name in _SAME_SHAPES)
    assert load_model("qwen3-coder:30b").max_seq == 262_144


def test_what_cannot_be_counted_is_refused(pull, refusal, tmp_path):
    pull(f"{LIBRARY}/a/mlx", tensor=b"")
    assert "is not a GGUF model" in refusal("a:mlx")
    pull(f"{LIBRARY}/a/fast", model=GGUF, draft=GGUF)
    assert "draft model" in refusal("a:fast")
    (tmp_path / "store/blobs/sha256-model").unlink()
    assert "is missing" in refusal("a:fast")


_VALUES = st.sampled_from([None, 1, [], {}, "x.model", "sha256:model", "sha256:../x", "x.params"])
_LAYER = st.dictionaries(st.sampled_from(["mediaType", "digest"]), _VALUES)


@given(_VALUES | st.lists(_LAYER | _VALUES, max_size=3))
def test_a_corrupt_manifest_is_read_or_refused(pull, write, layers):
    pull(f"{LIBRARY}/a/b", model=GGUF)
    write(f"{LIBRARY}/a/b", json.dumps({"layers": layers}))
    with suppress(InputError):
        assert len(load_model("a:b").layers) == 8
