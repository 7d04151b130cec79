"""`--method fit`, on tiny checkpoints."""

import re
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from gqa_calc import InputError
from gqa_calc.checkpoints import conversion, convert, uptrain
from gqa_calc.checkpoints.calibration import Calibration
from tests.tiny import FAMILY_SETTINGS, logits, save_checkpoint

pytestmark = pytest.mark.usefixtures("_short_fits")
QUICK = {"tokens": 512}
D = 16
INTERLEAVED = ("cohere", "cohere2", "glm4")
TURNING_CHANNELS = {"phi": 8, "glm4": 8}
UNTURNED_LAYER = {"smollm3": 1, "cohere2": 1}
LAYER_NORMED = ("cohere", "phi")  # with a norm on Q and K that subtracts their mean
WIDE_NORMED = ("olmo2", "olmo3")  # and one that spans all heads
PROSE = "".join(
    f"The {a} {b} saw {n} {c}s.\n"
    for n in range(20)
    for a in ("red", "old", "shy")
    for b, c in [("fox", "hen"), ("cat", "rat"), ("owl", "bat")]
)


@pytest.fixture
def _short_fits(monkeypatch):
    monkeypatch.setattr("gqa_calc.checkpoints.fitting.FEWEST_TOKENS", 1)
    monkeypatch.setattr("gqa_calc.checkpoints.writing._SAMPLE_TOKENS", 3)


def key_map(family, layer, normed):
    """A random map of a key head that the family's queries could make up for."""
    if family in LAYER_NORMED and normed:
        return torch.eye(D) * (0.5 + torch.rand(()))
    turning = 0 if UNTURNED_LAYER.get(family) == layer else TURNING_CHANNELS.get(family, D)
    matrix = torch.linalg.qr(torch.randn(D - turning, D - turning)).Q
    matrix = torch.block_diag(torch.zeros(turning, turning), matrix)
    for pair in range(turning // 2):
        a, b = (2 * pair, 2 * pair + 1) if family in INTERLEAVED else (pair, pair + turning // 2)
        factor = torch.polar(torch.tensor(1.0) if normed else 0.5 + torch.rand(()), 6.28 * torch.rand(()))
        matrix[a, a] = matrix[b, b] = factor.real
        matrix[a, b], matrix[b, a] = -factor.imag, factor.imag
    return matrix if family in WIDE_NORMED else matrix * (0.5 + torch.rand(()))


def make_redundant(folder, family, copies):
    """Make KV head `copy` a map of head `copies[copy]`, in each layer."""
    tensors = load_file(folder / "model.safetensors")
    for layer in range(2):
        own = {
            name.split("self_attn.")[1]: each
            for name, each in tensors.items()
            if f".{layer}.self_attn." in name
        }
        norms = [each for name, each in own.items() if "norm" in name and "weight" in name]
        for scale in norms:  # a rotation commutes with a scale that is the same in both of a pair
            scale.copy_((1 + scale.view(-1, D)[:1, : D // 2].repeat(scale.numel() // D, 2)).view(scale.shape))
        for copy, original in copies.items():
            maps = {"k": key_map(family, layer, bool(norms)), "v": torch.eye(D) + torch.randn(D, D) / 4}
            for name, tensor in own.items():
                heads = tensor.view(len(tensor) // D, D, -1) if "proj" in name else None
                runs = {"k": heads[8:12], "v": heads[12:]} if "qkv" in name else {name[0]: heads}
                for kind in maps.keys() & runs.keys() if "proj" in name else ():
                    runs[kind][copy] = maps[kind] @ runs[kind][original]
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def distance(one, other):
    return float((logits(one) - logits(other)).norm() / logits(other).norm())


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *((family, FAMILY_SETTINGS.get(family, {})) for family in conversion.FAMILIES),
        ("phi", {}),
        ("cohere", {}),
    ],
)
def test_heads_that_are_maps_of_one_another_merge_without_loss(family, settings, tmp_path):
    shape = {"num_attention_heads": 8, "num_key_value_heads": 4, "hidden_size": 128, "shard": "1GB"}
    shape |= {"layer_norm_eps": 1e-12, "rms_norm_eps": 1e-12}  # or a norm would not undo a rescaling
    source = save_checkpoint(tmp_path / "source", family, scramble=0.1, **settings | shape)
    make_redundant(source, family, {2: 0, 3: 1})  # so neighbours are the wrong ones to merge
    convert(source, "fit", 2, **QUICK)
    convert(source, "mean", 2, method="mean")
    assert distance("fit", source) < 1e-4
    assert distance("mean", source) > 100 * max(distance("fit", source), 1e-5)


@pytest.mark.parametrize("family", ["cohere", "gemma2", "mixtral", "olmo3", "phi", "qwen2_moe"])
def test_a_fit_in_16_bits(family, tmp_path, monkeypatch):
    monkeypatch.setattr("gqa_calc.checkpoints.network._has_fast_bfloat16", lambda device: True)
    source = save_checkpoint(tmp_path / "source", family, scramble=0.1, **FAMILY_SETTINGS.get(family, {}))
    transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16).save_pretrained(source)
    convert(source, "fit", 1, **QUICK)
    convert(source, "mean", 1, method="mean")
    assert distance("fit", source) < distance("mean", source)


def test_groups_that_do_not_divide_the_old_ones(tmp_path):
    source = save_checkpoint(
        tmp_path / "source", scramble=0.1, num_attention_heads=12, num_key_value_heads=3, hidden_size=48
    )
    make_redundant(source, "llama", {1: 0, 2: 0})
    convert(source, "fit", 2, **QUICK)
    assert distance("fit", source) < 1e-4


def test_a_wrapped_text_model_keeps_its_tower(tmp_path):
    text = transformers.AutoConfig.from_pretrained(save_checkpoint(tmp_path / "source", "gemma3_text"))
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Gemma3Config(text_config=text.to_dict(), vision_config=tower)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("source")
    convert("source", "fit", 1, **QUICK)
    convert("source", "mean", 1, method="mean")
    assert distance("fit", "source") < distance("mean", "source")
    before, after = (load_file(f"{name}/model.safetensors") for name in ("source", "fit"))
    assert all(torch.equal(before[name], after[name]) for name in before if "vision" in name)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "prose.txt").write_text(PROSE)
    untrained = save_checkpoint(folder / "untrained", num_key_value_heads=4)
    uptrain(untrained, folder / "model", text=folder / "prose.txt", tokens=25_000, learning_rate=1e-2)
    return folder


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fit_beats_the_mean_on_a_trained_model(trained, dtype):
    transformers.AutoModelForCausalLM.from_pretrained(trained / "model", dtype=dtype).save_pretrained(
        "source"
    )
    transformers.AutoTokenizer.from_pretrained(trained / "model").save_pretrained("source")
    fit = convert("source", "fit", 1, text=trained / "prose.txt", tokens=4096)
    mean = convert("source", "mean", 1, text=trained / "prose.txt", method="mean", tokens=4096)
    assert fit.perplexity_before == mean.perplexity_before < 2
    assert fit.perplexity_after - fit.perplexity_before < (mean.perplexity_after - mean.perplexity_before) / 5
    assert {tensor.dtype for tensor in load_file("fit/model.safetensors").values()} == {dtype}


def test_the_command_fits_on_what_the_model_writes(trained, cli):
    status, out, _ = cli("convert", trained / "model", "mqa --groups 1 --tokens 1024")
    assert status == 0
    assert "fitted on 1,024 tokens that it wrote" in out
    assert "Perplexity on 64 held-out tokens that it wrote" in out
    assert "The capital of France is\nbefore  " in out
    assert f"--teacher {trained / 'model'}" in out
    assert [path.name for path in Path().iterdir()] == ["mqa"]


def stop_past(limit):
    def progress(share):
        if share > limit:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("limit", [0.2, 0.45, 0.7])
def test_a_resumed_fit_ends_where_an_unbroken_one_does(limit, trained):
    settings = {"text": trained / "prose.txt", "tokens": 1024}
    unbroken, resumed = [], []
    convert(trained / "model", "unbroken", 1, **settings, progress=unbroken.append)
    with pytest.raises(KeyboardInterrupt):
        convert(trained / "model", "resumed", 1, **settings, progress=stop_past(limit))
    assert not Path("resumed").exists()
    with pytest.raises(InputError, match=r"other settings \(groups\)"):
        convert(trained / "model", "resumed", 2, **settings)
    convert(trained / "model", "resumed", 1, **settings, progress=resumed.append)
    torch.testing.assert_close(*(load_file(f"{name}/model.safetensors") for name in ("resumed", "unbroken")))
    assert len(resumed) < len(unbroken)
    assert unbroken == sorted(unbroken)
    assert unbroken[-1] > 0.9


def test_text_comes_from_all_through_each_file_and_none_held_out_is_fitted_on(tmp_path, write):
    folder = save_checkpoint(tmp_path / "source")
    source = conversion.Network(folder, transformers.AutoConfig.from_pretrained(folder))
    numbers = write("numbers.txt", "".join(f"{number:07}\n" for number in range(100_000)))
    calibration = Calibration(source, [numbers, write("prose.txt", PROSE), numbers], 8192)
    fitted, held_out = (
        calibration.tokenizer.batch_decode(rows) for rows in (calibration.text, calibration.held_out)
    )
    starts = [int(found[0]) for row in fitted if (found := re.match(r"\d{7}", row.replace(" ", "")))]
    assert min(starts) < 20_000 < 80_000 < max(starts)
    assert len(starts) == pytest.approx(len(fitted) / 2, abs=2)
    assert len(held_out) == 16
    assert not set(fitted) & set(held_out)


def test_only_one_layer_s_weights_are_held_at_a_time(tmp_path, monkeypatch):
    held, assign = [], conversion.Network._assign

    def counting(network, module, weights):
        assign(network, module, weights)
        held.append(sum(not next(layer.parameters()).is_meta for layer in network.layers))

    monkeypatch.setattr(conversion.Network, "_assign", counting)
    convert(save_checkpoint(tmp_path / "source", num_hidden_layers=3), "fit", 1, **QUICK)
    assert max(held) == 1
