"""The config reader against the real models in transformers (`make differential`).

    python -m tests.oracles.differential [--seeds 3] [--each-key] [--jobs N] [--record] [TYPE ...]

Each type is read as transformers saves its default config, as a config that leaves all that it may to the
defaults, and with heads, windows and layer counts changed at random. Exits 1 on any wrong answer, and on
any outcome other than that in differential.json, which --record rewrites.
"""

import argparse
import json
import random
import re
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL

from gqa_calc.cache import Footprint
from gqa_calc.checkpoints.measure import build, measure
from gqa_calc.dtypes import parse_cache_type
from gqa_calc.errors import InputError
from gqa_calc.layers import divisors
from gqa_calc.sources.config import WEIGHT_SIZES, from_config, refusals
from gqa_calc.sources.config.families import FAMILIES, MULTIMODAL
from gqa_calc.weights import Role

EXPECTED = Path(__file__).with_name("differential.json")
# What a config must state, unless it is nested
STATED = re.compile(f"{refusals.SIZES.pattern}|^({'|'.join(WEIGHT_SIZES)})$")
SIZES = re.compile(
    r"expand|state|conv|head|dim|group|window|rank|kernel|intermediate_size|hidden_size|d_model|ssm"
)
ROPE = {"rope_type": "default", "rope_theta": 1e4}
QWEN_INDEXER = {"indexer_n_heads": 4, "indexer_kv_heads": 1, "indexer_head_dim": 128, "indexer_budget": 2048}
# What a type's default config lacks before transformers can run it
REPAIRS = {
    "aya_vision": {"vision_config": {"model_type": "siglip_vision_model"}},
    "bamba": {"attn_layer_indices": [1, 2]},
    "chameleon": {"vocabulary_map": {"<image>": 1}},
    "cohere_compass_text": {"rope_parameters": {"full_attention": ROPE}},
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 2, "moe_intermediate_size": 1408},
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense"] * 32, "num_key_value_heads": 32},
    "dots1": {"n_routed_experts": 8, "num_experts_per_tok": 2, "n_shared_experts": 1},
    "granitemoehybrid": {"layer_types": ["mamba", "attention", "mamba"], "num_hidden_layers": 3},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128, "num_experts": 8},
    "glm4v_text": {"rope_parameters": {**ROPE, "mrope_section": [16, 24, 24]}},
    "glm4v_moe_text": {"head_dim": 128},
    "hunyuan_vl_text": {"head_dim": 128, "rope_parameters": {**ROPE, "mrope_section": [16] * 4}},
    "qwen3_omni_moe_text": {"head_dim": 128},
    "step3p5": {"sliding_window": 32},
    "lfm2_moe": {"layer_types": ["conv", "full_attention", "conv"], "num_hidden_layers": 3},
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
    "qwen4_exp_text": {
        **QWEN_INDEXER,
        "indexer_compress_ratio": 4,
        "ple_layer_ids": [2],
        "eos_token_id": 1,
        "partial_rotary_factor": 0.25,
    },
}


def text_type(name):
    return (
        transformers.AutoConfig.for_model(name).get_text_config().model_type if name in MULTIMODAL else name
    )


def random_changes(defaults, rng):
    """Other heads, windows and layer counts, under this config class's own names for them."""
    width, heads = defaults.hidden_size, vars(defaults).get("num_attention_heads", 1)
    heads = rng.choice([h for h in divisors(width) if 2 <= h <= 64 and width // h % 16 == 0] or [heads])
    groups, window = rng.choice(divisors(heads)), rng.randint(4, 60)
    groups = heads if "kv_lora_rank" in vars(defaults) or defaults.is_encoder_decoder else groups
    changes = {
        **dict.fromkeys(
            ["num_hidden_layers", "num_layers", "decoder_layers", "num_decoder_layers"], rng.randint(3, 13)
        ),
        **dict.fromkeys(["num_attention_heads", "decoder_attention_heads"], heads),
        **dict.fromkeys(["num_key_value_heads", "num_kv_heads"], groups),
        **dict.fromkeys(["sliding_window", "attention_chunk_size"], window),
        **{
            key: rng.random() < 0.6
            for key in ["use_sliding_window", "multi_query", "new_decoder_architecture"]
        },
        "max_window_layers": rng.randint(0, 6),
        "num_kv_shared_layers": 0,
    }
    fields = type(defaults).__dataclass_fields__
    changes = {
        key: value
        for alias, value in changes.items()
        if (key := defaults.attribute_map.get(alias, alias)) in fields
    }
    if rng.random() < 0.5 and "kv_lora_rank" not in fields:
        changes["head_dim"] = rng.choice([32, 96, 128])  # whether or not the type reads it
    return changes


def is_fixed(key, size):
    """A list with an entry for each layer would not suit another number of layers."""
    return not isinstance(size, list) or key == "layers_block_type"


def configs(name, seeds, each_key):
    inner = text_type(name)
    least = {"model_type": inner, **REPAIRS.get(inner, {})}
    if "is_decoder" in transformers.CONFIG_MAPPING[inner].__dataclass_fields__ and "bart" not in inner:
        least["is_decoder"] = not transformers.CONFIG_MAPPING[inner].is_encoder_decoder

    def whole(text):
        return text if inner == name else {"model_type": name, "text_config": text, **REPAIRS.get(name, {})}

    saved = transformers.CONFIG_MAPPING[name].from_dict(whole(dict(least)))
    values = json.loads(saved.to_json_string(use_diff=False))
    sizes = {key: value for key, value in values.items() if inner == name and STATED.search(key)}
    if inner == name == "nemotron_h":
        sizes["layers_block_type"] = values["layers_block_type"]
    yield "saved", values
    yield "omitted", whole(sizes | least)
    for seed in range(seeds):
        changes = random_changes(saved.get_text_config(), random.Random(f"{name} {seed}"))
        yield (
            f"seed {seed}",
            whole({key: size for key, size in sizes.items() if is_fixed(key, size)} | changes | least),
        )
    if each_key:
        yield from with_each_key_doubled(values)


def with_each_key_doubled(saved):
    """A saved config states sizes that follow from others, so this shows which of the two wins."""
    for key, value in saved.items():
        if type(value) is int and value > 0 and SIZES.search(key):
            yield f"double {key}", saved | {key: 2 * value}


def compare(values, seq, count_parameters):
    """Returns (outcome, detail), where the outcome is exact, uncounted, refused, wrong or unrunnable."""
    try:
        real = measure(network := build(values), seq)
    except Exception as error:  # transformers fails in many ways on a config that it was not written for
        return "unrunnable", repr(error)[:120]
    try:
        model = from_config(values, "model")
    except InputError as error:
        return "refused", str(error)[:120]
    ours = Footprint(model.parts, parse_cache_type("bf16"))
    if (sizes := (ours.kv_bytes(seq), ours.state_bytes, ours.cross_attention_bytes)) != real[:3]:
        return "wrong", f"{sizes} for {real[:3]}"
    count_parameters &= network.get_output_embeddings() is not None  # a text model alone has no head
    if count_parameters and model.weights:
        counted = model.weights.parameters
        if (
            network.config.model_type != values["model_type"]
        ):  # its tower needs a library that is not installed
            counted -= model.weights.of(Role.TOWER).parameters
        if abs(counted / real.parameters - 1) > 0.005:
            return "wrong", f"{counted / real.parameters:.4f} of {real.parameters:,} parameters"
    return "exact" if model.weights else "uncounted", ""


def check(name, seeds=3, each_key=False):
    """Each config's outcome. The default configs run at 500 tokens, which is within BERT's positions."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    torch.set_num_threads(1)
    try:
        cases = list(configs(name, seeds, each_key))
    except Exception as error:
        return {"saved": ("unrunnable", repr(error)[:120])}
    return {
        case: compare(values, 71 if "seed" in case else 500, case in ("saved", "omitted"))
        for case, values in cases
    }


def usual_outcomes(results):
    """Those of the saved config, the one that omits, and each seed."""
    return [outcome for case, (outcome, _) in results.items() if not case.startswith("double")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--each-key", action="store_true", help="also double each size in turn (slow)")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--record", action="store_true", help="keep these outcomes as the expected ones")
    args = parser.parse_args()
    names = args.types or sorted({*CAUSAL, *FAMILIES, *MULTIMODAL} & set(transformers.CONFIG_MAPPING.keys()))
    causal, others, configs_run = Counter(), Counter(), Counter()
    expected, changed = json.loads(EXPECTED.read_text()), 0
    with ProcessPoolExecutor(args.jobs) as pool:
        for name, results in zip(
            names, pool.map(partial(check, seeds=args.seeds, each_key=args.each_key), names), strict=True
        ):
            outcomes = [outcome for outcome, _ in results.values()]
            verdict = "wrong" if "wrong" in outcomes else results["saved"][0]
            (causal if name in CAUSAL else others)[verdict] += 1
            configs_run.update(outcomes)
            found, known = usual_outcomes(results), expected.get(name, [])
            if args.record:
                expected[name] = found
            elif not known or found[: len(known)] != known[: len(found)]:
                changed += 1
                print(f"changed    {name}: {found}, where {known} was expected", flush=True)
            for case, (outcome, detail) in results.items():
                if outcome == "wrong" or (outcome in ("refused", "unrunnable") and case == "saved"):
                    print(f"{outcome:10} {name} ({case}): {detail}", flush=True)
    print(f"causal-LM types: {dict(causal)}\nother known types: {dict(others)}\nconfigs: {dict(configs_run)}")
    if args.record:
        lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in sorted(expected.items())]
        EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    raise SystemExit(configs_run["wrong"] + changed > 0)


if __name__ == "__main__":
    main()
