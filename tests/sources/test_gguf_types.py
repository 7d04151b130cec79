import csv
from pathlib import Path

import pytest

from gqa_calc import InputError, load_model
from gqa_calc.sources.gguf_types import GGUF_TYPES, gguf_type, quantized
from gqa_calc.weights import Role
from tests.ggufs import SHAPES, shaped_blob


def rows(name):
    return list(csv.DictReader(Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_type_has_the_size_that_llama_quantize_gives(shape, write):
    model = load_model(write("m.gguf", shaped_blob(shape).head))
    recorded = {row["type"]: float(row[shape]) * 2**20 for row in rows("quantize_answers.csv") if row[shape]}
    ours = {name: quantized(model, name).stored_bytes for name in recorded}
    assert ours == pytest.approx(recorded, abs=0.01 * 2**20)


def test_a_type_s_bits_are_those_of_llama_3_1_8b():
    recorded = {
        row["type"]: float(row["llama3-8b"]) * 2**23 / 8_030_261_248 for row in rows("quantize_answers.csv")
    }
    assert {name: kind.bits for name, kind in GGUF_TYPES.items()} == pytest.approx(recorded, abs=0.006)


def test_sizes_are_near_those_that_bartowski_publishes():
    published = rows("published_sizes.csv")
    models = {name: load_model(name) for name in {row["preset"] for row in published}}
    for row in published:
        weights = quantized(models[row["preset"]], row["type"])
        assert weights.stored_bytes == pytest.approx(int(row["bytes"]), rel=0.05), row


def test_gpt_oss_keeps_its_experts_and_gemma_loses_its_tower():
    assert quantized(load_model("gpt-oss-120b"), "Q2_K").stored_bytes == pytest.approx(58.3 * 2**30, rel=0.02)
    assert quantized(load_model("gemma3-27b"), "Q4_K_M").of(Role.TOWER).parameters == 0


def test_names():
    assert [gguf_type(text) for text in ("Q4_K", " IQ4-XS", "q3_k_xl", "fp8")] == [
        "q4_k_m",
        "iq4_xs",
        "q3_k_xl",
        None,
    ]
    for dynamic in ("UD-Q4_K_XL", "ud-iq1_s", "Q4_K_XL"):
        with pytest.raises(InputError, match="owner/repo:QUANT"):
            gguf_type(dynamic)


def test_glm_5_3_s_indexers_and_gates_stay_in_16_bits():
    """As in llama-quant.cpp's rules for glm5-next."""
    kda, latent = quantized(load_model("glm-5.3-flash"), "Q8_0").layers[2:4]
    gates, rest = 2 * 128 * (4096 + 8192), 137_461_760 - 2 * 128 * (4096 + 8192)
    assert kda[Role.ATTENTION].stored_bytes == pytest.approx(2 * gates + rest * 34 / 32)
    router = 4096 * 288
    assert latent[Role.REPLICATED].stored_bytes == 4 * router + 2 * (16_384_000 - router)
