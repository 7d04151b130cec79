import json
import shutil
from math import log
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file, save_file

from gqa_calc import InputError
from gqa_calc.checkpoints import conversion, convert, verify
from tests.hub_mock import HubMock
from tests.tiny import FAMILY_SETTINGS, logits, save_checkpoint

KEY = "model.layers.1.self_attn.k_proj.weight"


@pytest.fixture
def source(tmp_path):
    return save_checkpoint(tmp_path / "source", scramble=0.3)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("family", conversion.FAMILIES)
def test_raising_g_and_pooling_back_keeps_the_logits(family):
    original = logits(save_checkpoint("two", family, scramble=0.3, **FAMILY_SETTINGS.get(family, {})))
    convert("two", "four", 4)
    convert("four", "back", 2, method="mean")
    torch.testing.assert_close(logits("four"), original, atol=1e-4, rtol=1e-4)
    assert torch.equal(logits("back"), original)


def test_the_paper_s_methods(source):
    heads = load_file(source / "model.safetensors")[KEY].view(2, 16, 64)
    pooled = {}
    for method in ("mean", "first", "random"):
        convert(source, method, 1, method=method)
        pooled[method] = load_file(f"{method}/model.safetensors")[KEY]
    torch.testing.assert_close(pooled["mean"], (heads[0] + heads[1]) / 2)
    assert torch.equal(pooled["first"], heads[0])
    assert pooled["random"].std() == pytest.approx(0.3, rel=0.1)
    assert abs(torch.cosine_similarity(pooled["random"].flatten(), pooled["mean"].flatten(), 0)) < 0.15


def test_the_command_reports_cache_and_perplexity_and_leaves_the_source(source, cli, write):
    before, text = contents(source), "The quick brown fox jumps over the lazy dog."
    status, out, _ = cli("convert source mqa --groups 1 --method mean --text", write("text.txt", text))
    assert (status, contents(source)) == (0, before)
    assert "16 KiB before, 8.00 KiB after" in out
    assert "gqa-calc uptrain mqa" in out
    tokens = transformers.AutoTokenizer.from_pretrained("mqa")(text, return_tensors="pt").input_ids
    loss = transformers.AutoModelForCausalLM.from_pretrained("mqa")(tokens, labels=tokens).loss.item()
    assert log(float(out.split(" after")[1].split()[-1].replace(",", ""))) == pytest.approx(loss, abs=1e-3)
    assert verify("mqa").measured_kv_bytes == 2 * 2 * 1 * 16 * 64 * 2


def test_text_as_people_save_it(source, write):
    text = "Grüße, 世界!\nA second line.\n"
    saved = [text, text.replace("\n", "\r\n").encode("utf-8-sig")]
    results = [
        convert(source, f"out{n}", 1, method="mean", text=write("my text.txt", each))
        for n, each in enumerate(saved)
    ]
    assert results[0][1:] == results[1][1:]
    with pytest.raises(InputError, match="save it as UTF-8"):
        convert(source, "never", 1, text=write("wide.txt", text.encode("utf-16")))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, "quantised"),
        ({"model_type": "deepseek_v3"}, "latent attention"),
        ({"model_type": "gpt_neox", "num_key_value_heads": 4}, "no setting for KV heads"),
        ({"model_type": "gpt_oss"}, "has not been checked"),
        ({"num_key_value_heads": 4}, "does not agree with config.json"),
        ({"num_hidden_layers": 3}, "2 of its 3 layers"),
    ],
)
def test_refused_checkpoints(keys, cause, source, refusal, write):
    write("source/config.json", json.loads((source / "config.json").read_text()) | keys)
    assert cause in refusal("convert source target --groups 1")
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("target --groups 3", "try 1, 2 or 4"),
        ("target --groups 2", "has 2 KV groups already"),
        ("target --groups 1 --method median", "fit, mean, first or random"),
        ("target --groups 1 --tokens 100", "at least 4,096"),
        ("target --groups 1 --text missing.txt", "No such file"),
        ("source --groups 1", "never writes over"),
        ("source/inside --groups 1", "inside the source"),
    ],
)
def test_refused_options(line, cause, source, refusal):
    assert cause in refusal("convert source", line)


def test_pickles_are_never_opened(source, refusal):
    (source / "model.safetensors").rename(source / "pytorch_model.bin")
    assert "pickles" in refusal("convert source target --groups 1")


def test_disk_space_is_checked_first(source, refusal, monkeypatch):
    usage = shutil.disk_usage(source)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "make room" in refusal("convert source target --groups 1")


@pytest.mark.parametrize("method", ["mean", "fit"])
def test_an_interrupt_with_nothing_to_keep_leaves_no_folder(source, method):
    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert(source, "target", 1, method=method, progress=interrupt)
    assert list(source.parent.iterdir()) == [source]


def test_a_folder_wins_over_the_preset_of_its_name(source, cli):
    source.rename("Qwen3-0.6B")
    assert cli("convert Qwen3-0.6B out --groups 4").status == 0
    torch.testing.assert_close(logits("out"), logits("Qwen3-0.6B"), atol=1e-4, rtol=1e-4)


def test_a_stale_index_and_its_shards_are_left_behind(source):
    save_checkpoint("older", scramble=0.1, shard="30KB")
    for path in Path("older").glob("model*"):
        shutil.copy(path, source)
    convert(source, "target", 4)
    torch.testing.assert_close(logits("target"), logits(source), atol=1e-4, rtol=1e-4)
    assert [path.name for path in Path("target").glob("model*")] == ["model.safetensors"]


KEPT = ("README.md", "NOTICE", "LICENSE", "USE_POLICY.md", "additional_chat_templates/tools.jinja")
LEFT = ("params.json", "consolidated.safetensors", "original/params.json", "onnx/config.json")


@pytest.mark.parametrize("from_hub", [False, True])
def test_what_goes_with_the_weights_is_kept_and_what_describes_the_old_ones_is_not(
    from_hub, source, write, monkeypatch
):
    for name in KEPT + LEFT:
        write(f"source/{name}", {"n_kv_heads": 2, "name": name})
    files = {path.relative_to(source).as_posix(): data for path, data in contents(source).items()}

    def download(repo, revision, **patterns):
        for name in filter_repo_objects(files, **patterns):
            write(f"cache/{name}", files[name])
        return "cache"

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with HubMock({"owner/model": files}) as hub:
        hub.use(monkeypatch)
        convert("owner/model" if from_hub else source, "target", 4)
    assert all(Path("target", name).read_bytes() == files[name] for name in KEPT)
    assert not any(Path("target", name).exists() for name in LEFT)


RUNNING = [
    "convert source target --groups 1 --text text.txt",
    "convert source target --groups 1 --text text.txt --method mean",
    "uptrain source target --text text.txt --tokens 100",
]


@pytest.fixture
def _text(write):
    write("text.txt", "Some words to read. " * 20)


@pytest.mark.usefixtures("_text")
@pytest.mark.parametrize("line", RUNNING)
@pytest.mark.parametrize("name", ["lm_head.weight", "model.layers.1.mlp.up_proj.weight"])
def test_weights_that_are_lacking_are_never_made_up(line, name, source, refusal):
    tensors = load_file(source / "model.safetensors")
    save_file({key: tensors[key].clone() for key in tensors.keys() - {name}}, source / "model.safetensors")
    assert name.removeprefix("model.") in refusal(line)
    assert sorted(path.name for path in Path().iterdir()) == ["source", "text.txt"]


@pytest.mark.usefixtures("_text")
@pytest.mark.parametrize("line", RUNNING)
def test_a_classifier_with_tied_embeddings_is_no_language_model(line, source, refusal):
    config = transformers.AutoConfig.from_pretrained(source, tie_word_embeddings=True)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(source)
    assert "no lm_head" in refusal(line)


@pytest.mark.usefixtures("_text")
@pytest.mark.parametrize("line", [*RUNNING, "convert source target --groups 1"])
def test_a_tokenizer_larger_than_the_vocabulary(line, refusal):
    save_checkpoint("source", vocab_size=100)
    assert "vocabulary has only 100" in refusal(line)


@pytest.mark.usefixtures("_text")
@pytest.mark.parametrize("line", [RUNNING[0], RUNNING[2]])
@pytest.mark.parametrize(
    "loop", ["text.txt", "target", "target.partial", "source/tokenizer.json", "source/model.safetensors"]
)
def test_a_link_to_itself(line, loop, source, refusal):
    Path(loop).unlink(missing_ok=True)
    Path(loop).symlink_to(Path(loop).name)
    assert Path(loop).name in refusal(line)


def test_a_target_under_a_link_to_itself(source, refusal):
    Path("loop").symlink_to("loop")
    assert "no folder loop" in refusal("convert source loop/target --groups 4")
