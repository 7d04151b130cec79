import pytest

from gqa_calc import InputError, cache_size, load_model
from gqa_calc.sources import presets
from gqa_calc.sources.model_yaml import to_yaml
from gqa_calc.weights import Role

PLAIN = "name: Modèle 模型\nlayers: 80\nquery_heads: 64\nkv_heads: 8\nhead_dim: 128\nmax_seq: 4096\n"
MIXED = """
layers: 5
pattern: [local, global]
kinds:
  local:
  - {kind: attention, query_heads: 8, kv_heads: 2, head_dim: 64, window: 1k}
  global:
  - {kind: latent, query_heads: 8, latent_dim: 512, rope_dim: 64}
"""


@pytest.mark.parametrize("name", presets.paths())
def test_every_preset_names_its_source_and_reads_back(name, write):
    model = load_model(name)
    assert model.source.startswith("https://")
    assert model.weights
    assert load_model(write("copy.yaml", to_yaml(model))) == model


def test_preset_names_ignore_case_and_punctuation_but_never_match_in_part():
    assert load_model("Llama-2-70B") == load_model("llama2-70b")
    assert len({presets.plain_name(name) for name in presets.paths()}) == len(presets.paths())
    with pytest.raises(InputError, match="Did you mean llama2-70b"):
        load_model("llama2-70")


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("80", '"80"').replace("128", "0128"),
        PLAIN.replace("4096", "4,096"),
        PLAIN.replace("4096", "4K  # tokens"),
        "---\nformat: 1\nwindow:\n" + PLAIN,
    ],
)
def test_files_as_people_save_them(saved, write):
    row = cache_size(write("my models/a model.yml", saved))
    assert (row.model, row.total_bytes) == ("Modèle 模型", 1_342_177_280)


def test_a_pattern_repeats_over_the_layers(write):
    expected = 3 * 1024 * (2 * 2 * 64 * 2) + 2 * 4096 * 576 * 2
    assert cache_size(write("mixed.yaml", MIXED), 4096).kv_bytes == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN.replace("kv_heads", "kv_head"), "'kv_head' is not a key.*Did you mean kv_heads"),
        (PLAIN + "layers: 40\n", "'layers' is repeated on line 7"),
        (PLAIN.replace("80", "many"), "layers: 'many' is not a whole number"),
        (PLAIN.replace("80", "[80]"), "layers: expected one value"),
        (PLAIN.replace("128", "64,128"), "head_dim: .64,128. is a list"),
        (PLAIN.replace("kv_heads: 8\n", ""), "kv_heads is missing"),
        (PLAIN.replace("kv_heads: 8", "kv_heads: 6"), "6 KV heads do not divide 64"),
        (PLAIN + "format: 2\n", "upgrade gqa-calc"),
        (PLAIN + "parameters: 3.2\n", "add its unit"),
        (PLAIN + "parameters: 70B\nstored_bytes: 70B\n", "B is bytes there"),
        (PLAIN + "experts: 8\n", "needs the key parameters"),
        (PLAIN + "parameters: 8B\nactive_parameters: 2B\n", "mixture of experts needs"),
        (PLAIN.replace("layers", "\tlayers"), "not valid YAML.*line 2"),
        (PLAIN.encode("latin-1", "replace"), "save the file as UTF-8"),
        ("", "key: value"),
        (MIXED.replace("[local, global]", "[local, globl]"), "Did you mean global"),
        (MIXED.replace("[local, global]", "[local]"), "no layer is of the kind 'global'"),
        (MIXED.replace("window", "windw"), "kinds.local: 'windw' is not a key"),
        (MIXED.replace("kind: latent", "kind: mla"), "kinds.global: each entry needs a kind"),
        (MIXED + "kv_heads: 2\n", "cannot stand beside kinds"),
    ],
)
def test_a_bad_file_is_refused_with_the_file_and_the_key(text, cause, write):
    with pytest.raises(InputError, match=f"bad.yaml: .*{cause}"):
        load_model(write("bad.yaml", text))


def test_format_1_keeps_opening_whole(write):
    """Every key and kind that users may have stored. Never edit this file's text; add another."""
    text = """
format: 1
name: Everything
source: https://example.org/model
family: llama
layers: 4
pattern: [a, b, c, d]
kinds:
  a:
  - {kind: attention, query_heads: 8, kv_heads: 2, head_dim: 64, value_dim: 32, window: 16, chunked: true}
  - {kind: cross_attention, query_heads: 8, kv_heads: 8, head_dim: 64, window: 10}
  b:
  - {kind: latent, query_heads: 8, latent_dim: 128, rope_dim: 32, ratio: 4, top_k: 8}
  - {kind: indexer, head_dim: 16}
  - {kind: attention, query_heads: 8, kv_heads: 2, head_dim: 64, shared: true}
  c:
  - {kind: recurrent, mixer: mamba2, inner_dim: 64, state_dim: 8, groups: 1, conv_kernel: 4,
     state_dtype: bf16}
  - {kind: buffer, bytes: 100, kv_heads: 2, query_heads: 8}
  d: []
max_seq: 100
hidden_size: 512
vocab_size: 1000
parameters: 1B
active_parameters: 300M
encoder_parameters: 100M
experts: 8
active_experts: 2
tied_embeddings: true
stored_bytes: 1 GB
stored_expert_bytes: 400 MB
estimated: true
"""
    model = load_model(write("stored.yaml", text))
    row = cache_size(model)
    assert row.kv_bytes == 2 * (16 * 2 * (64 + 32) + 25 * 160 + 100 * 16)
    assert row.state_bytes == 2 * (80 * 4 + 64 * 8) + 2 * 100
    assert row.cross_attention_bytes == 2 * 10 * 8 * 128
    assert (model.weights.of(Role.EXPERTS).parameters, model.weights.stored_bytes) == (800_000_000, 10**9)
    assert load_model(write("again.yaml", to_yaml(model))) == model
