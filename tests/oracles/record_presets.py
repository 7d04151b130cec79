"""Write a model preset from its config, with the parameters of the real model in transformers.

    python -m tests.oracles.record_presets PRESET TITLE OWNER/NAME [CONFIG]

The config is the repository's own, unless a file is given.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from gqa_calc.checkpoints.measure import build
from gqa_calc.sources.config import from_config
from gqa_calc.sources.config.families import FAMILIES
from gqa_calc.sources.hub import Repo
from gqa_calc.sources.model_yaml import to_yaml
from gqa_calc.sources.safetensors_header import Tensor
from gqa_calc.sources.tensor_roles import weights_of
from gqa_calc.weights import Size

FOLDER = Path(__file__).parents[2] / "presets" / "models"


def in_stored_types(real, counted):
    """What the count leaves out, the norms and biases, is not quantised."""
    sizes = {}
    for role, (parameters, _) in real.items():
        known = counted.get(role, Size(0, 0))
        if parameters < known.parameters:
            sizes[role] = Size(parameters, known.stored_bytes * parameters // known.parameters)
        else:
            sizes[role] = Size(parameters, known.stored_bytes + 2 * (parameters - known.parameters))
    return sizes


def preset(values, title, repo):
    model = replace(from_config(values, title), source=Repo(repo).url)
    family = FAMILIES.get(values["model_type"])
    network = build(values | {"model_type": family.runs_as} if family and family.runs_as else values)
    tensors = [Tensor(name, each.numel(), 2 * each.numel()) for name, each in network.named_parameters()]
    real, counted = weights_of(tensors, replace(model, weights=None), {}), model.weights
    weights = replace(
        counted,
        layers=tuple(map(in_stored_types, real.layers, counted.layers)),
        outside=in_stored_types(real.outside, counted.outside),
        estimated=bool(counted.quantization),
    )
    return replace(model, weights=weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("preset", "title", "repo"):
        parser.add_argument(name)
    parser.add_argument("config", nargs="?", type=Path)
    args = parser.parse_args()
    values = json.loads((args.config or Repo(args.repo).config()).read_bytes())
    text = to_yaml(preset(values, args.title, args.repo))
    (FOLDER / f"{args.preset}.yaml").write_text(text, encoding="utf-8")
