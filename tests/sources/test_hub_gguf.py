import json
import shutil
from contextlib import suppress
from pathlib import Path

import huggingface_hub
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError, load_model
from gqa_calc.sources import Origin, gguf_files, origin, quantizations
from gqa_calc.weights import Role
from tests.ggufs import gguf_blob, llama_tensors, write_gguf
from tests.hub_mock import Blob

REPO = "owner/M-GGUF"
PAGE = f"https://huggingface.co/{REPO}/blob/main/"
BIG = llama_tensors(width=4096, units=8192)
MATRICES = 2 * 512 * 4096 + 8 * (2 * 4096 * 4096 + 2 * 128 * 4096 + 3 * 8192 * 4096)
NORMS = 17 * 4096 * 4
TYPES = {"Q2_K": "Q2_K", "Q4_K_M": "Q4_K", "UD-Q5_K_XL": "Q5_K", "Q8_0": "Q8_0", "BF16": "BF16"}
BITS = {"q2_k": 2.625, "q4_k_m": 4.5, "ud-q5_k_xl": 5.5, "q8_0": 8.5, "bf16": 16}


@pytest.fixture(scope="module")
def blobs():
    tokens = [f"token{number}" for number in range(20_000)]
    return {f"M-{label}.gguf": gguf_blob(kind, tensors=BIG, tokens=tokens) for label, kind in TYPES.items()}


@pytest.fixture
def files(hub, blobs):
    hub.repos[REPO] = blobs | {
        "README.md": b"",
        "imatrix.gguf": b"",
        "config.json": b'{"model_type": "llama"}',
    }
    return hub.repos[REPO]


def stored(source):
    return load_model(source, exact_weights=True).weights.stored_bytes


@pytest.mark.parametrize(
    ("listing", "tag", "picked"),
    [
        ("m-BF16 m-F16", "f16", "m-F16"),
        ("m-Q4_K_M m-Q4_K_S", "Q4_K", None),
        ("m-UD-Q4_K_M m.Q4_K_M", "Q4_K_M", "m-UD-Q4_K_M"),
        ("mmproj-Q8_0 mtp-m-Q8_0 m-Q2_K m-Q8_0", None, "m-Q8_0"),
        ("imatrix m-Q2_K m-Q6_K", None, "m-Q2_K"),
        ("Q6_K/m-Q6_K-00002-of-00002 Q6_K/m-Q6_K-00001-of-00002", "Q6_K", "Q6_K/m-Q6_K-00001-of-00002"),
    ],
)
def test_a_tag_picks_what_llama_cpp_picks(listing, tag, picked):
    assert gguf_files.pick([f"{name}.gguf" for name in listing.split()], tag) == (picked and f"{picked}.gguf")


def test_only_the_header_is_fetched_and_the_token_stays_with_the_hub(hub, files):
    assert stored(f"{REPO}:q8_0") == MATRICES * 34 // 32 + NORMS
    assert hub.bytes_sent < 2 * len(files["M-Q8_0.gguf"].head)
    assert len(hub.requests) <= 3 + 2 * 4  # the listing's pages, and a few redirected ranges
    assert hub.tokens_at_cdn == 0


def test_a_header_is_kept_until_its_file_changes(hub, files, monkeypatch):
    first = load_model(f"{REPO}:Q8_0")
    hub.requests.clear()
    assert load_model(f"{REPO}:Q8_0") == first
    assert all("/tree/" in path for path in hub.requests)
    files["M-Q8_0.gguf"] = gguf_blob("Q8_0", changes={"context_length": 99})
    assert load_model(f"{REPO}:Q8_0").max_seq == 99
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert load_model(f"{REPO}:Q8_0").max_seq == 99
    with pytest.raises(InputError, match="HF_HUB_OFFLINE is set"):
        load_model(f"{REPO}:Q2_K")


def test_a_downloaded_file_is_read_offline(hub):
    hub.stop()
    folder = Path(hub.env["HF_HUB_CACHE"], "models--owner--M-GGUF")
    for name in ("refs", "snapshots/abc"):
        (folder / name).mkdir(parents=True)
    (folder / "refs/main").write_text("abc")
    write_gguf(folder / "snapshots/abc/M-Q4_0.gguf")
    assert load_model(REPO).source == f"{REPO}:Q4_0"


def test_a_cache_that_is_corrupt_or_cannot_be_written_does_no_harm(hub, files):
    first, assets = load_model(f"{REPO}:Q2_K"), Path(hub.env["HF_ASSETS_CACHE"])
    for path in assets.rglob("*.json"):
        path.write_bytes(path.read_bytes()[:50])
    assert load_model(f"{REPO}:Q2_K") == first
    shutil.rmtree(assets)
    assets.touch()
    assert load_model(f"{REPO}:Q2_K") == first


def test_a_mirror_may_ignore_ranges(hub, blobs):
    hub.repos[REPO], hub.serves_ranges = {"m.gguf": Blob(blobs["M-Q8_0.gguf"].head)}, False
    assert stored(REPO) == MATRICES * 34 // 32 + NORMS


def test_without_a_tag_it_says_which_file_it_took(files):
    model = load_model(REPO, exact_weights=True)
    assert (model.source, model.weights.quantization) == (f"{REPO}:Q4_K_M", "q4_k_m")
    assert "M-Q4_K_M.gguf" in model.notes[-1]


def test_a_wrong_tag_or_link_is_refused(files, refusal):
    assert "try BF16, Q2_K, Q4_K_M, Q8_0 or UD-Q5_K_XL." in refusal(f"{REPO}:Q3_K_M")
    assert "has no file M-Q3_K_M.gguf" in refusal(PAGE + "M-Q3_K_M.gguf")


def test_a_link_to_any_split_gives_the_whole_model(hub, tmp_path):
    write_gguf(tmp_path / "M-F32.gguf", tensors=llama_tensors(layers=1), split_max_tensors=5)
    hub.repos[REPO] = {f"F32/{path.name}": path.read_bytes() for path in tmp_path.glob("*.gguf")}
    model = load_model(PAGE + "F32/M-F32-00002-of-00003.gguf")
    assert model.weights == load_model("M-F32-00001-of-00003.gguf").weights
    assert origin(model) == Origin(("-hf", f"{REPO}:F32"), ollama=None)


def test_every_quantisation_is_sized_from_one_header(hub, files):
    files["M-Q6_K-00001-of-00002.gguf"] = files["M-Q8_0.gguf"]  # its second half is not there
    files["M-Q4_0_4_8.gguf"] = files["M-Q4_K_M.gguf"]
    found = {model.weights.quantization: model.weights.stored_bytes for model in quantizations(REPO)}
    assert list(found) == list(BITS)[::-1]
    assert found == pytest.approx({name: MATRICES * bits / 8 + NORMS for name, bits in BITS.items()}, abs=100)
    assert {path.rpartition("/")[2] for path in hub.requests if "/cdn/" in path} == {"M-Q4_K_M.gguf"}


def test_another_model_in_the_repository_is_no_quantisation(files):
    files["Small-Q8_0.gguf"] = gguf_blob("Q8_0")
    found = quantizations(REPO)
    assert len(found) == len(TYPES)
    assert "other models too" in found[0].notes[-1]


def test_other_sources_have_no_quantisations(files):
    for source in ("llama3-8b", f"{REPO}:Q8_0", PAGE + "M-Q8_0.gguf", "qwen3:8b"):
        assert quantizations(source) == []
    files["model.safetensors"] = b""
    assert quantizations(REPO) == []


def test_the_nearest_projector_counts_as_the_tower(files):
    files |= {
        "mmproj-F32.gguf": Blob(b"", 4000),
        "mmproj-F16.gguf": Blob(b"", 2000),
        "x/mmproj-Q8_0.gguf": b"1",
    }
    assert load_model(f"{REPO}:Q8_0").weights.of(Role.TOWER) == (1000, 2000)
    assert {model.weights.of(Role.TOWER).stored_bytes for model in quantizations(REPO)} == {2000}


def test_the_origin_names_the_very_file(hub, files, tmp_path):
    files["A/M-Q8_0.gguf"] = files["M-Q8_0.gguf"]  # listed first, so the tag is its
    hub.repos[f"{REPO}@v1"] = files
    assert origin(load_model(f"{REPO}:q2_k")) == Origin(("-hf", f"{REPO}:Q2_K"), f"hf.co/{REPO}:Q2_K")
    assert origin(load_model(PAGE + "M-Q8_0.gguf")).llama_cpp == ("-hf", REPO, "-hff", "M-Q8_0.gguf")
    pinned = f"https://huggingface.co/{REPO}/resolve/v1/M-Q2_K.gguf"
    assert origin(load_model(f"{REPO}@v1:Q2_K")).llama_cpp == ("-mu", pinned)
    assert origin(load_model(write_gguf(Path("m.gguf")))).llama_cpp == ("-m", str(tmp_path / "m.gguf"))
    assert origin(load_model("llama3-8b")) == Origin()


_ODD = st.sampled_from([None, -1, 0, 10**30, float("inf"), "x", "../M-Q8_0.gguf", [], {}])


@given(st.sampled_from(["type", "path", "size", "oid"]), _ODD, st.booleans())
def test_a_corrupt_listing_is_read_or_refused(hub, blobs, key, value, is_whole):
    blob = blobs["M-Q8_0.gguf"]
    entry = {"type": "file", "path": "M-Q8_0.gguf", "size": blob.size, "oid": "a", key: value}
    hub.repos[REPO], hub.listing_body = (
        {"M-Q8_0.gguf": blob},
        json.dumps(value if is_whole else [entry]).encode(),
    )
    with suppress(InputError):
        assert len(load_model(f"{REPO}:Q8_0").layers) == 8
