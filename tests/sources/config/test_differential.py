"""A quick share of `make differential`: one type for each kind of layout."""

import json

import pytest

from gqa_calc.sources.config.values import defaults
from tests.oracles import record_defaults
from tests.oracles.differential import EXPECTED, check, usual_outcomes

TYPES = """
    llama gpt2 falcon mistral qwen2 gemma3 gemma4_text llama4_text gpt_oss mixtral deepseek_v3 deepseek_v32
    mimo_v2_flash jamba mamba2 nemotron_h qwen3_next lfm2 minimax falcon_h1 t5 whisper
"""


@pytest.mark.parametrize("name", TYPES.split())
def test_exact_against_the_real_model(name):
    results = check(name, seeds=1)
    assert results["saved"] == ("exact", "")
    assert usual_outcomes(results) == json.loads(EXPECTED.read_text())[name][:3], results


def test_every_type_in_transformers_has_a_recorded_outcome_and_none_is_wrong():
    expected = json.loads(EXPECTED.read_text())
    assert set(defaults()) <= set(expected)
    assert not [name for name, outcomes in expected.items() if "wrong" in outcomes]


def test_the_recorded_defaults_are_transformers_own():
    assert defaults() == json.loads(json.dumps(record_defaults.table()))
