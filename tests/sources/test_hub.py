import json

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.utils import httpx
from safetensors.numpy import save

from gqa_calc import cache_size, load_model
from gqa_calc.sources.hub import Repo
from tests.hub_mock import PAGE

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 32, "vocab_size": 100}


def config(layers):
    return {"config.json": json.dumps({"model_type": "llama", "num_hidden_layers": layers, **SIZES}).encode()}


SHARDED = config(2) | {
    "model.safetensors.index.json": b'{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}',
    "1.safetensors": save({"model.embed_tokens.weight": np.zeros((100, 64), np.float16)}),
    "2.safetensors": save({"model.layers.1.mlp.up_proj.weight": np.zeros(1000, np.uint8)}),
}


@pytest.mark.parametrize(
    ("text", "repo"),
    [
        ("owner/name-1.5B", Repo("owner/name-1.5B")),
        ("owner/name@refs/pr/3", Repo("owner/name", "refs/pr/3")),
        ("owner/name@v1:UD-Q4_K_XL", Repo("owner/name", "v1", tag="UD-Q4_K_XL")),
        ("hf.co/owner/name:Q8_0", Repo("owner/name", tag="Q8_0")),
        ("https://huggingface.co/owner/name/", Repo("owner/name")),
        ("hf.co/owner/name/tree/v1?x=1", Repo("owner/name", "v1")),
        ("https://huggingface.co/owner/name/blob/abc/config.json", Repo("owner/name", "abc", "config.json")),
        (
            "hf.co/owner/name/resolve/main/a/b%20c.gguf?download=true",
            Repo("owner/name", "main", "a/b c.gguf"),
        ),
        ("hf.co/owner/name?show_file_info=a%2Fb.gguf&x=1", Repo("owner/name", None, "a/b.gguf")),
        ("hf.co/owner/name/tree/main/UD-Q2_K_XL", Repo("owner/name", "main", tag="UD-Q2_K_XL")),
        ("models/config.json", None),
        ("./owner/name", None),
    ],
)
def test_ids_and_urls(text, repo):
    assert Repo.parse(text) == repo


def test_a_revision_is_fetched_and_then_works_offline(hub, spawn):
    hub.repos |= {"owner/fine": config(1), "owner/fine@abc": config(3)}
    for offline in "01":
        process = spawn("owner/fine@abc --seq 1 --groups native --json", env={"HF_HUB_OFFLINE": offline})
        assert json.loads(process.communicate()[0])[0]["kv_bytes"] == 2 * 3 * 64 * 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gated", "is gated. Accept its terms"),
        ("absent", "Check the name; if private"),
        ("empty@v9", "has no revision v9"),
        ("empty", "has no config.json and no GGUF model"),
    ],
)
def test_each_failure_has_its_own_message(name, cause, hub, refusal):
    hub.repos |= {"owner/gated": "GatedRepo", "owner/empty": {"README.md": b""}}
    assert cause in refusal(f"owner/{name}")
    assert cause in refusal(f"fit owner/{name} --gpu h100")


def test_unreachable_and_offline_are_told_apart(hub, refusal, monkeypatch):
    hub.stop()
    assert "the hub cannot be reached" in refusal("owner/fine")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE is set" in refusal("owner/fine")


def test_a_preset_s_source_needs_no_hub(hub, cli):
    assert "KV cache 1.25 GiB" in cli("meta-llama/Llama-2-70b-hf --seq 4096").out
    assert not hub.requests


def test_shards_are_summed_from_their_headers_which_are_kept(hub, monkeypatch):
    hub.repos["owner/fine"] = SHARDED
    for offline in (False, True):
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", offline)
        weights = load_model("owner/fine", exact_weights=True).weights
        assert (weights.stored_bytes, weights.estimated) == (100 * 64 * 2 + 1000, False)


@pytest.mark.parametrize("path", ["index.json", "2.safetensors", "/tree/"])
def test_a_web_page_in_place_of_the_weights_leaves_the_estimate(path, hub):
    hub.repos["owner/fine"], hub.pages_for = SHARDED, path
    model = load_model("owner/fine", exact_weights=True)
    assert model.weights.estimated
    assert "counted from the config" in model.notes[-1]
    hub.pages_for = None
    assert not load_model("owner/fine", exact_weights=True).weights.estimated


def test_a_web_page_in_place_of_the_config_is_named_and_not_kept(hub, refusal):
    hub.repos["owner/fine"] = {"config.json": PAGE}
    assert "a web page" in refusal("owner/fine")
    hub.repos["owner/fine"], hub.pages_for = config(2), "."
    assert "a web page" in refusal("owner/fine")
    hub.pages_for = None
    assert len(load_model("owner/fine").layers) == 2


def test_a_timeout_of_years_is_a_long_wait(hub, spawn):
    hub.repos["owner/fine"] = config(2)
    env = dict.fromkeys(["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"], "1500000000")
    out, err = spawn("owner/fine --seq 1 --groups native --json", env=env).communicate()
    assert out, err
    assert json.loads(out)[0]["kv_bytes"] == 2 * 2 * 64 * 2


def test_the_real_hub():
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(SMOL, "config.json"), timeout=10)
    except (httpx.HTTPError, OSError) as error:
        pytest.skip(f"The hub cannot be reached: {error}")
    model = load_model(SMOL, exact_weights=True)
    assert cache_size(model, 1).kv_bytes == 2 * 30 * 3 * 64 * 2
    assert (model.weights.stored_bytes, model.weights.estimated) == (2 * 134_515_008, False)
    assert cache_size("openai-community/gpt2@main", 1).kv_bytes == 2 * 12 * 768 * 2
